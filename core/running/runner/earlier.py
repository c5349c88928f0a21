"""What a campaign takes from an earlier one: its flaky tasks, or its outcomes as a baseline."""

from __future__ import annotations

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing
from passgrid.core.input.settings.schema import Settings
from passgrid.core.reading.reports.findings import Findings
from passgrid.core.reading.sources.opening import findings_of, open_source
from passgrid.core.reading.stats.comparison import Side
from passgrid.core.reading.stats.tasks import letters
from passgrid.core.vocabulary.events import Task


def _read(source: str, settings: Settings) -> Findings:
    with open_source(source, import_options=settings.import_options) as recording:
        return findings_of(recording)


def flaky_tasks(tasks: list[Task], source: str, settings: Settings) -> list[Task]:
    earlier = _read(source, settings)
    flaky = [earlier.state.tasks[index].id for index in earlier.first.counts.flaky.nonzero()[0]]
    wanted = set(flaky)
    if chosen := [task for task in tasks if task.id in wanted]:
        return chosen
    cause = (
        f"none of its flaky tasks ({listing(flaky, 4)}) is here"
        if flaky
        else "no task flipped in it"
    )
    raise PassgridError(
        f"{cause}, so there is nothing to run", "Leave out --flaky-in.", file=source
    )


def baseline_outcomes(tasks: list[Task], source: str, settings: Settings) -> dict[str, str]:
    """They go into the recording, so that it stands alone."""
    ids, status = Side.of(_read(source, settings).state)
    if not status.size:
        raise PassgridError("the baseline has no whole round", "Resume it first.", file=source)
    if not settings.results and set(ids).isdisjoint(task.id for task in tasks):
        raise PassgridError(
            f"the baseline shares no task with this campaign; it has {listing(ids, 4)}",
            "Tasks are paired by id, so give them the same ids.",
            file=source,
        )
    # Tasks that the user left out on purpose are not missing.
    subset = settings.limit or settings.only or settings.flaky_in
    wanted = {task.id for task in tasks} if subset else set(ids)
    rows = zip(ids, status, strict=True)
    return {name: letters(row).ljust(len(row), "-") for name, row in rows if name in wanted}
