"""JUnit XML, as pytest, Surefire, Jest, Go and others write it."""

from __future__ import annotations

import io
import re
from collections import Counter, defaultdict
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse
from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing
from passgrid.core.input.files.decoding import read_text
from passgrid.core.input.files.problems import Broken
from passgrid.core.reading.importers.base import Batch
from passgrid.core.vocabulary.events import Case, Outcome
from passgrid.core.vocabulary.steps import amount, usage_from

_REPEAT = re.compile(
    r"(?P<test>.*?)\[(?:(?P<parameters>.*)-)?(?P<attempt>\d{1,6})-(?P<total>\d{1,6})\]", re.DOTALL
)
_VERDICTS = {"failure": Outcome.FAIL, "error": Outcome.ERROR, "skipped": Outcome.SKIPPED}


class _OpenSuite(NamedTuple):
    name: str
    first_case: int


class _Repeat(NamedTuple):
    """A name such as `test[2-5]`, read as pytest-repeat means it."""

    task: str
    attempt: int
    total: int


def read(batch: Batch) -> None:
    batch.tool = "JUnit XML"
    text = read_text(batch.path, batch.warn).lstrip()
    cases: list[Case] = []
    try:
        _parse_into(cases, text)
    except DefusedXmlException:
        raise PassgridError(
            "it declares XML entities, which can expand without limit", "Remove its DOCTYPE."
        ) from None
    except ParseError as error:
        raise Broken(
            "its XML is cut short or damaged", "Copy or export it again.", line=error.position[0]
        ) from None
    finally:
        _add_cases(batch, cases)  # Those before any damage still count.
    batch.finished = True


def _parse_into(cases: list[Case], text: str) -> None:
    suites: list[_OpenSuite] = []
    for event, element in iterparse(io.StringIO(text), ("start", "end")):
        tag = _tag(element)
        if tag == "testsuite" and event == "start":
            suites.append(_OpenSuite(element.get("name", ""), len(cases)))
        elif tag == "testsuite":
            suite = suites.pop()
            declared = amount(element.get("tests")) or 0
            if suite.name == "pytest" or 0 < declared < len(cases) - suite.first_case:
                cases[suite.first_case :] = _with_hidden_reruns(cases[suite.first_case :])
        elif tag == "testcase" and event == "end":
            suite_name = suites[-1].name if suites else ""
            cases.extend(_attempts(element, suite_name))
            element.clear()


def _add_cases(batch: Batch, cases: list[Case]) -> None:
    cases = _told_apart_by_suite(cases)
    if not batch.one_attempt:
        cases = _with_repeats_joined(cases)
    repeated = sorted({case.task for case in cases if case.attempt})
    if repeated and not all(case.attempt for case in cases):
        batch.warnings.append(f"Read as repeats, not as parameters: {listing(repeated, 3)}.")
    for case in cases:
        batch.add(case)


def _tag(element: Element) -> str:
    """Return the tag without its namespace."""
    return element.tag.rpartition("}")[2]


def _reason(element: Element) -> str:
    message = (element.get("message") or "").strip()
    details = (element.text or "").strip()
    return "\n\n".join(part for part in (message, details) if part)


def _attempts(test: Element, suite: str) -> list[Case]:
    """Surefire puts a test's other attempts inside it: failures before a pass, or after a fail."""
    case = _case(test, suite)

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


def _case(test: Element, suite: str) -> Case:
    group = test.get("classname") or suite
    children = {_tag(child): child for child in test}
    properties = {
        element.get("name", ""): element.get("value") for element in children.get("properties", ())
    }
    outputs = [children[tag].text or "" for tag in ("system-out", "system-err") if tag in children]
    case = Case(
        "::".join(part for part in (group, test.get("name")) if part),
        Outcome.PASS,
        duration=amount(test.get("time", "").replace(",", "")),
        usage=usage_from(properties),
        fields={"class": group, "suite": suite},
        output="\n".join(outputs),
    )
    for tag, outcome in _VERDICTS.items():
        if tag in children:
            return replace(case, outcome=outcome, reason=_reason(children[tag]))
    if test.get("status") in ("notrun", "disabled"):
        return replace(case, outcome=Outcome.SKIPPED)
    return case


def _told_apart_by_suite(cases: list[Case]) -> list[Case]:
    """The same test in two suites, such as two browsers, is two tasks."""
    pairs = {(case.task, case.fields["suite"]) for case in cases}
    suite_counts = Counter(task for task, _ in pairs)
    renamed = []
    for case in cases:
        if suite_counts[case.task] > 1:
            case = replace(case, task=f"{case.fields['suite']}::{case.task}")
        renamed.append(case)
    return renamed


def _with_hidden_reruns(cases: list[Case]) -> list[Case]:
    """pytest-rerunfailures writes a failed attempt as an empty element, which looks like a pass."""
    mended: list[Case] = []
    latest: dict[str, int] = {}  # Under xdist, a test's attempts need not be neighbours.
    for case in cases:
        if case.task in latest:
            index = latest[case.task]
            earlier = mended[index]
            if earlier.outcome is Outcome.FAIL and case.outcome is Outcome.ERROR:
                continue  # pytest reports a tear-down's error after a failure as a second case.
            if earlier.outcome is Outcome.PASS:
                mended[index] = replace(earlier, outcome=Outcome.FAIL, reason="it was run again")
            case = replace(case, rerun=True)
        latest[case.task] = len(mended)
        mended.append(case)
    return mended


def _with_repeats_joined(cases: list[Case]) -> list[Case]:
    """pytest-repeat's `[2-5]` is an attempt. Parameters look alike, so all five must be there."""
    readings = [_as_repeat(case.task) for case in cases]
    by_function: defaultdict[str, set[_Repeat | None]] = defaultdict(set)
    for case, reading in zip(cases, readings, strict=True):
        by_function[case.task.partition("[")[0]].add(reading)
    plausible: set[_Repeat] = set()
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


def _as_repeat(name: str) -> _Repeat | None:
    match = _REPEAT.fullmatch(name)
    if match is None:
        return None
    attempt = int(match["attempt"])
    total = int(match["total"])
    if not 1 <= attempt <= total:
        return None
    task = match["test"]
    if match["parameters"]:
        task += f"[{match['parameters']}]"
    return _Repeat(task, attempt, total)


def _plausible_repeats(readings: set[_Repeat | None]) -> set[_Repeat]:
    """A function's cases are repeats only if all read so, with one total, starting at 1."""
    repeats = {repeat for repeat in readings if repeat is not None}
    if None in readings or len({repeat.total for repeat in repeats}) > 1:
        return set()
    return {repeat for repeat in repeats if repeat._replace(attempt=1) in repeats}
