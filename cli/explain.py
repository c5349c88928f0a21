from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from passgrid.cli import exit_codes
from passgrid.cli.options import (
    SOURCE,
    SectionedCommand,
    given,
    named_options,
    reading_options,
    rule_options,
)
from passgrid.cli.output import as_json, deliver, protect, say, width


@reading_options
@named_options("judge_model", "judge_base_url")
@rule_options
@click.command(
    "explain", cls=SectionedCommand, short_help="Say where and how the failing trials went wrong."
)
@click.argument("sources", nargs=-1, metavar="[SOURCE]...", type=SOURCE)
@click.option("--full", is_flag=True, help="Show every table, not only the main findings.")
@click.option("--regrade", is_flag=True, help="Run the recording's grader on each answer again.")
@click.option("--probe-empty", is_flag=True, help="Run it on an empty answer to each task.")
@click.option(
    "--judge-limit",
    type=click.IntRange(1),
    default=100,
    metavar="N",
    help="Most failures for --judge-model to label with MAST's modes. [100]",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "markdown"]),
    default="text",
    help="[text]",
)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write to this file.")
def command(
    sources: tuple[str, ...],
    full: bool,
    regrade: bool,
    probe_empty: bool,
    judge_limit: int,
    form: str,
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

    from passgrid.core.input.settings import campaign
    from passgrid.core.input.settings import schema as settings
    from passgrid.core.reading.diagnosis.diagnoser import Diagnoser
    from passgrid.core.reading.diagnosis.explanation import Explanation
    from passgrid.core.reading.diagnosis.measures.base import Checks
    from passgrid.core.reading.reports import explanation, explanation_json
    from passgrid.core.reading.sources.opening import findings_of, open_source

    import_options = settings.ImportOptions(
        *(options.pop(name) for name in settings.ImportOptions._fields)
    )
    asked = campaign.from_flags(given(options))
    protect(output, sources)
    with open_source(*sources or ["latest"], import_options=import_options) as recording:
        findings, checks = replace(findings_of(recording), asked_rules=asked), Checks()
        gates = findings.bounds_gates
        if regrade or probe_empty or "judge" in asked:
            from passgrid.core.running.runner.probes import Prober

            checks = (prober := Prober(findings.trials, say)).checks
            if regrade:
                prober.regrade()
            if probe_empty:
                prober.try_empty_answers()
            if "judge" in asked:
                prober.label_by_mast(settings.build({"judge": asked["judge"]}), judge_limit)
        found = Explanation(Diagnoser(findings.trials).whole(), 0, checks)
    warnings = [*findings.problems, *checks.notes]
    remarks = [*(f"Note: {text}" for text in warnings), *(gate.sentence for gate in gates)]
    writers = {
        "text": lambda: explanation.as_text(found, remarks, full, width()),
        "json": lambda: as_json(explanation_json.as_dict(found, warnings, gates)),
        "markdown": lambda: explanation.as_markdown(found, remarks, full),
    }
    deliver(writers[form](), output)
    return exit_codes.of([gate.verdict for gate in gates])
