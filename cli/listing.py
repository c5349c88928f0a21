from __future__ import annotations

import click

from passgrid.cli.output import as_json, deliver, say, show


@click.command("list", short_help="List your recordings and the bundled ones.")
@click.option(
    "--format", "form", type=click.Choice(["text", "json"]), default="text", help="[text]"
)
def command(form: str) -> None:
    """List the recordings in the library, newest first.

    \b
    Example:
      passgrid list --format json
    """
    import msgspec

    from passgrid.core.base.text import aligned, one_line
    from passgrid.core.base.units import percent
    from passgrid.core.reading.recording import library
    from passgrid.core.reading.sources.catalogue import catalogue
    from passgrid.core.reading.sources.trends import trends

    entries = list(catalogue())
    if form == "json":
        return deliver(as_json(msgspec.to_builtins(entries)), None)
    rows = [["ID", "NAME", "STARTED", "SIZE", "RATE", "INTERVAL", "ALL OF K", "STATUS"]]
    rows += [
        [
            one_line(entry.id, 60),
            one_line(entry.name, 28) + (" (simulated)" if entry.simulated else ""),
            "bundled" if entry.bundled else one_line((entry.created or "")[:16].replace("T", " ")),
            f"{entry.tasks} × {entry.rounds}" if entry.tasks else "",
            percent(entry.rate),
            f"{percent(entry.low)} to {percent(entry.high)}" if entry.rate is not None else "",
            f"{percent(entry.pass_all[k])}, k = {k}" if (k := len(entry.pass_all)) > 1 else "",
            entry.status,
        ]
        for entry in entries
    ]
    show("\n".join(line.rstrip() for line in aligned(rows)))
    rows = [
        [one_line(trend.name, 28) if not line else "", *row]
        for trend in trends(entries).values()
        for line, row in enumerate(trend.rows())
    ]
    if rows:
        show(
            "\n".join(
                ["", "Trends, the oldest first", *(f"  {line}".rstrip() for line in aligned(rows))]
            )
        )
    say(f"Your recordings are in {library.folder()}")
