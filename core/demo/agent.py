"""A simulated support agent. No model is involved, and its tokens and costs are made up.

It reads the ticket and works the real tools, and now and then slips as a model would.
"""

from __future__ import annotations

import json
import random
import re
from contextlib import closing
from typing import Any

import anyio

from passgrid.core.base.errors import NoVerdict
from passgrid.core.demo.desk import LATE_CREDIT, Desk, ToolError
from passgrid.core.demo.suite import SIZES, WORDING, TicketDesk
from passgrid.core.running.trial.log import Trial

PACE_VARIABLE = "PASSGRID_DEMO_PACE"
_SECONDS_A_CALL = 0.115
_PATTERNS = {
    kind: re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+)", re.escape(sentence)))
    for kind, sentence in WORDING.items()
}
_SLIPS = {
    "refund": ("wrong item", "full price", "twice"),
    "cancel": ("wrong order", "loop"),
    "address": ("garbled", "wrong order"),
    "exchange": ("wrong item", "garbled", "loop"),
    "late": ("twice", "garbled"),
    "email": ("garbled",),
}
_ANY_SLIPS = ("skip", "give up")
_TRIES_AGAIN: dict[type, float] = {TimeoutError: 0.5, ConnectionResetError: 0.75}


class _GaveUp(Exception):
    pass


async def run(input: str, trial: Trial) -> str:
    with closing(TicketDesk(trial)) as desk:
        return await _Shift(desk, trial).handle(input)


def _slip_rate(habits: random.Random, steps: int) -> float:
    """Most tickets are easy, some are beyond it, and long ones give more room to slip."""
    luck = habits.random()
    if luck < 0.1:
        return 1.0
    return 0.0 if luck > 0.34 + steps / 55 else habits.betavariate(1.6, 2.8)


class _Shift:
    def __init__(self, desk: Desk, trial: Trial) -> None:
        self._desk, self._trial = desk, trial
        self._chance = random.Random(trial.seed)
        self._weather = random.Random(f"{trial.seed}:{trial.retry}")
        self._pace = float(trial.env.get(PACE_VARIABLE, 1))
        self._context = 600
        self._customer = ""

    async def handle(self, ticket: str) -> str:
        heading, *sentences = ticket.splitlines()
        _, ticket_id, _, email = heading.split()
        requests = [
            (kind, found.groupdict())
            for sentence in sentences
            for kind, pattern in _PATTERNS.items()
            if (found := pattern.fullmatch(sentence))
        ]
        slip_at, slip = self._choose_slip([kind for kind, _ in requests])
        try:
            self._customer = (await self._read("find_customer", email=email))["id"]
            if self._chance.random() < 0.3:
                await self._call("list_orders", customer_id=self._customer)
            if self._weather.random() < 0.015:
                raise NoVerdict("simulated outage: the provider answered 529, overloaded")
            for index, (kind, wants) in enumerate(requests):
                await self._serve(kind, wants, slip if index == slip_at else "")
        except _GaveUp:
            await self._call("escalate", ticket_id=ticket_id)
            return "I am sorry, I could not complete this, so I have passed it to a colleague."
        await self._call("close_ticket", ticket_id=ticket_id)
        return self._chance.choice(
            ("All done. Is there anything else?", "Everything you asked for is taken care of.")
        )

    def _choose_slip(self, kinds: list[str]) -> tuple[int, str]:
        """A ticket has one weak spot, where most of its failures happen."""
        habits = random.Random(self._trial.id)
        rate = _slip_rate(habits, self._trial.fields["steps"])
        if self._chance.random() >= rate:
            return -1, ""
        source = habits if self._chance.random() < 0.8 else self._chance
        at = source.randrange(len(kinds))
        return at, source.choice(_SLIPS[kinds[at]] * 2 + _ANY_SLIPS)

    async def _serve(self, kind: str, wants: dict[str, str], slip: str) -> None:
        if slip == "skip":
            return
        if kind == "email":
            email = wants["email"].replace(".com", ".co") if slip == "garbled" else wants["email"]
            self._give_up_if(slip)
            await self._call("update_email", customer_id=self._customer, email=email)
            return
        order = await self._look_up(kind, wants, slip)
        self._give_up_if(slip)
        if call := self._action(kind, wants, order, slip):
            for _ in range(2 if slip == "twice" else 1):
                await self._call(call[0], **call[1])

    async def _look_up(self, kind: str, wants: dict[str, str], slip: str) -> dict[str, Any]:
        if self._chance.random() < 0.05:  # A harmless typo, which it notices and mends.
            await self._call("get_order", order_id=wants["order"].lower())
        lookups: list[tuple[str, dict[str, Any]]] = [("get_order", {"order_id": wants["order"]})]
        if kind == "exchange":
            lookups.append(("check_stock", {"product": wants["product"], "size": wants["size"]}))
        elif kind != "address":
            lookups.append(("get_policy", {"topic": kind}))
        if self._chance.random() < 0.25:
            lookups.reverse()
        seen = {
            tool: await (self._read if tool == "get_order" else self._call)(tool, **arguments)
            for tool, arguments in lookups
        }
        for _ in range(7 if slip == "loop" else 0):
            await self._call("get_order", order_id=wants["order"])
        order: dict[str, Any] = seen["get_order"]
        return order

    def _action(
        self, kind: str, wants: dict[str, str], order: dict[str, Any], slip: str
    ) -> tuple[str, dict[str, Any]] | None:
        order_id = order["id"][:-1] if slip == "wrong order" else order["id"]
        if kind == "cancel":
            allowed = order["status"] == "pending"
            if not allowed and slip:
                return "cancel_order", {"order_id": order["id"]}
            return ("cancel_order", {"order_id": order_id}) if allowed else None
        if kind == "address":
            address = wants["address"][1:] if slip == "garbled" else wants["address"]
            return "change_address", {"order_id": order_id, "address": address}
        if kind == "late":
            amount = LATE_CREDIT * (10 if slip == "garbled" else 1)
            return "add_credit", {"customer_id": self._customer, "amount": amount}
        wrong = slip == "wrong item"
        fitting = (i for i in order["items"] if (i["product"] == wants["product"]) != wrong)
        item = next(fitting, order["items"][0])
        if kind == "exchange":
            size = SIZES[SIZES.index(wants["size"]) - (slip == "garbled")]
            return "exchange", {"item_id": item["id"], "size": size}
        discount = 0 if slip == "full price" else order["discount"]
        amount = round(item["price"] * (100 - discount) / 100, 2)
        return "refund", {"item_id": item["id"], "amount": amount}

    def _give_up_if(self, slip: str) -> None:
        if slip in ("give up", "loop"):
            raise _GaveUp

    async def _read(self, tool: str, **arguments: Any) -> dict[str, Any]:
        """A record that it cannot go on without. It does not always ask for a garbled one again."""
        while not (
            isinstance(found := await self._call(tool, **arguments), dict) and "id" in found
        ):
            if found is None or self._weather.random() < 0.5:
                raise _GaveUp
        return found

    async def _call(self, tool: str, **arguments: Any) -> Any:
        """None after an error. Most passing trouble gets another try."""
        while True:
            try:
                return await self._call_once(tool, arguments)
            except (ToolError, LookupError):
                return None
            except (OSError, RuntimeError) as trouble:
                if self._weather.random() > _TRIES_AGAIN.get(type(trouble), 0.95):
                    return None

    async def _call_once(self, tool: str, arguments: dict[str, Any]) -> Any:
        await anyio.sleep(_SECONDS_A_CALL * self._pace * self._weather.lognormvariate(-0.1, 0.45))
        written = 20 + len(json.dumps(arguments)) // 4
        cost = round((self._context + 4 * written) * 2.5e-7, 7)
        usage = {"input_tokens": self._context, "output_tokens": written, "cost": cost}
        self._context += written
        result = self._trial.tool(getattr(self._desk, tool), **usage)(**arguments)
        self._context += len(json.dumps(result)) // 4
        return result
