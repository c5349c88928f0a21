"""A bound is never green for want of seeing, and no token counts twice."""

import json

import httpx
import pytest

import passgrid
from passgrid.core.running.capture.span_steps import steps_of
from passgrid.core.running.capture.spans import Span

from support.recordings import steps_in
from support.servers import chat, claude, output_text, response, streamed

QUESTION = {"role": "user", "content": "question"}
CHAT = "OPENAI_BASE_URL", "/chat/completions", {"messages": [QUESTION]}
RESPONSES = "OPENAI_BASE_URL", "/responses", {"input": "question"}
MESSAGES = "ANTHROPIC_BASE_URL", "/v1/messages", {"messages": [QUESTION]}


def posting(server, *requests, **settings):
    def agent(input, trial):
        with httpx.Client(trust_env=False, verify=False) as client:
            for variable, path, body in requests:
                client.post(trial.env[variable] + path, json=body)
        return True

    env = {"OPENAI_BASE_URL": server.url + "/v1", "ANTHROPIC_BASE_URL": server.url}
    return passgrid.run(agent, ["q"], 1, capture="proxy", env=env, **settings).to_dict()


def whole_call(name, call_id):
    call = {"index": 0, "id": call_id, "function": {"name": name, "arguments": "{}"}}
    return {"choices": [{"delta": {"tool_calls": [call]}}]}


SEARCH = {"type": "server_tool_use", "id": "s", "name": "banned", "input": {}}
TWO_CHOICES = chat("ok")["choices"] + chat(None, ("banned", {}))["choices"]


@pytest.mark.parametrize(
    ("request_", "reply", "verdict"),
    [
        (RESPONSES, response({"type": "banned_call", "id": "1"}, output_text("ok")), "fail"),
        (RESPONSES, response({"type": "mcp_call", "id": "1", "name": "banned"}), "fail"),
        (MESSAGES, claude() | {"content": [SEARCH]}, "fail"),
        (CHAT, streamed(whole_call("look", "1"), whole_call("banned", "2"), "[DONE]"), "fail"),
        (CHAT, chat() | {"choices": TWO_CHOICES}, "fail"),
        (("OPENAI_BASE_URL", "/threads/runs", {}), {}, "undecided"),
        (CHAT, (200, b"<html>"), "undecided"),
        (CHAT, chat(None, ("look", {})), "pass"),
    ],
    ids=range(8),
)
def test_a_forbidden_tool_under_the_proxy(serve, request_, reply, verdict):
    report = posting(serve(reply), request_, forbid=["banned"], within_bounds=True)
    assert [gate["verdict"] for gate in report["gates"]] == [verdict]


def test_a_call_without_usage_makes_the_trials_tokens_unknown(serve):
    stream = streamed({"choices": [{"delta": {"content": "ok"}}]}, "[DONE]")
    report = posting(serve(chat("ok"), stream), CHAT, CHAT)
    assert report["tokens"] is None and "include_usage" in " ".join(report["warnings"])


def test_an_agent_that_trims_its_past_repeats_no_step(serve):
    result = {"role": "tool", "tool_call_id": "call_look", "content": "3"}
    histories = [QUESTION], [QUESTION, result], [result, {"role": "user", "content": "more"}]
    requests = [(*CHAT[:2], {"messages": messages}) for messages in histories]
    report = posting(serve(chat(None, ("look", {})), chat("ok")), *requests)
    assert [step[3] for step in steps_in(report) if step[0] != "model"] == ["question", "3", "more"]


def steps(*spans):
    """Each span is its author, start, end and attributes."""
    made = [
        Span(str(number), "", "span", start, end, attributes, "", scope)
        for number, (scope, start, end, attributes) in enumerate(spans)
    ]
    return steps_of({span.id: span for span in made}, began=0)


def llm(reply_id=None, **more):
    attributes = {"openinference.span.kind": "LLM", "llm.token_count.prompt": 100}
    return attributes | {"output.value": json.dumps({"id": reply_id})} | more


@pytest.mark.parametrize(
    ("spans", "tokens"),
    [
        ([("langchain", 0, 3, llm("a")), ("openai", 1, 2, llm("a"))], 100),
        ([("langchain", 0, 3, llm()), ("openai", 1, 2, llm())], 100),
        ([("langchain", 0, 3, llm("a")), ("openai", 1, 2, llm("b"))], 200),
        ([("openai", 0, 3, llm()), ("openai", 1, 2, llm())], 200),
        ([("langchain", 0, 1, llm()), ("openai", 2, 3, llm())], 200),
    ],
)
def test_two_views_of_one_call_count_once_and_two_calls_twice(spans, tokens):
    assert sum(step.usage.tokens for step in steps(*spans)) == tokens


@pytest.mark.parametrize(
    "attributes",
    [
        {"traceloop.span.kind": "tool", "traceloop.entity.name": "banned"}
        | {"traceloop.entity.input": '{"args": [], "kwargs": {"id": 7}}'},
        {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "banned"}
        | {"ai.toolCall.args": '{"id": 7}'},
        # Only the model's client is traced, and its reply names the call.
        llm()
        | {
            "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "banned",
            "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": '{"id": 7}',
        },
    ],
    ids=["traceloop", "vercel", "untraced"],
)
def test_a_tool_call_in_spans(attributes):
    calls = [step for step in steps(("", 0, 1, attributes)) if step.kind == "tool"]
    assert [(step.name, step.arguments) for step in calls] == [("banned", {"id": 7})]
