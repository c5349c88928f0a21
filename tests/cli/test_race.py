"""Choosing among conditions, and gating against a baseline, through the command."""

import pytest

from support import events_in, outcomes, passgrid, report_of, write, write_tasks

CAMPAIGN = """
tasks = "tasks.csv"
[agent]
command = ["sh", "-c", 'echo "{\\"cost\\": $PRICE}" >> $PASSGRID_STEPS; echo $SAYS']
[conditions.cheap]
agent.env = {SAYS = "no", PRICE = "0.01"}
[conditions.dear]
agent.env = {SAYS = "ok", PRICE = "0.25"}
"""


def rounds_of(report):
    return {each["name"]: each["rounds"] for each in report["conditions"]}


def test_a_race_gives_each_conditions_cost_and_a_dropped_one_can_be_resumed():
    write_tasks(12)
    write("passgrid.toml", CAMPAIGN)
    report = report_of("run", "--race", "-j", 1, "--record", "r.jsonl")
    cheap, dear = report["conditions"]
    assert (report["best"], report["stop_reason"]) == ("dear", "race")
    assert (cheap["dropped_after"], cheap["cost"], cheap["cost_per_pass"]) == (
        1,
        pytest.approx(0.12),
        None,
    )
    assert (dear["dropped_after"], dear["cost_per_pass"]) == (None, pytest.approx(0.25))
    assert 0 < dear["median_seconds"] <= dear["p90_seconds"]
    assert rounds_of(report_of("resume", "r.jsonl")) == {"cheap": 1, "dear": 1}
    assert rounds_of(report_of("resume", "r.jsonl", "-n", 2)) == {"cheap": 1, "dear": 2}
    revived = report_of("resume", "r.jsonl", "-n", 3, "--condition", "cheap")
    assert (
        rounds_of(revived) == {"cheap": 3, "dear": 2}
        and revived["conditions"][0]["dropped_after"] is None
    )


def test_a_loser_can_be_read_and_resumed_and_still_holds_no_gate():
    write_tasks(30)
    write("passgrid.toml", CAMPAIGN.replace("conditions.cheap", 'conditions."cheap#2"'))
    passgrid("run", "--race", "--min-rate", "50%", "--record", "r.jsonl")
    loser = report_of("report", "r.jsonl#cheap#2", code=1)
    assert loser["pass_rate"]["value"] == 0 and "damaged" not in " ".join(loser["warnings"])
    assert report_of("resume", "r.jsonl", "--condition", "cheap#2", "-n", 4)["best"] == "dear"


def test_run_takes_only_the_conditions_that_are_named():
    write_tasks(2)
    write("passgrid.toml", CAMPAIGN)
    report = report_of("run", "--condition", "dear", "-n", 1, "--record", "r.jsonl")
    assert report["pass_rate"]["value"] == 1 and events_in("r.jsonl")[0]["conditions"] == ["dear"]
    assert report_of("resume", "r.jsonl", "-n", 2)["trials"]["passed"] == 4


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run --python a:b --python a:c", "--python is given twice"),
        ("run --model a --model a", "a model is named twice"),
        ("run --race -- true", "a race needs two conditions"),
        ("run --race --fail-if-worse", "has no reference"),
        ("run --condition deer", "The conditions are cheap, dear"),
        ("run passgrid.toml --model a --model b", "several models cannot go with conditions"),
    ],
)
def test_what_cannot_be_meant_is_refused(arguments, words):
    write_tasks(2)
    write("passgrid.toml", CAMPAIGN)
    assert words in " ".join(passgrid(*arguments.split(), code=2).stderr.split())


def test_the_gate_its_report_and_compare_agree_and_an_early_pass_is_no_baseline():
    write_tasks(20)
    run = "run", "--tasks", "tasks.csv"
    agent = "--", "sh", "-c", '[ -e broken -a "$PASSGRID_TASK" = t3 ] || echo ok'
    passgrid(*run, "-n", 5, "--record", "base.jsonl", *agent)
    gate = *run, "--baseline", "base.jsonl", "--fail-if-worse", "--record"
    assert report_of(*gate, "same.jsonl", *agent)["trials"]["passed"] == 20
    assert "is no baseline" in passgrid(*run, "--baseline", "same.jsonl", *agent, code=2).stderr
    assert report_of("resume", "same.jsonl", "-n", 5)["rounds"] == 5
    passgrid(*run, "--baseline", "same.jsonl", "-n", 1, *agent)

    write("broken", "")
    failed = report_of(*gate, "new.jsonl", *agent, code=1)
    assert outcomes(failed)["t3"] == "F" * 10 and failed["gates"][0]["tasks"] == ["t3"]
    compared = report_of("compare", "base.jsonl", "new.jsonl", "--fail-if-worse", code=1)
    assert compared["beyond_chance"] == compared["gates"][0]["tasks"] == ["t3"]
    assert outcomes(report_of("resume", "new.jsonl", code=1)) == outcomes(failed)
    capped = report_of(*gate, "capped.jsonl", "-n", 8, *agent, code=1)
    assert outcomes(capped)["t3"] == "F" * 8
