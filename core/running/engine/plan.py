"""Turn settings into a campaign that is ready to start."""

from __future__ import annotations

import contextlib
import random
import resource
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from passgrid.core.analysis.stats.forecast import reach_warning
from passgrid.core.analysis.stats.gates import all_of_warning
from passgrid.core.analysis.stats.methods import method_for, why_not_planned
from passgrid.core.analysis.stats.task_changes import SUSPECT_FACTOR
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.stages import stage
from passgrid.core.base.text import one_line
from passgrid.core.input.datasets.reading import Suite, read_suite
from passgrid.core.input.identity import Identity
from passgrid.core.input.provenance import with_sandbox
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.selection import Selection, check_some_count
from passgrid.core.input.settings.schema import Hook, Settings
from passgrid.core.input.tasks import field_keys_of, sampled
from passgrid.core.records.events import Fingerprint, Method, Task
from passgrid.core.records.state import quarantined_last
from passgrid.core.running.agents.base import Provided
from passgrid.core.running.engine import preflight
from passgrid.core.running.engine.earlier_campaign import (
    Baseline,
    Picked,
    baseline_for,
    flaky_tasks,
    with_auto_baseline,
)
from passgrid.core.running.engine.engine import MOST_JOBS
from passgrid.core.running.execution.executor import MachineExecutor
from passgrid.core.running.execution.profile import Profile, Workload
from passgrid.core.running.sandbox.templates.paths import shared_folder
from passgrid.core.running.workers.choice import executor_for

if TYPE_CHECKING:
    from passgrid.core.running.sandbox.preparation import Preparation

DEFAULT_JOBS = 8
_AUTO = "auto"
_ONLY_TASK = Task("1")  # An agent without a task file gets this task.
_PICKED_FOR_BAD_LUCK = (
    "These tasks were picked because they flipped in an earlier run, so for bad luck as well as "
    "for flakiness. Do not compare this rate with that run's: it moves even if the agent has not."
)
_DESCRIPTORS_A_TRIAL = 7
_SPARE_DESCRIPTORS = 48


@dataclass(frozen=True)
class Plan:
    """A plan holds a campaign that is ready to start."""

    settings: Settings
    tasks: list[Task]
    quarantined: list[str]  # These are the ids of the last tasks. A resume has its own record.
    suite_size: int  # This counts the tasks before any were left out.
    preparation: Preparation | None  # Only a campaign with a template or a sandbox has one.
    executor: MachineExecutor
    profile: Profile
    jobs: int
    most_jobs: int
    baseline: Baseline
    picked: Picked
    advice: list[str]  # The user should know this before the start.
    caveats: list[str]  # These also matter to whoever reads the figures.

    @property
    def secrets(self) -> Secrets:
        return self.executor.results.secrets

    @property
    def method(self) -> Method:
        """Return the interval method of a new campaign. A resume uses the recorded method."""
        return _method_of(self.settings, self.tasks_in_rate)

    @property
    def tasks_in_rate(self) -> int:
        return len(self.tasks) - len(self.quarantined)

    @property
    def conditions(self) -> list[str]:
        return list(self.settings.agents())

    @property
    def agent_label(self) -> str:
        return self.profile.agent_labels[self.conditions[0]]

    @property
    def name(self) -> str:
        return _given_name(self.settings) or one_line(self.agent_label, 40)

    def commands(self) -> list[str]:
        """Return a line for everything that a trial runs."""
        labels = self.profile.agent_labels
        lines = []
        if self.settings.setup:
            lines.append(f"Set-up: {_as_line(self.settings.setup)}")
        for name in self.conditions:
            role = f"Agent ({name})" if len(labels) > 1 else "Agent"
            lines.append(f"{role}: {labels[name]}")
        servers = [each for agent in self.settings.agents().values() for each in agent.mcp_servers]
        lines += [f"MCP server: {server}" for server in dict.fromkeys(servers)]
        if self.profile.graded:
            lines.append(f"Grader: {self.profile.grader_label}")
        if self.settings.teardown:
            lines.append(f"Tear-down: {_as_line(self.settings.teardown)}")
        if self.settings.on_end:
            lines.append(f"At the end: {self.settings.on_end}")
        lines.append(f"Folder: {self.settings.folder}")
        return [self.secrets.mask(line) for line in lines]

    @cached_property
    @stage("Noting the version of your code")
    def fingerprint(self) -> Fingerprint:
        """Return the fingerprint of the code as it was when this was first called."""
        return self.take_fingerprint()

    def take_fingerprint(self) -> Fingerprint:
        fingerprint = self.profile.fingerprint(self.settings.folder)
        if self.preparation is None:
            return fingerprint
        kind = self.settings.sandbox_spec.kind
        tests = self.preparation.tests if self.profile.needs_workspace else {}
        return with_sandbox(fingerprint, kind, self.preparation.digests, tests)

    @property
    def baseline_doubt(self) -> str:
        """Return why the baseline's verdicts cannot be compared with this campaign's, or ""."""
        if self.baseline.identity is None:
            return ""
        own = Identity.planned(self.settings, self.fingerprint)
        return self.baseline.identity.why_graded_otherwise(own)


def _given_name(settings: Settings) -> str | None:
    """Return the campaign's name, or None if it is named after its agent."""
    if settings.name:
        return one_line(settings.name, 80)
    if settings.campaign_file:
        file = Path(settings.campaign_file)
        if file.stem != "passgrid":
            return file.stem
        return file.parent.name or "campaign"
    return Path(settings.tasks).stem if settings.tasks else None


def _name_before_loading(settings: Settings) -> str | None:
    """Return the campaign's name, or None if it is named after an agent that has yet to load."""
    command = settings.agent.command
    return _given_name(settings) or (one_line(_as_line(command), 40) if command else None)


def seed_of(settings: Settings) -> int:
    return random.SystemRandom().randrange(2**31) if settings.seed is None else settings.seed


@stage("Reading the tasks")
def suite_for(settings: Settings) -> Suite:
    """Read all the tasks that the settings name, before `--only` and its like apply."""
    if settings.tasks is None:
        return Suite([_ONLY_TASK])
    return read_suite(Path(settings.tasks), settings)


def prepare(
    settings: Settings,
    suite: Suite | None = None,
    provided: Provided | None = None,
    *,
    resuming: bool = False,
    in_child_process: bool = False,
    method: Method | None = None,
) -> Plan:
    """Check everything, and load the agent and the grader. `suite` stands in for a task file.

    When `resuming`, the tasks have been chosen and the baseline recorded already, and
    `method` is the campaign's. With `in_child_process`, the user's Python is never imported here.
    """
    provided = provided or {}
    preflight.check_machine(settings)
    if not resuming:
        preflight.check_harbor_tasks(settings)
    preflight.check_gates(settings)
    preflight.check_tape(settings)
    pace_caveats = preflight.check_pace(settings)
    cluster_threads = None
    if settings.dask:
        from passgrid.core.running.workers.dask import check_cluster

        cluster_threads = check_cluster(_with_shared_template(settings))

    if suite is None:
        suite = suite_for(settings)
    has_suite = settings.tasks is not None or suite.tasks != [_ONLY_TASK]
    tasks = suite.tasks
    baseline = Baseline({}, None)
    picked = Picked("", {})
    caveats = [*suite.notes, *pace_caveats]
    in_rate = len(tasks)  # The tasks after so many are quarantined.
    if not resuming:
        selection = Selection(suite.tasks, settings)
        caveats += selection.check_patterns()
        if settings.flaky_in:
            tasks, picked = flaky_tasks(tasks, settings.flaky_in, settings)
            caveats.append(_PICKED_FOR_BAD_LUCK)
        tasks = selection.of(tasks)
        if settings.baseline == _AUTO:
            settings, choice = with_auto_baseline(settings, _name_before_loading(settings), tasks)
            caveats.append(choice)
        if settings.baseline:
            baseline = baseline_for(tasks, settings.baseline, settings, picked)
            baseline_rounds = len(next(iter(baseline.outcomes.values())))
            if settings.rule.has_gates_on_difference and _can_rerun(settings):
                most = min(settings.attempts, SUSPECT_FACTOR * baseline_rounds)
                settings = replace(settings, suspect_attempts=most)
            settings = replace(settings, attempts=min(settings.attempts, baseline_rounds))
        if settings.sample:
            seed = seed_of(settings)
            # A task that the baseline lacks would be paid for, and never compared.
            candidates = [task for task in tasks if task.id in baseline.outcomes] or tasks
            tasks = sampled(candidates, settings.sample, seed)
            settings = replace(settings, seed=seed)
            baseline = baseline.of_only(tasks)
        check_some_count(tasks, selection.quarantined)
        tasks, quarantined = quarantined_last(tasks, selection.quarantined)
        in_rate = len(tasks) - len(quarantined)
        caveats += baseline.not_compared(tasks[:in_rate])
        obstacle = why_not_planned(settings.rule, in_rate, bool(settings.results))
        if (
            settings.interval == "planned"
            and obstacle
            and _method_of(settings, in_rate) != "subset"
        ):
            caveats.append(f"The interval is the proven one, not the planned: {obstacle}.")

    preflight.check_sandbox(settings)
    preparation = None
    if settings.template or settings.wants_a_sandbox:
        from passgrid.core.running.sandbox.preparation import Preparation

        preparation = Preparation.of(settings, tasks)
        settings = preparation.settings
        caveats += preparation.caveats
    # The limit on open files is raised first, since the executor's processes inherit it.
    wanted_jobs = settings.jobs or _default_jobs(has_suite, cluster_threads)
    most_jobs = MOST_JOBS if settings.dask else _jobs_that_open_files_allow(wanted_jobs, settings)

    executor = executor_for(
        settings, field_keys_of(tasks), provided, in_child_process=in_child_process
    )
    whole_suite = suite.tasks if len(tasks) < len(suite.tasks) else None
    profile = executor.check(
        Workload(tasks, whole_suite, has_suite, None if resuming else suite.lines)
    )
    caveats += profile.caveats
    if settings.dask or settings.dry_run:
        executor.dismiss()
    else:
        preflight.try_out_servers(settings, executor, tasks[0])

    plan = Plan(
        settings=settings,
        tasks=tasks,
        quarantined=[task.id for task in tasks[in_rate:]],
        suite_size=len(suite.tasks),
        preparation=preparation,
        executor=executor,
        profile=profile,
        jobs=min(wanted_jobs, most_jobs),
        most_jobs=most_jobs,
        baseline=baseline,
        picked=picked,
        advice=_sandbox_line(settings, executor)
        + _advice(
            settings, in_rate, wanted_jobs, most_jobs, method or _method_of(settings, in_rate)
        ),
        caveats=list(dict.fromkeys(caveats)),
    )
    if settings.rule.compares and plan.baseline_doubt:
        executor.dismiss()
        raise PassgridError(
            f"this run cannot be compared with it, since {plan.baseline_doubt}",
            "Grade it afresh with `passgrid regrade`, or record a new baseline.",
            file=settings.baseline,
        )
    return plan


def _with_shared_template(settings: Settings) -> Settings:
    """Where each task has a template, workers are asked for the folder that holds them all."""
    if not settings.template:
        return settings
    return replace(settings, template=shared_folder(settings.template))


def _default_jobs(has_suite: bool, cluster_threads: int | None) -> int:
    if not has_suite:
        return 1  # Such a command often works in the user's own folder.
    return cluster_threads or DEFAULT_JOBS


def _can_rerun(settings: Settings) -> bool:
    """Return whether one task can run alone, as it cannot in a suite or beside other conditions."""
    return not settings.results and len(settings.agents()) == 1


def _method_of(settings: Settings, tasks: int) -> Method:
    alpha = 1 - settings.confidence
    return method_for(settings.rule, settings.interval, tasks, bool(settings.results), alpha)


def _sandbox_line(settings: Settings, executor: MachineExecutor) -> list[str]:
    if settings.sandbox_spec.kind == "none":
        return []
    from passgrid.core.running.sandbox.preparation import summary

    if any(agent.python or agent.tools for agent in settings.agents().values()):
        is_outside = not executor.sandboxes_python
    else:
        is_outside = settings.has_python_grader
    return [summary(settings, is_python_outside=is_outside)]


def _advice(
    settings: Settings, tasks: int, wanted_jobs: int, most_jobs: int, method: Method
) -> list[str]:
    advice = []
    if wanted_jobs > most_jobs:
        advice.append(
            f"Running {most_jobs} trials at once, not {wanted_jobs}: the limit on open files is "
            "too low. Raise it with `ulimit -n`."
        )
    if settings.results:  # A suite's tasks are not known yet.
        return advice
    alpha = 1 - settings.confidence
    warnings = [reach_warning(tasks, settings.rule, alpha, method)]
    warnings.append(all_of_warning(tasks, settings.rule, alpha))
    return advice + [warning for warning in warnings if warning]


def _jobs_that_open_files_allow(wanted: int, settings: Settings) -> int:
    """Raise the limit on open files as far as needed, and return how many trials it allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return MOST_JOBS
    each = _DESCRIPTORS_A_TRIAL * (1 if settings.sandbox_spec.kind == "none" else 2)
    needed = max(wanted, 128) * each + _SPARE_DESCRIPTORS
    if soft < needed:
        raised = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
            soft = raised
    return max((soft - _SPARE_DESCRIPTORS) // each, 1)


def _as_line(command: Hook) -> str:
    return command if isinstance(command, str) else shlex.join(command)
