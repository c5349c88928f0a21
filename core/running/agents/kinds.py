"""From an agent's settings to the agent."""

from __future__ import annotations

from importlib import import_module

from passgrid.core.base.errors import PassgridError
from passgrid.core.input import placeholders
from passgrid.core.input.settings.campaign import as_flag
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.running.agents.base import Agent, Provided

_UNSET = AgentSettings()
_ONLY_FOR = {
    **dict.fromkeys(
        ("system", "tools", "json_actions", "max_steps", "extra", "api_key_env"), ("model",)
    ),
    **dict.fromkeys(("temperature", "top_p", "max_output_tokens"), ("model",)),
    **dict.fromkeys(("body", "answer_path", "idempotent"), ("url",)),
    "headers": ("model", "url", "a2a"),
}


def agent_class(agent: AgentSettings, settings: Settings) -> type[Agent]:
    """The `AGENT` of the module that is named after the setting which chose the kind.

    Only that module is loaded, so a command does not pay for httpx.
    """
    if len(agent.kinds) > 1:
        raise PassgridError(f"the agent is given as {' and as '.join(agent.kinds)}", "Keep one.")
    if settings.results:
        kind = "suite"
    elif agent.kinds:
        kind = agent.kinds[0]
    else:
        raise PassgridError(
            "there is no agent to run",
            "Put its command after --, as in `passgrid run -n 20 -- python agent.py`, "
            "or start from `passgrid init`.",
        )
    found: type[Agent] = import_module(f"{__package__}.{kind}").AGENT
    return found


def build_agent(agent: AgentSettings, settings: Settings, provided: Provided) -> Agent:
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
    built = agent_class(agent, settings)(agent, settings, provided)
    if agent.prompt != "{input}":
        # Its input is now the prompt, so it gets whichever fields the prompt names.
        direct = [name for name in built.fields if name != "input"]
        built.fields = direct + placeholders.names_in([agent.prompt])
    return built
