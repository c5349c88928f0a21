"""Find the Python functions that users name, and call them."""

from __future__ import annotations

import asyncio
import importlib
import importlib.util
import inspect
import math
import re
import sys
import threading
import time
import traceback
import typing
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from inspect import Parameter
from pathlib import Path
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any, TextIO

import anyio

from passgrid.core.base.errors import PassgridError, describe, suggest
from passgrid.core.input.git import digest_of
from passgrid.core.running.context.clock import current_log, log_of_task
from passgrid.core.running.context.event_loops import CallOutcome, MainThread, ending_of
from passgrid.core.running.context.log import TrialIsOver, TrialLog
from passgrid.core.running.context.output import OutputBuffer

Function = Callable[..., Any]
_OUR_FOLDERS = (str(Path(__file__).parents[2]), str(Path(asyncio.__file__).parent))
_thread_limiter: anyio.lowlevel.RunVar[anyio.CapacityLimiter] = anyio.lowlevel.RunVar("threads")
_SECONDS_TO_HEED_CANCELLATION = 1.0
# This is set in an isolated trial process, whose calls all go to its main thread.
main_thread: MainThread | None = None


def name_of(function: Function) -> str:
    """Return the function's import path. A callable object goes by the path of its class."""
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def is_importable(function: Function) -> bool:
    """Return whether `name_of` would lead another process to the same function."""
    module_name, _, path = name_of(function).partition(":")
    target: object = sys.modules.get(module_name)
    for name in path.split("."):
        target = getattr(target, name, None)
    return module_name != "__main__" and target == function


def source_of(function: Function) -> list[Path]:
    source = getattr(inspect.getmodule(function), "__file__", None)
    return [Path(source)] if source else []


def code_digest(function: Function) -> str:
    """Return a digest of a function, and of the user's functions and constants that it names.

    It stays the same when the rest of its file changes, as an agent beside a grader does.
    """
    parts: list[object] = []
    seen: set[object] = set()

    def add_code(code: CodeType, names: Mapping[str, Any]) -> None:
        parts.append((code.co_code, code.co_names))
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                add_code(constant, names)
            else:  # The order of a set's items differs between processes.
                parts.append(
                    sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
                )
        modules = [names[name] for name in code.co_names if inspect.ismodule(names.get(name))]
        for scope in (names, *(vars(module) for module in modules if _is_the_users(module))):
            for name in code.co_names:
                add(name, scope.get(name))

    def add(name: str, value: object) -> None:
        if name.isupper() and isinstance(value, str | int | float | re.Pattern):
            parts.append(getattr(value, "pattern", value))
        elif inspect.isfunction(value) and value not in seen:
            seen.add(value)
            add("", getattr(value, "__wrapped__", None))
            if _is_the_users(inspect.getmodule(value)):
                add_code(value.__code__, value.__globals__)

    add("", getattr(function, "__func__", function))
    return digest_of(ascii(parts).encode())


def _is_the_users(module: ModuleType | None) -> bool:
    """Return whether a module is neither Python's, nor passgrid, nor an installed package."""
    package = getattr(module, "__name__", "").partition(".")[0]
    is_installed = "-packages" in (getattr(module, "__file__", None) or "")
    return not (is_installed or package == "passgrid" or package in sys.stdlib_module_names)


def signature_of(function: Function) -> inspect.Signature:
    """Return the signature, even if an annotation names what only type checkers import."""
    if sys.version_info >= (3, 14):  # From here on, reading a signature evaluates annotations.
        import annotationlib

        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)


def hints_of(function: Function, parameters: Iterable[inspect.Parameter]) -> dict[str, Any]:
    """Return the types of these parameters, except `trial`. No other annotation has to resolve."""
    annotations = {}
    for each in parameters:
        is_variadic = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        if each.annotation is not each.empty and each.name != "trial" and not is_variadic:
            annotations[each.name] = each.annotation
    names = getattr(inspect.unwrap(function), "__globals__", {})
    holder = SimpleNamespace(
        __annotations__=annotations, __type_params__=getattr(function, "__type_params__", ())
    )
    return typing.get_type_hints(holder, names, include_extras=True)


def find(path: str, folder: Path, role: str) -> Function:
    """Import `package.module:function`, `file.py:function`, or an entry point's name.

    `role` is "agent" or "grader". Entry points are in the group `passgrid.<role>s`.
    """
    if ":" not in path:
        from importlib.metadata import entry_points

        points = entry_points(group=f"passgrid.{role}s", name=path)
        if not points:
            raise PassgridError(
                f"the {role} '{path}' names no function", "Write MODULE:FUNCTION, as in agent:run."
            )
        return find(next(iter(points)).value, folder, role)
    function: Function = find_object(path, folder, role)
    if not callable(function):
        raise PassgridError(f"the {role} {path} is not a function", "Name one that is.")
    return function


def find_object(path: str, folder: Path, role: str) -> Any:
    """Import `module:name`, or a whole module."""
    module_name = path
    attribute = ""
    if ":" in path:
        module_name, _, attribute = path.rpartition(":")
    if module_name == "__main__" or "<" in attribute:
        flag = "--python" if role == "agent" else f"--{role}"
        raise PassgridError(
            f"the {role} {path} was defined inside a running script, so it cannot be imported",
            f"Move it to a module, and name it with {flag}.",
        )
    target: Any = _import(module_name, folder, role)
    for name in filter(None, attribute.split(".")):
        if not hasattr(target, name):
            public = [other for other in dir(target) if not other.startswith("_")]
            raise PassgridError(
                f"the {role} {path} does not exist: {module_name} has no '{name}'",
                f"{suggest(name, public)}Check the name.",
            )
        target = getattr(target, name)
    return target


def _import(name: str, folder: Path, role: str) -> ModuleType:
    file = folder / name if name.endswith(".py") else None
    if file and not file.is_file():
        raise PassgridError("there is no such file", "Check the path.", file=file)
    home = file.parent if file else folder
    if str(home) not in sys.path:
        sys.path.insert(0, str(home))
    try:
        if file:
            return _import_file(file)
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise _import_error(error, name, home, role) from None


def _import_error(error: BaseException, name: str, home: Path, role: str) -> PassgridError:
    remedy = "Mend that, and run again."
    if isinstance(error, ModuleNotFoundError):
        if f"{name}.".startswith(f"{error.name}."):
            return PassgridError(
                f"the module '{name}' is not in {home} and is not installed",
                "Run passgrid from its folder, or write path/to/file.py:function.",
            )
        remedy = "Install it beside passgrid, or run the agent as a command in its own Python."
    problem = PassgridError(f"importing the {role} {name} raised {describe(error)}", remedy)
    if isinstance(error, SyntaxError):
        return problem.at(error.filename, error.lineno)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if str(home) in frame.filename:
            return problem.at(frame.filename, frame.lineno)
    return problem


def _import_file(file: Path) -> ModuleType:
    name = file.stem
    if name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(file):
            return sys.modules[name]
        name += f"_{abs(hash(file))}"  # Another module has the name.
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
    return module


class Callee:
    """A callee is a user's function that is given only the arguments that it asks for.

    A parameter that is named after a value gets that value. Other required parameters get the
    remaining `positional` values, in order.
    """

    def __init__(
        self, function: Function, role: str, positional: Sequence[str], named: Sequence[str]
    ) -> None:
        self.function = function
        self.is_async = _is_async(function)
        self.returns: object = None  # This is the function's return annotation.
        self.filled_by_position: dict[str, str] = {}  # These parameters got values of other names.
        self._by_position: list[str] = []
        self._by_name: dict[str, str] = {}  # Each parameter maps to the name of its value.
        try:
            signature = signature_of(function)
        except (TypeError, ValueError):
            self._by_position = list(positional)  # Some built-in functions have no signature.
            return
        self.returns = signature.return_annotation
        self._match(signature.parameters, role, positional, named)

    def takes(self, name: str) -> bool:
        return name in self._by_position or name in self._by_name.values()

    async def __call__(self, values: Mapping[str, Any], log: TrialLog) -> Any:
        by_position = [values[name] for name in self._by_position]
        by_name = {parameter: values[name] for parameter, name in self._by_name.items()}
        return await _run(partial(self.function, *by_position, **by_name), self.is_async, log)

    def _match(
        self,
        parameters: Mapping[str, Parameter],
        role: str,
        positional: Sequence[str],
        named: Sequence[str],
    ) -> None:
        unclaimed = [name for name in positional if name not in parameters]
        has_varargs = any(each.kind is Parameter.VAR_POSITIONAL for each in parameters.values())
        for index, (name, parameter) in enumerate(parameters.items()):
            if parameter.kind is Parameter.VAR_POSITIONAL:
                if not self._by_name:
                    self._by_position += unclaimed
                continue
            if parameter.kind is Parameter.VAR_KEYWORD:
                continue
            required = parameter.default is Parameter.empty
            if name in positional or name in named:
                value = name
            elif unclaimed and (required or index == 0):
                value = unclaimed.pop(0)
                self.filled_by_position[name] = value
            elif required:
                raise PassgridError(
                    f"the {role} {name_of(self.function)} needs '{name}', "
                    "which passgrid cannot supply",
                    f"It may take {', '.join([*positional, *named])}; give others a default.",
                )
            else:
                continue
            before_varargs = has_varargs and parameter.kind is not Parameter.KEYWORD_ONLY
            if parameter.kind is Parameter.POSITIONAL_ONLY or before_varargs:
                self._by_position.append(value)
            else:
                self._by_name[name] = value


async def call(function: Function, log: TrialLog, /, **arguments: Any) -> Any:
    return await _run(partial(function, **arguments), _is_async(function), log)


def is_cancellation(error: BaseException) -> bool:
    """Return whether passgrid is cancelling the trial, as user code may raise that error too."""
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and task is not None and task.cancelling() > 0


def user_traceback(error: BaseException) -> str:
    """Return a traceback without passgrid's own frames on top."""
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename.startswith(_OUR_FOLDERS):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


async def _run(bound: Callable[[], Any], is_async: bool, log: TrialLog) -> Any:
    _route_prints()
    token = current_log.set(log)
    try:
        if main_thread and not main_thread.busy:
            return await main_thread.run(bound)
        if is_async:
            return await _in_own_task(bound(), log)
        returned = (await _BlockingCall(bound, log).in_a_thread()).unwrap()
        if inspect.isawaitable(returned):
            return await _in_own_task(returned, log)
        return returned
    except asyncio.CancelledError:
        log.has_abandoned_code = True
        raise
    finally:
        current_log.reset(token)


async def _in_own_task(awaitable: Awaitable[Any], log: TrialLog) -> Any:
    """Await in a separate task, so that code that swallows its cancellation can be left behind."""
    task = asyncio.create_task(_await_catching_everything(awaitable))
    log_of_task[task] = log
    try:
        ending = await asyncio.shield(task)
    except asyncio.CancelledError:
        task.cancel()
        with anyio.move_on_after(_SECONDS_TO_HEED_CANCELLATION, shield=True):
            await asyncio.wait([task])
        raise
    return ending.unwrap()


def _is_async(function: Function) -> bool:
    if inspect.iscoroutinefunction(function):
        return True
    return inspect.iscoroutinefunction(type(function).__call__)


class _BlockingCall:
    """A blocking call's thread cannot be killed. A deadline abandons it, then interrupts it."""

    def __init__(self, bound: Callable[[], Any], log: TrialLog) -> None:
        self._bound = bound
        self._log = log
        self._thread: int | None = None  # It is cleared after the call, as others reuse the thread.
        self._lock = threading.Lock()
        self._was_interrupted = False

    async def in_a_thread(self) -> CallOutcome:
        try:
            return await anyio.to_thread.run_sync(
                self._call, abandon_on_cancel=True, limiter=_no_thread_limit()
            )
        except asyncio.CancelledError:
            # The wait lets a model call that is under way end, and report what it cost.
            timer = threading.Timer(max(self._log.timeout or 0, 1.0), self._interrupt)
            timer.daemon = True
            timer.start()
            raise

    def _call(self) -> CallOutcome:
        self._thread = threading.get_ident()
        began = time.thread_time()
        ending = ending_of(self._bound)
        self._log.call_cpu_seconds = time.thread_time() - began
        with self._lock:
            self._thread = None
            if self._was_interrupted:
                _raise_in(threading.get_ident(), None)
        return ending

    def _interrupt(self) -> None:
        with self._lock:
            if self._thread is not None:
                self._was_interrupted = True
                _raise_in(self._thread, TrialIsOver)


def _raise_in(thread: int, exception: type[BaseException] | None) -> None:
    """Raise the exception when the thread next runs Python. None takes back a pending one."""
    import ctypes

    pending = None if exception is None else ctypes.py_object(exception)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), pending)


async def _await_catching_everything(awaitable: Awaitable[Any]) -> CallOutcome:
    try:
        return CallOutcome(await awaitable)
    except BaseException as error:
        return CallOutcome(error=error)


def _no_thread_limit() -> anyio.CapacityLimiter:
    """Return a limiter to replace anyio's 40 threads, since the engine bounds concurrency."""
    try:
        return _thread_limiter.get()
    except LookupError:
        limiter = anyio.CapacityLimiter(math.inf)
        _thread_limiter.set(limiter)
        return limiter


class _PrintRouter:
    """A router stands in for a standard stream, and sends what a trial prints to its log."""

    def __init__(self, stream: TextIO, name: str) -> None:
        self.stream = stream
        self._name = name

    def write(self, text: str) -> int:
        log = current_log.get()
        if log is None:
            return self.stream.write(text)
        buffer: OutputBuffer = getattr(log, self._name)
        buffer.write(text.encode(errors="replace"))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _route_prints() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if not isinstance(stream, _PrintRouter):
            setattr(sys, name, _PrintRouter(stream, name))


@contextmanager
def restoring_prints() -> Iterator[None]:
    """Put the real standard streams back afterwards."""
    try:
        yield
    finally:
        for name in ("stdout", "stderr"):
            stream = getattr(sys, name)
            if isinstance(stream, _PrintRouter):
                setattr(sys, name, stream.stream)
