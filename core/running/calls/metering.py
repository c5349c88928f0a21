"""Keeping a trial's tokens and cost from seeming lower, or higher, than they were."""

from __future__ import annotations

from msgspec.structs import replace

from passgrid.core.base.text import one_line
from passgrid.core.input.chat.endings import Ending
from passgrid.core.input.chat.messages import Reply, ToolCall
from passgrid.core.input.chat.transcript import Offer, Transcript, model_step
from passgrid.core.input.prices import CACHE_WRITE_FACTOR, price_of
from passgrid.core.running.net.access import ProviderAccess
from passgrid.core.vocabulary.events import NO_USAGE, Step, Usage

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


class Meter:
    """Records the replies that passgrid sees for itself in one trial, and adds up their usage."""

    def __init__(self, access: ProviderAccess) -> None:
        self.transcript = Transcript(access.log.add)
        self._sandbox = access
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
        note_assumed_price(self._sandbox, reply.usage, reply.model)

    def drop_the_agents_copy(self) -> None:
        """An agent may report the very calls that were seen, and then they count once."""
        log = self._log
        seen = self._usage
        if not seen.tokens or log.usage.tokens == seen.tokens:
            return
        if log.usage.tokens != 2 * seen.tokens:
            self._sandbox.notice(_REPORTED_TWICE)
            return
        log.usage = Usage(cost=log.usage.cost).unless_in(seen)
        own = {id(step) for step in self._steps}
        for index, step in enumerate(log.steps):
            if step.usage.tokens and id(step) not in own:
                log.steps[index] = replace(step, usage=Usage(cost=step.usage.cost))

    def drop_a_partial_sum(self) -> None:
        """The sum of some calls is not the trial's. A cost that the agent gave still is."""
        log = self._log
        if not self._missed_some_usage or self._usage == NO_USAGE:
            return
        self._sandbox.notice(_UNREPORTED)
        if log.usage.cost == self._usage.cost:
            log.usage = NO_USAGE
        else:
            log.usage = Usage(cost=log.usage.cost)


def note_assumed_price(access: ProviderAccess, usage: Usage, model: str) -> None:
    if usage.cost is None and usage.cache_write_tokens:
        price = price_of(access.network.settings.prices, model)
        if price and price.cache_write is None:
            access.notice(_ASSUMED_PRICE)
