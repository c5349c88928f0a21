"""Put a trial's steps into a form that can be compared, and find where two of them differ."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import contrasted, masked
from passgrid.core.records import steps
from passgrid.core.records.events import CALL_KINDS, Step, StepKind, TrialDetail
from passgrid.core.records.steps import canonical, has_failed

CallKey = tuple[str, bytes]  # A key is the tool and its encoded arguments.

_OTHER_ROLES = ("user", "system", "developer", "human", "tool", "observation", "log", "passgrid")
# Looking up an enum's member is slow on Python 3.11, and these are needed for every step.
_MODEL = StepKind.MODEL
_MESSAGE = StepKind.MESSAGE
_Path = tuple[str | int, ...]  # These keys and indices lead to a value in JSON data.
_ABSENT = object()
_MOST_FIELDS = 8
_VALUE_WIDTH = 48
_WORD = lazy_regex(r"[\w.-]+")


class TracedCall(msgspec.Struct, gc=False):
    """A traced call is a tool call or a handoff."""

    position: int  # This is the call's index among the trial's steps.
    tool: str
    key: CallKey
    result: str
    failed: bool
    step: Step

    @property
    def arguments(self) -> dict[str, Any]:
        """Return the arguments by name. A value that is not an object gets the name ""."""
        arguments = self.step.arguments
        if isinstance(arguments, dict):
            return arguments
        if arguments is None:
            return {}
        return {"": arguments}


class Trace:
    def __init__(self, detail: TrialDetail | None) -> None:
        self.steps: Sequence[Step] = detail.steps if detail else ()
        self.answer = detail.answer if detail else None
        self.diff = detail.diff if detail else None
        self.failed_checks: Sequence[str] = detail.failed_checks if detail else ()
        self.calls = [
            TracedCall(
                position=position,
                tool=step.name,
                key=(step.name, canonical(step.arguments)),
                result=step.error or step.text,
                failed=has_failed(step),
                step=step,
            )
            for position, step in enumerate(self.steps)
            if step.kind in CALL_KINDS
        ]

    @cached_property
    def why_incomplete(self) -> str:
        """Return why steps may be missing, or "". Such steps cannot show what was not done."""
        return steps.why_incomplete(self.steps)

    @cached_property
    def errors(self) -> list[TracedCall]:
        return [call for call in self.calls if call.failed]

    @cached_property
    def unrecovered_errors(self) -> list[TracedCall]:
        """Return the failed calls whose tool never worked afterwards."""
        if not self.errors or self.why_incomplete:
            return []
        last_success = {call.tool: call.position for call in self.calls if not call.failed}
        return [call for call in self.errors if last_success.get(call.tool, -1) < call.position]

    @cached_property
    def calls_with_results(self) -> list[tuple[CallKey, str]]:
        return [(call.key, call.result) for call in self.calls]

    @cached_property
    def messages(self) -> dict[int, str]:
        """Return what the agent itself said, by the position of the step, in order."""
        return {
            position: step.text
            for position, step in enumerate(self.steps)
            if step.text and _is_from_agent(step)
        }

    @cached_property
    def last_words(self) -> str:
        """Return the answer, or without one, the agent's last message."""
        if self.answer:
            return self.answer
        return next(reversed(self.messages.values()), "")

    @cached_property
    def last_position(self) -> int | None:
        """Return the position of the agent's last message or call."""
        positions = list(self.messages)
        if self.calls:
            positions.append(self.calls[-1].position)
        return max(positions, default=None)


def _is_from_agent(step: Step) -> bool:
    if step.kind == _MESSAGE:
        return step.name not in _OTHER_ROLES
    return step.kind == _MODEL


class Difference(NamedTuple):
    """A difference has one trial's value and that of others, both short enough to show."""

    field: str = ""  # This names an argument or a result's field. It is empty for the whole call.
    own: str = ""
    theirs: str = ""


def differing_arguments(own: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[Difference]:
    return [
        _difference(name, own.get(name, _ABSENT), theirs.get(name, _ABSENT))
        for name in differing_names(own, theirs)
    ]


def differing_names(own: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    """Return the names of the arguments that differ, or that only one of the two calls has."""
    names = {**own, **theirs}
    return [name for name in names if own.get(name, _ABSENT) != theirs.get(name, _ABSENT)]


def differing_fields(own: str, theirs: Sequence[str]) -> list[Difference]:
    """Return where a result differs from other trials' results.

    A field counts only if the others agree on it, so that a timestamp does not.
    """
    try:
        own_leaves = _leaves_of(own)
        their_leaves = [_leaves_of(result) for result in theirs]
    except (ValueError, RecursionError):
        return _differing_text(own, theirs)

    differences: dict[str, Difference] = {}
    for path in their_leaves[0] | own_leaves:
        value = own_leaves.get(path, _ABSENT)
        usual = their_leaves[0].get(path, _ABSENT)
        if _is_alike(value, usual) or any(
            leaves.get(path, _ABSENT) != usual for leaves in their_leaves
        ):
            continue
        name = _field_name(path)
        if name not in differences and len(differences) < _MOST_FIELDS:
            differences[name] = _difference(name, value, usual)
    return list(differences.values())


def field_names(result: str) -> set[str]:
    """Return the fields of a result. One that is not JSON has none."""
    try:
        return {_field_name(path) for path in _leaves_of(result)}
    except (ValueError, RecursionError):
        return set()


def _is_alike(value: Any, other: Any) -> bool:
    if value != other and isinstance(value, str) and isinstance(other, str):
        return masked(value) == masked(other)
    return bool(value == other)


def _differing_text(own: str, theirs: Sequence[str]) -> list[Difference]:
    """Compare results that are not JSON. If the others vary, only their common words count."""
    if masked(own) in map(masked, theirs):
        return []
    if len(set(theirs)) > 1:
        their_words = [_words(result) for result in theirs]
        if set.intersection(*their_words) <= _words(own):
            return []
    return [_difference("", own, theirs[0])]


def _words(text: str) -> set[str]:
    return {word.rstrip(".-") for word in _WORD.findall(masked(text))} - {""}


def _field_name(path: _Path) -> str:
    """Return a path without its indices, so that a list's items share their fields' names."""
    return ".".join(part for part in path if isinstance(part, str))


def _leaves_of(result: str) -> dict[_Path, Any]:
    """Return each innermost value of a JSON text, by its path."""
    return dict(_walk(msgspec.json.decode(result), ()))


def _walk(value: Any, path: _Path) -> Iterator[tuple[_Path, Any]]:
    children: Iterable[tuple[str | int, Any]]
    if isinstance(value, dict) and value:
        children = value.items()
    elif isinstance(value, list) and value:
        children = enumerate(value)
    else:
        yield path, value
        return
    for key, child in children:
        yield from _walk(child, (*path, key))


def _difference(field: str, own: Any, theirs: Any) -> Difference:
    return Difference(field, *contrasted(_as_json(own), _as_json(theirs), _VALUE_WIDTH))


def _as_json(value: Any) -> str:
    return "absent" if value is _ABSENT else canonical(value).decode()
