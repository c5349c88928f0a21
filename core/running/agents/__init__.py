"""The kinds of agent, one file each."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.settings.campaign import as_flag
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.running.agents.base import Agent
from passgrid.core.running.agents.command import CommandAgent
from passgrid.core.running.agents.python import PythonAgent
from passgrid.core.running.trial import user_code

_UNSET = AgentSettings()
_ONLY_FOR = {
    **dict.fromkeys(
        ("system", "tools", "json_actions", "max_steps", "extra", "api_key_env"), ("model",)
    ),
    **dict.fromkeys(("temperature", "top_p", "max_output_tokens"), ("model",)),
    **dict.fromkeys(("body", "answer_path", "idempotent"), ("url",)),
    "headers": ("model", "url", "a2a"),
}


def build_agent(
    agent: AgentSettings, settings: Settings, provided: Mapping[str, user_code.Function]
) -> Agent:
    """`provided` holds the functions that the Python API was handed, by role."""
    if len(agent.kinds) > 1:
        raise PassgridError(f"the agent is given as {' and as '.join(agent.kinds)}", "Keep one.")
    for key, kinds in _ONLY_FOR.items():
        if key == "temperature" and settings.capture == "proxy":
            continue
        if (
            agent.kinds
            and agent.kinds[0] not in kinds
            and getattr(agent, key) != getattr(_UNSET, key)
        ):
            flags = " or ".join(f"--{kind}" for kind in kinds)
            raise PassgridError(f"{as_flag(key)} has no effect without {flags}", "Leave it out.")
    if settings.results:
        from passgrid.core.running.agents.suite import SuiteAgent

        if not agent.command:
            raise PassgridError("--results needs a command that writes them", "Put it after --.")
        return SuiteAgent(agent.command, settings)
    if agent.command:
        return CommandAgent(agent.command, settings)
    if agent.python:
        found = provided.get("agent") or user_code.find(
            agent.python, Path(settings.folder), "agent"
        )
        return PythonAgent(agent.python, found, settings)
    # httpx is loaded only for the agents that need it.
    if agent.model:
        from passgrid.core.running.agents.model import ModelAgent

        return ModelAgent(agent, Path(settings.folder))
    if agent.url:
        from passgrid.core.running.agents.url import UrlAgent

        return UrlAgent(agent)
    if agent.a2a:
        from passgrid.core.running.agents.a2a import A2AAgent

        return A2AAgent(agent)
    raise PassgridError(
        "there is no agent to run",
        "Put its command after --, as in `passgrid run -n 20 -- python agent.py`, "
        "or start from `passgrid init`.",
    )
