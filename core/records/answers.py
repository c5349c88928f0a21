"""These functions find a reply's thinking, its marked final answer and its JSON.

Each takes time in proportion to the text.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from passgrid.core.base.regexes import lazy_regex

_NAMES = "think|thinking|thought|reasoning|seed:think"
_OPENS_THINKING = (
    rf"<(?:{_NAMES})>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|>analysis<\|message\|>"
)
_CLOSES_THINKING = (
    rf"</(?:{_NAMES})>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>"
)
# A tag in backticks is being talked about, and not used.
_THINKING_TAG = lazy_regex(rf"(?<!`)(?:(?P<opens>{_OPENS_THINKING})|{_CLOSES_THINKING})", re.I)
# Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
_OPENED_BY_TEMPLATE = ("</think>", "</seed:think>", "◁/think▷")

_BOX_OR_BRACE = lazy_regex(r"(?P<box>\\(?:boxed|fbox) ?\{)|\\.|[{}]")
_BETWEEN_BOXES = lazy_regex(r"(?:[ $]|\\[(), ]|\\q?quad|\\text\{|\}|(,|and|or))*+")
# GSM8K ends a solution with "#### 72". With words after it, that is a Markdown heading.
_HASH_MARK = lazy_regex(r"(?<!#)#### *([-−+$]*+[\d.][\d,./]*+%?)\s*\Z")

_FENCE = "```"
_LANGUAGE = lazy_regex("[a-zA-Z0-9]*\n|[a-zA-Z]*")
_OPENS_A_VALUE = lazy_regex(r"""\{\s*+["'}]|\[\s*+(?:[-\d"'\[\]{]|true|false|null)""")
_STRING_OR_BRACKET = lazy_regex(r'"(?:[^"\\\n]++|\\.)*+"?|[\[\]{}]')
_FOOTNOTE = lazy_regex(r"\[\s*\d{0,3}\s*\]")  # It also matches an empty check box.


class Mark(NamedTuple):
    text: str
    end: int  # The mark ends at this offset in the reply.


def mentions_thinking(text: str) -> bool:
    return _THINKING_TAG.search(text) is not None


def without_thinking(text: str) -> str:
    """Return the text without its thinking blocks. A block that never ends takes the rest."""
    kept: list[str] = []
    position = 0  # The text that is yet to be kept begins here.
    is_thinking = False
    for tag in _THINKING_TAG.finditer(text):
        if tag["opens"]:
            if not is_thinking:
                kept.append(text[position : tag.start()])
                position = tag.start()
                is_thinking = True
        elif is_thinking:
            position = tag.end()
            is_thinking = False
        elif tag[0].lower() in _OPENED_BY_TEMPLATE:
            kept.clear()
            position = tag.end()
    # In the middle of a sentence, a lone opening tag is a word like any other.
    line_so_far = "".join(kept).rpartition("\n")[2]
    if not is_thinking or line_so_far.strip():
        kept.append(text[position:])
    return "".join(kept)


def marked_answer(text: str) -> str | None:
    """Return what the text marks as its final answer, if it does so in a well-known way."""
    mark = last_mark(text)
    return mark.text if mark else None


def last_mark(text: str) -> Mark | None:
    if hash_mark := _HASH_MARK.search(text):
        return Mark(hash_mark[1], len(text))
    before_end_tag, end_tag, _ = text.rpartition("</answer>")
    _, start_tag, tagged = before_end_tag.rpartition("<answer>")
    if start_tag and end_tag:
        box = _last_box(tagged)
        return Mark(box.text if box else tagged.strip(), len(before_end_tag))
    return _last_box(text)


def _last_box(text: str) -> Mark | None:
    """Return the last boxed answer. A row such as "[1] or [2]" is one, so neither passes alone."""
    row: list[str] = []
    end = 0
    box = None
    depth = 0
    for token in _BOX_OR_BRACE.finditer(text):
        if token["box"]:
            box, depth = token, 1
        elif box and token[0] in "{}":
            depth += 1 if token[0] == "{" else -1
            if depth == 0:
                between = _BETWEEN_BOXES.fullmatch(text, end, box.start())
                if not (between and between[1]):
                    row.clear()
                row.append(text[box.end() : token.start()].strip())
                box, end = None, token.end()
    answer = ", ".join(dict.fromkeys(row))
    return Mark(answer, end) if answer and not box else None


def json_in(text: str) -> Iterator[Any]:
    """Yield the JSON values in a text, the likeliest to be its answer first.

    That is the whole text, then its fenced blocks, then what stands between brackets in its
    prose. Among blocks, and among brackets, the last comes first.
    """
    for candidate in _candidates(text):
        try:
            yield json.loads(candidate)
        except (ValueError, RecursionError):
            continue


def _candidates(text: str) -> Iterator[str]:
    yield text
    closed_blocks = text.split(_FENCE)[1:-1:2]
    for block in reversed(closed_blocks):
        yield _LANGUAGE.sub("", block, count=1)
        yield block  # A bare `true` looks like the name of a language.
    spans = [text[start:end] for start, end in bracketed_spans(text)]
    spans.reverse()
    yield from sorted(spans, key=lambda span: _FOOTNOTE.fullmatch(span) is not None)


def bracketed_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the outermost spans only, so that a part of a cut value cannot pass for the whole."""
    position = 0
    while opening := _OPENS_A_VALUE.search(text, position):
        position = _end_of_brackets(text, opening.start())
        yield opening.start(), position


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        if token[0] in ("[", "{"):
            depth += 1
        elif token[0] in ("]", "}"):
            depth -= 1
        if depth == 0:
            return token.end()
    return len(text)
