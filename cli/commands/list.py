"""`passgrid list` prints the user's recordings and the bundled ones."""

from __future__ import annotations

import click

from passgrid.cli import formats
from passgrid.cli.options import format_option
from passgrid.cli.output import deliver, say


@click.command("list", short_help="List your recordings and the bundled ones.")
@format_option(formats.LISTING)
def command(format_name: str) -> None:
    """List the recordings in the library, newest first.

    \b
    Example:
      passgrid list --format json
    """
    from passgrid.core.analysis.recording import library
    from passgrid.core.analysis.sources.catalogue import catalogue

    deliver(formats.LISTING[format_name](list(catalogue())))
    if format_name == "text":  # The other formats are for scripts, which get each path anyway.
        say(f"Your recordings are in {library.folder()}")
