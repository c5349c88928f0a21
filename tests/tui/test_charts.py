"""Charts and comparisons show the deciding facts, and keep verdicts' colours for verdicts."""

import os

import pytest

from passgrid.core.records.events import StopRule
from passgrid.tui.screens.rates import CurvesPanel, HistoryPanel
from passgrid.tui.widgets.cards import RepeatsCard

from support.recordings import campaign, record
from support.screens import comparing, replaying

pytestmark = pytest.mark.anyio
ROWS = {"a": "PPPP", "b": "PFPF", "c": "FFFP"}


def colours_in(screen, *panels):
    lines = [line for panel in panels for line in screen.app.screen.query_one(panel)._lines]
    words = {word for line in lines for _, style in line for word in style.split()}
    return {screen.app.look.colours.get(word.partition("/")[0]) for word in words}


@pytest.mark.parametrize("theme", ["dark", "light", "colour-blind", "ascii"])
async def test_no_series_has_the_colour_of_a_verdict(theme):
    os.environ["PASSGRID_THEME"] = theme
    async with replaying(record(campaign(ROWS, StopRule(4, min_rate=0.5))), (160, 45)) as screen:
        used = colours_in(screen, RepeatsCard)
        await screen.press("r")
        used |= colours_in(screen, HistoryPanel, CurvesPanel)
        colours = screen.app.look.colours
        assert colours["accent"] in used
        assert not used & {colours[name] for name in ("pass", "fail", "flaky", "error")}


async def test_a_comparison_opens_on_why_b_fails():
    record(campaign({"fell": "PPP", "steady": "PPP"}), "a.jsonl")
    record(campaign({"fell": "FFF", "steady": "PPP"}), "b.jsonl")
    async with comparing("a.jsonl", "b.jsonl") as screen:
        assert "last failure in B" in screen.text
        assert "got wrong" in screen.text.split("\n")[screen.line_with(" fell ")]


@pytest.mark.parametrize("theme", ["dark", "ascii"])
async def test_the_band_and_the_dotted_lines_are_labelled(theme):
    os.environ["PASSGRID_THEME"] = theme
    async with replaying("support-desk", (160, 45), at=42) as screen:
        assert " target width " in screen.text and " interval " in screen.text
        assert "On similar new tasks," in screen.text
        assert "it stops when the interval fits" in await screen.press("r")
