"""Take from an earlier campaign its flaky tasks, or its outcomes as a baseline."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from passgrid.core.analysis.history.earlier import auto_baseline
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.sources.opening import findings_of, open_source
from passgrid.core.analysis.stats.comparison import PICKED_BY_LUCK, Side, did_pick, graded_letters
from passgrid.core.analysis.stats.decisions import has_passed_early
from passgrid.core.analysis.stats.tasks import TaskCounts, letters
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.stages import stage
from passgrid.core.base.text import count, listing
from passgrid.core.input.identity import Identity, ids_among
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings.schema import LARGEST_COUNT, Settings
from passgrid.core.records.events import Task
from passgrid.core.records.revision import Revision


class Picked(NamedTuple):
    """`--flaky-in` picked its tasks in this campaign, where their graded outcomes were these."""

    campaign_id: str
    outcomes: dict[str, str]


class Baseline(NamedTuple):
    outcomes: dict[str, str]  # This maps a task's id in the new campaign to its letters.
    identity: Identity | None  # It is None for another tool's results.
    quarantined: tuple[str, ...] = ()  # The baseline's outcomes of these tasks are left out.

    def not_compared(self, tasks: list[Task]) -> list[str]:
        """Return a warning if some of these tasks have left the quarantine since the baseline."""
        quarantined = set(self.quarantined)
        ids = [task.id for task in tasks if task.id in quarantined]
        return [f"Quarantined in the baseline, and so not compared: {listing(ids)}."] if ids else []

    def of_only(self, tasks: list[Task]) -> Baseline:
        ids = [task.id for task in tasks if task.id in self.outcomes]
        return self._replace(outcomes={each: self.outcomes[each] for each in ids})


def flaky_tasks(tasks: list[Task], source: str, settings: Settings) -> tuple[list[Task], Picked]:
    """Return those of the tasks that both passed and failed in the source."""
    earlier = _read(source, settings)
    ids = ids_among(earlier.state, Secrets.of(settings).mask_data(tasks))
    flaky = [ids[index] for index in TaskCounts.of(earlier.state.status[0]).flaky.nonzero()[0]]
    wanted = set(flaky)
    chosen = [task for task in tasks if task.id in wanted]
    if chosen:
        outcomes = graded_letters(earlier.state, [task.id for task in chosen])
        return chosen, Picked(earlier.state.header.id, outcomes)
    cause = "no task flipped in it"
    if flaky:
        cause = f"none of its flaky tasks ({listing(flaky, 4)}) is here"
    raise PassgridError(
        f"{cause}, so there is nothing to run", "Leave out --flaky-in.", file=source
    )


@stage("Finding the baseline")
def with_auto_baseline(
    settings: Settings, name: str | None, tasks: list[Task]
) -> tuple[Settings, str]:
    """Return the settings with the baseline that `auto` stands for, and a sentence on it."""
    if not name:
        raise PassgridError("--baseline auto needs the campaign's name", "Give it with --name.")
    condition = next(iter(settings.agents()))
    if found := auto_baseline(name, condition, Path(settings.folder), settings.record, tasks):
        header = found.state.header
        choice = f"The baseline is campaign {header.id}, at {Revision.of(header).text}"
        source = f"{found.recording}#{condition}" if found.named_condition else str(found.recording)
        return replace(settings, baseline=source), choice.removesuffix(".") + "."
    cause = f"--baseline auto found no whole campaign of '{name}' at an earlier commit"
    remedy = (
        "Make one: run this campaign on a clean git checkout of the main branch, without the "
        "baseline and its gate. In CI, also restore the recordings and fetch git's history."
    )
    if settings.rule.compares:
        raise PassgridError(cause, remedy)
    if settings.attempts == LARGEST_COUNT:  # The baseline's rounds were to be the only cap.
        settings = replace(settings, attempts=Settings().attempts)
    return replace(settings, baseline=None), f"{cause}. {remedy}"


@stage("Reading the baseline")
def baseline_for(tasks: list[Task], source: str, settings: Settings, picked: Picked) -> Baseline:
    """Read the baseline. The campaign records its outcomes, so the source may later be deleted."""
    state = _read(source, settings).state
    if did_pick(state, *picked):
        remedy = "Run the old agent on the picked tasks once more, and make that the baseline."
        raise PassgridError(PICKED_BY_LUCK, remedy, file=source)
    if has_passed_early(state):
        raise PassgridError(
            "it passed its own gate early, and lucky runs stop first, so it is no baseline",
            f"Finish it with `passgrid resume -n {state.rule.attempts}`, or use its own baseline.",
            file=source,
        )
    all_ids = ids_among(state, Secrets.of(settings).mask_data(tasks), not settings.results)
    side = Side.of(state).renamed(all_ids)
    ids, status = side.ids, side.status
    if not status.size:
        raise PassgridError(
            "the baseline has no whole round", "Resume it first, with -n 1 or more.", file=source
        )
    rounds = status.shape[1]
    if settings.fail_if_worse and not state.is_complete and rounds < settings.attempts:
        raise PassgridError(
            f"the baseline was cut short after {count(rounds, 'round')}, so the gate could pass "
            "for want of evidence",
            f"Resume it first, or accept that with -n {rounds}.",
            file=source,
        )
    own_ids = {task.id for task in tasks}
    if not settings.results and own_ids.isdisjoint(ids):
        raise PassgridError(
            f"the baseline shares no task with this campaign; it has {listing(ids, 4)}",
            "Tasks pair by id and content, so an edited task is a new one.",
            file=source,
        )
    # Tasks that the user left out on purpose must not be reported as missing.
    is_subset = settings.limit or settings.only or settings.exclude or settings.flaky_in
    outcomes = {}
    for task_id, row in zip(ids, status, strict=True):
        if task_id in own_ids or not is_subset:
            outcomes[task_id] = letters(row).ljust(len(row), "-")
    identity = None if state.origin.is_import else Identity.of(state)
    return Baseline(outcomes, identity, side.quarantined)


def _read(source: str, settings: Settings) -> Findings:
    with open_source(source, import_options=settings.import_options) as recording:
        return findings_of(recording)
