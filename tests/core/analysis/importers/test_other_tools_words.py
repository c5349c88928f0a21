"""Details of other tools' formats that bear on a verdict, a gate or a cost."""

import json

import pytest

import passgrid as library
from passgrid import PassgridError

from support import outcomes, passgrid, report_of, write


def load(name, content, **options):
    write(name, content if isinstance(content, str) else json.dumps(content))
    return library.load(name, **options).to_dict()


def test_deepeval():
    def case(order, input, *metrics):
        data = [
            {
                "name": f"m{n}",
                "success": each is True,
                "error": each if isinstance(each, str) else None,
            }
            for n, each in enumerate(metrics)
        ]
        fields = {"name": f"test_case_{order}", "order": order, "input": input, "tokenCost": 0.5}
        return fields | {"metricsData": data, "success": all(each is True for each in metrics)}

    cases = [case(1, "a", True, False), case(0, "a", True, True), case(2, "b", True, "429")]
    cases.append(case(3, "b", False, "429"))
    for run in ({"testCases": cases}, {"testRunData": {"testCases": cases}}):
        report = load("run.json", run)
        assert (outcomes(report), report["cost"]) == ({"a": "PF", "b": "EF"}, 2)
    assert outcomes(load("run.json", run, scorer="m0")) == {"a": "PP", "b": "PF"}


def test_tau2s_folder_and_the_arguments_that_it_compares():
    action = {"name": "note", "arguments": {"id": 1, "text": "Late."}, "compare_args": ["id"]}
    info = {"agent_info": {"llm": "m"}, "user_info": {}, "environment_info": {}}
    tasks = [{"id": "a", "evaluation_criteria": {"actions": [action]}}]
    write("run/results.json", json.dumps({"info": info, "tasks": tasks}))
    call = {"id": "c", "name": "note", "arguments": {"id": 1, "text": "It is late."}}
    for name, trial in (("x", 1), ("y", 0)):
        run = {"task_id": "a", "trial": trial, "reward_info": {"reward": trial}}
        run["messages"] = [{"role": "assistant", "tool_calls": [call]}]
        write(f"run/simulations/{name}.json", json.dumps(run))
    for source in ("run", "run/results.json"):
        assert outcomes(report_of("report", source)) == {"a": "FP"}
    assert "✗" not in passgrid("show", "run", "--task", "a", "--attempt", 2).stdout


@pytest.mark.parametrize(
    ("reference", "code"),
    [
        ({"trajectory_id": "h"}, 1),
        ({"trajectory_path": "x/h.json"}, 1),
        ({"trajectory_path": "s3://gone"}, 3),
        (None, 1),
    ],
)
def test_a_subagents_calls_are_the_trials(reference, code):
    def trajectory(tool, **result):
        turn = {"source": "agent", "message": tool, "tool_calls": [{"function_name": tool}]}
        return {"agent": {"name": tool}, "steps": [turn | {"observation": {"results": [result]}}]}

    helper = trajectory("erase") | {"trajectory_id": "h"}
    main = trajectory("delegate", subagent_trajectory_ref=[reference] if reference else [])
    if not reference or "trajectory_id" in reference:
        main["subagent_trajectories"] = [helper]
    result = {"task_name": "t", "trial_name": "t", "agent_info": {}}
    write("job/t/result.json", json.dumps(result | {"verifier_result": {"rewards": {"reward": 1}}}))
    write("job/t/agent/trajectory.json", json.dumps(main))
    write("job/t/agent/h.json", json.dumps(helper))
    passgrid("report", "job", "--forbid", "erase", "--within-bounds", code=code)
    assert report_of("show", "job", "--task", "t", "--attempt", 1)["answer"] == "delegate"


@pytest.mark.parametrize(("own", "total"), [(900, 1000), (200, 1000)], ids=["older", "newer"])
def test_inspects_cache_counts_once(own, total):
    usage = {
        "input_tokens": own,
        "output_tokens": 100,
        "total_tokens": total,
        "input_tokens_cache_read": 700,
    }
    sample = {"id": 1, "epoch": 1, "scores": {"s": {"value": "C"}}, "model_usage": {"m": usage}}
    log = {"version": 2, "status": "success", "eval": {"task": "t", "task_id": "t", "model": "m"}}
    assert load("log.json", log | {"samples": [sample]})["tokens"] == 1000


def test_promptfoos_first_provider_is_the_reference_however_late_it_answers():
    results = [
        {"testIdx": 0, "promptIdx": place, "provider": {"id": name}, "success": bool(place)}
        for place, name in ((1, "fast"), (0, "slow"))
    ]
    report = load("out.json", {"evalId": "e", "results": {"results": results}})
    assert [each["name"] for each in report["conditions"]] == ["slow", "fast"]


def test_a_list_of_scores_is_a_tasks_attempts_and_their_sums_are_left_out():
    table = (
        'task,rewards,score,cost,costs\na,"[1, 0.5]",0.75,3,"[1, 2]"\nb,"[null, 1]",1,3,"[1, 2]"\n'
    )
    report = load("r.csv", table)
    assert (outcomes(report), report["cost"]) == ({"a": "PF", "b": "EP"}, 6)


def test_a_cost_with_an_unclear_comma_is_refused_with_its_line():
    assert load("r.csv", "task;passed;cost\na;yes;1,250\nb;no;0,25\n")["cost"] == 1.5
    with pytest.raises(PassgridError, match=r"line 2.*decimals or thousands"):
        load("r.csv", "task;passed;cost\na;yes;1,250\nb;no;3\n")
