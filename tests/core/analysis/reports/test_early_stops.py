"""What every format says of a race, of a gate with reruns, and of a suite that mostly never ran."""

import csv
import io
from xml.etree import ElementTree

import pytest

import passgrid as api
from passgrid.core.analysis.recording import library
from passgrid.core.records.events import ConditionDropped, StopRule

from support import early_stops, passgrid, report_of
from support.recordings import campaign, header, record, trial

WON = {"weak": (11, 0.001, 1), "cheap": (6, 0.002, 2), "strong": (0, 0.05, 3)}


def printed(path, form="text", *flags, code=0):
    return passgrid("report", path, "--format", form, *flags, code=code).stdout


def words(text):
    return " ".join(text.split())


def properties(suite):
    return {each.get("name"): each.get("value") for each in suite.iter("property")}


def test_a_race_is_reported_by_its_winner_and_json_keeps_the_first_on_top():
    path = record(early_stops.race(WON, stop="race"))
    text = words(printed(path))
    assert text.startswith("sample: strong wins, with 100.0% passed")
    assert text.endswith(
        "strong (100.0%, $0.0500 a pass) is best. "
        "For less money, the next best is cheap (50.0%, $0.0040 a pass)."
    )
    assert text.count("leans low") == 1 and " against " not in text
    data = report_of("report", path)
    assert (data["best"], data["pass_rate"]["value"]) == ("strong", pytest.approx(1 / 12))
    rows = [(each["rank"], each["dropped_after"], each["efficient"]) for each in data["conditions"]]
    assert rows == [(3, 1, True), (2, 2, True), (1, None, True)]
    assert repr(api.load(path)).startswith("<Report 'strong' leads with 100.0%")


def test_one_dropped_condition_can_be_reported_alone():
    path = record(early_stops.race(WON, stop="race"))
    assert "It was dropped after 1 round, so its rate leans low." in printed(f"{path}#weak")
    assert "damaged" not in printed(f"{path}#weak") + printed(f"{path}#strong")
    assert "Gate FAILED" in printed(f"{path}#weak", "text", "--min-rate=90%", code=1)


def test_the_list_gives_a_race_its_leaders_rate():
    (folder := library.folder()).mkdir(parents=True, exist_ok=True)
    record(early_stops.race(WON, stop="race"), folder / "race.jsonl")
    (entry,) = [entry for entry in report_of("list") if not entry["bundled"]]
    assert (entry["leader"], entry["best"], entry["rate"]) == ("strong", "strong", 1)
    assert "race won" in passgrid("list").stdout


@pytest.mark.parametrize("columns", [60, 80, 120])
def test_ten_long_names_are_whole_and_fit(columns, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(columns))
    racers = {f"provider/model-{n}-2025-01-01-instruct": (n, 0.01, 3 - n // 5) for n in range(10)}
    table = printed(record(early_stops.race(racers))).split("\n\n")[1]
    assert all(name in table for name in racers)
    assert max(map(len, table.splitlines())) <= columns


def test_a_condition_that_gave_only_errors_is_warned_of_and_is_not_level():
    events = [header(["a", "b"], StopRule(2), ["good", "down", "unwanted"])]
    for attempt in (1, 2):
        for task in "ab":
            for name, letter in (("good", "P"), ("down", "E"), ("unwanted", "P")):
                events += trial((task, attempt, name), letter, attempt)
    text = words(printed(record([*events, ConditionDropped("unwanted", 2, by_hand=True)])))
    assert "In down: No counted trial reached a verdict" in text
    assert "4 trials without a verdict in down" in text and "Dropped by hand: unwanted." in text
    assert text.endswith("good (100.0%, $0.0100 a pass) leads, but is not shown to be best.")


def test_junit_gives_a_dropped_condition_its_own_rounds():
    tiny = ElementTree.fromstring(printed(record(early_stops.race()), "junit"))[0]
    assert properties(tiny)["dropped_after"] == "1"
    assert tiny.find("testcase").get("name") == "task-0[1-1]"


def test_exports_tell_reruns_apart_and_have_the_baseline():
    path = record(early_stops.gate_with_a_broken_task())
    suite = ElementTree.fromstring(printed(path, "junit", code=1))[0]
    assert (suite.get("tests"), suite.get("failures")) == ("8", "3")
    expected = {"pass_rate": "0.625", "baseline_pass_rate": "0.9375", "reruns": "21"}
    assert properties(suite).items() >= expected.items()
    assert properties(suite)["fallen.refund"] == "10/10 to 0/20: got wrong"
    rows = list(csv.DictReader(io.StringIO(printed(path, "csv", code=1))))
    assert [row["outcome"] for row in rows].count("pass") / len(rows) == 0.625
    assert [row["baseline_rate"] for row in rows if row["task"] == "flaky"] == ["0.5"]
    baseline = report_of("report", path, code=1)["baseline"]
    assert baseline["pass_rate"] == 0.9375
    assert [(task["id"], task["status"]) for task in baseline["fallen"]] == [
        ("refund", "broke"),
        ("unlucky", "within chance"),
        ("flaky", "within chance"),
    ]


def test_an_early_pass_claims_no_more_than_it_knows():
    baseline = {f"task-{n}": "P" * 10 if n % 3 else "PF" * 5 for n in range(30)}
    text = words(printed(record(early_stops.gate(dict.fromkeys(baseline, "P"), baseline))))
    assert "against 83.3% in the baseline" in text and "leans slightly high" in text
    assert "saved 270 trials" in text and "there is no pass^k" in text
    assert "no worse" not in text and "would settle it" not in text


def test_no_format_lists_the_tasks_that_never_ran():
    path = record(early_stops.part_of_a_suite())
    for form in ("text", "markdown", "html", "json", "junit", "csv"):
        text = printed(path, form)
        assert "task-0" in text and "task-600" not in text
        assert "No failure in" not in text and "Never passed" not in text


def test_the_last_screen_of_a_long_report_has_the_rate_and_the_next_step():
    path = record(campaign({f"task-{n}": ["PFP", "FFF", "PPP"][n % 3] for n in range(300)}))
    last_lines = printed(path).splitlines()[-4:]
    assert last_lines[0].startswith("Explain:") and last_lines[3].startswith("In short, 55.6% ")


def test_plain_lines_follow_the_leader_and_name_drops_and_reruns():
    def lines(events):
        done = passgrid("replay", record(events), "--display", "plain")
        return words(done.stderr)

    race = lines(early_stops.race(WON, stop="race"))
    assert "dropped weak at 8.3% after 1 round, beaten by strong" in race
    assert "3 of 3 rounds · strong leads at 100.0%" in race
    gate = lines(early_stops.gate_with_a_broken_task())
    assert gate.count("rerun refund is suspect; the baseline had 10/10") == 1
    assert "flip " not in gate


def test_a_dry_run_says_how_the_size_may_change():
    def dry_run(tasks, *flags):
        with open("tasks.txt", "w") as file:
            file.writelines(f"{number}\n" for number in range(tasks))
        return passgrid("run", "--tasks", "tasks.txt", *flags, "--", "true").stdout

    assert "to try 1,269 of the tasks, once" in dry_run(5000, "--precision=3%", "--dry-run")
    dry_run(3, "-n", 2, "--record", "base.jsonl")
    gated = dry_run(3, "--baseline", "base.jsonl", "--fail-if-worse", "--dry-run")
    assert "is rerun, up to 4 attempts, which may add trials." in gated
