"""Imported cases stay in memory without their texts, which wait in a temporary file."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from passgrid.core.base.text import head_and_tail, one_line
from passgrid.core.input.files.problems import Broken
from passgrid.core.reading.recording.writer import encode
from passgrid.core.vocabulary.events import Case

_TEXT_FIELDS = ("input", "expected", "answer", "output", "reason")
_MOST_CHARACTERS = 256_000


class CaseStore:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the store)
        self._cache: dict[object, Case] = {}

    def close(self) -> None:
        self._file.close()

    def put(self, case: Case) -> Case:
        """Store a case, and return a light copy from which `whole` gets it back."""
        if not case.task:
            raise Broken("a result in it names no task", "Export it again.")
        for name in _TEXT_FIELDS:
            text = getattr(case, name)
            if text and len(text) > _MOST_CHARACTERS:
                case = replace(case, **{name: head_and_tail(text, _MOST_CHARACTERS)})
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(encode(replace(case, condition="")))  # The light copy keeps the condition.
        return replace(
            case,
            stored_at=offset,
            reason=short_reason(case),
            input="",
            expected=None,
            answer=None,
            output="",
            steps=[],
        )

    def cached(self, key: object, read: Callable[[], Case]) -> Case:
        """Store a case as `put` does, reading it only the first time that its key is seen."""
        if key not in self._cache:
            self._cache[key] = self.put(read())
        return self._cache[key]

    def whole(self, light: Case) -> Case:
        self._file.seek(light.stored_at)
        case = msgspec.json.decode(self._file.readline(), type=Case)
        return replace(case, condition=light.condition)


def short_reason(case: Case) -> str:
    """Return the first paragraph of the case's reason, as one line."""
    return one_line(case.reason.partition("\n\n")[0])
