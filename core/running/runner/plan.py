"""From settings to a campaign that is ready to start."""

from __future__ import annotations

import resource
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import one_line
from passgrid.core.input import fingerprint, placeholders
from passgrid.core.input.prices import priced_trial
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings.schema import Settings
from passgrid.core.input.tasks import read_tasks, select
from passgrid.core.reading.stats.forecast import reach_warning
from passgrid.core.running.agents import build_agent
from passgrid.core.running.agents.command import locate
from passgrid.core.running.execution.local import LocalExecutor, share_environment
from passgrid.core.running.graders import build_grader
from passgrid.core.running.runner import checks, earlier
from passgrid.core.running.trial.log import TrialLog
from passgrid.core.running.trial.user_code import Function
from passgrid.core.vocabulary.events import NO_USAGE, Task, Usage

DEFAULT_JOBS = 8
_PICKED_FOR_BAD_LUCK = (
    "These tasks were picked because they flipped in an earlier run, so for bad luck as well as "
    "for flakiness. Do not compare this rate with that run's: it moves even if the agent has not."
)
_DESCRIPTORS_A_TRIAL = 7
_SPARE_DESCRIPTORS = 48


@dataclass(frozen=True)
class Plan:
    """A campaign that is ready to start."""

    settings: Settings
    tasks: list[Task]
    suite_size: int
    executor: LocalExecutor
    jobs: int
    most_jobs: int
    baseline: dict[str, str]
    advice: list[str]  # Worth knowing before the start.
    caveats: list[str]  # Worth knowing when reading the figures, too.

    @property
    def secrets(self) -> Secrets:
        return self.executor.owner.secrets

    @property
    def conditions(self) -> list[str]:
        return list(self.executor.agents)

    @property
    def runs_python(self) -> bool:
        """Whether any of the user's code runs inside this process."""
        graders = [self.settings.grader, *(check.grader for check in self.settings.checks)]
        in_agents = any(agent.python or agent.tools for agent in self.settings.agents().values())
        return not self.settings.dask and (in_agents or any(":" in (n or "") for n in graders))

    @property
    def agent_label(self) -> str:
        return self.secrets.mask(next(iter(self.executor.agents.values())).label)

    @property
    def name(self) -> str:
        settings = self.settings
        if settings.name:
            return one_line(settings.name, 80)
        if settings.campaign_file and (stem := Path(settings.campaign_file).stem) != "passgrid":
            return stem
        if settings.campaign_file:
            return Path(settings.campaign_file).parent.name or "campaign"
        return Path(settings.tasks).stem if settings.tasks else one_line(self.agent_label, 40)

    def commands(self) -> list[str]:
        """Everything that a trial runs, a line each."""
        settings, agents = self.settings, self.executor.agents
        parts = {
            "Set-up": settings.setup,
            **{
                f"Agent ({name})" if len(agents) > 1 else "Agent": agent.label
                for name, agent in agents.items()
            },
            "Grader": self.executor.grader.label if self.executor.graded else None,
            "Tear-down": settings.teardown,
            "Folder": settings.folder,
        }
        return [
            self.secrets.mask(f"{role}: {part if isinstance(part, str) else shlex.join(part)}")
            for role, part in parts.items()
            if part
        ]

    @cached_property
    def _models(self) -> dict[str, str | None]:
        return {name: agent.model for name, agent in self.settings.agents().items()}

    def usage_of(self, log: TrialLog) -> Usage:
        """The agent's and the judge's. A part whose cost is unknown leaves the sum unknown."""
        own = priced_trial(log.usage, log.steps, self.settings.prices, self._models[log.condition])
        if log.grading == NO_USAGE:
            return own
        unknown = any(part.tokens and part.cost is None for part in (own, log.grading))
        return replace(own + log.grading, cost=None) if unknown else own + log.grading

    def fingerprint(self) -> dict[str, Any]:
        scripts = [path for agent in self.executor.agents.values() for path in agent.scripts]
        return fingerprint.take(Path(self.settings.folder), scripts)


def suite_for(settings: Settings) -> list[Task]:
    """The tasks that the settings name. An agent with no task file is one task."""
    if settings.tasks is None:
        return [Task("1")]
    agents = settings.agents().values()
    words = [
        word for a in agents for word in (*a.command, a.prompt, a.system, a.url or "", str(a.body))
    ]
    wanted = set(placeholders.names_in(words)) - {"attempt", "seed", "dir"}
    return read_tasks(Path(settings.tasks), wanted)


def prepare(
    settings: Settings,
    suite: list[Task] | None = None,
    provided: Mapping[str, Function] = {},
    *,
    chosen: bool = False,
) -> Plan:
    """`suite` stands in for a task file. `chosen` says that it has been narrowed already."""
    checks.check_folders(settings)
    if settings.min_pass_all and (k := settings.min_pass_all[0]) > settings.attempts:
        raise PassgridError(
            f"--min-pass-all asks about {k} attempts, and -n allows {settings.attempts}",
            f"Give -n {k} or more.",
        )
    if settings.variance and not (settings.agent.model or settings.capture == "proxy"):
        raise PassgridError(
            "--variance sets the temperature, which passgrid cannot reach in this agent",
            "Add --capture proxy, or use --model.",
        )
    threads = None
    if settings.dask:
        from passgrid.core.running.cluster.checks import check_cluster

        threads = check_cluster(settings, provided)
    conditions = settings.agents()
    share_environment(settings)
    agents = {name: build_agent(agent, settings, provided) for name, agent in conditions.items()}
    for hook in (settings.setup, settings.teardown):
        if isinstance(hook, list):
            locate(hook, settings)
    has_suite = settings.tasks is not None or (suite is not None and suite != [Task("1")])
    suite = suite_for(settings) if suite is None else suite
    tasks, baseline = suite, dict[str, str]()
    caveats: list[str] = []
    if not chosen:
        if settings.flaky_in:
            tasks = earlier.flaky_tasks(tasks, settings.flaky_in, settings)
            caveats.append(_PICKED_FOR_BAD_LUCK)
        tasks = select(tasks, settings.only, settings.limit)
        if settings.baseline:
            baseline = earlier.baseline_outcomes(tasks, settings.baseline, settings)
            rounds = len(next(iter(baseline.values())))
            settings = replace(settings, attempts=min(settings.attempts, rounds))
    checks.check_decisions(settings)
    grader = build_grader(settings, tasks, provided)
    executor = LocalExecutor(settings, tasks, agents, grader)
    advice: list[str] = []
    try:
        executor.check(tasks)
        for name, agent in agents.items():
            if (prompt := conditions[name].prompt) != "{input}":
                own = [field for field in agent.fields if field != "input"]
                agent.fields = own + placeholders.names_in([prompt])
            caveats += checks.check_fields(agent, suite, has_suite)
    except PassgridError as error:
        raise error.at(settings.tasks) from None
    checks.check_conditions(settings, agents)
    checks.check_faults(settings, agents)
    wanted = settings.jobs or ((threads or DEFAULT_JOBS) if has_suite else 1)
    most_jobs = 10_000 if settings.dask else _most_jobs(wanted)
    if wanted > most_jobs:
        advice.append(
            f"Running {most_jobs} trials at once, not {wanted}: the limit on open files is too "
            "low. Raise it with `ulimit -n`."
        )
    warning = reach_warning(len(tasks), settings.rule, 1 - settings.confidence)
    if warning and not settings.results:
        advice.append(warning)
    return Plan(
        settings,
        tasks,
        len(suite),
        executor,
        min(wanted, most_jobs),
        most_jobs,
        baseline,
        advice,
        list(dict.fromkeys(caveats + checks.check_grading(executor, tasks))),
    )


def _most_jobs(wanted: int) -> int:
    """Raise the limit on open files as far as needed, and say how many trials it allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = max(wanted, 128) * _DESCRIPTORS_A_TRIAL + _SPARE_DESCRIPTORS
    if soft == resource.RLIM_INFINITY:
        return 10_000
    if soft < needed:
        try:
            raised = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
            soft = raised
        except (OSError, ValueError):
            pass
    return max((soft - _SPARE_DESCRIPTORS) // _DESCRIPTORS_A_TRIAL, 1)
