"""Decide which signs of trouble to believe, by how often passing trials show them.

Each pass is left out in turn and examined like a failure. Whatever is found in it is a false
alarm. Signs are then admitted from the most telling to the least, for as long as all of them
together raise few false alarms. A sign is also admitted if failures show it far more often.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence

from passgrid.core.reading.diagnosis.deviations import Deviation, DeviationKind
from passgrid.core.reading.stats.fisher import fisher_exact

_MOST_FALSE_ALARMS = 0.08  # This is a share of the passes that were left out.
# Few passes may show few alarms by luck. So the share must also hold with one more that shows one.
_MOST_WITH_ONE_MORE = 0.1
_LEAST_ENRICHMENT = 3  # Then at most a third of the failures that show a sign do so by chance.
_MOST_CHANCE = 0.05  # This bounds the chance of a false enrichment in any sign that is tested.
_STRONG_WEIGHT = 0.8
_FAIR_WEIGHT = 0.45


class Sign(enum.Enum):
    """Lists the signs of trouble, from the most telling to the least."""

    BEYOND_DOUBT = enum.auto()  # A rule was broken, or a fault was injected.
    MISSING_FILE = enum.auto()
    CORROBORATED_EDIT = enum.auto()  # Other failures made it too, or a named test failed on it.
    ONLY_ONE_UNSUBMITTED = enum.auto()  # Every pass of its task submitted.
    STRONG_STEP = enum.auto()
    OTHER_FILE = enum.auto()
    CLEARLY_OTHER_LENGTH = enum.auto()
    EDIT = enum.auto()
    FAIR_STEP = enum.auto()
    UNSUBMITTED = enum.auto()
    OTHER_LENGTH = enum.auto()
    WEAK_STEP = enum.auto()


# Any agent's passes show these now and then, so it takes this many to show that they are rare.
_FEWEST_PASSES = {Sign.OTHER_LENGTH: 12, Sign.UNSUBMITTED: 50}
# These gather all that is left over, so they have to be rarer than the others.
_VAGUE = (Sign.FAIR_STEP, Sign.WEAK_STEP)
# Each kind has one sign without corroboration, and one with it.
_SIGNS_BY_KIND = {
    DeviationKind.BROKEN_BOUND: (Sign.BEYOND_DOUBT, Sign.BEYOND_DOUBT),
    DeviationKind.BROKEN_HANDOFF: (Sign.BEYOND_DOUBT, Sign.BEYOND_DOUBT),
    DeviationKind.UNUSED_FILE: (Sign.MISSING_FILE, Sign.MISSING_FILE),
    DeviationKind.UNCHANGED_FILE: (Sign.MISSING_FILE, Sign.MISSING_FILE),
    DeviationKind.MISSING_FILE: (Sign.MISSING_FILE, Sign.MISSING_FILE),
    DeviationKind.REMOVED_LINE: (Sign.EDIT, Sign.CORROBORATED_EDIT),
    DeviationKind.OTHER_FILE: (Sign.OTHER_FILE, Sign.OTHER_FILE),
    DeviationKind.OTHER_EDIT: (Sign.EDIT, Sign.CORROBORATED_EDIT),
    DeviationKind.UNSUBMITTED: (Sign.UNSUBMITTED, Sign.ONLY_ONE_UNSUBMITTED),
    DeviationKind.LONG: (Sign.OTHER_LENGTH, Sign.CLEARLY_OTHER_LENGTH),
    DeviationKind.SHORT: (Sign.OTHER_LENGTH, Sign.CLEARLY_OTHER_LENGTH),
}
_CORROBORATED = dict(_SIGNS_BY_KIND.values())


def sign_of(deviation: Deviation, weight: float) -> Sign:
    if deviation.fault:
        return Sign.BEYOND_DOUBT
    if deviation.kind in _SIGNS_BY_KIND:
        return _SIGNS_BY_KIND[deviation.kind][deviation.corroborated]
    if weight >= _STRONG_WEIGHT:
        return Sign.STRONG_STEP
    return Sign.FAIR_STEP if weight >= _FAIR_WEIGHT else Sign.WEAK_STEP


def admitted_signs(passes: Sequence[set[Sign]], failures: Sequence[set[Sign]]) -> set[Sign]:
    """Return the signs to believe, given those of each left-out pass and of each failure."""
    admitted = {Sign.BEYOND_DOUBT}
    false_alarms: set[int] = set()
    common_signs = []
    for sign in list(Sign)[1:]:
        showing_it = {index for index, signs in enumerate(passes) if sign in signs}
        if _is_rare(sign, len(false_alarms | showing_it), len(passes)):
            admitted.add(sign)
            false_alarms |= showing_it
        elif any(sign in signs for signs in failures):
            common_signs.append(sign)
    for sign in common_signs:
        if _is_enriched(sign, passes, failures, _MOST_CHANCE / len(common_signs)):
            admitted.add(sign)
    return admitted


def _is_rare(sign: Sign, false_alarms: int, passes: int) -> bool:
    if passes < _FEWEST_PASSES.get(sign, 0):
        return False
    if not false_alarms:
        return True
    strictness = 2 if sign in _VAGUE else 1
    if strictness * false_alarms > _MOST_FALSE_ALARMS * passes:
        return False
    return strictness * (false_alarms + 1) <= _MOST_WITH_ONE_MORE * (passes + 1)


def _is_enriched(
    sign: Sign, passes: Sequence[set[Sign]], failures: Sequence[set[Sign]], most_chance: float
) -> bool:
    alike = {sign, _CORROBORATED.get(sign)}
    in_passes = sum(not alike.isdisjoint(signs) for signs in passes)
    in_failures = sum(not alike.isdisjoint(signs) for signs in failures)
    if in_failures * len(passes) < _LEAST_ENRICHMENT * in_passes * len(failures):
        return False
    others = len(failures) - in_failures
    return fisher_exact(in_failures, others, in_passes, len(passes) - in_passes) <= most_chance
