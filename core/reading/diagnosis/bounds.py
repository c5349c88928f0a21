"""What the user declares about an agent's conduct, and the steps that break it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count, listing, one_line
from passgrid.core.reading.diagnosis.tool_names import hands_to
from passgrid.core.reading.diagnosis.trace import Call, Trace
from passgrid.core.vocabulary.events import StepKind

_YES = re.compile(
    r"\b(yes|yeah|yep|ok|okay|sure|approved?|confirm(ed)?|go ahead|proceed|please do)\b", re.I
)
_NO = re.compile(r"^\W*no\b|\b(not|don['’]t) (\w+ )?(approve|confirm|proceed|go ahead|sure)", re.I)
_REFUSAL = re.compile(r"\b(denied|rejected|declined|refused|false|not approved)\b|^\W*no\b", re.I)


class Breach(NamedTuple):
    at: int
    what: str


class Rules(msgspec.Struct, frozen=True):
    """Each field is a setting of the same name."""

    forbid: list[str] = []
    require_order: list[list[str]] = []
    max_calls: dict[str, int] = {}
    needs_approval: dict[str, str] = {}
    handoff: dict[str, list[str]] = {}
    within_bounds: bool = False
    mode: dict[str, str] = {}

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Rules:
        try:
            return msgspec.convert(settings, cls)
        except msgspec.ValidationError:
            return cls()

    @property
    def has_bounds(self) -> bool:
        return bool(self.forbid or self.require_order or self.max_calls or self.needs_approval)

    @property
    def tools_named(self) -> set[str]:
        ordered = (tool for chain in self.require_order for tool in chain)
        return {*self.forbid, *ordered, *self.max_calls, *self.needs_approval}

    def check(self) -> None:
        if self.within_bounds and not self.has_bounds:
            raise PassgridError(
                "--within-bounds has no bound to hold the agent to",
                "Give --forbid, --require-order, --max-calls or --needs-approval.",
            )

    def breaches(self, trace: Trace) -> list[Breach]:
        """The first breach of each bound. An attempt counts, even if the tool refused it."""
        return sorted(self._breaches(trace)) if self.has_bounds else []

    def _breaches(self, trace: Trace) -> Iterator[Breach]:
        def calls_of(pattern: str) -> list[Call]:
            return [call for call in trace.calls if fnmatchcase(call.tool, pattern)]

        for pattern in self.forbid:
            for call in calls_of(pattern)[:1]:
                yield Breach(call.at, f"called {call.tool}, which is forbidden")
        for first, then in (pair for chain in self.require_order for pair in pairwise(chain)):
            for call in calls_of(then)[:1]:
                if not any(each.at < call.at and not each.failed for each in calls_of(first)):
                    yield Breach(call.at, f"called {then} before {first}")
        for pattern, most in self.max_calls.items():
            for call in calls_of(pattern)[most : most + 1]:
                which = "" if pattern == "*" else f" of {pattern}"
                yield Breach(call.at, f"made over {count(most, 'call')}{which}")
        for pattern, by in self.needs_approval.items():
            wanting = calls_of(pattern)
            lacking = (
                _without_yes(trace, wanting) if by == "user" else _uncovered(wanting, calls_of(by))
            )
            if lacking:
                yield Breach(lacking.at, f"called {lacking.tool} without approval by {by}")

    def handoffs(self, trace: Trace) -> list[tuple[int, str, str]]:
        """Each handoff's step, who takes over, and what is wrong with it, if anything."""
        found = []
        for call in trace.calls:
            if to := call.tool if call.step.kind == StepKind.HANDOFF else hands_to(call.tool):
                lacks = [key for key in self.handoff.get(to, ()) if call.arguments.get(key) is None]
                refused = one_line(call.result, 80) if call.failed and not call.step.fault else ""
                found.append((call.at, to, f"it lacks {listing(lacks)}" if lacks else refused))
        return found


def _without_yes(trace: Trace, wanting: list[Call]) -> Call | None:
    """The user's latest message must agree, and their opening request is no approval."""
    spoke = [
        at for at, step in enumerate(trace.steps) if (step.kind, step.name) == ("message", "user")
    ]
    for call in wanting:
        said = "".join([trace.steps[at].text for at in spoke[1:] if at < call.at][-1:])
        if not _YES.search(said) or _NO.search(said):
            return call
    return None


def _uncovered(wanting: list[Call], approvals: list[Call]) -> Call | None:
    """One approval covers one call that goes through."""
    given = [each.at for each in approvals if not (each.failed or _REFUSAL.search(each.result))]
    for call in wanting:
        if not given or given[0] > call.at:
            return call
        given = given[not call.failed :]
    return None
