"""From an agent's settings to the agent."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from importlib import import_module

import msgspec
from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.input import placeholders
from passgrid.core.input.settings.conflicts import check_agent_kind
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.running.agents.base import Agent, Provided


def agent_class(agent: AgentSettings, settings: Settings) -> type[Agent]:
    """The `AGENT` of the module that is named after the setting which chose the kind.

    Only that module is loaded, so a command does not pay for httpx.
    """
    if settings.results:
        kind = "suite"
    elif kinds := agent.kinds:
        kind = kinds[0]
    else:
        raise PassgridError(
            "there is no agent to run",
            "Put its command after --, as in `passgrid run -n 20 -- python agent.py`, "
            "or start from `passgrid init`.",
        )
    return _class_of(kind)


@cache
def _class_of(kind: str) -> type[Agent]:
    agent_type: type[Agent] = import_module(f"{__package__}.{kind}").AGENT
    return agent_type


def build_agents(
    agents: Mapping[str, AgentSettings], settings: Settings, provided: Provided
) -> dict[str, Agent]:
    """The agent of each condition. A sweep may have thousands, and a lost process builds them anew.

    An agent inside this process gets its variables from the trial, so conditions that differ only
    in those share one.
    """
    by_settings: dict[bytes, Agent] = {}
    by_condition = {}
    for condition, agent in agents.items():
        in_process = agent_class(agent, settings).in_process
        key = msgspec.json.encode(replace(agent, env={}) if in_process else agent)
        if key not in by_settings:
            by_settings[key] = _build_agent(agent, settings, provided)
        by_condition[condition] = by_settings[key]
    return by_condition


def _build_agent(agent: AgentSettings, settings: Settings, provided: Provided) -> Agent:
    check_agent_kind(agent, settings)
    built = agent_class(agent, settings)(agent, settings, provided)
    if agent.prompt != "{input}":
        # Its input is now the prompt, so it gets whichever fields the prompt names.
        direct = [name for name in built.fields if name != "input"]
        built.fields = direct + placeholders.names_in([agent.prompt])
    return built
