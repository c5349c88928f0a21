"""Read the answer that a reply ends on, or the option that it picks."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.records.answers import last_mark
from passgrid.core.records.events import Choices
from passgrid.core.records.values import as_text
from passgrid.core.running.graders.formulas import bare_number, same_formula, without_layout
from passgrid.core.running.graders.numbers import Number, last_number, numbers_in

# A reply states its answer after words such as "the answer is", or in its closing sentence.

_LONGEST_STATEMENT = 2_000
_ADVERBS = (
    "therefore|thus|then|indeed|actually|simply|clearly|still|approximately|about|exactly"
    "|probably|(?:most[ ])?likely(?:[ ]to[ ]be)?"
)
# "If the answer is" and "check our answer:" announce nothing.
_ANNOUNCEMENT = lazy_regex(
    rf"""(?: (?<!\bthis[ ])(?<!\bif[ ]the[ ])(?<!\bwhether[ ]the[ ])(?<!\bhope[ ]the[ ])
        (?<!(?:check|erify)[ ](?:our|the)[ ])(?<!wrong[ ])(?<!incorrect[ ])(?<![a-z])
        (?:answer(?:[ ](?:choice|option))?|(?:correct|best|right|my|final)[ ](?:choice|option))
        (?:[ ]\([^()\n]{{1,30}}\)|[ ]to[ ](?:the|this|your)[ ]\w{{1,20}}(?:[ ]"[^"\n]{{1,300}}")?)?
        (?: (?P<key>":) | [*_}}]{{0,3}}[ ]?[:：=]
          | [ ](?:is|(?:would|must|should|will)[ ]be)\b(?:,?[ ](?:{_ADVERBS})\b,?)?[ ]?:? )
      | ^[* ]{{0,9}}(?:choice|option):
      | ^[\#* ]{{0,9}}(?:final[ ])?answer[* ]{{0,3}}$
      | (?<!\#)\#{{4}}(?=[ ][^\n]{{1,200}}+\s*+\Z)  # No reply ends on a heading.
      | 答案(?:[是为為][:：]?|[:：]) )""",
    re.VERBOSE | re.IGNORECASE | re.MULTILINE,
)
_GAP = lazy_regex(r"(?:[*_]{1,3}(?=\s)|\s|:|\}(?<=:\}))*+")
_DISPLAYED = lazy_regex(r"\\\[.*?\\\]|\$\$.*?\$\$", re.DOTALL)
_SECOND_THOUGHTS = lazy_regex(
    r"(?:^|[.!?…] )(?:(?:no|but|oh|hmm),? )?(?:wait|actually|correction|on second thought)\b",
    re.IGNORECASE | re.MULTILINE,
)
_SENTENCE_END = lazy_regex(
    r"(?<=[.!?])(?<!\b(?:Mr|Ms|Dr|St)\.)(?<!\bMrs\.)[*_\"”]{0,3} +(?=[^\sa-z\d])|(?<=[。！？])(?=.)"
)
_NEGATION = lazy_regex(r"\b(?:not|neither|never|cannot|except|wrong|incorrect)\b|n['’]t\b", re.I)


class Statement(NamedTuple):
    text: str  # This is a mark's content, or the rest of an announcement's line.
    is_marked: bool = False
    second_thoughts: str = ""  # This is what follows, from a "Wait" or an "Actually" on.
    is_last_line: bool = True


def _statements_in(reply: str) -> Iterator[Statement]:
    """Yield what the reply gives as its answer, the latest first."""
    mark = last_mark(reply)
    end = len(reply)
    for announcement in reversed(list(_ANNOUNCEMENT.finditer(reply))):
        if mark and announcement.end() <= mark.end:
            yield Statement(mark.text, is_marked=True)
            mark = None
        rest = reply[announcement.end() : end]
        end = announcement.start()
        if statement := _announced(rest, is_json=bool(announcement["key"])):
            yield statement
    if mark:
        yield Statement(mark.text, is_marked=True)


def closing_sentence(reply: str) -> str:
    lines = (line for line in reversed(reply.splitlines()) if line.strip("`$*-\\] \t"))
    return _SENTENCE_END.split(next(lines, "").strip())[-1]


def _announced(rest: str, is_json: bool) -> Statement | None:
    if is_json:
        with contextlib.suppress(ValueError, RecursionError):
            return Statement(as_text(json.JSONDecoder().raw_decode(rest.lstrip())[0]))
    gap = _GAP.match(rest)
    assert gap  # It can match nothing.
    rest = rest[gap.end() :]
    displayed = _DISPLAYED.match(rest)
    line = displayed[0] if displayed else rest.partition("\n")[0]
    # Under a heading, "1. First…" begins the working.
    if not line or ("\n" in gap[0] and re.match(r"\d\d?[.)] \S", line)):
        return None
    doubt = _SECOND_THOUGHTS.search(rest, 1)
    return Statement(
        " ".join(line.split()),
        second_thoughts=rest[doubt.start() :] if doubt else "",
        is_last_line=not rest[len(line) :].strip(),
    )


# This section decides whether the answer that a reply ends on is the expected one.

# This matches Markdown, and a model's end-of-text token. The stars of 2**3 are neither.
_EMPHASIS = lazy_regex(r"(?<![\w)])(?:\*\*+|__)|(?:\*\*+|__)(?![\w(])|`+|<\|\w+\|>|</s>")
# This matches words in lower case that are no number, and do not deny that there is one.
_REMARK = lazy_regex(
    r"(?!(?:not?|none|undefined|unknown|impossible|infinit\w+|negative|minus|half|zero|one|two"
    r"|three|four|five|six|seven|eight|nine|ten|eleven|twelve|[a-z]+teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)\b)[a-z]{2}\D*"
)
_FORMULA_OR_LABEL = lazy_regex(r"[\d+^]|\\(?!text)|^\W*[A-Z]\W*$")
_QUOTED = lazy_regex(r"[\"“'‘*_](.+)[\"”'’*_]")
_REASON = lazy_regex(
    r",? (?:because|since)\b|, (?:as|which|so|i\.e)\b| [—–] (?=[^\W\d]{2})"
    r"| \((?!or\b|and\b|not\b|maybe\b)(?=[^()]*[^\W\d]{3})[^()]*\)\.?$"
)
_YES_OR_NO = lazy_regex(
    r"(yes|no|true|false)(?:[,;:!.]| [-—–(])(?! ?(?:or|and|yes|no|true|false)\b)", re.I
)
_LABEL = lazy_regex(r"\(([A-Za-z])\)|([A-Z])")
_PREDICATE = lazy_regex(
    r".*(?:\b(?:is|are|was|were)\b:?|(?<!\d):|^(?:so|thus|therefore|hence),?) (.+)", re.I
)
_SUBJECT = lazy_regex(
    r"(?:(?:so|thus|therefore|hence),? )?(.+) is the (?:correct |final )?answer\.?", re.I
)
# A sentence with one of these gives several numbers, a bound, a guess or a denial.
_NO_ONE_NUMBER = lazy_regex(
    r"^if\b|\b(?:maybe|perhaps|either)\b|[<>≤≥±?]|\\(?:[lg]eq?|pm)\b"
    r"|\b(?:(?:more|less|greater|fewer) than|at least|at most) \W{0,3}\d"
    r"|\d\W{0,3}(?:, | and | to )\W{0,3}\d|\d[-–:]\$?\d|[(\[]-?\d+,-?\d+[)\]]"
    rf"|(?:{_NEGATION.pattern})(?:\W++\w++){{0,4}}\W++\d",
    re.IGNORECASE,
)
_ALTERNATIVE = lazy_regex(
    r"\bor (?:\w+ )?\W{0,3}\d|\d\W{0,3} or\b|= ?-?[\d.]++\W{0,2}(?:,| and) \W{0,2}\w ?="
)
_FORMULA = lazy_regex(
    r"\d ?[-+*×^] ?(?:\d|[a-z]\b)|\d[^\W\dgm]\b|\b[a-z] ?[-+^] ?\d|\d!"
    r"|\\(?![dt]?frac|text|circ)[a-z]"
)
_CALCULATOR = lazy_regex(r"<<[^<>]*>>")  # GSM8K has notes such as <<3+4=7>>.


def final_statement(reply: str) -> Statement | None:
    """Return the reply's last word on its answer, unless it takes that back."""
    statements = _statements_in(reply)
    last = next(statements, None)
    if last and _is_a_remark(last):
        # "The answer is unique" does not replace a formula or a label that was given before.
        earlier = next((each for each in statements if not _is_a_remark(each)), None)
        if earlier and _FORMULA_OR_LABEL.search(earlier.text):
            last = earlier
    return None if last is None or last.second_thoughts else last


def ends_on(reply: str, expected: str) -> bool:
    if _same_words(reply, expected):
        return True
    statement = final_statement(reply)
    if statement and statement.is_marked:
        return _is(statement.text, expected)
    if statement and any(_is(clause, expected) for clause in _clauses(statement.text)):
        return True
    if number := _expected_number(expected):
        given = stated_number(statement) if statement else None
        if not given and not (statement and _is_no_prose(statement.text)):
            given = _closing_number(reply)
        return given is not None and given.equals(number)
    sentence = statement.text if statement else closing_sentence(reply)
    return any(_is(clause, expected) for clause in _conclusions(sentence))


def stated_number(statement: Statement) -> Number | None:
    """Return the number that an announcement gives at once, before any reason or other number."""
    clause = _clauses(statement.text)[-1]
    if number := bare_number(clause):
        return number
    # "18 dollars for 9 eggs" is an answer only at the end. Elsewhere it may start the working.
    if not statement.is_last_line or _SENTENCE_END.search(statement.text):
        return None
    if not _gives_one_number(clause) or re.search(r"=|, | and | or ", clause):
        return None
    return bare_number(" ".join(clause.split()[:2]))


def _is_a_remark(statement: Statement) -> bool:
    return not statement.is_marked and bool(_REMARK.fullmatch(_clauses(statement.text)[-1]))


def _expected_number(expected: str) -> Number | None:
    """Return the expected number. Numbers in prose lose their units, so `5 cm` gives None."""
    return None if re.search(r"\d [^\W\d]", expected) else bare_number(expected)


def _is_no_prose(statement: str) -> bool:
    """Return whether a statement is an answer in itself, and not the start of some working."""
    clause = _clauses(statement)[-1]
    return len(re.findall(r"(?<![\\\w])[^\W\d]{2,}", clause)) < 3 and "=" not in clause


def _closing_number(reply: str) -> Number | None:
    """Return the closing sentence's bold number, else the last worked out, else its last."""
    ending = _CALCULATOR.sub("", reply[-_LONGEST_STATEMENT:])
    sentence = closing_sentence(ending)
    result = sentence.rpartition("=")[2]
    if _ALTERNATIVE.search(sentence) or not _gives_one_number(result):
        return None
    in_bold = numbers_in(" ; ".join(result.split("**")[1::2]))
    if len(in_bold) == 1:
        return in_bold[0]
    _, has_a_sum, after_sum = ending.removesuffix(sentence).rpartition("=")
    if has_a_sum and result == sentence:
        for worked_out in numbers_in(after_sum)[:1]:
            if any(number.equals(worked_out) for number in numbers_in(sentence)):
                return worked_out
    return last_number(result)


def _gives_one_number(text: str) -> bool:
    return not (_NO_ONE_NUMBER.search(text) or _FORMULA.search(text))


def _clauses(statement: str) -> list[str]:
    """Return the statement, and ever less of it, down to its first sentence without a reason."""
    text = _EMPHASIS.sub("", statement[:_LONGEST_STATEMENT])
    # A full stop may also follow an initial, so the first is not the only one to try.
    ends = [end.start() for end in islice(_SENTENCE_END.finditer(text), 3)]
    clauses = [text, *(text[:end] for end in reversed(ends))]
    clauses.append(_REASON.split(clauses[-1])[0])
    return list(dict.fromkeys(clause.strip().rstrip(".。") for clause in clauses))


def _conclusions(sentence: str) -> Iterator[str]:
    """Yield the `Paris` of "Paris.", "So the capital is Paris." and "Paris is the answer."."""
    for clause in _clauses(sentence):
        yield clause
        if not _NEGATION.search(clause) and not re.search(r"(?i)\b(?:or|if)\b", clause):
            matches = _PREDICATE.fullmatch(clause), _SUBJECT.fullmatch(clause)
            yield from (match[1] for match in matches if match)


def _is(given: str, expected: str) -> bool:
    if _same_words(given, expected):
        return True
    words = _words(expected).casefold()
    if words in ("yes", "no", "true", "false"):
        opening = _YES_OR_NO.match(_words(given).casefold())
        return opening is not None and opening[1] == words
    if label := _LABEL.fullmatch(without_layout(expected)):
        return _leading_label(given) == (label[1] or label[2]).upper()
    # Spaces are layout in a formula, but not between words.
    is_words = re.fullmatch(r"[^\W\d]{2,}(?: [^\W\d]+)*", words)
    return not is_words and same_formula(given, expected)


def _same_words(given: str, expected: str) -> bool:
    given, expected = _words(given), _words(expected)
    # In a formula, R is not r.
    if re.search(r"[^\W\d]{2}|^\(?\w\)?$", expected) and not re.search(r"[\\^_=+]", expected):
        return given.casefold() == expected.casefold()
    return given == expected != ""


def _words(text: str) -> str:
    text = without_layout(_EMPHASIS.sub("", text)).rstrip(".。")
    quoted = _QUOTED.fullmatch(text)
    text = quoted[1].rstrip(".") if quoted else text
    return re.sub(r"(?<=[^\W\d]{2})!$", "", text)


# This section reads which option a reply to a multiple-choice question picks.

_DECORATION = lazy_regex(r"\\boxed\b|[*_`{}\"“”]")
# This matches "B", "(B)", "B. Jupiter" and "B because", but not "A planet".
_LABEL_FIRST = lazy_regex(
    r"""(?:(?:option|choice|letter)[ ])?[(\[<']?[ ]?(?P<label>\w{1,2})
    (?:[ ]?[)\]>]|'(?!\w)|[ ]?[.:,;!。，](?!\w)|[ ]*$
      |[ ](?:[-–—](?![ ]\w$)|\(|(?:because|since|is|as)\b))""",
    re.VERBOSE | re.IGNORECASE,
)
_SEVERAL_LABELS = lazy_regex(
    r"""(?:(?i:either|both|options?|choices?)[ ])*+[(\[]?\w[)\]]?
    (?:,(?:[ ](?:or|and))?|[ ]?[/&]|[ ]\(?(?:or|and)(?:[ ](?:maybe|possibly|perhaps))?)
    [ ]?(?i:option[ ])?(?:\(\w\)|\w\b(?![ ']\w)|[B-H]\b)""",
    re.VERBOSE,
)
_NO_OPTION = lazy_regex(r"(?i:none\b)|\(?[A-Z](?:\)|\.?$)")
_OTHER_LABEL = lazy_regex(r"\b(?:or|and) \(([A-Z])\)")
_LABEL_IN_PROSE = lazy_regex(
    r"\((\w{1,2})\)|\b(?:[Oo]ption|[Cc]hoice|is|be|[Ii]t's|with) ([A-Z])\b(?! [a-z])"
    r"|\b[Oo]ption ([A-Z])\b"
)
_MOST_STATEMENTS = 50


def picked_label(answer: str, choices: Choices) -> str | None:
    """Return the label of the one option that the answer picks, if it is clear."""
    box = None
    implied: set[str] = set()
    ruled_out = set()
    for statement in islice(_statements_in(answer), _MOST_STATEMENTS):
        text = _plain(statement.text[:_LONGEST_STATEMENT])
        label = _stated_label(text, choices)
        if statement.is_marked and not (label and label == _leading_label(text)):
            box = statement.text  # It may be part of the working, so a label anywhere goes first.
        elif label:
            later = implied | _mentioned_labels(statement.second_thoughts, choices)
            return label if later <= {label} and label not in ruled_out else None
        elif text.startswith("not "):
            ruled_out.add(_stated_label(text.removeprefix("not "), choices))
        elif _SEVERAL_LABELS.match(text) or _NO_OPTION.match(text):
            return None
        elif not implied and not _NEGATION.search(text):
            implied = _mentioned_labels(_SENTENCE_END.split(text)[0], choices)
    boxed = _options_with_value(box, choices) if box else set()
    return _only(boxed) or _only(implied) or _unannounced_label(answer, choices, bool(box))


def _leading_label(text: str) -> str | None:
    """Return the label that a text begins with, unless it goes on to offer another."""
    text = _plain(text)
    match = _LABEL_FIRST.match(text)
    if not match or _SEVERAL_LABELS.match(text):
        return None
    label = match["label"].upper()
    others = set(_OTHER_LABEL.findall(_SENTENCE_END.split(text[match.end() :])[0])) - {label}
    return None if others else label


def _unannounced_label(answer: str, choices: Choices, has_a_box: bool) -> str | None:
    lines = [line for line in map(_plain, answer.splitlines()) if line]
    text = "\n".join(lines)
    # A reply that goes through the options begins with a label too, and picks none that way.
    stated = [_stated_label(line, choices) for line in lines]
    if len(set(stated) - {None}) == 1 and (label := stated[0] or stated[-1]):
        return label
    # Working mentions options in passing, so only its conclusion counts, if it was not cut off.
    closing = closing_sentence(text)
    if _NEGATION.search(closing) or not (
        closing == text or closing.endswith((".", "!", ")", "。"))
    ):
        return None
    return _only(_mentioned_labels(closing.rpartition("=")[2], choices, by_text=not has_a_box))


def _stated_label(line: str, choices: Choices) -> str | None:
    """Return the option that one line is, or whose label it begins with."""
    if line.removesuffix(".") in choices.texts:
        return line.removesuffix(".")
    bare = _bare(line)
    for label, option in choices.texts.items():
        if bare in (_bare(option), f"{label.casefold()} {_bare(option)}"):
            return label
    leading = _leading_label(line)
    if leading not in choices.texts:
        return None
    # "(a) The speed is 5" answers the first part of a question, and picks no option.
    is_a_part = re.match(r"\(?[a-z][.)] ", line) and _bare(choices.texts[leading]) not in bare
    return None if is_a_part else leading


def _options_with_value(formula: str, choices: Choices) -> set[str]:
    return {
        label
        for label, option in choices.texts.items()
        if _bare(formula) == _bare(option) or same_formula(formula, option)
    }


def _mentioned_labels(text: str, choices: Choices, by_text: bool = True) -> set[str]:
    labels = {"".join(groups) for groups in _LABEL_IN_PROSE.findall(text)}
    folded = text.casefold() if by_text else ""
    for label, option in choices.texts.items():
        words = re.escape(_bare(option)) if folded else ""
        if words and re.search(rf"(?<![\w.-]){words}(?!\.?\w)", folded):
            labels.add(label)
    return labels & choices.texts.keys()


def _only(labels: set[str]) -> str | None:
    return next(iter(labels)) if len(labels) == 1 else None


def _plain(text: str) -> str:
    return _DECORATION.sub("", without_layout(text)).strip()


def _bare(text: str) -> str:
    return _plain(text).removesuffix(".").strip().casefold()
