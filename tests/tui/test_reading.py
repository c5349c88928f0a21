"""Reading, comparing and reviewing trials on the screen."""

import json
import os
from pathlib import Path

import pytest

from passgrid.core.records import events
from passgrid.core.records.events import Outcome, Step, StopRule, Task
from passgrid.tui.documents.passages import coloured_lines
from passgrid.tui.documents.sections import files_in

from support import outcomes, passgrid, report_of, write
from support.recordings import campaign, header, record
from support.screens import comparing, replaying
from support.terminal import Terminal

pytestmark = pytest.mark.anyio
LONG_ID = "tests/integration/dates/test_time_zones.py::TestParse::test_keeps_zone[case-01]"
PATCH = "--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-zone = None\n+zone = {}\n"
DIFF = PATCH.format("LOCAL") + "--- a/old.txt\n+++ /dev/null\n@@ -1 +0,0 @@\n-gone\n"


def steps(passes, condition):
    log = [f"case_{n} \x1b[32mPASSED\x1b[0m" for n in range(40)]
    if not passes:
        log[20] = "case_20 \x1b[31mFAILED\x1b[0m\x1b]52;c;eA==\x07"
    result = json.dumps({"exit_code": int(not passes), "stdout": "\n".join(log)})
    detour = [] if passes else [Step("tool", "bash", "", {"command": "git log"}, "not a repo")]
    reads = [Step("tool", "read", f"text of {n}", {"path": f"{n}.py"}) for n in range(50)]
    patch = Step("tool", "apply", "ok", {"patch": PATCH.format("UTC" if passes else "LOCAL")})
    tests = Step("tool", "bash", result, {"command": "pytest"})
    return [Step("model", "m", f"Under {condition}."), *detour, *reads, patch, tests]


@pytest.fixture
def coding():
    """Attempt 1 fails under `old`; the rest pass."""
    calls = [{"tool": "read", "arguments": {"path": "99.py"}}, {"tool": "submit"}]
    task = Task(LONG_ID, "Fix it.", fields={"expected_calls": calls})
    stream = [header([task, "other"], StopRule(3), ["old", "new"])]
    for attempt in (1, 2, 3):
        stream.append(events.RoundPlanned(attempt, [0, 1], 0, 3))
        for condition in ("old", "new"):
            passes = (attempt, condition) != (1, "old")
            names = LONG_ID, attempt, condition
            outcome = Outcome.PASS if passes else Outcome.FAIL
            stream.append(events.TrialDetail(*names, steps=steps(passes, condition), diff=DIFF))
            stream.append(
                events.TrialFinished(*names, outcome, reason="" if passes else "bad zone")
            )
            stream.append(events.TrialFinished("other", attempt, condition, Outcome.PASS))
    return record(stream)


def colour_of(screen, words):
    parts = [part for strip in screen.strips for part in strip]
    return next(part.style.color.name for part in parts if part.text == words)


async def test_a_long_trial_opens_on_what_matters_and_keys_go_to_the_rest(coding):
    async with replaying(coding, (80, 24)) as screen:
        colours = screen.app.look.colours
        text = await screen.press("down", "enter")
        for words in (
            "case-01] #1 old  ✗ fail",
            "bad zone",
            "Under old.",
            "$ git log → not a repo",
        ):
            assert words in text
        assert '"99.py"' in text and "expected submit" in text
        assert "step 2 of 54" in await screen.press("e")
        text = await screen.press("e")
        assert "step 54 of 54" in text and "more lines" in text and "case_10" not in text
        assert colour_of(screen, "FAILED") == colours["fail"] and "\\x1b]52" in text
        assert "case_10" in await screen.press("enter")
        assert "case_1" not in await screen.press("enter")
        assert "step 53 of 54" in await screen.press("left_curly_bracket")
        assert colour_of(screen, "@@ -1 +1 @@") == colours["accent"]
        assert "Give a number from 1 to 54" in await screen.press("g", "9", "9", "enter")
        assert "text of 27" in await screen.press("escape", "g", "3", "0", "enter", "Y")
        assert screen.app.clipboard == "read\npath: 27.py\ntext of 27"
        await screen.pilot.resize_terminal(160, 45)
        assert "step 30 of 54" in await screen.settle() and "text of 27" in screen.text
        assert "suspect: step" in await screen.press("exclamation_mark")
        assert "file 1 of 2" in await screen.press("f") and "old.txt" in screen.text
        text = await screen.press("escape", "c")
        assert "#1 new  ✓ pass" in text and "Under new." in text


async def test_search_finds_folded_text_and_keeps_its_place_on_a_resize(coding):
    async with replaying(coding, (160, 45)) as screen:
        await screen.press("down", "enter", "slash", *"case_33", "enter")
        await screen.until("1 of 1")
        await screen.pilot.resize_terminal(80, 24)
        assert "case_33 PASSED" in await screen.settle()
        await screen.press("slash", *"nosuch", "enter")
        await screen.until("no match")
        assert "#1 old  ✗ fail" in screen.text


async def test_side_by_side_aligns_folds_and_lets_the_other_side_be_chosen(coding):
    async with replaying(coding) as screen:
        text = await screen.press("down", "enter", "d")
        assert "beside  #2 old" in text and "48 equal steps" in text
        assert text.split("\n")[screen.line_with("Under old.")].count("Under old.") == 2
        assert "step 2 of 54" in await screen.press("n")
        row = (await screen.press("n")).split("\n")[screen.line_with("+zone = LOCAL")]
        assert "+zone = UTC" in row
        assert "text of 20" in await screen.press("g", "2", "3", "enter")
        assert "beside  #3 old" in await screen.press("right")
        assert "beside  #1 new" in await screen.press("c")
        assert "#1 new  ✓ pass  beside  #1 old" in await screen.press("X")


async def test_compare_has_the_filter_and_enter_and_takes_reviews(coding):
    async with comparing(f"{coding}#old", f"{coding}#new") as screen:
        assert "2/3   ✓  ✓  ✓  3/3  +33" in screen.text
        assert "1 of 2 tasks" in await screen.press("slash", *"zone", "enter")
        assert "#1 A  ✗ fail  beside  #1 B" in await screen.press("down", "enter")
        assert "B − A is +0.0" in await screen.press("v", "p", "escape")
    assert report_of("report", coding)["reviews"][0]["condition"] == "old"


async def test_two_gradings_mark_no_task_as_changed_beyond_chance():
    write("tasks.csv", "input,expected\nsay,ok\nand,ok then\n")
    for name in ("a.jsonl", "again.jsonl"):
        passgrid("run", "--tasks", "tasks.csv", "-n", 12, "--record", name, "--", "echo", "ok then")
    passgrid("regrade", "a.jsonl", "--grader", "contains", "--record", "b.jsonl")
    async with comparing("again.jsonl", "b.jsonl") as screen:
        assert "+100 *" in screen.text and "* beyond chance" in screen.text
    async with comparing("a.jsonl", "b.jsonl") as screen:
        assert "+100" in screen.text and "*" not in screen.text


async def test_reviewing_in_a_replay_and_finding_what_is_left():
    path = record(campaign({"a": "PFP", "b": "FPP", "c": "PPF"}))
    async with replaying(path, at=6) as screen:
        assert "Point at a trial" in await screen.press("v")
        assert "a #2  ✗ fail" in await screen.press("u")
        assert "Note     odd" in await screen.press("i", *"odd", "enter")
        assert "b #1  ✗ fail" in await screen.press("u")
        assert "✓ pass (overruled)" in await screen.press("v", "p")
        assert "every failure" in await screen.press("u")
        assert "66.7% as graded" in await screen.press("escape", "escape")
        await screen.press("0", "shift+tab", "end", "tab")
        for state, rows in (("noted", ["a"]), ("overruled", ["b"]), ("unopened", ["c"])):
            await screen.press("escape", "escape", "slash", *f"is:{state}", "enter")
            assert screen.rows == rows
    assert outcomes(report_of("report", path))["b"] == "PPP"


async def test_an_import_is_reviewed_in_a_copy():
    async with replaying(write("runs.csv", "task,passed\na,false\nb,true\n")) as screen:
        assert "Save a copy" in await screen.press("down", "v")
        assert "Overrule a #1?" in await screen.press("enter")
        assert "Saved in runs-reviewed.jsonl" in await screen.press("enter")
    assert report_of("report", "runs-reviewed.jsonl")["overruled"] == 1


async def test_a_replay_goes_to_a_round_a_time_or_a_trial_and_flips_follow():
    path = record(campaign({"alpha": "PFP", "beta": "PPF"}, conditions=["old", "new"]))
    async with replaying(path) as screen:
        assert "· 8 trials" in await screen.press("J", *"round 2", "enter")
        assert "0:03/0:12" in await screen.press("J", *"0:03", "enter")
        assert "It has 3 rounds" in await screen.press("J", "4", "enter")
        assert "╭─ beta #3 old" in await screen.press("escape", "J", *"bet#3", "enter")
        assert "╭─ alpha #3 old  ✓ pass" in await screen.press("left_square_bracket")
        assert "╭─ alpha #2 old  ✗ fail" in await screen.press("left_square_bracket")


def test_replay_opens_a_trial_and_hands_a_step_to_the_pager(coding):
    os.environ["PAGER"] = "cat > paged.txt"
    with Terminal(
        "replay", coding, "--task", LONG_ID, "--attempt", 2, "--condition", "new"
    ) as term:
        term.expect("#2 new  ✓ pass")
        term.send("}")
        term.expect("step 1 of")
        term.send("o}")
        term.expect("step 2 of")
        term.send("ias quick as a paste\r")
        term.expect("Noted.")
        term.send("q")
        assert term.exit_code() == 0
    assert Path("paged.txt").read_text() == "m\nUnder new.\n"
    assert report_of("report", coding)["reviews"][0]["notes"] == ["as quick as a paste"]


@pytest.mark.parametrize("variables", [{"COLORTERM": "", "TERM": "xterm"}, {"NO_COLOR": "1"}])
async def test_with_few_colours_or_none_the_focus_and_the_matches_still_show(coding, variables):
    os.environ.update(variables)
    async with replaying(coding) as screen:
        assert not screen.app.look.tinted
        assert (await screen.press("down", "tab")).count(
            "│▌"
        ) == 3  # The flip has two lines, and the shown condition one.
        await screen.press("shift+tab", "enter", "slash", *"text of", "enter")
        marked = [part for strip in screen.strips for part in strip if part.text == "text of"]
        assert len(marked) > 3 and all(p.style.underline or p.style.reverse for p in marked)


async def test_an_empty_no_color_means_nothing(coding):
    os.environ["NO_COLOR"] = ""
    async with replaying(coding) as screen:
        assert screen.app.look.tinted and not screen.app.no_color


@pytest.mark.parametrize("language", ["bash", "markdown", "json", "py", "diff", "no-such"])
@pytest.mark.parametrize(
    "text",
    [
        "cat <<'EOF' > a.py\nimport os\nEOF\nls",
        "# T\n```py\nx = 1\n```\n\ttab\x00",
        "<<A\n",
        "\ufeff",
    ],
)
def test_highlighting_never_changes_the_text(text, language):
    plain, coloured = coloured_lines(text, ""), coloured_lines(text, language)
    assert [line.text for line in coloured] == [line.text for line in plain]


def test_a_diff_is_split_by_file_and_nothing_is_lost():
    diff = (
        "diff --git a/n b/n\nnew file mode 100644\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+x\n"
        + DIFF
    )
    assert [name for name, _ in files_in(diff)] == ["n", "a.py", "old.txt"]
    assert "".join(text for _, text in files_in(diff)) == diff
