"""Compare the files and edits that a trial left behind with those of its task's passes.

This needs no likeness between the trials' calls, so it works for an agent with one shell tool.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from rapidfuzz import fuzz

from passgrid.core.analysis.diagnosis.deviations import NO_STEP, Deviation, DeviationKind
from passgrid.core.analysis.diagnosis.trace import Difference, Trace, TracedCall
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import one_line
from passgrid.core.records.diffs import REMARKS, files_in
from passgrid.core.records.values import as_text

Edit = tuple[str, str]  # An edit is a file and a line that was added to it or removed.

_FILE_NAME = lazy_regex(r"(?<![\w@.-])\w[\w.-]{0,80}\.[a-z][a-z0-9]{0,5}\b(?![@(])")
_COMMENT = lazy_regex(r"#(?: |$)|//|/\*|\* |<!--")
_NOT_THERE = lazy_regex(r"no such file|not found|does not exist", re.IGNORECASE)
_MOST_FILE_NAMES = 40
_NOTABLE_RATIO = 1.5  # This is the ratio of a trial's calls to the nearest pass's.
_CLEAR_RATIO = 2
_FEWEST_CALLS_APART = 5
_FEW_LINES = 3


def files_named_in(task_input: str) -> list[str]:
    return list(dict.fromkeys(_FILE_NAME.findall(task_input)))[:_MOST_FILE_NAMES]


class Artifacts:
    def __init__(self, trace: Trace, named_files: Sequence[str]) -> None:
        self.trace = trace
        self._named_files = named_files

    @cached_property
    def files_used(self) -> set[str]:
        """Return the files that the task names and a call mentions, to read or to write."""
        if not self._named_files:
            return set()
        typed = b"".join([call.key[1] for call in self.trace.calls]).decode()
        typed += " ".join(self.files_changed)
        return {name for name in self._named_files if _mentions(typed, name)}

    @cached_property
    def files_missing(self) -> dict[str, TracedCall]:
        """Return each file that the last call to mention it did not find, with that call."""
        missing = {}
        for name in self.files_used:
            call = self.last_call_with(name)
            lines = call.result.replace("\\n", "\n").split("\n") if call else []
            if call and any(_mentions(line, name) and _NOT_THERE.search(line) for line in lines):
                missing[name] = call
        return missing

    @cached_property
    def files_changed(self) -> dict[str, str]:
        """Return the diff of each changed file."""
        return {name: diff for name, diff in files_in(self.trace.diff or "") if name != REMARKS}

    @cached_property
    def edits(self) -> dict[Edit, None]:
        return self._lines_marked("+")

    @cached_property
    def removals(self) -> dict[Edit, None]:
        """Return the removed lines. A line that was only moved does not count."""
        return {edit: None for edit in self._lines_marked("-") if edit not in self.edits}

    def _lines_marked(self, sign: str) -> dict[Edit, None]:
        """Return the lines with this mark, in order. Comments differ anyway, and are left out."""
        lines: dict[Edit, None] = {}
        for file, diff in self.files_changed.items():
            for line in diff.partition("\n@@")[2].split("\n"):
                text = line[1:].strip()
                if line.startswith(sign) and text and not _COMMENT.match(text):
                    lines[file, text] = None
        return lines

    def last_call_with(self, text: str) -> TracedCall | None:
        for call in reversed(self.trace.calls):
            if any(text in as_text(value) for value in call.arguments.values()):
                return call
        return None


def _mentions(text: str, name: str) -> bool:
    """Return whether the text names the file. A longer name, as of a copy, is another file."""
    return name in text and re.search(rf"{re.escape(name)}(?!\.?\w)", text) is not None


def contrast(
    own: Artifacts, passes: Sequence[Artifacts], failures: Sequence[Artifacts]
) -> Iterator[Deviation]:
    """Yield how `own` differs from all of `passes`. `failures` are others of its task."""
    with_calls = [other for other in passes if other.trace.calls]
    if own.trace.steps and with_calls:
        yield from _unused_files(own, with_calls)
        yield from _unusual_length(own, with_calls)
    with_diffs = [other for other in passes if other.trace.diff is not None]
    if own.trace.diff is not None and with_diffs:
        yield from _other_files(own, with_diffs)
        edits = list(_other_edit(own, with_diffs, failures))
        # A line that was changed is also taken out, and its new form says more.
        yield from edits or _removed_line(own, with_diffs, failures)


def _unused_files(own: Artifacts, passes: Sequence[Artifacts]) -> Iterator[Deviation]:
    needed = set.intersection(*[other.files_used - other.files_missing.keys() for other in passes])
    if unused := needed - own.files_used:
        yield _at(own, None, DeviationKind.UNUSED_FILE, Difference(min(unused)))
    elif missing := needed & own.files_missing.keys():
        name = min(missing)
        yield _at(own, own.files_missing[name], DeviationKind.MISSING_FILE, Difference(name))


def _unusual_length(own: Artifacts, passes: Sequence[Artifacts]) -> Iterator[Deviation]:
    if len(passes) < 2:
        return
    calls = len(own.trace.calls)
    fewest = min(len(other.trace.calls) for other in passes)
    most = max(len(other.trace.calls) for other in passes)
    if calls > most:
        kind, smaller, larger = DeviationKind.LONG, most, calls
    else:
        kind, smaller, larger = DeviationKind.SHORT, calls, fewest
    if larger - smaller < _FEWEST_CALLS_APART or larger < _NOTABLE_RATIO * smaller:
        return
    usual = f"{fewest:,} to {most:,}" if fewest < most else f"{most:,}"
    deviation = _at(own, None, kind, Difference(own=f"{calls:,}", theirs=usual))
    yield deviation._replace(corroborated=larger > _CLEAR_RATIO * smaller)


def _other_files(own: Artifacts, passes: Sequence[Artifacts]) -> Iterator[Deviation]:
    changed = [set(other.files_changed) for other in passes]
    if unchanged := set.intersection(*changed) - own.files_changed.keys():
        yield _at(own, None, DeviationKind.UNCHANGED_FILE, Difference(min(unchanged)))
    only_own = own.files_changed.keys() - set.union(*changed)
    if only_own and len(passes) > 1:
        file = min(only_own)
        call = own.last_call_with(file.rpartition("/")[2])
        yield _at(own, call, DeviationKind.OTHER_FILE, Difference(file))


def _other_edit(
    own: Artifacts, passes: Sequence[Artifacts], failures: Sequence[Artifacts]
) -> Iterator[Deviation]:
    """Yield a line that no pass wrote, in a file that the passes changed too."""
    theirs = {edit: None for other in passes for edit in other.edits}
    their_files = {file for file, _ in theirs}
    new = [edit for edit in own.edits if edit[0] in their_files and edit not in theirs]
    telling = _telling_line(own, new, [other.edits for other in failures], len(passes))
    if telling is None:
        return
    file, line, call, is_corroborated = telling
    in_its_place = [edit[1] for edit in theirs if edit[0] == file and edit not in own.edits]
    in_its_place.sort(key=lambda text: -fuzz.ratio(text[:200], line[:200]))
    instead = " or ".join(f"`{one_line(text, 70)}`" for text in in_its_place[:2])
    difference = Difference(file, one_line(line, 70), instead or "only its other lines")
    deviation = _at(own, call, DeviationKind.OTHER_EDIT, difference)
    yield deviation._replace(corroborated=is_corroborated)


def _removed_line(
    own: Artifacts, passes: Sequence[Artifacts], failures: Sequence[Artifacts]
) -> Iterator[Deviation]:
    new = [edit for edit in own.removals if not any(edit in other.removals for other in passes)]
    telling = _telling_line(own, new, [other.removals for other in failures], len(passes))
    if telling is None:
        return
    file, line, call, is_corroborated = telling
    deviation = _at(own, call, DeviationKind.REMOVED_LINE, Difference(file, one_line(line, 70)))
    yield deviation._replace(corroborated=is_corroborated)


class _TellingLine(NamedTuple):
    file: str
    text: str
    call: TracedCall | None  # This call probably made the change.
    is_corroborated: bool


def _telling_line(
    own: Artifacts, new: list[Edit], of_failures: Sequence[Container[Edit]], passes: int
) -> _TellingLine | None:
    """Return the first of the `new` lines that another failure shares, or else the first of all."""
    shared = [edit for edit in new if any(edit in others for others in of_failures)]
    is_corroborated = bool(shared) or _is_all_there_is(own)
    if not new or (passes < 2 and not is_corroborated):
        return None
    file, line = (shared or new)[0]
    call = own.last_call_with(line) or own.last_call_with(file.rpartition("/")[2])
    return _TellingLine(file, line, call, is_corroborated)


def _is_all_there_is(own: Artifacts) -> bool:
    """Return whether a named test failed after so few edits that little else is to blame."""
    return bool(own.trace.failed_checks) and max(len(own.edits), len(own.removals)) <= _FEW_LINES


def _at(
    own: Artifacts, call: TracedCall | None, kind: DeviationKind, difference: Difference
) -> Deviation:
    """Return a deviation at a call, or without one, at the trial's last step."""
    if call:
        return Deviation(kind, call.position, call.tool, (difference,))
    position = own.trace.last_position
    return Deviation(kind, NO_STEP if position is None else position, "", (difference,))
