import os
import re
import shlex
from pathlib import Path

import pytest
from rich.cells import cell_len

from passgrid.core.analysis.sources.catalogue import catalogue
from passgrid.core.records.events import StopRule
from passgrid.tui import picker
from passgrid.tui.picker import PickerApp
from passgrid.tui.theme import Themes

from support import write
from support.recordings import campaign, record
from support.screens import driving, replaying

pytestmark = pytest.mark.anyio
ROWS = {"a": "PFP", "it's b": "PPE", "c": "FFF"}


@pytest.fixture
def sample():
    return record(campaign(ROWS))


async def test_a_trial_shows_all_that_is_known_and_is_searchable(sample):
    async with replaying(sample) as screen:
        text = await screen.press("right", "right", "enter")
        for words in (
            "a #2  ✗ fail · 500ms · $0.0100",
            "got wrong",
            "do a",
            "right",
            'pick(which="wrong")',
            "thinking",
            "1002",
        ):
            assert words in text
        await screen.until(lambda: "Suspect" in screen.text and "Comparing" not in screen.text)
        assert "1 of 6" in await screen.press("slash", *"WRONG", "enter")
        assert "3 of 6" in await screen.press("n", "n")
        assert "2 of 6" in await screen.press("N")
        assert "a #2" in (text := await screen.press("escape")) and "of 6" not in text
        for key, title in (("l", "a #3"), ("left", "a #2"), ("h", "a #1"), ("right", "a #2")):
            assert f"╭─ {title}" in await screen.press(key)
        assert "#2  ✗ fail  beside  #1  ✓ pass" in await screen.press("d")
        assert "3 tasks" in await screen.press("escape", "escape")
        assert "beside  #1  ✗ fail" in await screen.press("end", "enter", "d")


async def test_a_flip_opens_side_by_side_with_the_differing_words_marked(sample):
    async with replaying(sample) as screen:
        await screen.press("tab", "down", "enter")
        row = screen.strips[screen.line_with("pick(")]
        assert [part.text for part in row if part.style and part.style.underline] == [
            "wrong",
            "right",
        ]
        assert "+" not in screen.strips[screen.line_with("look(")].text
        assert "pending" in await screen.press("0")
        await screen.press("escape", "shift+tab")
        assert screen.app.focused is screen.grid


async def test_y_copies_a_command_that_runs_the_trial_again(sample):
    async with replaying(sample) as screen:
        assert "Copied: passgrid rerun" in await screen.press("down", "down", "right", "y")
        command = shlex.split(screen.app.clipboard)
        assert command[2:] == [str(sample.absolute()), "--task=it's b", "--attempt=2"]


async def test_replay_keys(sample):
    async with replaying(sample, at=0) as screen:
        replay = screen.app.board.replay
        moves = [
            *[
                ("full_stop", 0.5),
                ("full_stop", 1.5),
                ("comma", 0.5),
                ("right_square_bracket", 3.5),
            ],
            *[("right_square_bracket", 6.5), ("left_square_bracket", 3.5)],
            *((str(tenth), 0.9 * tenth) for tenth in range(10)),
            *[("less_than_sign", 7.875), ("greater_than_sign", 8.1), ("shift+tab", 8.1)],
            *[("left", 7.875), ("h", 7.65), ("right", 7.875), ("l", 8.1), ("end", 9), ("home", 0)],
        ]
        for key, at in moves:
            await screen.press(key)
            assert replay.at == pytest.approx(at), key
        for key, speed in (("plus", 2), ("equals_sign", 4), ("minus", 2)):
            assert f"{speed}×" in await screen.press(key)
        await screen.pilot.click(offset=(56, 38))
        assert replay.at == pytest.approx(4.5, abs=0.3)
        await screen.press(*["minus"] * 3)
        assert "PAUSED" not in await screen.press("space")
        assert "REPLAY PAUSED" in await screen.press("0", "p")


async def test_every_view_shows_what_was_known_then(sample):
    async with replaying(sample, at=0.2) as screen:
        text = await screen.press("enter")
        assert "running" in text and "look(" in text and "pick(" not in text
        assert "pick(" in await screen.press("full_stop")
        assert "it's b #1" in await screen.press(
            "escape", "a", "greater_than_sign", *["greater_than_sign"] * 2
        )
        assert "╭─ it's b #1" in await screen.press("enter")
        assert "No verdict counts yet" in await screen.press("escape", "r", "0")
        assert "Stopped after 3 attempts" in await screen.press("end")
        assert "3 tasks" in await screen.press("r")


async def test_the_rates_show_the_target_the_gate_the_forecast_and_the_wait():
    rows = {f"t{n}": "P-" if n == 1 else "PF" if n % 3 else "PP" for n in range(30)}
    path = record(campaign(rows, StopRule(40, precision=0.1, min_rate=0.5), stop=None))
    async with replaying(path, (160, 45)) as screen:
        text = await screen.press("r")
        for words in ("target ±10.0", "gate ╌", "Waiting for t1 #2, ahead of 28", "Gate passed"):
            assert words in text
    async with replaying("support-desk", at=20) as screen:
        assert "Forecast: stops after round" in await screen.press("r")


async def test_help_and_the_palette_list_what_the_keys_do(sample):
    async with replaying(sample, (160, 60)) as screen:
        text = await screen.press("question_mark")
        assert "Jump to the next flip" in text and "Every task weighs the same" in text
        assert "Stop the campaign" not in text
        await screen.press("escape", "ctrl+p", *"dense wall")
        await screen.until(
            lambda: "Switch between rows" in screen.text and "Group by" not in screen.text
        )
        await screen.press("enter")
        await screen.until(lambda: screen.grid.wall)


async def test_themes_are_remembered_and_users_can_add_their_own(sample):
    folder = Path(os.environ["XDG_CONFIG_HOME"], "passgrid", "themes")
    write(folder / "mine.toml", 'extends = "light"\n[glyphs]\npass = "●"\n')
    write(folder / "wrong.toml", '[colours]\npass = "greenish"\n')
    async with replaying(sample) as screen:
        assert "is not a colour" in screen.text.replace("\n", "")
        seen = []
        for _ in range(4):
            await screen.press("t")
            seen.append(screen.app.look.name)
        assert seen == ["light", "colour-blind", "ascii", "mine"]
    async with replaying(sample) as screen:
        assert " ●  ✗  ● " in screen.text


def test_in_every_theme_outcomes_differ_by_glyph():
    for theme in Themes().all.values():
        assert len({glyph[0] for glyph in theme.glyphs.values()}) == len(theme.glyphs)


async def test_the_ascii_theme_is_ascii_on_every_screen():
    os.environ["PASSGRID_THEME"] = "ascii"
    async with replaying("support-desk", (160, 45), at=42) as screen:
        for keys in (
            "down",
            "w",
            "w g",
            "enter",
            "escape tab enter",
            "r",
            "a",
            "question_mark",
            "escape colon",
        ):
            text = await screen.press(*keys.split())
            assert text.isascii(), (keys, {letter for letter in text if not letter.isascii()})


async def test_it_survives_any_size_and_says_when_it_is_too_small(sample):
    async with replaying(sample) as screen:
        for keys in ([], ["w"], ["enter"], ["escape", "r"]):
            await screen.press(*keys)
            for size in ((56, 18), (3, 2), (250, 70), (40, 10)):
                await screen.pilot.resize_terminal(*size)
                await screen.settle()
            assert "needs 56×18" in screen.text
            await screen.pilot.resize_terminal(80, 24)
            assert "q quit" in await screen.settle()


HOSTILE = [
    "[/b][red]x",
    "\x1b]52;c;eA==\x07\x1b[2J",
    "nul\x00\x9b",
    "漢字🙂" * 9,
    "\u202eשלום\u2066",
    "line\nbreak",
]


@pytest.mark.parametrize("answer", ["".join(HOSTILE), "x" * 10_000_000], ids=["codes", "10 MB"])
async def test_hostile_text_is_shown_as_harmless_text(answer):
    path = record(campaign(dict.fromkeys(HOSTILE, "PF"), answer=answer, name=HOSTILE[1]))
    async with replaying(path, (100, 30)) as screen:
        assert "[/b][red]x" in screen.text
        for keys in (
            "down",
            "down y",
            "w",
            "w enter",
            "slash x enter",
            "d",
            "escape escape escape 4 a",
        ):
            text = await screen.press(*keys.split())
            assert not set(text + screen.app.clipboard) & set("\x1b\x07\x00\x9b\u202e\u2066")
            assert {cell_len(strip.text) for strip in screen.strips} == {100}


@pytest.mark.parametrize(
    ("keys", "choice"),
    [
        ("enter", ("replay", "small-model-quiz")),
        ("slash d e s k enter r", ("report", "support-desk")),
        ("u d", ("demo", "")),
        ("q", None),
        ("ctrl+c", None),
    ],
)
async def test_picker(keys, choice):
    entries = [entry for entry in catalogue() if entry.id in ("small-model-quiz", "support-desk")]
    async with driving(app := PickerApp(entries)) as screen:
        assert "Press d for a live demo" in screen.text
        await screen.pilot.press(*keys.split())
    assert app.return_value == choice


async def test_a_running_trial_names_its_condition_once():
    path = record(campaign({"a": "P"}, conditions=("old", "new")))
    async with replaying(path, at=0.25) as screen:
        text = await screen.press("a")
        assert "a #1    old" in text and text.count("old") == 1


def test_each_css_selector_names_a_class():
    """Textual ignores a selector that matches nothing, so a rename would break it silently."""
    source = "".join(path.read_text() for path in Path(picker.__file__).parent.rglob("*.py"))
    sheets = re.findall(r'(?:DEFAULT_CSS|AUTO_FOCUS) = "+([^"]+)"', source)
    selectors = re.sub(r"\{.*?\}", " ", " ".join(sheets), flags=re.DOTALL)
    named = set(re.findall(r"\b_?[A-Z]\w*", selectors))
    own = set(re.findall(r"^class (\w+)", source, re.MULTILINE))
    assert named - own == {"Container", "Horizontal", "Input", "Label"}  # These are Textual's.


async def test_bisecting_a_trial_without_a_tape_says_why_it_cannot(sample):
    async with replaying(sample, size=(200, 40)) as screen:
        assert "--tape" in await screen.press("right", "right", "enter", "b")


async def test_the_colours_of_the_sides_follow_their_verdicts(sample):
    def marks():
        row = screen.strips[screen.line_with("pick(")]
        signs = [part for part in row if part.text in ("-", "+")]
        return [(part.text, part.style.color.name) for part in signs]

    async with replaying(sample) as screen:
        colours = screen.app.look.colours
        await screen.press("tab", "down", "enter")
        assert marks() == [("-", colours["fail"]), ("+", colours["pass"])]
        await screen.press("X")
        assert marks() == [("+", colours["pass"]), ("-", colours["fail"])]
