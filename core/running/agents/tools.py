"""The user's Python tools, described to a model and called for it."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from passgrid.core.base.errors import NoVerdict, PassgridError, describe
from passgrid.core.base.text import listing
from passgrid.core.input.chat.messages import ToolCall, ToolResult, ToolSpec
from passgrid.core.running.agents.python import is_fault
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial import user_code
from passgrid.core.running.trial.user_code import Callee, Function
from passgrid.core.vocabulary.values import as_text


class _Tool:
    def __init__(self, name: str, function: Function, is_method: bool) -> None:
        self.function = function
        parameters = list(inspect.signature(function).parameters.values())[is_method:]
        self.takes_trial = any(parameter.name == "trial" for parameter in parameters)
        given = [
            each
            for each in parameters
            if each.name != "trial" and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        try:
            hints = typing.get_type_hints(function, localns={"Trial": Any}, include_extras=True)
            fields: list[Any] = [
                (each.name, hints.get(each.name, Any))
                + (() if each.default is each.empty else (each.default,))
                for each in given
            ]
            self.arguments = msgspec.defstruct(
                name, fields, kw_only=True, forbid_unknown_fields=True
            )
            _, shapes = msgspec.json.schema_components(
                [self.arguments], ref_template="#/$defs/{name}"
            )
        except (TypeError, NameError) as error:
            raise PassgridError(
                f"the tool {name} cannot be described to a model ({error})",
                "Annotate its parameters with JSON types, such as str, int or list[str].",
            ) from None
        schema = {key: value for key, value in shapes.pop(name).items() if key != "title"}
        self.spec = ToolSpec(
            name, inspect.getdoc(function) or "", schema | ({"$defs": shapes} if shapes else {})
        )


class Toolbox:
    """The public methods of a class, which is made afresh for each trial; or plain functions."""

    def __init__(self, path: str, folder: Path) -> None:
        found = user_code.find_object(path, folder, "tools")
        self._maker = (
            Callee(found, "tools class", [], ["trial"]) if inspect.isclass(found) else None
        )
        members: list[tuple[str, Any]]
        if self._maker:
            members = inspect.getmembers(found, inspect.isfunction)
        elif isinstance(found, ModuleType):
            members = inspect.getmembers(found, inspect.isfunction)
            members = [(name, each) for name, each in members if each.__module__ == found.__name__]
        else:
            every = found if isinstance(found, list | tuple) else [found]
            members = [(each.__name__, each) for each in every if inspect.isroutine(each)]
        self._tools = {
            name: _Tool(name, function, self._maker is not None and _takes_self(found, name))
            for name, function in members
            if not name.startswith("_") and not (self._maker and name == "close")
        }
        if not self._tools:
            raise PassgridError(
                f"--tools {path} has no tools", "Name a class, a list of functions, or a module."
            )
        self.specs = [tool.spec for tool in self._tools.values()]
        self.scripts = user_code.source_of(members[0][1])

    def writes(self, name: str) -> bool | None:
        """What a tool's function declares, by having an attribute `writes`."""
        tool = self._tools.get(name)
        declared = getattr(tool.function, "writes", None) if tool else None
        return declared if isinstance(declared, bool) else None

    async def open(self, sandbox: Sandbox) -> None:
        if self._maker is None:
            return
        try:
            sandbox.tools = await self._maker({"trial": sandbox.trial()}, sandbox.log)
        except Exception as error:
            raise NoVerdict(f"making the tools raised {describe(error)}") from None
        if callable(close := getattr(sandbox.tools, "close", None)):
            sandbox.on_close.append(lambda: user_code.call(close, sandbox.log))

    async def call(self, call: ToolCall, sandbox: Sandbox) -> ToolResult:
        """What goes wrong is the model's to deal with, so it is a result like any other."""
        if (tool := self._tools.get(call.name)) is None:
            unknown = f"there is no tool '{call.name}'; there are {listing(self._tools, 50)}"
            return ToolResult(call.id, unknown, True)
        if not isinstance(call.arguments, Mapping):
            return ToolResult(call.id, "invalid arguments: they are not a JSON object", True)
        try:
            checked = msgspec.convert(call.arguments, tool.arguments, strict=False)
        except msgspec.ValidationError as error:
            return ToolResult(call.id, f"invalid arguments: {error}", True)
        arguments = msgspec.structs.asdict(checked)
        arguments |= {"trial": sandbox.trial()} if tool.takes_trial else {}
        function = getattr(sandbox.tools, call.name) if self._maker else tool.function
        try:
            returned = await user_code.call(function, sandbox.log, **arguments)
        except NoVerdict:
            raise
        except BaseException as error:
            if not is_fault(error):
                raise
            return ToolResult(call.id, describe(error), True)
        return ToolResult(call.id, "ok" if returned is None else as_text(returned))


def _takes_self(owner: type, name: str) -> bool:
    return not isinstance(inspect.getattr_static(owner, name), staticmethod)
