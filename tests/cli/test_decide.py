import re
from pathlib import Path

import anyio
import pytest

import passgrid as api
from passgrid import PassgridError
from passgrid.core.records.events import Outcome, StopRule, Task, TrialFinished

from support import events_in, outcomes, passgrid, public_data, report_of, write, write_tasks
from support.recordings import campaign, record
from support.terminal import Terminal

STEADY = {f"t{n}": "P" * 10 if n % 4 else "PF" * 5 if n % 8 else "FP" * 5 for n in range(1, 41)}
BROKEN = STEADY | {f"t{n}": "F" * 10 for n in (1, 2, 3, 5, 6)}


def of_written_tasks(rows):
    """A campaign of the very tasks that `write_tasks` writes."""
    return campaign(rows, tasks=[Task(name, f"input {name[1:]}", "ok") for name in rows])


def pair(b, a=STEADY):
    return record(campaign(a, fingerprint={"git commit": "aaa"}), "a.jsonl"), record(
        campaign(b, fingerprint={"git commit": "bbb"}), "b.jsonl"
    )


def test_two_public_runs_are_undecided():
    found = report_of(
        "compare", *(public_data(f"two-runs/run{n}.csv") for n in (1, 2)), "--fail-if-worse"
    )
    assert (found["verdict"], len(found["regressed"]), len(found["improved"])) == (
        "undecided",
        21,
        32,
    )
    assert found["more_rounds"] >= 1 and not found["beyond_chance"]


def test_a_regression_with_its_tasks_and_what_differs():
    sources = pair(BROKEN | {"t4": "PPPFPFPFPF", "new": "P" * 10})
    found = report_of("compare", *sources, "--fail-if-worse", code=1)
    assert (found["verdict"], found["difference"]["value"]) == ("worse", pytest.approx(-4.9 / 40))
    assert found["regressed"] == found["beyond_chance"] == ["t1", "t2", "t3", "t5", "t6"]
    assert (found["improved"], found["unmatched"], found["harness_changes"]) == (
        ["t4"],
        ["new"],
        [
            "git commit: aaa → bbb",
            "tracked files: not compared; only a checkout that has both commits can tell",
        ],
    )
    assert (found["pass_all"], found["cost"]["b"]) == ({"a": 0.75, "b": 0.625}, pytest.approx(0.01))
    assert "10/10 → 0/10" in passgrid("compare", *sources, "--format", "markdown").stdout
    assert "B is better than A" in passgrid("compare", *sources[::-1], "--fail-if-worse").stdout


@pytest.mark.parametrize(
    ("b", "flag", "code"),
    [
        (STEADY, "--require-within=5%", 0),
        (STEADY, "--require-within=0.5%", 3),
        (BROKEN, "--require-within=2%", 1),
        (dict.fromkeys(STEADY, "E" * 10), "--fail-if-worse", 3),
        ({"t1": "P" * 10}, "--fail-if-worse", 3),
    ],
)
def test_comparison_gates(b, flag, code):
    assert "Gate" in passgrid("compare", *pair(b), flag, code=code).stdout


def test_the_screen_shows_both_grids():
    with Terminal("compare", *pair(BROKEN), "--fail-if-worse") as terminal:
        terminal.expect("✓✓ 10/10  ✗✗✗✗✗✗✗✗✗✗  0/10 -100 *")
        terminal.send("/is:changed\r")
        terminal.expect("5 of 40 tasks")
        terminal.expect("q quit")
        terminal.send("q")
        assert terminal.exit_code() == 1 and "B is worse than A" in terminal.after_the_screen


def test_conditions_on_the_live_screen():
    write_tasks(30)
    write(
        "passgrid.toml",
        'tasks = "tasks.csv"\nuntil_decided = true\n[conditions.old]\nagent.command = ["echo", "ok"]\n[conditions.new]\nagent.command = ["echo", "no"]\n',
    )
    with Terminal("run") as terminal:
        terminal.expect("DONE")
        terminal.expect("old is best")
        assert re.search(r"A 100\.0% → B 0\.0% +-100\.0 .* worse", terminal.text())
        terminal.send("q")
        assert terminal.exit_code() == 0 and "saved 420 trials" in terminal.after_the_screen


def test_a_condition_can_reword_the_task():
    conditions = {"plain": {}, "polite": {"agent": {"prompt": "Please: {input}"}}}
    report = api.run(["cat"], [("go", "Please: go")], 2, conditions=conditions).to_dict()
    assert [each["pass_rate"]["value"] for each in report["conditions"]] == [0, 1]


def test_a_baseline_applies_live_and_up_to_its_rounds():
    write_tasks(40)
    record(of_written_tasks(dict.fromkeys(STEADY, "P" * 6)), "base.jsonl")
    flags = ["--tasks", "tasks.csv", "--baseline", "base.jsonl", "--fail-if-worse", "--"]
    same = report_of("run", *flags, "echo", "ok")
    assert (same["rounds"], same["stop_reason"], same["comparisons"][0]["verdict"]) == (
        1,
        "gate",
        "undecided",
    )
    assert report_of("run", "--min-attempts", 6, *flags, "echo", "ok")["stop_reason"] == "attempts"
    worse = report_of("run", *flags, "echo", "no", code=1)
    assert (worse["rounds"], worse["stop_reason"], worse["saved"]["trials"]) == (3, "gate", 120)
    Path("base.jsonl").unlink()
    assert report_of("report", code=1)["comparisons"] == worse["comparisons"]


@pytest.mark.parametrize(("line", "rounds"), [("attempts = 10", 10), ("", 12)])
def test_a_longer_baseline_never_raises_the_attempts_that_were_asked_for(line, rounds):
    write_tasks(1)
    record(of_written_tasks({"t1": "P" * 12}), "base.jsonl")
    write("c.toml", f'tasks = "tasks.csv"\nbaseline = "base.jsonl"\n{line}\n')
    assert report_of("run", "c.toml", "--", "echo", "ok")["rounds"] == rounds


def paying(cost):
    async def agent(input, trial):
        await anyio.sleep(0.005)
        trial.step(
            model="m-2026-01-01", input_tokens=900, cached_tokens=400, output_tokens=100, cost=cost
        )
        return True

    return agent


@pytest.mark.parametrize(
    ("settings", "cost"),
    [
        ({"max_cost": "$1.05"}, 0.1),
        ({"max_tokens": "10.5k"}, None),
        ({"max_cost": 1, "prices": {"m": {"input": 100, "cached": 25, "output": 400}}}, None),
    ],
)
def test_a_budget_counts_the_trials_in_flight(settings, cost):
    report = api.run(paying(cost), range(20), jobs=16, **settings).to_dict()
    assert (report["stop_reason"], report["trials"]["passed"], report["tokens"]) == (
        "budget",
        10,
        10_000,
    )
    assert report["cost"] == (None if "max_tokens" in settings else pytest.approx(1))


def test_a_budget_that_is_just_enough_is_a_normal_end():
    assert api.run(paying(0.1), range(5), 2, max_cost=1).to_dict()["stop_reason"] == "attempts"


def test_a_cap_that_cannot_be_enforced_is_refused():
    with pytest.raises(PassgridError, match="has no price"):
        api.run({"model": "m", "base_url": "http://127.0.0.1:1"}, [("q", "a")], max_cost=1)
    report = api.run(paying(None), range(20), max_cost=1).to_dict()
    assert (report["trials"]["passed"], report["cost"]) == (1, None)
    assert "cost unknown" in str(api.load("latest"))
    assert "cannot be enforced" in report["stop_message"]


def test_budgets_end_with_exit_4_and_resume():
    spend = ["sh", "-c", 'echo \'{"cost": 1}\' > "$PASSGRID_STEPS"']
    assert outcomes(report_of("run", "-n", 5, "--max-cost", 2, "--", *spend, code=4)) == {"1": "PP"}
    assert outcomes(report_of("resume", code=4)) == {"1": "PP"}
    assert outcomes(report_of("resume", "--max-cost", 9)) == {"1": "PPPPP"}
    report = report_of(
        "run", "-n", 2, "--max-time", 0.5, "--", "sh", "-c", "[ -e go ] || sleep 60", code=4
    )
    assert (report["stop_reason"], report["trials"]["unfinished"]) == ("budget", 1)
    write("go", "")
    assert outcomes(report_of("resume", "--max-time", "1h")) == {"1": "PP"}


def test_flaky_in_reruns_only_those_and_warns_against_comparing():
    write_tasks(12)
    record(of_written_tasks(STEADY), "before.jsonl")
    report = report_of(
        "run", "--tasks", "tasks.csv", "-n", 1, "--flaky-in", "before.jsonl", "--", "echo", "ok"
    )
    assert list(outcomes(report)) == ["t4", "t8", "t12"]
    assert len(events_in(report_of("resume", "-n", 2)["recording"], "result")) == 6
    assert any(
        "Do not compare" in text
        for text in report_of("compare", "before.jsonl", "latest")["warnings"]
    )


def test_plan_from_a_number_of_tasks_or_a_pilot():
    (typical,) = report_of(
        "plan", "--tasks", 50, "--precision", "3%", "--trial-cost", 0.5, "--trial-time", 8
    )["plans"]
    assert 10 <= typical["rounds"] <= 14
    assert (typical["cost"], typical["seconds"]) == (
        25 * typical["rounds"],
        pytest.approx(typical["trials"], abs=8),
    )
    text = passgrid(
        "plan", record(campaign(STEADY)), "--min-rate", "80%", "--difference", "5%"
    ).stdout
    assert "Gate at 80%" in text and "Gap of 5 points" in text and "$" in text
    assert "nothing to plan from" in passgrid("plan", code=2).stderr


def test_plan_counts_the_tasks_that_a_run_would_make_of_a_file():
    write(
        "promptfooconfig.yaml",
        "prompts: ['Say {{text}} in {{language}}']\n"
        "tests:\n"
        "  - vars: {language: [French, German, Spanish], text: [hello, bye]}\n",
    )
    assert report_of("plan", "--tasks", "promptfooconfig.yaml")["tasks"] == 6


def test_reruns_do_not_change_the_time_of_a_trial_in_a_comparison():
    outcomes = {"a": "PP", "b": "FF"}
    after = list(campaign(outcomes, StopRule(2, suspect_attempts=4), stop=None, id="after"))
    after += [TrialFinished("b", attempt, "default", Outcome.FAIL, 60.0) for attempt in (3, 4)]
    sides = record(campaign(outcomes), "a.jsonl"), record(after, "b.jsonl")
    assert report_of("compare", *sides)["seconds"] == {"a": 0.5, "b": 0.5}
