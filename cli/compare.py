from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from passgrid.cli import exit_codes
from passgrid.cli.displays import choose, display_option
from passgrid.cli.options import SOURCE, given, named_options, reading_options
from passgrid.cli.output import as_json, deliver, protect, say, width


@reading_options
@named_options("fail_if_worse", "require_within", "confidence")
@click.command("compare", short_help="Say whether B is better than A, worse, or undecided.")
@click.argument("a", type=SOURCE)
@click.argument("b", type=SOURCE)
@click.option("--format", "form", type=click.Choice(["text", "json", "markdown"]), help="[text]")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Write to this file.")
@display_option
def command(
    a: str, b: str, form: str | None, output: Path | None, display: str, **options: Any
) -> int:
    """Compare two campaigns, with trials paired by task and round. A is the reference.

    In a terminal it shows both grids, unless a format or a file is asked for.

    \b
    Examples:
      passgrid compare baseline.jsonl latest --fail-if-worse
      passgrid compare 'latest#current' 'latest#new-prompt' --format markdown
    """
    from passgrid.core.input.settings import campaign
    from passgrid.core.input.settings.schema import ImportOptions
    from passgrid.core.reading.diagnosis.mode_changes import mode_changes
    from passgrid.core.reading.reports import comparison
    from passgrid.core.reading.sources.opening import findings_of, open_source
    from passgrid.core.vocabulary.events import StopRule

    import_options = ImportOptions(*(options.pop(name) for name in ImportOptions._fields))
    asked = campaign.from_flags(given(options))
    alpha = 1 - asked.pop("confidence", 0.95)
    protect(output, (a, b))
    with (
        open_source(a, import_options=import_options) as before,
        open_source(b, import_options=import_options) as after,
    ):
        sides = findings_of(before), findings_of(after)
        modes = mode_changes(sides[0].trials, sides[1].trials, alpha)
        contrast = comparison.ComparisonReport(*sides, (a, b), StopRule(1, **asked), alpha, modes)
    writers = {
        "text": lambda: comparison.as_text(contrast, width()),
        "json": lambda: as_json(comparison.as_dict(contrast)),
        "markdown": lambda: comparison.as_markdown(contrast),
    }
    written = writers[form or "text"]()
    if choose("plain" if display == "auto" and (form or output) else display) == "tui":
        from passgrid.tui.compare import CompareApp

        if fault := CompareApp(contrast).run_guarded():
            say(f"The screen failed ({fault}).")
    deliver(written, output)
    return exit_codes.of([gate.verdict for gate in contrast.gates])
