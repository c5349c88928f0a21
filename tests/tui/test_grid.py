import re

import pytest

from passgrid.core.records import events
from passgrid.core.records.events import Task

from support.races import FIELD, race
from support.recordings import campaign, record
from support.screens import replaying

pytestmark = pytest.mark.anyio
ROWS = {"t10": "PPPP", "t2": "PFPF", "broken": "FFFF", "shaky": "PPPF", "down": "PEPP"}
TASKS = [
    Task(name, f"please {verb}", "right", {"area": area, "tags": tags})
    for name, verb, area, tags in zip(
        ROWS,
        ["refund", "cancel", "refund", "ship", "ship"],
        ["billing", "orders", "billing", "orders", "orders"],
        [["smoke"], [], ["smoke", "slow"], [], ["slow"]],
        strict=True,
    )
]


@pytest.fixture
def sample():
    stream = list(campaign(ROWS, tasks=TASKS))
    slow = events.TrialFinished("shaky", 4, "default", events.Outcome.FAIL, 99.0, t=20)
    return record([*stream[:-1], slow, stream[-1]])


async def test_the_cursor_moves_by_cell():
    path = record(campaign({f"t{n}": "PFP" for n in range(60)}))
    async with replaying(path, (80, 24)) as screen:
        moves = [
            *[("down", (0, 0)), ("down", (1, 0)), ("j", (2, 0)), ("up", (1, 0)), ("k", (0, 0))],
            *[("right", (0, 1)), ("l", (0, 2)), ("l", (0, 2)), ("left", (0, 1)), ("h", (0, 0))],
            *[("dollar_sign", (0, 2)), ("circumflex_accent", (0, 0)), ("pagedown", (9, 0))],
            *[("end", (59, 0)), ("pageup", (50, 0)), ("home", (0, 0)), ("G", (59, 0))],
        ]
        for key, cursor in moves:
            text = await screen.press(key)
            assert screen.grid.cursor == cursor, key
            assert f"▌t{cursor[0]} " in text and f"t{cursor[0]} #{cursor[1] + 1}" in text
        await screen.press("escape")
        assert screen.grid.cursor is None


async def test_the_mouse_points_opens_and_scrolls(sample):
    async with replaying(sample) as screen:
        y = screen.line_with("│ shaky")
        x = screen.text.split("\n")[y].index("✗")
        await screen.pilot.click(offset=(x, y))
        assert screen.grid.cursor == (3, 3)
        screen.grid.on_mouse_scroll_up(None)
        assert screen.grid.cursor == (0, 3)
        await screen.pilot.double_click(offset=(x, y))
        assert "╭─ shaky #4" in await screen.settle()
        await screen.pilot.click(offset=(2, 39))
        assert "5 tasks" in await screen.settle()


async def test_states_orders_and_groups(sample):
    async with replaying(sample) as screen:
        for shown in ("t2 shaky", "t2 broken shaky", "down", "", "t2 broken shaky", " ".join(ROWS)):
            await screen.press("f")
            assert screen.rows == shown.split()
        for first in ("broken down shaky t2 t10", "broken t2 shaky", "t2 shaky", "shaky", "t10"):
            await screen.press("o")
            assert " ".join(screen.rows).startswith(first)
        text = await screen.press("g")
        assert re.search("billing  50.0% .* 2 tasks", text)
        assert re.search("orders   75.0% .* 3 tasks · 2 flaky", text)
        assert re.search("orders +75.0%", await screen.press("f"))


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ("REF", "t10 broken"),
        ("!ref", "t2 shaky down"),
        ("tag:slow", "broken down"),
        ("area:orders !is:flaky", "down"),
        ("[/b]", ""),
    ],
)
async def test_filter(sample, query, shown):
    async with replaying(sample) as screen:
        await screen.press("slash", *query, "enter")
        assert screen.rows == shown.split()
        await screen.press("escape")
        assert screen.rows == list(ROWS)
        await screen.press("slash", "q", "escape")
        assert screen.rows == list(ROWS) and screen.app.is_running


async def test_a_row_never_moves_from_under_the_cursor(sample):
    async with replaying(sample, at=4.6) as screen:
        await screen.press("o", "o", "down", "down", "down", "down")
        before, y = screen.rows, screen.line_with("▌shaky")
        await screen.press("9", "greater_than_sign", "greater_than_sign", "greater_than_sign")
        assert screen.line_with("▌shaky") == y
        assert (before, screen.rows) == (
            ["broken", "t10", "t2", "shaky", "down"],
            ["broken", "t2", "t10", "shaky", "down"],
        )
        await screen.press("o")
        assert screen.line_with("▌shaky")


async def test_a_fresh_flip_is_lit_for_a_moment(sample):
    def lit(screen):
        row = screen.strips[screen.line_with("│ t2 ")]
        return [part.text.strip() for part in row if part.style and part.style.reverse]

    async with replaying(sample, at=6.6) as screen:
        assert lit(screen) == ["✗"]
        await screen.press("5")
        assert lit(screen) == []


@pytest.mark.parametrize("size", [(80, 24), (160, 45)])
async def test_the_wall_fits_500_tasks_on_one_screen(size):
    path = record(campaign({f"t{n}": "FF" if n == 499 else "PP" for n in range(500)}))
    async with replaying(path, size) as screen:
        await screen.press("w")
        _, shown, total = screen.grid.scrolled()
        assert total <= shown
        assert "t499 #2  ✗ fail" in await screen.press("end", "dollar_sign")
        assert "Flips" in await screen.press("w")


async def test_groups_that_do_not_fit_are_folded_but_for_the_cursors():
    async with replaying(race(FIELD[:1], race=False, attempts=2), (80, 24)) as screen:
        text = await screen.press("g")
        assert text.count("▸") == 4 and "z fold" in text
        text = await screen.press("right_curly_bracket", "right_curly_bracket")
        assert "▾ change-address" in text and "▌change-address-1000" in text
        assert "▌cancel-after-shipping-1005" in await screen.press("up")
        assert "▌change-address-1000" in await screen.press("down")
        assert "▌refund-outside-window-1005" in await screen.press("end")
        assert "▌cancel-after-shipping-1000" in await screen.press("home")
        assert "▸" not in await screen.press("z")
        await screen.press("z")
        await screen.pilot.click(offset=(5, screen.line_with("▸ refund-inside")))
        assert "▌refund-inside-window-1000" in await screen.settle()


async def test_a_click_points_at_an_attempt_of_the_only_task():
    async with replaying(record(campaign({"only": "P" * 45 + "F"}))) as screen:
        y = screen.line_with("✓  ✗")
        await screen.pilot.click(offset=(screen.text.split("\n")[y].index("✗"), y))
        assert screen.grid.cursor == (0, 45)


async def test_attempts_that_are_out_of_view_are_marked():
    async with replaying(record(campaign({"a": "P" * 60, "b": "F" * 60})), (80, 24)) as screen:
        assert "‹✓" in screen.text and "›" not in screen.text
        text = await screen.press("circumflex_accent")
        assert "✓›" in text and "‹" not in text


async def test_conditions_stand_side_by_side_and_the_flips_follow_the_cursor():
    async with replaying(record(campaign(ROWS, conditions=["old", "new"]))) as screen:
        assert "Flips old" in screen.text and "change" in screen.text
        assert "Flips new" in await screen.press("down", "dollar_sign", "right")
        assert screen.grid.slot == (1, 0, 0)
        assert "Flips old" in await screen.press("c")
