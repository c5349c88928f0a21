"""Parse single settings, from how people write them to their types.

Each parser takes the value, and the name to call the setting by in an error. A value may come
from a flag, the campaign file or Python. What a parser returns is still checked against the
field's type, which also turns the text of a number into the number.

A command's `--help` loads this module, so a parser imports slow modules only when it runs.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import name_key, one_line, user_pattern
from passgrid.core.base.units import parse_rate

_SHELL_OPERATORS = ("|", "&&", ";", ">", "<")
_TOKEN_MULTIPLES = {"": 1, "k": 1e3, "m": 1e6}


def half_width(value: object, name: str) -> float:
    rate = parse_rate(value, name)
    if not 0 < rate < 0.5:
        raise PassgridError(f"{name} {value} must be above 0% and below 50%", "Write 3% or 0.03.")
    return rate


def confidence(value: object, name: str) -> float:
    rate = parse_rate(value, name)
    if not 0.5 <= rate < 1:
        raise PassgridError(f"{name} {value} must be from 50% to below 100%", "Write 95% or 0.95.")
    return rate


def count_and_rate(value: object, name: str) -> tuple[int, float]:
    count, colon, rate = str(value).partition(":")
    if not colon or not count.strip().isdecimal():
        raise PassgridError(f"{name} '{value}' is not K:RATE", "For all of 5 at 60%, write 5:60%.")
    return int(count), parse_rate(rate, name)


def dollars(value: object, name: str) -> str:
    return str(value).removeprefix("$")


def token_count(value: object, name: str) -> object:
    """Read `500,000`, `500k` or `0.5M`. Anything else is left for the type check to refuse."""
    text = re.sub("[,_]", "", str(value).lower())
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?)([km]?)", text)
    if not match:
        return value
    number, suffix = match.groups()
    return round(float(number) * _TOKEN_MULTIPLES[suffix])


def texts(value: object, name: str) -> list[str]:
    return _as_texts(value)


def exit_codes(value: object, name: str) -> list[str]:
    return [code.strip() for text in _as_texts(value) for code in text.split(",")]


def error_patterns(value: object, name: str) -> list[str]:
    patterns = _as_texts(value)
    if not all(patterns):
        raise PassgridError(f"{name} is empty, so it would match everything", "Give some text.")
    return patterns


def paths(value: object, name: str) -> list[str]:
    return [os.fspath(one) if isinstance(one, os.PathLike) else str(one) for one in as_list(value)]


def globs(value: object, name: str) -> list[str]:
    patterns = _as_texts(value)
    for pattern in patterns:
        if not pattern.strip() or ".." in pattern.split("/") or pattern.startswith("!"):
            raise PassgridError(
                f"{name} cannot take '{pattern}'",
                "Name files inside the template, such as 'tests/**', without .. or a leading !.",
            )
    return patterns


def hook(value: object, name: str) -> list[str] | str:
    script_or_words = value.strip() if isinstance(value, str) else _as_texts(value)
    if not script_or_words:
        raise PassgridError(f"{name} is empty", "Give a command, or leave it out.")
    return script_or_words


def command(value: object, name: str) -> list[str]:
    if not isinstance(value, str):
        return _as_texts(value)
    try:
        words = shlex.split(value)
    except ValueError:
        raise PassgridError(f"{name} has an unclosed quote", "Close it.") from None
    for word in words:
        if word in _SHELL_OPERATORS:
            raise PassgridError(
                f"{name} has '{word}', but it runs without a shell",
                'Put it in a script, or write ["sh", "-c", "…"].',
            )
    return words


def environment(value: object, name: str) -> dict[str, str]:
    if isinstance(value, Mapping):
        assignments = [(str(variable), "=", content) for variable, content in value.items()]
    else:
        assignments = [text.partition("=") for text in _as_texts(value)]
    variables = {}
    for variable, equals, content in assignments:
        if not variable or not equals or "=" in variable:
            raise PassgridError(f"{name} '{one_line(variable)}' sets nothing", "Write NAME=VALUE.")
        variables[variable] = str(content).lower() if isinstance(content, bool) else str(content)
    return variables


def headers(value: object, name: str) -> dict[str, str]:
    if isinstance(value, Mapping):
        return {str(header): str(content) for header, content in value.items()}
    parsed = {}
    for header, content in _pairs(value, ":"):
        if not header or content is None:
            raise PassgridError(
                f"{name} needs a name and a value", "Write 'Authorization: Bearer $TOKEN'."
            )
        parsed[header] = content
    return parsed


def mcp_servers(value: object, name: str) -> str | list[str]:
    """Read the servers. A single one stays text, which is how recordings have it."""
    if not all(isinstance(server, str) for server in as_list(value)):
        raise PassgridError(
            f"{name} must be a command or an address, or a list of those",
            'Write ["python server.py", "https://example.com/mcp"].',
        )
    servers = list(dict.fromkeys(_as_texts(value)))
    for server in servers:
        mcp_address(server)  # It may raise, and here the error can be given its line.
    return servers[0] if len(servers) == 1 else servers


def mcp_address(server: str) -> tuple[str, dict[str, str]]:
    """Return a server's address and the headers after it. Both are empty for a command."""
    if not server.startswith(("http://", "https://")):
        return "", {}
    url, _, rest = server.partition(" ")
    if re.match(r"https?://[^/?]*@", url):
        raise PassgridError("--mcp holds a password", "Send it with --mcp-header instead.")
    return url, headers(command(rest, "--mcp"), "a header after the address in --mcp")


def json_value(value: object, name: str) -> Any:
    import json

    from passgrid.core.records.values import to_json_data

    if not isinstance(value, str):
        return to_json_data(value)
    try:
        return json.loads(value)
    except (ValueError, RecursionError) as error:
        raise PassgridError(
            f"{name} is not valid JSON ({error})",
            """Keep placeholders inside quotes, as in '{"question": "{input}"}'.""",
        ) from None


def fault_rates(value: object, name: str) -> dict[str, float]:
    from passgrid.core.records import faults

    kinds = {name_key(kind): kind for kind in faults.KINDS}
    rates = {}
    for written, rate in _pairs(value, ":"):
        kind = kinds.get(name_key(written))
        if kind is None:
            remedy = f"{suggest(written, faults.KINDS)}Use {', '.join(faults.KINDS)}."
            raise PassgridError(f"{name} '{one_line(written)}' is no kind of fault", remedy)
        rates[kind] = faults.USUAL_RATE if rate is None else parse_rate(rate, name)
    return rates


def tool_names(value: object, name: str) -> list[str]:
    return _split_at_commas(value)


def tool_orders(value: object, name: str) -> list[list[str]]:
    orders = [_split_at_commas(order) for order in as_list(value)]
    if any(len(order) < 2 for order in orders):
        raise PassgridError(f"{name} needs two tools or more", 'Write "check_policy,refund".')
    return orders


def call_limits(value: object, name: str) -> dict[str, Any]:
    """Read `TOOL=N`, or a bare `N`, which limits the calls of all tools together."""
    limits = {}
    for before_equals, after_equals in _pairs(value, "="):
        if after_equals is None:
            limits["*"] = before_equals
        else:
            limits[before_equals] = after_equals
    return limits


def approvals(value: object, name: str) -> dict[str, Any]:
    return {tool: approver or "user" for tool, approver in _pairs(value, "=")}


def handoffs(value: object, name: str) -> dict[str, list[str]]:
    required = {agent: _split_at_commas(fields or "") for agent, fields in _pairs(value, "=")}
    if not all(required.values()):
        raise PassgridError(f"{name} names no field", "Write billing=order_id,amount.")
    return required


def mode_patterns(value: object, name: str) -> dict[str, str]:
    patterns = {}
    for mode, pattern in _pairs(value, "="):
        if not mode or not pattern:
            raise PassgridError(f"{name} needs a name and a pattern", "Write 'refusal=I cannot'.")
        try:
            user_pattern(str(pattern))
        except re.error as error:
            cause = f"the pattern of {name} {one_line(mode)} is not valid ({error})"
            raise PassgridError(cause, "Correct it. A literal bracket needs a backslash.") from None
        patterns[mode] = str(pattern)
    return patterns


def as_list(value: object) -> list[Any]:
    """Return the items of a list or a tuple. Any other value is one item."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _as_texts(value: object) -> list[str]:
    return [str(item) for item in as_list(value)]


def _split_at_commas(value: object) -> list[str]:
    parts = [part.strip() for text in _as_texts(value) for part in text.split(",")]
    return [part for part in parts if part]


def _pairs(value: object, separator: str) -> list[tuple[str, Any]]:
    """Read a table, or texts such as `key=value`. A text with no separator has the value None."""
    if isinstance(value, Mapping):
        return [(str(key).strip(), content) for key, content in value.items()]
    pairs: list[tuple[str, Any]] = []
    for text in _as_texts(value):
        if separator in text:
            key, content = text.split(separator, 1)
            pairs.append((key.strip(), content.strip()))
        else:
            pairs.append((text.strip(), None))
    return pairs
