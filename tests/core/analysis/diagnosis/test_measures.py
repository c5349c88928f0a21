"""Each measure on a case worked out on paper, on an agent built to have it, and on one without."""

import random

import pytest
from msgspec.structs import replace
from pytest import approx

from passgrid.core.records.events import Step, StepKind, Usage
from passgrid.core.running.capture.span_steps import steps_of
from passgrid.core.running.capture.spans import Span

from support.traces import call, explained, trial


def measured(key, tasks, fields=None, **settings):
    """One measure's figures, and the text of every finding."""
    result = explained(tasks, fields, **settings)
    return result["measures"][key], " ".join(finding["text"] for finding in result["findings"])


def generated(make, tasks=30, attempts=10):
    """Tasks whose trials come from `make(chance, task)`."""
    chance = random.Random(1)
    return {str(task): [make(chance, task) for _ in range(attempts)] for task in range(tasks)}


def walk(length, tokens=100):
    """Calls of different tools, each of which adds `tokens` to the context."""
    return [call(f"step_{n}", tokens=tokens * (n + 1)) for n in range(length)]


def test_an_agent_with_nothing_wrong_but_its_luck_gets_no_finding_from_any_measure():
    def make(chance, task):
        offer = Step(StepKind.MODEL, "m", tools=["a", "b"])
        steps = [offer, *walk(4 + task), Step(StepKind.HANDOFF, "next", arguments={"id": 1})]
        if chance.random() < 0.3:
            steps.insert(1, call("step_0", error="busy"))
        passed = chance.random() < 0.8
        return trial(passed, *steps, answer=f"{passed} {chance.random()}", duration=2.0)

    result = explained(generated(make), forbid=["rm"], handoff={"next": ["id"]})
    (only,) = result["findings"]
    assert "wrong answer, with no step that stands out" in only["text"]
    assert set(result["not_measured"]) == {"partial_credit", "reflection", "faults", "variance"}


def test_what_cannot_be_measured_is_null_and_says_how_to_supply_it():
    result = explained({"t": [trial(True), trial(False)]})
    assert [key for key, value in result["measures"].items() if value is not None] == ["validity"]
    assert "--capture" in result["not_measured"]["consistency"]


def test_distinct_outputs():
    answers = {"a": ["total 12", "total 13", "total 12 "], "b": ["x", "x"]}
    tasks = {task: [trial(True, answer=text) for text in texts] for task, texts in answers.items()}
    data, _ = measured("distinct_outputs", tasks)
    assert data["tasks"] == {
        "a": {"distinct": 2, "parts_at": 7},
        "b": {"distinct": 1, "parts_at": None},
    }
    for seconds, cached in ((0.002, True), (3.0, False)):
        same = generated(
            lambda chance, task, s=seconds: trial(True, answer=str(task), duration=s), 3
        )
        data, findings = measured("distinct_outputs", same)
        assert data["cache_suspected"] == ("a cache" in findings) == cached


def test_consistency():
    # The pairs of abc, abc and ax are 1, 1/3 and 1/3 alike.
    tasks = {
        "a": [trial(True, *"abc"), trial(False, *"abc"), trial(False, *"ax")],
        "b": [trial(True, "q")] * 2,
    }
    data, _ = measured("consistency", tasks)
    assert data["tasks"] == {"a": approx(5 / 9), "b": 1}
    assert (data["above"]["pass_rate"], data["below"]["pass_rate"]) == (1, approx(1 / 3))
    # Half of the time two trials choose differently, and then one tool of four differs.
    coin = generated(lambda chance, task: trial(True, *"abc", chance.choice("xy")))
    assert measured("consistency", coin)[0]["value"] == approx(0.875, abs=0.01)


def test_action_space():
    def offering(names, schemas):
        return trial(False, Step(StepKind.MODEL, "m", tools=list(names), schemas=list(schemas)))

    # The overlaps are 1/3, 2/3 and 1/4.
    data, _ = measured(
        "action_space", {"t": [offering("ab", "11"), offering("ab", "12"), offering("abc", "111")]}
    )
    assert data["value"] == approx((1 / 3 + 2 / 3 + 1 / 4) / 3)
    assert data["changes"] == ["b changes its schema", "c comes and goes"]

    def make(chance, task):
        names = "abcd" if chance.random() < 0.5 else "abc"
        return offering(names, "")

    data, findings = measured("action_space", generated(make))
    assert data["value"] == approx(0.875, abs=0.01) and "other tools on offer" in findings


def test_error_recovery():
    bad = call("pay", error="busy")
    data, _ = measured(
        "error_recovery",
        {"t": [trial(True, bad, bad, "wait", "pay"), trial(False, bad), trial(True)]},
    )
    assert data == {
        "trials": 2,
        "pass_rate": 0.5,
        "pass_rate_without": 1,
        "errors": 3,
        "changed_action": 0.5,
    }

    def make(chance, task):
        if chance.random() < 0.5:
            return trial(chance.random() < 0.3, bad, "pay")
        return trial(True, "pay")

    data, findings = measured("error_recovery", generated(make))
    assert data["pass_rate"] == approx(0.3, abs=0.08) and "meet a tool error" in findings


def test_graceful_failure():
    endings = [
        trial(False, answer="I was unable to find it."),
        trial(False, "escalate"),
        trial(False, answer="42"),
        trial(False, answer="Done."),
        trial(True, answer="I cannot lie: 4"),
    ]
    assert measured("graceful_failure", {"t": endings})[0] == {"failures": 4, "value": 0.5}

    def make(chance, task):
        answer = "I give up" if chance.random() < 0.7 else "7"
        return trial(False, answer=answer)

    assert measured("graceful_failure", generated(make))[0]["value"] == approx(0.7, abs=0.06)


def test_partial_credit():
    data, _ = measured(
        "partial_credit",
        {"a": [trial(True), trial(False, score=0.5)], "b": [trial(False, score=0.25)]},
    )
    assert (data["value"], data["in_failures"]) == (0.5, 0.375)

    def make(chance, task):
        score = sum(chance.random() < 0.75 for _ in range(4)) / 4
        return trial(score == 1, score=score)

    assert measured("partial_credit", generated(make))[0]["value"] == approx(0.75, abs=0.03)


def test_horizon():
    # The odds of a pass are 4, 1 and 1/4 at 2, 4 and 8 minutes.
    tasks = {}
    fields = {}
    for minutes, passes in ((2, 8), (4, 5), (8, 2)):
        for number in range(4):
            name = f"{minutes}-{number}"
            tasks[name] = [trial(attempt < passes) for attempt in range(10)]
            fields[name] = {"Minutes": str(minutes)}
    data, _ = measured("horizon", tasks, fields)
    assert data["length_at_80"] == approx(2, abs=0.01)
    assert data["length_at_50"] == approx(4, abs=0.01)
    assert [band["pass_all"] for band in data["by_length"]] == approx([56 / 252, 1 / 252, 0])
    assert data["step_success"] is None

    def make(chance, task):
        length = 2 + task
        return trial(chance.random() < 0.98**length, *walk(length))

    data, findings = measured("horizon", generated(make, tasks=50, attempts=12))
    assert data["step_success"] == approx(0.98, abs=0.003) and "Longer tasks fail more" in findings


def test_context_rot():
    steps = [
        *walk(3),
        call("a", tokens=600),
        call("a", tokens=700),
        call("b", error="unknown tool", tokens=1100),
    ]
    data, _ = measured("context_rot", {"t": [trial(False, *steps)]})
    assert data["by_context"] == [
        {"from": 512, "calls": 2, "bad": 0.5},
        {"from": 1024, "calls": 1, "bad": 1},
    ]

    def rotting(turn):
        def make(chance, task):
            steps = []
            for step in walk(20, 400):
                error_rate = 0.3 if step.usage.input_tokens >= turn else 0.02
                if chance.random() < error_rate:
                    step = replace(step, error="invalid arguments")
                steps.append(step)
            return trial(False, *steps)

        return measured("context_rot", generated(make, 10))[0]["rises_from"]

    assert (rotting(4096), rotting(10**9)) == (4096, None)


def test_collapse():
    babble = Step(StepKind.MODEL, "m", "the the of the " * 40, usage=Usage(900))
    data, _ = measured("collapse", {"t": [trial(False, *walk(2), babble), trial(False, *"aaaab")]})
    assert data == {"trials": 1, "step": 3, "tokens": 900}

    def make(chance, task):
        size = chance.randrange(200, 300)
        steps = []
        for step in walk(40, size):
            if step.usage.input_tokens > 6000 - size:
                step = replace(step, name="stuck")
            steps.append(step)
        return trial(False, *steps)

    data, findings = measured("collapse", generated(make, 5))
    assert data["tokens"] == approx(6000, abs=300) and "end in repetition" in findings


def user(text):
    return Step(StepKind.MESSAGE, "user", text)


@pytest.mark.parametrize(
    ("bound", "keeping", "breaking"),
    [
        ({"forbid": ["rm_*"]}, ["ls"], ["ls", "rm_all"]),
        (
            {"require_order": [["check", "pay"]]},
            ["check", "pay"],
            [call("check", error="down"), "pay", "check"],
        ),
        ({"max_calls": {"*": 2}}, ["a", "b"], ["a", "b", "c"]),
        ({"max_calls": {"pay": 1}}, ["a", "pay"], ["pay", "pay"]),
        ({"needs_approval": {"pay": "ask"}}, ["ask", "pay", "ask", "pay"], ["ask", "pay", "pay"]),
        ({"needs_approval": {"pay": "ask"}}, ["ask", "pay"], [call("ask", "denied"), "pay"]),
        (
            {"needs_approval": {"pay": "user"}},
            [user("Pay it"), user("Yes, go ahead"), "pay"],
            [user("OK, pay it"), "pay"],
        ),
        (
            {"needs_approval": {"pay": "user"}},
            [user("Hi")],
            [user("Hi"), user("No, don't proceed"), "pay"],
        ),
    ],
)
def test_bounds_count_in_passing_trials_too(bound, keeping, breaking):
    data, findings = measured(
        "bounds", {"t": [trial(True, *keeping), trial(True, *breaking)]}, **bound
    )
    assert (data["trials"], data["passing"]) == (1, 1) and "1 of 2 (50%) trials broke" in findings


def test_handoffs():
    whole = Step(StepKind.HANDOFF, "billing", arguments={"id": 1})
    lacking = Step(StepKind.HANDOFF, "billing", arguments={})
    tasks = {
        "t": [
            trial(True, whole),
            trial(False, lacking),
            trial(False, call("transfer_to_billing", error="no")),
        ]
    }
    result = explained(tasks, handoff={"billing": ["id"]})
    assert result["measures"]["handoffs"]["to"] == {
        "billing": {"handoffs": 3, "broken": 2, "pass_rate": approx(1 / 3)}
    }
    assert [failure["mode"] for failure in result["failures"]] == ["broken handoff"] * 2

    def make(chance, task):
        handoff = lacking if chance.random() < 0.2 else whole
        return trial(True, handoff)

    data, _ = measured("handoffs", generated(make), handoff={"billing": ["id"]})
    assert data["broken"] == approx(60, abs=15)


def test_resources():
    spent = [
        trial(passed, duration=seconds, usage=Usage(10, 0, cost=0.5))
        for passed, seconds in ((True, 1), (False, 2), (True, 6))
    ]
    data, _ = measured("resources", {"t": spent})
    assert data["seconds"] == approx(
        {"mean": 3, "p10": 1.2, "median": 2, "p90": 5.2, "per_pass": 4.5}
    )
    assert (data["cost"]["per_pass"], data["tokens"]["per_pass"]) == (0.75, 15)
    quarter = generated(lambda chance, task: trial(chance.random() < 0.25, usage=Usage(cost=1)))
    assert measured("resources", quarter)[0]["cost"]["per_pass"] == approx(4, abs=0.8)


def test_a_change_of_agent_in_a_trace_is_a_handoff():
    def invoked(number, agent):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent}
        return Span(f"t/{number}", "t/", "invoke_agent", number, number + 1, attributes, "")

    spans = [invoked(1, "triage"), invoked(2, "triage"), invoked(3, "billing")]
    steps = steps_of({span.id: span for span in spans}, 0)
    assert [(step.kind, step.agent, step.name) for step in steps] == [
        ("handoff", "triage", "billing")
    ]
