"""`passgrid show` prints one trial."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from passgrid.cli import exit_codes, formats
from passgrid.cli.options import (
    SOURCE,
    format_option,
    output_option,
    reading_options,
    take_import_options,
    trial_options,
)
from passgrid.cli.output import check_not_a_source, deliver
from passgrid.core.base.errors import PassgridError


@reading_options
@click.command("show", short_help="Print one trial: its answer, steps and diff.")
@click.argument("source", type=SOURCE)
@trial_options(needs_task=False)
@format_option(formats.TRIAL)
@output_option
def command(
    source: str,
    task: str | None,
    attempt: int,
    condition: str | None,
    format_name: str,
    output: Path | None,
    **options: Any,
) -> int:
    """Print one trial as it was recorded. Nothing runs, and any outcome exits with 0.

    A SOURCE is a recording or another tool's results, as for `passgrid report`. Of a monitor's
    recording, it prints the latest failing run. There --task is a kind or a trace id, and
    --attempt is a run's number.

    \b
    Examples:
      passgrid show latest --task refund-3 --attempt 4
      passgrid show logs/run.eval --task 17 --attempt 2 --format json
      passgrid show production.jsonl --task 4bf92f3577b34da6a3ce929d0e0e4736
    """
    from passgrid.core.analysis.reports.trial import TrialReport
    from passgrid.core.analysis.sources.opening import open_source

    check_not_a_source(output, [source])
    with open_source(source, import_options=take_import_options(options)) as recording:
        if recording.state.origin.is_monitor:
            from passgrid.core.running.monitor.recorded import report_of_run

            given_by = click.get_current_context().get_parameter_source("attempt")
            number = None if given_by is ParameterSource.DEFAULT else attempt
            report = report_of_run(recording, task, number)
        elif task is None:
            raise PassgridError("no task is named", "Give its id with --task.")
        else:
            report = TrialReport.of(recording, task, attempt, condition)
    deliver(formats.TRIAL[format_name](report), output)
    return exit_codes.DONE
