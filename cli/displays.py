"""Choosing between the screen and plain lines, and falling back from one to the other."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from passgrid.cli.output import say
from passgrid.core.base.errors import PassgridError

if TYPE_CHECKING:
    from passgrid.core.reading.recording.feeds import Feed
    from passgrid.core.running.runner.controls import Controls

display_option = click.option(
    "--display",
    type=click.Choice(["auto", "tui", "plain", "none"]),
    default="auto",
    help="The screen, plain lines or nothing. [auto]",
)


def has_terminal() -> bool:
    """A background job may not read its terminal, so it gets no screen."""
    try:
        attached = sys.stdin.isatty() and sys.stderr.isatty()
        return attached and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return True  # A terminal that does not control this process has no foreground.
    except (AttributeError, ValueError):
        return False


def choose(display: str) -> str:
    if display == "tui" and not has_terminal():
        raise PassgridError("--display tui needs a terminal", "Use --display plain.")
    if display != "auto":
        return display
    watched = has_terminal() and os.environ.get("TERM") != "dumb" and sys.stdout.isatty()
    return "tui" if watched else "plain"


def show_screen(
    feed: Feed, controls: Controls | None = None, leave: Callable[[], bool] = lambda: False
) -> bool:
    """Run the screen until it is left. False means that it broke."""
    if feed.state.origin.is_monitor:
        from passgrid.tui.monitor import MonitorApp

        fault = MonitorApp(feed, leave).run_guarded()
    else:
        from passgrid.tui.app import CampaignApp

        fault = CampaignApp(feed, controls).run_guarded()
    if fault:
        say(f"The screen failed ({fault}). No trial is affected; carrying on in plain lines.")
    return fault is None


def view(feed: Feed, display: str, paced: bool = True) -> None:
    """Show a campaign that this process is not running."""
    from passgrid.cli.plain import PlainProgress

    if display == "tui" and show_screen(feed):
        return
    if feed.state.origin.is_monitor:
        from passgrid.cli import monitoring

        return monitoring.view(feed, paced, quiet=display == "none")
    PlainProgress(feed, quiet=display == "none").run_to_end(paced)
