from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from passgrid.cli import exit_codes
from passgrid.cli.options import (
    SOURCE,
    SectionedCommand,
    gate_options,
    given,
    reading_options,
    rule_options,
)
from passgrid.cli.output import FORMATS, print_recording, print_report, protect


@rule_options
@gate_options
@reading_options
@click.command("report", cls=SectionedCommand, short_help="Print a recording's figures.")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...", type=SOURCE)
@click.option("--format", "form", type=click.Choice(FORMATS), default="text", help="[text]")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write to this file.")
def command(sources: tuple[str, ...], form: str, output: Path | None, **options: Any) -> int:
    """Print the figures of a campaign.

    A SOURCE is a recording (a path, the start of an id, `latest` or a bundled name), or another
    tool's file or folder. SOURCE#name is one of its conditions. Several are successive attempts of
    one campaign. Gates given here replace the ones that the campaign ran with.

    \b
    Examples:
      passgrid report latest
      passgrid report logs/run.eval --format html -o report.html
    """
    from dataclasses import replace

    from passgrid.core.input.settings import campaign
    from passgrid.core.input.settings.schema import ImportOptions
    from passgrid.core.reading.sources.opening import findings_of, open_source
    from passgrid.core.vocabulary.events import StopRule

    import_options = ImportOptions(*(options.pop(name) for name in ImportOptions._fields))
    asked = campaign.from_flags(given(options))
    protect(output, sources)
    with open_source(*sources or ["latest"], import_options=import_options) as recording:
        if recording.state.origin.is_monitor and not asked:
            print_recording(recording, form, output)
            return exit_codes.DONE
        findings = replace(findings_of(recording), asked_rules=asked)
        if gates := {key: asked[key] for key in StopRule.__struct_fields__ if key in asked}:
            findings = replace(findings, gate_rule=StopRule(findings.state.rule.attempts, **gates))
        code = exit_codes.of([gate.verdict for gate in findings.gates])
        print_report(findings, form, output)
    return code
