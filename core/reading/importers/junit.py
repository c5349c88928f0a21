"""JUnit XML, as pytest, Surefire, Jest, Go and others write it."""

from __future__ import annotations

import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse
from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing
from passgrid.core.input.files import read_text
from passgrid.core.input.files.json_stream import Broken
from passgrid.core.reading.importers.base import Batch
from passgrid.core.vocabulary.events import Case, Outcome
from passgrid.core.vocabulary.steps import amount, usage_from

_REPEAT = re.compile(
    r"(?P<test>.*?)\[(?:(?P<parameters>.*)-)?(?P<attempt>\d{1,6})-(?P<of>\d{1,6})\]", re.DOTALL
)
_VERDICTS = {"failure": Outcome.FAIL, "error": Outcome.ERROR, "skipped": Outcome.SKIPPED}


class _Copy(NamedTuple):
    task: str
    attempt: int
    of: int


def read(batch: Batch) -> None:
    batch.tool = "JUnit XML"
    cases: list[Case] = []
    suites: list[tuple[str, int]] = []
    try:
        for moment, element in iterparse(
            io.StringIO(read_text(batch.path).lstrip()), ("start", "end")
        ):
            tag = _tag(element)
            if tag == "testsuite" and moment == "start":
                suites.append((element.get("name", ""), len(cases)))
            elif tag == "testsuite":
                first = suites.pop()[1]
                declared = amount(element.get("tests")) or 0
                if element.get("name") == "pytest" or 0 < declared < len(cases) - first:
                    cases[first:] = _with_hidden_reruns(cases[first:])
            elif tag == "testcase" and moment == "end":
                cases += _attempts(element, suites[-1][0] if suites else "")
                element.clear()
    except DefusedXmlException:
        raise PassgridError(
            "it declares XML entities, which can expand without limit", "Remove its DOCTYPE."
        ) from None
    except ParseError as error:
        raise Broken(
            "its XML is cut short or damaged", "Copy or export it again.", line=error.position[0]
        ) from None
    finally:
        cases = _told_apart_by_suite(cases)
        joined = cases if batch.one_attempt else list(_with_repeats_joined(cases))
        repeated = {case.task for case in joined if case.attempt}
        if repeated and not all(case.attempt for case in joined):
            batch.warnings.append(
                f"Read as repeats, not as parameters: {listing(sorted(repeated), 3)}."
            )
        for case in joined:
            batch.add(case)
    batch.finished = True


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _why(element: Element) -> str:
    parts = (element.get("message") or "", element.text or "")
    return "\n\n".join(filter(None, (part.strip() for part in parts)))


def _attempts(test: Element, suite: str) -> Iterator[Case]:
    """Surefire puts a test's other attempts inside it: failures before a pass, or after a fail."""
    group, children = test.get("classname") or suite, {_tag(child): child for child in test}
    properties = {
        each.get("name", ""): each.get("value") for each in children.get("properties", ())
    }
    case = Case(
        "::".join(filter(None, [group, test.get("name")])),
        Outcome.SKIPPED if test.get("status") in ("notrun", "disabled") else Outcome.PASS,
        duration=amount(test.get("time", "").replace(",", "")),
        usage=usage_from(properties),
        fields={"class": group, "suite": suite},
        output="\n".join(
            children[name].text or "" for name in ("system-out", "system-err") if name in children
        ),
    )
    bare = Case(case.task, Outcome.FAIL, fields=case.fields)
    if verdict := next((name for name in _VERDICTS if name in children), None):
        case = replace(case, outcome=_VERDICTS[verdict], reason=_why(children[verdict]))
    before, after = (
        [
            replace(bare, reason=_why(child))
            for child in test
            if _tag(child) in (f"{kind}Failure", f"{kind}Error")
        ]
        for kind in ("flaky", "rerun")
    )
    for number, attempt in enumerate([*before, case, *after]):
        yield replace(attempt, rerun=number > 0)


def _told_apart_by_suite(cases: list[Case]) -> list[Case]:
    """The same test in two suites, such as two browsers, is two tasks."""
    suites = Counter(task for task, _ in {(case.task, case.fields["suite"]) for case in cases})
    return [
        replace(case, task=f"{case.fields['suite']}::{case.task}")
        if suites[case.task] > 1
        else case
        for case in cases
    ]


def _with_hidden_reruns(cases: list[Case]) -> list[Case]:
    """pytest-rerunfailures writes a failed attempt as an empty element, which looks like a pass."""
    mended: list[Case] = []
    latest: dict[str, int] = {}  # Under xdist, a test's attempts need not be neighbours.
    for case in cases:
        if (at := latest.get(case.task)) is not None:
            earlier = mended[at]
            if earlier.outcome is Outcome.FAIL and case.outcome is Outcome.ERROR:
                continue  # pytest reports a tear-down's error after a failure as a second case.
            if earlier.outcome is Outcome.PASS:
                mended[at] = replace(earlier, outcome=Outcome.FAIL, reason="it was run again")
            case = replace(case, rerun=True)
        latest[case.task] = len(mended)
        mended.append(case)
    return mended


def _with_repeats_joined(cases: list[Case]) -> Iterator[Case]:
    """pytest-repeat's `[2-5]` is an attempt. Parameters look alike, so all five must be there."""
    labels: defaultdict[str, set[_Copy | None]] = defaultdict(set)
    copies = [_copy_of(case.task) for case in cases]
    for case, copy in zip(cases, copies, strict=True):
        labels[case.task.partition("[")[0]].add(copy)
    repeated = set[_Copy]().union(*map(_as_repeats, labels.values()))
    sizes = Counter((copy.task, copy.of) for copy in repeated)
    # A run that was cut short leaves a test with some of its copies, beside others with all.
    whole_sets = {of for (_, of), size in sizes.items() if size == of > 1}
    for case, copy in zip(cases, copies, strict=True):
        if copy and copy in repeated and copy.of in whole_sets:
            case = replace(case, task=copy.task, attempt=copy.attempt)
        yield case


def _copy_of(name: str) -> _Copy | None:
    found = _REPEAT.fullmatch(name)
    if not found or not 1 <= int(found["attempt"]) <= int(found["of"]):
        return None
    task = found["test"] + (f"[{found['parameters']}]" if found["parameters"] else "")
    return _Copy(task, int(found["attempt"]), int(found["of"]))


def _as_repeats(labels: set[_Copy | None]) -> set[_Copy]:
    """A function's cases are repeats all together or not at all, and all as many times."""
    copies = {copy for copy in labels if copy}
    if None in labels or len({copy.of for copy in copies}) > 1:
        return set()
    return {copy for copy in copies if copy._replace(attempt=1) in copies}
