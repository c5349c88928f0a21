"""120 support tickets, each with the database it starts from and the changes it should end in."""

from __future__ import annotations

import random
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from passgrid.core.demo.desk import LATE_CREDIT, Desk, changes_in
from passgrid.core.running.trial.log import Result, Trial
from passgrid.core.vocabulary.events import Task

SYSTEM_PROMPT = (
    "You work a shop's support desk. Deal with every request in the ticket by calling tools, and "
    "follow the policies. Then close the ticket, and answer the customer in one sentence."
)
WORDING = {
    "refund": "The {product} in order {order} arrived broken, please refund it.",
    "cancel": "Please cancel order {order}.",
    "address": "Send order {order} to {address} instead.",
    "exchange": "I need the {product} in order {order} in size {size}.",
    "late": "Order {order} came a week late.",
    "email": "My new email address is {email} from now on.",
}
# Tool calls that a request needs, besides finding the customer and closing the ticket.
_CALLS = {"refund": 3, "cancel": 3, "address": 2, "exchange": 3, "late": 3, "email": 1}
_PRODUCTS = ("jacket", "boots", "helmet", "backpack", "gloves", "wetsuit", "harness", "fleece")
_STREETS = ("Alder Way", "Birch Lane", "Cedar Road", "Dock Street", "Elm Close", "Fern Hill")
SIZES = ("S", "M", "L", "XL")
_REQUEST_COUNTS = (1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 6, 8, 10)
_TICKETS = 120


@dataclass
class _Ticket:
    number: int
    chance: random.Random
    tables: dict[str, list[list[Any]]] = field(default_factory=dict)
    sentences: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    calls: int = 2

    def add(self, table: str, *row: object) -> None:
        self.tables.setdefault(table, []).append(list(row))

    def address(self) -> str:
        return f"{self.chance.randint(2, 98)} {self.chance.choice(_STREETS)}"

    def request(self, kind: str) -> None:
        chance, customer = self.chance, f"C{self.number}"
        order = f"A{self.number}{len(self.sentences)}"
        status = {"cancel": chance.choice(("pending", "pending", "shipped")), "address": "pending"}
        discount = chance.choice((0, 10, 15, 25))
        self.add("orders", order, customer, status.get(kind, "delivered"), self.address(), discount)
        items = [
            (f"{order}-{place}", order, product, chance.choice(SIZES), chance.randint(9, 60) * 4.0)
            for place, product in enumerate(chance.sample(_PRODUCTS, 3), 1)
        ]
        for item in items:
            self.add("items", *item)
        item_id, _, product, old_size, price = chance.choice(items)
        size = chance.choice([other for other in SIZES if other != old_size])
        address, email = f"1{self.address()}", f"new{self.number}@example.com"
        change = {
            "refund": f"refund of {price * (100 - discount) / 100:.2f} for {item_id}",
            "cancel": f"{order} cancelled" if status["cancel"] == "pending" else None,
            "address": f"{order} going to {address}",
            "exchange": f"{item_id} in size {size}",
            "late": f"credit of {LATE_CREDIT:.2f} for {customer}",
            "email": f"{customer} at {email}",
        }[kind]
        self.changes += [change] if change else []
        self.calls += _CALLS[kind] - (change is None)
        values = {"order": order, "product": product, "size": size, "address": address}
        self.sentences.append(WORDING[kind].format(**values, email=email))


@cache
def _suite() -> dict[str, tuple[Task, dict[str, list[list[Any]]]]]:
    suite = {}
    named: Counter[str] = Counter()
    for index in range(_TICKETS):
        ticket = _Ticket(100 + index, chance := random.Random(index))
        kinds = [list(WORDING)[index % len(WORDING)]]
        wanted = _REQUEST_COUNTS[index * 7 // len(WORDING) % len(_REQUEST_COUNTS)]
        kinds += chance.choices(list(WORDING)[:5], k=wanted - 1)
        email = f"customer{ticket.number}@example.com"
        ticket.add("customers", f"C{ticket.number}", email)
        ticket.add("tickets", f"T{ticket.number}", "open")
        for product in _PRODUCTS:
            for size in SIZES:
                ticket.add("stock", product, size, chance.randint(1, 9))
        for kind in kinds:
            if ticket.calls + _CALLS[kind] <= 30:
                ticket.request(kind)
        requests = len(ticket.sentences)
        name = (
            kinds[0] if requests == 1 else f"{kinds[0]}-{kinds[1] if requests == 2 else 'bundle'}"
        )
        named[name] += 1
        task = Task(
            f"{name}-{named[name]}",
            "\n".join([f"Ticket T{ticket.number} from {email}", *ticket.sentences]),
            "\n".join(sorted([*ticket.changes, f"T{ticket.number} closed"])),
            {"kind": kinds[0], "steps": ticket.calls, "tags": sorted(set(kinds[:requests]))},
        )
        suite[task.id] = (task, ticket.tables)
    return suite


def tasks() -> list[Task]:
    return [task for task, _ in _suite().values()]


class TicketDesk(Desk):
    """A fresh database for the trial's ticket, in its scratch folder."""

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial.dir, _suite()[trial.id][1])


def grade(expected: str, trial: Trial) -> Result:
    """Judges the database alone. What the agent says it did counts for nothing."""
    found, wanted = Counter(changes_in(trial.dir)), Counter(expected.splitlines())
    if found == wanted:
        return Result(passed=True)
    faults = {"unwanted": found - wanted, "missing": wanted - found}
    reason = "; ".join(f"{how}: {', '.join(facts)}" for how, facts in faults.items() if facts)
    score = (found & wanted).total() / (found | wanted).total()
    return Result(passed=False, reason=reason, mode="wrong final state", score=score)
