"""Read the rows of JSON, JSON Lines and YAML files."""

from __future__ import annotations

import bisect
import json
import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import listing, name_key
from passgrid.core.input.files.rows import Row, names_a_column, repeated_name
from passgrid.core.records.values import WrittenFloat

if TYPE_CHECKING:
    import yaml


_SUFFIXES = {".json", ".jsonl", ".ndjson"}
# Space, commas and comments may stand between rows.
_GAP = lazy_regex(r"(?:[\s,]+|(?://|#)[^\n]*|/\*.*?\*/)*", re.DOTALL)
_COLON = lazy_regex(r"\s*:\s*")
_LOOKS_LIKE_JSON = lazy_regex(r'\{\s*"[^"\n]*"\s*:|\[\s*(?:\{|"|\]\s*$)')

# After any comments, YAML starts with `---`, a list of mappings, or a name above such a list.
_LOOKS_LIKE_YAML = lazy_regex(
    r"(?:[ \t]*(?:#.*)?\n)*(?:---[ \t]*\n|- +\w+:\s|\w+:[ \t]*\n\s*- +\w+:\s)"
)
_MOST_VALUES = 2_000_000
_NULL_TAG = "tag:yaml.org,2002:null"
_MERGE_TAG = "tag:yaml.org,2002:merge"
_JSON_SCALAR = lazy_regex(r"true|false|-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?")

_LIST_NAMES = ("tasks", "data", "items", "rows", "records", "samples", "examples", "cases", "tests")


def json_rows(text: str, suffix: str, known: Collection[str]) -> list[Row] | None:
    """Return the text's rows, or None if it is not JSON."""
    start = _skip(_GAP, text, 0)
    opening = text[start : start + 1]
    if suffix in (".yaml", ".yml") and not text.startswith('{"', start):
        return None
    is_named_json = suffix in _SUFFIXES and opening in ("{", "[", '"')
    if not is_named_json and not _LOOKS_LIKE_JSON.match(text, start):
        if suffix in _SUFFIXES and _LOOKS_LIKE_JSON.search(text):
            _JsonText(text).value_at(start)  # This raises about the text before the JSON.
        return None
    if opening == '"':
        first_line = text[start:].partition("\n")[0]
        if names_a_column(first_line.split(","), known):
            return None  # It is the quoted header of a table.
    document = _JsonText(text)
    values = list(document.values_from(start))
    if opening == "{" and len(values) == 1:
        at, value = values[0]
        return document.unwrap(at, value, known)
    return [Row(document.line_of(at), value) for at, value in values]


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


class _JsonText:
    """This class reads JSON text by position, so that each row's line is known."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._line_ends = [match.start() for match in re.finditer("\n", text)]
        self._decoder = json.JSONDecoder(
            parse_float=WrittenFloat, strict=False, object_pairs_hook=self._object
        )
        self._value_start = 0  # The value that is being decoded starts here.
        self._list_end = 0  # The list that was read last ends here.

    def line_of(self, at: int) -> int:
        return bisect.bisect_left(self._line_ends, at) + 1

    def value_at(self, at: int) -> tuple[Any, int]:
        """Return the value that starts here, and where it ends."""
        self._value_start = at
        try:
            return self._decoder.raw_decode(self._text, at)
        except json.JSONDecodeError as error:
            raise _invalid_json(error, self.line_of(at)) from None
        except ValueError:
            raise PassgridError(
                "a number here is too long", "Put it in quotes.", line=self.line_of(at)
            ) from None

    def values_from(self, at: int) -> Iterator[tuple[int, Any]]:
        """Yield the start and value of each row up to the end of the text. Lists are opened."""
        at = _skip(_GAP, self._text, at)
        while at < len(self._text):
            if self._text[at] == "[":
                yield from self._items(at)
                end = self._list_end
            else:
                value, end = self.value_at(at)
                yield at, value
            at = _skip(_GAP, self._text, end)

    def unwrap(self, at: int, value: dict[str, Any], known: Collection[str]) -> list[Row]:
        """Return the rows of a file that is one object: a wrapper, a map of rows, or one row."""
        starts = self._member_starts(at)
        name = _wrapped_list_name(value, known, self.line_of(at))
        if name is not None:
            return [Row(self.line_of(start), item) for start, item in self._items(starts[name])]
        name = _wrapped_object_name(value, known)
        if name is not None:
            return self.unwrap(starts[name], value[name], known)
        if _maps_names_to_rows(value):
            return [Row(self.line_of(starts[key]), row, key) for key, row in value.items()]
        return [Row(self.line_of(at), value)]

    def _items(self, list_start: int) -> Iterator[tuple[int, Any]]:
        at = _skip(_GAP, self._text, list_start + 1)
        while at < len(self._text):
            if self._text[at] == "]":
                self._list_end = at + 1
                return
            value, end = self.value_at(at)
            yield at, value
            at = _skip(_GAP, self._text, end)
        raise PassgridError(
            "the list that opens here is never closed",
            "The file may be cut short; end it with ].",
            line=self.line_of(list_start),
        )

    def _member_starts(self, object_start: int) -> dict[str, int]:
        """Return where each value of a valid object starts."""
        starts = {}
        at = _skip(_GAP, self._text, object_start + 1)
        while self._text[at] != "}":
            name, name_end = self.value_at(at)
            starts[name] = _skip(_COLON, self._text, name_end)
            _, value_end = self.value_at(starts[name])
            at = _skip(_GAP, self._text, value_end)
        return starts

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """Build an object, refusing a name that is given two different values."""
        members: dict[str, Any] = {}
        for name, value in pairs:
            if name not in members:
                members[name] = value
            elif members[name] != value:
                raise repeated_name(name, self.line_of(self._value_start))
        return members


def _invalid_json(error: json.JSONDecodeError, row_line: int) -> PassgridError:
    # An unclosed row of JSON Lines is noticed only where the next one starts.
    if error.lineno == row_line + 1 and error.colno == 1:
        detail = "this row is not closed"
        line = row_line
    else:
        detail = f"{error.msg}: column {error.colno}"
        line = error.lineno
    return PassgridError(
        f"this is not valid JSON ({detail})",
        "Check the quotes, commas and brackets there.",
        line=line,
    )


# YAML is read node by node, so that `007` and `no` stay text.


def yaml_rows(text: str, suffix: str, known: Collection[str]) -> list[Row] | None:
    """Return the text's rows, or None if it is not YAML."""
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
            inner = _wrapped_list_name(value, known, _line(node))
            if inner is None:
                inner = _wrapped_object_name(value, known)
            if inner is not None:
                return self.rows(members[inner], known)
            if _maps_names_to_rows(value):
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


# These functions find the rows in a JSON or YAML file that is one object.


def _wrapped_list_name(value: dict[str, Any], known: Collection[str], line: int) -> str | None:
    """Return the name of the member that is the list of rows, if there is one."""
    # A wrapper may have a name or an id of its own. Any other known column makes it a row.
    is_row = names_a_column((name for name in value if name_key(name) not in ("id", "name")), known)
    lists_of_rows = []
    other_lists = []
    for name, member in value.items():
        if not isinstance(member, list):
            continue
        if _starts_with_rows(member, known):
            if name_key(name) not in known:
                lists_of_rows.append(name)
        elif not is_row:
            other_lists.append(name)
    usually_named = [name for name in lists_of_rows + other_lists if name_key(name) in _LIST_NAMES]
    candidates = usually_named or lists_of_rows or other_lists
    if len(candidates) > 1:
        raise PassgridError(
            f"it holds several lists ({listing(candidates)})",
            "Keep only the one with the rows.",
            line=line,
        )
    return candidates[0] if candidates else None


def _starts_with_rows(items: list[Any], known: Collection[str]) -> bool:
    return any(isinstance(item, dict) and names_a_column(item, known) for item in items[:5])


def _wrapped_object_name(value: dict[str, Any], known: Collection[str]) -> str | None:
    """Return the name of the only member that is an object, if the rows are inside it."""
    names = [name for name, member in value.items() if isinstance(member, dict)]
    if len(names) != 1:
        return None
    inner = value[names[0]]
    if names_a_column(value, known) or names_a_column(inner, known):
        return None
    if _maps_names_to_rows(inner) or any(isinstance(member, list) for member in inner.values()):
        return names[0]
    return None


def _maps_names_to_rows(value: dict[str, Any]) -> bool:
    return bool(value) and all(isinstance(member, dict) for member in value.values())
