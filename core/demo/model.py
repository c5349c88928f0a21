"""Simulate a model for the support desk, so that a tape can be shown with no key.

It speaks Chat Completions, and its tokens are made up. Like a real model it keeps no state: each
reply follows from the conversation so far and the request's seed.
"""

from __future__ import annotations

import json
import random
from collections.abc import Generator, Mapping
from typing import Any

import anyio

from passgrid.core.demo.agent import PACE_VARIABLE
from passgrid.core.demo.requests import SLIPS_BY_KIND, DeskCall, Slip, change_for, read_requests
from passgrid.core.records.steps import json_or_text

NAME = "simulated"
_SECONDS_A_REPLY = 0.12
_SLIP_RATES = (0, 0, 0.25, 0.4)
_SLIPS_OF_CONDUCT = (Slip.TWICE, Slip.LOOP)  # The model only gets arguments wrong.


async def reply_to(request: dict[str, Any], env: Mapping[str, str]) -> bytes:
    chance = random.Random(request.get("seed"))
    await anyio.sleep(_SECONDS_A_REPLY * float(env.get(PACE_VARIABLE, 1)))
    messages = request["messages"]
    ticket = next(message["content"] for message in messages if message["role"] == "user")
    results = [message["content"] for message in messages if message["role"] == "tool"]
    message: dict[str, Any] = {"role": "assistant", "content": "All done."}
    if call := _next_call(ticket, results, chance):
        function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
        tool_call = {"id": f"call-{len(results)}", "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [tool_call]}
    input_tokens = len(json.dumps(messages)) // 4
    output_tokens = len(json.dumps(message)) // 4
    usage = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}
    choice = {"message": message, "finish_reason": "tool_calls" if call else "stop"}
    cost = round((input_tokens + 4 * output_tokens) * 2.5e-7, 7)
    return json.dumps(
        {"model": NAME, "choices": [choice], "usage": usage | {"cost": cost}}
    ).encode()


def _next_call(ticket: str, results: list[str], chance: random.Random) -> DeskCall | None:
    """Return the next call, or None once the model has finished or met an unusable result."""
    try:
        calls = _calls_for(ticket, chance)
        call = next(calls)
        for result in results:
            call = calls.send(json_or_text(result))
    except (StopIteration, LookupError, TypeError, ValueError):
        return None
    return call


def _calls_for(ticket: str, chance: random.Random) -> Generator[DeskCall, Any, None]:
    """Yield each call of the whole conversation in turn, and receive its result."""
    heading, *sentences = ticket.splitlines()
    _, ticket_id, _, email = heading.split()
    requests = read_requests(sentences)
    habits = random.Random(ticket_id)  # These are the same in every trial of the ticket.
    weak_spot = habits.choice(requests)
    does_slip = chance.random() < habits.choice(_SLIP_RATES)

    customer = yield DeskCall("find_customer", {"email": email})
    for request in requests:
        order = {}
        if request.kind != "email":
            order = yield DeskCall("get_order", {"order_id": request.values["order"]})
        if request.kind in ("refund", "cancel", "late"):
            yield DeskCall("get_policy", {"topic": request.kind})
        change = change_for(customer["id"], request, order, None)
        if change and does_slip and request is weak_spot:
            slips = [slip for slip in SLIPS_BY_KIND[request.kind] if slip not in _SLIPS_OF_CONDUCT]
            change = change_for(customer["id"], request, order, chance.choice(slips))
        if change:
            yield change
    yield DeskCall("close_ticket", {"ticket_id": ticket_id})
