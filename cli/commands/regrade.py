"""`passgrid regrade` grades stored answers afresh."""

from __future__ import annotations

from typing import Any

import click

from passgrid.cli import exit_codes, formats
from passgrid.cli.options import (
    SOURCE,
    SectionedCommand,
    format_option,
    given,
    named_options,
    reading_options,
    take_import_options,
)
from passgrid.cli.output import deliver, say
from passgrid.cli.slow_start import report_slow_stages

_WAYS_TO_GRADE = ("grader", "check", "rubric", "judge_model", "calls_in_order")
_OTHER_SETTINGS = ("judge_base_url", "judge_sees_steps", "grader_timeout", "rpm", "jobs", "record")


@reading_options
@named_options(*_WAYS_TO_GRADE, *_OTHER_SETTINGS)
@click.command("regrade", cls=SectionedCommand, short_help="Grade the stored answers afresh.")
@click.argument("source", type=SOURCE)
@format_option(formats.CAMPAIGN)
def command(source: str, format_name: str, **options: Any) -> int:
    """Grade a campaign's answers afresh, and write a new recording. No agent runs.

    It uses the task file and the grader as they are now, or the grader that you name.

    \b
    Examples:
      passgrid regrade latest
      passgrid regrade latest --grader final
      passgrid regrade latest --rubric 'It is polite.' --judge-model my-judge --record polite.jsonl
    """
    from passgrid.core.analysis.sources.opening import findings_of, open_source
    from passgrid.core.running.engine.regrading import regrade

    report_slow_stages()
    import_options = take_import_options(options)
    flags = given(options)
    with open_source(source, import_options=import_options) as recording:
        path, is_whole = regrade(recording, flags, say)
    with open_source(path) as regraded:
        findings = findings_of(regraded)
        deliver(formats.CAMPAIGN[format_name](findings))
        cut_short = not (is_whole and findings.state.has_verdicts)
        return exit_codes.of(findings.gates, cut_short)
