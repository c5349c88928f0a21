"""YAML, read so that `007` and `no` stay text."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.files import json_rows
from passgrid.core.input.files.row import Row, repeated_name
from passgrid.core.vocabulary.values import WrittenFloat

if TYPE_CHECKING:
    import yaml

_LOOKS_LIKE_YAML = re.compile(
    r"(?:[ \t]*(?:#.*)?\n)*(?:---[ \t]*\n|- +\w+:\s|\w+:[ \t]*\n\s*- +\w+:\s)"
)
_MOST_VALUES = 2_000_000
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_JSON_SCALAR = re.compile(r"true|false|-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?")


class _Converter:
    """Nodes to plain values. Only what JSON would call a number or a boolean becomes one."""

    def __init__(self) -> None:
        self._made = 0

    def members(self, node: yaml.Node) -> dict[str, yaml.Node]:
        inherited: dict[str, yaml.Node] = {}
        own: dict[str, yaml.Node] = {}
        for key, value in node.value:
            self._count(key)
            if key.tag == _MERGE:
                for source in value.value if value.id == "sequence" else [value]:
                    inherited = (self.members(source) if source.id == "mapping" else {}) | inherited
            elif key.id != "scalar":
                raise PassgridError(
                    "a key here is not text", "Put text with braces in quotes.", line=_line(key)
                )
            elif own.setdefault(key.value, value) is not value:
                raise repeated_name(key.value, _line(key))
        return inherited | own

    def value(self, node: Any) -> Any:
        self._count(node)
        if node.id == "mapping":
            return {name: self.value(item) for name, item in self.members(node).items()}
        if node.id == "sequence":
            return [self.value(item) for item in node.value]
        text: str = node.value
        if node.tag == _NULL:
            return None
        if node.style or text == "-0" or not _JSON_SCALAR.fullmatch(text):
            return text
        if text in ("true", "false"):
            return text == "true"
        return WrittenFloat(text) if "." in text else int(text)

    def _count(self, node: yaml.Node) -> None:
        self._made += 1
        if self._made > _MOST_VALUES:
            raise PassgridError(
                f"it expands to more than {_MOST_VALUES:,} values",
                "Use fewer aliases, or JSON Lines.",
                line=_line(node),
            )

    def rows(self, node: Any, known: Collection[str]) -> list[Row]:
        if node.id == "sequence":
            return [Row(_line(item), self.value(item)) for item in node.value]
        value = self.value(node)
        if isinstance(value, dict):
            members = self.members(node)
            inner = json_rows.wrapped_list_name(value, known, _line(node))
            if (inner := inner or json_rows.wrapped_object_name(value, known)) is not None:
                return self.rows(members[inner], known)
            if json_rows.maps_names_to_rows(value):
                return [Row(_line(members[name]), row, name) for name, row in value.items()]
        return [] if value is None else [Row(_line(node), value)]


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def read(text: str, suffix: str, known: Collection[str]) -> list[Row] | None:
    """None if the text is not YAML."""
    if suffix not in (".yaml", ".yml") and not _LOOKS_LIKE_YAML.match(text):
        return None
    import yaml

    try:
        # The Python parser is slower than libyaml, but deep nesting cannot crash it.
        documents = list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise PassgridError(
            f"this is not valid YAML ({getattr(error, 'problem', 'it holds a control character')})",
            "Indent with spaces, and put text that holds ': ' or '#' in quotes.",
            line=mark.line + 1 if mark else text.count("\n", 0, getattr(error, "position", 0)) + 1,
        ) from None
    if len(documents) == 1 and isinstance(documents[0], yaml.ScalarNode):
        return None
    converter = _Converter()
    return [row for document in documents for row in converter.rows(document, known)]
