"""The table of views: for each subject, the function that shows it on each display.

To add a display, write its function in `views/` and name it here. `--display` then offers it.
A live campaign's displays are also settings, so add those to `display` in core's settings schema.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

import click

from passgrid.cli.output import say
from passgrid.cli.terminal import ScreenFailed
from passgrid.cli.views import bisection, campaign, comparison, monitor, picker

if TYPE_CHECKING:
    from passgrid.cli.live_bisection import LiveBisection
    from passgrid.cli.live_campaign import LiveCampaign
    from passgrid.cli.live_monitor import LiveMonitor
    from passgrid.cli.playback import Playback
    from passgrid.core.reading.sources.pairing import Compared
    from passgrid.tui.picker import Choice

Subject = TypeVar("Subject")
Result = TypeVar("Result")
Views = Mapping[str, Callable[[Subject], Result]]

LIVE_CAMPAIGN: Views[LiveCampaign, None] = {
    "tui": campaign.live_on_screen,
    "plain": campaign.live_in_lines,
    "none": campaign.live_unseen,
}
RECORDED_CAMPAIGN: Views[Playback, None] = {
    "tui": campaign.recorded_on_screen,
    "plain": campaign.recorded_in_lines,
    "none": campaign.recorded_unseen,
}
LIVE_MONITOR: Views[LiveMonitor, None] = {
    "tui": monitor.live_on_screen,
    "plain": monitor.live_in_lines,
    "none": monitor.live_unseen,
}
RECORDED_MONITOR: Views[Playback, None] = {
    "tui": monitor.recorded_on_screen,
    "plain": monitor.recorded_in_lines,
    "none": monitor.recorded_unseen,
}
COMPARISON: Views[Compared, None] = {
    "tui": comparison.on_screen,
    "plain": comparison.unseen,
    "none": comparison.unseen,
}
BISECTION: Views[LiveBisection, None] = {
    "tui": bisection.on_screen,
    "plain": bisection.in_lines,
    "none": bisection.unseen,
}
PICKER: Views[click.Context, Choice | None] = {
    "tui": picker.on_screen,
    "plain": picker.as_help,
}


def present(views: Views[Subject, Result], display: str, subject: Subject) -> Result:
    """Run the subject's view for this display. If its screen breaks, carry on in plain lines."""
    try:
        return views[display](subject)
    except ScreenFailed as failure:
        say(f"{failure} No trial is affected; carrying on in plain lines.")
    return views["plain"](subject)


def present_recording(display: str, playback: Playback) -> None:
    if playback.feed.state.origin.is_monitor:
        present(RECORDED_MONITOR, display, playback)
    else:
        present(RECORDED_CAMPAIGN, display, playback)
