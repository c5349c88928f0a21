"""Cost from tokens, where the agent does not report it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from passgrid.core.input.settings.schema import Price
from passgrid.core.vocabulary.events import NO_USAGE, Step, Usage

ANY_MODEL = "default"


def price_of(prices: Mapping[str, Price], *models: str | None) -> Price | None:
    """By the first name that has one. A dated release, such as `m-2026-01-01`, goes by `m`."""
    for model in filter(None, models):
        undated = re.sub(r"-(\d{4}-?\d\d-?\d\d|latest)$", "", model)
        if found := prices.get(model) or prices.get(undated):
            return found
    return prices.get(ANY_MODEL)


def priced(usage: Usage, prices: Mapping[str, Price], *models: str | None) -> Usage:
    if usage.cost is not None or usage.tokens is None or not (price := price_of(prices, *models)):
        return usage
    read = usage.input_tokens or 0
    cached = min(usage.cached_tokens or 0, read)
    cached_price = price.input if price.cached is None else price.cached
    dollars = (
        (read - cached) * price.input
        + cached * cached_price
        + (usage.output_tokens or 0) * price.output
    )
    return replace(usage, cost=dollars / 1e6)


def priced_trial(
    usage: Usage, steps: Iterable[Step], prices: Mapping[str, Price], model: str | None
) -> Usage:
    """One call without a price leaves the whole cost unknown, not too low."""
    if usage.cost is not None or usage.tokens is None or not prices:
        return usage
    calls = [(step.usage, step.name) for step in steps if step.usage.tokens]
    in_steps = sum((each for each, _ in calls), NO_USAGE)
    rest = Usage(
        *(
            max((getattr(usage, name) or 0) - (getattr(in_steps, name) or 0), 0)
            for name in Usage.__struct_fields__[:3]
        )
    )
    costs = [
        priced(each, prices, name, model).cost
        for each, name in [*calls, *([(rest, "")] if rest.tokens else [])]
    ]
    return usage if None in costs else replace(usage, cost=sum(filter(None, costs)))
