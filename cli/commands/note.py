"""`passgrid note` adds a note to a trial, or overrules its grader."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from passgrid.cli.options import SOURCE, reading_options, take_import_options, trial_options
from passgrid.cli.output import say
from passgrid.core.base.errors import PassgridError

if TYPE_CHECKING:
    from passgrid.core.records.events import Ruling


@reading_options
@click.command("note", short_help="Add a note to a trial, or overrule its grader.")
@click.argument("source", type=SOURCE)
@click.argument("text", default="")
@trial_options(needs_attempt=True)
@click.option(
    "--verdict",
    type=click.Choice(["pass", "fail", "graded"]),
    help="Label the trial, overruling a grader that disagrees. `graded` takes that back.",
)
@click.option(
    "--record",
    type=click.Path(path_type=Path),
    metavar="PATH",
    help="Add the note to a copy saved here, if the source cannot be written.",
)
def command(
    source: str,
    text: str,
    task: str,
    attempt: int,
    condition: str | None,
    verdict: Ruling | None,
    record: Path | None,
    **options: Any,
) -> None:
    """Add a note to a trial of a live or finished campaign, or overrule its grader.

    An overruled verdict counts in the figures. Reports say so, and also give the rate as graded.
    A verdict on the trial that `passgrid audit --next` printed also counts toward the audit.

    \b
    Examples:
      passgrid note latest --task refund-3 --attempt 4 'Refunded twice'
      passgrid note latest --task refund-3 --attempt 4 --verdict pass 'The key is wrong'
      passgrid note logs/run.eval --task 17 --attempt 2 --verdict fail --record reviewed.jsonl
    """
    from passgrid.core.analysis.reports.audit import summary
    from passgrid.core.analysis.reports.condition_findings import ConditionFindings
    from passgrid.core.analysis.reports.trial import slot_named
    from passgrid.core.analysis.sources.opening import open_source
    from passgrid.core.base.text import listing
    from passgrid.core.running.engine import reviewing

    if not text.strip() and not verdict:
        raise PassgridError("there is nothing to add", "Give the note's text, --verdict, or both.")
    with open_source(source, import_options=take_import_options(options)) as recording:
        recording.check_is_a_campaign()
        recording.catch_up()
        state = recording.state
        if condition is None and len(state.conditions) > 1:
            remedy = f"Name one with --condition: {listing(state.conditions)}."
            raise PassgridError("it has several conditions", remedy, file=source)
        slot = slot_named(recording, task, attempt, condition)
        review = reviewing.review_of(state, slot, text, verdict or "", may_be_drawn=True)
        if record:
            reviewing.save_copy(recording, record)
            say(f"Saved a copy as {record}. Name that from now on.")
        elif obstacle := reviewing.why_read_only(recording):
            remedy = "Add --record PATH to save a copy, and review that."
            raise PassgridError(obstacle, remedy, file=source)
        reviewing.add_review_to(recording, review)
        state.apply(review)
        say(reviewing.in_words(state, slot, review))
        if verdict and (audit := ConditionFindings(state, slot.condition).audit):
            say(f"Audit: {summary(audit)}")
