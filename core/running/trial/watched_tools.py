"""A Python agent's own tools, wrapped so that their calls are steps and can meet faults."""

from __future__ import annotations

import functools
import inspect
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from passgrid.core.base.errors import describe
from passgrid.core.vocabulary.faults import Faults

Record = dict[str, Any]


def watched(
    function: Callable[..., Any],
    marks: Mapping[str, Any],
    faults: Faults | None,
    report: Callable[[Record], None],
) -> Callable[..., Any]:
    name = getattr(function, "__name__", type(function).__name__)

    @contextmanager
    def recorded(given: tuple[Any, ...], named: Record) -> Iterator[Record]:
        step = {"tool": name, **marks, "arguments": _by_name(function, given, named)}
        began = time.monotonic()
        try:
            if faults:
                step["fault"] = faults.strike(step["tool"])
                if error := faults.error(step["fault"], step["tool"]):
                    raise error
            yield step
            if faults:
                step["result"] = faults.result(
                    step["fault"], step["tool"], step["arguments"], step.get("result")
                )
        except Exception as raised:
            step["error"] = describe(raised)
            raise
        finally:
            report(step | {"duration": round(time.monotonic() - began, 3)})

    def blocking(*given: Any, **named: Any) -> Any:
        with recorded(given, named) as step:
            if step.get("fault") != "frozen":
                step["result"] = function(*given, **named)
        return step["result"]

    async def waiting(*given: Any, **named: Any) -> Any:
        with recorded(given, named) as step:
            if step.get("fault") != "frozen":
                step["result"] = await function(*given, **named)
        return step["result"]

    return functools.wraps(function)(waiting if inspect.iscoroutinefunction(function) else blocking)


def _by_name(function: Callable[..., Any], given: tuple[Any, ...], named: Record) -> Record:
    if not given:
        return named
    try:
        return dict(inspect.signature(function).bind(*given, **named).arguments)
    except (TypeError, ValueError):
        return {**{str(place): value for place, value in enumerate(given)}, **named}
