"""Provide the support desk's tools, on one SQLite database for each trial."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

SCHEMA = """
CREATE TABLE customers (id TEXT PRIMARY KEY, email TEXT);
CREATE TABLE orders (id TEXT PRIMARY KEY, customer TEXT, status TEXT, address TEXT, discount INT);
CREATE TABLE items (id TEXT PRIMARY KEY, order_id TEXT, product TEXT, size TEXT, price REAL);
CREATE TABLE stock (product TEXT, size TEXT, units INT);
CREATE TABLE refunds (item TEXT, amount REAL);
CREATE TABLE credits (customer TEXT, amount REAL);
CREATE TABLE tickets (id TEXT PRIMARY KEY, status TEXT);
"""
LATE_CREDIT = 10.0
POLICIES = {
    "refund": "Refund what was paid: the price less the order's discount, in percent.",
    "cancel": "Only a pending order can be cancelled. Leave a shipped one as it is.",
    "late": f"A late order earns {LATE_CREDIT:g} in store credit.",
}
# This query gives the database's state as sentences, so that two states compare as sets.
_FACTS = """
SELECT printf('refund of %.2f for %s', amount, item) FROM refunds
UNION ALL SELECT printf('credit of %.2f for %s', amount, customer) FROM credits
UNION ALL SELECT printf('%s %s', id, status) FROM orders
UNION ALL SELECT printf('%s going to %s', id, address) FROM orders
UNION ALL SELECT printf('%s in size %s', id, size) FROM items
UNION ALL SELECT printf('%s at %s', id, email) FROM customers
UNION ALL SELECT printf('%s %s', id, status) FROM tickets
"""


def changes_in(folder: Path) -> list[str]:
    """Return everything that is true now and was not when the ticket came in."""
    with closing(sqlite3.connect(folder / "desk.db")) as db:
        at_opening = {fact for (fact,) in db.execute("SELECT * FROM opening")}
        return sorted(fact for (fact,) in db.execute(_FACTS) if fact not in at_opening)


class ToolError(Exception):
    """The desk refuses a call."""


class Desk:
    """A desk's public methods are the tools, and a model reads their docstrings as descriptions."""

    def __init__(self, folder: Path, tables: Mapping[str, list[list[Any]]]) -> None:
        self._db = sqlite3.connect(
            folder / "desk.db", isolation_level=None, check_same_thread=False
        )
        self._db.row_factory = sqlite3.Row
        self._db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY;")
        self._db.executescript(f"BEGIN; {SCHEMA}")
        for table, rows in tables.items():
            for row in rows:
                placeholders = ",".join(["?"] * len(row))
                self._db.execute(f"INSERT INTO {table} VALUES ({placeholders})", row)
        self._db.execute(f"CREATE TABLE opening AS {_FACTS}")
        self._db.execute("COMMIT")

    def close(self) -> None:
        self._db.close()

    def find_customer(self, email: str) -> dict[str, Any]:
        """Look up a customer by email address."""
        return self._require_row("customers", "email", email)

    def list_orders(self, customer_id: str) -> list[dict[str, Any]]:
        """List a customer's orders."""
        return self._rows("SELECT id, status FROM orders WHERE customer = ?", customer_id)

    def get_order(self, order_id: str) -> dict[str, Any]:
        """Show an order with its items."""
        items = self._rows(
            "SELECT id, product, size, price FROM items WHERE order_id = ?", order_id
        )
        return {**self._require_row("orders", "id", order_id), "items": items}

    def get_policy(self, topic: str) -> str:
        """Read the policy on refund, cancel or late."""
        if topic not in POLICIES:
            raise ToolError(f"no policy '{topic}'; there are {', '.join(POLICIES)}")
        return POLICIES[topic]

    def check_stock(self, product: str, size: str) -> dict[str, Any]:
        """Count the units of a product in a size."""
        rows = self._rows("SELECT units FROM stock WHERE product = ? AND size = ?", product, size)
        return rows[0] if rows else {"units": 0}

    def refund(self, item_id: str, amount: float) -> str:
        """Pay money back for one item."""
        if not 0 < float(amount) <= self._require_row("items", "id", item_id)["price"]:
            raise ToolError("the amount must be above 0 and at most the item's price")
        return self._change("INSERT INTO refunds VALUES (?, ?)", item_id, float(amount))

    def cancel_order(self, order_id: str) -> str:
        """Cancel an order."""
        self._require_row("orders", "id", order_id)
        return self._change("UPDATE orders SET status = 'cancelled' WHERE id = ?", order_id)

    def change_address(self, order_id: str, address: str) -> str:
        """Send a pending order somewhere else."""
        if self._require_row("orders", "id", order_id)["status"] != "pending":
            raise ToolError(f"{order_id} is no longer pending")
        return self._change("UPDATE orders SET address = ? WHERE id = ?", address, order_id)

    def exchange(self, item_id: str, size: str) -> str:
        """Swap an item for another size."""
        item = self._require_row("items", "id", item_id)
        if self.check_stock(item["product"], size)["units"] == 0:
            raise ToolError(f"size {size} is out of stock")
        return self._change("UPDATE items SET size = ? WHERE id = ?", size, item_id)

    def add_credit(self, customer_id: str, amount: float) -> str:
        """Give a customer store credit."""
        self._require_row("customers", "id", customer_id)
        return self._change("INSERT INTO credits VALUES (?, ?)", customer_id, float(amount))

    def update_email(self, customer_id: str, email: str) -> str:
        """Change a customer's email address."""
        self._require_row("customers", "id", customer_id)
        return self._change("UPDATE customers SET email = ? WHERE id = ?", email, customer_id)

    def close_ticket(self, ticket_id: str) -> str:
        """Close the ticket once every request in it is dealt with."""
        self._require_row("tickets", "id", ticket_id)
        return self._change("UPDATE tickets SET status = 'closed' WHERE id = ?", ticket_id)

    def escalate(self, ticket_id: str) -> str:
        """Hand the ticket to a person."""
        self._require_row("tickets", "id", ticket_id)
        return self._change("UPDATE tickets SET status = 'escalated' WHERE id = ?", ticket_id)

    def _rows(self, query: str, *values: object) -> list[dict[str, Any]]:
        return [dict(row) for row in self._db.execute(query, values)]

    def _require_row(self, table: str, column: str, value: str) -> dict[str, Any]:
        """Return the row with this value, or refuse the call if there is none."""
        rows = self._rows(f"SELECT * FROM {table} WHERE {column} = ?", value)
        if not rows:
            noun = table.removesuffix("s")
            raise ToolError(f"no {noun} '{value}'")
        return rows[0]

    def _change(self, statement: str, *values: object) -> str:
        self._db.execute(statement, values)
        return "ok"
