from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from passgrid.cli import exit_codes, formats
from passgrid.cli.options import (
    SOURCE,
    SectionedCommand,
    gate_options,
    given,
    reading_options,
    rule_options,
)
from passgrid.cli.output import check_not_a_source, deliver, print_recording
from passgrid.cli.shared_options import format_option, output_option, take_import_options


@rule_options
@gate_options
@reading_options
@click.command("report", cls=SectionedCommand, short_help="Print a recording's figures.")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...", type=SOURCE)
@click.option("--by", metavar="FIELD", help="Also give the rate for each value of this task field.")
@format_option(formats.CAMPAIGN)
@output_option
def command(
    sources: tuple[str, ...], by: str | None, format_name: str, output: Path | None, **options: Any
) -> int:
    """Print the figures of a campaign.

    A SOURCE is a recording (a path, the start of an id, `latest` or a bundled name), or another
    tool's file or folder. SOURCE#name is one of its conditions. Several are successive attempts, or
    conditions if they ran different agents. Gates given here replace the campaign's own.

    \b
    Examples:
      passgrid report latest
      passgrid report latest --by category
      passgrid report logs/run.eval --format html -o report.html
    """
    from dataclasses import replace

    from passgrid.core.input.settings import campaign
    from passgrid.core.reading.sources.opening import findings_of, open_source
    from passgrid.core.vocabulary.events import StopRule

    import_options = take_import_options(options)
    flags = campaign.from_flags(given(options))
    check_not_a_source(output, sources)
    sources = sources or ("latest",)
    with open_source(*sources, import_options=import_options) as recording:
        if recording.state.origin.is_monitor and not flags and not by:
            print_recording(recording, format_name, output)
            return exit_codes.DONE
        findings = replace(findings_of(recording), asked_rules=flags, by=by)
        gate_flags = {key: flags[key] for key in StopRule.__struct_fields__ if key in flags}
        if gate_flags:
            gate_rule = StopRule(findings.state.rule.attempts, **gate_flags)
            findings = replace(findings, gate_rule=gate_rule)
        deliver(formats.CAMPAIGN[format_name](findings), output)
        return exit_codes.of(findings.gates)
