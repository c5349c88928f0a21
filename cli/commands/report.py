"""`passgrid report` prints a recording's figures."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from passgrid.cli import exit_codes, formats
from passgrid.cli.options import (
    SOURCE,
    SectionedCommand,
    format_option,
    gate_options,
    given,
    named_options,
    output_option,
    reading_options,
    rule_options,
    take_import_options,
)
from passgrid.cli.output import check_not_a_source, deliver, print_recording
from passgrid.core.base.errors import PassgridError

if TYPE_CHECKING:
    from passgrid.core.analysis.recording.reader import Recording
    from passgrid.core.records.state import State


@named_options("interval", "quarantine")
@rule_options
@gate_options
@reading_options
@click.command("report", cls=SectionedCommand, short_help="Print a recording's figures.")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...", type=SOURCE)
@click.option(
    "--by", metavar="FIELD", help="Also give the pass rate for each value of this task field."
)
@format_option(formats.CAMPAIGN)
@output_option
def command(
    sources: tuple[str, ...], by: str | None, format_name: str, output: Path | None, **options: Any
) -> int:
    """Print the figures of a campaign.

    A SOURCE is a recording (a path, the start of an id, `latest` or a bundled name), or another
    tool's file or folder. SOURCE#name is one of its conditions. Several are successive attempts, or
    conditions if they ran different agents. Gates or a quarantine given here replace the
    campaign's own.

    \b
    Examples:
      passgrid report latest
      passgrid report latest --by category
      passgrid report logs/run.eval --format html -o report.html
    """
    from dataclasses import replace

    from passgrid.core.analysis.sources.opening import findings_of, open_source
    from passgrid.core.input.settings import campaign
    from passgrid.core.records.events import StopRule

    import_options = take_import_options(options)
    flags = campaign.from_flags(given(options))
    check_not_a_source(output, sources)
    sources = sources or ("latest",)
    with open_source(*sources, import_options=import_options) as recording:
        if recording.state.origin.is_monitor and not flags and not by:
            print_recording(recording, format_name, output)
            return exit_codes.DONE
        if "quarantine" in flags:
            _use_quarantine(recording, flags["quarantine"])
        findings = replace(findings_of(recording), asked_rules=flags, by=by)
        if "interval" in flags:
            _use_method(findings.state, flags["interval"])
        gate_flags = {key: flags[key] for key in StopRule.__struct_fields__ if key in flags}
        if gate_flags:
            gate_rule = StopRule(findings.state.rule.attempts, **gate_flags)
            findings = replace(findings, gate_rule=gate_rule)
        deliver(formats.CAMPAIGN[format_name](findings), output)
        return exit_codes.of(findings.gates)


def _use_quarantine(recording: Recording, patterns: list[str]) -> None:
    """Put another quarantine in place of the recorded one. The recording must not be folded yet."""
    from msgspec.structs import replace

    from passgrid.core.input import selection
    from passgrid.core.records.state import State

    recording.check_is_a_campaign()
    header = recording.state.header
    ids, unmatched = selection.quarantined_in(header.tasks, patterns)
    if unmatched:
        raise selection.matches_no_task("--quarantine", unmatched[0], header.tasks)
    selection.check_some_count(header.tasks, ids)
    if ids == set(header.quarantined):
        return
    # The planned methods fix their looks for the tasks that counted during the run.
    method = header.method if header.method == "gate" else "proven"
    recording.state = State(replace(header, quarantined=sorted(ids), method=method))
    if ids:
        recording.problems.append(
            "This quarantine was chosen after the run, so the rate may lean high."
        )


def _use_method(state: State, asked: str) -> None:
    from passgrid.core.analysis.stats.methods import family_of, why_not_planned

    if asked == "proven":
        if family_of(state.method) == "planned":
            state.method = "proven"
        return
    if state.method == "subset":
        return
    obstacle = why_not_planned(state.header.rule, state.tasks_in_rate, state.origin.wraps_suite)
    if state.origin.first_attempts_only:
        obstacle = "only the first round is a fair sample"
    if obstacle:
        raise PassgridError(f"the planned interval does not apply: {obstacle}", "Leave it out.")
    state.method = "planned"
