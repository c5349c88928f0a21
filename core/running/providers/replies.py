"""Read a model's reply from the bytes of any API, and count what it cost."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from passgrid.core.base.text import one_line
from passgrid.core.input.chat.dialects import Dialect
from passgrid.core.input.chat.messages import (
    Ending,
    Reply,
    ToolCall,
    as_object,
    is_stream,
    objects_in,
    stream_data,
)
from passgrid.core.input.chat.transcript import Offer, Transcript, model_step
from passgrid.core.input.prices import CACHE_WRITE_FACTOR, price_of
from passgrid.core.records.events import NO_USAGE, Step, Usage
from passgrid.core.records.steps import json_or_text
from passgrid.core.running.providers import errors
from passgrid.core.running.providers.access import ProviderAccess
from passgrid.core.running.providers.errors import ErrorKind, ProviderError
from passgrid.core.running.providers.requests import parse_json

_SHORTFALLS = {
    Ending.CUT_OFF: (ErrorKind.CUT_OFF, "the reply was cut off at the token limit"),
    Ending.REFUSED: (ErrorKind.REFUSED, "the reply was refused or filtered"),
    Ending.OVERFLOW: (ErrorKind.OVERFLOW, "the reply filled the context window"),
    Ending.INVALID_CALL: (ErrorKind.INVALID_CALL, "the model could not keep to a tool's schema"),
}
_UNREPORTED = (
    "Some model calls reported no usage, so their trials' tokens and cost are unknown, and are "
    "left out of the totals. A Chat Completions stream reports usage only if it is asked to, by "
    "stream_options.include_usage."
)
_REPORTED_TWICE = (
    "Tokens may be counted twice: the agent reports some itself, and those are added to the "
    "proxy's. Have it report only the calls that bypass the proxy."
)
_ASSUMED_PRICE = (
    f"Cache writes are priced at {CACHE_WRITE_FACTOR} times the input price. "
    "Give cache_write in [prices] for another."
)


def read_reply(dialect: Dialect, received: bytes) -> Reply:
    """Return the reply, or raise `ProviderError` with whatever came before an error in it."""
    error = None
    if is_stream(received):
        body, error = _joined_stream(dialect, received)
    else:
        body = parse_json(received)
    error = error or _error_in(body)
    reply = dialect.read_reply(as_object(body))
    if reply is None:
        raise error or errors.malformed("it holds no message")
    error = error or _error_of_ending(reply)
    if error:
        error.partial_reply = reply
        raise error
    return reply


def has_last_event(dialect: Dialect, received: bytes | bytearray) -> bool:
    """Return whether a stream has said all that it will, even if its connection is still open."""
    tail = bytes(received[received.rfind(b"\ndata:") + 1 :])
    last = next(stream_data(tail), "")
    return last == "[DONE]" or as_object(json_or_text(last)).get("type") in dialect.LAST_EVENTS


def shortfall_of(reply: Reply) -> ProviderError | None:
    """Return how the reply falls short, which explains a fail after it, or None if it is whole."""
    if reply.ending not in _SHORTFALLS:
        return None
    kind, what = _SHORTFALLS[reply.ending]
    return ProviderError(kind, f"{what} ({reply.finish})")


def _joined_stream(
    dialect: Dialect, received: bytes
) -> tuple[dict[str, Any], ProviderError | None]:
    """Return the body that the reply would have had without streaming, and its first error."""
    events = list(stream_data(received))
    if not events:
        return {}, errors.ended_early()
    chunks = []
    error = None
    for data in events:
        if data == "[DONE]":
            continue
        try:
            chunk = parse_json(data.encode())
        except ProviderError as unreadable:
            error = error or unreadable
        else:
            error = error or _error_in(chunk)
            chunks.append(as_object(chunk))
    return dialect.join_stream(chunks, "[DONE]" in events), error


def _error_in(value: Any) -> ProviderError | None:
    """Find an error in the body, in a list, in the first choice, or under Groq's own key."""
    body = as_object(value)
    holders = [body, *objects_in(value), *objects_in(body.get("choices"))[:1]]
    for holder in [*holders, as_object(body.get("x_groq"))]:
        if holder.get("error") or holder.get("type") == "error":
            return errors.from_error(holder)
    return None


def _error_of_ending(reply: Reply) -> ProviderError | None:
    if reply.ending is Ending.UNFINISHED:
        return errors.ended_early()
    if reply.ending is Ending.BROKEN:
        return ProviderError(ErrorKind.OUTAGE, f"the reply broke off ({reply.finish})")
    return None


class Meter:
    """A meter records the replies that passgrid sees in one trial, and adds up their usage."""

    def __init__(self, access: ProviderAccess) -> None:
        self.transcript = Transcript(access.log.add)
        self._access = access
        self._log = access.log
        self._steps: list[Step] = []
        self._usage = NO_USAGE
        self._missed_some_usage = False

    def record(
        self, reply: Reply, calls: list[ToolCall], tools: Offer, at: float, took: float
    ) -> None:
        """Add the reply as a step, and each of `calls` once its result is known."""
        step = model_step(reply, tools, at, took)
        steps = [replace(step, usage=reply.own_usage or reply.usage)]
        # An advisor has a step of its own, so that it is priced as the model that it is.
        for model, usage in reply.advisors:
            steps.append(replace(step, name=one_line(model), text="", duration=None, usage=usage))
        for each in steps:
            self._log.add(each)
        self._log.first_reply_id = self._log.first_reply_id or reply.id
        self.transcript.expect(calls, reply.message.results, at)
        self._steps += steps
        self._usage += reply.usage
        # A reply that broke off must not hide what the others cost from a budget.
        if reply.usage.tokens is None and reply.ending not in (Ending.BROKEN, Ending.UNFINISHED):
            self._missed_some_usage = True
        note_assumed_price(self._access, reply.usage, reply.model)

    def drop_the_agents_copy(self) -> None:
        """Count calls once, even if the agent also reported the very calls that were seen."""
        log = self._log
        seen = self._usage
        if not seen.tokens or log.usage.tokens == seen.tokens:
            return
        if log.usage.tokens != 2 * seen.tokens:
            self._access.notice(_REPORTED_TWICE)
            return
        log.usage = Usage(cost=log.usage.cost).unless_in(seen)
        own = {id(step) for step in self._steps}
        for index, step in enumerate(log.steps):
            if step.usage.tokens and id(step) not in own:
                log.steps[index] = replace(step, usage=Usage(cost=step.usage.cost))

    def drop_a_partial_sum(self) -> None:
        """Forget a sum that misses some calls, but keep a cost that the agent gave."""
        log = self._log
        if not self._missed_some_usage or self._usage == NO_USAGE:
            return
        self._access.notice(_UNREPORTED)
        if log.usage.cost == self._usage.cost:
            log.usage = NO_USAGE
        else:
            log.usage = Usage(cost=log.usage.cost)


def note_assumed_price(access: ProviderAccess, usage: Usage, model: str) -> None:
    if usage.cost is None and usage.cache_write_tokens:
        price = price_of(access.network.settings.prices, model)
        if price and price.cache_write is None:
            access.notice(_ASSUMED_PRICE)
