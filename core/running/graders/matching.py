"""Grade an answer by comparing it with the task's `expected`."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import anyio

from passgrid.core.base.errors import NoVerdict, PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import one_line, user_pattern
from passgrid.core.records.answers import json_in, marked_answer
from passgrid.core.records.events import Choices, Task
from passgrid.core.records.values import as_text, structure_in
from passgrid.core.running import verdicts
from passgrid.core.running.context.messages import PASSED, Verdict, failed
from passgrid.core.running.graders.base import Grader
from passgrid.core.running.graders.final import (
    closing_sentence,
    ends_on,
    final_statement,
    picked_label,
    stated_number,
)
from passgrid.core.running.graders.formulas import bare_number
from passgrid.core.running.graders.numbers import Number, last_number, only_number
from passgrid.core.running.sandbox.sandbox import Sandbox

_LONG_ANSWER_CHARACTERS = 20_000
_PATTERN_OUT_OF_TIME = "the pattern ran out of time; avoid a repeat inside a repeat, such as (a+)+"
_ANY_OF_A_LIST = (
    "Where a list is expected, any one of its items passes. If the whole list is the answer, "
    "use --grader json."
)
_BY_FINAL_NUMBER = (
    "The expected answers are worked solutions, so only the number that each ends on is graded."
)
_BY_FINAL_FORMULA = (
    "Where a solution ends on a formula, the answer must end on the same one, in any layout. "
    "Use --grader judge to accept every equivalent form."
)
_FAILED_FOR_ITS_WORDING = (
    "Some failed answers hold the expected one at their end, after other words. If those should "
    "pass, use --grader final."
)
_WHOLE_FLOAT = lazy_regex(r"\A(-?\d+)\.0+\Z")
# This grader may say these of its own verdicts. They do not hold for another grader's.
ADVICE = (_ANY_OF_A_LIST, _BY_FINAL_NUMBER, _BY_FINAL_FORMULA, _FAILED_FOR_ITS_WORDING)
# A sound pattern needs a small part of this time.
_PATTERN_SECONDS = 2.0
_CHARACTERS_A_SECOND = 100_000
# `re` reads a brace that starts no count as itself, where `regex` may read {e} as "with errors".
_ESCAPE_OR_FUZZY_BRACE = lazy_regex(r"(\\N\{|\\.)|\{(?=[\d<=+,]*[deis])", re.DOTALL)

# These keep `contains` from finding the tail of a word or a piece of a number.
_MINUS = "[-−–]"
_NUMBER = lazy_regex(r"(-?)([1-9]\d{0,2}(?:,\d{3})+|0|[1-9]\d*)(?:\.(\d+))?")
# These scripts put no space before a word, or join prepositions to it.
_UNSPACED = (
    *("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA"),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "ARABIC", "HEBREW"),
)
# After a word, a number or a bracket, a dash joins two things and is no sign.
_JOINS = r"[A-Za-zÀ-ӿ\d)%°-]"
_NUMBER_BEGAN_EARLIER = lazy_regex(
    rf"""(?: \d[/'’^]? | (?<![A-Za-zÀ-ӿ.])\. | \d[eE][-+]? | √ | \\sqrt\{{ | frac\{{ | \d\}}\{{
           | (?<!{_JOINS}){_MINUS}[$€£¥₹]? )\Z""",
    re.VERBOSE,
)
_NUMBER_GOES_ON = lazy_regex(r"[./^]?\d|(?:[,'’\u202f]|\{,\})\d{3}(?!\d)|[eE][-+]?\d|[¼-¾⅐-⅞]")
_LATER_GROUP = lazy_regex(r"(?:(?<=\d[,\u202f])|(?<=\d\{,\}))\d{3}(?!\d)")
_LOOK_BACK = 8


class MatchGrader(Grader):
    may_hang = False  # A pattern has a deadline of its own.

    def __init__(self, name: str | None) -> None:
        """Use the named matcher. With no name, use `exact` or what `expected` calls for."""
        self._name = name
        self.label = name or "exact"
        self.caveats: list[str] = []

    def lacks_a_basis_in(self, task: Task) -> bool:
        return task.expected is None

    def applies_to(self, task: Task) -> bool:
        if task.expected is None and not self._name:
            return False
        if task.expected is None or (self._name and not task.expected.strip()):
            raise PassgridError(
                f"the task '{one_line(task.id)}' has no expected answer to grade by",
                "Give it one in a column named expected, or name its column with "
                "--expected-column.",
            )
        expected = _tidy(task.expected)
        try:
            self._accepted(expected)
        except (ValueError, RecursionError) as error:
            raise PassgridError(
                f"the task '{one_line(task.id)}' expects '{one_line(task.expected, 60)}', "
                f"which the {self.label} grader cannot read ({error})",
                "Correct it, or choose another --grader.",
            ) from None
        caveat = self._caveat_for(expected)
        if caveat and caveat not in self.caveats:
            self.caveats.append(caveat)
        return True

    def first_accepted(self, task: Task) -> str:
        """Return the task's expected answer, or the first of them if it lists several."""
        expected = _tidy(task.expected or "")
        return next(iter(_items_of(expected, self.label)), expected)

    async def grade(self, answer: str, task: Task, sandbox: Sandbox) -> Verdict:
        answer = _tidy(answer)
        expected = _tidy(task.expected or "")
        if self._name != "regex" and len(answer) <= _LONG_ANSWER_CHARACTERS:
            verdict, advice = self._verdict_and_advice(answer, expected, task.choices)
        else:
            # It can take seconds, which the other trials need not wait.
            try:
                verdict, advice = await anyio.to_thread.run_sync(
                    self._verdict_and_advice, answer, expected, task.choices, abandon_on_cancel=True
                )
            except TimeoutError:
                return replace(verdicts.of_grading_timeout(), reason=_PATTERN_OUT_OF_TIME)
        if advice:
            sandbox.notice(advice)
        return verdict

    def _verdict_and_advice(
        self, answer: str, expected: str, choices: Choices | None
    ) -> tuple[Verdict, str | None]:
        if choices and self.label in ("exact", "contains", "final"):
            return _choice_verdict(answer, expected, choices), None
        name = self._matcher_for(expected)
        matcher = MATCHERS[name]
        accepted = self._accepted(expected)
        if any(matcher.matches(answer, each) for each in accepted):
            return PASSED, None
        advice = None
        if not self._name and name == "exact":
            # Data sets and spreadsheets store 27 as 27.0.
            if _WHOLE_FLOAT.sub(r"\1", answer) in (
                _WHOLE_FLOAT.sub(r"\1", each) for each in accepted
            ):
                return PASSED, None
            if any(ends_on(answer, each) for each in accepted):
                if marked_answer(answer) is not None:
                    return PASSED, None
                advice = _FAILED_FOR_ITS_WORDING
        got = _got(answer)
        if name == "final" or (not self._name and marked_answer(answer) is not None):
            statement = final_statement(answer)
            got = _got(statement.text if statement else closing_sentence(answer))
        if name in ("final", "number"):
            expected = marked_answer(expected) or expected
        return failed("wrong answer", f"{got}, {matcher.wanted} '{one_line(expected, 70)}'"), advice

    def _matcher_for(self, expected: str) -> str:
        if self._name:
            return self._name
        final_answer = marked_answer(expected)
        if final_answer is None:
            return "exact"
        return "number" if bare_number(final_answer) else "final"

    def _accepted(self, expected: str) -> list[Any]:
        """Return each answer that passes, as its matcher reads it."""
        name = self._matcher_for(expected)
        texts = _items_of(expected, name)
        if not texts or name in ("exact", "contains", "final"):
            texts.append(expected)  # An agent may return the list itself.
        return [MATCHERS[name].prepare(text) for text in texts]

    def _caveat_for(self, expected: str) -> str | None:
        if _items_of(expected, self.label):
            return _ANY_OF_A_LIST
        if self._name or marked_answer(expected) is None:
            return None
        if self._matcher_for(expected) == "number":
            return _BY_FINAL_NUMBER
        return _BY_FINAL_FORMULA


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip()


def _items_of(expected: str, matcher: str) -> list[str]:
    """Return the accepted answers, if `expected` is a list of them."""
    items = structure_in(expected)
    if matcher == "json" or not isinstance(items, list):
        return []
    # To other graders, a list of numbers is more likely the answer itself, or a pattern.
    kinds = (str, int, float) if matcher == "number" else (str,)
    if not all(isinstance(item, kinds) for item in items):
        return []
    texts = [_tidy(as_text(item)) for item in items]
    return [text for text in texts if text]


def _choice_verdict(answer: str, expected: str, choices: Choices) -> Verdict:
    if answer == expected:
        return PASSED
    # An agent that reads the options itself may answer by number, as the task file does.
    answers_by_number = expected.isdigit() and answer.isdigit()
    picked = None if answers_by_number else picked_label(answer, choices)
    if picked == choices.right:
        return PASSED
    right = f"{choices.right}, '{one_line(choices.texts[choices.right], 70)}'"
    if picked is not None:
        return failed("wrong answer", f"picked {picked}, expected {right}")
    mode = "wrong answer" if answers_by_number else "no clear choice"
    return failed(mode, f"{_got(answer)}, expected {right}")


def _got(answer: str) -> str:
    return f"got '{one_line(answer, 100)}'" if answer else "got no answer"


def pattern_for(expected: str) -> re.Pattern[str]:
    """Return a pattern for the text. A number may differ in thousands marks and trailing zeros."""
    number = _NUMBER.fullmatch(expected)
    if not number:
        return re.compile(re.escape(expected))
    minus, whole, decimals = number.groups("")
    sign = f"(?<!{_JOINS}){_MINUS}[$€£¥₹]?" if minus else ""
    digits = whole.replace(",", "")
    groups = [digits[max(end - 3, 0) : end] for end in range(len(digits), 0, -3)]
    decimals = decimals.rstrip("0")
    ending = rf"\.{decimals}0*+" if decimals else r"(?:\.0++)?+"
    return re.compile(sign + r"(?:,|\{,\})?".join(reversed(groups)) + ending)


def is_contained(answer: str, pattern: re.Pattern[str]) -> bool:
    position = 0
    while found := pattern.search(answer, position):
        if not found[0] or not (_starts_midway(answer, found.start()) or _ends_midway(found)):
            return True
        position = found.start() + 1
    return False


def _starts_midway(answer: str, start: int) -> bool:
    if answer[start].isdecimal() and (
        _NUMBER_BEGAN_EARLIER.search(answer, max(start - _LOOK_BACK, 0), start)
        or _LATER_GROUP.match(answer, start)
    ):
        return True
    if start == 0 or answer.endswith((r"\n", r"\t"), 0, start):  # JSON has such escapes.
        return False
    return _is_in_a_spaced_word(answer[start - 1]) and _is_in_a_spaced_word(answer[start])


def _ends_midway(found: re.Match[str]) -> bool:
    return found[0][-1].isdecimal() and bool(_NUMBER_GOES_ON.match(found.string, found.end()))


def _is_in_a_spaced_word(character: str) -> bool:
    is_in_a_word = unicodedata.category(character) in ("Lu", "Ll", "Lt", "Lo", "Mn", "Mc", "Nd")
    return is_in_a_word and not unicodedata.name(character, "").startswith(_UNSPACED)


class Matcher(NamedTuple):
    """A matcher is one way of comparing an answer with one expected answer."""

    prepare: Callable[[str], Any]  # It reads the expected answer, or raises `ValueError`.
    matches: Callable[[str, Any], bool]
    wanted: str  # These words introduce the expected answer in a fail's reason.


def _checked_pattern(text: str) -> str:
    try:
        user_pattern(text)
    except re.error as error:
        raise ValueError(str(error)) from None
    return _ESCAPE_OR_FUZZY_BRACE.sub(lambda match: match[1] or r"\{", text)


def _pattern_is_found(answer: str, pattern: str) -> bool:
    # Unlike `re`, this library can be given a deadline. Few campaigns need it.
    import regex

    seconds = _PATTERN_SECONDS + len(answer) / _CHARACTERS_A_SECOND
    return regex.search(pattern, answer, timeout=seconds, concurrent=True) is not None


def _expected_number(text: str) -> Number:
    marked = marked_answer(text)
    number = only_number(text if marked is None else marked)
    if number is None or (number.last_of_list is not None and "," in number.written):
        raise ValueError("write one number, with a point for decimals")
    return number


def _final_number(answer: str) -> Number | None:
    statement = final_statement(answer)
    if statement and not statement.is_marked and (number := stated_number(statement)):
        return number
    marked = marked_answer(answer)
    if marked is None:
        return last_number(answer)
    # The last digits of a formula or of a list are not its value.
    if re.search(r"[\\^+]|\d[a-z]\b|\d(?:, | or )", marked):
        return bare_number(marked)
    return last_number(marked)


def _is_the_number(answer: str, expected: Number) -> bool:
    number = _final_number(answer)
    if number is None:
        return False
    if number.might_equal(expected) and not number.equals(expected):
        raise NoVerdict(
            f"'{number.written}' may be one number or a list, and only as a list does it end "
            "in the right one; use --grader regex or json for lists"
        )
    return number.equals(expected)


def _is_the_json(answer: str, expected: Any) -> bool:
    for likeliest_value in json_in(answer):
        return _equal(likeliest_value, expected)
    return False


def _equal(left: Any, right: Any) -> bool:
    """Compare as == does, except that true is not 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_equal(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_equal, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


MATCHERS = {
    "exact": Matcher(str, lambda answer, expected: answer == expected, "expected"),
    "contains": Matcher(pattern_for, is_contained, "expected to contain"),
    "final": Matcher(lambda text: marked_answer(text) or text, ends_on, "expected to end on"),
    "regex": Matcher(_checked_pattern, _pattern_is_found, "expected to match"),
    "number": Matcher(_expected_number, _is_the_number, "expected the number"),
    "json": Matcher(json.loads, _is_the_json, "expected the JSON"),
}
