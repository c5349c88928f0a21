"""The `explain` command, and the graders and judges that it runs when asked."""

import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from pytest import approx

import passgrid as library

from support import passgrid, report_of, write
from support.screens import replaying
from support.servers import Scripted, chat
from support.traces import call, explained, recorded, trial

GOOD = [call("get_order"), call("refund", amount=20)]
BAD = [call("get_order"), call("refund", amount=25)]
REFUNDS = {f"t{n}": [trial(True, *GOOD), trial(False, *BAD), trial(True, *GOOD)] for n in range(4)}
# Each grading of the 40 × 10 answers flips one in ten, and four answers flip in both. Which ones
# follows from the answer, since the order in which trials are graded differs from run to run.
MOODY = """
from collections import Counter
open("imported", "w").close()
gradings = Counter()
def grade(answer, expected):
    if not answer:
        return expected == "anything"
    task, attempt = map(int, answer.split())
    gradings[answer] += 1
    if gradings[answer] + EARLIER == 1:
        return attempt != 1 + task % 10
    return attempt != 1 + task // 4
"""


def test_it_leads_with_the_finding_and_keeps_the_tables_a_step_away():
    path = recorded(REFUNDS)
    short = passgrid("explain", path).stdout
    full = passgrid("explain", path, "--full").stdout
    assert (
        "1. 4 failures in 4 tasks gave `refund` a different `amount` than the passes did." in short
    )
    assert "See t0 #2 step 2" in short and len(short.splitlines()) < 20
    assert "Behavioural consistency" in full and "Behavioural" not in short
    assert "Suspect: refund got amount 25" in passgrid("report", path, "--format", "html").stdout


def test_agents_text_stays_text_in_every_form():
    name = "<img src=x>`[a](b)\x1b]52;c;x\x07@you"
    path = recorded({name: [*[trial(True, "a")] * 2, trial(False, "a", f"send_{name}", mode=name)]})
    assert "\x1b" not in passgrid("explain", path, "--full").stdout
    assert "<img" not in passgrid("report", path, "--format", "html").stdout
    markdown = passgrid("explain", path, "--full", "--format", "markdown").stdout
    page = MarkdownIt().enable("table").render(markdown)
    assert "<img" not in page and "<a " not in page and "send_" in page


def test_bounds_are_a_gate():
    path = recorded(REFUNDS)
    failed = report_of("report", path, "--forbid", "refund", "--within-bounds", code=1)
    assert failed["gates"][0]["tasks"] == list(REFUNDS)
    passgrid("explain", path, "--require-order", "get_order,refund", "--within-bounds")
    misspelt = passgrid("report", path, "--forbid", "refnd", "--within-bounds")
    assert "check 'refnd'" in misspelt.stdout
    assert "has no bound" in passgrid("report", path, "--within-bounds", code=2).stderr

    def agent(input, trial):
        trial.step(tool="rm")
        return True

    report = library.run(agent, ["a"], 1, forbid="rm", within_bounds=True).to_dict()
    assert report["gates"][0]["verdict"] == "fail"
    passgrid("run", "-n", 1, "--max-calls", 3, "--within-bounds", "--", "true", code=3)


def test_compare_shows_the_mode_that_rose_while_the_total_held():
    def failing(*steps):
        return {
            str(task): [trial(n % 2 == 0, *steps, answer="1") for n in range(4)]
            for task in range(20)
        }

    before = recorded(failing("a"), name="a.jsonl")
    after = recorded(failing(*"aaaa"), name="b.jsonl")
    result = report_of("compare", before, after)
    assert result["verdict"] == "undecided"
    assert [(m["mode"], m["a"], m["b"], m["verdict"]) for m in result["modes"]] == [
        ("loop", 0, 0.5, "rose"),
        ("wrong answer", 0.5, 0.5, "undecided"),
    ]


def test_a_grader_that_flips_one_time_in_ten_is_found_only_when_asked():
    def agent(input, trial):
        return f"{input} {trial.attempt}"

    write("moody.py", MOODY + "EARLIER = 0")
    tasks = [(str(n), "something") for n in range(39)]
    tasks.append(("39", "anything"))
    report = library.run(agent, tasks, 10, grader="moody:grade", regrade=True, record="r.jsonl")
    # Two verdicts differ when exactly one of them flipped: 2 × 0.1 × 0.9.
    regrade = {"trials": 400, "changed": 72, "value": approx(0.18)}
    assert explained("r.jsonl")["measures"]["validity"]["regrade"] == regrade
    assert report.to_dict()["pass_rate"]["value"] == approx(0.9)

    Path("imported").unlink()
    before = Path("r.jsonl").read_bytes()
    assert report_of("explain", "r.jsonl")["measures"]["validity"]["empty_passes"] is None
    assert not Path("imported").exists()
    write("moody.py", MOODY + "EARLIER = 1")
    result = report_of("explain", "r.jsonl", "--regrade", "--probe-empty")
    assert Path("imported").exists()
    assert result["measures"]["validity"]["regrade"] == regrade
    assert result["measures"]["validity"]["empty_passes"] == ["40"]
    failed_twice = {"1", "14", "27", "40"}
    assert {flip["task"] for flip in result["flips"] if flip["blame"] != "grader"} == failed_twice
    assert Path("r.jsonl").read_bytes() == before


def test_a_steady_grader_raises_no_doubt_and_one_that_needs_files_is_not_blamed():
    write("tasks.csv", "input,expected\na,a\nb,b\n")
    passgrid("run", "--tasks", "tasks.csv", "-n", 2, "--", "cat")
    result = report_of("explain", "latest", "--regrade", "--probe-empty")
    assert result["findings"] == [] and result["measures"]["validity"]["regrade"]["changed"] == 0
    passgrid("run", "-n", 2, "--check", "test -e {dir}/made", "--", "touch", "{dir}/made")
    result = report_of("explain", "latest", "--regrade")
    assert result["measures"]["validity"]["regrade"] is None
    assert "left behind" in result["warnings"][0]


@pytest.mark.parametrize(("listens", "mended"), [(True, 0.5), (False, 0)])
def test_reflection_is_scored_apart(listens, mended):
    def agent(input, trial):
        trial.step(cost=1)
        if listens and input.startswith("a") and "expected 'right'" in input:
            return "right"
        return "wrong"

    report = library.run(agent, [("a", "right"), ("b", "right")], 3, reflect=True).to_dict()
    assert (report["pass_rate"]["value"], report["cost"]) == (0, 12)
    reflection = explained(report["recording"])["measures"]["reflection"]
    assert reflection["retries"] == 6
    assert reflection["acted_differently"] == mended
    assert reflection["pass_rate"] == mended


def test_a_judge_labels_by_mast_and_is_marked_as_a_model():
    judge = Scripted(
        chat("no idea"), chat(json.dumps({"modes": ["Verifies too little", "made up"]}))
    )
    options = ["--judge-model", "m", "--judge-base-url", judge.url, "--judge-limit", 3]
    result = report_of("explain", recorded(REFUNDS), *options)
    judge.close()
    assert result["mast"]["labelled_by"] == "model"
    assert [(m["mode"], m["trials"], m["value"]) for m in result["mast"]["modes"]] == [
        ("verifies too little", 2, 1)
    ]
    assert "left 1 unlabelled" in result["warnings"][0]
    assert "refund(amount=25)" in judge.requests[0].body["messages"][1]["content"]


def test_the_first_condition_keeps_the_judges_labels_in_the_list_of_conditions():
    path = library.run(lambda trial: False, ["a"], 1, fault=["pop-up"]).to_dict()["recording"]
    judge = Scripted(chat(json.dumps({"modes": ["ends early"]})))
    result = report_of("explain", path, "--judge-model", "m", "--judge-base-url", judge.url)
    judge.close()
    labels = [part["failures"][0]["mast"] for part in (result, *result["conditions"])]
    assert labels == [["ends early"], ["ends early"], None]


def test_a_bracket_in_a_set_gets_no_warning_in_a_mode_or_an_error_pattern():
    patterns = ["--error-pattern", "[[(]busy+", "--mode", "code=[[(]e7"]
    ran = passgrid("run", "-n", 1, *patterns, "--", "sh", "-c", "echo [E7]; exit 1")
    result = passgrid("explain", "latest", "--format", "json")
    assert json.loads(result.stdout)["failures"][0]["mode"] == "code"
    assert "FutureWarning" not in ran.stderr + result.stderr


def test_a_mode_pattern_in_greps_dialect_is_refused():
    refused = passgrid("explain", recorded(REFUNDS), "--mode", "code=E[[:digit:]]", code=2)
    assert "Python has no [:digit:]" in refused.stderr


@pytest.mark.anyio
async def test_the_screens_name_modes_mark_the_suspect_and_follow_a_replay():
    path = recorded(
        REFUNDS | {"stuck": [trial(True, "a"), trial(False, *"aaaa"), trial(True, "a")]}
    )
    async with replaying(path) as screen:
        await screen.until("loop")
        await screen.press("slash", *"mode:loop", "enter")
        await screen.until(lambda: screen.rows == ["stuck"])
        await screen.press("escape", "x")
        await screen.until("4 failures in 4 tasks gave refund a different amount than")
        await screen.press("enter")
        await screen.until("2 ▶ refund(amount=25)")
        assert "Behavioural consistency" in await screen.press("escape", "f")
        await screen.press("escape", "tab", "down", "enter")
        await screen.until(lambda: screen.rows == ["stuck"])
    async with replaying("support-desk", (80, 24), at=0) as screen:
        await screen.press("x")
        await screen.until("No failure so far")
        await screen.press("2")
        await screen.until("failures in")
