"""Everything that a campaign's trials share: the agents, the grader and the sandboxes' owner."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from passgrid.core.base.text import name_key
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.agents.base import Agent, Provided
from passgrid.core.running.agents.kinds import agent_class, build_agent
from passgrid.core.running.execution.error_patterns import ErrorPatterns
from passgrid.core.running.graders.base import Grader
from passgrid.core.running.graders.kinds import build_grader
from passgrid.core.running.process.supervisor import OwnChildrenMarked
from passgrid.core.running.sandbox import Sandbox, SandboxOwner
from passgrid.core.running.trial.calling import restoring_prints
from passgrid.core.running.trial.log import TrialLog
from passgrid.core.running.trial.messages import Emit
from passgrid.core.running.trial.results import ResultMaker
from passgrid.core.vocabulary.events import Task
from passgrid.core.vocabulary.faults import Faults

if TYPE_CHECKING:
    from passgrid.core.running.capture.trials import StepCapture


def field_keys_of(tasks: Iterable[Task]) -> set[str]:
    return {name_key(name) for task in tasks for name in task.fields}


class Harness:
    def __init__(
        self, settings: Settings, field_keys: set[str], agents: dict[str, Agent], grader: Grader
    ) -> None:
        self.settings = settings
        self.field_keys = field_keys
        self.agents = agents  # By condition. Empty where answers are only graded.
        self.grader = grader
        self.conditions = settings.agents()
        self.error_patterns = ErrorPatterns(settings.error_pattern)
        self.keep_in: Path | None = None  # Where the folders of trials that do not pass go.
        # Set where passgrid is a library in the user's program, whose children are its own affair.
        self.embedded = False
        self._owner = SandboxOwner(settings, field_keys)
        self.secrets = self._owner.secrets
        models = {name: agent.model for name, agent in self.conditions.items()}
        self.results = ResultMaker(self.secrets, settings.prices, models)
        self.capture: StepCapture | None = None
        if settings.capture:
            # It needs a web server, which is loaded only now.
            from passgrid.core.running.capture.trials import StepCapture

            self.capture = StepCapture(settings, agents)
        self._graded: dict[str, bool] = {}
        self._frozen_results: defaultdict[tuple[str, str], dict[object, Any]] = defaultdict(dict)

    @classmethod
    def build(cls, settings: Settings, field_keys: set[str], provided: Provided) -> Harness:
        """Load the agents and the grader that the settings name. This imports users' code."""
        _share_environment(settings)
        agents = {
            name: build_agent(agent, settings, provided)
            for name, agent in settings.agents().items()
        }
        return cls(settings, field_keys, agents, build_grader(settings, field_keys, provided))

    @property
    def calls_user_code(self) -> bool:
        """Whether any of the user's Python runs in the process that runs the trials."""
        in_agents = any(agent.calls_user_code for agent in self.agents.values())
        return in_agents or self.grader.calls_user_code

    def is_graded(self, task: Task) -> bool:
        """Whether the grader decides this task. Raises `PassgridError` if it should, and cannot."""
        if task.id not in self._graded:
            self._graded[task.id] = self.grader.applies_to(task)
        return self._graded[task.id]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Start what the trials share, before any of them, and end it after the last."""
        async with AsyncExitStack() as stack:
            stack.enter_context(restoring_prints())
            ends_own_children = self.calls_user_code and not self.embedded
            await stack.enter_async_context(self._owner.running(ends_own_children))
            if self.calls_user_code:
                stack.enter_context(OwnChildrenMarked())
            if self.capture:
                await stack.enter_async_context(self.capture.serving())
            yield

    def sandbox_for(self, log: TrialLog, emit: Emit) -> Sandbox:
        condition = self.conditions[log.condition]
        if condition.freeze_tools:
            first_results = self._frozen_results[log.condition, log.task.id]
            log.faults = Faults(condition.faults, log.seed, first_results)
        elif condition.faults:
            log.faults = Faults(condition.faults, log.seed)
        return Sandbox(self._owner, log, condition.env, emit)


def _share_environment(settings: Settings) -> None:
    """For an agent inside this process, set the variables on which all conditions agree."""
    conditions = list(settings.agents().values())
    if not any(agent_class(agent, settings).in_process for agent in conditions):
        return
    for name, value in conditions[0].env.items():
        if all(agent.env.get(name) == value for agent in conditions):
            os.environ[name] = value
