"""Simulated campaigns that are looked at after every round, on the product's own statistics."""

from collections import Counter

import numpy as np

from passgrid.core.reading.stats import planning
from passgrid.core.reading.stats.comparison import Comparison
from passgrid.core.reading.stats.figures import Tracker
from passgrid.core.vocabulary.events import StopRule
from passgrid.core.vocabulary.state import FAIL, PASS, RoundPlan, State

from support.recordings import header
from support.simulation import population

IDS = [str(n) for n in range(50)]
QUESTIONS = [("precision", 0.03), ("min_rate", 0.04), ("difference", 0.1), ("difference", 0.05)]


def _draw(rates, rounds, chance):
    return np.where(chance.random((len(rates), rounds)) < rates[:, None], PASS, FAIL).astype(
        np.int8
    )


def _figures(grid, rule, chance):
    tracker = Tracker(state := State(header(IDS, rule)))
    for attempt, column in enumerate(grid.T):
        state.add_round(RoundPlan(chance.permutation(len(IDS)), rule.precision or 0, rule.attempts))
        state.status[0, :, attempt] = column
        yield tracker.figures()


def _verdicts(a, b):
    return (Comparison(IDS, a[:, :n], b[:, :n], [], 0.05).verdict for n in range(1, a.shape[1] + 1))


def wrong_verdicts(campaigns, rounds):
    """With no true difference, and with a rate right on the threshold."""
    chance, seen = np.random.default_rng(0), Counter()
    for seed in range(campaigns):
        rates = population(50, seed)
        a, b = _draw(rates, rounds, chance), _draw(rates, rounds, chance)
        seen.update(set(_verdicts(a, b)))
        seen.update(
            {
                each.clears(each.interval, rates.mean())
                for each in _figures(a, StopRule(rounds), chance)
            }
        )
    labels = {
        "better": "called better",
        "worse": "called worse",
        True: "gate passed",
        False: "gate failed",
    }
    return {label: seen[key] / campaigns for key, label in labels.items()}


def need_and_plan(question, size, campaigns):
    """The mean rounds that campaigns took, and what `plan` says. A gate lies `size` below the rate."""
    suite, chance, needs = planning.Suite.typical(50), np.random.default_rng(0), []
    if question == "difference":
        planned = planning.rounds_for_difference(suite, 0.05, size)
    else:
        planned = planning.rounds_for(
            suite, 0.05, **{question: size if question == "precision" else suite.rate - size}
        )
    for seed in range(campaigns):
        rates = population(50, seed)
        a = _draw(rates, 8 * planned, chance)
        if question == "difference":
            ends = (
                verdict != "undecided"
                for verdict in _verdicts(
                    a, _draw(rates * (1 - size / rates.mean()), 8 * planned, chance)
                )
            )
        else:
            rule = StopRule(
                2 * planned, **{question: size if question == "precision" else rates.mean() - size}
            )
            ends = (figures.stop_reason(rule) for figures in _figures(a, rule, chance))
        needs.append(next((n for n, ended in enumerate(ends, 1) if ended and n >= 3), 8 * planned))
    return np.mean(needs), planned
