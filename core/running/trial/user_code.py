"""Finding and calling users' Python functions."""

from __future__ import annotations

import contextvars
import importlib
import importlib.util
import inspect
import math
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, TextIO

import anyio

from passgrid.core.base.errors import PassgridError, describe, suggest
from passgrid.core.running.process.output_buffer import OutputBuffer
from passgrid.core.running.trial.log import TrialLog

Function = Callable[..., Any]
# The engine bounds concurrency, so anyio's own limit of 40 threads must not.
_threads: anyio.lowlevel.RunVar[anyio.CapacityLimiter] = anyio.lowlevel.RunVar("threads")
_printing_to: contextvars.ContextVar[TrialLog | None] = contextvars.ContextVar("log", default=None)


def name_of(function: Function) -> str:
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def source_of(function: Function) -> list[Path]:
    source = getattr(inspect.getmodule(function), "__file__", None)
    return [Path(source)] if source else []


def find(path: str, folder: Path, role: str) -> Function:
    """`package.module:function`, `file.py:function`, or an entry point in `passgrid.<role>s`."""
    if ":" not in path:
        from importlib.metadata import entry_points

        points = entry_points(group=f"passgrid.{role}s", name=path)
        if not points:
            raise PassgridError(
                f"the {role} '{path}' names no function", "Write MODULE:FUNCTION, as in agent:run."
            )
        return find(next(iter(points)).value, folder, role)
    if not callable(found := find_object(path, folder, role)):
        raise PassgridError(f"the {role} {path} is not a function", "Name one that is.")
    return found  # type: ignore[no-any-return]


def find_object(path: str, folder: Path, role: str) -> Any:
    module_name, _, attribute = path.rpartition(":") if ":" in path else (path, "", "")
    if module_name == "__main__" or "<" in attribute:
        raise PassgridError(
            f"the {role} {path} was defined inside a running script, so it cannot be imported",
            f"Move it to a module, and name it with --{'python' if role == 'agent' else role}.",
        )
    found: Any = _import(module_name, folder, role)
    for name in filter(None, attribute.split(".")):
        if not hasattr(found, name):
            public = [other for other in dir(found) if not other.startswith("_")]
            raise PassgridError(
                f"the {role} {path} does not exist: {module_name} has no '{name}'",
                f"{suggest(name, public)}Check the name.",
            )
        found = getattr(found, name)
    return found


def _import(name: str, folder: Path, role: str) -> ModuleType:
    file = folder / name if name.endswith(".py") else None
    if file and not file.is_file():
        raise PassgridError("there is no such file", "Check the path.", file=file)
    if (home := str(file.parent if file else folder)) not in sys.path:
        sys.path.insert(0, home)
    try:
        return _import_file(file) if file else importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise PassgridError(
                f"the module '{name}' is not in {folder} and is not installed",
                "Run passgrid from its folder, or write path/to/file.py:function.",
            ) from None
        frames = [f for f in traceback.extract_tb(error.__traceback__) if home in f.filename]
        place = error if isinstance(error, SyntaxError) else frames[-1] if frames else None
        remedy = "Mend that, and run again."
        if isinstance(error, ModuleNotFoundError):
            remedy = "Install it beside passgrid, or run the agent as a command in its own Python."
        raise PassgridError(
            f"importing the {role} {name} raised {describe(error)}",
            remedy,
            file=place.filename if place else None,
            line=place.lineno if place else None,
        ) from None


def _import_file(file: Path) -> ModuleType:
    known = sys.modules.get(file.stem)
    if known and getattr(known, "__file__", None) == str(file):
        return known
    name = f"{file.stem}_{abs(hash(file))}" if known else file.stem
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Callee:
    """A user's function, given only the arguments that it asks for.

    A parameter with one of the `named` names gets that value. The other required ones get the
    `positional` values in order.
    """

    def __init__(
        self, function: Function, role: str, positional: Sequence[str], named: Sequence[str]
    ) -> None:
        self.function = function
        self.is_async = _is_async(function)
        self.returns: object = None
        self._by_position: list[str] = []
        self._by_name: dict[str, str] = {}
        try:
            signature = inspect.signature(function)
        except (TypeError, ValueError):
            self._by_position = list(positional)
            return
        self.returns = signature.return_annotation
        spare = [name for name in positional if name not in signature.parameters]
        for index, (name, parameter) in enumerate(signature.parameters.items()):
            if parameter.kind is parameter.VAR_POSITIONAL and not self._by_name:
                self._by_position += spare
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            required = parameter.default is parameter.empty
            if name in positional or name in named:
                value = name
            elif spare and (required or index == 0):
                value = spare.pop(0)
            elif required:
                raise PassgridError(
                    f"the {role} {name_of(function)} needs '{name}', which passgrid cannot supply",
                    f"It may take {', '.join([*positional, *named])}; give others a default.",
                )
            else:
                continue
            if parameter.kind is parameter.POSITIONAL_ONLY or _has_varargs(signature, parameter):
                self._by_position.append(value)
            else:
                self._by_name[name] = value

    def takes(self, name: str) -> bool:
        return name in self._by_position or name in self._by_name.values()

    async def __call__(self, values: Mapping[str, Any], log: TrialLog) -> Any:
        by_position = (values[name] for name in self._by_position)
        by_name = {parameter: values[name] for parameter, name in self._by_name.items()}
        return await _run(partial(self.function, *by_position, **by_name), self.is_async, log)


async def call(function: Function, log: TrialLog, /, **arguments: Any) -> Any:
    return await _run(partial(function, **arguments), _is_async(function), log)


async def _run(bound: Callable[[], Any], is_async: bool, log: TrialLog) -> Any:
    """A blocking function runs in a thread, which a deadline can only abandon."""
    _route_prints()
    token = _printing_to.set(log)
    try:
        if is_async:
            return await bound()
        returned, error = await anyio.to_thread.run_sync(
            _catching, bound, abandon_on_cancel=True, limiter=_unlimited()
        )
        if error is not None:
            raise error
        return await returned if inspect.isawaitable(returned) else returned
    finally:
        _printing_to.reset(token)


def _is_async(function: Function) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _has_varargs(signature: inspect.Signature, parameter: inspect.Parameter) -> bool:
    kinds = {other.kind for other in signature.parameters.values()}
    return parameter.VAR_POSITIONAL in kinds and parameter.kind is not parameter.KEYWORD_ONLY


def _catching(call: Callable[[], Any]) -> tuple[Any, BaseException | None]:
    try:
        return call(), None
    except BaseException as error:
        return None, error


def _unlimited() -> anyio.CapacityLimiter:
    try:
        return _threads.get()
    except LookupError:
        _threads.set(limiter := anyio.CapacityLimiter(math.inf))
        return limiter


def user_traceback(error: BaseException) -> str:
    """A traceback without passgrid's own frames on top."""
    frames, ours = error.__traceback__, str(Path(__file__).parents[2])
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename.startswith(ours):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


class _Router:
    """Stands in for a standard stream, and sends what a trial prints to that trial's log."""

    def __init__(self, stream: TextIO, name: str) -> None:
        self.stream, self._name = stream, name

    def write(self, text: str) -> int:
        if (log := _printing_to.get()) is None:
            return self.stream.write(text)
        capture: OutputBuffer = getattr(log, self._name)
        capture.write(text.encode(errors="replace"))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _route_prints() -> None:
    for name in ("stdout", "stderr"):
        if not isinstance(stream := getattr(sys, name), _Router):
            setattr(sys, name, _Router(stream, name))


@contextmanager
def restoring_prints() -> Iterator[None]:
    try:
        yield
    finally:
        for name in ("stdout", "stderr"):
            if isinstance(router := getattr(sys, name), _Router):
                setattr(sys, name, router.stream)
