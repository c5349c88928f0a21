import email.utils
import json
import os
import threading
import time
from pathlib import Path

import pytest

import passgrid
from passgrid import PassgridError
from passgrid.core.running.engine.limits import Throttle

from support import events_in, outcomes, report_of, write, write_tasks
from support import passgrid as command
from support.recordings import details_in, steps_in
from support.servers import chat, claude, dropped, error, free_port, stalled, streamed

TOOLS = '''
    class Till:
        def __init__(self):
            self.total = 0

        def add(self, amount: int, note: str = "") -> int:
            """Add to the total."""
            self.total += amount
            return self.total

        async def jam(self, trial):
            raise RuntimeError(f"jammed in {trial.id}")
'''


def ask(server, attempts=1, agent=None, **settings):
    described = {"model": "m", "base_url": server.url + "/v1"} | (agent or {})
    settings = {"retries": 0, "jobs": 1} | settings
    return passgrid.run(described, [("question", "ok")], attempts, **settings).to_dict()


def test_an_openai_request(serve):
    os.environ["OPENAI_API_KEY"] = "sk-test-0123456789"
    server = serve(chat("ok"))
    agent = {
        "system": "Task {id}.",
        "temperature": 0,
        "max_output_tokens": 9,
        "extra": {"user": "u"},
    }
    report = ask(server, agent=agent)
    (request,) = server.requests
    assert (request.path, request.headers["authorization"]) == (
        "/v1/chat/completions",
        "Bearer sk-test-0123456789",
    )
    assert request.body == {
        "model": "m",
        "messages": [
            {"role": "system", "content": "Task 1."},
            {"role": "user", "content": "question"},
        ],
        "temperature": 0,
        "max_tokens": 9,
        "user": "u",
        "seed": events_in(report["recording"], "start")[0]["seed"],
    }
    assert (outcomes(report), report["tokens"], report["cost"]) == ({"1": "P"}, 12, None)


@pytest.mark.parametrize(("provider", "reply"), [("openai", chat), ("anthropic", claude)])
def test_the_tool_loop_with_fresh_state_for_each_trial(serve, provider, reply):
    write("till.py", TOOLS)
    turn = [
        reply(None, ("add", {"amount": "5"}), ("jam", {})),
        reply(None, ("add", {"amount": []}), ("nope", {})),
        reply("done"),
    ]
    server = serve(*turn, *turn)
    report = ask(
        server,
        2,
        {"tools": "till:Till", "provider": provider},
        grader=lambda trial: trial.tools.total == 5,
    )
    assert (outcomes(report), report["tokens"]) == ({"1": "PP"}, 72)
    assert [step[1:] for step in steps_in(report) if step[0] == "tool"] == [
        ("add", {"amount": "5"}, "5"),
        ("jam", {}, "RuntimeError: jammed in 1"),
        ("add", {"amount": []}, "invalid arguments: Expected `int`, got `array` - at `$.amount`"),
        ("nope", {}, "there is no tool 'nope'; there are add, jam"),
    ]
    first, second = server.requests[0], server.requests[1].body["messages"]
    if provider == "openai":
        schema = first.body["tools"][0]["function"]["parameters"]
        assert second[2] == {"role": "tool", "tool_call_id": "call_add", "content": "5"}
    else:
        schema = first.body["tools"][0]["input_schema"]
        assert (first.path, first.headers["anthropic-version"]) == ("/v1/messages", "2023-06-01")
        assert [block["is_error"] for block in second[2]["content"]] == [False, True]
    assert (schema["required"], schema["properties"]["amount"]) == (["amount"], {"type": "integer"})


def test_json_actions_and_the_step_limit(serve):
    write("till.py", TOOLS)
    action = chat('```json\n{"tool": "add", "arguments": {"amount": 2}}\n```')
    server, agent = (
        serve(action, chat('{"answer": "ok"}'), action),
        {"tools": "till:Till", "json_actions": True, "max_steps": 3},
    )
    report = ask(server, 2, agent)
    second = server.requests[1].body
    assert "tools" not in second and "add(amount: integer" in second["messages"][0]["content"]
    assert second["messages"][-1] == {"role": "user", "content": "Result: 2"}
    assert [result.get("mode") for result in events_in(report["recording"], "result")] == [
        None,
        "step limit",
    ]


SPEND_LIMITS = [
    "credit_balance_exhausted",
    "billing_not_active",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "insufficient_quota",
]
PASSING = [
    *(error(429, code=code) for code in ("rate_limit_exceeded", "slow_down")),
    error(429, type="rate_limit_error", details={"error_code": "ramp_limit_exceeded"}),
    error(503, code="server_is_overloaded"),
    *(error(status) for status in (408, 409, 500, 502, 504, 529)),
    error(400, {"x-should-retry": "true"}),
    dropped,
    stalled,
    (200, b'{"choices": [{"mess'),
    (200, b"<html>Bad gateway</html>"),
    (200, {"choices": []}),
    (200, {"error": {"message": "upstream failed"}}),
    streamed({"type": "error", "error": {"type": "overloaded_error", "message": "busy"}}),
]
HOPELESS = [
    *(error(status) for status in (401, 402, 403, 404)),
    *(error(429, type=kind) for kind in ("insufficient_quota", "billing_not_active")),
    *(error(429, code=code) for code in SPEND_LIMITS),
    *(
        error(429, details={"error_code": f"{how}_spend_limit_reached"})
        for how in ("enforced", "contract")
    ),
    error(429, message="Limit reached on requests per day"),
    error(429, {"retry-after": 86400}),
    error(400, message="Your credit balance is too low"),
    (307, b"", {"location": "/elsewhere"}),
]
OVERFLOWS = [
    error(400, code="context_length_exceeded"),
    error(400, message="prompt is too long: 9 > 8"),
    error(400, type="exceed_context_size_error"),
    error(413),
]


@pytest.mark.parametrize("reply", PASSING, ids=range(len(PASSING)))
def test_passing_trouble_is_handled_inside_the_trial(serve, reply):
    report = ask(serve(reply, chat("ok")), request_timeout=30)
    assert (outcomes(report), report["trials"]["retried"]) == ({"1": "P"}, 0)
    assert [step[0] for step in steps_in(report)] == ["provider", "model"]


@pytest.mark.parametrize("reply", HOPELESS, ids=range(len(HOPELESS)))
def test_a_wrong_key_or_an_empty_quota_stops_at_once(serve, reply):
    report = ask(server := serve(reply), 5, retries=2)
    assert (report["stop_reason"], report["trials"]["unfinished"], len(server.requests)) == (
        "errors",
        1,
        1,
    )


@pytest.mark.parametrize(
    ("reply", "outcome", "requests"),
    [
        *((overflow, "F", 1) for overflow in OVERFLOWS),
        (error(500), "E", 4),
        (error(429), "E", 10),
        (error(500, {"x-should-retry": "false"}), "E", 1),
        (error(400, message="unknown parameter"), "E", 1),
        (lambda handler: (200, b" " * (33 * 2**20)), "E", 1),
    ],
    ids=range(9),
)
def test_lasting_trouble(serve, reply, outcome, requests):
    report = ask(server := serve(reply))
    assert (outcomes(report), len(server.requests)) == ({"1": outcome}, requests)


def test_anthropics_stop_reasons(serve):
    stops = ("pause_turn", "end_turn", "model_context_window_exceeded", "schema_enforcement_failed")
    report = ask(serve(*(claude("ok", stop=stop) for stop in stops)), 3, {"provider": "anthropic"})
    assert outcomes(report) == {"1": "PFF"}


def test_a_server_that_is_down_is_an_error():
    agent = {"model": "m", "base_url": f"http://127.0.0.1:{free_port()}/v1"}
    assert "cannot connect" in str(passgrid.run(agent, [("q", "a")], 1, retries=0))


@pytest.mark.parametrize("header", ["retry-after", "retry-after-ms", "date"])
def test_retry_after_is_honoured_and_is_not_the_agents_time(serve, header):
    def refuse(handler):
        headers = {
            "retry-after": {"retry-after": 3.2},
            "retry-after-ms": {"retry-after-ms": 3200},
            # A date is cut to whole seconds, so this one is at least 3.3 s away.
            "date": {"retry-after": email.utils.formatdate(time.time() + 4.3, usegmt=True)},
        }
        return error(429, headers[header])

    server = serve(refuse, chat("ok"))
    assert outcomes(ask(server, timeout=3)) == {"1": "P"}
    assert server.requests[1].at - server.requests[0].at >= 3.2


def test_a_rate_limit_lowers_the_concurrency_and_says_so(serve):
    room = threading.Semaphore(2)

    def limited(handler):
        if not room.acquire(blocking=False):
            return error(429, {"retry-after": 0.1})
        time.sleep(0.05)
        room.release()
        return chat("ok")

    write_tasks(12)
    done = command(
        "run", "--tasks", "tasks.csv", "-n", 2, "--model", "m", "--base-url", serve(limited).url
    )
    assert (
        "at once: the provider's rate limit" in done.stderr
        and "No failure in 2: 12 tasks" in done.stdout
    )


def test_the_throttle_halves_once_for_a_burst_and_wins_it_back():
    throttle, seen = Throttle(16), []
    for now in (0, 0.1, 0.2):
        throttle.refused(now, running=16)
    for now in range(1, 10):
        throttle.recover(now + 0.5)
        seen.append(throttle.jobs)
    assert seen == [8, 10, 10, 12, 12, 15, 15, 16, 16]


def test_a_wrong_address_is_mended_on_resume_without_force(serve):
    server = serve(lambda handler: chat("ok") if handler.path.startswith("/v1") else error(404))
    command(
        "run", "--tasks", write_tasks(2), "-n", 2, "--model", "m", "--base-url", server.url, code=4
    )
    report = report_of("resume", "--base-url", server.url + "/v1")
    assert (report["trials"]["passed"], report["warnings"]) == (4, [])


def test_a_stopped_campaign_resumes_with_a_new_key_and_neither_key_is_recorded(serve):
    def guarded(handler):
        key = handler.headers["authorization"]
        return chat("ok") if "right" in key else error(401, message=f"bad key {key}")

    write_tasks(2)
    flags = [
        "--tasks",
        "tasks.csv",
        "-n",
        2,
        "--model",
        "m",
        "--base-url",
        serve(guarded).url,
        "--api-key-env",
        "MINE",
    ]
    done = command(
        "run", *flags, "--record", "r.jsonl", code=4, env=os.environ | {"MINE": "wrong-0123456789"}
    )
    assert "bad key Bearer [secret:MINE]" in done.stdout
    assert (
        report_of("resume", env=os.environ | {"MINE": "right-0123456789"})["trials"]["passed"] == 4
    )
    assert "0123456789" not in Path("r.jsonl").read_text() + done.stdout + done.stderr


@pytest.mark.parametrize(
    ("agent", "tasks", "words"),
    [
        ({"model": "m"}, [("q", "a")], "has no address"),
        ({"model": "m", "base_url": "localhost:1"}, [("q", "a")], "not a web address"),
        ({"model": "m", "base_url": "http://127.0.0.1:1"}, ["q"], "nothing to grade"),
        ({"url": "http://127.0.0.1:1"}, ["q"], "nothing to grade"),
        ({"a2a": "http://127.0.0.1:1"}, ["q"], "nothing to grade"),
        (
            {"url": "http://127.0.0.1:1", "headers": {"x-key": "$UNSET"}},
            [("q", "a")],
            "UNSET, which is not set",
        ),
        ({"url": "http://127.0.0.1:1", "headers": {"x": "a\r\nb: c"}}, [("q", "a")], "line break"),
        ({"url": "http://{input}:1/x"}, [("127.0.0.1", "a")], "not a web address"),
        ({"command": ["true"], "temperature": 1}, None, "no effect without --model"),
    ],
)
def test_refused_before_any_request(agent, tasks, words):
    with pytest.raises(PassgridError, match=words):
        passgrid.run(agent, tasks)


def test_the_demo_runs_its_workflows_on_a_model(serve):
    calls = [
        ("update_email", {"customer_id": "C117", "email": "new117@example.com"}),
        ("close_ticket", {"ticket_id": "T117"}),
    ]
    server = serve(chat(None, *calls), chat("Done."))
    report = report_of(
        "demo", "--model", "m", "--base-url", server.url, "--only", "email-1", "-n", 2, "-j", 1
    )
    assert (outcomes(report), report["simulated"]) == ({"email-1": "PF"}, False)
    assert len(details_in(report["recording"])[0].steps[0].tools) == 13


def judged(server, task=None, **settings):
    judge = {"model": "j", "base_url": server.url}
    tasks = [task or {"input": "question"}]
    return passgrid.run(
        ["echo", "an answer"], tasks, 1, judge=judge, **{"retries": 0} | settings
    ).to_dict()


@pytest.mark.parametrize(
    ("replies", "outcome"),
    [
        ([chat('{"reason": "fine", "verdict": "pass"}')], "P"),
        ([chat('Sure: {"reason": "it would pass if polite", "verdict": "FAIL"}')], "F"),
        ([error(400, message="response_format is unknown"), chat("PASS")], "P"),
        ([chat("I would not say pass")], "E"),
        ([error(500)], "E"),
        ([OVERFLOWS[0]], "E"),
        ([error(401)], "E"),
    ],
)
def test_the_judge(serve, replies, outcome):
    server = serve(*replies)
    assert outcomes(judged(server, rubric="Be polite.")) == {"1": outcome}
    system, material = server.requests[0].body["messages"]
    assert "Be polite." in system["content"]
    assert json.loads(material["content"]) == {"input": "question", "answer": "an answer"}


@pytest.mark.parametrize(("needed", "outcome"), [(1, "F"), ("75%", "P")])
def test_weighted_checks(serve, needed, outcome):
    checks = [{"rubric": "Be polite.", "weight": 3}, {"check": "grep -q answer", "weight": 2}]
    own = [
        {"name": "cites", "grader": "contains", "expected": "{source}", "weight": 2},
        {"grader": "regex", "expected": "^an"},
    ]
    report = judged(
        serve(chat("pass")),
        {"input": "q", "source": "page 4", "checks": own},
        checks=checks,
        pass_score=needed,
    )
    (result,) = events_in(report["recording"], "result")
    assert (outcomes(report), result["score"]) == ({"1": outcome}, 0.75)
    assert result["reason"] == "scored 75%; cites: got 'an answer', expected to contain 'page 4'"
