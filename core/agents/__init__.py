"""The kinds of agent, one file each."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from passgrid.core import user_code
from passgrid.core.agents.base import Agent
from passgrid.core.agents.command import CommandAgent
from passgrid.core.agents.python import PythonAgent
from passgrid.core.errors import PassgridError
from passgrid.core.settings import AgentSettings, Settings


def build_agent(
    agent: AgentSettings, settings: Settings, provided: Mapping[str, user_code.Function]
) -> Agent:
    """`provided` holds the functions that the Python API was handed, by role."""
    if len(agent.kinds) > 1:
        raise PassgridError(f"the agent is given as {' and as '.join(agent.kinds)}", "Keep one.")
    if agent.command:
        return CommandAgent(agent.command, settings)
    if agent.python:
        found = provided.get("agent") or user_code.find(
            agent.python, Path(settings.folder), "agent"
        )
        return PythonAgent(agent.python, found, settings)
    raise PassgridError(
        "there is no agent to run",
        "Put its command after --, as in `passgrid run -n 20 -- python agent.py`, "
        "or start from `passgrid init`.",
    )
