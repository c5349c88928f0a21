"""`passgrid audit` has the user label a random sample of trials, to check the grader."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from passgrid.cli import exit_codes, formats
from passgrid.cli.options import (
    SOURCE,
    format_option,
    output_option,
    reading_options,
    take_import_options,
)
from passgrid.cli.output import check_not_a_source, deliver, print_recording, say
from passgrid.cli.terminal import ScreenFailed, choose_display
from passgrid.core.base.errors import PassgridError

if TYPE_CHECKING:
    from passgrid.core.analysis.recording.reader import Recording
    from passgrid.core.records.events import Slot


@reading_options
@click.command("audit", short_help="Label a random sample of trials, to check the grader.")
@click.argument("source", type=SOURCE)
@click.option(
    "--next",
    "prints_next",
    is_flag=True,
    help="Print the next trial, in place of the screen. `passgrid note --verdict` labels it.",
)
@format_option(formats.BLIND_TRIAL)
@output_option
def command(
    source: str, prints_next: bool, format_name: str, output: Path | None, **options: Any
) -> int:
    """Label trials in a seeded random order, without seeing the grader's verdict.

    Press p for a pass, f for a fail and u to undo, and stop whenever you like. Every report then
    gives the grader's agreement with you, and a pass rate that is corrected for its errors.

    \b
    Examples:
      passgrid audit latest
      passgrid audit latest --next --format json
    """
    from passgrid.core.analysis.reports.blind_trial import BlindTrial
    from passgrid.core.analysis.sources.opening import open_source
    from passgrid.core.analysis.stats.audit import Audit, next_audit

    check_not_a_source(output, [source])
    with open_source(source, import_options=take_import_options(options)) as recording:
        recording.check_is_a_campaign()
        recording.catch_up()
        audits = Audit.of_each_condition(recording.state)
        if not any(audit.trials for audit in audits):
            remedy = "Audit it once some trials have passed or failed."
            raise PassgridError("no counted trial has a verdict", remedy, file=source)
        if prints_next:
            audit = next_audit(audits)
            slot = audit.next if audit else None
            trial = BlindTrial.of(recording, slot) if slot else None
            deliver(formats.BLIND_TRIAL[format_name](trial), output)
            if slot and format_name == "text":
                say(f"\nLabel it: {_note_command(recording, source, slot)} --verdict pass|fail")
            return exit_codes.DONE
        if choose_display("auto") != "tui":
            raise PassgridError("the audit's screen needs a terminal", "Use --next.")
        from passgrid.tui.audit import AuditApp

        if fault := AuditApp(recording, audits).run_guarded():
            say(str(ScreenFailed.because(fault)))
        print_recording(recording, format_name, output)
    return exit_codes.DONE


def _note_command(recording: Recording, source: str, slot: Slot) -> str:
    from passgrid.core.base.text import command_line
    from passgrid.core.running.engine.reviewing import why_read_only

    words = [source, *recording.state.options(slot)]
    if why_read_only(recording):
        words.append("--record=reviewed.jsonl")
    return command_line("passgrid", "note", *words)
