"""Single settings, from how people write them to their types."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.patterns import user_pattern
from passgrid.core.base.text import name_key, one_line
from passgrid.core.base.units import parse_duration, parse_rate
from passgrid.core.vocabulary import faults
from passgrid.core.vocabulary.values import to_json_data


def _fine_rate(value: object, name: str) -> float:
    rate = parse_rate(value, name)
    if not 0 < rate < 0.5:
        raise PassgridError(f"{name} {value} must be above 0% and below 50%", "Write 3% or 0.03.")
    return rate


def _confidence(value: object, name: str) -> float:
    rate = parse_rate(value, name)
    if not 0.5 <= rate < 1:
        raise PassgridError(f"{name} {value} must be from 50% to below 100%", "Write 95% or 0.95.")
    return rate


def _repeat_gate(value: object, name: str) -> tuple[int, float]:
    k, colon, rate = str(value).partition(":")
    if not colon or not k.strip().isdecimal():
        raise PassgridError(f"{name} '{value}' is not K:RATE", "For all of 5 at 60%, write 5:60%.")
    return int(k), parse_rate(rate, name)


def _token_count(value: object, name: str) -> object:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?)([km]?)", re.sub("[,_]", "", str(value).lower()))
    return round(float(found[1]) * {"": 1, "k": 1e3, "m": 1e6}[found[2]]) if found else value


def as_list(value: object, name: str) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _words(value: object, name: str) -> list[str]:
    return [str(item) for item in as_list(value, name)]


def _exit_codes(value: object, name: str) -> list[str]:
    return [code.strip() for item in _words(value, name) for code in item.split(",")]


def _patterns(value: object, name: str) -> list[str]:
    patterns = _words(value, name)
    if not all(patterns):
        raise PassgridError(f"{name} is empty, so it would match everything", "Give some text.")
    return patterns


def _hook(value: object, name: str) -> list[str] | str:
    hook = value.strip() if isinstance(value, str) else _words(value, name)
    if not hook:
        raise PassgridError(f"{name} is empty", "Give a command, or leave it out.")
    return hook


def _command(value: object, name: str) -> list[str]:
    if not isinstance(value, str):
        return _words(value, name)
    try:
        words = shlex.split(value)
    except ValueError:
        raise PassgridError(f"{name} has an unclosed quote", "Close it.") from None
    if operator := next((word for word in words if word in ("|", "&&", ";", ">", "<")), None):
        raise PassgridError(
            f"{name} has '{operator}', but it runs without a shell",
            'Put it in a script, or write ["sh", "-c", "…"].',
        )
    return words


def _environment(value: object, name: str) -> dict[str, str]:
    if isinstance(value, Mapping):
        pairs = [(str(key), "=", item) for key, item in value.items()]
    else:
        pairs = [item.partition("=") for item in _words(value, name)]
    for key, equals, _ in pairs:
        if not key or not equals or "=" in key:
            raise PassgridError(f"{name} '{one_line(key)}' sets nothing", "Write NAME=VALUE.")
    return {
        key: str(item).lower() if isinstance(item, bool) else str(item) for key, _, item in pairs
    }


def _headers(value: object, name: str) -> dict[str, str]:
    if isinstance(value, Mapping):
        return {str(key): str(item) for key, item in value.items()}
    pairs = [item.partition(":") for item in _words(value, name)]
    if not all(key.strip() and colon for key, colon, _ in pairs):
        raise PassgridError(
            f"{name} needs a name and a value", "Write 'Authorization: Bearer $TOKEN'."
        )
    return {key.strip(): item.strip() for key, _, item in pairs}


def _json(value: object, name: str) -> Any:
    if not isinstance(value, str):
        return to_json_data(value)
    try:
        return json.loads(value)
    except (ValueError, RecursionError) as error:
        raise PassgridError(
            f"{name} is not valid JSON ({error})",
            """Keep placeholders inside quotes, as in '{"question": "{input}"}'.""",
        ) from None


def _pairs(value: object, separator: str) -> list[tuple[str, Any]]:
    """A table, or words such as `key=value`. A word without the separator has the value None."""
    if isinstance(value, Mapping):
        return [(str(key).strip(), item) for key, item in value.items()]
    parts = (word.partition(separator) for word in _words(value, ""))
    return [(key.strip(), item.strip() if found else None) for key, found, item in parts]


def _names(value: object, name: str) -> list[str]:
    return [
        part.strip() for word in _words(value, name) for part in word.split(",") if part.strip()
    ]


def _faults(value: object, name: str) -> dict[str, float]:
    rates, kinds = {}, {name_key(kind): kind for kind in faults.KINDS}
    for written, rate in _pairs(value, ":"):
        if (kind := kinds.get(name_key(written))) is None:
            remedy = f"{suggest(written, faults.KINDS)}Use {', '.join(faults.KINDS)}."
            raise PassgridError(f"{name} '{one_line(written)}' is no kind of fault", remedy)
        rates[kind] = faults.USUAL_RATE if rate is None else parse_rate(rate, name)
    return rates


def _orders(value: object, name: str) -> list[list[str]]:
    chains = [_names(chain, name) for chain in as_list(value, name)]
    if any(len(chain) < 2 for chain in chains):
        raise PassgridError(f"{name} needs two tools or more", 'Write "check_policy,refund".')
    return chains


def _call_limits(value: object, name: str) -> dict[str, Any]:
    return dict(("*", key) if most is None else (key, most) for key, most in _pairs(value, "="))


def _handoffs(value: object, name: str) -> dict[str, list[str]]:
    needs = {agent: _names(keys or "", name) for agent, keys in _pairs(value, "=")}
    if not all(needs.values()):
        raise PassgridError(f"{name} names no field", "Write billing=order_id,amount.")
    return needs


def _mode_patterns(value: object, name: str) -> dict[str, str]:
    for mode, pattern in (pairs := _pairs(value, "=")):
        if not (mode and pattern):
            raise PassgridError(f"{name} needs a name and a pattern", "Write 'refusal=I cannot'.")
        try:
            user_pattern(str(pattern))
        except (re.error, RecursionError, OverflowError) as error:
            cause = f"the pattern of {name} {one_line(mode)} is not valid ({error})"
            raise PassgridError(cause, "Correct it. A literal bracket needs a backslash.") from None
    return {mode: str(pattern) for mode, pattern in pairs}


READERS: dict[str, Callable[[Any, str], Any]] = {
    "precision": _fine_rate,
    "min_rate": parse_rate,
    "min_task_rate": parse_rate,
    "min_pass_all": _repeat_gate,
    "confidence": _confidence,
    "timeout": parse_duration,
    "request_timeout": parse_duration,
    "pass_score": parse_rate,
    "require_within": parse_rate,
    "difference_precision": _fine_rate,
    "max_time": parse_duration,
    "max_cost": lambda value, name: str(value).removeprefix("$"),
    "max_tokens": _token_count,
    "headers": _headers,
    "body": _json,
    "extra": _json,
    "only": _words,
    "error_exit": _exit_codes,
    "error_pattern": _patterns,
    "check": _hook,
    "setup": _hook,
    "teardown": _hook,
    "command": _command,
    "env": _environment,
    "fault": _faults,
    "faults": _faults,
    "forbid": _names,
    "require_order": _orders,
    "max_calls": _call_limits,
    "needs_approval": lambda value, name: {tool: by or "user" for tool, by in _pairs(value, "=")},
    "handoff": _handoffs,
    "mode": _mode_patterns,
}
