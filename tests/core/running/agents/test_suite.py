"""`run --results`, and the check on rounds that it needs."""

from pathlib import Path

import numpy as np
import pytest

import passgrid
from passgrid.core.analysis.importers.suite_runs import CaseVerdicts
from passgrid.core.analysis.recording import reader
from passgrid.core.analysis.sources.following import follow_recording
from passgrid.core.analysis.sources.opening import unfold
from passgrid.core.analysis.stats.forecast import remaining

from support import lines_of, outcomes, report_of, write
from support import passgrid as command
from support.simulation import population
from support.terminal import Terminal

SUITE = """
    echo run >> ran
    case $PASSGRID_ATTEMPT in
        2) printf 'task,passed\\na,0\\n' > "$1"; exit 1;;
        3) [ -e mended ] || exit 0;;
    esac
    printf 'task,passed\\na,1\\nb,1\\n' > "$1"
"""


def test_real_pytest_shows_a_test_that_is_flaky_by_design():
    write(
        "test_it.py",
        """
        import os, pytest
        def test_steady(): pass
        def test_flaky(): assert os.environ["PASSGRID_ATTEMPT"] != "2"
        @pytest.mark.parametrize("a, b", [(1, 2), (2, 2)])
        def test_less(a, b): assert a < b
        @pytest.mark.skip
        def test_never(): pass
        """,
    )
    pytest_command = ["pytest", "-q", "--junitxml", "{dir}/out.xml"]
    os_env = ["--env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
    report = report_of(
        "run", "-n", 3, "-j", 2, *os_env, "--results", "{dir}/out.xml", "--", *pytest_command
    )
    assert outcomes(report) == {
        "test_it::test_flaky": "PFP",
        "test_it::test_less[1-2]": "PPP",
        "test_it::test_less[2-2]": "FFF",
        "test_it::test_steady": "PPP",
    }
    assert (report["flaky"], report["trials"]["skipped"], report["stop_reason"]) == (
        ["test_it::test_flaky"],
        3,
        "attempts",
    )
    assert report_of("report", "latest") == report


def test_a_missing_case_or_a_stale_file_is_an_error_and_executions_are_retried():
    write("suite.sh", SUITE)
    report = report_of(
        "run", "-n", 4, "--retries", 1, "--results", "out.csv", "--", "sh", "suite.sh", "out.csv"
    )
    assert (outcomes(report), len(lines_of("ran"))) == ({"a": "PFEP", "b": "PEEP"}, 5)
    write("mended", "")
    assert outcomes(report_of("resume", "--retry-errors", "-n", 5)) == {"a": "PFPPP", "b": "PEPPP"}
    assert (
        "same results file"
        in command("run", "-j", 2, "--results", "out.csv", "--", "true", code=2).stderr
    )


def test_following_a_suite_agrees_with_reading_it_afresh_and_seldom_starts_over(monkeypatch):
    write(
        "suite.sh",
        """
        n=$PASSGRID_ATTEMPT
        [ $n = 3 ] && [ ! -e mended ] && exit 0
        echo task,passed; echo a,$((n % 2)); echo never,skipped
        [ $n = 5 ] && echo added,1
        [ $n = 8 ] && echo woken,0 || echo woken,skipped
        """,
    )
    suite = ["--results", "{dir}/out.csv", "--", "sh", "-c", 'sh suite.sh > "$0"', "{dir}/out.csv"]
    report_of("run", "-n", 12, "-j", 2, "--retries", 1, "--record", "whole.jsonl", *suite)
    write("mended", "")
    report_of("resume", "whole.jsonl", "--retry-errors", "-n", 20)
    header, *lines = Path("whole.jsonl").read_bytes().splitlines(keepends=True)
    growing, views = Path("growing.jsonl"), []
    growing.write_bytes(header)
    monkeypatch.setattr(reader, "has_writer", lambda path: path == growing)
    with reader.Recording(growing) as outer, growing.open("ab", buffering=0) as file:
        feed, verdicts = follow_recording(outer), CaseVerdicts(outer.state, outer.detail)
        for line in lines:
            file.write(line)
            feed.advance()
            if not (afresh := unfold(outer)):
                continue
            with afresh:
                afresh.catch_up()
            views.append(feed.recording)
            assert np.array_equal(verdicts.tracker().state.status, afresh.state.status)
            planned = len(feed.state.plans)  # A new plan shows with its first start.
            assert np.array_equal(feed.state.status, afresh.state.status[:, :, :planned])
        feed.recording.close()
    assert [task.id for task in feed.state.tasks] == ["a", "added", "woken"]
    assert feed.state.status.shape == (1, 3, 20)
    assert len(set(views)) < 12


def test_a_running_suite_takes_one_job_and_its_time_left_follows_its_executions(monkeypatch):
    script = "printf 'task,passed\\na,1\\nb,1\\n' > out.csv"
    report_of(
        "run", "-n", 4, "--record", "r.jsonl", "--results", "out.csv", "--", "sh", "-c", script
    )
    monkeypatch.setattr(reader, "has_writer", lambda path: True)
    with reader.Recording(Path("r.jsonl")) as outer:
        for entry in outer.entries():
            outer.fold(entry)
            if outer.state.settled == 1 and outer.state.running:
                break
        Path("cut.jsonl").write_bytes(Path("r.jsonl").read_bytes()[: outer.position.offset])
        first_took = outer.state.slots["finished_at"][0, 0, 0]
    with reader.Recording(Path("cut.jsonl")) as cut, unfold(cut) as view:
        view.catch_up()
    assert (len(view.state.running), view.state.busy) == (2, 1)
    assert remaining(view.state, 4, first_took).seconds == pytest.approx(3 * first_took)


def test_a_suite_that_times_out_is_an_error():
    options = "-n", 1, "--retries", 0, "--timeout", 0.2, "--results", "x.csv"
    report = report_of("run", *options, "--", "sleep", 30, code=4)
    assert (report["trials"]["errors"], report["pass_rate"]["value"]) == (1, None)


def test_the_cases_decide_the_stop_and_a_bad_round_holds_it_back():
    rows = "for n in $(seq 60); do echo t$n,$((PASSGRID_ATTEMPT != $0)); done"
    script = ["sh", "-c", f"(echo task,passed; {rows}) > out.csv"]
    report = report_of(
        "run", "-n", 6, "--min-rate", "50%", "--results", "out.csv", "--", *script, 0
    )
    assert (report["stop_reason"], report["rounds"], report["tasks"]) == ("gate", 3, 60)
    with Terminal(
        "run", "-n", 6, "--min-rate", "50%", "--results", "out.csv", "--", *script, 2
    ) as terminal:
        terminal.expect("DONE")
        terminal.expect("1  !  3")
        terminal.send("q")
        assert (
            terminal.exit_code() == 3
            and "Round 2 is unlike the others" in terminal.after_the_screen
        )


@pytest.mark.parametrize(("wobble", "least", "most"), [(0, 0, 0.03), (0.05, 0.8, 1)])
def test_a_shared_wobble_is_noticed_and_independent_rounds_are_left_alone(wobble, least, most):
    chance, fired = np.random.default_rng(0), []
    for seed in range(100):
        rates = 0.1 + 0.8 * population(300, seed)[:, None] + chance.normal(0, wobble, 20)
        fired.append(
            passgrid.summarize(
                chance.random(rates.shape) < rates
            )._findings.first.figures.round_check.fired
        )
    assert least <= np.mean(fired) <= most


def test_one_rare_failure_is_no_bad_round():
    grid = np.ones((50, 40))
    grid[0, 7] = 0
    assert passgrid.summarize(grid).to_dict()["bad_rounds"] == []


def test_a_new_name_in_every_round_is_pointed_out_and_seldom_has_all_rounds_read():
    script = 'printf "task,passed\\nsteady,1\\nat-$PASSGRID_ATTEMPT,1\\n" > out.csv'
    suite = "--results", "out.csv", "--", "sh", "-c", script
    report = report_of("run", "-n", 24, "--record", "r.jsonl", *suite)
    assert report["tasks"] == 25 and "one round only" in " ".join(report["warnings"])
    with reader.Recording(Path("r.jsonl")) as outer:
        verdicts, trackers = CaseVerdicts(outer.state, outer.detail), set()
        for entry in outer.entries():
            outer.fold(entry)
            trackers.add(verdicts.tracker())
            if outer.state.settled == 22:
                break
        assert len(trackers) < 11
        assert len(verdicts.tracker(exactly=True).state.tasks) == 23
