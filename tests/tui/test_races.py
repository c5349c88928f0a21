"""The screen with several conditions, and with a baseline."""

import os
import re
from unittest import mock

import pytest

from passgrid.core.records.events import StopRule
from passgrid.tui.steering import Steering

from support.races import FIELD, gate, race
from support.recordings import campaign, record, trial
from support.screens import replaying

pytestmark = pytest.mark.anyio
LARGE, SMALL = (160, 45), (80, 24)


def row(screen, words):
    return screen.text.split("\n")[screen.line_with(words)]


def ways_to_stop(screen):
    question = Steering(screen.app.board, mock.Mock()).how_to_stop()
    return {option.key: option.text for option in question._list.items()}


async def test_a_beaten_condition_drops_out_and_keeps_its_figures():
    async with replaying(race(), LARGE, at=5) as screen:
        assert "5 of 5 unbeaten" in screen.text and "Flips small-current" in screen.text
        text = await screen.press("9")
        assert "2 of 5 unbeaten" in text and "Flips large-step-by-step" in text
        assert re.search(r"1  C  mid-step-by-step .*\$0.008\d★", text)
        assert re.search(r"5  A  small-current +57.6% .*★ .* lost to C in round 2", text)
        assert "★" not in row(screen, "E  large-current")
        assert "Pass rate large-step-by-step" in await screen.press("r")
        assert "Pass rate small-current (dropped)" in await screen.press(*"cccc")


async def test_the_last_one_left_is_called_best():
    async with replaying(race(FIELD[:2]), SMALL) as screen:
        assert (
            "large-step-by-step is best" in screen.text and "one condition was left" in screen.text
        )


async def test_a_small_screen_has_every_figure_every_condition_and_most_tasks():
    async with replaying(race(), SMALL) as screen:
        assert row(screen, "condition  ").split()[-6:-1] == [
            "range",
            "pass^10",
            "$/pass",
            "med",
            "p90",
        ]
        assert row(screen, "│ task").split().count("E") == 2
        assert len(re.findall(r"-100\d", screen.text)) == 16
        await screen.press("down", *["right"] * 6)
        assert screen.grid.slot[:2] == (2, 1)  # It went from B past E, to the task beside.
        assert re.search(r"refund-inside-window-1000 #\d+ in C", screen.text)


async def test_the_keys_and_the_mouse_choose_a_condition_by_its_rank():
    async with replaying(race(), LARGE) as screen:
        await screen.press("L", "home")
        assert screen.app.board.condition == 2
        await screen.pilot.click(offset=(12, screen.line_with("D  mid-current")))
        assert "▌4  D" in await screen.settle()


async def test_without_costs_there_is_no_cost_and_no_plot():
    async with replaying(race(priced=False), LARGE) as screen:
        for text in (screen.text, await screen.press("L")):
            assert "median" in text and not re.search(r"cost|\$|★", text)


async def test_a_difference_adds_up_in_mid_round():
    async with replaying(race(FIELD[:2], race=False), LARGE, at=20) as screen:
        found = re.search(r"paired rounds: A (\S+)% → B (\S+)%  (\S+) points", screen.text)
        a, b, difference = map(float, found.groups())
        assert b - a == pytest.approx(difference, abs=0.11)
        assert f"{a}%" not in row(screen, "A  small-current")


async def test_a_cap_that_will_not_be_enough_is_called_so():
    async with replaying(race(), LARGE, at=63) as screen:
        assert re.search(r"5 rounds left · not enough: ~\d+ needed", screen.text)
        assert "undecided at round 10" in ways_to_stop(screen)["c"]


async def test_a_large_suite_is_forecast_to_stop_within_round_one():
    path = race(FIELD[:1], tasks=3000, race=False, precision=0.05)
    async with replaying(path, LARGE, at=20) as screen:
        assert re.search(r"needs ~1\d% of the tasks", screen.text)
        ways = ways_to_stop(screen)
        assert "within round 1" in ways["c"] and "±5.0" in ways["c"] and "r" not in ways


async def test_a_broken_task_stands_beside_its_baseline_with_its_reruns():
    async with replaying(gate(broken=(17,)), LARGE, at=5) as screen:
        assert "rerunning 1 task" in screen.text and "round 1/10" in screen.text
        assert "rerun 1 task" in ways_to_stop(screen)["c"]
        text = await screen.press("shift+tab", "end")
        assert "baseline 93.8%" in text and "1 task broke" in text and "19 reruns" in text
        assert re.search("10/10 +✗↻✗{19} +0/20 -100 \\*", row(screen, "refund-inside-window-1004"))
        y = screen.line_with("✗↻")
        await screen.pilot.double_click(offset=(row(screen, "✗↻").index("↻") + 1, y))
        assert "refund-inside-window-1004 #2  ✗ fail (rerun)" in await screen.settle()


async def test_flips_leave_reruns_out():
    rule = StopRule(5, fail_if_worse=True, suspect_attempts=10)
    baseline = {"a": "PPPPP", "b": "PPPPP"}
    rerun = trial(("a", 2, "default"), "P", 3)
    async with replaying(
        record([*campaign({"a": "F", "b": "P"}, rule, None, baseline=baseline), *rerun]), LARGE
    ) as screen:
        state = screen.app.board.state
        assert state.rounds_begun == 1 and re.search("✗ ↻ ✓", screen.text)
        assert "None so far" in screen.text and not screen.app.board.replay.flip_marks


@pytest.mark.parametrize("size", [(56, 18), SMALL, LARGE])
async def test_a_race_of_sixty_works_in_ascii(size):
    os.environ["PASSGRID_THEME"] = "ascii"
    field = [(f"prompt-{n}", 0.3 + n / 100, 0.001 * (1 + n % 7), 1) for n in range(60)]
    async with replaying(race(field, tasks=6, attempts=3), size) as screen:
        for keys in ("down dollar_sign", "L end"):
            await screen.press(*keys.split())
            assert "unbeaten" in screen.text and screen.text.isascii()
        assert ">60 " in screen.text
