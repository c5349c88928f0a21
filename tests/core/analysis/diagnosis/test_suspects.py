"""Which step is the suspect, who is blamed for a flip, and which modes a failure shows."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from passgrid.core.records.events import Step, StepKind

from support import public_data
from support.traces import call, explained, planted, trial


def hits(trials, labels):
    """Count the failures whose first suspect is the labelled message."""
    # The labels come from `info`, so passgrid must not see it.
    blind = [record | {"info": {}} for record in trials]
    Path("trials.json").write_text(json.dumps(blind))
    return sum(
        bool(failure["suspects"])
        and failure["suspects"][0]["message"] == labels.get((failure["task"], failure["attempt"]))
        for failure in explained("trials.json")["failures"]
    )


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("kind", planted.KINDS)
def test_a_planted_step_is_found_more_often_than_by_any_trivial_rule(kind, noisy):
    trials, labels, writing = planted.generate(kind, seed=5, tasks=30, attempts=8, noisy=noisy)
    right = hits(trials, labels)
    assert right >= 0.8 * len(labels)
    assert right >= max(planted.trivial_hits(trials, labels, writing).values())


def test_tau_bench_without_its_reference():
    trials = json.loads(public_data("tau-bench/gpt-4o-airline.json").read_bytes())
    labels, _ = planted.reference_labels(trials)
    assert len(labels) == 35
    assert hits(trials, labels) >= 15  # Most of the others have only one pass beside them.


GOOD = [
    call("get_order", '{"total": 20}', id=1),
    call("check_policy"),
    call("refund", amount=20),
    call("close"),
]


def first_suspect(*steps, passing=(GOOD, GOOD, GOOD)):
    """The first suspect of a failure with these steps, and the task's flips."""
    trials = [trial(True, *passing_steps) for passing_steps in passing]
    trials.append(trial(False, *steps))
    result = explained({"t": trials})
    return result["failures"][0]["suspects"][0], result["flips"]


@pytest.mark.parametrize(
    ("steps", "step", "kind", "party", "words"),
    [
        (
            [GOOD[1], call("get_news"), GOOD[0], call("refund", amount=25), GOOD[3]],
            4,
            "changed",
            "agent",
            "refund got amount 25, where all 3 passing trials gave 20",
        ),
        ([*GOOD[:2], GOOD[3]], 3, "skipped", "agent", "had called refund(amount=20)"),
        ([GOOD[0], *GOOD[2:]], 2, "skipped", "agent", "had called check_policy"),
        ([*GOOD[:2], *[call("get_status")] * 4], 4, "loop", "agent", "it repeats get_status"),
        ([*GOOD[:3], *GOOD[2:]], 4, "repeated", "agent", "refund again"),
        ([*GOOD[:3], call("delete_user"), GOOD[3]], 4, "extra", "agent", "no passing trial made"),
        ([*GOOD[:2], GOOD[3], GOOD[2]], 3, "reordered", "agent", "close came before refund"),
        (
            [call("get_order", '{"total": 9}', id=1), GOOD[1], call("refund", amount=9), GOOD[3]],
            1,
            "result",
            "environment",
            "returned total 9, where all 3 passing trials got 20",
        ),
        (
            [*GOOD[:2], call("refund", "Error: the bank is down", amount=20)],
            3,
            "refused",
            "environment",
            "the bank is down",
        ),
        (
            [
                call("get_order", error="no such id", id=7),
                *GOOD[:2],
                call("refund", amount=2),
                GOOD[3],
            ],
            4,
            "changed",
            "agent",
            "amount 2",
        ),
    ],
)
def test_each_kind_of_deviation_is_named_and_blamed(steps, step, kind, party, words):
    suspect, (flip,) = first_suspect(*steps)
    assert (suspect["step"], suspect["kind"], flip["blame"]) == (step, kind, party)
    assert words in suspect["why"]


def test_the_right_arguments_to_the_wrong_tool():
    suspect, _ = first_suspect(*GOOD[:2], call("check_in", amount=20), GOOD[3])
    assert (suspect["step"], suspect["kind"]) == (3, "swapped") and "to refund" in suspect["why"]


def test_a_wrong_lookup_outranks_its_knock_on_though_that_tool_is_also_used_freely():
    def browsing(number, order=1, amount=20):
        return [
            call("get_order", id=order),
            call("get_order", id=f"x{number}"),
            call("refund", amount=amount),
        ]

    tasks = {
        str(t): [
            trial(True, *browsing(1)),
            trial(True, *browsing(2)),
            trial(True, *browsing(3)),
            trial(False, *browsing(4, 7, 9)),
        ]
        for t in range(6)
    }
    assert {failure["suspects"][0]["step"] for failure in explained(tasks)["failures"]} == {1}


def test_a_declaration_outranks_the_name():
    def suspect_with(writes):
        odd = replace(call("get_ticket"), writes=writes)
        return first_suspect(odd, *GOOD[:2], call("refund", amount=1), GOOD[3])[0]["tool"]

    assert (suspect_with(None), suspect_with(True)) == ("refund", "get_ticket")


def test_with_no_pass_the_suspect_is_an_unrecovered_error_or_a_loop():
    result = explained(
        {
            "a": [trial(False, "look", call("pay", error="declined"), "look_again")],
            "b": [trial(False, "x", "y", "y", "y", "z")],
        }
    )
    suspects = [failure["suspects"][0] for failure in result["failures"]]
    assert [(suspect["step"], suspect["kind"]) for suspect in suspects] == [
        (2, "unrecovered"),
        (3, "loop"),
    ]


def test_a_message_can_be_the_suspect():
    def messages(*texts):
        return [Step(StepKind.MESSAGE, "planner", text) for text in texts]

    good = messages("plan", "6 × 7 is 42", "so 42")
    bad = messages("plan", "6 × 7 is 41", "so 41")
    suspect, _ = first_suspect(*bad, passing=(good, good))
    assert suspect["step"] == 2


@pytest.mark.parametrize(
    ("failing", "party"),
    [
        (trial(False, answer="4"), "grader"),
        (trial(False, answer="5"), "agent"),
        (trial(False, answer="4", mode="exit code"), "none"),
        (
            trial(False, mode="crash", reason="exit 1: ConnectionError: connection reset"),
            "infrastructure",
        ),
        (trial(False, answer="rate limit", reason="got 'rate limit'"), "agent"),
    ],
)
def test_blame_without_steps(failing, party):
    assert explained({"t": [trial(True, answer="4"), failing]})["flips"][0]["blame"] == party


@pytest.mark.parametrize("mode", ["failed check", "wrong final state", ""])
@pytest.mark.parametrize(
    ("answers_of_passes", "party"),
    [(["done", "done"], "agent"), (["all done", "finished"], "none"), (["done"], "none")],
)
def test_words_that_a_check_may_not_read_count_only_if_the_passes_agree(
    mode, answers_of_passes, party
):
    passes = [trial(True, answer=answer) for answer in answers_of_passes]
    (flip,) = explained({"t": [*passes, trial(False, answer="that is it", mode=mode)]})["flips"]
    assert flip["blame"] == party


@pytest.mark.parametrize(
    ("failing", "modes"),
    [
        (trial(False, *GOOD, answer="41"), ["wrong answer"]),
        (
            trial(False, *GOOD, answer="Your refund has been issued."),
            ["wrong answer", "claimed success but failed"],
        ),
        (
            trial(False, *GOOD, answer="Sorry, I couldn’t do that."),
            ["gave up openly", "wrong answer"],
        ),
        (trial(False, GOOD[0]), ["stopped early", "wrong answer"]),
        (trial(False, *"ababab", mode="step limit"), ["loop", "step limit"]),
        (
            trial(False, *GOOD, call("x", error="invalid arguments: no id")),
            ["invalid tool call", "wrong answer"],
        ),
        (
            trial(False, *GOOD, call("x", '{"error": "down"}')),
            ["unrecovered tool error", "wrong answer"],
        ),
        (
            trial(False, *GOOD, call("x", '{"error": null}'), call("y", "Error rate is 2%")),
            ["wrong answer"],
        ),
        (trial(False, *GOOD, call("x", error="down"), "x"), ["wrong answer"]),
        (trial(False, mode="AgentTimeoutError"), ["timeout"]),
        (
            trial(False, *GOOD, answer="I cannot", mode="rude"),
            ["refusal", "rude", "gave up openly"],
        ),
    ],
)
def test_modes_by_rule(failing, modes):
    result = explained({"t": [trial(True, *GOOD), failing]}, mode={"refusal": "^i cannot"})
    assert result["failures"][0]["modes"] == modes
    rates = {(rate["mode"], rate["value"]) for rate in result["modes"]}
    assert rates == {(mode, 0.5) for mode in modes}


def test_beside_a_lone_pass_no_difference_is_a_suspect():
    wrong = trial(False, call("refund", amount=25))
    right = trial(True, call("refund", amount=20))
    found = explained({"lone": [right, wrong, wrong], "two": [right, wrong, right]})
    named = [failure["task"] for failure in found["failures"] if failure["suspects"]]
    assert named == ["two"]


def test_a_suspect_names_its_sub_agent():
    def refund(amount):
        return replace(call("refund", amount=amount), agent="billing")

    trials = [trial(amount == 20, "look", refund(amount)) for amount in (20, 20, 25)]
    [suspect] = explained({"t": trials})["failures"][0]["suspects"]
    assert suspect["agent"] == "billing" and suspect["why"].startswith("in billing, refund got")
