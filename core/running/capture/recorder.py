"""Turning what passes through the proxy into one trial's steps."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import httpx

from passgrid.core.input.chat import responses
from passgrid.core.input.chat.dialects import DIALECTS, Dialect, provider_at
from passgrid.core.input.chat.endings import Ending
from passgrid.core.input.chat.messages import Reply, as_object, objects_in
from passgrid.core.input.chat.streams import is_stream
from passgrid.core.input.chat.transcript import NO_TOOLS, Offer
from passgrid.core.running.calls.metering import Meter
from passgrid.core.running.calls.refused_fields import ASKED_FOR_BY
from passgrid.core.running.calls.replies import has_last_event, read_reply, shortfall_of
from passgrid.core.running.calls.requests import MOST_REPLY_BYTES, record_provider_error
from passgrid.core.running.capture.history import History, split_request
from passgrid.core.running.capture.server import Exchange
from passgrid.core.running.capture.tampering import Tamperer
from passgrid.core.running.net import provider_errors
from passgrid.core.running.net.provider_errors import Kind, ProviderError
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.tape.requests import Request
from passgrid.core.vocabulary.steps import json_or_text, offered
from passgrid.core.vocabulary.unseen import gap
from passgrid.core.vocabulary.values import as_text

# Where no model can call a tool. A POST to any other path that is not read leaves a gap.
_WITHOUT_TOOLS = re.compile(
    r"/(embeddings|moderations|rerank|tokenize|count_tokens|input_tokens|cancel|audio|images"
    r"|files|uploads|vector_stores|containers|traces|event_logging)(/|$)|/conversations/?$"
)
_UNREAD_REQUEST = (
    "The proxy could not read a request as JSON, so its messages and tool results are missing from "
    "the steps, and it got no faults or temperature. If the agent compresses them, turn that off."
)
_LEFT_EARLY = "A stream was closed before it had told its usage, so tokens and cost are too low."


@dataclass(eq=False)
class Call:
    began: float
    dialect: Dialect | None = None  # None for a request that is not read.
    unknown_path: str = ""  # Set if it is not read, though it may be a model call.
    in_background: bool = False  # Its reply may be unfinished, and be fetched again later.
    tools: Offer = NO_TOOLS
    model: str = ""
    request: Request | None = None  # With `--tape`.
    response: httpx.Response | None = None  # Its status and headers, once they have come.
    received: bytearray = field(default_factory=bytearray)


class Recorder:
    def __init__(self, sandbox: Sandbox, temperature: float | None) -> None:
        self._sandbox = sandbox
        self._log = sandbox.log
        self._meter = Meter(sandbox.providers)
        self._transcript = self._meter.transcript
        self._history = History()
        self._replies = 0
        self._open_calls: dict[Call, None] = {}  # In the order in which they began.
        self._in_background: dict[str, Call] = {}  # By the reply's id.
        self._sets_temperature = temperature is not None
        self._tamperer = None
        if sandbox.log.faults or self._sets_temperature:
            self._tamperer = Tamperer(sandbox.log.faults, temperature, self._transcript)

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
            if self._log.deck:
                body = as_object(json_or_text(exchange.body.decode(errors="replace")))
                call.request = self._log.deck.request(provider, body)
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
        if error.kind in (Kind.REJECTED, Kind.NOT_THERE):
            self._sandbox.providers.error = None  # A bad request is the agent's own doing.
        else:
            self._sandbox.providers.error = error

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
        """An agent acts on a stream's last event, so its next request may outrun the closing."""
        for call in list(self._open_calls):
            if call.dialect and has_last_event(call.dialect, call.received):
                self.end(call, is_whole=True)

    def _read_request(self, exchange: Exchange, call: Call, dialect: Dialect) -> None:
        if self._tamperer:
            exchange.body = self._tamperer.rewritten(exchange.body)
        request = split_request(dialect, exchange.body)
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
        error = provider_errors.from_reply(status, response.headers, bytes(call.received))
        refuses_temperature = error.kind is Kind.REJECTED and error.complaint.names("temperature")
        if refuses_temperature and self._sets_temperature:  # It is not the agent that sent it.
            error = provider_errors.unsupported(error, "temperature", ASKED_FOR_BY["temperature"])
        if call.dialect or error.worth_retrying:
            self.note(error)

    def _read_reply(self, call: Call, dialect: Dialect, is_whole: bool) -> None:
        try:
            reply = read_reply(dialect, bytes(call.received))
        except ProviderError as error:
            self._record_broken_reply(call, error, is_whole)
        else:
            if self._log.deck and call.request:
                self._log.deck.keep(call.request, bytes(call.received), len(self._log.steps))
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
            self.note(ProviderError(Kind.OUTAGE, "the provider's stream stalled"))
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
