"""`passgrid plan` estimates the rounds, time and cost that a question needs."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from passgrid.cli import formats
from passgrid.cli.options import SOURCE, format_option, reading_options, take_import_options
from passgrid.cli.output import deliver
from passgrid.cli.writers.plan import Estimate, PlanReport
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.units import parse_duration, parse_rate

if TYPE_CHECKING:
    from passgrid.core.analysis.stats.planning import SuiteModel
    from passgrid.core.input.settings.schema import ImportOptions

_USUAL_QUESTIONS = [("precision", 0.05), ("precision", 0.03), ("precision", 0.02)]
_MANY_ATTEMPTS = 1_000
_LEAST_RATE = 1e-4  # At a rate of exactly 0 or 1 there is no variance to plan from.


class _Assumptions(NamedTuple):
    suite: SuiteModel
    trial_seconds: float | None = None
    trial_cost: float | None = None
    jobs: int = 8


@reading_options
@click.command("plan", short_help="Estimate the rounds, time and cost that a question needs.")
@click.argument("pilot", required=False, type=SOURCE)
@click.option("--tasks", metavar="N|FILE", help="Number of tasks, or a task file. [the pilot's]")
@click.option(
    "--precision", metavar="RATE", help="Plan to know the pass rate to within this margin."
)
@click.option(
    "--min-rate", metavar="RATE", help="Plan to decide whether the pass rate is at least RATE."
)
@click.option(
    "--difference",
    metavar="RATE",
    help="Plan to show a difference of this size between two pass rates.",
)
@click.option("--rate", metavar="RATE", help="Pass rate that you expect. [the pilot's, else 65%]")
@click.option("--trial-time", metavar="TIME", help="Duration of one trial. [the pilot's]")
@click.option(
    "--trial-cost",
    metavar="DOLLARS",
    type=click.FloatRange(0, 1e9),
    help="Cost of one trial. [the pilot's]",
)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Number of trials to run at once. [the pilot's, else 8]",
)
@click.option("--confidence", metavar="RATE", help="Confidence level of all intervals. [95%]")
@click.option(
    "--interval",
    type=click.Choice(["proven", "planned"]),
    help="Interval method to assume for --precision. [planned]",
)
@format_option(formats.PLAN)
def command(pilot: str | None, format_name: str, **options: Any) -> None:
    """Estimate what an answer will take, from a number of tasks or from a PILOT campaign.

    With no question, it shows ±5, ±3 and ±2 points.

    \b
    Examples:
      passgrid plan --tasks 50 --precision 3% --trial-cost 0.04
      passgrid plan latest --min-rate 60% --difference 5%
    """
    from passgrid.core.input.settings import campaign

    flags = campaign.from_flags(
        {key: options[key] for key in ("precision", "min_rate", "confidence")}
    )
    alpha = 1 - flags.pop("confidence", 0.95)
    assumed = _assumptions(pilot, options)
    questions = list(flags.items())
    if options["difference"]:
        questions.append(("difference", parse_rate(options["difference"], "--difference")))
    questions = questions or _USUAL_QUESTIONS
    asked = options["interval"]
    estimates = [_estimate(question, size, assumed, alpha, asked) for question, size in questions]
    report = PlanReport(assumed.suite, assumed.jobs, bool(pilot), estimates)
    deliver(formats.PLAN[format_name](report))


def _estimate(
    question: str, size: float, assumed: _Assumptions, alpha: float, asked: str | None
) -> Estimate:
    from passgrid.core.analysis.stats import planning
    from passgrid.core.analysis.stats.methods import family_of, method_for

    interval = "proven"
    rounds: float | None
    if question == "difference":
        rounds = planning.rounds_for_difference(assumed.suite, alpha, size)
        campaigns = 2
    else:
        precision, min_rate = (size, None) if question == "precision" else (None, size)
        rule = planning.default_rule(_MANY_ATTEMPTS, precision, min_rate)
        method = method_for(rule, asked if precision else None, assumed.suite.tasks, alpha=alpha)
        interval = family_of(method)
        rounds = planning.rounds_for(assumed.suite, alpha, method, precision, min_rate)
        campaigns = 1
    if rounds is None:
        return Estimate(question, size, interval=interval)
    trials = round(rounds * assumed.suite.tasks) * campaigns
    seconds = cost = None
    if assumed.trial_seconds is not None:
        seconds = math.ceil(trials / assumed.jobs) * assumed.trial_seconds
    if assumed.trial_cost is not None:
        cost = trials * assumed.trial_cost
    return Estimate(question, size, math.ceil(rounds), trials, seconds, cost, interval)


def _assumptions(pilot: str | None, options: dict[str, Any]) -> _Assumptions:
    """Start from the pilot or from a typical suite, and let the flags override that."""
    from passgrid.core.analysis.stats.planning import SuiteModel

    tasks = _task_count(options["tasks"])
    if pilot:
        assumed = _measure_pilot(pilot, take_import_options(options))
    elif tasks:
        assumed = _Assumptions(SuiteModel.typical(tasks))
    else:
        raise PassgridError(
            "there is nothing to plan from", "Give --tasks N, or a pilot recording."
        )
    suite, trial_seconds, trial_cost, jobs = assumed
    if tasks:
        suite = suite._replace(tasks=tasks)
    if options["rate"]:
        suite = suite._replace(rate=parse_rate(options["rate"], "--rate"))
    suite = suite._replace(rate=min(max(suite.rate, _LEAST_RATE), 1 - _LEAST_RATE))
    if options["trial_time"]:
        trial_seconds = parse_duration(options["trial_time"], "--trial-time")
    if options["trial_cost"] is not None:
        trial_cost = options["trial_cost"]
    return _Assumptions(suite, trial_seconds, trial_cost, options["jobs"] or jobs)


def _task_count(number_or_file: str | None) -> int | None:
    from passgrid.core.input.datasets.reading import count_tasks

    if not number_or_file:
        return None
    if number_or_file.isdecimal():
        return int(number_or_file[:9])  # More digits could overflow the estimates.
    return count_tasks(Path(number_or_file))


def _measure_pilot(pilot: str, import_options: ImportOptions) -> _Assumptions:
    from passgrid.core.analysis.sources.opening import findings_of, open_source
    from passgrid.core.analysis.stats.planning import SuiteModel
    from passgrid.core.analysis.stats.tasks import mean_of

    with open_source(pilot, import_options=import_options) as recording:
        findings = findings_of(recording)
    figures = findings.first.figures
    if figures.rate is None:
        raise PassgridError(
            "the pilot has no verdict", "Resume it, or give --tasks alone.", file=pilot
        )
    state = findings.state
    measured = _Assumptions(
        SuiteModel.like(figures), mean_of(state, "duration"), mean_of(state, "cost")
    )
    if state.origin.has_clock:
        return measured._replace(jobs=state.header.jobs)
    return measured
