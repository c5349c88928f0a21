"""`passgrid monitor` watches production runs, and raises alarms."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from passgrid.cli import exit_codes, formats
from passgrid.cli.options import (
    SOURCE,
    display_option,
    format_option,
    named_options,
    take_import_options,
)
from passgrid.cli.output import deliver
from passgrid.cli.terminal import choose_display
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.units import parse_duration, parse_rate

if TYPE_CHECKING:
    from passgrid.core.analysis.stats.monitor_state import MonitorState
    from passgrid.core.input.settings.schema import ImportOptions
    from passgrid.core.records.events import MonitorSettings
    from passgrid.core.running.monitor.runs import RunSource


@named_options("scorer", "threshold", "task_column", "outcome_column", "name", "record")
@click.command("monitor", short_help="Watch production runs, and raise an alarm when they drift.")
@click.argument("file", required=False, type=click.Path(path_type=Path, allow_dash=True))
@click.option(
    "--listen",
    metavar="[PORT]",
    is_flag=False,
    flag_value="4318",
    help="Receive OTLP over HTTP on this loopback port, in bodies of up to 64 MB. [4318]",
)
@click.option("--once", is_flag=True, help="Read the runs so far, and exit. An alarm gives code 1.")
@click.option(
    "--min-rate",
    metavar="RATE",
    help="Target pass rate, which sets the error budget and the alarms.",
)
@click.option(
    "--baseline",
    metavar="SOURCE",
    type=SOURCE,
    help="Raise an alarm if the pass rate falls below this campaign's.",
)
@click.option(
    "--on-alarm",
    metavar="COMMAND",
    help="Shell command to run at each alarm. $PASSGRID_ALARM holds the reason.",
)
@click.option(
    "--window",
    type=click.IntRange(10, 100_000),
    default=500,
    metavar="N",
    help="Number of verdicts in the rolling pass rate. [500]",
)
@click.option(
    "--wait",
    default="30s",
    metavar="TIME",
    help="Time to wait for a trace's evaluation to arrive. [30s]",
)
@format_option(formats.MONITOR)
@display_option
def command(
    file: Path | None,
    listen: str | None,
    once: bool,
    format_name: str,
    display: str,
    **options: Any,
) -> int:
    """Follow a growing table of outcomes (JSON Lines or CSV), standard input, or telemetry.

    \b
    Examples:
      passgrid monitor runs.jsonl --min-rate 90% --on-alarm ./page-me.sh
      passgrid monitor runs.csv --baseline latest --once --format json
      passgrid monitor --listen 4318
    """
    from passgrid.cli.live_monitor import LiveMonitor
    from passgrid.core.running.monitor.session import Monitor

    if listen and (file or once):
        raise PassgridError("--listen cannot go with a file or with --once", "Leave one out.")
    if not (listen or file) and sys.stdin.isatty():
        raise PassgridError("there is nothing to monitor", "Name a file, pipe one in, or --listen.")
    settings = _monitor_settings(options["window"], options["min_rate"], options["baseline"])
    if once and display == "auto":
        display = "none"
    display = choose_display(display)
    import_options = take_import_options(options)
    if listen:
        open_source = partial(_listen, listen, options["wait"], import_options)
    else:
        open_source = partial(_open_table, file, once, import_options)
    record = Path(options["record"]) if options["record"] else None
    monitor = Monitor(open_source, settings, options["name"], record, options["on_alarm"])
    live = LiveMonitor(monitor, announces=not once)
    try:
        live.run(display)
        monitor.check_it_could_judge()
    except PassgridError:
        monitor.discard_if_empty()
        raise
    deliver(formats.MONITOR[format_name](monitor.state, monitor.path))
    if live.interrupts:
        return exit_codes.INTERRUPTED
    return _exit_code(monitor.state)


def _monitor_settings(window: int, min_rate: str | None, baseline: str | None) -> MonitorSettings:
    from passgrid.core.analysis.sources.opening import findings_of, open_source
    from passgrid.core.records.events import MonitorSettings
    from passgrid.core.running.monitor.session import held_to

    objective = parse_rate(min_rate, "--min-rate") if min_rate else None
    if objective in (0, 1):
        raise PassgridError("--min-rate must lie between 0% and 100%", "Write 99% or 0.99.")
    settings = MonitorSettings(window, objective)
    if not baseline:
        return settings
    with open_source(baseline) as recording:
        return held_to(findings_of(recording), settings)


def _listen(
    port: str, wait: str, import_options: ImportOptions, warn: Callable[[str], None]
) -> RunSource:
    from passgrid.core.running.monitor.traces import OtlpSource

    return OtlpSource(port, parse_duration(wait, "--wait"), import_options, warn)


def _open_table(
    file: Path | None, once: bool, import_options: ImportOptions, warn: Callable[[str], None]
) -> RunSource:
    from passgrid.core.running.monitor.table import TableSource

    if str(file) == "-":
        file = None  # None stands for standard input.
    return TableSource(file, not once, import_options, warn)


def _exit_code(state: MonitorState) -> int:
    if state.first_alarm:
        return exit_codes.GATE_FAILED
    if state.stop and state.stop.message:
        return exit_codes.CUT_SHORT
    if state.mostly_errors:
        return exit_codes.UNDECIDED
    return exit_codes.DONE
