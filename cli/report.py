from __future__ import annotations

from pathlib import Path

import click

from passgrid.cli import exit_codes
from passgrid.cli.options import gate_options, given
from passgrid.cli.output import FORMATS, print_report


@gate_options
@click.command("report", short_help="Print a recording's figures.")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...", type=click.Path())
@click.option("--format", "form", type=click.Choice(FORMATS), default="text", help="[text]")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write to this file.")
def command(sources: tuple[str, ...], form: str, output: Path | None, **gates: str | None) -> int:
    """Print the figures of a campaign.

    A SOURCE is a path, the start of an id, `latest` (the default) or a bundled name. SOURCE#name
    is one of its conditions. Several are successive attempts of one campaign. Gates given
    here replace the ones that the campaign ran with.

    \b
    Examples:
      passgrid report latest
      passgrid report run.jsonl --format json -o report.json
    """
    from dataclasses import replace

    from passgrid.core import campaign
    from passgrid.core.events import StopRule
    from passgrid.core.sources import findings_of, open_source

    asked = campaign.from_flags(given(gates))
    with open_source(*sources or ["latest"]) as recording:
        findings = findings_of(recording)
        if asked:
            findings = replace(findings, gate_rule=StopRule(findings.state.rule.attempts, **asked))
        print_report(findings, form, output)
    return exit_codes.of([gate.verdict for gate in findings.gates])
