"""Ask the model that writes drafts, and read the JSON in its replies."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import anyio
from msgspec.structs import replace

from passgrid.core.base.text import count
from passgrid.core.base.units import money
from passgrid.core.input.chat.messages import Reply, after_thinking
from passgrid.core.input.prices import priced
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.answers import bracketed_spans
from passgrid.core.records.events import DEFAULT_CONDITION, NO_USAGE, Task, Usage
from passgrid.core.records.values import structure_in
from passgrid.core.running.context.clock import StallWatch, TrialClock
from passgrid.core.running.context.log import TrialLog
from passgrid.core.running.providers.access import Network, ProviderAccess
from passgrid.core.running.providers.client import ModelClient
from passgrid.core.running.providers.errors import ProviderError
from passgrid.core.running.providers.replies import shortfall_of

_BYTES_A_TOKEN = 4
_REQUESTS_AT_ONCE = 4
_MOST_NESTING = 3  # A task may be in a list, in an object.


class Prompt(NamedTuple):
    system: str
    text: str


class Said(NamedTuple):
    text: str
    shortfall: str  # This says why the reply is not whole, if it is not.


def blank_log() -> TrialLog:
    """Return a log for providers and toolboxes, which otherwise work inside a trial."""
    return TrialLog(Task("draft"), 1, DEFAULT_CONDITION, 0)


class Author:
    """The author is the model that writes tasks or rewordings."""

    def __init__(self, settings: Settings, usual_limit: int, say: Callable[[str], None]) -> None:
        """`usual_limit` caps each reply's tokens unless the user has, so the cost has a bound."""
        self._limit = settings.agent.max_output_tokens or usual_limit
        agent = replace(settings.agent, max_output_tokens=self._limit)
        self._client = ModelClient(agent, agent.env, "--base-url")
        self._settings = settings
        self._say = say
        self._usage = NO_USAGE
        self.model = agent.model or ""
        self.secrets = Secrets.of(settings)
        self.failure = ""  # This says why the requests ended early, if they did.

    def ask(self, prompts: list[Prompt], schema: dict[str, Any]) -> list[Said | None]:
        """State the cost, and ask. After a request has failed, the rest get None."""
        prompts = [Prompt(*map(self.secrets.mask, prompt)) for prompt in prompts]
        self._say(self._estimate(prompts))
        replies: list[Said | None] = [None] * len(prompts)
        if self._settings.dry_run:
            return replies
        anyio.run(self._ask_all, prompts, schema, replies)
        if self._usage.tokens:
            cost = "" if self._usage.cost is None else f", which cost {money(self._usage.cost)}"
            self._say(f"Used {count(self._usage.tokens, 'token')}{cost}.")
        return replies

    def _estimate(self, prompts: list[Prompt]) -> str:
        sent = sum(len("".join(prompt).encode()) for prompt in prompts) // _BYTES_A_TOKEN
        most = self._limit * len(prompts)
        cost = priced(Usage(sent, most), self._settings.prices, self.model).cost
        dollars = "It has no known price." if cost is None else f"That is up to {money(cost)}."
        return (
            f"Cost: {count(len(prompts), 'request')} to {self.model} at "
            f"{self._client.url.netloc.decode()}, with about {sent:,} tokens in and at most "
            f"{most:,} out. {dollars}"
        )

    async def _ask_all(
        self, prompts: list[Prompt], schema: dict[str, Any], replies: list[Said | None]
    ) -> None:
        network = Network(self._settings)
        waiting = enumerate(prompts)

        async def work() -> None:
            for index, prompt in waiting:
                if not self.failure:
                    replies[index] = await self._ask_once(network, prompt, schema)

        try:
            async with anyio.create_task_group() as group:
                for _ in range(_REQUESTS_AT_ONCE):
                    group.start_soon(work)
        finally:
            await network.close()

    async def _ask_once(
        self, network: Network, prompt: Prompt, schema: dict[str, Any]
    ) -> Said | None:
        log = blank_log()
        clock = TrialClock(log, self._settings, StallWatch())
        access = ProviderAccess(network, log, clock, emit=lambda update: None)
        messages = [{"role": "user", "content": prompt.text}]
        try:
            reply = await self._client.ask(
                access, prompt.system, messages, log.seed, schema=schema, record=self._record
            )
        except ProviderError as error:
            remedy = f" Check {error.to_check}." if error.to_check else ""
            self.failure = self.secrets.mask(f"A request failed: {str(error).rstrip('.')}.{remedy}")
            return None
        text = self.secrets.mask(after_thinking(reply.message.text))
        return Said(text, str(shortfall_of(reply) or ""))

    def _record(self, reply: Reply) -> None:
        self._usage += priced(reply.usage, self._settings.prices, reply.model, self.model)


def records_in(reply: str, keys: set[str], depth: int = 0) -> Iterator[dict[str, Any]]:
    """Yield the JSON objects that have any of the keys, however the reply wraps them."""
    for start, end in bracketed_spans(reply):
        value = structure_in(reply[start:end])
        if not isinstance(value, str):
            yield from _records_among(value, keys, depth)
        elif depth < _MOST_NESTING:  # A list that is cut off or malformed still has whole items.
            yield from records_in(value[1:], keys, depth + 1)


def _records_among(value: object, keys: set[str], depth: int) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and not keys.isdisjoint(value):
        yield value
    elif isinstance(value, dict | list) and depth < _MOST_NESTING:
        for member in value.values() if isinstance(value, dict) else value:
            yield from _records_among(member, keys, depth + 1)
