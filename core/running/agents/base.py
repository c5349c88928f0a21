"""Define what every kind of agent provides, and build an agent from its settings."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import ClassVar

import msgspec
from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.input import placeholders
from passgrid.core.input.settings.campaign import check_agent_kind
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.running import verdicts
from passgrid.core.running.context.messages import Verdict
from passgrid.core.running.context.user_code import Function
from passgrid.core.running.sandbox.sandbox import Sandbox

# These are the functions that the Python API was handed, under "agent" and "grader".
Provided = Mapping[str, Function]


class Agent(ABC):
    """Other code asks an agent for these traits, and never for its kind.

    The defaults suit an agent that is called over the network.
    """

    # The agent is Python code, which reads its variables from its process's environment.
    in_process: ClassVar[bool] = False
    runs_on_cluster: ClassVar[bool] = False
    reports_usage: ClassVar[bool] = True  # Its tokens and cost can be known at all.
    sets_temperature: ClassVar[bool] = False
    # With nothing else to grade by, ending without a fault is a pass.
    clean_exit_passes: ClassVar[bool] = False
    # In a conversation, its input is the whole history as JSON, and not only the latest message.
    takes_whole_conversation: ClassVar[bool] = False

    judges_itself = False  # A trial can have a verdict with no grader.
    killable = True  # A timeout really ends it.
    reads_any_field = False  # It is handed the whole task.
    sees_trial_env = False  # It gets the trial's own variables, which `--capture` relies on.
    shares_its_tools = False  # Its tools are plain functions, not made afresh for each trial.
    takes_faults = False  # passgrid can reach the results of its tools.

    label: str  # The user sees the agent under this name.
    scripts: Sequence[Path] = ()  # These source files go into the fingerprint.
    fields: Sequence[str] = ()  # The agent is handed these task fields by name.

    @classmethod
    def calls_user_code(cls, agent: AgentSettings) -> bool:
        """Return whether building or running the agent imports the user's Python."""
        return cls.in_process

    @abstractmethod
    def __init__(self, agent: AgentSettings, settings: Settings, provided: Provided) -> None:
        """Raise `PassgridError` for whatever would keep every trial from working."""

    @abstractmethod
    async def run(self, sandbox: Sandbox) -> Verdict | None:
        """Leave the answer in `sandbox.log`. Return None to have it graded, or else a verdict.

        In a conversation it runs once for each turn. Raise `NoVerdict` when something other than
        the agent broke.
        """

    async def try_out(self, sandbox: Sandbox) -> None:  # noqa: B027 (most need nothing)
        """Start what a trial needs, and spend nothing. Raise `NoVerdict` if that fails."""

    def timed_out(self, seconds: float, silent_server: str) -> Verdict:
        return verdicts.of_timeout(seconds, silent_server)


def agent_class(agent: AgentSettings, settings: Settings) -> type[Agent]:
    """Return the `AGENT` of the module that is named after the setting which chose the kind.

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
    """Build the agent of each condition.

    A sweep may have thousands, and a lost process builds them anew. An in-process agent gets its
    variables from the trial, so conditions that differ only in those share one agent.
    """
    by_settings: dict[bytes, Agent] = {}
    by_condition = {}
    for condition, agent in agents.items():
        in_process = agent_class(agent, settings).in_process
        key = msgspec.json.encode(replace(agent, env={}) if in_process else agent)
        if key not in by_settings:
            by_settings[key] = build_agent(agent, settings, provided)
        by_condition[condition] = by_settings[key]
    return by_condition


def build_agent(agent: AgentSettings, settings: Settings, provided: Provided) -> Agent:
    check_agent_kind(agent, settings)
    built = agent_class(agent, settings)(agent, settings, provided)
    if agent.prompt != "{input}":
        # Its input is now the prompt, so it gets whichever fields the prompt names.
        direct = [name for name in built.fields if name != "input"]
        built.fields = direct + placeholders.names_in([agent.prompt])
    return built
