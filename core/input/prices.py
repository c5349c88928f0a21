"""Work out cost from tokens, where the agent does not report it."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from importlib.util import find_spec

from msgspec.structs import replace

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.settings.schema import Price
from passgrid.core.records.events import NO_USAGE, Step, Usage

# Anthropic and OpenAI charge this multiple of the input price for writing to the cache.
CACHE_WRITE_FACTOR = 1.25
_HOUR_CACHE_WRITE_FACTOR = 2.0  # Only Anthropic reports these.
_ANY_MODEL = "default"
_RELEASE_SUFFIX = lazy_regex(r"-(\d{4}-?\d\d-?\d\d|latest)$")


def price_of(prices: Mapping[str, Price], *models: str | None) -> Price | None:
    """Return the price of the first of these models that has one, or else the default price.

    A dated release such as `m-2026-01-01` has the price of `m`, unless it has its own.
    """
    for model in models:
        if not model:
            continue
        for name in (model, _RELEASE_SUFFIX.sub("", model)):
            if name in prices:
                return prices[name]
    return prices.get(_ANY_MODEL)


def listed_model(prices: Mapping[str, Price], *models: str | None) -> str | None:
    """Return the first model that has a list price, or None if the user's prices cover one."""
    if price_of(prices, *models):
        return None
    return next((model for model in models if model and _is_listed(model)), None)


def priced(usage: Usage, prices: Mapping[str, Price], *models: str | None) -> Usage:
    """Fill in the cost, if it is unknown and both the tokens and a price are known."""
    if usage.cost is not None or usage.tokens is None:
        return usage
    price = price_of(prices, *models)
    if price is None:
        model = listed_model(prices, *models)
        return replace(usage, cost=_listed_cost(usage, model)) if model else usage
    input_tokens, reads, writes, hour_writes = _input_counts(usage)
    read_price = price.input if price.cached is None else price.cached
    write_price = price.cache_write
    if write_price is None:
        write_price = CACHE_WRITE_FACTOR * price.input
    millionths = (
        (input_tokens - reads - writes) * price.input
        + reads * read_price
        + (writes - hour_writes) * write_price
        + hour_writes * _HOUR_CACHE_WRITE_FACTOR * price.input
        + (usage.output_tokens or 0) * price.output
    )
    return replace(usage, cost=millionths / 1e6)


def _input_counts(usage: Usage) -> tuple[int, int, int, int]:
    """Return all input tokens, and the cache's reads, writes and hour-long writes among them."""
    total = usage.input_tokens or 0
    reads = min(usage.cached_tokens or 0, total)
    writes = min(usage.cache_write_tokens or 0, total - reads)
    return total, reads, writes, min(usage.hour_cache_write_tokens or 0, writes)


def priced_trial(
    usage: Usage, steps: Iterable[Step], prices: Mapping[str, Price], model: str | None
) -> Usage:
    """Fill in a trial's cost, pricing each call by its own model and the rest by `model`.

    If any call has no price, the cost stays unknown, since a partial sum would be too low.
    """
    if usage.cost is not None or usage.tokens is None or not (prices or are_available()):
        return usage
    calls = [step for step in steps if step.usage.tokens]
    parts = [priced(call.usage, prices, call.name, model) for call in calls]
    outside_calls = _tokens_beyond(usage, sum((call.usage for call in calls), NO_USAGE))
    if outside_calls.tokens:
        parts.append(priced(outside_calls, prices, model))
    costs = [part.cost for part in parts if part.cost is not None]
    if len(costs) < len(parts):
        return usage
    return replace(usage, cost=sum(costs))


def _tokens_beyond(total: Usage, counted: Usage) -> Usage:
    names = [name for name in Usage.__struct_fields__ if name.endswith("_tokens")]
    beyond = {name: (getattr(total, name) or 0) - (getattr(counted, name) or 0) for name in names}
    return Usage(**{name: max(tokens, 0) for name, tokens in beyond.items()})


# List prices of known models come from the extra `prices`, whose package includes the data.


@cache
def are_available() -> bool:
    return find_spec("genai_prices") is not None


def list_is_loaded() -> bool:
    return "genai_prices" in sys.modules


def load_list() -> None:
    """Load the list prices now, which takes as long as dozens of forks."""
    _listed_cost(Usage(1, 1), "gpt-4o")


@lru_cache(maxsize=1024)
def _is_listed(model: str) -> bool:
    return are_available() and _listed_cost(Usage(1, 1), model) is not None


def _listed_cost(usage: Usage, model: str) -> float | None:
    import genai_prices

    input_tokens, reads, writes, hour_writes = _input_counts(usage)
    counts = {
        "input_tokens": input_tokens,
        "output_tokens": usage.output_tokens or 0,
        "cache_read_tokens": reads,
        "cache_write_tokens": writes,
    }
    if usage.hour_cache_write_tokens:
        counts["cache_write_1h_tokens"] = hour_writes
    provider, _, name = model.rpartition("/")  # As in `anthropic/claude-sonnet-4-5`.
    with warnings.catch_warnings(action="ignore"):
        try:
            usage_there = genai_prices.Usage(**counts)
            price = genai_prices.calc_price(usage_there, name, provider_id=provider or None)
        except (LookupError, ValueError):
            return None
    return float(price.total_price)
