"""Fit tools' names and schemas to what model APIs take. MCP allows more than they do."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable
from itertools import count
from typing import Any

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.chat.messages import as_object, objects_in, without_keys
from passgrid.core.records.values import as_text

Schema = dict[str, Any]
_LONGEST_NAME = 64
_ARGUMENT_NAME = lazy_regex(r"[A-Za-z0-9_.-]{1,64}")  # Anthropic takes no other.
_NOT_AT_THE_TOP = ("$ref", "allOf", "anyOf", "oneOf", "not", "enum", "const")
# These keywords hold schemas. Others, such as `default`, hold data that may look like one.
_HOLD_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_HOLD_DIRECTLY = ("items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf", "not")


def fitted_name(name: str, taken: Collection[str] = ()) -> str:
    """Return the nearest name that is free, and that OpenAI, Anthropic and Gemini all take."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if not re.match(r"[A-Za-z_]", plain):
        plain = f"_{plain}"
    suffixes = (f"_{number}" if number > 1 else "" for number in count(1))
    candidates = (plain[: _LONGEST_NAME - len(suffix)] + suffix for suffix in suffixes)
    return next(candidate for candidate in candidates if candidate not in taken)


def fitted_schema(schema: Schema) -> Schema:
    """Return a plain object schema that allows all that `schema` does, and describes the rest."""
    properties, required = _arguments_of(schema, schema, ())
    fitted = without_keys(schema, *_NOT_AT_THE_TOP) | {"type": "object", "properties": properties}
    if required:
        fitted["required"] = required
    if rules := {key: schema[key] for key in _NOT_AT_THE_TOP if key in schema and key != "$ref"}:
        said = f"The arguments must also fit this schema: {json.dumps(rules, ensure_ascii=False)}"
        fitted["description"] = f"{as_text(schema.get('description'))} {said}".strip()
    whole: Schema = _with_items(fitted)
    return whole


def with_fitted_arguments(schema: Schema) -> tuple[Schema, dict[str, str]]:
    """Rename arguments such as `$top`. Return the schema, and each real name by its new one."""
    properties = schema["properties"]
    new_names: dict[str, str] = {}
    for name in properties:
        if not _ARGUMENT_NAME.fullmatch(name):
            new_names[name] = fitted_name(name, [*properties, *new_names.values()])
    renamed: Schema = {
        "properties": {new_names.get(name, name): shape for name, shape in properties.items()}
    }
    if required := _required_by(schema):
        renamed["required"] = [new_names.get(name, name) for name in required]
    return schema | renamed, {new: real for real, new in new_names.items()}


def _arguments_of(
    schema: Schema, root: Schema, followed: tuple[str, ...]
) -> tuple[Schema, list[str]]:
    """Return the properties that any of its branches has, and the names that every call needs."""
    always = [(as_object(schema.get("properties")), _required_by(schema))]
    reference = as_text(schema.get("$ref"))
    if reference.startswith("#/") and reference not in followed:
        target = root
        for key in reference.split("/")[1:]:
            target = as_object(target.get(key))
        always.append(_arguments_of(target, root, (*followed, reference)))
    always += [_arguments_of(part, root, followed) for part in objects_in(schema.get("allOf"))]
    for keyword in ("anyOf", "oneOf"):
        branches = [_arguments_of(part, root, followed) for part in objects_in(schema.get(keyword))]
        if branches:
            in_all = [name for name in branches[0][1] if all(name in each for _, each in branches)]
            always.append((_either(each for each, _ in branches), in_all))
    properties: Schema = {}
    for more, _ in always:
        properties |= without_keys(more, *properties)
    return properties, list(dict.fromkeys(name for _, names in always for name in names))


def _either(alternatives: Iterable[Schema]) -> Schema:
    """Merge properties. One that the alternatives describe differently may have any shape."""
    shapes: dict[str, list[Any]] = {}
    for properties in alternatives:
        for name, shape in properties.items():
            if shape not in shapes.setdefault(name, []):
                shapes[name].append(shape)
    return {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in shapes.items()}


def _required_by(schema: Schema) -> list[str]:
    names = schema.get("required")
    return [as_text(name) for name in names] if isinstance(names, list) else []


def _with_items(schema: Any) -> Any:
    """Give arrays `items` for OpenAI, and tuples their newer spelling for Anthropic."""
    if isinstance(schema, list):
        return [_with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    fitted = dict(schema)
    if isinstance(fitted.get("items"), list):
        fitted["prefixItems"] = fitted.pop("items")
    kinds = fitted.get("type")
    if "array" in (kinds if isinstance(kinds, list) else [kinds]):
        fitted.setdefault("items", {})
    for keyword, held in fitted.items():
        if keyword in _HOLD_DIRECTLY:
            fitted[keyword] = _with_items(held)
        elif keyword in _HOLD_BY_NAME:
            fitted[keyword] = {name: _with_items(each) for name, each in as_object(held).items()}
    return fitted
