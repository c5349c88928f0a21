"""Simulated campaigns that are looked at after every round, on the product's own statistics."""

from collections import Counter

import numpy as np

from passgrid.core.analysis.stats import planning
from passgrid.core.analysis.stats.comparison import Comparison
from passgrid.core.analysis.stats.figures import Tracker
from passgrid.core.analysis.stats.methods import method_for
from passgrid.core.records.events import StopRule
from passgrid.core.records.state import FAIL, PASS, RoundPlan, State

from support.recordings import header
from support.simulation import population

IDS = [str(n) for n in range(50)]
QUESTIONS = [("precision", 0.03), ("min_rate", 0.04), ("difference", 0.1), ("difference", 0.05)]


def _draw(rates, rounds, chance):
    return np.where(chance.random((len(rates), rounds)) < rates[:, None], PASS, FAIL).astype(
        np.int8
    )


def _figures(grid, rule, chance):
    """Yield the figures after each round."""
    state = State(header(IDS, rule, method=method_for(rule, None, len(IDS))))
    tracker = Tracker(state)
    for attempt, column in enumerate(grid.T):
        state.add_round(RoundPlan(chance.permutation(len(IDS)), rule.precision or 0, rule.attempts))
        state.status[0, :, attempt] = column
        yield tracker.figures()


def _verdicts(a, b):
    return (Comparison(IDS, a[:, :n], b[:, :n], [], 0.05).verdict for n in range(1, a.shape[1] + 1))


def wrong_verdicts(campaigns, rounds):
    """With no true difference, and with a rate right on the threshold."""
    chance = np.random.default_rng(0)
    seen = Counter()
    for seed in range(campaigns):
        rates = population(50, seed)
        a, b = _draw(rates, rounds, chance), _draw(rates, rounds, chance)
        seen.update(set(_verdicts(a, b)))
        seen.update(
            {
                each.clears(each.interval, rates.mean())
                for each in _figures(a, StopRule(rounds, min_rate=rates.mean()), chance)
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
    suite = planning.SuiteModel.typical(50)
    if question == "difference":
        planned = planning.rounds_for_difference(suite, 0.05, size)
    else:
        method = "planned" if question == "precision" else "gate"
        planned = planning.rounds_for(suite, 0.05, method, **_target(question, size, suite.rate))
    planned = round(planned)
    most_rounds = 8 * planned
    chance = np.random.default_rng(0)
    needs = []
    for seed in range(campaigns):
        rates = population(50, seed)
        a = _draw(rates, most_rounds, chance)
        if question == "difference":
            b = _draw(rates * (1 - size / rates.mean()), most_rounds, chance)
            could_end = (verdict != "undecided" for verdict in _verdicts(a, b))
        else:
            rule = StopRule(2 * planned, **_target(question, size, rates.mean()))
            could_end = (figures.stop_reason(rule) for figures in _figures(a, rule, chance))
        ends = (rounds for rounds, ended in enumerate(could_end, 1) if ended and rounds >= 3)
        needs.append(next(ends, most_rounds))
    return np.mean(needs), planned


def _target(question, size, rate):
    if question == "precision":
        return {"precision": size}
    return {"min_rate": rate - size}
