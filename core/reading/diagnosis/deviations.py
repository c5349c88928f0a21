"""How one trial differs from the passing trials of its task, whatever the order of its calls."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from passgrid.core.base.text import one_line
from passgrid.core.reading.diagnosis.differences import differing_arguments, differing_fields
from passgrid.core.reading.diagnosis.tool_names import named_as_writing
from passgrid.core.reading.diagnosis.trace import Call, Trace
from passgrid.core.vocabulary.steps import canonical, summary

Key = tuple[Any, ...]  # A call's key, and for a second such call also its number.
Masks = dict[str, set[str]]  # For each tool, the arguments that vary among passing trials.
# Past this many, more say nothing new, and pairing them up is quadratic.
_MOST_COMPARED = 60


class Deviation(NamedTuple):
    kind: str
    at: int
    tool: str
    fields: tuple[str, ...] = ("",)  # The arguments, or the parts of the result, that differ.
    # For each field, this trial's value and the passing trials'.
    values: tuple[tuple[str, str], ...] = (("", ""),)
    fault: str = ""
    # Two trials or more made the call that this one lacks, so that is no chance lookup.
    firm: bool = False


class Deeds:
    """A trial's successful calls as a set."""

    def __init__(self, trace: Trace, masks: Masks) -> None:
        self.trace, self._masks = trace, masks
        self.calls: dict[Key, Call] = {}
        times: Counter[Key] = Counter()
        for call in trace.calls:
            if not call.failed:
                key = self.key_of(call) if call.tool in masks else call.key
                if key in self.calls:
                    times[key] += 1
                    key = (*key, times[key])
                self.calls[key] = call
        self.made = frozenset(self.calls)
        self.results = frozenset([(key[:2], call.result) for key, call in self.calls.items()])

    def key_of(self, call: Call) -> Key:
        if not (masked := self._masks.get(call.tool)):
            return call.key
        return call.tool, canonical({k: v for k, v in call.arguments.items() if k not in masked})


def varying_arguments(passing: Sequence[Trace]) -> Masks:
    """Arguments, such as a note or a request's id, that passing trials fill in as they like."""
    keys = [frozenset([call.key for call in trace.calls if not call.failed]) for trace in passing]
    unsteady = {tool for tool, _ in frozenset.union(*keys) - frozenset.intersection(*keys)}
    calls: defaultdict[str, list[list[Call]]] = defaultdict(lambda: [[] for _ in passing])
    for index, trace in enumerate(passing if unsteady else ()):
        for call in trace.calls:
            if call.tool in unsteady and not call.failed:
                calls[call.tool][index].append(call)
    found = {
        tool: _varying(tool, [each for each in by if each], len(by)) for tool, by in calls.items()
    }
    return {tool: names for tool, names in found.items() if names}


def _varying(tool: str, trials: list[list[Call]], passing: int) -> set[str]:
    names = {name for calls in trials for call in calls for name in call.arguments}
    if len(trials) < 2 or (len(names) < 2 and named_as_writing(tool) is False):
        return set()
    regular = len(trials) == passing and len(set(map(len, trials))) == 1
    if len(names) < 2 and not regular:
        return set()
    values = {
        name: [sorted([canonical(call.arguments.get(name)) for call in calls]) for calls in trials]
        for name in names
    }
    steady = {name for name, each in values.items() if each.count(each[0]) == len(each)}
    if regular and steady:
        return names - steady
    every = {name: [value for own in each for value in own] for name, each in values.items()}
    unique = {name for name, each in every.items() if len(set(each)) == len(each)}
    return unique if unique < names or (regular and named_as_writing(tool) is not False) else set()


class Reference:
    """What some passing trials did."""

    def __init__(
        self, passing: Sequence[Deeds], masks: Masks, witnessed: Container[Key] = ()
    ) -> None:
        """`witnessed` holds the calls that further trials made, whatever their verdicts."""
        self._passing, self._masks, self._witnessed = passing, masks, witnessed
        self._by_any = frozenset.union(*(each.made for each in passing))
        self._by_all = frozenset.intersection(*(each.made for each in passing))
        self._results = frozenset.union(*(each.results for each in passing))

    def deviations(self, own: Deeds) -> list[Deviation]:
        novel = sorted(own.made - self._by_any, key=lambda key: own.calls[key].at)[:_MOST_COMPARED]
        missing = {key: self._passing[0].calls[key] for key in self._by_all - own.made}
        missing = dict(sorted(missing.items(), key=lambda pair: pair[1].at)[:_MOST_COMPARED])
        found = list(self._novel(own, novel, missing))
        found += self._errors(own, missing)
        for key, call in missing.items():
            at, values = self._place_of(key, own), (("", _brief(call)),)
            found.append(
                Deviation("skipped", at, call.tool, values=values, firm=self._is_firm(key))
            )
        return found + list(self._other_results(own))

    def out_of_order(self, own: Deeds) -> Iterator[Deviation]:
        """Calls that came before one which precedes them in every passing trial."""
        shared = [key for key in own.calls if key in self._by_all][: 4 * _MOST_COMPARED]
        for index, key in enumerate(shared):
            writes = named_as_writing(key[0])
            for later in shared[index + 1 :]:
                if (writes is not False or named_as_writing(later[0]) is not False) and all(
                    each.calls[later].at < each.calls[key].at for each in self._passing
                ):
                    values = (("", _brief(own.calls[later])),)
                    yield Deviation("reordered", own.calls[key].at, key[0], values=values)
                    break

    def first_new_words(self, own: Trace) -> int | None:
        """The first message that no passing trial sent, where they do send the same ones."""
        texts = [{t.trace.steps[at].text for at in t.trace.said} for t in self._passing]
        common, known = set.intersection(*texts), set.union(*texts)
        if 2 * len(common) < min(map(len, texts)):
            return None
        new = [at for at in own.said if own.steps[at].text not in known]
        return new[0] if new and (len(texts) > 1 or len(new) < len(own.said)) else None

    def _novel(self, own: Deeds, novel: list[Key], missing: dict[Key, Call]) -> Iterator[Deviation]:
        """A new call and a missing one of the same tool are one call, with other arguments."""
        pairs = [
            (self._distance(own.calls[key], theirs), key, lacking)
            for lacking, theirs in missing.items()
            for key in novel
            if key[0] == lacking[0]
        ]
        for _, key, lacking in sorted(pairs, key=lambda pair: pair[0]):
            if key in novel and lacking in missing:
                novel.remove(key)
                yield self._changed(own.calls[key], lacking, missing.pop(lacking))
        for key in novel:
            at, again = own.calls[key].at, len(key) > 2 and key[:2] in self._by_any
            # The arguments of a missing call, given to another tool.
            meant = [
                lacking for lacking in missing if lacking[1] == key[1] and own.calls[key].arguments
            ]
            if meant and not again:
                values, firm = (("", missing.pop(meant[0]).tool),), self._is_firm(meant[0])
                yield Deviation("swapped", at, key[0], values=values, firm=firm)
            else:
                yield Deviation("repeated" if again else "extra", at, key[0])

    def _errors(self, own: Deeds, missing: dict[Key, Call]) -> Iterator[Deviation]:
        for call in own.trace.errors[:_MOST_COMPARED]:
            key, said = own.key_of(call), ((one_line(call.result, 80), ""),)
            near = [lacking for lacking in missing if lacking[0] == call.tool]
            if key in missing:
                del missing[key]
                yield Deviation("refused", call.at, call.tool, values=said, fault=call.step.fault)
            elif near and key not in self._by_any and not (call.step.fault or _mended(call, own)):
                nearest = min(near, key=lambda lacking: self._distance(call, missing[lacking]))
                yield self._changed(call, nearest, missing.pop(nearest))
            elif call in own.trace.unrecovered and key not in self._failed_calls:
                yield Deviation("error", call.at, call.tool, values=said, fault=call.step.fault)

    def _other_results(self, own: Deeds) -> Iterator[Deviation]:
        odd = {pair for pair in own.results - self._results if pair[0] in self._by_any}
        for key, call in own.calls.items() if odd else ():
            if (key[:2], call.result) not in odd:
                continue
            theirs = [(each, each.calls[key[:2]]) for each in self._passing if key[:2] in each.made]
            if not (differing := differing_fields(call.result, [c.result for _, c in theirs[:4]])):
                continue
            # A lookup answers differently after the trial's own change to what it looks at.
            changes = _changes_before(call, own)
            same_state = any(_changes_before(c, each) == changes for each, c in theirs)
            kind = "result" if same_state or call.step.fault else "knock-on"
            fields, values = zip(*differing, strict=True)
            yield Deviation(kind, call.at, call.tool, fields, values, call.step.fault)

    def _distance(self, call: Call, theirs: Call) -> tuple[int, int]:
        return len(differing_arguments(call.arguments, theirs.arguments)), abs(call.at - theirs.at)

    def _is_firm(self, key: Key) -> bool:
        return len(self._passing) > 1 or key in self._witnessed

    def _changed(self, call: Call, key: Key, theirs: Call) -> Deviation:
        masked = self._masks.get(call.tool, ())
        differing = differing_arguments(call.arguments, theirs.arguments)
        if not (differing := [pair for pair in differing if pair[0] not in masked]):
            return Deviation("repeated", call.at, call.tool)
        fields, values = zip(*differing, strict=True)
        return Deviation(
            "changed",
            call.at,
            call.tool,
            fields,
            values,
            firm=self._is_firm(key),
        )

    def _place_of(self, skipped: Key, own: Deeds) -> int:
        """The first step that passing trials take only after the skipped one, or else the end."""
        before, place = -1, None
        for key, call in own.calls.items():
            if key in self._by_all:
                if all(each.calls[key].at > each.calls[skipped].at for each in self._passing):
                    place = call.at
                    break
                before = call.at
        if place is None:
            last = max((call.at for call in own.trace.calls), default=len(own.trace.steps))
            place = next((at for at in own.trace.said if at > last), own.trace.end or 0)
        # An error on the way there is the first sign of what is missing.
        return next((call.at for call in own.trace.errors if before < call.at < place), place)

    @cached_property
    def _failed_calls(self) -> set[Key]:
        return {each.key_of(call) for each in self._passing for call in each.trace.errors}


def _mended(error: Call, own: Deeds) -> bool:
    """Whether its tool worked within the next two calls."""
    following = [call for call in own.trace.calls if call.at > error.at][:2]
    return any(call.tool == error.tool and not call.failed for call in following)


def _changes_before(call: Call, deeds: Deeds) -> set[Key]:
    """The earlier calls that may have changed something which this one names."""
    named = [value for value in call.arguments.values() if isinstance(value, str | int)]
    return {
        key
        for key, other in deeds.calls.items()
        if other.at < call.at and other.tool != call.tool and named_as_writing(other.tool)
        if not named or any(value in named for value in other.arguments.values())
    }


def _brief(call: Call) -> str:
    return re.sub(r"\(\)$", "", summary(call.step, 90))
