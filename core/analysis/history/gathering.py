"""Find the campaigns of a history, and read only those that the cache lacks."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from passgrid.core.analysis.history import dated
from passgrid.core.analysis.history.history import ALPHA, History
from passgrid.core.analysis.history.summary import Place, Summary, suite_digest
from passgrid.core.analysis.importers.discovery import Importer
from passgrid.core.analysis.recording import cache, library
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.sources.naming import Source
from passgrid.core.analysis.sources.opening import findings_of, open_own
from passgrid.core.analysis.sources.pairing import Compared
from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.text import count
from passgrid.core.input.files.decoding import unpacked
from passgrid.core.input.files.recordings import is_recording
from passgrid.core.input.git import digest_of
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.records.events import StopRule, Task

DEMO_NAME = "support-desk"  # passgrid comes with a simulated history of this name.


class _Found(NamedTuple):
    source: Source
    is_in_a_folder: bool = False  # A folder may also hold files that are no results.


class Campaigns:
    """These are the campaigns that the user asked for. Call `refresh` to read them."""

    def __init__(self, words: Sequence[str], import_options: ImportOptions) -> None:
        self._import_options = import_options
        self._words = list(words) or [_latest_name()]
        self._paths = {
            each
            for word in words
            for each in (word, word.partition("#")[0])
            if library.is_a_path(each)
        }
        self._is_one_name = False
        self.summaries: list[Summary] = []  # The oldest comes first.
        self.warnings: list[str] = []
        self._problems: list[PassgridError] = []
        places = [os.path.abspath(each) if each in self._paths else each for each in self._words]
        self._cache_name = f"history-{digest_of(ascii((places, import_options)).encode())}"
        self._cached = cache.load(self._cache_name, list[Summary])
        self._read: dict[str, list[Summary]] = {}  # The next refresh starts from these.
        self._live: dict[Path, Recording] = {}  # These stay open, so that only their news is read.

    def close(self) -> None:
        for recording in self._live.values():
            recording.close()

    def refresh(self) -> bool:
        """Read what is new, and return whether anything was."""
        self._problems = []
        self._read = {}
        summaries = []
        for found in dict.fromkeys(each for word in self._words for each in self._find(word)):
            try:
                summaries += self._summaries_of(found)
            except PassgridError as problem:
                self._problems.append(problem.at(found.source.path))
            except OSError as error:
                problem_file = found.source.path
                self._problems.append(PassgridError(os_cause(error), file=problem_file))
        if not summaries:
            raise self._problems[0] if self._problems else _nothing_in(self._words)
        self.warnings = [f"Left out: {problem}" for problem in self._problems]
        summaries = self._in_order(_without_copies(summaries))
        if len({summary.tool_suite for summary in summaries} - {""}) > 1:
            # Joining reads the shards afresh, so their tasks need their suites' names again.
            summaries = _with_suites_named(self._with_shards_joined(_with_suites_named(summaries)))
        else:
            summaries = self._with_shards_joined(summaries)
        if self._read != self._cached:
            cache.store(self._cache_name, self._read)
            self._cached = self._read
        summaries = _with_distinct_ids(summaries)
        is_new = summaries != self.summaries
        self.summaries = summaries
        return is_new

    def open(self, summary: Summary) -> Recording:
        """Open one campaign's results, not yet folded."""
        path, part, condition = summary.places[0]
        if part is None:
            return open_own(Source(Path(path), condition))
        with self._importer() as importer:
            return dated.recording_of(importer, dated.batches_at(importer, summary.places))

    @contextlib.contextmanager
    def compared(self, before: Summary, after: Summary) -> Iterator[Compared]:
        with self.open(before) as a, self.open(after) as b:
            compared = Compared(a, b, (before.caption, after.caption), StopRule(1), ALPHA)
            _ = compared.report().comparison  # This refuses campaigns that share no task.
            yield compared

    def history(self) -> History:
        history = History(self.summaries, _tasks_of, self.warnings)
        if not self._is_one_name:
            return history
        ours = _of_this_project(history)
        if len(ours) == len(self.summaries):
            return history
        others = count(len(self.summaries) - len(ours), "campaign")
        note = f"Left out: {others} of this name that ran other tasks in another folder."
        return History(ours, _tasks_of, [*self.warnings, note])

    def _importer(self) -> contextlib.closing[Importer]:
        return contextlib.closing(Importer(self._import_options, may_span_campaigns=True))

    def _find(self, word: str) -> Iterator[_Found]:
        name, _, condition = word.partition("#")
        for each_name, each_condition in ((word, ""), (name, condition)):
            if each_name not in self._paths and (paths := _called(each_name)):
                self._is_one_name = len(self._words) == 1
                yield from (_Found(Source(path, each_condition)) for path in paths)
                return
        source = Source.named(word)
        if not source.path.is_dir():
            yield _Found(source)
            return
        with self._importer() as importer:
            for path in importer.walk(source.path):
                # A trial's kept folder holds whatever its agent wrote.
                if ".kept/" not in str(path.relative_to(source.path)):
                    yield _Found(Source(path, source.condition), is_in_a_folder=True)

    def _summaries_of(self, found: _Found) -> list[Summary]:
        path, condition = found.source
        key = _key_of([Place(str(path), 0, condition)])
        summaries = self._cached.get(key)
        if summaries is None:
            summaries = self._read_afresh(found)
        # A writer can die without changing its file.
        if not any(summary.is_running for summary in summaries):
            self._read[key] = summaries
        return summaries

    def _read_afresh(self, found: _Found) -> list[Summary]:
        path, condition = found.source
        path = path.absolute()
        if is_recording(path) or path.parent == library.folder():
            return self._read_own(Source(path, condition), found.is_in_a_folder)
        with self._importer() as importer:
            if not found.is_in_a_folder:
                return dated.summaries_of(importer, importer.read(path)[0][0], condition)
            batch = importer.read_in_folder(path)
            if batch is None and _has_events(path):
                raise PassgridError("its first line is damaged", "Restore the file from a copy.")
            return dated.summaries_of(importer, batch, condition) if batch else []

    def _read_own(self, source: Source, is_in_a_folder: bool) -> list[Summary]:
        recording = self._live.pop(source.path, None) or open_own(source)
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(recording)
            if recording.state.origin.is_monitor and is_in_a_folder:
                return []
            findings = findings_of(recording)
            if findings.running and recording.path == source.path:
                self._live[source.path] = recording
                cleanup.pop_all()
            summary = Summary.of(findings, [Place(str(source.path), None, source.condition)])
        return [summary]

    def _in_order(self, summaries: list[Summary]) -> list[Summary]:
        """Sort by time. If any campaign has none, keep the order of the sources and their files."""
        if all(summary.started for summary in summaries):
            summaries = sorted(summaries, key=lambda summary: summary.started or 0)
        elif len(summaries) > 1:
            self.warnings.append(
                "Some results state no time, so the campaigns are in the order of their files."
            )
        return sorted(summaries, key=lambda summary: summary.is_running)

    def _with_shards_joined(self, summaries: list[Summary]) -> list[Summary]:
        """Join other tools' successive files in one folder, as long as no task comes twice."""
        runs: list[list[Summary]] = []
        seen: set[str] = set()
        for summary in summaries:
            if runs and _may_be_shards(runs[-1][-1], summary) and seen.isdisjoint(summary.task_ids):
                runs[-1].append(summary)
            else:
                runs.append([summary])
                seen = set()
            if summary.places[0].part is not None:
                seen.update(summary.task_ids)
        return [run[0] if len(run) == 1 else self._joined(run) for run in runs]

    def _joined(self, shards: list[Summary]) -> Summary:
        places = [shard.places[0] for shard in shards]
        key = _key_of(places)
        if key not in self._cached:
            with self._importer() as importer:
                self._read[key] = [
                    dated.summary_of(importer, dated.batches_at(importer, places), places)
                ]
        return self._read.setdefault(key, self._cached.get(key, []))[0]


def _of_this_project(history: History) -> list[Summary]:
    """Return the campaigns that a folder or a task links to the latest one that ran around here.

    Names such as `eval` and `tasks` recur in unrelated projects.
    """
    campaigns = history.campaigns
    here = Path.cwd()
    folders = [Path(campaign.folder) for campaign in campaigns]
    nearby = [here.is_relative_to(each) or each.is_relative_to(here) for each in folders]
    latest = max(range(len(campaigns)), key=lambda column: (nearby[column], column))
    linked = np.arange(len(campaigns)) == latest
    while True:
        known = {campaign.folder for campaign in compress(campaigns, linked)}
        tasks = history.has_task[:, linked].any(axis=1)
        wider = history.has_task[tasks].any(axis=0) | [each.folder in known for each in campaigns]
        if (wider == linked).all():
            return list(compress(campaigns, linked))
        linked = wider


def _tasks_of(summary: Summary) -> list[Task]:
    """Read a campaign's tasks. The cache holds none of their text."""
    with Recording(Path(summary.places[0].path)) as recording:
        if suite_digest(recording.state) != summary.suite:
            recording.catch_up()  # A forced resume has edited some.
        return recording.state.tasks


def _latest_name() -> str:
    headings = map(library.heading, library.own())
    return next((each.name for each in headings if each and not each.watch), DEMO_NAME)


def _called(name: str) -> list[Path]:
    """Return the recordings of a name. Simulated and real campaigns never share a history."""
    if name == library.LATEST:
        return []
    paths = library.called(name, library.own(name))
    headings = {path: library.heading(path) for path in paths}
    known = [each for each in headings.values() if each and not each.watch]
    if any(each.name == name for each in known):  # Others only have it as their files' name.
        known = [each for each in known if each.name == name]
    # A damaged recording stays, so that it is named.
    is_simulated = not known or known[0].simulated
    ids = {each.id for each in known if each.simulated == is_simulated}
    own = [path for path, each in headings.items() if each is None or each.id in ids]
    return (library.bundled_history() if name == DEMO_NAME and is_simulated else []) + own[::-1]


def _has_events(path: Path) -> bool:
    with unpacked(path) as file:
        return b'\n{"type":"' in file.read(2**20)


def _nothing_in(words: list[str]) -> PassgridError:
    remedy = "Name a campaign, or give recordings, other tools' results or a folder of either."
    return PassgridError(f"there is no campaign in {', '.join(words)}", remedy)


def _key_of(places: Sequence[Place]) -> str:
    """Return a key that changes with the files. A Harbor job has a file for each trial."""
    keys = []
    for name, _, condition in places:
        path = Path(name)
        files = [path, *sorted(path.glob("*/result.json"))] if path.is_dir() else [path]
        keys += [condition, *map(cache.key_of, files)]
    return hashlib.sha256(ascii(keys).encode()).hexdigest()


def _without_copies(summaries: list[Summary]) -> list[Summary]:
    """Keep each campaign's trials once. A later version takes the place of its original."""
    versions: dict[object, list[Summary]] = {}
    for summary in summaries:
        place = summary.places[0]
        key = (summary.trials_of, place.condition) if summary.trials_of else place
        versions.setdefault(key, []).append(summary)
    kept = []
    for copies in versions.values():
        # Of two copies of one file, the one that was taken later has more results.
        latest = max(copies, key=lambda each: (each.started or 0, sum(each.outcomes)))
        kept.append(replace(latest, started=min(each.started or 0 for each in copies) or None))
    return kept


def _with_suites_named(summaries: list[Summary]) -> list[Summary]:
    return [
        replace(
            each, task_ids=[f"{each.tool_suite}/{task}" for task in each.task_ids], tool_suite=""
        )
        if each.tool_suite
        else each
        for each in summaries
    ]


def _may_be_shards(one: Summary, other: Summary) -> bool:
    first, second = one.places[0], other.places[0]
    if first.part is None or second.part is None or first.path == second.path:
        return False
    if abs((other.started or 0) - (one.started or 0)) > dated.LONGEST_PAUSE_SECONDS:
        return False
    return one.revision == other.revision and Path(first.path).parent == Path(second.path).parent


def _with_distinct_ids(summaries: list[Summary]) -> list[Summary]:
    """Tell files of one name apart by their folders, and whatever is still alike by a number."""
    times = Counter(summary.id for summary in summaries)
    taken: Counter[str] = Counter()
    distinct = []
    for summary in summaries:
        name = summary.id
        path = Path(summary.places[0].path)
        if times[name] > 1 and name == path.stem:
            name = path.parent.name
        taken[name] += 1
        if taken[name] > 1:
            name += f" ({taken[name]})"
        distinct.append(summary if name == summary.id else replace(summary, id=name))
    return distinct
