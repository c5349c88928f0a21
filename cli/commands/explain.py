"""`passgrid explain` says where and how the failing trials went wrong."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from passgrid.cli import exit_codes, formats
from passgrid.cli.options import (
    SOURCE,
    SectionedCommand,
    format_option,
    given,
    named_options,
    output_option,
    reading_options,
    rule_options,
    take_import_options,
)
from passgrid.cli.output import check_not_a_source, deliver, say


@reading_options
@named_options("judge_model", "judge_base_url")
@rule_options
@click.command(
    "explain", cls=SectionedCommand, short_help="Say where and how the failing trials went wrong."
)
@click.argument("sources", nargs=-1, metavar="[SOURCE]...", type=SOURCE)
@click.option("--full", is_flag=True, help="Show every table, not only the main findings.")
@click.option("--regrade", is_flag=True, help="Run the recording's grader on each answer again.")
@click.option("--probe-empty", is_flag=True, help="Run the grader on an empty answer to each task.")
@click.option(
    "--judge-limit",
    type=click.IntRange(1),
    default=100,
    metavar="N",
    help="Most failures for --judge-model to label by the MAST taxonomy. [100]",
)
@format_option(formats.EXPLANATION)
@output_option
def command(
    sources: tuple[str, ...],
    full: bool,
    regrade: bool,
    probe_empty: bool,
    judge_limit: int,
    format_name: str,
    output: Path | None,
    **options: Any,
) -> int:
    """Compare failing trials with passing ones, and lead with what costs the most passes.

    It only reads, unless --regrade, --probe-empty or --judge-model is given.

    \b
    Examples:
      passgrid explain support-desk
      passgrid explain latest --full --forbid 'delete_*' --regrade
    """
    from dataclasses import replace

    from passgrid.core.analysis.diagnosis.diagnoser import Diagnoser
    from passgrid.core.analysis.diagnosis.explanation import Explanation
    from passgrid.core.analysis.diagnosis.measures.base import ProbeResults
    from passgrid.core.analysis.reports.caveats import further_attempts, overruling
    from passgrid.core.analysis.sources.opening import findings_of, open_source
    from passgrid.core.input.settings import campaign, schema

    import_options = take_import_options(options)
    flags = campaign.from_flags(given(options))
    check_not_a_source(output, sources)
    sources = sources or ("latest",)
    with open_source(*sources, import_options=import_options) as recording:
        findings = replace(findings_of(recording), asked_rules=flags)
        gates = findings.bounds_gates
        probes = ProbeResults()
        if regrade or probe_empty or "judge" in flags:
            from passgrid.core.running.engine.probes import Prober

            prober = Prober(findings.trials, say)
            if regrade:
                prober.regrade()
            if probe_empty:
                prober.try_empty_answers()
            if "judge" in flags:
                prober.label_by_mast(schema.build({"judge": flags["judge"]}), judge_limit)
            probes = prober.probes
        explanation = Explanation(Diagnoser(findings.trials).whole(), 0, probes)
    warnings = [*findings.problems, *probes.notes]
    if overruled := overruling(findings.first):
        warnings.append(overruled)
    has_a_pass = any(features.passed for features in explanation.trials)
    has_suspects = has_a_pass and any(explanation.suspects.values())
    if has_suspects and not explanation.diagnosis.is_calibrated:
        warnings.append(
            "No task has two passes, so nothing shows how much passes differ from each other. "
            "Any suspect here may be harmless. More attempts would tell."
        )
    if further_attempts(findings.first):
        warnings.append(
            "Some tasks have more attempts than the rest. The shares here count every trial, so "
            "they lean toward those tasks, and differ from the report's rate."
        )
    deliver(formats.EXPLANATION[format_name](explanation, warnings, gates, full), output)
    return exit_codes.of(gates)
