"""Read JUnit XML, as pytest, Surefire, Jest, Playwright, nextest, Go and others write it."""

from __future__ import annotations

import io
import os
import re
from collections import Counter, defaultdict
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse
from msgspec.structs import replace

from passgrid.core.analysis.importers.base import Batch, moment
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import count, listing
from passgrid.core.base.units import AmbiguousNumber, NumberColumn
from passgrid.core.input.files.decoding import read_text
from passgrid.core.input.files.rows import Broken, Warn
from passgrid.core.records.events import Case, Outcome
from passgrid.core.records.steps import amount, usage_from

_VERDICTS = {"failure": Outcome.FAIL, "error": Outcome.ERROR, "skipped": Outcome.SKIPPED}
# This end of a suite's name says which run it is, and not which tests.
_RUN_MARK = lazy_regex(
    r"(?:@stress-\d+|-\d{14}|[ _(-]*\d{4}-\d\d-\d\d[\dT :.Z_-]{0,20}\)?"
    r"|[ _(-]*(?<![a-z])(?:run|attempt|iteration|repeat|retry)[ _#-]{0,2}\d+\)?)$",
    re.IGNORECASE,
)
_MOST_NAME_CHARACTERS = 1_000
_SCRIPT_FILE = lazy_regex(r"\.[cm]?[jt]sx?$")
# These tools write each test once, so two cases of one name are two tests.
_NEVER_REPEAT = ("jest tests", "vitest tests", "Mocha Tests")
_BROWSER_DID_NOT_START = "browserType."
# pytest-repeat and pytest-flakefinder number a test's attempts in these two ways.
_REPEAT = lazy_regex(
    r"(?P<test>.*?)\[(?:(?P<parameters>.*)-)?(?P<attempt>\d{1,6})-(?P<total>\d{1,6})\]", re.DOTALL
)
_COPY = lazy_regex(r"(?P<test>[^\[]*)\[(?P<number>0|[1-9]\d{0,5})(?:-(?P<parameters>.*))?\]", re.S)
_TO_KEEP_APART = "--attempt-column none keeps them apart."


class _TestSuite(NamedTuple):
    name: str
    path: str  # The path includes the suites around this one.
    file: str
    first_case: int
    is_playwright: bool = False


_NO_SUITE = _TestSuite("", "", "", 0)


def read(batch: Batch) -> None:
    batch.tool = "JUnit XML"
    text = read_text(batch.path, batch.warn).lstrip()
    report = _JUnitParser(batch)
    try:
        report.parse(text)
    except DefusedXmlException:
        raise PassgridError(
            "it declares XML entities, which can expand without limit", "Remove its DOCTYPE."
        ) from None
    except ParseError as error:
        raise Broken(
            "its XML is cut short or damaged", "Copy or export it again.", line=error.position[0]
        ) from None
    finally:
        report.add_cases()  # The cases before any damage still count.
    batch.finished = True


class _JUnitParser:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._cases: list[Case] = []
        self._root: dict[str, str] = {}
        self._times = NumberColumn()
        self._suites = [_NO_SUITE]  # These suites are open, and the innermost is last.
        self._raised: list[str] = []  # These tests ended in an exception of their own.

    def parse(self, text: str) -> None:
        for event, element in iterparse(io.StringIO(text), ("start", "end")):
            tag = _tag(element)
            if tag == "testsuites" and event == "start":
                self._root = dict(element.attrib)
            elif tag == "testsuite" and event == "start":
                self._open_suite(element)
            elif tag == "testsuite":
                self._close_suite(element)
            elif tag == "testcase" and event == "end":
                self._cases += _attempts(element, self._case(element))
                element.clear()

    def add_cases(self) -> None:
        batch = self._batch
        cases = _with_files_told_apart(self._cases)
        if self._root.get("name") in _NEVER_REPEAT:
            cases = _with_namesakes_numbered(cases)
        numbering = batch.import_options.attempt_column
        if not batch.one_attempt and numbering != "none":
            cases = _with_repeats_joined(cases, numbering == "name", batch.warn)
        for case in cases:
            batch.add(case)
        if self._raised:
            batch.warn(
                f"No verdict, though the test raised an exception: {listing(self._raised, 3)}. "
                "The file says <error> and not <failure>, so the rate may be too high."
            )

    def _open_suite(self, element: Element) -> None:
        self._times.learn([element.get("time", "")])
        self._batch.started = self._batch.started or moment(element.get("timestamp"))
        outer = self._suites[-1]
        name = _RUN_MARK.sub("", element.get("name", "")[:_MOST_NAME_CHARACTERS])
        is_playwright = "id" in self._root and _SCRIPT_FILE.search(name) is not None
        # Playwright names the project, such as a browser, where others name the machine.
        project = element.get("hostname") if is_playwright else ""
        path = _joined(outer.path[-_MOST_NAME_CHARACTERS:], project or name)
        file = element.get("file") or element.get("filepath") or outer.file
        self._suites.append(_TestSuite(name, path, file, len(self._cases), is_playwright))

    def _close_suite(self, element: Element) -> None:
        suite = self._suites.pop()
        declared = amount(element.get("tests"))
        if any(_tag(child) == "testsuite" for child in element):
            return  # Some tools count its suites, and others all of their tests.
        cases = self._cases[suite.first_case :]
        uncounted = 0 if declared is None else len(cases) - int(declared)
        if self._root.get("name") == "jest tests" and uncounted > 0:
            cases = self._without_todos(cases, uncounted)
        elif suite.name == "pytest" or (declared and uncounted > 0):
            cases = _with_hidden_reruns(cases, int(declared or 0))
        self._cases[suite.first_case :] = cases

    def _without_todos(self, cases: list[Case], todos: int) -> list[Case]:
        """Skip the todos, which jest-junit writes as passes of no time and does not count."""
        suspects = [case for case in cases if case.outcome is Outcome.PASS and not case.duration]
        if len(suspects) != todos:
            self._batch.warn(
                f"Counted among the passes: {count(todos, 'Jest todo')}, which the file does not "
                f"tell from {listing((case.task for case in suspects), 3)}."
            )
            return cases
        mended = []
        for case in cases:
            if case.outcome is Outcome.PASS and not case.duration:
                case = replace(case, outcome=Outcome.SKIPPED, reason="it is a todo")
            mended.append(case)
        return mended

    def _seconds(self, time: str) -> float | None:
        """Read a test's time, which Java's tools write in the machine's locale."""
        self._times.learn([time])
        try:
            return amount(self._times.read(time))
        except AmbiguousNumber:
            self._batch.warn("Times with an ambiguous comma, as in 1,250, are left out.")
            return None

    def _case(self, test: Element) -> Case:
        suite = self._suites[-1]
        group = test.get("classname") or suite.name
        children = {_tag(child): child for child in test}
        properties = {
            element.get("name", ""): element.get("value")
            for element in children.get("properties", ())
        }
        outputs = [
            children[tag].text or "" for tag in ("system-out", "system-err") if tag in children
        ]
        fields = {"class": group, "suite": suite.path}
        if file := test.get("file") or suite.file:
            fields["file"] = file
        case = Case(
            _joined(group, test.get("name")),
            Outcome.PASS,
            duration=self._seconds(test.get("time", "")),
            usage=usage_from(properties),
            fields=fields,
            output="\n".join(outputs),
        )
        for tag, outcome in _VERDICTS.items():
            if tag in children:
                case = replace(case, outcome=outcome, reason=_reason(children[tag]))
                if tag == "error":
                    return self._read_error(case, children[tag])
                return case
        if test.get("status") in ("notrun", "disabled"):
            return replace(case, outcome=Outcome.SKIPPED)
        return case

    def _read_error(self, case: Case, error: Element) -> Case:
        if case.reason.startswith(_BROWSER_DID_NOT_START):
            return case
        if self._suites[-1].is_playwright:  # Playwright writes <error> for a timeout or a throw.
            return replace(case, outcome=Outcome.FAIL)
        if error.get("type"):
            self._raised.append(case.task)
        return case


def _tag(element: Element) -> str:
    """Return the tag without its namespace."""
    return element.tag.rpartition("}")[2]


def _joined(*names: str | None) -> str:
    return "::".join(name for name in names if name)


def _reason(element: Element) -> str:
    message = (element.get("message") or "").strip()
    details = (element.text or "").strip()
    return "\n\n".join(part for part in (message, details) if part)


def _attempts(test: Element, case: Case) -> list[Case]:
    """Return a test's attempts. Surefire nests the failures before a pass, or after a fail."""

    def failures(*tags: str) -> list[Case]:
        return [
            Case(case.task, Outcome.FAIL, fields=case.fields, reason=_reason(child))
            for child in test
            if _tag(child) in tags
        ]

    before = failures("flakyFailure", "flakyError")
    after = failures("rerunFailure", "rerunError")
    attempts = [*before, case, *after]
    return [replace(attempt, rerun=index > 0) for index, attempt in enumerate(attempts)]


def _with_files_told_apart(cases: list[Case]) -> list[Case]:
    """Add its source file to each case's suite, by which namesakes are told apart later.

    The folders differ from run to run, so they count only where the file's name is not enough.
    """
    paths_by_name: defaultdict[str, set[str]] = defaultdict(set)
    for case in cases:
        if path := case.fields.get("file"):
            paths_by_name[os.path.basename(path)].add(path)
    short_names = {}
    for paths in paths_by_name.values():
        shared_folder = os.path.commonpath([os.path.dirname(path).lstrip("/") for path in paths])
        for path in paths:
            short_names[path] = path.lstrip("/").removeprefix(f"{shared_folder}/")
    renamed = []
    for case in cases:
        if path := case.fields.get("file"):
            suite = _joined(short_names[path], case.fields["suite"])
            case = replace(case, fields={"class": case.fields["class"], "suite": suite})
        renamed.append(case)
    return renamed


def _with_namesakes_numbered(cases: list[Case]) -> list[Case]:
    seen: Counter[tuple[str, str]] = Counter()
    renamed = []
    for case in cases:
        key = (case.fields["suite"], case.task)
        seen[key] += 1
        if seen[key] > 1:
            case = replace(case, task=f"{case.task} ({seen[key]})")
        renamed.append(case)
    return renamed


# The rest of this file finds the cases that pytest's plug-ins write as attempts of one test.


class _RepeatedName(NamedTuple):
    """This is a name such as `test[2-5]`, read as pytest-repeat means it."""

    task: str
    attempt: int
    total: int


def _with_hidden_reruns(cases: list[Case], declared: int) -> list[Case]:
    """Read the cases of one of pytest's suites, which declares how many tests it ran.

    pytest-rerunfailures writes a failed attempt as an empty element, which looks like a pass,
    and does not count it. Other plug-ins' copies of a test are counted.
    """
    cases = _without_teardown_errors(cases)
    copies = Counter(case.task for case in cases)
    # Subtests are counted too, so a higher count shows nothing by itself.
    are_all_repeated = min(copies.values(), default=0) > 1
    if declared == len(cases) or (declared > len(cases) and are_all_repeated):
        return cases
    mended: list[Case] = []
    latest: dict[str, int] = {}  # Under xdist, a test's attempts need not be neighbours.
    for case in cases:
        if case.task in latest:
            index = latest[case.task]
            earlier = mended[index]
            if earlier.outcome is Outcome.PASS:
                mended[index] = replace(earlier, outcome=Outcome.FAIL, reason="it was run again")
            case = replace(case, rerun=True)
        latest[case.task] = len(mended)
        mended.append(case)
    return mended


def _without_teardown_errors(cases: list[Case]) -> list[Case]:
    """Drop a tear-down's error after a failure, which pytest reports as a second case."""
    kept = []
    latest: dict[str, Outcome] = {}
    for case in cases:
        if not (case.outcome is Outcome.ERROR and latest.get(case.task) is Outcome.FAIL):
            kept.append(case)
        latest[case.task] = case.outcome
    return kept


def _with_repeats_joined(cases: list[Case], is_asked_for: bool, warn: Warn) -> list[Case]:
    """Make attempts of the cases whose names number them. Parameters can look the same."""
    joined = _join_pytest_repeat(cases)
    repeated = sorted({case.task for case in joined if case.attempt})
    if not repeated:
        return _join_flakefinder(cases, is_asked_for, warn)
    if not all(case.attempt for case in joined):
        warn(f"Read as repeats, not as parameters: {listing(repeated, 3)}. {_TO_KEEP_APART}")
    return joined


def _join_flakefinder(cases: list[Case], is_asked_for: bool, warn: Warn) -> list[Case]:
    """Join the copies that pytest-flakefinder numbers from 0, or names alike for unittest."""
    numbers: defaultdict[str, set[int]] = defaultdict(set)
    unnumbered: Counter[str] = Counter()
    joined = []
    for case in cases:
        copy = _COPY.fullmatch(case.task)
        if copy is None:
            unnumbered[case.task] += 1
            joined.append(case)
        else:
            task = _name_of(copy)
            numbers[task].add(int(copy["number"]))
            joined.append(replace(case, task=task, attempt=int(copy["number"]) + 1))
    if is_asked_for:
        return joined

    copies = max(map(len, numbers.values()), default=0)
    is_each_whole = all(each == set(range(copies)) for each in numbers.values())
    if copies < 2 or not is_each_whole:
        return cases
    pattern = f"[0] to [{copies - 1}]"
    functions = {task.partition("[")[0] for task in numbers} | unnumbered.keys()
    is_every_test = set(unnumbered.values()) <= {copies}
    if is_every_test and len(functions) > 1 and copies > 2:
        warn(f"Every test has {pattern}, so those are read as repeats. {_TO_KEEP_APART}")
        return joined
    if is_every_test:
        warn(f"If {pattern} are repeats and not parameters, add --attempt-column name.")
    return cases


def _name_of(match: re.Match[str]) -> str:
    """Return the test's name with its own parameters only."""
    if match["parameters"]:
        return f"{match['test']}[{match['parameters']}]"
    return match["test"]


def _join_pytest_repeat(cases: list[Case]) -> list[Case]:
    """Read `[2-5]` as an attempt. Parameters look alike, so all five must be there."""
    readings = [_as_repeat(case.task) for case in cases]
    by_function: defaultdict[str, set[_RepeatedName | None]] = defaultdict(set)
    for case, reading in zip(cases, readings, strict=True):
        by_function[case.task.partition("[")[0]].add(reading)
    plausible: set[_RepeatedName] = set()
    for function_readings in by_function.values():
        plausible |= _plausible_repeats(function_readings)
    # A run that was cut short leaves a test with some of its repeats, beside others with all.
    sizes = Counter((repeat.task, repeat.total) for repeat in plausible)
    complete_totals = {total for (_, total), size in sizes.items() if size == total and total > 1}
    joined = []
    for case, repeat in zip(cases, readings, strict=True):
        if repeat is not None and repeat in plausible and repeat.total in complete_totals:
            case = replace(case, task=repeat.task, attempt=repeat.attempt)
        joined.append(case)
    return joined


def _as_repeat(name: str) -> _RepeatedName | None:
    match = _REPEAT.fullmatch(name)
    if match is None:
        return None
    attempt = int(match["attempt"])
    total = int(match["total"])
    if not 1 <= attempt <= total:
        return None
    return _RepeatedName(_name_of(match), attempt, total)


def _plausible_repeats(readings: set[_RepeatedName | None]) -> set[_RepeatedName]:
    """Find the repeats. All of a function's cases must be repeats, with one total, from 1."""
    repeats = {repeat for repeat in readings if repeat is not None}
    if None in readings or len({repeat.total for repeat in repeats}) > 1:
        return set()
    return {repeat for repeat in repeats if repeat._replace(attempt=1) in repeats}
