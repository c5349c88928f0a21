"""Say what a reader should know before trusting a campaign's figures, in a sentence a check."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from passgrid.core.analysis.reports.condition_findings import ConditionFindings
from passgrid.core.analysis.stats.figures import Tracker
from passgrid.core.analysis.stats.forecast import forecast
from passgrid.core.analysis.stats.tasks import quantile
from passgrid.core.base.text import count, listing, trial_label
from passgrid.core.base.units import duration, percent, points
from passgrid.core.records.events import GRADER_CRASHED, StopReason
from passgrid.core.records.state import FAIL, MISSING, State

ONE_ROUND_ONLY = "One run of each task cannot show flakiness."
_SLOW_FACTOR = 10
_SLOW_SECONDS = 5
_CACHE_SECONDS = 0.2  # First attempts that are quicker than this suggest no cache.
_MOST_VARIANTS = 3  # A check that many conditions fail is spelled out for only so many.

_Check = Callable[[ConditionFindings], str | None]


def caveats(featured: ConditionFindings, conditions: Sequence[ConditionFindings]) -> list[str]:
    """Return the campaign's caveats, and those of every condition, since any may mislead."""
    once = [featured]
    # The precision is asked of the first condition that still runs.
    measured = [conditions[index] for index in featured.state.active_conditions[:1]]
    checks: list[tuple[_Check, Sequence[ConditionFindings]]] = [
        (_subset, once),
        (overruling, once),
        (_method_chosen_later, once),
        (_drift, conditions),
        (_dependent_rounds, conditions),
        (_missing_results, conditions),
        (_stalled, conditions),
        (_ended_by_hand, once),
        (_no_verdicts, conditions),
        (further_attempts, once),
        (_not_counted_yet, once),
        (_one_round, once),
        (_short_of_precision, measured),
        (_grader_crashes, once),
        (_unpriced_judge, once),
        (_cut_off_replies, once),
        (_refused_replies, once),
        (_same_crash, conditions),
        (_slow_trials, conditions),
        (_cached_answers, conditions),
    ]
    return [sentence for check, scope in checks for sentence in _sentences(check, scope)]


def _sentences(check: _Check, conditions: Sequence[ConditionFindings]) -> list[str]:
    """Return each distinct result of a check, with its conditions unless it holds for all."""
    names_by_sentence: dict[str, list[str]] = {}
    for condition in conditions:
        if sentence := check(condition):
            names_by_sentence.setdefault(sentence, []).append(condition.name)
    variants = list(names_by_sentence.items())
    sentences = [
        sentence if len(names) == len(conditions) else f"In {listing(names, 4)}: {sentence}"
        for sentence, names in variants[:_MOST_VARIANTS]
    ]
    if others := [name for _, names in variants[_MOST_VARIANTS:] for name in names]:
        sentences[-1] += f" Likewise in {listing(others, 4)}."
    return sentences


def _subset(condition: ConditionFindings) -> str | None:
    state = condition.state
    if not state.header.suite_size:
        return None
    return f"This is a subset: {len(state.header.tasks):,} of {state.header.suite_size:,} tasks."


def overruling(condition: ConditionFindings) -> str | None:
    """Report overruled verdicts in all conditions, since comparisons use them too."""
    state = condition.state
    if not state.overruled:
        return None
    graded = state.as_graded()
    rates = []
    for index in sorted({slot.condition for slot in state.overruled}):
        rate = percent(Tracker(graded, index).figures().rate)
        rates.append(f"{rate} for {state.conditions[index]}" if len(state.conditions) > 1 else rate)
    how_many = count(len(state.overruled), "overruled verdict")
    return f"The figures use {how_many}. As graded, the pass rate is {listing(rates)}."


def _method_chosen_later(condition: ConditionFindings) -> str | None:
    state = condition.state
    if state.method == state.header.method:
        return None
    sentence = "This interval's method was chosen after the run, so do not choose by the result."
    if state.method == "planned" and state.origin.is_import:
        sentence += " It holds only if the number of attempts was fixed before the run."
    return sentence


def _drift(condition: ConditionFindings) -> str | None:
    if not condition.figures.drifted:
        return None
    return (
        "Early and late rounds disagree by more than chance allows: the agent or its "
        "surroundings changed during the campaign, so no one rate describes it."
    )


def _dependent_rounds(condition: ConditionFindings) -> str | None:
    check = condition.figures.round_check
    if not check.fired:
        return None
    if check.uneven_batches:
        sign = "Failures bunch together in time"
    elif check.odd_rounds:
        numbers = listing(str(attempt + 1) for attempt in check.odd_rounds)
        sign = f"Round {numbers} is unlike the others"
    else:
        sign = "Rounds differ more than chance allows"
    return (
        f"{sign}, as when an outage is scored as failures. Trials are not independent, so "
        "the interval is too narrow: it stops nothing and passes no gate."
    )


def _missing_results(condition: ConditionFindings) -> str | None:
    missing = int(np.count_nonzero(condition.status == MISSING))
    if (absent := condition.figures.absent) is not None:
        sentence = (
            "Tasks have unequal attempts, and each weighs the same. The interval assumes that the "
            "numbers of attempts did not depend on the outcomes."
        )
        if gaps := missing - int(absent.sum()):
            sentence += f" Missing: {count(gaps, 'result')}, which widen it as errors do."
        return sentence
    if not missing:
        return None
    return f"Missing: {count(missing, 'result')}, which widen the interval as errors do."


def _stalled(condition: ConditionFindings) -> str | None:
    if not condition.stalled:
        return None
    tasks = condition.state.tasks
    labels = (trial_label(tasks[task].id, attempt + 1) for task, attempt in condition.stalled)
    names = listing(labels, 3)
    return (
        f"Stalled, and without a verdict: {count(len(condition.stalled), 'trial')} ({names}). "
        "The interval allows for a pass or a fail."
    )


def _ended_by_hand(condition: ConditionFindings) -> str | None:
    failed, retried = condition.state.ended_by_hand
    if not failed + retried:
        return None
    how_many = count(failed + retried, "trial was", "trials were")
    sentence = f"{how_many} ended by hand: {failed:,} failed, {retried:,} retried."
    if retried:
        sentence += " Retrying only the slow ones flatters the agent."
    return sentence


def _no_verdicts(condition: ConditionFindings) -> str | None:
    if condition.figures.rate is not None or not condition.errors:
        return None
    return "No counted trial reached a verdict, so the rate is unknown."


def further_attempts(condition: ConditionFindings) -> str | None:
    """Report the attempts of `resume --only`, for as long as the other tasks lack them."""
    state = condition.state
    if not (state.extended and condition.tracker.not_counted_yet()):
        return None
    ahead = np.flatnonzero(condition.counts.attempts > condition.counts.attempts.min())
    return (
        f"More attempts than the rest: {listing(state.tasks[task].id for task in ahead)}. A task's "
        "own rate uses all of its attempts, and the suite's figures only the rounds that every "
        "task has."
    )


def _not_counted_yet(condition: ConditionFindings) -> str | None:
    waiting = condition.tracker.not_counted_yet()
    if not waiting or condition.state.extended:
        return None
    return f"{count(waiting, 'finished trial')} will count once earlier ones have finished."


def _one_round(condition: ConditionFindings) -> str | None:
    stop = condition.state.stop
    if stop and stop.reason.is_early:  # The sentence about the stop says what it lacks.
        return None
    if condition.figures.rounds == 1 and condition.state.rounds_begun == 1:
        return ONE_ROUND_ONLY
    return None


def _short_of_precision(condition: ConditionFindings) -> str | None:
    stop = condition.state.stop
    precision = condition.state.rule.precision
    if not precision or stop is None or stop.reason != StopReason.ATTEMPTS:
        return None
    if condition.figures.interval.half_width <= precision or condition.figures.drifted:
        return None
    expected = forecast(condition.tracker)
    missed = f"The precision asked, {points(precision)} points, was not reached"
    if expected.blocked_by_errors:
        return f"{missed}, because errors widen the interval."
    if expected.needed:
        return f"{missed}; it needs about {expected.needed:,} attempts."
    return f"{missed}."


def _grader_crashes(condition: ConditionFindings) -> str | None:
    fails = _fails_with_mode(condition.state, GRADER_CRASHED)
    if not fails:
        return None
    return (
        f"{count(fails, 'trial')} failed because the grader crashed on the agent's work, or "
        "returned no verdict. If the fault is the grader's, mend it and use `passgrid regrade`."
    )


def _unpriced_judge(condition: ConditionFindings) -> str | None:
    if condition.state.cost is None or not condition.state.has_an_unpriced_judge:
        return None
    return "The judge has no price, so the cost is the agent's alone. Give it one in [prices]."


def _cut_off_replies(condition: ConditionFindings) -> str | None:
    fails = _fails_with_mode(condition.state, "cut off")
    if not fails:
        return None
    return (
        f"{count(fails, 'trial')} failed on a reply that was cut off at the token limit. "
        "Raise --max-output-tokens, or the agent's own limit; reasoning counts against it too."
    )


def _refused_replies(condition: ConditionFindings) -> str | None:
    fails = _fails_with_mode(condition.state, "refused")
    if not fails:
        return None
    return (
        f"{count(fails, 'trial')} failed because the model refused, or the provider's filter "
        "blocked it. Reword those tasks or the system prompt, or change the filter's settings."
    )


def _fails_with_mode(state: State, mode: str) -> int:
    """Count a mode's failures in all conditions, since any of them misleads a comparison."""
    if not state.origin.has_own_trials:
        return 0
    notes, times = np.unique(state.slots["note"][state.status == FAIL], return_counts=True)
    has_mode = [state.note_at(int(note)).mode == mode for note in notes]
    return int(times[np.array(has_mode, dtype=bool)].sum())


def _same_crash(condition: ConditionFindings) -> str | None:
    if condition.counts.passes.any() or condition.counts.fails.sum() < 2:
        return None
    notes = np.unique(condition.slots["note"][condition.status == FAIL])
    note = condition.state.note_at(int(notes[0]))
    if len(notes) > 1 or not note.agent_broke_off:
        return None
    how = "crashed" if note.mode == "crash" else "failed"
    return f"Every trial {how} the same way, so check the set-up: {note.reason}"


def _slow_trials(condition: ConditionFindings) -> str | None:
    state = condition.state
    if not state.origin.has_own_trials or "timeout" in state.settings:
        return None
    durations = condition.slots["duration"]
    known = durations[~np.isnan(durations)]
    if known.size < 5:
        return None
    usual = quantile(known) or 0.0
    slow = int(np.count_nonzero(known > max(_SLOW_FACTOR * usual, _SLOW_SECONDS)))
    if not slow:
        return None
    task, attempt = np.unravel_index(np.nanargmax(durations), durations.shape)
    return (
        f"{count(slow, 'trial')} took over {_SLOW_FACTOR} times the usual {duration(usual)}; "
        f"the slowest, {trial_label(state.tasks[task].id, int(attempt) + 1)}, took "
        f"{duration(float(known.max()))}. --timeout sets a deadline."
    )


def _cached_answers(condition: ConditionFindings) -> str | None:
    """Warn of repeats that never flip, and that take a small part of the first attempt's time."""
    durations = condition.slots["duration"][:, : condition.state.rounds_begun]
    tasks, rounds = durations.shape
    if condition.flips.task.size or tasks < 3 or rounds < 3 or np.isnan(durations[:, :3]).any():
        return None
    first = quantile(durations[:, 0]) or 0.0
    repeats = quantile(durations[:, 1:]) or 0.0
    if first < _CACHE_SECONDS or first < _SLOW_FACTOR * repeats:
        return None
    return (
        f"First attempts took {duration(first)}, repeats took {duration(repeats)}, and no task "
        "flipped: a cache may be answering, and then the repeats say nothing."
    )
