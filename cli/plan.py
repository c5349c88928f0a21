from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from passgrid.cli.options import SOURCE, reading_options
from passgrid.cli.output import as_json, deliver, show
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import aligned, count
from passgrid.core.base.units import duration, money, parse_duration, parse_rate, percent, points

if TYPE_CHECKING:
    from passgrid.core.reading.stats.planning import Suite


@reading_options
@click.command("plan", short_help="Estimate the rounds, time and cost that a question needs.")
@click.argument("pilot", required=False, type=SOURCE)
@click.option("--tasks", metavar="N|FILE", help="How many tasks, or a task file. [the pilot's]")
@click.option("--precision", metavar="RATE", help="To know the pass rate to within this.")
@click.option("--min-rate", metavar="RATE", help="To decide this gate.")
@click.option("--difference", metavar="RATE", help="To show a difference of this size.")
@click.option("--rate", metavar="RATE", help="The pass rate you expect. [the pilot's, else 65%]")
@click.option("--trial-time", metavar="TIME", help="Of one trial. [the pilot's]")
@click.option(
    "--trial-cost",
    metavar="DOLLARS",
    type=click.FloatRange(0, 1e9),
    help="Of one trial. [the pilot's]",
)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Trials at once. [the pilot's, else 8]",
)
@click.option("--confidence", metavar="RATE", help="[95%]")
@click.option(
    "--format", "form", type=click.Choice(["text", "json"]), default="text", help="[text]"
)
def command(pilot: str | None, form: str, **options: Any) -> None:
    """Estimate what an answer will take, from a number of tasks or from a PILOT campaign.

    With no question, it shows ±5, ±3 and ±2 points.

    \b
    Examples:
      passgrid plan --tasks 50 --precision 3% --trial-cost 0.04
      passgrid plan latest --min-rate 60% --difference 5%
    """
    from passgrid.core.input.settings import campaign
    from passgrid.core.reading.stats import planning

    asked = campaign.from_flags(
        {key: options[key] for key in ("precision", "min_rate", "confidence")}
    )
    alpha = 1 - asked.pop("confidence", 0.95)
    suite, seconds, cost, jobs = _starting_point(pilot, options)
    questions = list(asked.items())
    if options["difference"]:
        questions.append(("difference", parse_rate(options["difference"], "--difference")))
    plans = []
    for question, size in questions or [("precision", each) for each in (0.05, 0.03, 0.02)]:
        if question == "difference":
            rounds, sides = planning.rounds_for_difference(suite, alpha, size), 2
        else:
            rounds, sides = planning.rounds_for(suite, alpha, **{question: size}), 1
        trials = rounds and rounds * suite.tasks * sides
        plans.append(
            {
                "question": question,
                "size": size,
                "rounds": rounds,
                "trials": trials,
                "seconds": None
                if trials is None or seconds is None
                else math.ceil(trials / jobs) * seconds,
                "cost": None if trials is None or cost is None else trials * cost,
            }
        )
    if form == "json":
        return deliver(
            as_json(
                {
                    "schema": 1,
                    "tasks": suite.tasks,
                    "rate": suite.rate,
                    "jobs": jobs,
                    "plans": plans,
                }
            ),
            None,
        )
    basis = "as flaky as in the pilot" if pilot else "of typical flakiness"
    passing = f"passing {percent(suite.rate, 0)}, {jobs} at once"
    lines = [f"For {count(suite.tasks, 'task')} {basis}, {passing}:", ""]
    lines += [
        line.rstrip()
        for line in aligned([["", "rounds", "trials", "time", "cost"], *map(_row, plans)], 3)
    ]
    show(
        "\n".join(
            [
                *lines,
                "",
                "These are averages. Set -n to twice the rounds; it stops when it can.",
            ]
        )
    )


def _row(plan: dict[str, Any]) -> list[str]:
    size = plan["size"]
    labels = {
        "precision": f"Rate to {points(size)} points",
        "min_rate": f"Gate at {100 * size:g}%",
        "difference": f"Gap of {100 * size:g} points (both sides)",
    }
    if plan["rounds"] is None:
        return [labels[plan["question"]], "out of reach", "", "", ""]
    time = "unknown" if plan["seconds"] is None else duration(plan["seconds"])
    return [
        labels[plan["question"]],
        f"{plan['rounds']:,}",
        f"{plan['trials']:,}",
        time,
        money(plan["cost"]),
    ]


def _starting_point(
    pilot: str | None, options: dict[str, Any]
) -> tuple[Suite, float | None, float | None, int]:
    """The suite, one trial's seconds and dollars, and how many run at once."""
    from passgrid.core.input.settings.schema import ImportOptions
    from passgrid.core.input.tasks import read_tasks
    from passgrid.core.reading.sources.opening import findings_of, open_source
    from passgrid.core.reading.stats.planning import Suite
    from passgrid.core.reading.stats.tasks import mean_of

    written, seconds, cost, jobs = options["tasks"], None, None, 8
    tasks = written and (
        int(written[:9]) if written.isdecimal() else len(read_tasks(Path(written)))
    )
    if pilot:
        with open_source(
            pilot, import_options=ImportOptions(*map(options.get, ImportOptions._fields))
        ) as recording:
            findings = findings_of(recording)
        if findings.first.figures.rate is None:
            raise PassgridError(
                "the pilot has no verdict", "Resume it, or give --tasks alone.", file=pilot
            )
        suite, state = Suite.like(findings.first.figures), findings.state
        seconds, cost = mean_of(state, "duration"), mean_of(state, "cost")
        if state.origin.has_clock:
            jobs = state.header.jobs
    elif tasks:
        suite = Suite.typical(tasks)
    else:
        raise PassgridError(
            "there is nothing to plan from", "Give --tasks N, or a pilot recording."
        )
    rate = parse_rate(options["rate"], "--rate") if options["rate"] else suite.rate
    return (
        suite._replace(tasks=tasks or suite.tasks, rate=min(max(rate, 1e-4), 1 - 1e-4)),
        parse_duration(options["trial_time"], "--trial-time") if options["trial_time"] else seconds,
        cost if options["trial_cost"] is None else options["trial_cost"],
        options["jobs"] or jobs,
    )
