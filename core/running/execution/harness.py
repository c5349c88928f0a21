"""Build what a campaign's trials share: the agents, their variables and the grader."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import pickle
import threading
from collections.abc import (
    AsyncIterator,
    Callable,
    Collection,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import name_key
from passgrid.core.input import placeholders
from passgrid.core.input.chat.messages import reworded
from passgrid.core.input.datasets.choices import with_options_shown
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.records.events import Task
from passgrid.core.records.faults import Faults
from passgrid.core.running.agents.base import Agent, Provided, agent_class, build_agents
from passgrid.core.running.agents.locating import locate_hook
from passgrid.core.running.context.log import TrialLog
from passgrid.core.running.context.messages import Emit
from passgrid.core.running.context.output import ErrorPatterns
from passgrid.core.running.context.results import ResultMaker
from passgrid.core.running.context.user_code import restoring_prints
from passgrid.core.running.execution.conversation import User
from passgrid.core.running.graders.combined import AllOf
from passgrid.core.running.graders.kinds import build_grader
from passgrid.core.running.sandbox.processes import OwnChildrenMarked
from passgrid.core.running.sandbox.sandbox import Sandbox, SharedResources

if TYPE_CHECKING:
    from passgrid.core.running.capture.step_capture import StepCapture


def calls_user_code(settings: Settings, conditions: Sequence[str] | None = None) -> bool:
    """Return whether the grader, or the agent of any condition, imports the user's Python."""
    agents = _agent_settings(settings, conditions).values()
    if any(agent_class(agent, settings).calls_user_code(agent) for agent in agents):
        return True
    return settings.has_python_grader


def step_capture_for(settings: Settings) -> StepCapture | None:
    if not settings.capture:
        return None
    # It needs a web server, which is loaded only now.
    from passgrid.core.running.capture.step_capture import StepCapture

    return StepCapture(settings)


class Harness:
    def __init__(
        self,
        settings: Settings,
        field_keys: set[str],
        agents: dict[str, Agent],
        grader: AllOf,
        capture: StepCapture | None = None,
    ) -> None:
        self.settings = settings
        self.agents = agents  # Each condition has one, unless answers are only graded.
        self.grader = grader
        self.capture = capture
        self.user = User(settings, agents.values())
        self.conditions = settings.agents()
        self.calls_user_code = calls_user_code(settings, list(agents))
        self.grader_is_users = settings.has_python_grader
        self.variables = _variables_of(settings, list(agents))
        self.setup = settings.setup and locate_hook(settings.setup, settings)
        self.teardown = settings.teardown and locate_hook(settings.teardown, settings)
        self.error_patterns = ErrorPatterns(settings.error_pattern)
        self.results = ResultMaker.of(settings)
        self.secrets = self.results.secrets
        self.shared = SharedResources(settings, field_keys, self.secrets)
        self.stalls = self.shared.stalls
        self._graded: dict[str, bool] = {}
        self._frozen_results = _FrozenResults(settings.shared_folder)

    @classmethod
    def build(
        cls,
        settings: Settings,
        field_keys: set[str],
        provided: Provided,
        conditions: Sequence[str] | None = None,
        capture: StepCapture | None = None,
    ) -> Harness:
        """Load the grader, and the agents of the conditions or of all. This imports users' code."""
        capture = capture or step_capture_for(settings)
        variables = _variables_of(settings, conditions)
        with variables_set(variables.agreed), variables.watched():
            with variables_set(capture.import_environment if capture else {}):
                agents = build_agents(_agent_settings(settings, conditions), settings, provided)
            grader = build_grader(settings, field_keys, provided)
        variables.check()
        return cls(settings, field_keys, agents, grader, capture)

    def is_graded(self, task: Task) -> bool:
        """Return whether the grader decides this task. Raise `PassgridError` if it cannot."""
        if task.id not in self._graded:
            self._graded[task.id] = self.grader.applies_to(task)
        return self._graded[task.id]

    def fields_given(self, condition: str) -> set[str]:
        """Return the `name_key` of each field that the condition's agent gets by name."""
        in_prompt = placeholders.names_in([self.conditions[condition].prompt])
        return {name_key(name) for name in (*self.agents[condition].fields, *in_prompt)}

    def as_sent(
        self, task: Task, condition: str, lookup_for: Callable[[Task], placeholders.Lookup]
    ) -> Task:
        """Return the task as the agent gets it, with its options and inside the prompt."""
        task = self.user.with_opening(task)
        agent = self.agents.get(condition)
        if task.choices and agent and not agent.reads_any_field:
            columns = map(name_key, task.choices.columns)
            if self.fields_given(condition).isdisjoint(columns):
                task = with_options_shown(task)
        prompt = self.conditions[condition].prompt
        if prompt == "{input}":
            return task
        return replace(
            task, input=reworded(task.input, placeholders.fill(prompt, lookup_for(task)))
        )

    @asynccontextmanager
    async def running(self, owns_process: bool) -> AsyncIterator[None]:
        """Start what the trials share, before any of them, and end it after the last.

        Unless passgrid `owns_process`, the program's own children outlast an orderly end.
        """
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.shared.running(ends_own_children=owns_process))
            if self.calls_user_code:
                self.shared.need_guardian()  # The user's code may start processes by itself.
                stack.enter_context(restoring_prints())
                needs_os_environ = not all(agent.sees_trial_env for agent in self.agents.values())
                stack.enter_context(variables_set(self.variables.agreed, needs_os_environ))
                stack.enter_context(self.variables.watched())
                stack.enter_context(OwnChildrenMarked())
            if self.settings.timeout or owns_process:
                stack.enter_context(self.stalls.watching())
            if self.capture:
                await stack.enter_async_context(self.capture.serving())
            yield

    def sandbox_for(self, log: TrialLog, emit: Emit) -> Sandbox:
        condition = self.conditions[log.condition]
        if condition.freeze_tools:
            first_result = partial(self._frozen_results.first, log.condition, log.task.id)
            log.faults = Faults(condition.faults, log.seed, first_result)
        elif condition.faults:
            log.faults = Faults(condition.faults, log.seed)
        sandbox = Sandbox(self.shared, log, condition.env, emit)
        if self.agents and (self.settings.tape or log.branch):
            # Most campaigns have no tape, and need not load this.
            from passgrid.core.running.context.cassette import Cassette

            log.cassette = Cassette(self.secrets, condition.env, log.branch, sandbox.notice)
        return sandbox


def _agent_settings(
    settings: Settings, conditions: Sequence[str] | None
) -> dict[str, AgentSettings]:
    agents = settings.agents()
    if conditions is None:
        return agents
    return {name: agents[name] for name in conditions}


def _variables_of(settings: Settings, conditions: Sequence[str] | None) -> AgentVariables:
    agents = _agent_settings(settings, conditions).values()
    return AgentVariables(
        [agent for agent in agents if agent_class(agent, settings).calls_user_code(agent)]
    )


class AgentVariables:
    """These are the variables of conditions whose Python agents have to share a process.

    That is so for a closure, which no other process can import, and for a very large sweep. Such an
    agent must read `trial.env`. In `os.environ` it would find another condition's value, or none.
    """

    def __init__(self, agents: Sequence[AgentSettings]) -> None:
        """`agents` are those that run in this process."""
        self.agreed = {
            name: value
            for name, value in (agents[0].env.items() if agents else ())
            if all(agent.env.get(name) == value for agent in agents)
        }
        self.disputed = {name for agent in agents for name in agent.env} - self.agreed.keys()
        self._misread: set[str] = set()

    def watched(self) -> contextlib.AbstractContextManager[None]:
        """Within this block, note each disputed variable that is looked up in `os.environ`."""
        if not self.disputed:
            return contextlib.nullcontext()
        return _noting_reads(self.disputed, self._misread)

    def check(self) -> None:
        if self._misread:
            raise PassgridError(
                f"the agent reads {min(self._misread)} from os.environ, where it cannot differ "
                "between conditions that share a process",
                "Read it from trial.env, or isolate the trials with --isolate.",
            )


@contextlib.contextmanager
def _noting_reads(names: Collection[str], read: set[str]) -> Iterator[None]:
    plain: Any = type(os.environ)

    class Watched(plain):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            if name in names:
                read.add(name)
            return super().__getitem__(name)

        def copy(self) -> dict[str, str]:
            return {name: plain.__getitem__(self, name) for name in self}

        def items(self) -> Any:
            return self.copy().items()

    os.environ.__class__ = Watched
    try:
        yield
    finally:
        os.environ.__class__ = plain


class _FrozenResults:
    """While tools are frozen, later trials get the first result of each tool call."""

    def __init__(self, shared_folder: str | None) -> None:
        """Where trials run in several processes, the results are files in that private folder."""
        self._folder = shared_folder
        self._in_memory: dict[object, Any] = {}

    def first(self, condition: str, task_id: str, call: object, returned: Any) -> Any:
        """Return this call's first result. That is `returned`, if the call is new."""
        key = (condition, task_id, call)
        if self._folder is None:
            return self._in_memory.setdefault(key, returned)
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        name = hashlib.sha256(ascii(key).encode()).hexdigest()
        with open(os.path.join(self._folder, name), "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            if stored := file.read():
                return pickle.loads(stored)
            file.write(pickle.dumps(returned))
        return returned


@dataclass(eq=False)
class _Claim:
    """A claim sets variables in this process's environment for a while."""

    variables: Mapping[str, str]
    exclusive: bool


# Runs on several threads can overlap, and they share the one environment.
_lock = threading.Lock()
_claims: list[_Claim] = []
_original_values: dict[str, str | None] = {}


@contextlib.contextmanager
def variables_set(variables: Mapping[str, str], exclusive: bool = False) -> Iterator[None]:
    """Set the variables, and afterwards put back what they were.

    If they are `exclusive`, it is an error for them to get other values meanwhile.
    """
    claim = _Claim(variables, exclusive)
    with _lock:
        _refuse_conflicts(claim)
        for name in variables:
            _original_values.setdefault(name, os.environ.get(name))
        _claims.append(claim)
    try:
        os.environ.update(variables)
        yield
    finally:
        with _lock:
            _claims.remove(claim)
            for name in variables:
                _restore(name)


def _refuse_conflicts(claim: _Claim) -> None:
    for other in _claims:
        if not (claim.exclusive or other.exclusive):
            continue
        for name, value in claim.variables.items():
            if other.variables.get(name, value) != value:
                raise PassgridError(
                    f"another run in this process has given {name} a different value",
                    "Run them one after the other, pass isolate=True, or read trial.env.",
                )


def _restore(name: str) -> None:
    for claim in reversed(_claims):
        if name in claim.variables:
            os.environ[name] = claim.variables[name]
            return
    value = _original_values.pop(name)
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
