"""Graders that compare the answer with the task's `expected`."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.patterns import user_pattern
from passgrid.core.base.text import one_line
from passgrid.core.running.graders.base import Grader
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.verdict import PASSED, Verdict, failed
from passgrid.core.vocabulary.answers import json_in
from passgrid.core.vocabulary.events import Task

_NUMBER = re.compile(
    r"(?:(?<![\w)])[-−]|(?<![\d.]))[$€£]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?"
    r"(?:[eE][-+]?\d+)?"
)


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip()


def _to_number(written: str) -> float | int:
    digits = re.sub("[,$€£]", "", written).replace("−", "-")
    if re.fullmatch(r"-?\d{1,300}", digits):
        return int(digits)  # A float would take long integers that differ for equal.
    return float(digits)


def _expected_number(text: str) -> float | int:
    written = text.removeprefix("+").removesuffix("%").strip()
    if not _NUMBER.fullmatch(written):
        raise ValueError("write one number, with a point for decimals")
    return _to_number(written)


def _same_number(answer: str, expected: float) -> bool:
    """Compare with the last number in the answer."""
    numbers = _NUMBER.findall(answer)
    if not numbers:
        return False
    number = _to_number(numbers[-1])
    if isinstance(number, int) and isinstance(expected, int):
        return number == expected
    return math.isclose(number, expected, rel_tol=1e-9)


def _same_json(answer: str, expected: Any) -> bool:
    for first_value in json_in(answer):
        return _equal(first_value, expected)
    return False


def _equal(left: Any, right: Any) -> bool:
    """Like ==, except that true is not 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_equal(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_equal, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


class _Matcher(NamedTuple):
    prepare: Callable[[str], Any]  # Reads the expected answer.
    matches: Callable[[str, Any], bool]
    wanted: str  # Introduces the expected answer in a fail's reason.


MATCHERS = {
    "exact": _Matcher(str, lambda answer, expected: answer == expected, "expected"),
    "contains": _Matcher(str, lambda answer, expected: expected in answer, "expected to contain"),
    "regex": _Matcher(
        user_pattern, lambda answer, pattern: bool(pattern.search(answer)), "expected to match"
    ),
    "number": _Matcher(_expected_number, _same_number, "expected the number"),
    "json": _Matcher(json.loads, _same_json, "expected the JSON"),
}


class MatchGrader(Grader):
    def __init__(self, name: str | None) -> None:
        """With no name it is `exact`, and only for the tasks that have `expected`."""
        self._asked_for = name is not None
        self.label = name or "exact"
        self._matcher = MATCHERS[self.label]

    def applies_to(self, task: Task) -> bool:
        if task.expected is None and not self._asked_for:
            return False
        if task.expected is None or (self._asked_for and not task.expected.strip()):
            raise PassgridError(
                f"the task '{one_line(task.id)}' has no expected answer to grade by",
                "Give it one in a column named expected.",
            )
        try:
            self._matcher.prepare(_tidy(task.expected))
        except (ValueError, re.error, RecursionError, OverflowError) as error:
            raise PassgridError(
                f"the task '{one_line(task.id)}' expects '{one_line(task.expected, 60)}', "
                f"which the {self.label} grader cannot read ({error})",
                "Correct it, or choose another --grader.",
            ) from None
        return True

    async def grade(self, answer: str, task: Task, sandbox: Sandbox) -> Verdict:
        answer = _tidy(answer)
        expected = _tidy(task.expected or "")
        if self._matcher.matches(answer, self._matcher.prepare(expected)):
            return PASSED
        got = f"got '{one_line(answer, 100)}'" if answer else "got no answer"
        return failed("wrong answer", f"{got}, {self._matcher.wanted} '{one_line(expected, 70)}'")
