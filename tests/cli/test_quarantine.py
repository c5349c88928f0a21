"""Quarantined tasks run, are shown apart, and count toward no figure and no gate."""

import csv
import io
import json
import random
from pathlib import Path
from xml.etree import ElementTree

import pytest

import passgrid as api
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.reports.json_form import as_dict
from passgrid.core.records.events import StopRule

from support import outcomes, passgrid, report_of, write
from support.recordings import campaign, fold, record
from support.screens import comparing, replaying

ROWS = {"a": "PPPP", "wild": "FPFE", "b": "PPPF", "c": "PPPP"}
TOTALS = ("seconds", "cost", "tokens", "saved", "stop_message", "quarantined")
SPENDING = ("cost", "cost_per_trial", "cost_per_pass")


def figures_in(report):
    """Return a JSON report without what is meant to include the quarantined tasks."""
    kept = {key: value for key, value in report.items() if key not in TOTALS + SPENDING}
    kept["per_task"] = [task for task in kept["per_task"] if not task.get("quarantined")]
    kept["conditions"] = [figures_in(each) for each in kept.get("conditions", [])]
    return kept


@pytest.mark.parametrize("seed", range(12))
def test_every_figure_is_that_of_the_campaign_without_those_tasks(seed):
    chance = random.Random(seed)
    ids = [f"t{number}" for number in range(chance.randint(3, 25))]
    apart = chance.sample(ids, chance.randint(1, len(ids) - 1))
    rows = {
        task: "".join(chance.choices("PFE-" if task in apart else "PPPPPPFE", k=8)) for task in ids
    }
    baseline = {task: "".join(chance.choices("PPPF", k=8)) for task in ids}
    rule = StopRule(8, 0.1, min_rate=0.5, min_task_rate=0.3, min_pass_all=(2, 0.2))
    more = {"conditions": ["x", "y"], "settings": {"within_bounds": True, "forbid": ["drop"]}}

    def report(tasks, quarantined):
        events = campaign(
            {task: rows[task] for task in tasks},
            rule,
            baseline={task: baseline[task] for task in tasks},
            quarantined=quarantined,
            **more,
        )
        return figures_in(as_dict(Findings(fold(events))))

    assert report(ids, apart) == report([task for task in ids if task not in apart], [])


def suite(bad="exit 3"):
    """Write a suite whose task `bad` goes wrong, and return the arguments that run it."""
    rows = [("bad", "odd"), *((f"t{number}", "plain") for number in range(1, 9))]
    write("tasks.csv", "id,input,expected,kind\n" + "".join(f"{a},x,ok,{b}\n" for a, b in rows))
    write("agent.sh", f'if [ "$1" = bad ]; then {bad}; fi; echo ok')
    return "--tasks", "tasks.csv", "--", "sh", "agent.sh", "{id}"


def test_an_early_stop_leaves_a_quarantined_task_its_rounds_and_a_resume_keeps_it():
    run = "--quarantine", "kind:odd", "-j", 1, "-n", 30, "--min-rate", "50%", *suite()
    report = report_of("run", *run)
    assert (report["stop_reason"], report["pass_rate"]["value"]) == ("gate", 1)
    assert outcomes(report)["bad"] == "F" * report["rounds"] and report["quarantined"] == ["bad"]
    for later in (report_of("resume", "--min-attempts", 6), report_of("regrade", "latest")):
        assert outcomes(later)["bad"] == "F" * 6 and later["pass_rate"]["value"] == 1


def test_a_quarantined_tasks_errors_halt_nothing():
    write("tasks.csv", "id,input\n" + "".join(f"bad{n},x\n" for n in range(25)) + "good,x\n")
    command = "--", "sh", "-c", 'test "$0" = good || exit 125', "{id}"
    options = "--tasks", "tasks.csv", "--quarantine", "bad*", "-n", 1, "--retries", 0
    report = report_of("run", *options, "--min-task-rate", 1, *command)
    assert (report["stop_reason"], report["gates"][0]["verdict"]) == ("attempts", "pass")


def test_a_resume_runs_a_quarantined_trial_that_a_whole_round_lacks():
    path = Path(report_of("run", "--quarantine", "bad", "-n", 2, *suite())["recording"])
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(line for line in lines if '"task":"bad","attempt":1' not in line))
    assert outcomes(report_of("report"))["bad"] == "-F"
    assert outcomes(report_of("resume"))["bad"] == "FF"


def test_a_task_that_either_side_has_quarantined_holds_no_comparison():
    report_of("run", "-n", 8, "--record", "all.jsonl", *suite(bad=":"))
    report_of("run", "-n", 8, "--record", "apart.jsonl", "--quarantine", "bad", *suite(bad=":"))
    gate = "--fail-if-worse", "--record"
    report_of("run", "--baseline", "all.jsonl", *gate, "red.jsonl", *suite(), code=1)
    run = "--baseline", "all.jsonl", "--quarantine", "bad", *gate, "green.jsonl", *suite()
    report = report_of("run", *run)
    assert (report["trials"]["reruns"], report["comparisons"][0]["unmatched"]) == (0, [])
    report = report_of("run", "--baseline", "apart.jsonl", *gate, "freed.jsonl", *suite())
    assert "Quarantined in the baseline, and so not compared: bad." in report["warnings"]
    for pair in (("all.jsonl", "green.jsonl"), ("apart.jsonl", "freed.jsonl")):
        compared = report_of("compare", *pair, "--fail-if-worse")
        assert (compared["quarantined"], compared["tasks"]) == (["bad"], 8)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--quarantine *", "every task is quarantined"),
        ("--quarantine bad --only bad", "--quarantine none"),
        ("--quarantine typo", "'typo' matches no task"),
        ("--quarantine is:flaky", "needs results"),
    ],
)
def test_a_quarantine_that_cannot_work_is_refused(options, words):
    assert words in passgrid("run", *options.split(), *suite(), code=2).stderr


def test_the_campaign_file_and_python_take_it():
    write("c.toml", 'quarantine = ["bad", "gone"]')
    report = report_of("run", "c.toml", "-n", 1, "--only", "t1", *suite())
    assert report["quarantined"] == [] and "'gone' matches no task" in report["warnings"][0]
    assert not report_of("run", "c.toml", "-n", 1, "--quarantine", "none", *suite())["quarantined"]
    tasks = {"yes": ("a", "a"), "no": ("a", "b")}
    report = api.run(lambda text: text, tasks, attempts=1, quarantine="no").to_dict()
    assert (report["quarantined"], report["pass_rate"]["value"]) == (["no"], 1)


def test_the_cases_of_a_suite_can_be_quarantined():
    write("cases.csv", "test,passed\na.py::one,1\na.py::two,0\n")
    options = "--results", "out.csv", "-n", 2, "--min-task-rate", 1, "--quarantine", "a.py::two"
    command = "--", "cp", "cases.csv", "out.csv"
    first, second = (report_of("run", *options, *command) for _ in range(2))
    joined = report_of("report", first["recording"], second["recording"])
    for report in (first, joined):
        assert (report["quarantined"], report["pass_rate"]["value"]) == (["a.py::two"], 1)
    everything = report_of("run", *options, "--quarantine", "one", *command, code=1)
    assert "matches every case" in " ".join(everything["warnings"])


def test_every_format_shows_them_apart():
    path = record(campaign(ROWS, quarantined=["wild"], conditions=["x", "y"]))

    def printed(form):
        return passgrid("report", f"{path}#y", "--format", form).stdout

    for form in ("text", "markdown", "html"):
        assert "and 1 quarantined" in printed(form)
        assert "Quarantined, outside the rate and the gates: 1 task" in printed(form)
    assert "includes the trials of 1 quarantined task" in passgrid("explain", path).stdout
    report = json.loads(printed("json"))
    assert report["per_task"][-1]["quarantined"] and report["cost"] == pytest.approx(0.16)
    totals = ElementTree.fromstring(printed("junit")).attrib
    assert (totals["failures"], totals["errors"], totals["skipped"]) == ("1", "0", "4")
    table = printed("csv")
    rows = csv.DictReader(io.StringIO(table))
    assert [row["task"] for row in rows if row["quarantined"] == "true"] == ["wild"] * 4
    again = report_of("report", write("again.csv", table))
    assert again["quarantined"] == ["wild"]
    assert again["pass_rate"]["value"] == report["pass_rate"]["value"] == pytest.approx(11 / 12)


def test_a_quarantined_trial_that_was_cut_off_holds_no_figure_back():
    path = record(campaign({"hangs": "--", "a": "PP", "b": "PF"}, stop=None, quarantined=["hangs"]))
    text = passgrid("report", path).stdout
    assert "2 tasks × 2 rounds" in text and "Cut off: 2 trials." in text


def test_a_report_can_replace_the_quarantine():
    path = record(campaign(ROWS, quarantined=["wild"]))
    gate = "--min-task-rate", "70%"
    report_of("report", path, *gate)
    assert not report_of("report", path, *gate, "--quarantine", "none", code=1)["quarantined"]
    report = report_of("report", path, "--quarantine", "b", "--quarantine", "wild")
    assert report["pass_rate"]["value"] == 1 and "after the run" in report["warnings"][0]


@pytest.mark.anyio
async def test_the_grid_gives_them_a_group_of_their_own():
    path = record(campaign(ROWS, quarantined=["wild"]))
    async with replaying(path) as screen:
        assert screen.rows == ["a", "b", "c", "wild"] and "1 quarantined" in screen.text
        assert screen.line_with("Quarantined") == screen.line_with("outside the rate")
        await screen.press("o", "o", "down", "end")
        assert screen.rows == ["b", "a", "c", "wild"]
        assert screen.app.board.label(screen.grid.slot).startswith("wild")
        await screen.press("slash", *"!is:q", "enter")
        assert screen.rows == ["b", "a", "c"]
    async with comparing(str(path), str(record(campaign(ROWS), "all.jsonl"))) as screen:
        assert screen.rows[-1] == "wild" and "Quarantined" in screen.text
        assert (
            screen.app.board.state.status[0].tolist() == screen.app.board.state.status[1].tolist()
        )
