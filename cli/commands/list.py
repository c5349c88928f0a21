from __future__ import annotations

import click

from passgrid.cli import formats
from passgrid.cli.output import deliver, say
from passgrid.cli.shared_options import format_option


@click.command("list", short_help="List your recordings and the bundled ones.")
@format_option(formats.LISTING)
def command(format_name: str) -> None:
    """List the recordings in the library, newest first.

    \b
    Example:
      passgrid list --format json
    """
    from passgrid.core.reading.recording import library
    from passgrid.core.reading.sources.catalogue import catalogue

    deliver(formats.LISTING[format_name](list(catalogue())))
    if format_name == "text":  # The other formats are for scripts, which get each path anyway.
        say(f"Your recordings are in {library.folder()}")
