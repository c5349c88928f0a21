"""`passgrid rerun` runs one trial of a recording again."""

from __future__ import annotations

import click

from passgrid.cli import exit_codes
from passgrid.cli.options import SOURCE, ignore_option
from passgrid.cli.output import say, show
from passgrid.cli.slow_start import report_slow_stages


@click.command("rerun", short_help="Run one trial of a recording again, with its seed.")
@click.argument("recording", type=SOURCE)
@click.option("--task", required=True, metavar="ID", help="Id of the trial's task.")
@click.option(
    "--attempt",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Number of the trial's attempt, from 1. [1]",
)
@click.option("--condition", metavar="NAME", help="Condition of the trial. [the first]")
@click.option(
    "--from-tape", is_flag=True, help="Play the trial's taped replies back. No model is called."
)
@ignore_option
def command(
    recording: str,
    task: str,
    attempt: int,
    condition: str | None,
    from_tape: bool,
    ignore: list[str],
) -> int:
    """Run one trial again on the agent as it is now, and show all it did. Nothing is recorded.

    Exits with 0 for a pass, 1 for a fail and 4 for an error. With a --results suite, the whole
    suite runs once, and the verdict is that of the case.

    \b
    Example:
      passgrid rerun latest --task refund-3 --attempt 4
    """
    from passgrid.core.analysis.sources.naming import Source
    from passgrid.core.analysis.sources.taped import taped_trial
    from passgrid.core.records import steps
    from passgrid.core.records.events import Branch, Outcome, StepKind
    from passgrid.core.running.engine.rerun import rerun

    report_slow_stages()
    source = Source.named(recording)
    condition = condition or source.condition
    branch = None
    if from_tape:
        tape = taped_trial(source.path, task, attempt, condition).tape
        branch = Branch(tape, len(tape.calls), ignored=ignore)
    verdict, detail = rerun(source.path, task, attempt, condition, say, branch)
    for number, step in enumerate(detail.steps, 1):
        line = f"{number:>3}  {steps.summary(step)}"
        if step.kind == StepKind.TOOL:
            returned = step.error or step.text
            line += f" → {returned[:200]}"
        say(line)
    for printed in (detail.stdout, detail.stderr):
        if printed:
            say(printed.rstrip())
    if detail.diff:
        say(detail.diff.removesuffix("\n"))
    if detail.answer:
        show(detail.answer.rstrip())
    say(f"{verdict.outcome}: {detail.reason}" if detail.reason else verdict.outcome)
    codes = {Outcome.PASS: exit_codes.DONE, Outcome.FAIL: exit_codes.GATE_FAILED}
    return codes.get(verdict.outcome, exit_codes.CUT_SHORT)
