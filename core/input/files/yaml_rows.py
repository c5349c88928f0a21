"""YAML, read so that `007` and `no` stay text."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.files import wrappers
from passgrid.core.input.files.row import Row, repeated_name
from passgrid.core.vocabulary.values import WrittenFloat

if TYPE_CHECKING:
    import yaml

# After any comments, YAML starts with `---`, a list of mappings, or a name above such a list.
_LOOKS_LIKE_YAML = re.compile(
    r"(?:[ \t]*(?:#.*)?\n)*(?:---[ \t]*\n|- +\w+:\s|\w+:[ \t]*\n\s*- +\w+:\s)"
)
_MOST_VALUES = 2_000_000
_NULL_TAG = "tag:yaml.org,2002:null"
_MERGE_TAG = "tag:yaml.org,2002:merge"
_JSON_SCALAR = re.compile(r"true|false|-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?")


def read(text: str, suffix: str, known: Collection[str]) -> list[Row] | None:
    """Return None if the text is not YAML."""
    if suffix not in (".yaml", ".yml") and not _LOOKS_LIKE_YAML.match(text):
        return None
    import yaml

    try:
        # The Python parser is slower than libyaml, but deep nesting cannot crash it.
        documents = list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise _invalid_yaml(error, text) from None
    if len(documents) == 1 and isinstance(documents[0], yaml.ScalarNode):
        return None
    converter = _Converter()
    return [row for document in documents for row in converter.rows(document, known)]


def document(text: str) -> Any:
    """Return the text as one value, or None if it is not one valid document."""
    import yaml

    try:
        node = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError:
        return None
    return node and _Converter().value(node)


def _invalid_yaml(error: yaml.YAMLError, text: str) -> PassgridError:
    # The parser's errors have a problem and a mark. The reader's have only a position.
    problem = getattr(error, "problem", "it holds a control character")
    mark = getattr(error, "problem_mark", None)
    lines_before = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
    return PassgridError(
        f"this is not valid YAML ({problem})",
        "Indent with spaces, and put text that holds ': ' or '#' in quotes.",
        line=lines_before + 1,
    )


class _Converter:
    """A converter turns nodes into values, and counts them, as aliases can multiply without end."""

    def __init__(self) -> None:
        self._value_count = 0

    def rows(self, node: Any, known: Collection[str]) -> list[Row]:
        if node.id == "sequence":
            return [Row(_line(item), self.value(item)) for item in node.value]
        value = self.value(node)
        if value is None:
            return []
        if isinstance(value, dict):
            members = self._members(node)
            inner = wrappers.wrapped_list_name(value, known, _line(node))
            if inner is None:
                inner = wrappers.wrapped_object_name(value, known)
            if inner is not None:
                return self.rows(members[inner], known)
            if wrappers.maps_names_to_rows(value):
                return [Row(_line(members[name]), row, name) for name, row in value.items()]
        return [Row(_line(node), value)]

    def value(self, node: Any) -> Any:
        self._count(node)
        if node.id == "mapping":
            return {name: self.value(item) for name, item in self._members(node).items()}
        if node.id == "sequence":
            return [self.value(item) for item in node.value]
        return _scalar(node)

    def _members(self, mapping: yaml.Node) -> dict[str, yaml.Node]:
        """Return a mapping's own members, and those that it merges in with `<<`."""
        inherited: dict[str, yaml.Node] = {}
        own: dict[str, yaml.Node] = {}
        for key, value in mapping.value:
            self._count(key)
            if key.tag == _MERGE_TAG:
                sources = value.value if value.id == "sequence" else [value]
                for source in sources:
                    if source.id == "mapping":
                        inherited = self._members(source) | inherited
            elif key.id != "scalar":
                raise PassgridError(
                    "a key here is not text", "Put text with braces in quotes.", line=_line(key)
                )
            elif key.value in own and own[key.value] is not value:
                raise repeated_name(key.value, _line(key))
            else:
                own[key.value] = value
        return inherited | own

    def _count(self, node: yaml.Node) -> None:
        self._value_count += 1
        if self._value_count > _MOST_VALUES:
            raise PassgridError(
                f"it expands to more than {_MOST_VALUES:,} values",
                "Use fewer aliases, or JSON Lines.",
                line=_line(node),
            )


def _scalar(node: yaml.ScalarNode) -> Any:
    """Return a scalar's value. Only what JSON would call a number or a boolean becomes one."""
    text: str = node.value
    if node.tag == _NULL_TAG:
        return None
    if node.style or text == "-0" or not _JSON_SCALAR.fullmatch(text):
        return text
    if text in ("true", "false"):
        return text == "true"
    return WrittenFloat(text) if "." in text else int(text)


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1
