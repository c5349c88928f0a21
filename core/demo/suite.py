"""Make 120 support tickets, each with its starting database and its expected changes.

Each ticket is drawn from a fixed seed. Adding or reordering a draw changes the suite, so that new
campaigns no longer compare with recorded ones.
"""

from __future__ import annotations

import random
from collections import Counter
from functools import cache
from typing import Any, NamedTuple

from passgrid.core.demo.desk import LATE_CREDIT, Desk, changes_in
from passgrid.core.records.events import Task
from passgrid.core.running.context.trial import Result, Trial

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
# A request needs this many tool calls, besides finding the customer and closing the ticket.
_CALLS = {"refund": 3, "cancel": 3, "address": 2, "exchange": 3, "late": 3, "email": 1}
_PRODUCTS = ("jacket", "boots", "helmet", "backpack", "gloves", "wetsuit", "harness", "fleece")
_STREETS = ("Alder Way", "Birch Lane", "Cedar Road", "Dock Street", "Elm Close", "Fern Hill")
SIZES = ("S", "M", "L", "XL")
_REQUEST_COUNTS = (1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 6, 8, 10)
_TICKETS = 120
_MOST_CALLS = 30

_Tables = dict[str, list[list[Any]]]  # This maps each table to its rows.


class _Item(NamedTuple):
    """An item is a row of the table `items`."""

    id: str
    order_id: str
    product: str
    size: str
    price: float


class _Ticket:
    def __init__(self, index: int) -> None:
        number = 100 + index
        self._number = number
        self._random = random.Random(index)
        self._id = f"T{number}"
        self._customer = f"C{number}"
        self._email = f"customer{number}@example.com"
        self._kinds: list[str] = []
        self._sentences: list[str] = []
        self._expected_changes = [f"{self._id} closed"]
        self._calls = 2  # These find the customer and close the ticket.
        self.tables: _Tables = {}

        kinds = self._draw_kinds(index)
        self._add_row("customers", self._customer, self._email)
        self._add_row("tickets", self._id, "open")
        for product in _PRODUCTS:
            for size in SIZES:
                self._add_row("stock", product, size, self._random.randint(1, 9))
        for kind in kinds:
            if self._calls + _CALLS[kind] <= _MOST_CALLS:
                self._add_request(kind)

    @property
    def name(self) -> str:
        """Return a name such as "refund", "refund-late", or for longer tickets "refund-bundle"."""
        if len(self._kinds) > 2:
            return f"{self._kinds[0]}-bundle"
        return "-".join(self._kinds)

    def as_task(self, task_id: str) -> Task:
        heading = f"Ticket {self._id} from {self._email}"
        return Task(
            id=task_id,
            input="\n".join([heading, *self._sentences]),
            expected="\n".join(sorted(self._expected_changes)),
            fields={"kind": self._kinds[0], "steps": self._calls, "tags": sorted(set(self._kinds))},
        )

    def _draw_kinds(self, index: int) -> list[str]:
        kinds = list(WORDING)
        first = kinds[index % len(kinds)]
        # The stride of 7 spreads the lengths over the kinds.
        request_count = _REQUEST_COUNTS[index * 7 // len(kinds) % len(_REQUEST_COUNTS)]
        kinds.remove("email")  # A ticket changes the email address at most once.
        return [first, *self._random.choices(kinds, k=request_count - 1)]

    def _add_request(self, kind: str) -> None:
        """Add an order and a request about it. Every kind makes the same draws."""
        order = f"A{self._number}{len(self._kinds)}"
        status_if_cancelling = self._random.choice(("pending", "pending", "shipped"))
        status = {"cancel": status_if_cancelling, "address": "pending"}.get(kind, "delivered")
        discount = self._random.choice((0, 10, 15, 25))
        self._add_row("orders", order, self._customer, status, self._draw_address(), discount)
        item = self._random.choice(self._add_items(order))
        new_size = self._random.choice([size for size in SIZES if size != item.size])
        new_address = f"1{self._draw_address()}"
        new_email = f"new{self._number}@example.com"

        self._kinds.append(kind)
        self._sentences.append(
            WORDING[kind].format(
                order=order,
                product=item.product,
                size=new_size,
                address=new_address,
                email=new_email,
            )
        )
        if status == "shipped":
            # The policy forbids cancelling it, so the right response only looks things up.
            self._calls += _CALLS[kind] - 1
            return
        changes = {
            "refund": f"refund of {item.price * (100 - discount) / 100:.2f} for {item.id}",
            "cancel": f"{order} cancelled",
            "address": f"{order} going to {new_address}",
            "exchange": f"{item.id} in size {new_size}",
            "late": f"credit of {LATE_CREDIT:.2f} for {self._customer}",
            "email": f"{self._customer} at {new_email}",
        }
        self._expected_changes.append(changes[kind])
        self._calls += _CALLS[kind]

    def _add_items(self, order: str) -> list[_Item]:
        items = []
        for number, product in enumerate(self._random.sample(_PRODUCTS, 3), 1):
            size = self._random.choice(SIZES)
            price = self._random.randint(9, 60) * 4.0
            item = _Item(f"{order}-{number}", order, product, size, price)
            self._add_row("items", *item)
            items.append(item)
        return items

    def _draw_address(self) -> str:
        return f"{self._random.randint(2, 98)} {self._random.choice(_STREETS)}"

    def _add_row(self, table: str, *row: object) -> None:
        self.tables.setdefault(table, []).append(list(row))


@cache
def _tickets() -> dict[str, _Ticket]:
    """Return every ticket, by its task's id."""
    tickets = {}
    name_counts: Counter[str] = Counter()
    for index in range(_TICKETS):
        ticket = _Ticket(index)
        name_counts[ticket.name] += 1
        tickets[f"{ticket.name}-{name_counts[ticket.name]}"] = ticket
    return tickets


def tasks() -> list[Task]:
    return [ticket.as_task(task_id) for task_id, ticket in _tickets().items()]


class TicketDesk(Desk):
    """This desk has a fresh database for the trial's ticket, in its scratch folder."""

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial.dir, _tickets()[trial.id].tables)


def grade(expected: str, trial: Trial) -> Result:
    """Judge the database alone. What the agent says that it did counts for nothing."""
    actual = Counter(changes_in(trial.dir))
    wanted = Counter(expected.splitlines())
    if actual == wanted:
        return Result(passed=True)
    problems = []
    if unwanted := actual - wanted:
        problems.append(f"unwanted: {', '.join(unwanted)}")
    if missing := wanted - actual:
        problems.append(f"missing: {', '.join(missing)}")
    overlap = (actual & wanted).total() / (actual | wanted).total()
    return Result(passed=False, reason="; ".join(problems), mode="wrong final state", score=overlap)
