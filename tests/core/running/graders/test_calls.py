"""Grading what the agent did."""

import json

import pytest

import passgrid

from support.recordings import details_in
from support.servers import chat

LOOK = {"tool": "look"}
REFUND = {"tool": "refund", "arguments": {"amount": 20}}


def verdict(made, expected, task=(), **settings):
    def agent(input, trial):
        for step in made:
            trial.step(**step)
        return "done"

    task = {"id": "t", "input": "x", "expected_calls": expected, **dict(task)}
    report = passgrid.run(agent, [task], attempts=1, **settings).to_dict()
    results = [json.loads(line) for line in open(report["recording"])]  # noqa: SIM115
    (result,) = [each for each in results if each["type"] == "result"]
    assert details_in(report["recording"])
    return result["outcome"], result.get("reason", "")


@pytest.mark.parametrize(
    ("made", "expected", "settings", "reason"),
    [
        ([REFUND, LOOK], [LOOK, REFUND], {}, ""),
        (
            [{"tool": "refund", "arguments": {"amount": 20.0, "why": "x"}}],
            json.dumps([REFUND]),
            {},
            "",
        ),
        ([REFUND | {"arguments": {"amount": 25}}], [REFUND], {}, "refund got amount 25, not 20"),
        ([LOOK], [REFUND], {}, "refund was not called as expected"),
        ([REFUND], [REFUND, REFUND], {}, "refund was not called as expected"),
        ([REFUND | {"error": "no"}], [REFUND], {}, "refund was called as expected, but failed"),
        ([REFUND, LOOK, REFUND], [LOOK, REFUND], {"calls_in_order": True}, ""),
        ([REFUND, LOOK], [LOOK, REFUND], {"calls_in_order": True}, "refund came before look"),
        ([REFUND], [REFUND], {"task": {"expected": "other"}}, "expected 'other'"),
    ],
)
def test_expected_calls(made, expected, settings, reason):
    outcome, given = verdict(made, expected, **settings)
    assert outcome == ("fail" if reason else "pass") and reason in given


def test_unreadable_expected_calls_are_refused():
    with pytest.raises(passgrid.PassgridError, match="expected_calls of the task 't'"):
        verdict([], [{"name": "refund"}])


def test_a_grader_gets_the_steps():
    assert verdict([REFUND], [], grader=lambda steps: steps == [REFUND])[0] == "pass"


@pytest.mark.parametrize("sees_steps", [True, False])
def test_a_judge_sees_them_only_if_asked(serve, sees_steps):
    server = serve(chat('{"verdict": "pass"}'))
    judge = {"rubric": "It refunds.", "judge_model": "j", "judge_base_url": server.url}
    assert verdict([REFUND], [], judge_sees_steps=sees_steps, **judge)[0] == "pass"
    material = json.loads(server.requests[0].body["messages"][-1]["content"])
    assert material.get("steps") == ([REFUND] if sees_steps else None)
