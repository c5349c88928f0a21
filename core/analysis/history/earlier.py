"""Find an earlier campaign of one name: the previous one, or the baseline for a commit."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.library import Heading
from passgrid.core.analysis.recording.writer import has_writer
from passgrid.core.analysis.reports.document import Item, Outside, Span
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.sources.naming import Source
from passgrid.core.analysis.sources.opening import findings_of, open_own
from passgrid.core.analysis.stats.decisions import has_passed_early
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count, listing
from passgrid.core.base.units import percent
from passgrid.core.input import git
from passgrid.core.records.events import StopRule, Task
from passgrid.core.records.revision import Revision, has_changed_midway

if TYPE_CHECKING:
    from passgrid.core.analysis.reports.comparison import ComparisonReport

_ENOUGH_ROUNDS = 5  # A baseline of so many rounds can show that one task broke.
_MOST_READ = 6  # A name's other projects must not hold up the report.
_FEWEST_FOR_ALWAYS = 3  # With fewer attempts, "always" and "never" are too often luck.


def _namesakes(name: str, record: str | None) -> Iterator[tuple[Path, Heading]]:
    """Yield a name's finished campaigns from the library, and then from beside `record`.

    A CI job has an empty library, and only the folder that it restored.
    """
    paths = library.own(name)
    if record:
        beside = Path(record).parent.glob("*.jsonl*")
        paths += library.newest_first(beside)
    for path in paths:
        found = library.heading(path)
        if found and found.name == name and not found.watch and not has_writer(path):
            yield path, found


def _read(path: Path, condition: str) -> Findings | None:
    """Read the results of one condition, or return None if the campaign has none."""
    with contextlib.suppress(PassgridError):
        with open_own(Source(path)) as recording:
            if recording.state.conditions[0] == condition:
                return findings_of(recording)
        with open_own(Source(path, condition)) as recording:
            return findings_of(recording)
    return None


def auto_baseline(
    name: str, condition: str, folder: Path, record: str | None, tasks: Sequence[Task]
) -> Findings | None:
    """Return the newest whole campaign at the nearest commit before the code in `folder`."""
    by_commit: defaultdict[str | None, list[Path]] = defaultdict(list)
    for path, found in _namesakes(name, record):
        if not found.revision.dirty:
            by_commit[found.revision.commit].append(path)
    for commit in _commits_before(folder):
        read = (_read(path, condition) for path in library.newest_first(by_commit.get(commit, ())))
        whole = []
        for findings in read:
            if findings and _is_whole(findings, tasks):
                whole.append(findings)
                if findings.first.figures.rounds >= _ENOUGH_ROUNDS:
                    break
        if whole:  # A quick look at a commit must not displace its real measurement.
            return max(whole, key=lambda findings: findings.first.figures.rounds)
    return None


def _commits_before(folder: Path) -> list[str]:
    """Return the commits that lead to the code in a folder, the nearest first."""
    root = git.root_of(folder)
    status = git.status_of(root) if root else None
    if root is None or status is None:
        return []
    # CI tests a pull request as a merge, whose first parent is the branch that it is to join.
    own_line = git.parents_by_commit(root, "--first-parent", "HEAD")
    commits = list(own_line | git.parents_by_commit(root, "HEAD"))
    # A clean checkout is the code under test itself, and would pass any gate against itself.
    return commits if git.changed_files(root, status, git.BoundedReader()) else commits[1:]


def _is_whole(findings: Findings, tasks: Sequence[Task]) -> bool:
    """Return whether a campaign is a fair record of its commit."""
    state = findings.state
    # A part of the suite will do only if it holds every task that is about to run.
    lacks_tasks = state.header.suite_size and any(
        state.find_task(each.id) is None for each in tasks
    )
    # After a failed gate, the next commit would otherwise pass by being just as bad.
    verdicts = {gate.verdict for gate in findings.gates}
    has_lost = "fail" in verdicts or (state.header.baseline and "undecided" in verdicts)
    changed_midway = has_changed_midway(state.header, state.fingerprint)
    figures = findings.first.figures
    if lacks_tasks or has_lost or changed_midway or findings.is_race or figures.too_many_errors:
        return False
    return state.is_complete and figures.rounds > 0 and not has_passed_early(state)


def since_the_previous(findings: Findings) -> list[Item]:
    """Say what has changed since the previous campaign of this name that ran these tasks."""
    header = findings.state.header
    if header.baseline or len(findings.conditions) > 1 or not findings.first.figures.rounds:
        return []  # The report has a comparison of its own, or nothing to compare.
    record = str(findings.recording) if findings.recording else None
    if findings.recording and findings.recording.parent == library.folder():
        record = None
    earlier = (
        path
        for path, found in _namesakes(header.name, record)
        if library.time_of(found.created) < library.time_of(header.created)
        and found.simulated == header.simulated
    )
    for path in islice(earlier, _MOST_READ):
        previous = _read(path, findings.state.conditions[0])
        if previous and previous.first.figures.rounds:
            from passgrid.core.analysis.reports.comparison import ComparisonReport

            alpha = 1 - header.confidence
            report = ComparisonReport(previous, findings, ("", ""), StopRule(1), alpha)
            with contextlib.suppress(PassgridError):  # They may share no task.
                return [_what_changed(report)]
    return []


def _what_changed(report: ComparisonReport) -> Item:
    header = report.a.state.header
    comparison = report.comparison
    text: list[Span] = [f"Since the previous campaign, {header.id}"]
    if revision := Revision.of(header).text:
        text += [" (", Outside(revision), ")"]
    if comparison.invalid:
        return Item([*text, f": no comparison, since {comparison.invalid}."])
    before, after = map(percent, comparison.rates())
    scope = f" on {count(len(comparison.ids), 'shared task')}" if comparison.unmatched else ""
    if comparison.rounds < max(side.first.figures.rounds for side in (report.a, report.b)):
        scope += f" in {count(comparison.rounds, 'paired round')}"
    text.append(f": {before} → {after}{scope}, {comparison.verdict}.")
    each_task = comparison.each_task
    fallen = [
        row
        for row in range(len(comparison.ids))
        if row not in each_task.broken and _went_from_always_to_never(*each_task.counts_of(row))
    ]
    details: list[Span] = []
    for words, rows in (
        ("Broke", each_task.broken),
        ("Fixed", each_task.improved),
        ("Fell, though it may be chance", fallen),
    ):
        if rows:
            details += [f"{words}: ", Outside(comparison.describe_tasks(rows), 400), ". "]
    # The commits are named above, and the rest of the set-up is what the user has edited.
    if changes := [line for line in report.harness_changes if not line.startswith("git ")]:
        details += ["Set-up: ", Outside(listing(changes, 3), 200), "."]
    return Item(text, details=[details] if details else [])


def _went_from_always_to_never(passes: int, verdicts: int, passes_now: int, now: int) -> bool:
    return passes == verdicts and not passes_now and min(verdicts, now) >= _FEWEST_FOR_ALWAYS
