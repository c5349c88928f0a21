"""Describe the user's Python tools to a model, and call them for it."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import msgspec

from passgrid.core.base.errors import NoVerdict, PassgridError, describe
from passgrid.core.base.text import listing
from passgrid.core.input.chat.messages import ToolCall, ToolResult, ToolSpec
from passgrid.core.input.chat.tool_fitting import fitted_schema
from passgrid.core.records.values import as_text
from passgrid.core.running.context import user_code
from passgrid.core.running.context.user_code import Callee, Function, is_cancellation
from passgrid.core.running.sandbox.sandbox import Sandbox


class Tools(Protocol):
    """These are the tools of one trial."""

    specs: list[ToolSpec]  # The model is offered these.
    instructions: str  # This text is added to the system prompt.

    async def refresh(self) -> None:
        """Bring `specs` up to date."""

    def real_call(self, call: ToolCall) -> ToolCall:
        """Return the call in the tool's own names, where the model was offered others."""

    def writes(self, name: str) -> bool | None:
        """Return whether the tool changes state, or None if it does not declare that."""

    async def call(self, call: ToolCall, sandbox: Sandbox) -> ToolResult:
        """Call a tool. A mistake of the model's is returned to it as an error result."""


class Toolbox(Protocol):
    scripts: list[Path]
    is_shared: bool  # All trials in a process get the very same tools.

    async def open(self, sandbox: Sandbox) -> Tools:
        """Return fresh tools, which last until the sandbox closes."""


def refusal_of(call: ToolCall, names: Collection[str]) -> ToolResult | None:
    """Return the error for a call that no tool could take, or None if one can."""
    if call.name not in names:
        unknown = f"there is no tool '{call.name}'; there are {listing(names, 50)}"
        return ToolResult(call.id, unknown, True)
    if not isinstance(call.arguments, Mapping):
        return ToolResult(call.id, "invalid arguments: they are not a JSON object", True)
    return None


class _Tool:
    def __init__(self, name: str, function: Function, takes_self: bool) -> None:
        self.function = function
        parameters = list(user_code.signature_of(function).parameters.values())
        if takes_self:
            parameters = parameters[1:]
        self.takes_trial = any(parameter.name == "trial" for parameter in parameters)
        try:
            self.arguments = _struct_of_arguments(name, function, parameters)
            _, definitions = msgspec.json.schema_components(
                [self.arguments], ref_template="#/$defs/{name}"
            )
        except (TypeError, NameError) as error:
            raise PassgridError(
                f"the tool {name} cannot be described to a model ({error})",
                "Annotate its parameters with JSON types, such as str, int or list[str].",
            ) from None
        schema = definitions.pop(name)
        schema.pop("title", None)
        if definitions:
            schema["$defs"] = definitions
        self.spec = ToolSpec(name, inspect.getdoc(function) or "", fitted_schema(schema))


def _struct_of_arguments(
    name: str, function: Function, parameters: list[inspect.Parameter]
) -> type[msgspec.Struct]:
    """Return a type with a field for each argument that the model supplies."""
    hints = user_code.hints_of(function, parameters)
    fields: list[Any] = []
    for parameter in parameters:
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.name == "trial" or is_variadic:
            continue
        hint = hints.get(parameter.name, Any)
        if parameter.default is parameter.empty:
            fields.append((parameter.name, hint))
        else:
            fields.append((parameter.name, hint, parameter.default))
    return msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)


class PythonToolbox:
    """The tools are plain functions, or the public methods of a class made for each trial."""

    instructions = ""

    def __init__(self, path: str, folder: Path) -> None:
        source = user_code.find_object(path, folder, "tools")
        self._maker: Callee | None = None
        if inspect.isclass(source):
            self._maker = Callee(source, "tools class", [], ["trial"])
        self.is_shared = self._maker is None
        members = _functions_in(source)
        self._tools: dict[str, _Tool] = {}
        for name, function in members:
            if name.startswith("_") or (self._maker and name == "close"):
                continue
            is_method = self._maker is not None and not isinstance(
                inspect.getattr_static(source, name), staticmethod
            )
            self._tools[name] = _Tool(name, function, takes_self=is_method)
        if not self._tools:
            raise PassgridError(
                f"--tools {path} has no tools", "Name a class, a list of functions, or a module."
            )
        self.specs = [tool.spec for tool in self._tools.values()]
        self.scripts = user_code.source_of(members[0][1])

    async def refresh(self) -> None:
        """Do nothing, since Python tools never change."""

    def real_call(self, call: ToolCall) -> ToolCall:
        return call

    def writes(self, name: str) -> bool | None:
        """Return what the tool's function declares in its attribute `writes`."""
        tool = self._tools.get(name)
        declared = getattr(tool.function, "writes", None) if tool else None
        return declared if isinstance(declared, bool) else None

    async def open(self, sandbox: Sandbox) -> Tools:
        if self._maker is None:
            return self
        try:
            sandbox.tools = await self._maker({"trial": sandbox.trial()}, sandbox.log)
        except Exception as error:
            raise NoVerdict(f"making the tools raised {describe(error)}") from None
        close = getattr(sandbox.tools, "close", None)
        if callable(close):
            sandbox.on_close.append(lambda: user_code.call(close, sandbox.log))
        return self

    async def call(self, call: ToolCall, sandbox: Sandbox) -> ToolResult:
        if refusal := refusal_of(call, self._tools):
            return refusal
        tool = self._tools[call.name]
        try:
            checked = msgspec.convert(call.arguments, tool.arguments, strict=False)
        except msgspec.ValidationError as error:
            return ToolResult(call.id, f"invalid arguments: {error}", True)
        arguments = msgspec.structs.asdict(checked)
        if tool.takes_trial:
            arguments["trial"] = sandbox.trial()
        function = getattr(sandbox.tools, call.name) if self._maker else tool.function
        try:
            returned = await user_code.call(function, sandbox.log, **arguments)
        except NoVerdict:
            raise
        except BaseException as error:
            if is_cancellation(error):
                raise
            return ToolResult(call.id, describe(error), True)
        return ToolResult(call.id, "ok" if returned is None else as_text(returned))


def _functions_in(source: Any) -> list[tuple[str, Function]]:
    """Return the named functions of a class, a module or a list, or the one function given."""
    if inspect.isclass(source):
        return list(inspect.getmembers(source, inspect.isfunction))
    if isinstance(source, ModuleType):
        members = inspect.getmembers(source, inspect.isfunction)
        return [(name, each) for name, each in members if each.__module__ == source.__name__]
    if not isinstance(source, list | tuple):
        source = [source]
    functions: list[Any] = [item for item in source if inspect.isroutine(item)]
    return [(function.__name__, function) for function in functions]
