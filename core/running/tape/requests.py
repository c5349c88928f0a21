"""A model request as texts that can be kept and compared."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from rapidfuzz import fuzz
from rapidfuzz.distance import Prefix

from passgrid.core.base.patterns import user_pattern
from passgrid.core.base.text import one_line
from passgrid.core.base.volatile import masked
from passgrid.core.input.chat.dialects import DIALECTS
from passgrid.core.input.chat.messages import Message, objects_in
from passgrid.core.vocabulary.steps import offered
from passgrid.core.vocabulary.values import as_text

_LEAST_LIKENESS = 95  # In percent, for a tool's result that is not quite as on the tape.
_MOST_CHARACTERS_LIKENED = 50_000


class Request(NamedTuple):
    api: str
    body: dict[str, Any]
    texts: list[str]  # The model and its tools, the system prompt, and then each message.

    @classmethod
    def of(cls, api: str, body: dict[str, Any], without_secrets: Callable[[str], str]) -> Request:
        dialect = DIALECTS[api]
        tools = ", ".join(sorted(offered(objects_in(body.get("tools"))).names))
        texts = [f"model: {as_text(body.get('model'))}; tools: {tools}"]
        texts.append(f"system: {dialect.read_system(body)}")
        history = body.get(dialect.HISTORY_KEY)
        if isinstance(history, str):
            history = [{"role": "user", "content": history}]
        texts += [_as_text(dialect.read_message(entry)) for entry in objects_in(history)]
        return cls(api, body, [without_secrets(text) for text in texts])


def _as_text(message: Message) -> str:
    parts = [message.text]
    parts += [f"{call.name} {json.dumps(call.arguments, default=str)}" for call in message.calls]
    parts += [result.text for result in message.results]
    return f"{message.role}: " + "\n".join(part for part in parts if part)


class Mismatch(NamedTuple):
    words: str
    is_slight: bool


class Comparer:
    """Requests repeat their earlier texts, so it remembers what it has found of each pair."""

    def __init__(self, ignored: list[str]) -> None:
        self._ignored = [user_pattern(pattern) for pattern in ignored]
        self._known: dict[tuple[str, str], Mismatch | None] = {}

    def mismatch(self, own: list[str], taped: list[str]) -> Mismatch | None:
        """The first real difference, or else the first slight one. None if there is neither."""
        slight = None
        after_a_reply = False  # Before the first, texts are prompts, and must not change at all.
        for own_text, taped_text in zip(own, taped, strict=False):
            after_a_reply |= taped_text.startswith("assistant: ")
            if own_text == taped_text:
                continue
            pair = own_text, taped_text
            if pair not in self._known:
                self._known[pair] = _mismatch(*map(self._without_ignored, pair))
            if found := self._known[pair]:
                if not (found.is_slight and after_a_reply):
                    return Mismatch(found.words, is_slight=False)
                slight = slight or found
        if len(own) != len(taped):
            words = f"it holds {len(own) - 2} messages, and on the tape {len(taped) - 2}"
            return Mismatch(words, is_slight=False)
        return slight

    def _without_ignored(self, text: str) -> str:
        for pattern in self._ignored:
            text = pattern.sub("…", text)
        return text


def _mismatch(own: str, taped: str) -> Mismatch | None:
    role = taped.partition(": ")[0]
    own, taped = masked(own), masked(taped)
    if _lines_of(own) == _lines_of(taped):  # Listings of files come in any order.
        return None
    shared = Prefix.similarity(own, taped)
    start = max(shared - 20, 0)
    dots = "…" if start else ""
    words = (
        f"the {role} text has '{dots}{one_line(own[start:], 80)}' "
        f"where the tape has '{dots}{one_line(taped[start:], 80)}'"
    )
    end = _MOST_CHARACTERS_LIKENED
    return Mismatch(words, fuzz.ratio(own[:end], taped[:end]) >= _LEAST_LIKENESS)


def _lines_of(text: str) -> list[str]:
    """Sorted. The line breaks may be those of a JSON string."""
    return sorted(text.replace("\\n", "\n").replace(": ", "\n", 1).split("\n"))
