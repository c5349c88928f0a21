"""What is an attempt, and what is another agent, another task, a copy or a retry."""

import gzip
import json
import random
from pathlib import Path

import pytest

import passgrid
from passgrid.core.analysis.importers.assembly import find_retries
from passgrid.core.analysis.sources.opening import open_source
from passgrid.core.records.events import Case, Outcome, Slot, StopRule, TrialStalled

from support import foreign, outcomes, report_of, write
from support.foreign import dump
from support.recordings import campaign, record, trial


def load(*sources, **choices):
    return passgrid.load(*sources, **choices).to_dict()


def by_condition(*sources, **choices):
    report = load(*sources, **choices)
    conditions = report.get("conditions", [report | {"name": None}])
    return {each["name"]: " ".join(outcomes(each).values()) for each in conditions}


# Each writes one run of one task, by an agent with a name and a temperature.


def table(folder, name, heat, passed):
    write(f"{folder}/t.csv", f"task,Model ID,temperature,passed\na,{name},{heat},{passed}\n")


def wide_table(folder, name, heat, passed):
    write(f"{folder}/t.csv", f"model,temperature,task,run 1\n{name},{heat},a,{passed}\n")


def inspect(folder, name, heat, passed):
    config = {"temperature": heat, "seed": folder, "max_connections": len(folder)}
    log = {
        "status": "success",
        "eval": {"task": "sums", "model": name},
        "plan": {"steps": [{"solver": "generate"}], "config": config},
        "samples": [foreign.inspect_sample("a", 1, "FP"[passed])],
    }
    dump(f"{folder}/log.json", log)


def harbor(folder, name, heat, passed):
    trial = {
        "task_name": "a",
        "trial_name": "a__1",
        "agent_info": {"name": name, "version": "1" if passed else "unknown"},
        "config": {"agent": {"kwargs": {"temperature": heat}}},
        "verifier_result": {"rewards": {"reward": passed}},
    }
    dump(f"{folder}/a__1/result.json", trial)


def terminal_bench(folder, name, heat, passed):
    dump(f"{folder}/run_metadata.json", {"agent_name": name, "agent_kwargs": {"temperature": heat}})
    dump(f"{folder}/results.json", {"results": [{"task_id": "a", "is_resolved": bool(passed)}]})


def tau2(folder, name, heat, passed):
    info = {"agent_info": {"llm": name, "llm_args": {"temperature": heat}}}
    runs = [{"task_id": "a", "reward_info": {"reward": passed}}]
    dump(f"{folder}/tau2.json", {"info": info, "simulations": runs})


def promptfoo(folder, name, heat, passed):
    result = {"provider": {"id": name}, "promptIdx": 0, "success": bool(passed)}
    config = {"providers": [{"id": name, "config": {"temperature": heat}}]}
    dump(f"{folder}/out.json", {"evalId": "e", "results": {"results": [result]}, "config": config})


def lm_eval(folder, name, heat, passed, suite="quiz"):
    time = "2026-03-04T05-06-07.123456"
    summary = {"model_name": name, "config": {"gen_kwargs": f"temperature={heat}"}}
    dump(f"{folder}/results_{time}.json", summary)
    sample = {"doc_id": 0, "resps": [], "filter": "none", "metrics": ["acc"], "acc": passed}
    write(f"{folder}/samples_{suite}_{time}.jsonl", json.dumps(sample))


def tau_bench(folder, name, heat, passed, domain="Airline"):
    talk = [{"role": "system", "content": f"# {domain} agent policy\n"}]
    file = f"{folder}/{name}_range_0--1_user-judge-llm_0304050607.json"
    dump(file, [{"task_id": 0, "reward": passed, "traj": talk}])


def swe_bench(folder, name, heat, passed):
    verdicts = {"resolved_ids" if passed else "unresolved_ids": ["a"]}
    dump(f"{folder}/{name}.nightly.json", {"submitted_ids": ["a"], **verdicts})


WITH_SETTINGS = [table, wide_table, inspect, harbor, terminal_bench, tau2, promptfoo, lm_eval]


@pytest.mark.parametrize("run", [*WITH_SETTINGS, tau_bench, swe_bench])
def test_each_agent_is_a_condition_with_attempts_of_its_own(run):
    for number, (name, passed) in enumerate([("m-1.5", 1), ("m-1.5", 0), ("m-2", 0), ("m-2", 0)]):
        run(f"all/{number}", name, 0, passed)
    assert by_condition("all") == {"m-1.5": "PF", "m-2": "FF"}
    assert by_condition("all/0", "all/2") == {"m-1.5": "P", "m-2": "F"}
    assert by_condition("all/0", "all/1") == by_condition("all#m-1.5") == {None: "PF"}
    assert by_condition("all", condition_column="none") == {None: "PFFF"}


@pytest.mark.parametrize("run", WITH_SETTINGS)
def test_a_setting_tells_agents_of_one_name_apart(run):
    run("all/0", "m", 0, 1)
    run("all/1", "m", 0.7, 0)
    assert by_condition("all") == {"m temperature=0": "P", "m temperature=0.7": "F"}
    assert by_condition("all#m temperature=0.7") == {None: "F"}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("task,solver,passed\na,cot,1\na,plain,0\n", {"cot": "P", "plain": "F"}),
        ("task,variant,passed\na,,1\na,new,0\n", {"default": "P", "new": "F"}),
        ("task,model,agent,passed\na,m,x,1\na,m,y,0\n", {"m agent=x": "P", "m agent=y": "F"}),
        ("task,gpt-4o,claude\na,1,0\n", {"gpt-4o": "P", "claude": "F"}),
        ("task,model,passed\na,x,1\na,x,1\na,x,0\na,y,1\n", {"x": "PPF", "y": "P"}),
        # None of these is another agent.
        ("task,prompt,passed\na,One?,1\nb,Two?,0\na,One?,0\nb,Two?,0\n", {None: "PF FF"}),
        ("task,model,passed\na,m,1\na,,error\n", {None: "PE"}),
    ],
)
def test_agents_inside_one_table(content, expected):
    assert by_condition(write("t.csv", content)) == expected
    assert not any("Missing" in text for text in load("t.csv")["warnings"])


def test_a_column_that_may_name_the_agent_is_pointed_out():
    write("t.csv", "task,bot,passed\na,ann,1\nb,ann,1\na,bob,0\nb,bob,0\n")
    assert "differ in 'bot' (ann, bob)" in load("t.csv")["warnings"][0]
    assert by_condition("t.csv", condition_column="bot") == {"ann": "P P", "bob": "F F"}


def test_recordings_of_two_agents_are_two_conditions():
    def right(input):
        return True

    def wrong(input):
        return False

    for name, agent in {"1.jsonl": right, "2.jsonl": wrong, "3.jsonl": right}.items():
        passgrid.run(agent, ["a"], 1, record=name)
    found = by_condition("1.jsonl", "2.jsonl", "3.jsonl")
    assert list(found.values()) == ["PP", "F"]


def test_one_id_in_two_suites_is_two_tasks():
    lm_eval("lm", "m", 0, 1, suite="arc_easy")
    lm_eval("lm", "m", 0, 0, suite="gsm8k")
    assert outcomes(load("lm")) == {"arc_easy/0": "P", "gsm8k/0": "F"}
    tau_bench("tau/1", "m", 0, 1)
    tau_bench("tau/2", "m", 0, 0, domain="Retail")
    assert outcomes(load("tau")) == {"airline/0": "P", "retail/0": "F"}
    write("csv/1.csv", "suite,test,passed\ncart,loads,1\ncart,pays,1\n")
    write("csv/2.csv", "suite,test,passed\nlogin,loads,0\n")
    assert outcomes(load("csv")) == {"cart::loads": "P", "login::loads": "F", "pays": "P"}


def test_parts_line_up_in_whatever_order_their_files_come():
    for name, row in {"a1": "a,1", "a2": "a,0", "b1": "b,0", "b2": "b,1"}.items():
        write(f"runs/{name}.csv", f"task,passed\n{row}\n")
    report = load("runs")
    assert (outcomes(report), report["warnings"]) == ({"a": "PF", "b": "FP"}, [])


def test_shards_count_once_and_a_later_try_stands():
    def log(name, *samples):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        header = foreign.inspect_header()
        header["eval"]["task_id"] = name
        timed = [
            foreign.inspect_sample(task, 1, letter) | {"started_at": f"2026-01-0{day}"}
            for task, letter, day in samples
        ]
        foreign.inspect_archive(name, timed, header)

    log("logs/all.eval", ("a", "P", 1), ("b", "E", 1))
    log("logs/all.shards/0/x.eval", ("a", "P", 1))
    log("logs/all.shards/1/x.eval", ("b", "F", 2))
    log("logs/all.shards/2/x.eval", ("c", "P", 2))
    assert outcomes(load("logs")) == {"a": "P", "b": "F", "c": "P"}


def test_an_invalidated_sample_has_no_verdict():
    sample = foreign.inspect_sample("a", 1, "P") | {"invalidation": {"reason": "it cheated"}}
    report = load(foreign.inspect_archive("log.eval", [sample]))
    assert outcomes(report) == {"a": "E"}
    assert "it cheated" in report["error_reasons"][0]["reason"]


def test_stray_files_in_a_folder_are_named_and_left_out():
    write("out/results.csv", "task,passed\na,0\n")
    write("out/other.csv", "task,judged\na,1\n")
    write("out/calls.jsonl", '{"id": "r1", "status": "ok"}\n')
    write("out/http.jsonl", '{"id": "r1", "status": 200}\n')
    Path("out/log.jsonl.gz").write_bytes(gzip.compress(b'{"level": "info"}\n'))
    report = load("out")
    assert outcomes(report) == {"a": "F"}
    for name in ("other.csv", "calls.jsonl"):
        assert name in " ".join(report["warnings"])


def test_harbor_calls_that_share_an_id_get_their_results_in_order():
    harbor("job", "m", 0, 1)
    step = {
        "source": "agent",
        "tool_calls": [{"tool_call_id": "c", "function_name": name} for name in "xy"],
        "observation": {"results": [{"source_call_id": "c", "content": text} for text in "123"]},
    }
    dump("job/a__1/agent/trajectory.json", {"steps": [step]})
    with open_source("job") as recording:
        recording.catch_up()
        steps = recording.detail(Slot(0, 0, 0)).steps
    assert [(step.name, step.text) for step in steps[1:]] == [("x", "1"), ("y", "2\n3")]


HISTORY = ["P", "P", "P", "P", "P", "FP", "FFF", "FFP"]


def long_history(name, rows):
    cells = [f"t{n},{letter}\n" for n, row in enumerate(rows) for letter in row]
    return write(name, "task,outcome\n" + "".join(cells))


def wide_history(name, rows):
    cells = [f"t{n},{','.join(row)}\n" for n, row in enumerate(rows)]
    return write(f"{name}.csv", "task,try 1,try 2,try 3\n" + "".join(cells))


def file_for_each_retry(name, rows):
    for attempt in range(3):
        long_history(f"{name}/{attempt}.csv", [row[attempt : attempt + 1] for row in rows])
    return name


@pytest.mark.parametrize("save", [long_history, wide_history, file_for_each_retry])
def test_retries_show_in_the_grid_and_not_in_the_rate(save):
    report = load(save("history", HISTORY))
    assert (list(outcomes(report).values()), report["pass_rate"]["value"]) == (HISTORY, 5 / 8)
    assert "first attempts" in report["warnings"][0]


def test_each_of_several_runs_with_retries_gives_its_first_attempts():
    report = load(long_history("1.csv", HISTORY), long_history("2.csv", HISTORY[::-1]))
    assert " ".join(outcomes(report).values()) == "PF PF PF PP PP FP FP FP"


def test_too_few_tasks_to_be_sure_of_retries_get_both_rates():
    report = load(long_history("t.csv", ["P", "FP"]))
    assert report["pass_rate"]["value"] == 0.75
    assert "first attempts alone give 50.0%" in report["warnings"][0]


def test_fair_attempts_of_unequal_number_are_seldom_taken_for_retries():
    chance = random.Random(0)
    alarms = 0
    for _ in range(500):
        rates = [chance.random() for _ in range(chance.randint(3, 30))]
        rows = [
            [
                Case("", Outcome.PASS if chance.random() < rate else Outcome.FAIL)
                for _ in range(chance.randint(1, 4))
            ]
            for rate in rates
        ]
        alarms += find_retries(rows) is not None
    assert alarms <= 5


def test_a_stalled_rerun_is_left_out_of_a_join_like_any_rerun():
    outcomes = {"a": "PP", "b": "FF"}
    names = "b", 3, "default"
    rerun = [*trial(names, "-", 9.0), TrialStalled(*names, "it is slow", t=10.0)]
    first = campaign(outcomes, StopRule(2, suspect_attempts=4), stop=None, id="first", seed=1)
    second = campaign(outcomes, id="second", seed=2)
    joined = report_of("report", record([*first, *rerun], "1.jsonl"), record(second, "2.jsonl"))
    assert [task["outcomes"] for task in joined["per_task"]] == ["PPPP", "FFFF"]
