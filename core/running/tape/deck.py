"""One trial's tape: it keeps every reply, and in a branch it first plays those of another."""

from __future__ import annotations

import os
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from passgrid.core.base.errors import NoVerdict
from passgrid.core.base.text import listing
from passgrid.core.input.secrets import Secrets, unmask_data
from passgrid.core.running.tape.requests import Comparer, Mismatch, Request
from passgrid.core.running.tape.scrubbing import scrubbed
from passgrid.core.vocabulary.events import Branch, Tape, TapeCaveat, TapedCall

DIVERGED = "diverged"  # The modes of a branch that has no verdict.
TAPE_ENDED = "tape ended"
_MOST_OVERLAPPING = 32


class OffTheTape(NoVerdict):
    """The branch cannot go on, and has been told to end."""


class Deck:
    def __init__(
        self,
        secrets: Secrets,
        env: Mapping[str, str],
        branch: Branch | None,
        notice: Callable[[str], None],
    ) -> None:
        self.trouble: tuple[str, str] | None = None  # A mode and a reason, once it is off the tape.
        self.on_trouble: Callable[[], None] = lambda: None
        self._secrets = secrets
        self._env = env
        self._branch = branch
        self._notice = notice
        self._unheard = list(range(len(branch.tape.calls))) if branch else []
        self._is_live = branch is None
        self._comparer = Comparer(branch.ignored if branch else [])
        self._played: list[Request] = []  # Until their replies are kept.
        self._calls: list[TapedCall] = []
        # A text's second use in a request is another entry, so that the ranges stay long.
        self._numbers: dict[tuple[str, int], int] = {}

    @property
    def tape(self) -> Tape:
        return Tape(list(self._calls), [text for text, _ in self._numbers])

    @property
    def last_was_played(self) -> bool:
        return bool(self._calls) and self._calls[-1].was_played

    def request(self, api: str, body: dict[str, Any]) -> Request:
        return Request.of(api, body, self._secrets.mask)

    def play(self, request: Request) -> bytes | None:
        """The taped reply, or None if the model is to be asked. Raises `OffTheTape`."""
        branch = self._branch
        if branch is None:
            return None
        is_due = bool(self._unheard) and self._unheard[0] < branch.k
        if not is_due:
            if branch.salt is None:
                raise self._end(TAPE_ENDED, "the agent asked for more replies than the tape has")
            return None
        index, mismatch = self._likest(request, branch.tape)
        if mismatch and not mismatch.is_slight:
            if self._is_live:  # It follows from a live reply, in a thread that ran ahead.
                return None
            raise self._end(DIVERGED, f"in model call {index + 1}, {mismatch.words}")
        self._unheard.remove(index)
        if index >= branch.k:
            self._is_live = True
            return None
        if mismatch:
            self._notice(f"Some requests differ slightly from the tape's: {mismatch.words}.")
        self._played.append(request)
        missing: set[str] = set()
        reply = unmask_data(branch.tape.calls[index].reply, {**os.environ, **self._env}, missing)
        if missing:
            self._notice(
                f"A reply is played back with a secret masked, in model call {index + 1}. If the "
                f"agent needs it, set {listing(sorted(missing))}."
            )
        return str(reply).encode()

    def with_fresh_seed(self, body: dict[str, Any]) -> dict[str, Any] | None:
        """The body of a live request, if it must change: the trial's seed would repeat the fail."""
        salt = self._branch.salt if self._branch else None
        if salt is None or body.get("seed") is None:
            return None
        return body | {"seed": zlib.crc32(f"{body['seed']} {salt}".encode()) % 2**31}

    def keep(self, request: Request, reply: bytes, step: int) -> None:
        was_played = any(request is played for played in self._played)
        self._played = [played for played in self._played if played is not request]
        self._calls.append(
            TapedCall(
                reply=scrubbed(reply, self._secrets.mask),
                step=step,
                api=request.api,
                texts=self._ranges_of(request.texts),
                caveats=_caveats_of(request.body),
                was_played=was_played,
            )
        )

    def check_was_used_up(self) -> None:
        """An agent that ends before the replies that it was to get has not repeated the trial."""
        if self._branch and self._unheard and self._unheard[0] < self._branch.k:
            self._end(DIVERGED, f"the agent ended without making model call {self._unheard[0] + 1}")

    def _likest(self, request: Request, tape: Tape) -> tuple[int, Mismatch | None]:
        """The next call on the tape, unless a later one fits better, as when calls overlap."""
        found: list[tuple[int, Mismatch]] = []
        for index in self._unheard[:_MOST_OVERLAPPING]:
            ranges = tape.calls[index].texts
            texts = [text for start, end in ranges for text in tape.texts[start:end]]
            mismatch = self._comparer.mismatch(request.texts, texts)
            if mismatch is None:
                return index, None
            found.append((index, mismatch))
        return next((each for each in found if each[1].is_slight), found[0])

    def _end(self, mode: str, reason: str) -> OffTheTape:
        self.trouble = self.trouble or (mode, reason)
        self.on_trouble()
        return OffTheTape(reason)

    def _ranges_of(self, texts: list[str]) -> list[tuple[int, int]]:
        ranges: list[tuple[int, int]] = []
        uses: Counter[str] = Counter()
        for text in texts:
            uses[text] += 1
            number = self._numbers.setdefault((text, uses[text]), len(self._numbers))
            if ranges and ranges[-1][1] == number:
                ranges[-1] = (ranges[-1][0], number + 1)
            else:
                ranges.append((number, number + 1))
        return ranges


def _caveats_of(body: dict[str, Any]) -> list[TapeCaveat]:
    caveats: list[TapeCaveat] = []
    if body.get("temperature") == 0:
        caveats.append("temperature 0")
    if body.get("previous_response_id") or body.get("conversation"):
        caveats.append("provider state")
    return caveats
