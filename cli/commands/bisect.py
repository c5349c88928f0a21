"""`passgrid bisect` finds by experiment the reply that doomed a failing trial."""

from __future__ import annotations

from typing import Any

import click

from passgrid.cli import exit_codes, formats
from passgrid.cli.options import (
    SOURCE,
    display_option,
    format_option,
    given,
    ignore_option,
    named_options,
    trial_options,
)
from passgrid.cli.output import deliver, say
from passgrid.cli.slow_start import report_slow_stages
from passgrid.cli.terminal import choose_display


@named_options("max_cost", "max_tokens", "max_time")
@click.command("bisect", short_help="Find the step that doomed a trial, by experiment.")
@click.argument("source", type=SOURCE)
@trial_options(needs_attempt=True)
@click.option(
    "--max-trials",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="Most branches, or reruns of the trial, to run. [40]",
)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 100),
    metavar="N",
    help="Number of branches to run at once. [four at first, and then one]",
)
@ignore_option
@format_option(formats.BISECTION, default=None)
@display_option
def command(
    source: str,
    task: str,
    attempt: int,
    condition: str | None,
    max_trials: int | None,
    jobs: int | None,
    ignore: list[str],
    format_name: str | None,
    display: str,
    **options: Any,
) -> int:
    """Run a failing trial again and again, with its first k model replies played back.

    The k at which the pass rate falls is the step that doomed it. The campaign must have run with
    --tape. The result is kept in the recording, and changes none of its figures.

    \b
    Example:
      passgrid bisect latest --task refund-3 --attempt 4 --max-cost 2
    """
    from passgrid.cli.live_bisection import LiveBisection
    from passgrid.core.analysis.sources.naming import Source
    from passgrid.core.analysis.sources.taped import USUAL_BRANCHES, taped_trial
    from passgrid.core.input.settings import campaign
    from passgrid.core.records.events import StopRule
    from passgrid.core.running.bisect import Experiment
    from passgrid.core.running.engine.rerun import prepare_rerun

    display = choose_display("plain" if display == "auto" and format_name else display)
    report_slow_stages()
    limits = StopRule(max_trials or USUAL_BRANCHES, **campaign.from_flags(given(options)))
    named = Source.named(source)
    condition = condition or named.condition
    trial = taped_trial(named.path, task, attempt, condition)
    trial.check_failed()
    plan, request, _ = prepare_rerun(named.path, task, attempt, condition, say)
    plan.executor.shows_output = display != "tui"
    if plan.jobs == 1 or plan.settings.no_overlap:
        jobs = jobs or 1  # The campaign's trials may share something.
    experiment = Experiment(trial, request, plan.executor, limits, jobs)
    experiment.ignored = ignore
    for warning in trial.warnings(limits.attempts):
        say(warning)
    live = LiveBisection(experiment)
    live.run(display)
    deliver(formats.BISECTION[format_name or "text"](live.report()))
    if experiment.should_stop and experiment.is_cut_short:
        return exit_codes.INTERRUPTED
    return exit_codes.CUT_SHORT if experiment.is_cut_short else exit_codes.DONE
