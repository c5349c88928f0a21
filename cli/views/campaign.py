"""Views of a campaign: one that this process runs, and one that is read from a recording."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from passgrid.cli.terminal import ScreenFailed

if TYPE_CHECKING:
    from passgrid.cli.live_campaign import LiveCampaign
    from passgrid.cli.playback import Playback

_JUMPS_THROUGH_A_REPLAY = 199  # Lines are printed only between jumps.


def live_on_screen(campaign: LiveCampaign) -> None:
    campaign.announce()
    campaign.serve_screen()
    campaign.run_to_end()


def live_in_lines(campaign: LiveCampaign) -> None:
    from passgrid.cli.plain import CampaignLines
    from passgrid.core.reading.sources.following import follow_recording
    from passgrid.tui.attention import Attention

    campaign.announce()
    feed = follow_recording(campaign.recording)
    lines = CampaignLines(feed, skip_old_notices=True)

    with Attention(sys.stderr, campaign.notifies) as attention:

        def print_news() -> None:
            feed.advance()
            lines.print_news()
            attention.follow(feed)

        campaign.run_to_end(print_news)


def live_unseen(campaign: LiveCampaign) -> None:
    # A resume runs the commands that the recording names, so the user must always see those.
    if campaign.resumed:
        campaign.announce()
    campaign.run_to_end()


def recorded_on_screen(playback: Playback) -> None:
    from passgrid.tui.app import CampaignApp

    app = CampaignApp(
        playback.feed,
        playback.controls,
        is_guest=True,
        notifies=playback.notifies,
        first_trial=playback.first_trial,
    )
    if fault := app.run_guarded():
        raise ScreenFailed.because(fault)


def recorded_in_lines(playback: Playback) -> None:
    from passgrid.cli.plain import CampaignLines
    from passgrid.tui.attention import Attention

    lines = CampaignLines(playback.feed)
    with Attention(sys.stderr, playback.notifies) as attention:

        def print_news() -> None:
            lines.print_news()
            attention.follow(playback.feed)

        playback.run_to_end(print_news, jumps=_JUMPS_THROUGH_A_REPLAY)


def recorded_unseen(playback: Playback) -> None:
    playback.run_to_end()
