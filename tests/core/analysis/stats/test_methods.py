"""The planned interval, and what each gate may and may not conclude."""

import shutil

import numpy as np
import pytest

import passgrid as library
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.stats.figures import Tracker
from passgrid.core.analysis.stats.forecast import forecast
from passgrid.core.input.settings.schema import Condition, Settings
from passgrid.core.records.events import RoundPlanned, StopRule
from passgrid.core.records.state import State

from support import events_in, passgrid, public_data, report_of, write, write_tasks
from support.recordings import campaign, record
from support.simulation import Simulation, population

STEADY = {
    f"t{n}": "PPPPPPPPPP" if n % 3 else "PFPPFPPPFP"[n % 10 :] + "PFPPFPPPFP"[: n % 10]
    for n in range(30)
}
BY_SEED = ["--", "sh", "-c", "[ $((PASSGRID_SEED % 3)) = 0 ] && echo no || echo ok"]


def table(name, rows):
    lines = [
        f"{task},{n},{letter == 'P'}"
        for task, row in rows.items()
        for n, letter in enumerate(row, 1)
    ]
    return write(name, "task,attempt,passed\n" + "\n".join(lines))


@pytest.mark.parametrize(
    ("source", "bounds"),
    [
        ("terminal-bench-2/capy.csv", (0.8058, 0.8554)),
        ("tau-bench/gpt-4o-airline.json", (0.3602, 0.4827)),
    ],
)
def test_the_planned_interval_has_the_designs_values_on_public_results(source, bounds):
    report = report_of("report", public_data(source), "--interval", "planned")
    assert (report["pass_rate"]["low"], report["pass_rate"]["high"]) == pytest.approx(
        bounds, abs=1e-4
    )
    assert "fixed before the run" in " ".join(report["warnings"])


def test_summarize_plans_for_a_precision_unless_told_otherwise():
    outcomes = np.random.default_rng(1).random((50, 40)) < population(50, 1)[:, None]
    planned = library.summarize(outcomes, "3%")
    proven = library.summarize(outcomes, "3%", interval="proven").to_dict()
    assert planned.to_dict()["rounds"] <= 0.7 * proven["rounds"] and ", planned" in str(planned)
    assert library.summarize(outcomes).to_dict()["interval"] == proven["interval"] == "proven"
    assert library.summarize(outcomes[:1], "20%").to_dict()["interval"] == "proven"


def test_the_method_is_recorded_and_a_resume_keeps_it_and_what_was_shown():
    write_tasks(20)
    first = report_of(
        "run", "--tasks", "tasks.csv", "--precision", "15%", "--record", "r.jsonl", *BY_SEED
    )
    later = report_of("resume", "r.jsonl", "-n", first["rounds"] + 1)
    assert events_in("r.jsonl")[0]["method"] == first["interval"] == later["interval"] == "planned"
    assert (
        first["stop_reason"] == "precision"
        and later["pass_rate"]["low"] >= first["pass_rate"]["low"]
    )
    alone = report_of("run", "--interval", "planned", "-n", 2, "--", "true")
    assert alone["interval"] == "proven" and "more than one task" in alone["warnings"][0]


@pytest.mark.parametrize("rule", [{"precision": 0.03}, {"min_rate": 0.55}], ids=str)
def test_the_forecast_follows_the_method(rule):
    errors = []
    for seed in range(8):
        run = Simulation(population(50, 0), Settings(attempts=1000, jobs=8, **rule), seed).run()
        state = State(run.state.header)
        for event in run.events:
            if isinstance(event, RoundPlanned) and event.attempt == 4:
                break
            state.apply(event)
        errors.append(forecast(Tracker(state)).rounds / run.state.prefix(0).rounds)
    assert np.median(errors) == pytest.approx(1, abs=0.25)


def test_a_gate_costs_the_same_whatever_the_cap_and_agrees_with_the_interval():
    rates = population(50, 2)
    threshold = float(rates.mean()) - 0.08
    states = [
        Simulation(rates, Settings(attempts=cap, jobs=8, min_rate=threshold)).run().state
        for cap in (30, 1000)
    ]
    assert states[0].settled == states[1].settled <= 50 * 10
    findings = Findings(states[1])
    assert findings.gates[0].verdict == "pass" and findings.first.figures.interval.low >= threshold


@pytest.mark.parametrize("gate", [("--fail-if-worse",), ("--require-within", "30%")], ids=str)
def test_one_broken_task_fails_a_comparison_and_too_few_rounds_are_owned_up_to(gate):
    a = table("a.csv", STEADY | {"refund": "P" * 10})
    b = table("b.csv", STEADY | {"refund": "F" * 10, "brand-new": "F" * 10})
    found = report_of("compare", a, b, *gate, code=1)
    assert found["gates"][0]["tasks"] == ["refund"] and "brand-new" in " ".join(found["warnings"])
    short = table(
        "short.csv", {task: row[:4] for task, row in (STEADY | {"refund": "FFFF"}).items()}
    )
    reason = report_of("compare", a, short, *gate)["gates"][0]["reason"]
    assert "cannot be caught in 4 rounds" in reason and "refund (10/10 to 0/4)" in reason


def test_a_wide_margin_does_not_stop_a_campaign_before_a_broken_task_is_caught():
    conditions = {"a": Condition(), "b": Condition()}
    settings = Settings(attempts=30, jobs=8, conditions=conditions, require_within=0.3)
    state = Simulation(np.ones(50), settings, changed={("b", 7): 0}).run().state
    assert Findings(state).gates[0].tasks == ("7",)


def test_all_of_k_passes_only_what_it_shows_and_says_what_it_needs():
    clean = table("clean.csv", {f"t{n}": "P" * 20 for n in range(20)})
    passgrid("report", clean, "--min-pass-all", "2:90%")
    reason = report_of("report", clean, "--min-pass-all", "2:98.6%", code=3)["gates"][0]["reason"]
    needed = int(reason.split("-n ")[1].split()[0])
    enough = table("more.csv", {f"t{n}": "P" * needed for n in range(20)})
    passgrid("report", enough, "--min-pass-all", "2:98.6%")


@pytest.mark.parametrize("stop", ["budget", "user", None])
def test_a_campaign_cut_short_passes_no_gate_for_want_of_evidence(stop):
    rows = {f"t{n}": "PPPP" for n in range(40)}
    cut = record(campaign(rows, StopRule(30), stop=stop, method="proven"), "cut.jsonl")
    whole = record(campaign(rows, method="proven"), "whole.jsonl")
    for gate in (
        ("--min-task-rate", "90%"),
        ("--min-pass-all", "2:50%"),
        ("--within-bounds", "--forbid", "x"),
    ):
        passgrid("report", whole, *gate)
        passgrid("report", cut, *gate, code=3)
    passgrid("report", cut, "--min-rate", "50%")  # That one is shown.
    passgrid("compare", whole, cut, "--fail-if-worse", code=3)
    write_tasks(3)
    against = "--tasks", "tasks.csv", "--baseline", cut, "--fail-if-worse"
    assert "cut short" in passgrid("run", *against, "--", "true", code=2).stderr


def test_a_recording_that_names_no_method_is_judged_like_any_other():
    rule = StopRule(20, min_pass_all=(2, 0.986))
    old = record(campaign({f"t{n}": "P" * 20 for n in range(20)}, rule))
    assert report_of("report", old, code=3)["gates"][0]["verdict"] == "undecided"


def test_picked_tasks_are_never_compared_with_what_picked_them():
    write_tasks(30)
    first = table("first.csv", STEADY)
    run = "run", "--tasks", "tasks.csv", "-n", 2, "--flaky-in", first
    shutil.copy(first, "copy.csv")
    assert "flaky-in" in passgrid(*run, "--baseline", "copy.csv", *BY_SEED, code=2).stderr
    passgrid(*run, "--record", "picked.jsonl", *BY_SEED)
    found = report_of("compare", "picked.jsonl", first, "--fail-if-worse", code=3)
    assert found["verdict"] == "undecided" and "flaky-in" in found["gates"][0]["reason"]
    passgrid(*run, "--baseline", "picked.jsonl", *BY_SEED)


def half_width(rows):
    rate = library.load(table("runs.csv", rows)).to_dict()["pass_rate"]
    return (rate["high"] - rate["low"]) / 2


def test_short_rows_cost_little_unless_they_look_chosen_by_outcome():
    chance = np.random.default_rng(0)
    rows = {
        f"t{n}": "".join("P" if chance.random() < rate else "F" for _ in range(10))
        for n, rate in enumerate(population(50, 0))
    }
    shortened = {task: row[:5] if int(task[1:]) >= 45 else row for task, row in rows.items()}
    assert half_width(shortened) <= 1.25 * half_width(rows)
    until_a_failure = {task: row[: row.find("F") + 1] or row for task, row in rows.items()}
    warnings = library.load(table("runs.csv", until_a_failure)).to_dict()["warnings"]
    assert "unequal attempts" not in " ".join(warnings)
