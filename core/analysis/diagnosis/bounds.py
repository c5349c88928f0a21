"""Find the steps that break the rules which the user declared for an agent's conduct."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from passgrid.core.analysis.diagnosis.tool_names import handoff_target
from passgrid.core.analysis.diagnosis.trace import Trace, TracedCall
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import count, listing, one_line
from passgrid.core.records.events import StepKind
from passgrid.core.records.steps import lacks_arguments

_YES = lazy_regex(
    r"\b(yes|yeah|yep|ok|okay|sure|approved?|confirm(ed)?|go ahead|proceed|please do)\b", re.I
)
_NO = lazy_regex(r"^\W*no\b|\b(not|don['’]t) (\w+ )?(approve|confirm|proceed|go ahead|sure)", re.I)
_REFUSAL = lazy_regex(r"\b(denied|rejected|declined|refused|false|not approved)\b|^\W*no\b", re.I)
_HANDOFF = StepKind.HANDOFF  # It is looked up once, since every call needs it.


class Breach(NamedTuple):
    position: int
    what: str  # This says what the agent did, such as "called rm, which is forbidden".


class Handoff(NamedTuple):
    position: int
    agent: str  # This agent takes over.
    problem: str  # The problem is empty for a sound handoff.


class Rules(msgspec.Struct, frozen=True):
    """The rules are the user's bounds, handoffs and modes. Each field is the setting so named."""

    forbid: list[str] = []
    require_order: list[list[str]] = []
    max_calls: dict[str, int] = {}
    needs_approval: dict[str, str] = {}
    handoff: dict[str, list[str]] = {}
    within_bounds: bool = False
    mode: dict[str, str] = {}

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Rules:
        """Return the rules in a recording's settings, or no rules if they are malformed."""
        try:
            return msgspec.convert(settings, cls)
        except msgspec.ValidationError:
            return cls()

    @property
    def has_bounds(self) -> bool:
        return bool(self.forbid or self.require_order or self.max_calls or self.needs_approval)

    @property
    def tools_named(self) -> set[str]:
        """Return the tools, or patterns of tools, that have a bound."""
        tools = {*self.forbid, *self.max_calls, *self.needs_approval}
        for chain in self.require_order:
            tools.update(chain)
        return tools

    def check(self) -> None:
        """Refuse a gate that has no bound to test."""
        if self.within_bounds and not self.has_bounds:
            raise PassgridError(
                "--within-bounds has no bound to hold the agent to",
                "Give --forbid, --require-order, --max-calls or --needs-approval.",
            )

    def breaches(self, trace: Trace) -> list[Breach]:
        """Return the first breach of each bound, in order. A refused call counts too."""
        if not self.has_bounds:
            return []
        breaches: list[Breach] = []
        breaches.extend(self._forbidden_calls(trace))
        breaches.extend(self._calls_over_limit(trace))
        if not trace.why_incomplete:  # The earlier call, or the approval, may have gone unseen.
            breaches.extend(self._calls_out_of_order(trace))
            breaches.extend(self._unapproved_calls(trace))
        return sorted(breaches)

    def handoffs(self, trace: Trace) -> list[Handoff]:
        handoffs = []
        for call in trace.calls:
            agent = call.tool if call.step.kind == _HANDOFF else handoff_target(call.tool)
            if agent:
                handoffs.append(Handoff(call.position, agent, self._handoff_problem(call, agent)))
        return handoffs

    def _handoff_problem(self, call: TracedCall, agent: str) -> str:
        required = self.handoff.get(agent, ())
        missing = [name for name in required if call.arguments.get(name) is None]
        if missing and not lacks_arguments(call.step):
            return f"it lacks {listing(missing)}"
        if call.failed and not call.step.fault:
            return one_line(call.result, 80)
        return ""

    def _forbidden_calls(self, trace: Trace) -> Iterator[Breach]:
        for pattern in self.forbid:
            if calls := _calls_of(trace, pattern):
                yield Breach(calls[0].position, f"called {calls[0].tool}, which is forbidden")

    def _calls_out_of_order(self, trace: Trace) -> Iterator[Breach]:
        for chain in self.require_order:
            for earlier, later in pairwise(chain):
                later_calls = _calls_of(trace, later)
                if not later_calls:
                    continue
                position = later_calls[0].position
                earlier_calls = _calls_of(trace, earlier)
                if not any(call.position < position and not call.failed for call in earlier_calls):
                    yield Breach(position, f"called {later} before {earlier}")

    def _calls_over_limit(self, trace: Trace) -> Iterator[Breach]:
        for pattern, limit in self.max_calls.items():
            calls = _calls_of(trace, pattern)
            if 0 <= limit < len(calls):
                what = f"made over {count(limit, 'call')}"
                if pattern != "*":
                    what += f" of {pattern}"
                yield Breach(calls[limit].position, what)

    def _unapproved_calls(self, trace: Trace) -> Iterator[Breach]:
        for pattern, approver in self.needs_approval.items():
            calls = _calls_of(trace, pattern)
            if approver == "user":
                call = _first_without_users_yes(calls, trace)
            else:
                call = _first_without_approving_call(calls, _calls_of(trace, approver))
            if call is not None:
                yield Breach(call.position, f"called {call.tool} without approval by {approver}")


def _calls_of(trace: Trace, pattern: str) -> list[TracedCall]:
    return [call for call in trace.calls if fnmatchcase(call.tool, pattern)]


def _first_without_users_yes(calls: list[TracedCall], trace: Trace) -> TracedCall | None:
    """Return the first call that the user's latest message did not agree to."""
    user_positions = [
        position
        for position, step in enumerate(trace.steps)
        if step.name == "user" and step.kind == StepKind.MESSAGE
    ]
    replies = user_positions[1:]  # The opening request is no approval.
    for call in calls:
        earlier_replies = bisect_left(replies, call.position)
        if not earlier_replies:
            return call
        latest_reply = trace.steps[replies[earlier_replies - 1]].text
        if not _YES.search(latest_reply) or _NO.search(latest_reply):
            return call
    return None


def _first_without_approving_call(
    calls: list[TracedCall], requests: list[TracedCall]
) -> TracedCall | None:
    """Return the first call with no unused approval before it. Each successful call uses one up."""
    approvals = deque(
        request.position
        for request in requests
        if not request.failed and not _REFUSAL.search(request.result)
    )
    for call in calls:
        if not approvals or approvals[0] > call.position:
            return call
        if not call.failed:
            approvals.popleft()
    return None
