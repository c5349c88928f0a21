"""`passgrid check` tests a campaign's tasks and grader, before any agent is paid for."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from passgrid.cli import ctrl_c_log, exit_codes, formats
from passgrid.cli.commands.run import campaign_file
from passgrid.cli.options import CampaignCommand, format_option, given, options_where, output_option
from passgrid.cli.output import check_not_a_source, deliver, say
from passgrid.cli.slow_start import report_slow_stages


@options_where(lambda option: option.name != "format")
@click.command("check", cls=CampaignCommand, short_help="Check that the tasks are sound.")
@click.argument("files", nargs=-1, metavar="[CAMPAIGN.toml]", type=click.Path())
@click.option(
    "--reference",
    metavar="COMMAND",
    help="Shell command that solves each task in the agent's place. [the expected answer]",
)
@format_option(formats.CHECK, default=None)
@output_option
def command(
    files: tuple[str, ...], format_name: str | None, output: Path | None, **options: Any
) -> int:
    """Check that doing nothing fails each task and that a reference passes it, twice each.

    It takes the options and the campaign file of `run`, but runs no agent and records nothing.
    Only a judge costs money. It exits with 1 if a task is unsound, and else with 4 if a check
    ended in an error.

    \b
    Examples:
      passgrid check
      passgrid check --tasks tasks.csv --grader final
      passgrid check --template repo --check 'pytest -q' --reference 'git cherry-pick fix'
    """
    from passgrid.core.analysis.reports.check import Soundness
    from passgrid.core.input.settings import campaign
    from passgrid.core.running.engine.checking import check_suite

    flags = given(options)
    settings = campaign.load(campaign_file(files, flags), flags)
    check_not_a_source(output, filter(None, [settings.tasks, settings.campaign_file]))
    is_quiet = settings.display == "none"
    if not is_quiet:
        report_slow_stages()
    ctrl_c_log.raise_if_pressed()
    report = check_suite(settings, (lambda line: None) if is_quiet else say)
    # The campaign file may name a format that only a campaign's report has.
    write = formats.CHECK.get(format_name or settings.format, formats.CHECK["text"])
    deliver(write(report), output)
    if report.was_interrupted:
        return exit_codes.INTERRUPTED
    if report.counts[Soundness.UNSOUND]:
        return exit_codes.GATE_FAILED
    return exit_codes.CUT_SHORT if report.counts[Soundness.ERROR] else exit_codes.DONE
