"""Which cases of a JUnit report are attempts of one test, as pytest's plug-ins write them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from passgrid.core.base.text import listing
from passgrid.core.input.files.problems import Warn
from passgrid.core.vocabulary.events import Case, Outcome

_REPEAT = re.compile(
    r"(?P<test>.*?)\[(?:(?P<parameters>.*)-)?(?P<attempt>\d{1,6})-(?P<total>\d{1,6})\]", re.DOTALL
)
_COPY = re.compile(r"(?P<test>[^\[]*)\[(?P<number>0|[1-9]\d{0,5})(?:-(?P<parameters>.*))?\]", re.S)
_TO_KEEP_APART = "--attempt-column none keeps them apart."


class _RepeatedName(NamedTuple):
    """This is a name such as `test[2-5]`, read as pytest-repeat means it."""

    task: str
    attempt: int
    total: int


def with_hidden_reruns(cases: list[Case], declared: int) -> list[Case]:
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


def with_repeats_joined(cases: list[Case], is_asked_for: bool, warn: Warn) -> list[Case]:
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
