from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from passgrid.cli import exit_codes
from passgrid.cli.displays import choose, display_option
from passgrid.cli.options import SOURCE, named_options
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.units import parse_duration, parse_rate

if TYPE_CHECKING:
    from passgrid.core.running.monitor.runs import Source


@named_options("scorer", "threshold", "task_column", "outcome_column", "name", "record")
@click.command("monitor", short_help="Watch production runs, and raise an alarm when they drift.")
@click.argument("file", required=False, type=click.Path(path_type=Path, allow_dash=True))
@click.option(
    "--listen",
    metavar="[PORT]",
    is_flag=False,
    flag_value="4318",
    help="Receive OTLP over HTTP on loopback, in bodies of up to 64 MB. [4318]",
)
@click.option("--once", is_flag=True, help="Read what is there, and exit: 1 after an alarm.")
@click.option("--min-rate", metavar="RATE", help="The objective, for the error budget and alarms.")
@click.option(
    "--baseline", metavar="SOURCE", type=SOURCE, help="Raise an alarm below this campaign's rate."
)
@click.option("--on-alarm", metavar="COMMAND", help="A shell command; $PASSGRID_ALARM says why.")
@click.option(
    "--window",
    type=click.IntRange(10, 100_000),
    default=500,
    metavar="N",
    help="Verdicts in the rolling rate. [500]",
)
@click.option("--wait", default="30s", metavar="TIME", help="For a trace's evaluation. [30s]")
@click.option(
    "--format", "form", type=click.Choice(["text", "json"]), default="text", help="[text]"
)
@display_option
def command(file: Path | None, listen: str | None, once: bool, form: str, **options: Any) -> int:
    """Follow a growing table of outcomes (JSON Lines or CSV), standard input, or telemetry.

    \b
    Examples:
      passgrid monitor runs.jsonl --min-rate 90% --on-alarm ./page-me.sh
      passgrid monitor runs.csv --baseline latest --once --format json
      passgrid monitor --listen 4318
    """
    from passgrid.cli.monitoring import attend, print_summary
    from passgrid.core.input.settings.schema import ImportOptions
    from passgrid.core.reading.sources.opening import findings_of, open_source
    from passgrid.core.running.monitor.session import Monitor, held_to
    from passgrid.core.vocabulary.events import MonitorSettings

    if listen and (file or once):
        raise PassgridError("--listen cannot go with a file or with --once", "Leave one out.")
    if not (listen or file) and sys.stdin.isatty():
        raise PassgridError("there is nothing to monitor", "Name a file, pipe one in, or --listen.")
    objective = options["min_rate"] and parse_rate(options["min_rate"], "--min-rate")
    if objective in (0, 1):
        raise PassgridError("--min-rate must lie between 0% and 100%", "Write 99% or 0.99.")
    watch, import_options = (
        MonitorSettings(options["window"], objective),
        ImportOptions(*map(options.get, ImportOptions._fields)),
    )
    if options["baseline"]:
        with open_source(options["baseline"]) as recording:
            watch = held_to(findings_of(recording), watch)
    display = choose("none" if once and options["display"] == "auto" else options["display"])

    def source(tell: Callable[[str], None]) -> Source:
        if listen:
            from passgrid.core.running.monitor.receiver import OtlpSource

            return OtlpSource(
                listen, parse_duration(options["wait"], "--wait"), import_options, tell
            )
        from passgrid.core.running.monitor.table import TableSource

        return TableSource(None if str(file) == "-" else file, not once, import_options, tell)

    record = Path(options["record"]) if options["record"] else None
    monitor = Monitor(source, watch, options["name"], record, options["on_alarm"])
    try:
        interrupted, state = attend(monitor, display, announce=not once), monitor.state
        monitor.check_it_could_judge()
    except PassgridError:
        monitor.discard_if_empty()
        raise
    print_summary(state, (), monitor.path, form)
    if interrupted:
        return exit_codes.INTERRUPTED
    return exit_codes.of(
        ["fail"] * bool(state.first_alarm), bool(state.stop and state.stop.message)
    )
