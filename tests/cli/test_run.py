import json
import os
from pathlib import Path

import pytest

from support import events_in, lines_of, outcomes, passgrid, report_of, write, write_tasks
from support.recordings import campaign, record


def run(*arguments, **options):
    return report_of("run", *arguments, **options)


def test_init_runs_as_it_is_and_never_overwrites():
    passgrid("init", "eval")
    report = run("eval/passgrid.toml", "-n", 4, "--seed", 1)
    assert (report["tasks"], report["rounds"], outcomes(report)["add-small"]) == (6, 4, "PPPP")
    assert report["flaky"]
    assert run("-n", 1, cwd="eval")["tasks"] == 6
    assert "nothing was written" in passgrid("init", "eval", code=2).stderr


def test_one_command_is_one_task_and_failures_do_not_change_the_exit_code():
    done = passgrid("run", "-n", 4, "--", "sh", "-c", "exit $((PASSGRID_ATTEMPT == 3))")
    assert done.stderr.startswith("4 trials planned: 1 task × 4 attempts, 1 at once")
    for words in ("75.0%", "PPFP", "Flaky: 2 flips", "Stopped after 4 attempts", "passgrid replay"):
        assert words in done.stdout
    assert done.stdout == passgrid("report").stdout


def test_what_a_command_is_given():
    write("tasks.csv", 'ID,Question,Answer,Shoe Size\n007,"$(id) {id}",hidden,44\n')
    write(
        "agent.py",
        """
        import json, os, sys
        seen = [sys.argv[1:], sys.stdin.read(), dict(os.environ), os.listdir(os.environ["PASSGRID_DIR"])]
        json.dump(seen, open("seen.json", "w"))
        """,
    )
    words = [
        "{id}:{attempt}",
        "{input}",
        "{shoe_size}",
        "{question}",
        '{"a": {x}}',
        "{seed}",
        "{dir}",
    ]
    run("--tasks", "tasks.csv", "-n", 1, "--env", "MODE=a=b", "--", "python", "agent.py", *words)
    arguments, stdin, env, listed = json.loads(Path("seen.json").read_text())
    assert arguments[:5] == ["007:1", "$(id) {id}", "44", "$(id) {id}", '{"a": {x}}']
    assert arguments[5:] == [env["PASSGRID_SEED"], env["PASSGRID_DIR"]]
    assert (stdin, listed, env["MODE"]) == ("$(id) {id}", [], "a=b")
    assert (env["PASSGRID_TASK"], env["PASSGRID_ATTEMPT"]) == ("007", "1")
    assert "hidden" not in str(env)
    assert not Path(env["PASSGRID_DIR"]).parent.exists()


@pytest.mark.parametrize("users_value", [None, "27"])
def test_an_agent_sees_only_the_users_own_numpy_settings(users_value, monkeypatch):
    monkeypatch.delenv("OPENBLAS_THREAD_TIMEOUT", raising=False)
    if users_value:
        monkeypatch.setenv("OPENBLAS_THREAD_TIMEOUT", users_value)
    run("-n", 1, "--", "sh", "-c", "echo $OPENBLAS_THREAD_TIMEOUT > seen", fresh=True)
    assert Path("seen").read_text().strip() == (users_value or "")


def test_pass_fail_and_error_stay_apart():
    scripts = {
        "true": "P",
        "exit 1": "F",
        "kill -SEGV $$": "F",
        "sleep 30": "F",
        "exit 125": "E",
        "no-such-program": "F",
        "kill -KILL $$": "E",
        "kill -TERM $$": "E",
        "exit 75": "E",
        "echo [quota] >&2": "E",
        "echo HTTP 503 >&2; exit 1": "E",
        "echo quota >&2": "P",
    }
    write("tasks.json", json.dumps([{"id": script, "input": script} for script in scripts]))
    flags = ["--error-exit", 75, "--error-pattern", "[quota]", "--error-pattern", "429|503"]
    report = run(
        "--tasks", "tasks.json", "-n", 1, "--timeout", 5, *flags, "--", "sh", "-c", "{input}"
    )
    assert outcomes(report) == scripts
    assert report["trials"]["retried"] == 6


def test_steps_and_cost_come_through_the_steps_file():
    lines = [
        '{"tool": "ls", "args": {"p": 1}, "result": "x"}',
        "oops",
        '{"usage": {"prompt_tokens": 5}, "cost": 0.5}',
    ]
    write("steps", "\n".join(lines))
    report = run("-n", 2, "--record", "r.jsonl", "--", "sh", "-c", 'cat steps > "$PASSGRID_STEPS"')
    steps = events_in("r.jsonl", "detail")[0]["steps"]
    assert [(step["name"], step["text"]) for step in steps] == [("ls", "x"), ("log", "oops")]
    assert (report["cost"], report["tokens"]) == (1.0, 10)


def test_template_scratch_set_up_and_tear_down():
    write("repo/state", "fresh\n")
    write("agent.sh", "echo agent >> state; exit $((PASSGRID_ATTEMPT == 2))")
    log = write("log", "").absolute()
    report = run(
        *("-n", 3, "--template", "repo", "--share", log, "--keep", "failed", "--record", "r.jsonl"),
        *("--setup", "echo up >> state", "--teardown", f"paste -s -d, state >> {log}"),
        *("--", "sh", "agent.sh"),
    )
    assert outcomes(report) == {"1": "PFP"}
    assert lines_of(log) == ["fresh,up,agent"] * 3
    assert lines_of("repo/state") == ["fresh"]
    assert [path.name[:4] for path in Path("r.kept").iterdir()] == ["1-2-"]


def test_a_failed_set_up_is_an_error_and_a_failed_tear_down_keeps_the_verdict():
    report = run(
        "-n",
        1,
        "--retries",
        0,
        "--setup",
        "exit 3",
        "--teardown",
        "touch down",
        "--",
        "touch",
        "ran",
        code=4,
    )
    assert (outcomes(report), Path("ran").exists(), Path("down").exists()) == (
        {"1": "E"},
        False,
        True,
    )
    report = run("-n", 2, "--teardown", "exit 3", "--", "true")
    assert (outcomes(report), report["warnings"]) == ({"1": "PP"}, ["A tear-down failed, exit 3"])


def test_a_broken_set_up_halts_and_does_not_read_as_zero():
    write_tasks(12)
    write("agent.sh", "test -e mended || { echo 'No module named x' >&2; exit 1; }; echo ok")
    report = run("--tasks", "tasks.csv", "-n", 3, "--", "sh", "agent.sh", code=4)
    assert (report["stop_reason"], report["pass_rate"]["value"]) == ("errors", None)
    assert "No module named x" in report["stop_message"]
    assert (
        run("--tasks", "tasks.csv", "-n", 1, "--keep-going", "--", "sh", "agent.sh")["trials"][
            "failed"
        ]
        == 12
    )
    write("mended", "")
    retried = report_of("resume", report["recording"], "--retry-errors", code=4)
    assert retried["trials"]["passed"] == report["trials"]["errors"]
    assert report_of("resume", report["recording"])["trials"]["passed"] == 36


def test_quick_crashes_among_slow_passes_are_not_a_broken_set_up():
    write_tasks(30)
    script = "case {id} in *[05]) sleep 0.5; echo ok;; *) echo boom >&2; exit 1;; esac"
    report = run("--tasks", "tasks.csv", "-n", 1, "-j", 30, "--seed", 1, "--", "sh", "-c", script)
    assert (report["trials"]["passed"], report["trials"]["failed"]) == (6, 24)


def test_a_python_agent_cannot_corrupt_the_json_report():
    write_tasks(2)
    write(
        "agent.py",
        """
        import os
        async def answer(input):
            print("noise")
            os.system("echo more noise")
            return "ok"
        """,
    )
    for name in ("agent:answer", "agent.py:answer"):
        assert run("--tasks", "tasks.csv", "-n", 2, "--python", name)["trials"]["passed"] == 4


def test_the_flag_wins_over_the_file_and_conditions_override_the_agent():
    write_tasks(3)
    write(
        "c.toml",
        """
        tasks = "tasks.csv"
        attempts = 9
        [agent]
        command = ["sh", "-c", "echo $WORD"]
        env.WORD = "ok"
        [conditions.current]
        [conditions.new-prompt]
        agent.env.WORD = "nope"
        """,
    )
    report = run("c.toml", "-n", 2)
    assert [(c["name"], c["rounds"], c["pass_rate"]["value"]) for c in report["conditions"]] == [
        ("current", 2, 1),
        ("new-prompt", 2, 0),
    ]
    assert report["pass_rate"]["value"] == 1
    assert (
        report_of("report", "latest#new-prompt")["pass_rate"]
        == report["conditions"][1]["pass_rate"]
    )


def test_subsets_say_so_and_a_dry_run_runs_nothing():
    write_tasks(12)
    done = passgrid(
        "run", "--tasks", "tasks.csv", "--dry-run", "--record", "r.jsonl", "--", "touch", "{id}"
    )
    assert "Would run 120 trials" in done.stdout and "touch t12" in done.stdout
    assert os.listdir() == ["tasks.csv"]
    report = run("--tasks", "tasks.csv", "-n", 2, "--only", "t1*", "--limit", 2, "--", "echo", "ok")
    assert list(outcomes(report)) == ["t1", "t10"]
    assert report["warnings"] == ["This is a subset: 2 of 12 tasks."]


def test_a_precision_out_of_reach_is_said_at_the_start():
    write_tasks(3)
    done = passgrid("run", "--tasks", "tasks.csv", "-n", 3, "--precision", "1%", "--", "echo", "ok")
    assert "out of reach" in done.stderr.split("rounds")[0]
    assert "was not reached" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run", "no agent"),
        ("run python agent.py", "passgrid run [OPTIONS] -- python agent.py"),
        ("run -- no-such-program", "cannot be found"),
        ("run --precision 3 -- true", "write 3% or 0.03"),
        ("run -n many -- true", "--attempts: expected a whole number"),
        ("run --timeout soon -- true", "Write 90, 90s or 5m"),
        ("run --precison 3% -- true", "--precision"),
        ("run --grader exakt -- true", "Did you mean 'exact'"),
        ("run --python nowhere:run", "is not installed"),
        ("run --python broken:run", "broken.py, line 2"),
        ("run --tasks missing.csv -- true", "missing.csv: no such file"),
        ("run --tasks odd.csv -- echo {input}", "the columns seen are: city, size"),
        ("run --tasks odd.csv --only zz -- echo {city}", "matches no task"),
        ("run --record odd.csv -- true", "never overwrites"),
        ("run --display tui -- true", "needs a terminal"),
        (
            "run typo.toml",
            "typo.toml, line 2: 'atempts' is not a setting. Did you mean 'attempts'?",
        ),
        ("run misplaced.toml", "misplaced.toml, line 3"),
        ("run odd.csv", "pass it with --tasks"),
        ("report odd.toml", "no file or recording"),
    ],
)
def test_bad_input_gets_one_message_and_exit_2(arguments, words):
    write("odd.csv", "city,size\na,b\n")
    write("broken.py", "x = 1\n1 / 0\n")
    write("typo.toml", "jobs = 2\natempts = 3\n")
    write("misplaced.toml", '[agent]\ncommand = ["true"]\nattempts = 3\n')
    done = passgrid(*arguments.split(), code=2)
    assert words in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert not Path(os.environ["XDG_DATA_HOME"]).exists()


def test_hostile_text_stays_text_in_plain_output():
    hostile = "\x1b]52;c;eA==\x07\x1b[2J[/b]\u202e\x9b"
    write(
        "tasks.json",
        json.dumps([{"id": hostile + str(n), "input": "q", "expected": "ok"} for n in (1, 2)]),
    )
    write("noise", hostile + "\0" + "x" * 10_000_000)
    script = "if [ $PASSGRID_ATTEMPT = 1 ]; then echo ok; else cat noise; fi"
    done = passgrid(
        "run", "--tasks", "tasks.json", "-n", 2, "--name", hostile, "--", "sh", "-c", script
    )
    others = [passgrid(*words.split()) for words in ("replay", "list", "report --format json")]
    for text in (each.stdout + each.stderr for each in (done, *others)):
        assert "[/b]" in text and len(text) < 10_000
        assert not set(text) & set("\x1b\x07\x00\x9b\u202e")


def test_secrets_never_reach_the_recording_and_come_back_on_resume():
    key = "sk-live-0123456789abcdef"
    env = os.environ | {"MY_API_KEY": key}
    script = 'echo "$1" >> seen; echo "bad key $MY_API_KEY" >&2; exit 1'
    done = passgrid(
        "run", "-n", 1, "--record", "r.jsonl", "--", "sh", "-c", script, "sh", key, env=env
    )
    assert "MY_API_KEY" in passgrid("resume", "r.jsonl", "-n", 2, code=2).stderr
    again = passgrid("resume", "r.jsonl", "-n", 2, env=env)
    assert lines_of("seen") == [key, key]
    assert key[:10] not in Path("r.jsonl").read_text() + done.stdout + again.stdout + again.stderr


@pytest.mark.parametrize(
    ("gate", "code"),
    [
        ("--min-rate=30%", 0),
        ("--min-rate=99%", 1),
        ("--min-rate=75%", 3),
        ("--min-task-rate=50%", 1),
        ("--min-pass-all=9:10%", 3),
    ],
)
def test_gates(gate, code):
    record(campaign({f"t{n}": "FFFF" if n % 4 == 0 else "PPPP" for n in range(40)}))
    assert "Gate" in passgrid("report", "sample.jsonl", gate, code=code).stdout


@pytest.mark.slow
def test_the_demo_has_clean_flaky_and_broken_tasks_and_stops_itself():
    report = report_of("demo", "--fast", "--seed", 1, "--record", "demo.jsonl")
    kinds = [frozenset(row) for row in outcomes(report).values()]
    assert (report["tasks"], report["stop_reason"], report["simulated"]) == (120, "precision", True)
    assert min(kinds.count(frozenset(kind)) for kind in ("P", "PF", "F")) >= 10
    lengths = [task["fields"]["steps"] for task in events_in("demo.jsonl")[0]["tasks"]]
    assert (min(lengths), max(lengths)) == (3, 30)
    assert all(detail["steps"] for detail in events_in("demo.jsonl", "detail"))
    (listed,) = [entry for entry in report_of("list") if not entry["bundled"]]
    assert (listed["rate"], listed["status"]) == (report["pass_rate"]["value"], "done")


@pytest.mark.slow
def test_the_demos_race_drops_the_weak_early_and_resumes():
    race = "demo", "--race", "--fast", "--seed", 1, "--record", "race.jsonl"
    assert report_of(*race, "-n", 2)["simulated"]
    report = report_of("resume", "race.jsonl", "-n", 4)
    legacy, tiny, _, medium, large = report["conditions"]
    assert legacy["dropped_after"] <= 2 and tiny["dropped_after"] <= 2
    assert (medium["dropped_after"], medium["rounds"], large["rounds"]) == (None, 4, 4)
    assert large["cost_per_pass"] > 4 * medium["cost_per_pass"]
