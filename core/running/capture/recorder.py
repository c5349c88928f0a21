"""Turn what passes through the proxy into one trial's steps."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass, field
from itertools import compress, count
from operator import ne
from typing import Any

import httpx
import msgspec
from msgspec import Raw

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.chat import responses
from passgrid.core.input.chat.dialects import DIALECTS, Dialect, provider_at
from passgrid.core.input.chat.messages import (
    Ending,
    Message,
    Reply,
    as_object,
    is_stream,
    objects_in,
)
from passgrid.core.input.chat.transcript import NO_TOOLS, Offer
from passgrid.core.records.steps import gap, json_or_text, offered
from passgrid.core.records.values import as_text
from passgrid.core.running.capture.fault_injection import FaultInjector
from passgrid.core.running.capture.server import Exchange
from passgrid.core.running.context.cassette import TapedRequest
from passgrid.core.running.providers import errors
from passgrid.core.running.providers.client import ASKED_FOR_BY
from passgrid.core.running.providers.errors import ErrorKind, ProviderError
from passgrid.core.running.providers.replies import Meter, has_last_event, read_reply, shortfall_of
from passgrid.core.running.providers.requests import MOST_REPLY_BYTES, record_provider_error
from passgrid.core.running.sandbox.sandbox import Sandbox

# No model can call a tool at these paths. A POST to any other unread path leaves a gap.
_WITHOUT_TOOLS = lazy_regex(
    r"/(embeddings|moderations|rerank|tokenize|count_tokens|input_tokens|cancel|audio|images"
    r"|files|uploads|vector_stores|containers|traces|event_logging)(/|$)|/conversations/?$"
)
_UNREAD_REQUEST = (
    "The proxy could not read a request as JSON, so its messages and tool results are missing from "
    "the steps, and it got no faults or temperature. If the agent compresses them, turn that off."
)
_LEFT_EARLY = "A stream was closed before it had told its usage, so tokens and cost are too low."

_MOST_CONVERSATIONS = 16  # An agent may hold several at once, with its subagents.
_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_entries = msgspec.json.Decoder(list[Raw]).decode


@dataclass(eq=False)
class Call:
    began: float
    dialect: Dialect | None = None  # This is None for a request that is not read.
    unknown_path: str = ""  # This is set for an unread request that may be a model call.
    in_background: bool = False  # Its reply may be unfinished, and be fetched again later.
    tools: Offer = NO_TOOLS
    model: str = ""
    request: TapedRequest | None = None  # This is set only with `--tape`.
    response: httpx.Response | None = None  # This is set once the status and headers have come.
    received: bytearray = field(default_factory=bytearray)


class Recorder:
    def __init__(self, sandbox: Sandbox, temperature: float | None) -> None:
        self._sandbox = sandbox
        self._log = sandbox.log
        self._meter = Meter(sandbox.providers)
        self._transcript = self._meter.transcript
        self._history = _History()
        self._replies = 0
        self._open_calls: dict[Call, None] = {}  # The calls are in the order in which they began.
        self._in_background: dict[str, Call] = {}  # The key is the reply's id.
        self._sets_temperature = temperature is not None
        self._fault_injector = None
        if sandbox.log.faults or self._sets_temperature:
            self._fault_injector = FaultInjector(sandbox.log.faults, temperature, self._transcript)

    def begin(self, exchange: Exchange, path: str) -> Call:
        """Record what is new in a request. Its body may be rewritten, to inject faults."""
        self._end_finished_streams()
        call = Call(began=self._now)
        self._open_calls[call] = None
        provider = provider_at(path.removesuffix("/compact"))
        earlier = self._in_background.get(path.rpartition("/")[2])
        if exchange.method == "GET" and earlier:
            call.dialect = responses
            call.in_background = True
            call.tools = earlier.tools
            call.request = earlier.request
        elif exchange.method == "POST" and provider:
            call.dialect = DIALECTS[provider]
            self._read_request(exchange, call, call.dialect)
            if self._log.cassette:
                body = as_object(json_or_text(exchange.body.decode(errors="replace")))
                call.request = self._log.cassette.request(provider, body)
        elif exchange.method == "POST" and not _WITHOUT_TOOLS.search(path):
            call.unknown_path = path
        return call

    def receive(self, call: Call, chunk: bytes) -> None:
        self._sandbox.providers.silence.heard()
        if len(call.received) <= MOST_REPLY_BYTES:
            call.received += chunk

    def end(self, call: Call, is_whole: bool) -> None:
        """Record the reply. Unless it `is_whole`, one side hung up, or the trial ended."""
        if call not in self._open_calls:
            return
        del self._open_calls[call]
        response = call.response
        if response is None:
            return
        if response.is_error:
            self._record_error(call, response)
        elif not response.is_success:
            if call.dialect or call.unknown_path:
                self._record_gap("the provider redirected a request past the proxy")
        elif call.unknown_path:
            self._record_gap(f"the proxy cannot read calls to {call.unknown_path}")
        elif call.dialect and len(call.received) > MOST_REPLY_BYTES:
            self._record_gap(f"a reply of over {MOST_REPLY_BYTES >> 20} MB is too large to record")
        elif call.dialect:
            self._read_reply(call, call.dialect, is_whole)

    def note(self, error: ProviderError) -> None:
        record_provider_error(self._sandbox.providers, error, str(error))
        is_the_agents_mistake = error.kind in (ErrorKind.REJECTED, ErrorKind.NOT_THERE)
        self._sandbox.providers.error = None if is_the_agents_mistake else error

    def finish(self) -> None:
        for call in list(self._open_calls):
            self.end(call, is_whole=False)
        if self._in_background:
            self._record_gap("a reply was left to finish in the background, and was never fetched")
        self._transcript.end(self._now)
        self._meter.drop_the_agents_copy()
        self._meter.drop_a_partial_sum()

    @property
    def _now(self) -> float:
        return round(self._log.elapsed, 3)

    def _end_finished_streams(self) -> None:
        """End the streams that had their last event, which an agent acts on before they close."""
        for call in list(self._open_calls):
            if call.dialect and has_last_event(call.dialect, call.received):
                self.end(call, is_whole=True)

    def _read_request(self, exchange: Exchange, call: Call, dialect: Dialect) -> None:
        if self._fault_injector:
            exchange.body = self._fault_injector.rewritten(exchange.body)
        request = _split_request(dialect, exchange.body)
        if request is None:
            self._sandbox.notice(_UNREAD_REQUEST)
            return
        fields, entries = request
        for message in self._history.news(dialect, fields, entries, self._replies):
            conversation = self._log.conversation
            if conversation and {"role": "user", "content": message.text} in conversation.messages:
                message.text = ""  # It is a step already.
            self._transcript.hear(message, self._now)
        call.tools = offered(objects_in(fields.get("tools")))
        call.model = as_text(fields.get("model"))
        call.in_background = bool(fields.get("background"))

    def _record_error(self, call: Call, response: httpx.Response) -> None:
        status = response.status_code
        error = errors.from_reply(status, response.headers, bytes(call.received))
        # It was passgrid that added the temperature, so the agent is not to blame for it.
        is_rejected = error.kind is ErrorKind.REJECTED
        if self._sets_temperature and is_rejected and error.error_body.names("temperature"):
            error = errors.unsupported(error, "temperature", ASKED_FOR_BY["temperature"])
        if call.dialect or error.worth_retrying:
            self.note(error)

    def _read_reply(self, call: Call, dialect: Dialect, is_whole: bool) -> None:
        try:
            reply = read_reply(dialect, bytes(call.received))
        except ProviderError as error:
            self._record_broken_reply(call, error, is_whole)
        else:
            if self._log.cassette and call.request:
                self._log.cassette.keep(call.request, bytes(call.received), len(self._log.steps))
            self._record_reply(call, reply)
            self._sandbox.providers.error = shortfall_of(reply)

    def _record_broken_reply(self, call: Call, error: ProviderError, is_whole: bool) -> None:
        partial = error.partial_reply
        if partial and call.in_background and partial.ending is Ending.UNFINISHED:
            self._in_background[partial.id] = call
            return
        # What came before the error was paid for, and its calls may have been made.
        if partial and (partial.message.calls or partial.usage.tokens):
            self._record_reply(call, partial)
        if error.unreadable and (is_whole or is_stream(bytes(call.received))):
            self._record_gap(str(error))
        if is_whole or not (error.unreadable or error.ended_early):
            self.note(error)
        elif self._sandbox.providers.silence.silent_server(self._log.timeout):
            self.note(ProviderError(ErrorKind.OUTAGE, "the provider's stream stalled"))
        elif partial:
            self._sandbox.notice(_LEFT_EARLY)

    def _record_reply(self, call: Call, reply: Reply) -> None:
        self._in_background.pop(reply.id, None)
        self._replies += 1
        reply.model = reply.model or call.model
        calls = reply.message.calls + reply.other_calls
        self._meter.record(reply, calls, call.tools, self._now, round(self._now - call.began, 3))

    def _record_gap(self, why: str) -> None:
        self._log.add(gap(why, self._now))
        self._sandbox.notice(f"Some steps and their tokens went unseen: {why}.")


# Each request repeats its conversation so far, so the code below finds what is new in one.


def _split_request(dialect: Dialect, body: bytes) -> tuple[dict[str, Any], list[Raw]] | None:
    """Return a request's other fields and its unparsed history, or None if it is not JSON."""
    try:
        raw_fields = _decode_fields(body)
    except (ValueError, RecursionError):
        return _split_leniently(dialect, body)
    history = raw_fields.pop(dialect.HISTORY_KEY, Raw(b"[]"))
    fields = {key: _parsed(raw) for key, raw in raw_fields.items()}
    try:
        return fields, _decode_entries(history)
    except msgspec.ValidationError:
        return fields, _entries_of(_parsed(history))


def _split_leniently(dialect: Dialect, body: bytes) -> tuple[dict[str, Any], list[Raw]] | None:
    """Split a request that has NaN or half a surrogate pair, which msgspec refuses."""
    fields = json_or_text(body.decode(errors="replace"))
    if not isinstance(fields, dict):
        return None
    return fields, _entries_of(fields.pop(dialect.HISTORY_KEY, None))


def _entries_of(history: Any) -> list[Raw]:
    if isinstance(history, str):
        history = [{"role": "user", "content": history}]
    return [Raw(json.dumps(entry)) for entry in objects_in(history)]


def _parsed(raw: Raw) -> Any:
    return json_or_text(bytes(raw).decode(errors="replace"))


@dataclass
class _Conversation:
    """This is a conversation as its latest request had it."""

    entries: list[Raw] = field(default_factory=list)
    # Each entry has keys for its results and text.
    keys: list[list[int]] = field(default_factory=list)
    times: Counter[int] = field(default_factory=Counter)  # This counts how often each key occurs.

    def cut_back_to_the_start_of(self, entries: list[Raw]) -> None:
        # This passes over the whole past, so it is written to run without Python's loop.
        differences = compress(count(), map(ne, self.entries, entries))
        shared = next(differences, min(len(self.entries), len(entries)))
        for keys in self.keys[shared:]:
            self.times.subtract(keys)
        del self.keys[shared:]
        self.entries = entries


class _History:
    """A history finds what is new in each request.

    Only the entries after those that a request shares with the one before are parsed.

    Among those, a result or a text is new if no earlier request held it as many times. An agent
    that trims its past, or moves a cache mark, therefore repeats no step.
    """

    def __init__(self) -> None:
        # The key is a conversation's opening, and the latest used comes last.
        self._conversations: dict[bytes, _Conversation] = {}
        self._times_recorded: Counter[int] = Counter()

    def news(
        self, dialect: Dialect, fields: dict[str, Any], entries: list[Raw], replies: int
    ) -> list[Message]:
        """Return the new messages to the model. Its own turns were recorded as `replies`."""
        # Where the provider keeps the past, a request holds only news, unless it is sent again.
        turn = fields.get("previous_response_id") or (fields.get("conversation") and replies + 1)
        after = str(turn) if turn else ""
        system = Message("system", dialect.read_system(fields))
        news = [self._new_part(system, Counter(), [], "")]
        conversation = self._conversation_for(entries, after)
        conversation.cut_back_to_the_start_of(entries)
        for entry in entries[len(conversation.keys) :]:
            message = dialect.read_message(as_object(_parsed(entry)))
            conversation.keys.append([])
            if message.role != "assistant":
                keys = conversation.keys[-1]
                news.append(self._new_part(message, conversation.times, keys, after))
        return news

    def _conversation_for(self, entries: list[Raw], after: str) -> _Conversation:
        opening = b"".join([after.encode(errors="replace"), *entries[:2]])
        conversation = self._conversations.pop(opening, None) or _Conversation()
        self._conversations[opening] = conversation
        if len(self._conversations) > _MOST_CONVERSATIONS:
            del self._conversations[next(iter(self._conversations))]
        return conversation

    def _new_part(
        self, message: Message, times: Counter[int], keys: list[int], after: str
    ) -> Message:
        """Count what the message holds in `times`, and list it in `keys`."""

        def is_new(key: int) -> bool:
            keys.append(key)
            times[key] += 1
            if times[key] <= self._times_recorded[key]:
                return False
            self._times_recorded[key] += 1
            return True

        results = [result for result in message.results if is_new(hash(result.id))]
        text = message.text if is_new(hash((after, message.role, message.text))) else ""
        return Message(message.role, text, results=results)
