"""From an agent's settings to the agent."""

from __future__ import annotations

from importlib import import_module

from passgrid.core.base.errors import PassgridError
from passgrid.core.input import placeholders
from passgrid.core.input.settings.conflicts import check_agent_kind
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.running.agents.base import Agent, Provided


def agent_class(agent: AgentSettings, settings: Settings) -> type[Agent]:
    """The `AGENT` of the module that is named after the setting which chose the kind.

    Only that module is loaded, so a command does not pay for httpx.
    """
    check_agent_kind(agent, settings)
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
    agent_type: type[Agent] = import_module(f"{__package__}.{kind}").AGENT
    return agent_type


def build_agent(agent: AgentSettings, settings: Settings, provided: Provided) -> Agent:
    built = agent_class(agent, settings)(agent, settings, provided)
    if agent.prompt != "{input}":
        # Its input is now the prompt, so it gets whichever fields the prompt names.
        direct = [name for name in built.fields if name != "input"]
        built.fields = direct + placeholders.names_in([agent.prompt])
    return built
