"""`passgrid compare` says whether one campaign is better than another."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from passgrid.cli import exit_codes, formats
from passgrid.cli.options import (
    SOURCE,
    display_option,
    format_option,
    given,
    named_options,
    output_option,
    reading_options,
    take_import_options,
)
from passgrid.cli.output import check_not_a_source, deliver, say
from passgrid.cli.terminal import ScreenFailed, choose_display

if TYPE_CHECKING:
    from passgrid.core.analysis.sources.pairing import Compared


@reading_options
@named_options("fail_if_worse", "require_within", "confidence")
@click.command("compare", short_help="Say whether B is better than A, worse, or undecided.")
@click.argument("a", type=SOURCE)
@click.argument("b", type=SOURCE)
@format_option(formats.COMPARISON, default=None)
@output_option
@display_option
def command(
    a: str, b: str, format_name: str | None, output: Path | None, display: str, **options: Any
) -> int:
    """Compare two campaigns, with trials paired by task and round. A is the reference.

    In a terminal it shows both grids, unless a format or a file is asked for.

    \b
    Examples:
      passgrid compare baseline.jsonl latest --fail-if-worse
      passgrid compare 'latest#current' 'latest#new-prompt' --format markdown
    """
    from passgrid.core.analysis.sources.opening import open_source
    from passgrid.core.analysis.sources.pairing import Compared
    from passgrid.core.input.settings import campaign
    from passgrid.core.records.events import StopRule

    import_options = take_import_options(options)
    flags = campaign.from_flags(given(options))
    alpha = 1 - flags.pop("confidence", 0.95)
    check_not_a_source(output, (a, b))
    with (
        open_source(a, import_options=import_options) as recording_a,
        open_source(b, import_options=import_options) as recording_b,
    ):
        compared = Compared(recording_a, recording_b, (a, b), StopRule(attempts=1, **flags), alpha)
        _ = compared.report().comparison  # Sources that share no task are refused before a screen.
        if display == "auto" and (format_name or output):
            display = "plain"
        if choose_display(display) == "tui":
            show_screen(compared)
        report = compared.report()
    deliver(formats.COMPARISON[format_name or "text"](report), output)
    return exit_codes.of(report.gates)


def show_screen(compared: Compared) -> None:
    from passgrid.core.analysis.sources.pairing import Paired
    from passgrid.tui.compare import CompareApp

    feed = Paired(compared.a, compared.b, 1 - compared.alpha)
    with feed.recording:
        if fault := CompareApp(feed, compared.report).run_guarded():
            say(str(ScreenFailed.because(fault)))
