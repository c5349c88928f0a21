"""Simulate a support agent. No model is involved, and its tokens and costs are made up.

It reads the ticket and calls the real tools, and now and then slips as a model would. A seed fixes
the outcomes, so adding or reordering a random draw changes them.
"""

from __future__ import annotations

import json
import random
from contextlib import closing
from typing import Any, NamedTuple

import anyio

from passgrid.core.base.errors import NoVerdict
from passgrid.core.demo.desk import Desk, ToolError
from passgrid.core.demo.requests import (
    SLIPS_BY_KIND,
    SLIPS_OF_ANY_KIND,
    Slip,
    TicketRequest,
    change_for,
    read_requests,
)
from passgrid.core.demo.suite import TicketDesk
from passgrid.core.running.context.trial import Trial

PACE_VARIABLE = "PASSGRID_DEMO_PACE"
_SECONDS_A_CALL = 0.115
_LOOP_CALLS = 7
# The agent tries a call again with this chance after each kind of injected fault.
_RETRY_CHANCES: dict[type, float] = {TimeoutError: 0.5, ConnectionResetError: 0.75}
_USUAL_RETRY_CHANCE = 0.95
_CLOSING_WORDS = ("All done. Is there anything else?", "Everything you asked for is taken care of.")


class Traits(NamedTuple):
    """These traits set a simulated agent apart from the usual one, which has the defaults."""

    slips: float = 1.0  # The usual chance of a slip is multiplied by this.
    carelessness: float = 0.0  # With this chance it slips even on an easy ticket.
    price: float = 1.0
    slowness: float = 1.0


# `demo --race` has a condition for each. The medium one is nearly as good as the large one.
RACERS = {
    "simulated-legacy": Traits(slips=1.0, carelessness=0.17, price=14, slowness=0.8),
    "simulated-tiny": Traits(slips=1.0, carelessness=0.42, price=0.7, slowness=0.2),
    "simulated-small": Traits(slips=0.8, carelessness=0.08, price=2, slowness=0.3),
    "simulated-medium": Traits(slips=0.4, carelessness=0.01, price=5, slowness=0.45),
    "simulated-large": Traits(slips=0.3, price=25, slowness=0.85),
}


class _GaveUp(Exception):
    pass


async def run(input: str, trial: Trial) -> str:
    with closing(TicketDesk(trial)) as desk:
        return await _Agent(desk, trial).handle(input)


class _Agent:
    def __init__(self, desk: Desk, trial: Trial) -> None:
        self._desk = desk
        self._trial = trial
        self._traits = RACERS.get(trial.condition, Traits())
        # Conditions share their seeds, but different agents would not share their luck.
        seed = f"{trial.condition}:{trial.seed}" if trial.condition in RACERS else trial.seed
        # A retry of the trial makes the same choices, but has new luck with delays and outages.
        self._choices = random.Random(seed)
        self._luck = random.Random(f"{seed}:{trial.retry}")
        self._pace = float(trial.env.get(PACE_VARIABLE, 1)) * self._traits.slowness
        self._context_tokens = 600
        self._customer_id = ""

    async def handle(self, ticket: str) -> str:
        heading, *sentences = ticket.splitlines()
        _, ticket_id, _, email = heading.split()
        requests = read_requests(sentences)
        slips = self._choose_slips(requests)
        try:
            customer = await self._fetch_record("find_customer", email=email)
            self._customer_id = customer["id"]
            if self._choices.random() < 0.3:
                await self._call("list_orders", customer_id=self._customer_id)
            if self._luck.random() < 0.015:
                raise NoVerdict("simulated outage: the provider answered 529, overloaded")
            for index, request in enumerate(requests):
                await self._serve(request, slips.get(index))
        except _GaveUp:
            await self._call("escalate", ticket_id=ticket_id)
            return "I am sorry, I could not complete this, so I have passed it to a colleague."
        await self._call("close_ticket", ticket_id=ticket_id)
        return self._choices.choice(_CLOSING_WORDS)

    def _choose_slips(self, requests: list[TicketRequest]) -> dict[int, Slip]:
        """Return this trial's slip, if it makes one, by the index of the request."""
        habits = random.Random(self._trial.id)  # These are the same in every trial of the ticket.
        slip_rate = _slip_rate(habits, self._trial.fields["steps"]) * self._traits.slips
        slip_rate += (1 - slip_rate) * self._traits.carelessness
        if self._choices.random() >= slip_rate:
            return {}
        # A ticket has one weak spot, where most of its failures happen.
        at_weak_spot = self._choices.random() < 0.8
        source = habits if at_weak_spot else self._choices
        index = source.randrange(len(requests))
        own_slips = SLIPS_BY_KIND[requests[index].kind]
        # Listing a kind's own slips twice makes them twice as likely.
        return {index: source.choice(own_slips + own_slips + SLIPS_OF_ANY_KIND)}

    async def _serve(self, request: TicketRequest, slip: Slip | None) -> None:
        if slip is Slip.SKIP:
            return
        order = {}
        if request.kind != "email":
            order = await self._look_up_order(request)
        if slip is Slip.LOOP:
            for _ in range(_LOOP_CALLS):
                await self._call("get_order", order_id=request.values["order"])
        if slip in (Slip.GIVE_UP, Slip.LOOP):
            raise _GaveUp
        change = change_for(self._customer_id, request, order, slip)
        if change is None:
            return
        await self._call(change.tool, **change.arguments)
        if slip is Slip.TWICE:
            await self._call(change.tool, **change.arguments)

    async def _look_up_order(self, request: TicketRequest) -> dict[str, Any]:
        """Fetch the order, and before or after it, the stock or the policy."""
        order_id = request.values["order"]
        if self._choices.random() < 0.05:  # The agent makes a harmless typo, and corrects it.
            await self._call("get_order", order_id=order_id.lower())
        order_comes_last = self._choices.random() < 0.25
        if order_comes_last:
            await self._look_up_stock_or_policy(request)
        order = await self._fetch_record("get_order", order_id=order_id)
        if not order_comes_last:
            await self._look_up_stock_or_policy(request)
        return order

    async def _look_up_stock_or_policy(self, request: TicketRequest) -> None:
        kind, values = request
        if kind == "exchange":
            await self._call("check_stock", product=values["product"], size=values["size"])
        elif kind != "address":
            await self._call("get_policy", topic=kind)

    async def _fetch_record(self, tool: str, **arguments: Any) -> dict[str, Any]:
        """Fetch a record that it needs. It gives up on an error, and on half of the bad replies."""
        while True:
            result = await self._call(tool, **arguments)
            if isinstance(result, dict) and "id" in result:
                return result
            if result is None or self._luck.random() < 0.5:
                raise _GaveUp

    async def _call(self, tool: str, **arguments: Any) -> Any:
        """Call a tool, and return None if it fails. A transient error is usually retried."""
        while True:
            try:
                return await self._call_once(tool, arguments)
            except (ToolError, LookupError):
                return None
            except (OSError, RuntimeError) as error:
                if self._luck.random() > _RETRY_CHANCES.get(type(error), _USUAL_RETRY_CHANCE):
                    return None

    async def _call_once(self, tool: str, arguments: dict[str, Any]) -> Any:
        """Call a tool after a model's delay, and record made-up usage at 4 characters a token."""
        await anyio.sleep(_SECONDS_A_CALL * self._pace * self._luck.lognormvariate(-0.1, 0.45))
        input_tokens = self._context_tokens
        output_tokens = 20 + len(json.dumps(arguments)) // 4
        recorded_tool = self._trial.tool(
            getattr(self._desk, tool),
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cost=round((input_tokens + 4 * output_tokens) * 2.5e-7 * self._traits.price, 7),
        )
        self._context_tokens += output_tokens
        result = recorded_tool(**arguments)
        self._context_tokens += len(json.dumps(result)) // 4
        return result


def _slip_rate(habits: random.Random, steps: int) -> float:
    """Return the chance of a slip. Most tickets are easy, and a long one is more often flaky."""
    ease = habits.random()
    if ease < 0.1:
        return 1.0
    if ease > 0.34 + steps / 55:
        return 0.0
    return habits.betavariate(1.6, 2.8)
