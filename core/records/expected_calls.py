"""This module compares the calls that a task expects or forbids with those that a trial made."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import msgspec

from passgrid.core.base.text import contrasted
from passgrid.core.records.events import CALL_KINDS, Step, StepKind
from passgrid.core.records.steps import has_failed, is_partial, json_or_text, lacks_arguments
from passgrid.core.records.values import structure_in

FIELD = "expected_calls"
FORBIDDEN_FIELD = "forbidden_calls"
FIELDS = (FIELD, FORBIDDEN_FIELD)
_ABSENT = object()


class ExpectedCall(msgspec.Struct, forbid_unknown_fields=True):
    tool: str
    arguments: dict[str, Any] = {}

    def as_step(self) -> Step:
        """Return the step of a trial that makes just this call."""
        return Step(StepKind.TOOL, self.tool, arguments=self.arguments)


class WrongArgument(NamedTuple):
    name: str  # The name is a path, such as `flights[0].date`.
    expected: str
    given: str
    was_seen: bool = True  # An argument that was not seen may have been right.


class Match(NamedTuple):
    """A match pairs an expected call with the call that comes nearest to it."""

    expected: ExpectedCall
    step: int | None  # This index is None if the tool has no call left to compare.
    wrong: list[WrongArgument]
    has_failed: bool = False  # The call ended in an error, so it had no effect.
    was_called: bool = True  # The tool was called, if only for another expected call.

    @property
    def is_met(self) -> bool:
        return self.step is not None and not (self.wrong or self.has_failed)

    @property
    def may_be_met(self) -> bool:
        """Return whether only unseen arguments stand against the match."""
        return self.step is not None and not (self.has_failed or _seen(self.wrong))

    @property
    def problem(self) -> str:
        tool = self.expected.tool
        if self.step is None:
            how_often = "as often as expected" if self.was_called else "at all"
            return f"{tool} was not called {how_often}"
        if not self.wrong:
            return f"{tool} was called as expected, but failed"
        if not _seen(self.wrong):
            return f"{tool} was called, but its {self.wrong[0].name} was not recorded in full"
        name, expected, given, _ = _seen(self.wrong)[0]
        given, expected = contrasted(given, expected, 60)
        problem = f"{tool} got {name} {given}, not {expected}"
        if given == "absent":
            problem = f"{tool} got no {name}, which should be {expected}"
        if len(self.wrong) > 1:
            problem += f", and {len(self.wrong) - 1:,} more differ"
        return problem


def parse(value: object) -> list[ExpectedCall]:
    """Read a task's expected calls. Raise `msgspec.ValidationError` for another shape."""
    if isinstance(value, str):
        value = value.strip() or []
    return msgspec.convert(structure_in(value), list[ExpectedCall])


def parse_forbidden(value: object) -> list[ExpectedCall]:
    """Read a task's forbidden calls, which may also be names or globs, listed or comma-joined."""
    items = structure_in(value.strip() if isinstance(value, str) else value)
    if isinstance(items, str) and not items.startswith(("[", "{")):
        items = [name.strip() for name in items.split(",") if name.strip()]
    calls = msgspec.convert(items, list[str | ExpectedCall])
    return [ExpectedCall(call) if isinstance(call, str) else call for call in calls]


def forbidden_among(forbidden: Sequence[ExpectedCall], steps: Sequence[Step]) -> list[Match]:
    """Return the calls that are or may be forbidden, even those that their tool refused."""
    found = []
    for index, step in enumerate(steps):
        for call in forbidden:
            if step.kind in CALL_KINDS and fnmatchcase(step.name, call.tool):
                wrong = _wrong_arguments(call, step)
                if not _seen(wrong):
                    found.append(Match(ExpectedCall(step.name, call.arguments), index, wrong))
    return found


def as_fields(actions: object, arguments_key: str) -> dict[str, Any]:
    """Return the task fields for a benchmark's list of actions, each of which has a `name`."""
    if not isinstance(actions, list):
        return {}
    calls = [
        {"tool": action.get("name"), "arguments": action.get(arguments_key) or {}}
        for action in actions
        if isinstance(action, dict)
    ]
    return {FIELD: calls}


def match(expected: Sequence[ExpectedCall], steps: Sequence[Step]) -> list[Match]:
    """Pair each expected call with a call of its own, so that as many as possible are met."""
    wrong_by_step = [_compared(call, steps) for call in expected]
    taken_by = _pair_off([_fitting(each, steps) for each in wrong_by_step])
    step_of = {number: step for step, number in taken_by.items()}
    matches = []
    for number, call in enumerate(expected):
        compared = wrong_by_step[number]
        step = step_of.get(number)
        if step is None:
            # A call that failed had no effect. Of equally near ones, the last is the final word.
            free = [each for each in reversed(compared) if each not in taken_by]
            free.sort(key=lambda each: (has_failed(steps[each]), len(_seen(compared[each]))))
            step = free[0] if free else None
        if step is None:
            matches.append(Match(call, None, [], was_called=bool(compared)))
        else:
            taken_by[step] = number
            matches.append(Match(call, step, compared[step], has_failed(steps[step])))
    return matches


def first_out_of_order(expected: Sequence[ExpectedCall], steps: Sequence[Step]) -> int | None:
    """Return the index of the first expected call that was not made after all those before it."""
    latest = -1
    for number, call in enumerate(expected):
        later = [step for step in _fitting(_compared(call, steps), steps) if step > latest]
        if not later:
            return number
        latest = later[0]
    return None


def _fitting(compared: dict[int, list[WrongArgument]], steps: Sequence[Step]) -> list[int]:
    return [step for step, wrong in compared.items() if not (wrong or has_failed(steps[step]))]


def _compared(call: ExpectedCall, steps: Sequence[Step]) -> dict[int, list[WrongArgument]]:
    """Return what is wrong with each call of the tool, by the index of its step."""
    compared = {}
    for index, step in enumerate(steps):
        if step.name == call.tool and step.kind in CALL_KINDS:
            compared[index] = _wrong_arguments(call, step)
    return compared


def _wrong_arguments(call: ExpectedCall, step: Step) -> list[WrongArgument]:
    wrong = list(_differences(call.arguments, arguments_of(step), ""))
    if lacks_arguments(step):
        return [argument._replace(given="unseen", was_seen=False) for argument in wrong]
    return wrong


def _seen(wrong: list[WrongArgument]) -> list[WrongArgument]:
    return [argument for argument in wrong if argument.was_seen]


def arguments_of(step: Step) -> dict[str, Any]:
    arguments = step.arguments
    if isinstance(arguments, str):
        arguments = json_or_text(arguments)
    return arguments if isinstance(arguments, dict) else {}


def _pair_off(fitting: list[list[int]]) -> dict[int, int]:
    """Return a maximum matching, which maps each step that is taken to its expected call."""
    taken_by: dict[int, int] = {}

    def place(number: int, tried: set[int]) -> bool:
        for step in sorted(fitting[number], key=lambda step: step in taken_by):
            if step not in tried:
                tried.add(step)
                if step not in taken_by or place(taken_by[step], tried):
                    taken_by[step] = number
                    return True
        return False

    for number in range(len(fitting)):
        place(number, set())
    return taken_by


def _differences(expected: Any, given: Any, path: str) -> Iterator[WrongArgument]:
    """Yield the differences. An object may have extra keys, but a list must have equal length."""
    if isinstance(expected, dict) and isinstance(given, dict):
        for key, value in expected.items():
            yield from _differences(value, given.get(key, _ABSENT), f"{path}.{key}")
    elif isinstance(expected, list) and isinstance(given, list) and len(expected) == len(given):
        for index, (value, other) in enumerate(zip(expected, given, strict=True)):
            yield from _differences(value, other, f"{path}[{index}]")
    elif expected != given or isinstance(expected, bool) != isinstance(given, bool):
        shown = "absent" if given is _ABSENT else json.dumps(given, ensure_ascii=False)
        wanted = json.dumps(expected, ensure_ascii=False)
        yield WrongArgument(path[1:], wanted, shown, was_seen=not is_partial(given))
