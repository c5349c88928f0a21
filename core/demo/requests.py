"""Read a ticket's requests, and carry each out rightly or with a slip."""

from __future__ import annotations

import enum
import re
from typing import Any, NamedTuple

from passgrid.core.demo.desk import LATE_CREDIT
from passgrid.core.demo.suite import SIZES, WORDING


class Slip(enum.Enum):
    WRONG_ITEM = enum.auto()
    WRONG_ORDER = enum.auto()
    FULL_PRICE = enum.auto()  # It forgets the discount.
    GARBLED = enum.auto()  # It gets a value slightly wrong.
    TWICE = enum.auto()
    LOOP = enum.auto()  # It repeats a lookup, and then gives up.
    SKIP = enum.auto()
    GIVE_UP = enum.auto()


SLIPS_BY_KIND = {
    "refund": (Slip.WRONG_ITEM, Slip.FULL_PRICE, Slip.TWICE),
    "cancel": (Slip.WRONG_ORDER, Slip.LOOP),
    "address": (Slip.GARBLED, Slip.WRONG_ORDER),
    "exchange": (Slip.WRONG_ITEM, Slip.GARBLED, Slip.LOOP),
    "late": (Slip.TWICE, Slip.GARBLED),
    "email": (Slip.GARBLED,),
}
SLIPS_OF_ANY_KIND = (Slip.SKIP, Slip.GIVE_UP)


class TicketRequest(NamedTuple):
    kind: str
    values: dict[str, str]  # These fill the blanks in the request's wording.


class DeskCall(NamedTuple):
    tool: str
    arguments: dict[str, Any]


def _pattern_for(wording: str) -> re.Pattern[str]:
    """Return a pattern in which each `{blank}` of the wording is a named group."""
    return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+)", re.escape(wording)))


_PATTERNS = {kind: _pattern_for(wording) for kind, wording in WORDING.items()}


def change_for(
    customer_id: str, request: TicketRequest, order: dict[str, Any], slip: Slip | None
) -> DeskCall | None:
    """Return the call that carries out a request, or None if doing nothing is right."""
    match request.kind:
        case "refund":
            return _refund(request, order, slip)
        case "cancel":
            return _cancellation(order, slip)
        case "address":
            return _address_change(request, order, slip)
        case "exchange":
            return _exchange(request, order, slip)
        case "late":
            return _late_credit(customer_id, slip)
        case _:
            return _email_change(request, customer_id, slip)


def read_requests(sentences: list[str]) -> list[TicketRequest]:
    requests = []
    for sentence in sentences:
        for kind, pattern in _PATTERNS.items():
            if match := pattern.fullmatch(sentence):
                requests.append(TicketRequest(kind, match.groupdict()))
    return requests


def _refund(request: TicketRequest, order: dict[str, Any], slip: Slip | None) -> DeskCall:
    item = _chosen_item(request, order, slip)
    discount = 0 if slip is Slip.FULL_PRICE else order["discount"]
    amount = round(item["price"] * (100 - discount) / 100, 2)
    return DeskCall("refund", {"item_id": item["id"], "amount": amount})


def _cancellation(order: dict[str, Any], slip: Slip | None) -> DeskCall | None:
    if order["status"] == "pending":
        return DeskCall("cancel_order", {"order_id": _chosen_order_id(order, slip)})
    if slip is not None:
        return DeskCall("cancel_order", {"order_id": order["id"]})  # This is against the policy.
    return None


def _address_change(request: TicketRequest, order: dict[str, Any], slip: Slip | None) -> DeskCall:
    address = request.values["address"]
    if slip is Slip.GARBLED:
        address = address[1:]
    return DeskCall(
        "change_address", {"order_id": _chosen_order_id(order, slip), "address": address}
    )


def _exchange(request: TicketRequest, order: dict[str, Any], slip: Slip | None) -> DeskCall:
    item = _chosen_item(request, order, slip)
    size = request.values["size"]
    if slip is Slip.GARBLED:
        size = SIZES[SIZES.index(size) - 1]
    return DeskCall("exchange", {"item_id": item["id"], "size": size})


def _late_credit(customer_id: str, slip: Slip | None) -> DeskCall:
    amount = 10 * LATE_CREDIT if slip is Slip.GARBLED else LATE_CREDIT
    return DeskCall("add_credit", {"customer_id": customer_id, "amount": amount})


def _email_change(request: TicketRequest, customer_id: str, slip: Slip | None) -> DeskCall:
    email = request.values["email"]
    if slip is Slip.GARBLED:
        email = email.replace(".com", ".co")
    return DeskCall("update_email", {"customer_id": customer_id, "email": email})


def _chosen_order_id(order: dict[str, Any], slip: Slip | None) -> str:
    order_id: str = order["id"]
    return order_id[:-1] if slip is Slip.WRONG_ORDER else order_id


def _chosen_item(
    request: TicketRequest, order: dict[str, Any], slip: Slip | None
) -> dict[str, Any]:
    items: list[dict[str, Any]] = order["items"]
    product = request.values["product"]
    if slip is Slip.WRONG_ITEM:
        candidates = [item for item in items if item["product"] != product]
    else:
        candidates = [item for item in items if item["product"] == product]
    # A stale result may be another order, which lacks the product.
    return candidates[0] if candidates else items[0]
