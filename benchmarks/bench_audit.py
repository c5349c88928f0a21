"""The corrected interval on simulated audits: how often it misses, and how many labels it takes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from measuring import row

from passgrid.core.analysis.stats.correction import Evidence, Sample
from passgrid.core.analysis.stats.intervals import first_true, first_true_in, one_task

ALPHA = 0.05
TASKS = 50
AUDITS = 1000
chance = np.random.default_rng(0)


class Campaign(NamedTuple):
    true_rate: float
    verdicts: np.ndarray  # The trials are in the order of the audit.
    labels: np.ndarray

    def after(self, labelled: int) -> Sample:
        passes = int(self.verdicts.sum())
        fails = len(self.verdicts) - passes
        return Sample(passes, fails, 0, self.verdicts[:labelled], self.labels[:labelled])


def simulate(attempts: int, false_pass: float, false_fail: float, rate: float = 0) -> Campaign:
    """The grader passes `false_pass` of the true failures, and fails `false_fail` of the passes."""
    rates = np.full(TASKS, rate) if rate else chance.beta(0.664, 0.352, TASKS)
    truth = chance.permutation((chance.random((attempts, TASKS)) < rates).ravel())
    is_wrong = chance.random(len(truth)) < np.where(truth, false_fail, false_pass)
    return Campaign(float(rates.mean()), (truth ^ is_wrong).astype(int), truth.astype(int))


def ever_misses(campaign: Campaign, most_labels: int) -> bool:
    for labelled in range(1, most_labels + 1):
        sample = campaign.after(labelled)
        if not Evidence(sample, ALPHA).allows(campaign.true_rate):
            return True
        if not Evidence(sample.mirrored(), ALPHA).allows(1 - campaign.true_rate):
            return True
    return False


def by_correction(campaign: Campaign, labels: int) -> float:
    return campaign.after(labels).interval(ALPHA).half_width


def by_one_task(campaign: Campaign, labels: int) -> float:
    """The labels alone, in the interval that passgrid gives any series of passes and fails."""
    passes = int(campaign.labels[:labels].sum())
    return one_task(passes, labels - passes, 0, ALPHA).half_width


def by_tuned_bets(campaign: Campaign, labels: int) -> float:
    """The labels alone, with four bets that suit these widths. It is the harder rival."""
    bets = np.array([0.2, 0.35, 0.6, 1.0])

    def lower(hits: int) -> float:
        def allows(rate: float) -> bool:
            wealths = np.exp(np.minimum(bets * hits - labels * np.log1p(rate * np.expm1(bets)), 99))
            return bool(wealths.mean() < 2 / ALPHA)

        return first_true(allows, 0, 1)

    passes = int(campaign.labels[:labels].sum())
    return (1 - lower(labels - passes) - lower(passes)) / 2


def labels_needed(
    half_width: Callable[[Campaign, int], float], campaign: Campaign, target: float
) -> float:
    sizes = range(1, len(campaign.labels) + 1)
    return first_true_in(sizes, lambda labels: half_width(campaign, labels) <= target) or np.inf


def compare_with_labels_alone(attempts: int, target: float) -> None:
    campaigns = [simulate(attempts, 0.05, 0.05) for _ in range(200)]
    ours, plain, tuned = (
        float(np.median([labels_needed(method, campaign, target) for campaign in campaigns]))
        for method in (by_correction, by_one_task, by_tuned_bets)
    )
    work = f"{TASKS * attempts:,} trials, to ±{100 * target:g}"
    row(work, ours, "labels alone", plain, "", 0.5)
    row(work, ours, "the same, tuned bets", tuned, "", 0.5)


if __name__ == "__main__":
    print("A grader that is 95% right; medians of 200 audits")
    for attempts, target in ((10, 0.1), (20, 0.1), (100, 0.1), (100, 0.05)):
        compare_with_labels_alone(attempts, target)
    print(f"A look after each of 300 labels, of 500 trials; {AUDITS:,} audits each")
    for name, rate in (("typical tasks", 0.0), ("every task at 50%", 0.5)):
        for false_pass in (0.0, 0.05, 0.3):
            campaigns = (simulate(10, false_pass, 0, rate) for _ in range(AUDITS))
            missed = sum(ever_misses(campaign, 300) for campaign in campaigns) / AUDITS
            verdict = "met" if missed < ALPHA else "MISSED"
            print(
                f"{name}, {false_pass:.0%} of failures passed: ever missed in {missed:.1%}  "
                f"under 5%: {verdict}",
                flush=True,
            )
