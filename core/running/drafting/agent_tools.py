"""Learn an agent's tools, and check drafted calls against them."""

from __future__ import annotations

import ast
import contextlib
import re
import sys
import warnings
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

import anyio
import msgspec

from passgrid.core.base.errors import NoVerdict, PassgridError
from passgrid.core.base.text import listing, one_line
from passgrid.core.input.chat.messages import ToolCall, ToolSpec, as_object
from passgrid.core.input.files.decoding import format_suffix
from passgrid.core.input.files.whole import read_document
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.expected_calls import ExpectedCall
from passgrid.core.records.values import as_text, structure_in
from passgrid.core.running.agents.model import toolbox_for
from passgrid.core.running.drafting.author import blank_log
from passgrid.core.running.drafting.material import Document
from passgrid.core.running.sandbox.sandbox import Sandbox, SharedResources

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_DATA_SUFFIXES = (".json", ".yaml", ".yml")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_TYPES = {"string": str, "integer": int, "number": int | float, "boolean": bool, "array": list}
_JSON_TYPES = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_NOT_FROM_THE_MODEL = ("self", "cls", "trial", "ctx", "tool_context")


class AgentTools:
    def __init__(self, specs: list[ToolSpec], unparsed_code: str = "") -> None:
        self.specs = {spec.name: spec for spec in specs}
        # Code in another language can only be checked for having a call's words.
        self.words = set(re.findall(r"[\w-]+", unparsed_code)) if not specs else set()

    def fitted(self, call: ExpectedCall, may_be_a_glob: bool = False) -> ExpectedCall:
        """Return the call with its tool's types. Raise `ValueError` if it fits no tool."""
        names = [
            name
            for name in self.specs or self.words
            if name == call.tool or (may_be_a_glob and fnmatchcase(name, call.tool))
        ]
        if not names:
            raise ValueError(f"the agent has no tool '{one_line(call.tool, 60)}'")
        schemas = [self.specs[name].schema for name in names if name in self.specs]
        shapes: dict[str, Any] = dict.fromkeys(self.words)
        for schema in schemas:
            shapes |= as_object(schema.get("properties"))
        takes_any = any(schema.get("additionalProperties") for schema in schemas)
        if (unknown := sorted(call.arguments.keys() - shapes.keys())) and not takes_any:
            raise ValueError(f"{one_line(call.tool, 60)} has no parameter {listing(unknown)}")
        arguments = {
            name: _as_declared(value, as_object(shapes.get(name)), name)
            for name, value in call.arguments.items()
        }
        return ExpectedCall(call.tool, arguments)


def _as_declared(value: Any, shape: dict[str, Any], name: str) -> Any:
    """Convert a value to its parameter's type, since the grader does not take "20" for 20."""
    wanted = _TYPES.get(as_text(shape.get("type")), Any)
    if wanted is str and type(value) in (int, float):
        value = as_text(value)
    with contextlib.suppress(msgspec.ValidationError):
        converted = None if value is None else msgspec.convert(value, wanted, strict=False)
        if not isinstance(shape.get("enum"), list) or converted in shape["enum"]:
            return converted
    raise ValueError(f"the parameter {one_line(name, 60)} cannot be {one_line(as_text(value), 40)}")


def tools_for(settings: Settings, documents: list[Document], secrets: Secrets) -> AgentTools:
    """Load the tools that `--tools` or `--mcp` names. Otherwise read the files, and run nothing."""
    if not (settings.agent.tools or settings.agent.mcp):
        try:
            return _tools_in(documents)
        except RecursionError:
            raise PassgridError("a file is nested too deeply", "Give --tools or --mcp.") from None
    with contextlib.redirect_stdout(sys.stderr):  # The user's module may print as it loads.
        return AgentTools(anyio.run(_loaded_specs, settings, secrets))


async def _loaded_specs(settings: Settings, secrets: Secrets) -> list[ToolSpec]:
    toolbox = toolbox_for(settings.agent, settings)
    assert toolbox is not None
    shared = SharedResources(settings, (), secrets)
    async with shared.running(ends_own_children=True):
        sandbox = Sandbox(shared, blank_log(), settings.agent.env, emit=lambda update: None)
        try:
            tools = await toolbox.open(sandbox)
        except NoVerdict as error:
            raise PassgridError(secrets.mask(str(error)), "Check --tools or --mcp.") from None
        finally:
            await sandbox.close()
    specs = []
    for spec in tools.specs:  # Trials record calls under their real names, not the offered ones.
        real = tools.real_call(ToolCall("", spec.name, spec.schema.get("properties", {})))
        schema = spec.schema | {"properties": real.arguments}
        specs.append(ToolSpec(real.name, spec.description, schema))
    return specs


def _tools_in(documents: list[Document]) -> AgentTools:
    """Find the declared tools. If there are none, each public function may be one."""
    declared: list[ToolSpec] = []
    public: list[ToolSpec] = []
    listed: set[str] = set()
    unparsed = []
    for document in documents:
        if format_suffix(document.path) in _DATA_SUFFIXES:
            declared += _definitions_in(read_document(document.path))
        elif tree := _python_in(document):
            declared += _declared_in(tree)
            # A decorator may rename its function, and then only that name is a tool.
            plain = [each for each in _public_functions(tree) if not _tool_decorators(each)]
            public += [_spec_of(each.name, each) for each in plain]
            listed.update(_listed_in(tree))
        elif not document.is_prose:
            unparsed.append(document.text)
    declared += [spec for spec in public if spec.name in listed]
    return AgentTools(declared or public, "\n".join(unparsed))


def _python_in(document: Document) -> ast.Module | None:
    if format_suffix(document.path) == ".py":
        unreadable = contextlib.suppress(SyntaxError, MemoryError)
        with unreadable, warnings.catch_warnings(action="ignore"):
            return ast.parse(document.unmasked)
    return None


def _definitions_in(data: object) -> Iterator[ToolSpec]:
    """Yield the tools that JSON data defines, in the form of any API."""
    record = as_object(data)
    schema = next((record[key] for key in _SCHEMA_KEYS if key in record), None)
    if isinstance(record.get("name"), str) and isinstance(schema, dict):
        is_bare = schema.keys().isdisjoint(("type", "properties"))  # It lists only the parameters.
        yield ToolSpec(record["name"], "", {"properties": schema} if is_bare else schema)
    elif isinstance(data, dict | list):
        for member in record.values() or data:
            yield from _definitions_in(member)


def _declared_in(tree: ast.Module) -> Iterator[ToolSpec]:
    """Yield the tools that have a definition as a dict, or a decorator such as `@mcp.tool()`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Dict):
            yield from _definitions_in(structure_in(ast.unparse(node)))
        elif isinstance(node, _Function):
            for decorator in _tool_decorators(node):
                renamed = re.search(r"(?:\(|\bname(?:_override)?=)'([\w.-]+)'", decorator)
                yield _spec_of(renamed[1] if renamed else node.name, node)


def _tool_decorators(function: _Function) -> list[str]:
    decorators = map(ast.unparse, function.decorator_list)
    return [each for each in decorators if "tool" in each.partition("(")[0].split(".")[-1].lower()]


def _listed_in(tree: ast.Module) -> Iterator[str]:
    """Yield the names in values such as `TOOLS = [refund]` and `Agent(tools=[self.refund])`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.keyword) and node.value:
            target, _, value = ast.unparse(node).partition("=")
            if "tools" in target.lower():
                yield from re.findall(r"\b\w+\b(?![('])", value)


def _public_functions(tree: ast.Module) -> Iterator[_Function]:
    for node in tree.body:
        for each in node.body if isinstance(node, ast.ClassDef) else [node]:
            if isinstance(each, _Function) and not re.match("_|main$|close$", each.name):
                yield each


def _spec_of(name: str, function: _Function) -> ToolSpec:
    properties = {}
    for parameter in (*function.args.args, *function.args.kwonlyargs):
        if parameter.arg not in _NOT_FROM_THE_MODEL:
            json_type = _JSON_TYPES.get(getattr(parameter.annotation, "id", ""))
            properties[parameter.arg] = {"type": json_type} if json_type else {}
    takes_any = function.args.kwarg is not None
    return ToolSpec(name, "", {"properties": properties, "additionalProperties": takes_any})
