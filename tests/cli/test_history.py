import csv
import gzip
import io
import json
import re
import shutil
from pathlib import Path

import platformdirs
import pytest

from passgrid.core.records.events import Task

from support import passgrid, report_of, start, wait_until, write, write_tasks
from support.recordings import history
from support.terminal import Terminal

BEFORE = {"solid": "PPPPP", "shaky": "PFPFP", "hard": "FFFFF", "late-1": "PPPPP", "late-2": "PPPPP"}
AFTER = BEFORE | {"late-1": "FFFFF", "late-2": "FFFFF"}
STORY = [BEFORE] * 4 + [AFTER] * 3


def tasks_of(found):
    return {task["id"]: task for task in found["tasks"]}


def statuses(found):
    return {task["id"]: task["status"] for task in found["tasks"]}


def rates(found):
    return [campaign["pass_rate"]["value"] for campaign in found["campaigns"]]


def test_tasks_that_broke_together_are_named_with_their_commit():
    history(STORY)
    found = report_of("history")
    assert statuses(found) == {
        "solid": "steady",
        "shaky": "flaky",
        "hard": "never",
        "late-1": "broke",
        "late-2": "broke",
    }
    (change,) = found["changes"]
    assert change == {
        "status": "broke",
        "since": "00000004",
        "range": ["00000004"],
        "after_commit": "3c0ffee00000",
        "by_commit": "4c0ffee00000",
        "tasks": ["late-1", "late-2"],
    }
    late = tasks_of(found)["late-1"]
    assert (late["since"], late["runs"]) == ("00000004", ["PPPPP"] * 4 + ["FFFFF"] * 3)
    assert found["campaigns"][4].items() >= {"commit": "4c0ffee00000", "label": "Change 4"}.items()
    assert rates(found) == pytest.approx([0.72] * 4 + [0.32] * 3)
    assert found["campaigns"][6]["pass_all"]["value"] == pytest.approx(0.2)
    assert found["campaigns"][6]["pass_rate"].items() <= report_of("report")["pass_rate"].items()


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_every_document_says_the_same(form):
    history(STORY, label="<b>Shorten</b>")
    text = passgrid("history", "nightly", "--format", form).stdout
    assert all(
        words in text for words in ("2 tasks broke", "Broke at 4c0ffee", "20/20 → 0/15", "shaky")
    )
    assert form != "html" or ("<b>Shorten" not in text and "<polyline" in text)


def test_csv_has_a_row_for_each_cell_and_runs_no_formula():
    history(STORY, label="=1+1")
    rows = list(csv.DictReader(io.StringIO(passgrid("history", "--format", "csv").stdout)))
    assert len(rows) == 35 and {row["label"] for row in rows} == {"'=1+1"}
    last = [row for row in rows if row["task"] == "late-1"][-1]
    assert (last["status"], last["since"], last["outcomes"]) == ("broke", "00000004", "FFFFF")


def test_added_removed_and_edited_tasks_fake_no_trend():
    first = {"a": "PPPPP", "b": "PPPPP", "c": "PPFPP", "gone": "FFFFF", "edited": "PPPPP"}
    second = {"a": "PPPPP", "b": "PPPPP", "c": "PPFPP", "new": "FFFFF", "edited": "FFFFF"}
    tasks = [Task("edited", "harder", "right") if each == "edited" else each for each in second]
    history([first] * 4 + [(second, {"tasks": tasks})] * 4)
    found = report_of("history")
    assert found["shared_tasks"] == 3 and len(set(rates(found))) == 1 and not found["changes"]
    tasks = tasks_of(found)
    assert tasks["new"]["runs"] == tasks["edited"]["runs"] == [None] * 4 + ["FFFFF"] * 4
    retired = [name for name, task in tasks.items() if task["retired"]]
    assert retired == ["gone", "edited (earlier version 1)"]


def test_a_row_that_is_put_in_moves_no_history():
    def numbered(*inputs):
        tasks = [Task(str(number), text) for number, text in enumerate(inputs, 1)]
        rows = {task.id: ("P" if task.input == "easy" else "F") * 5 for task in tasks}
        return rows, {"tasks": tasks}

    history([numbered("easy", "hard")] * 3 + [numbered("new", "easy", "hard")] * 3)
    assert statuses(report_of("history")) == {"1": "never", "2": "steady", "3": "never"}


def test_a_new_grader_breaks_no_task():
    strict = {"settings": {"grader": "exact"}}
    history([BEFORE] * 4 + [(AFTER, strict)] * 3, settings={"grader": "contains"})
    found = report_of("history")
    assert not found["changes"] and statuses(found)["late-1"] == "never"
    assert [each["new_grader"] for each in found["campaigns"]] == [False] * 4 + [True, False, False]
    assert (found["trend"]["from"], found["trend"]["verdict"]) == ("00000004", "undecided")


def test_a_side_run_with_another_grader_hides_no_change():
    side = {"drafted": "FFFFF"}, {"settings": {"grader": "judge"}}
    history([BEFORE] * 4 + [side] + [AFTER] * 3, settings={"grader": "exact"})
    found = report_of("history")
    assert statuses(found)["late-1"] == "broke"
    assert not any(each["new_grader"] for each in found["campaigns"])


def test_a_mended_break_and_a_task_that_now_gives_errors_are_named():
    history([BEFORE] * 4 + [AFTER] * 4 + [BEFORE] * 3 + [BEFORE | {"solid": "EEEEE"}])
    found = report_of("history")
    changes = [(each["status"], each["since"]) for each in tasks_of(found)["late-1"]["changes"]]
    assert changes == [("broke", "00000004"), ("fixed", "00000008")]
    assert "may be broken: solid" in found["warnings"][0]
    assert "broke at 4c0ffee" in passgrid("history").stdout


def test_a_campaigns_folder_means_its_name_and_other_projects_stay_out():
    passgrid("init", "eval")
    passgrid("run", "eval", "-n", 1)
    other = {"settings": {"folder": "/elsewhere/eval"}, "name": "eval"}
    history([(BEFORE, other | {"created": "2999-01-01T00:00:00+00:00"})])
    for found in report_of("history"), report_of("history", "eval"):
        assert "solid" not in statuses(found) and "1 campaign of this name" in found["warnings"][0]
    assert report_of("report", "eval")["name"] == "eval"
    assert "no column holds outcomes" in passgrid("history", "eval/", code=2).stderr


def test_commits_without_a_campaign_share_the_blame():
    history([BEFORE] * 3 + [(AFTER, {"parents": ["unmeasured"]})] + [AFTER] * 2)
    assert "Broke after 2c0ffee, by 3c0ffee Change 3" in passgrid("history").stdout


def test_a_run_that_leaves_out_the_broken_tasks_hides_nothing():
    rest = {task: row for task, row in AFTER.items() if "late" not in task}
    history([*STORY, (rest, {"suite_size": 5})])
    assert "2 tasks broke" in passgrid("history").stdout
    assert rates(report_of("history"))[-2:] == [pytest.approx(0.32), None]


def test_outcomes_that_a_seed_repeats_count_once():
    history([({"coin": "PPPFP"}, {"seed": 1})] * 8 + [({"coin": "FFPFF"}, {"seed": 2})] * 8)
    assert statuses(report_of("history")) == {"coin": "flaky"}


def test_a_fall_of_the_whole_suite_leads_the_report_when_no_task_can_be_named():
    history([{f"t{number}": letter * 3 for number in range(8)} for letter in "PF"])
    assert passgrid("history").stdout.startswith("nightly: the pass rate fell")


def test_a_series_is_of_one_condition():
    big, small = {"conditions": ["big"]}, {"conditions": ["small"]}
    history(
        [(BEFORE, big), (AFTER, small), (BEFORE, {"conditions": ["small", "big"]})] * 2
        + [(BEFORE, big)] * 3
    )
    found = report_of("history")
    assert len(found["campaigns"]) == 7 and not found["changes"]
    assert "2 campaigns without the condition big" in found["warnings"][0]


def test_a_folder_leaves_out_reports_and_other_names():
    paths = history([*STORY, (BEFORE, {"name": "other"})], folder="ci")
    passgrid("report", paths[0], "--format", "csv", "-o", "ci/report.csv")
    found = report_of("history", "ci")
    assert len(found["campaigns"]) == 7 and statuses(found)["late-1"] == "broke"
    assert all(words in " ".join(found["warnings"]) for words in ("report.csv", "named other"))


def test_short_and_partial_campaigns_and_outages_fake_nothing():
    cut_short = {"solid": "P", "shaky": "-", "hard": "", "late-1": "", "late-2": ""}
    one_round = {task: row[0] for task, row in BEFORE.items()}
    outage = dict.fromkeys(BEFORE, "EEEEE")
    only_one = {"hard": "FFFFF"}, {"suite_size": 5}
    history([BEFORE, (cut_short, {"stop": "user"}), only_one, one_round, outage, BEFORE, only_one])
    found = report_of("history")
    assert found["shared_tasks"] == 5 and found["k"] == 5 and not found["changes"]
    assert rates(found) == pytest.approx([0.72, None, None, 0.8, None, 0.72, None])
    assert not any(task["retired"] for task in found["tasks"])


def test_a_quarantined_task_is_off_the_trend_and_is_seen_to_become_steady():
    flaky = {"a": "PPPPP", "b": "PPPPP", "c": "PFPFF"}
    steady = flaky | {"c": "PPPPP"}, {"quarantined": ["c"]}
    history([flaky, steady, steady])
    assert rates(report_of("history")) == [1, 1, 1]
    assert "become steady" not in passgrid("history").stdout
    history([flaky, steady, steady, steady])
    assert "c has become steady, with 15 passes in a row" in passgrid("history").stdout


def test_a_folder_with_copies_and_damage():
    paths = history(STORY, folder="ci/runs")
    Path("ci/copy.jsonl.gz").write_bytes(gzip.compress(paths[0].read_bytes()))
    paths[1].write_bytes(paths[1].read_bytes()[:200])
    paths[2].write_bytes(b"\0" * 500 + paths[2].read_bytes()[500:])
    write("ci/package.json", '{"name": "x"}')
    found = report_of("history", "ci")
    assert [each["id"][-1] for each in found["campaigns"]] == list("03456")
    assert all(path.name in " ".join(found["warnings"]) for path in paths[1:3])
    assert statuses(found)["late-1"] == "broke"


def test_the_index_is_only_a_cache():
    paths = history(STORY)
    first = report_of("history")
    (index,) = platformdirs.user_cache_path("passgrid").glob("history-*")
    assert report_of("history") == first
    index.write_bytes(index.read_bytes().replace(b"\x04\x04", b"\x03\x03"))
    assert report_of("history") == first
    shutil.rmtree(index.parent)
    assert report_of("history") == first
    passgrid("note", paths[0], "--task", "solid", "--attempt", 1, "--verdict", "fail")
    assert tasks_of(report_of("history"))["solid"]["runs"][0] == "FPPPP"


def junit(path, day, outcomes):
    cases = "".join(
        f'<testcase name="{name}">{"" if passed else "<failure/>"}</testcase>'
        for name, passed in outcomes.items()
    )
    write(path, f'<testsuite timestamp="2026-03-{day:02}T01:00:00">{cases}</testsuite>')


def test_other_tools_results_are_ordered_by_their_dates_and_shards_are_joined():
    for day in range(1, 17):
        folder = f"nightly/build-{day * 7 % 17}"
        junit(f"{folder}/one.xml", day, {"a": day <= 8})
        junit(f"{folder}/two.xml", day, {"b": True})
    found = report_of("history", "nightly")
    assert rates(found) == [1] * 8 + [0.5] * 8
    assert (tasks_of(found)["a"]["status"], tasks_of(found)["a"]["since"]) == ("broke", "build-12")


def test_inspect_logs_of_two_evals_keep_their_samples_apart_and_a_retry_counts_once():
    def log(name, day, value, run):
        spec = {
            "task": name,
            "task_id": f"{name}{day}",
            "model": "m",
            "revision": {"commit": f"c{day}"},
        }
        spec["created"] = f"2026-03-0{day}T01:0{run}:00+00:00"
        samples = [{"id": 1, "epoch": 1, "scores": {"match": {"value": value}}}]
        data = {"version": 2, "status": "success", "eval": spec, "samples": samples}
        write(f"logs/{name}-{day}-{run}.json", json.dumps(data))

    for day in (1, 2, 3):
        log("easy", day, "C", 1)
        log("hard", day, "I", 2)
    log("hard", 3, "C", 3)
    found = report_of("history", "logs")
    assert [each["commit"] for each in found["campaigns"]] == ["c1", "c2", "c3"]
    runs = {task["id"]: task["runs"] for task in found["tasks"]}
    assert runs == {"easy/1": ["P", "P", "P"], "hard/1": ["F", "F", "P"]}


@pytest.mark.parametrize("column", ["date", "commit"])
def test_one_table_holds_many_campaigns(column):
    rows = [
        f"{task},{attempt},{day < 3 or task == 'b'},2026-03-0{day + 1}\n"
        for day in range(6)
        for task in "ab"
        for attempt in (1, 2, 3)
    ]
    write("runs.csv", f"task,attempt,passed,{column}\n" + "".join(rows))
    found = tasks_of(report_of("history", "runs.csv"))
    assert found["a"]["runs"] == ["PPP"] * 3 + ["FFF"] * 3 and found["a"]["since"] == "2026-03-04"


@pytest.mark.parametrize("date", ["03/04/2026", "46092"])
def test_a_table_whose_dates_are_unclear_is_refused(date):
    write("runs.csv", f"task,passed,date\na,true,{date}\na,false,{date}\n")
    assert f"line 2: '{date}' is no ISO 8601" in passgrid("history", "runs.csv", code=2).stderr


def test_results_without_times_keep_their_order_and_say_so():
    for number in (2, 10):
        write(f"runs/{number}.csv", f"task,passed\na,{number == 2}\n")
    found = report_of("history", "runs")
    assert found["tasks"][0]["runs"] == ["P", "F"] and "state no time" in found["warnings"][0]


def test_names_are_kept_apart_and_an_unknown_one_is_refused():
    history([(BEFORE, {"name": "支持"}), (AFTER, {"name": "退款"}), (AFTER, {"name": "支持"})])
    assert [each["id"][-1] for each in report_of("history", "支持")["campaigns"]] == ["0", "2"]
    assert "no file or recording 'nope'" in passgrid("history", "nope", code=2).stderr
    Path("empty").mkdir()
    assert "no campaign in empty" in passgrid("history", "empty", code=2).stderr


def test_the_demo_ends_the_bundled_history_and_a_real_namesake_does_not():
    bundled = report_of("history")
    assert bundled["simulated"] and [each["status"] for each in bundled["changes"]] == [
        "broke",
        "fixed",
    ]
    demo = report_of("demo", "--fast", "-n", 1)
    found = report_of("history")
    assert found["campaigns"][-1]["path"] == demo["recording"] and found["shared_tasks"] == 120
    assert len(found["campaigns"]) == len(bundled["campaigns"]) + 1 and not found["warnings"]
    history([BEFORE], name="support-desk", created="2999-01-01T00:00:00+00:00")
    assert len(report_of("history")["campaigns"]) == 1


def test_the_screen_opens_a_campaign_compares_two_and_comes_back():
    history(STORY)
    with Terminal("history") as terminal:
        terminal.expect("Broke at 4c0ffee Change 4")
        terminal.send("j\r")
        terminal.expect("late-2 #1")
        terminal.send("q")
        terminal.expect("late-2 ✗✗✗✗✗ · broke at 4c0ffee")
        terminal.send("c")
        terminal.expect("lacks one of the commits")
        terminal.send("\r")
        terminal.expect("5 tasks × 5 rounds paired")
        terminal.expect("by change")
        terminal.send("q")
        terminal.expect("Broke at 4c0ffee Change 4")
        terminal.send("q")
        assert terminal.exit_code() == 0 and "2 tasks broke" in terminal.after_the_screen


def test_a_live_campaign_is_the_last_column_and_fills_in():
    write_tasks(2)
    flags = "run", "--tasks", "tasks.csv", "-n", 2, "--", "sh", "-c"
    passgrid(*flags, "echo ok")
    gate = Path("go").absolute()
    with Terminal("history") as terminal:
        terminal.expect("Steady")
        live = start(*flags, f"until [ -e {gate} ]; do sleep 0.05; done; echo no")
        terminal.expect("live")
        gate.touch()
        wait_until(lambda: re.search(r"t1 +100% +0%", terminal.text()))
        assert live.wait() == 0
