"""Find the campaigns of a history, and read only those that the cache lacks."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from passgrid.core.analysis.history import dated, series
from passgrid.core.analysis.history.history import ALPHA, History
from passgrid.core.analysis.history.summary import Place, Summary, suite_digest
from passgrid.core.analysis.importers.discovery import Importer
from passgrid.core.analysis.recording import cache, library
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.sources.naming import Source
from passgrid.core.analysis.sources.opening import findings_of, open_own
from passgrid.core.analysis.sources.pairing import Compared
from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.text import listing
from passgrid.core.input.files.decoding import unpacked
from passgrid.core.input.files.recordings import is_recording
from passgrid.core.input.git import digest_of
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.records.events import StopRule, Task

DEMO_NAME = "support-desk"  # passgrid comes with a simulated history of this name.
_DAMAGE_BYTES = 2**18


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
        self._is_a_series = False  # The user gave one name or one folder.
        self._summaries: list[Summary] = []  # The oldest comes first.
        self._notes: list[str] = []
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
        notes: list[str] = []
        summaries = [each for word in self._words for each in self._summaries_in(word, notes)]
        if not summaries:
            raise self._problems[0] if self._problems else _nothing_in(self._words)
        summaries = series.by_time(series.without_copies(summaries), notes)
        if len({summary.tool_suite for summary in summaries} - {""}) > 1:
            # Joining reads the shards afresh, so their tasks need their suites' names again.
            summaries = _with_suites_named(self._with_shards_joined(_with_suites_named(summaries)))
        else:
            summaries = self._with_shards_joined(summaries)
        if self._read != self._cached:
            cache.store(self._cache_name, self._read)
            self._cached = self._read
        self._notes = [*(f"Left out: {problem}" for problem in self._problems), *notes]
        summaries = series.with_distinct_ids(summaries)
        is_new = summaries != self._summaries
        self._summaries = summaries
        return is_new

    def history(self) -> History:
        notes = self._notes.copy()
        summaries = self._summaries
        # What the user has named one by one is all wanted, in the order of time.
        if self._is_a_series and any(summary.revision.commit for summary in summaries):
            summaries = series.Checkout().in_order(summaries, notes)
        summaries = sorted(summaries, key=lambda summary: summary.is_running)
        history = History(summaries, _tasks_of, notes)
        if self._is_a_series and not self._paths:
            ours = series.of_this_project(history, notes)
            if len(ours) < len(summaries):
                return History(ours, _tasks_of, notes)
        return history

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

    def _importer(self) -> contextlib.closing[Importer]:
        return contextlib.closing(Importer(self._import_options, may_span_campaigns=True))

    def _summaries_in(self, word: str, notes: list[str]) -> list[Summary]:
        """Return the campaigns that a name, a file or a folder stands for."""
        files = list(self._find(word, notes))
        summaries = [summary for found in files for summary in self._or_a_problem(found)]
        if len(files) < 2 or not summaries:
            return summaries
        self._is_a_series = len(self._words) == 1
        if summaries[0].places[0].part is not None:
            return summaries
        # Only passgrid's own recordings have names and conditions that last.
        summaries = series.without_copies(summaries)
        summaries = series.of_one_name(sorted(summaries, key=lambda each: each.started or 0), notes)
        wanted = series.usual_condition(summaries)
        for index, summary in enumerate(summaries):
            if wanted in summary.conditions[1:]:
                found = _Found(Source(Path(summary.places[0].path), wanted))
                summaries[index] = next(iter(self._or_a_problem(found)), summary)
        return series.of_one_condition(summaries, notes)

    def _find(self, word: str, notes: list[str]) -> Iterator[_Found]:
        name, _, condition = word.partition("#")
        for each_name, each_condition in ((word, ""), (name, condition)):
            if each_name not in self._paths and (paths := _called(each_name)):
                yield from (_Found(Source(path, each_condition)) for path in paths)
                return
        source = Source.named(word)
        if not source.path.is_dir():
            yield _Found(source)
            return
        with self._importer() as importer:
            paths = list(importer.walk(source.path))
        # A trial's kept folder holds whatever its agent wrote.
        paths = [path for path in paths if ".kept/" not in str(path.relative_to(source.path))]
        if any(map(is_recording, paths)):
            # A CSV or JUnit report beside a recording holds the same trials again.
            others = [path.name for path in paths if not _may_be_a_recording(path)]
            paths = list(filter(_may_be_a_recording, paths))
            if others:
                notes.append(f"Left out, as lying beside recordings: {listing(others, 3)}.")
        yield from (_Found(Source(path, source.condition), is_in_a_folder=True) for path in paths)

    def _or_a_problem(self, found: _Found) -> list[Summary]:
        try:
            return self._summaries_of(found)
        except PassgridError as problem:
            self._problems.append(problem.at(found.source.path))
        except OSError as error:
            self._problems.append(PassgridError(os_cause(error), file=found.source.path))
        return []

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
        if _may_be_a_recording(path) or path.parent == library.folder():
            return self._read_own(Source(path, condition), found.is_in_a_folder)
        with self._importer() as importer:
            if not found.is_in_a_folder:
                return dated.summaries_of(importer, importer.read(path)[0][0], condition)
            batch = importer.read_in_folder(path)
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
        joined = self._cached.get(key)
        if joined is None:
            with self._importer() as importer:
                joined = [dated.summary_of(importer, dated.batches_at(importer, places), places)]
        self._read[key] = joined
        return joined[0]


def _tasks_of(summary: Summary) -> list[Task]:
    """Read a campaign's tasks. The cache holds none of their text."""
    with Recording(Path(summary.places[0].path)) as recording:
        if suite_digest(recording.state) != summary.suite:
            recording.catch_up()  # A forced resume has edited some.
        return recording.state.tasks


def _latest_name() -> str:
    headings = map(library.heading, library.own())
    names = (each.name for each in headings if each and not (each.watch or each.regraded_from))
    return next(names, DEMO_NAME)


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


def _may_be_a_recording(path: Path) -> bool:
    """Return whether a file is a recording, or has the events of one whose start is damaged."""
    if is_recording(path):
        return True
    with contextlib.suppress(OSError, PassgridError), unpacked(path) as file:
        return b'\n{"type":"result","' in file.read(_DAMAGE_BYTES)
    return False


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
