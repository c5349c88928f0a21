"""Keep a trial's model replies on a tape. In a branch, first play those of another trial."""

from __future__ import annotations

import json
import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from rapidfuzz import fuzz
from rapidfuzz.distance import Prefix

from passgrid.core.base.errors import NoVerdict
from passgrid.core.base.text import listing, masked, one_line, user_pattern
from passgrid.core.input.chat.dialects import DIALECTS
from passgrid.core.input.chat.messages import Message, is_stream, objects_in
from passgrid.core.input.secrets import Secrets, unmask_data
from passgrid.core.records.events import Branch, Tape, TapeCaveat, TapedCall
from passgrid.core.records.steps import json_or_text, offered
from passgrid.core.records.values import as_text

DIVERGED = "diverged"  # A branch that has no verdict has one of these two modes.
TAPE_ENDED = "tape ended"
_MOST_OVERLAPPING = 32
_LEAST_SIMILARITY = 95  # A tool's result must match the tape's by this many percent.
_MOST_CHARACTERS_COMPARED = 50_000
# The three dialects send a text piece by piece under these keys.
_STREAMED_KEYS = {"content", "arguments", "refusal", "reasoning", "reasoning_content"}
_STREAMED_KEYS |= {"text", "partial_json", "thinking", "delta"}
_Piece = tuple[dict[str, Any], str]  # A piece is found by its object and its key.


class OffTheTape(NoVerdict):
    """The branch cannot go on, and has been told to end."""


class Cassette:
    def __init__(
        self,
        secrets: Secrets,
        env: Mapping[str, str],
        branch: Branch | None,
        notice: Callable[[str], None],
    ) -> None:
        self.trouble: tuple[str, str] | None = None  # Off the tape, this has a mode and a reason.
        self.on_trouble: Callable[[], None] = lambda: None
        self._secrets = secrets
        self._env = env
        self._branch = branch
        self._notice = notice
        self._unheard = list(range(len(branch.tape.calls))) if branch else []
        self._is_live = branch is None
        self._comparer = Comparer(branch.ignored if branch else [])
        self._played: list[TapedRequest] = []  # They stay here until their replies are kept.
        self._calls: list[TapedCall] = []
        # A text's second use in a request is another entry, so that the ranges stay long.
        self._numbers: dict[tuple[str, int], int] = {}

    @property
    def tape(self) -> Tape:
        return Tape(list(self._calls), [text for text, _ in self._numbers])

    @property
    def last_was_played(self) -> bool:
        return bool(self._calls) and self._calls[-1].was_played

    def request(self, api: str, body: dict[str, Any]) -> TapedRequest:
        return TapedRequest.of(api, body, self._secrets.mask)

    def play(self, request: TapedRequest) -> bytes | None:
        """Return the taped reply, or None if the model is to be asked, or raise `OffTheTape`."""
        branch = self._branch
        if branch is None:
            return None
        is_due = bool(self._unheard) and self._unheard[0] < branch.k
        if not is_due:
            if branch.salt is None:
                raise self._end(TAPE_ENDED, "the agent asked for more replies than the tape has")
            return None
        index, mismatch = self._best_match(request, branch.tape)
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
        """Return the body with a new seed, if the trial's own seed would repeat the fail."""
        salt = self._branch.salt if self._branch else None
        if salt is None or body.get("seed") is None:
            return None
        return body | {"seed": zlib.crc32(f"{body['seed']} {salt}".encode()) % 2**31}

    def keep(self, request: TapedRequest, reply: bytes, step: int) -> None:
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
        """End the branch as diverged if the agent ended before it got all its taped replies."""
        if self._branch and self._unheard and self._unheard[0] < self._branch.k:
            self._end(DIVERGED, f"the agent ended without making model call {self._unheard[0] + 1}")

    def _best_match(self, request: TapedRequest, tape: Tape) -> tuple[int, Mismatch | None]:
        """Return the tape's next call, unless a later one fits better, as when calls overlap."""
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


class TapedRequest(NamedTuple):
    """A taped request holds a model request as texts that can be kept and compared."""

    api: str
    body: dict[str, Any]
    texts: list[str]  # The model and its tools come first, then the system prompt and messages.

    @classmethod
    def of(
        cls, api: str, body: dict[str, Any], without_secrets: Callable[[str], str]
    ) -> TapedRequest:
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
    """Requests repeat their earlier texts, so a comparer remembers each pair's result."""

    def __init__(self, ignored: list[str]) -> None:
        self._ignored = [user_pattern(pattern) for pattern in ignored]
        self._known: dict[tuple[str, str], Mismatch | None] = {}

    def mismatch(self, own: list[str], taped: list[str]) -> Mismatch | None:
        """Return the first real difference, or else the first slight one, or else None."""
        slight = None
        after_a_reply = False  # Texts before the first reply are prompts, and must not change.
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
    end = _MOST_CHARACTERS_COMPARED
    return Mismatch(words, fuzz.ratio(own[:end], taped[:end]) >= _LEAST_SIMILARITY)


def _lines_of(text: str) -> list[str]:
    """Return the lines, sorted. The line breaks may be those of a JSON string."""
    return sorted(text.replace("\\n", "\n").replace(": ", "\n", 1).split("\n"))


def scrubbed(reply: bytes, without_secrets: Callable[[str], str]) -> str:
    """Return a raw reply without its secrets. A stream may spread one over several events."""
    text = reply.decode(errors="replace")
    if is_stream(reply):
        text = _with_secrets_in_one_piece(text, without_secrets)
    return without_secrets(text)


def _with_secrets_in_one_piece(stream: str, without_secrets: Callable[[str], str]) -> str:
    """Mask each text that holds a secret, and move it whole into its first piece."""
    lines = stream.split("\n")
    events = {
        number: json_or_text(line.removeprefix("data:"))
        for number, line in enumerate(lines)
        if line.startswith("data:")
    }
    pieces_by_text: defaultdict[object, list[_Piece]] = defaultdict(list)
    for event in events.values():
        for place, piece in _pieces_in(event, ()):
            pieces_by_text[place].append(piece)
    has_changed = False
    for pieces in pieces_by_text.values():
        whole = "".join(holder[key] for holder, key in pieces)
        clean = without_secrets(whole)
        if clean != whole:
            has_changed = True
            for holder, key in pieces:
                holder[key] = clean
                clean = ""
    if not has_changed:
        return stream
    for number, event in events.items():
        if isinstance(event, dict):
            lines[number] = f"data: {json.dumps(event)}"
    return "\n".join(lines)


def _pieces_in(value: Any, place: tuple[str, ...]) -> Iterator[tuple[object, _Piece]]:
    """Yield each piece, with a key that is the same for all pieces of one text."""
    if isinstance(value, list):
        for item in value:
            yield from _pieces_in(item, place)
    elif isinstance(value, dict):
        place += (str(value.get("index", value.get("output_index", ""))),)
        for key, item in value.items():
            if not isinstance(item, str):
                yield from _pieces_in(item, (*place, key))
            elif key in _STREAMED_KEYS:
                yield (place, key, str(value.get("type"))), (value, key)
