"""Send a request from inside a trial, through rate limits and outages."""

from __future__ import annotations

import json
import os
import random
import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, TypeVar

import httpx

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.units import duration
from passgrid.core.input.secrets import VARIABLE
from passgrid.core.records.events import Step, StepKind
from passgrid.core.running.providers import errors
from passgrid.core.running.providers.access import ProviderAccess
from passgrid.core.running.providers.errors import LONGEST_WAIT_SECONDS, ErrorKind, ProviderError
from passgrid.core.running.providers.transport import TRANSPORT_ERRORS

MOST_REPLY_BYTES = 32 * 2**20
FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 8.0
_MOST_TRIES = {ErrorKind.RATE_LIMIT: 10, ErrorKind.OUTAGE: 4}
Parsed = TypeVar("Parsed")


def expand_headers(headers: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    """Fill in each `$NAME` from the environment, so that a key is never written down."""

    def value_of(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        value = env.get(name) or os.environ.get(name)
        if not value:
            raise PassgridError(f"a header needs ${name}, which is not set", f"Export {name}.")
        return value.strip()

    expanded = {name.lower(): VARIABLE.sub(value_of, value) for name, value in headers.items()}
    for name, value in expanded.items():
        if not (value.isascii() and value.isprintable() and re.fullmatch(r"[a-z0-9_.-]+", name)):
            raise PassgridError(
                f"the header {name} holds a line break or a character that is not ASCII",
                "Check it, and any variable in it, for stray characters.",
            )
    return expanded


def parse_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise errors.malformed(f"it is not JSON: {body[:80].decode(errors='replace')}…") from None


async def send(
    access: ProviderAccess,
    url: httpx.URL,
    headers: Mapping[str, str],
    payload: Any,
    parse: Callable[[bytes], Parsed],
    *,
    repeatable: bool,
    method: str = "POST",
    is_paced: bool = True,
    to_the_agent: bool = False,
) -> Parsed:
    """Send a request and parse its reply. Raise `ProviderError` once trying again is no use.

    Unless it is `repeatable`, a request goes again only if it certainly had no effect.
    `to_the_agent` says that the other end is the agent's own endpoint, and not a provider.
    """
    body = None
    if payload is not None:
        body = json.dumps(payload).encode()
        headers = {"content-type": "application/json", **headers}
    waited = 0.0
    tries = 0
    while True:
        tries += 1
        if is_paced:
            await access.wait_for_the_pace()
        try:
            with nullcontext() if to_the_agent else access.silence.waiting_for("the provider"):
                received = await _once(access, method, url, headers, body)
            reply = parse(received)
        except ProviderError as error:
            error.is_from_the_agent = to_the_agent
            access.error = error
            # To send the task again after the agent's own failure would be a second attempt.
            may_repeat = repeatable and not (to_the_agent and method == "POST" and error.status)
            if not _may_try_again(error, may_repeat, tries, waited):
                record_provider_error(access, error, str(error))
                raise
            pause = _pause_after(error, tries)
            record_provider_error(access, error, f"{error}; trying again in {duration(pause)}")
            waited += pause
            await access.clock.sleep_for_free(pause)
        else:
            access.error = None
            return reply


def record_provider_error(access: ProviderAccess, error: ProviderError, text: str) -> None:
    """Add the error to the trial's steps, and slow the campaign down if it is a rate limit."""
    log = access.log
    log.add(Step(StepKind.PROVIDER, error.kind.value, error=text, at=round(log.elapsed, 3)))
    if error.kind is ErrorKind.RATE_LIMIT:
        access.rate_limited()


def _may_try_again(error: ProviderError, repeatable: bool, tries: int, waited: float) -> bool:
    if not error.worth_retrying or not (repeatable or error.unprocessed):
        return False
    if tries >= _MOST_TRIES.get(error.kind, 2):
        return False
    return waited + (error.wait or 0) <= LONGEST_WAIT_SECONDS


def _pause_after(error: ProviderError, tries: int) -> float:
    backoff = min(FIRST_PAUSE_SECONDS * 2.0 ** (tries - 1), _LONGEST_PAUSE_SECONDS)
    # The jitter keeps trials that were refused together from returning together.
    if error.wait:
        return error.wait + backoff * random.random() / 4
    return backoff * random.uniform(0.5, 1)


async def _once(
    access: ProviderAccess,
    method: str,
    url: httpx.URL,
    headers: Mapping[str, str],
    body: bytes | None,
) -> bytes:
    received = bytearray()
    try:
        async with access.network.connections.stream(method, url, headers, body) as response:
            async for chunk in response.aiter_bytes():
                access.silence.heard()
                received += chunk
                if len(received) > MOST_REPLY_BYTES:
                    why = f"it is over {MOST_REPLY_BYTES >> 20} MB"
                    raise errors.malformed(why, worth_retrying=False)
    except TRANSPORT_ERRORS as error:
        raise errors.from_transport(error, url.netloc.decode()) from None
    if not response.is_success:
        raise errors.from_reply(response.status_code, response.headers, bytes(received))
    return bytes(received)
