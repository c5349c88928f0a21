"""Define what users' agents and graders are handed, and what they may return."""

from __future__ import annotations

import functools
import inspect
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar, cast

from passgrid.core.base.errors import describe
from passgrid.core.base.text import name_key
from passgrid.core.input.tasks import field_of
from passgrid.core.records.events import Task
from passgrid.core.running.context.log import TrialLog
from passgrid.core.running.context.user_code import signature_of

Tool = TypeVar("Tool", bound=Callable[..., Any])
Record = dict[str, Any]


@dataclass(frozen=True)
class Result:
    """A Python agent or grader may return a result in place of a bare answer or a bare verdict."""

    answer: object = None
    passed: bool | None = None
    reason: str = ""
    mode: str = ""  # It labels the kind of failure.
    score: float | None = None


class _Fields(dict[str, Any]):
    """A task's other fields are found by any spelling of their names."""

    def __missing__(self, name: str) -> Any:
        value = field_of(Task("", fields=self), name)
        if value in (None, ""):
            raise KeyError(name)
        return value


class Trial:
    """A Python agent or grader gets the trial at hand by having a parameter named `trial`."""

    def __init__(
        self, log: TrialLog, env: dict[str, str], folder: Callable[[], Path], tools: Any
    ) -> None:
        self.tools = tools  # A grader may inspect the trial's instance of the `--tools` class.
        self._log = log
        self._env = env
        self._folder = folder
        self.id = log.task.id
        self.input = log.task.input
        self.attempt = log.attempt
        self.seed = log.seed
        self.retry = log.retry
        self.condition = log.condition

    @property
    def fields(self) -> Mapping[str, Any]:
        """Return the task's fields, other than its id, its input and what it is graded by."""
        fields = _Fields()
        for name, value in self._log.task.fields.items():
            if name_key(name) not in ("checks", "rubric"):
                fields[name] = deepcopy(value)
        return fields

    @property
    def messages(self) -> list[dict[str, str]]:
        """Return the conversation so far: each message's `role` and `content`."""
        return self._log.messages

    @property
    def env(self) -> Mapping[str, str]:
        """Return the process's environment, under the condition's `agent.env`."""
        return MappingProxyType(os.environ.copy() | self._env)

    @property
    def dir(self) -> Path:
        """Return a scratch folder of this trial's own."""
        return self._folder()

    def step(self, **record: Any) -> None:
        """Record a tool call, a model call, a message or just usage. See docs/agents.md."""
        self._log.report(record)

    def tool(self, function: Tool, **marks: Any) -> Tool:
        """Wrap the function, so that each call is a step and is open to the condition's faults.

        `marks` are more keys of those steps, such as `writes=True`.
        """
        return cast(Tool, watched(function, marks, self._log))


def watched(
    function: Callable[..., Any], marks: Mapping[str, Any], log: TrialLog
) -> Callable[..., Any]:
    faults = log.faults
    name = getattr(function, "__name__", type(function).__name__)

    @contextmanager
    def recorded(args: tuple[Any, ...], kwargs: Record) -> Iterator[Record]:
        step = {"tool": name, **marks, "arguments": _by_name(function, args, kwargs)}
        began = time.monotonic()
        log.open_calls[id(step)] = step
        try:
            if faults:
                step["fault"] = faults.strike(step["tool"])
                error = faults.error(step["fault"], step["tool"])
                if error:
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
            del log.open_calls[id(step)]
            log.report(step | {"duration": round(time.monotonic() - began, 3)})

    def blocking(*args: Any, **kwargs: Any) -> Any:
        with recorded(args, kwargs) as step:
            if step.get("fault") != "frozen":
                step["result"] = function(*args, **kwargs)
        return step["result"]

    async def asynchronous(*args: Any, **kwargs: Any) -> Any:
        with recorded(args, kwargs) as step:
            if step.get("fault") != "frozen":
                step["result"] = await function(*args, **kwargs)
        return step["result"]

    wrapper = asynchronous if inspect.iscoroutinefunction(function) else blocking
    return functools.wraps(function)(wrapper)


def _by_name(function: Callable[..., Any], args: tuple[Any, ...], kwargs: Record) -> Record:
    """Return the arguments of a call, under the names of their parameters."""
    if not args:
        return kwargs
    try:
        return dict(signature_of(function).bind(*args, **kwargs).arguments)
    except (TypeError, ValueError):
        by_place = {str(place): value for place, value in enumerate(args)}
        return by_place | kwargs
