"""The providers' and OpenTelemetry's own SDKs, against the proxy and the receiver."""

import gzip
import json
import threading
from pathlib import Path

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import passgrid
from passgrid.core.input.settings import schema
from passgrid.core.records.events import Branch, Task
from passgrid.core.running.context.messages import TrialRequest
from passgrid.core.running.execution.executor import LocalExecutor, run_requests
from passgrid.core.running.execution.harness import Harness

from support import outcomes
from support.recordings import details_in, steps_in
from support.servers import chat, claude, dropped, error, output_text, response, stalled, streamed

KEY = "sk-written-in-the-agent"
QUESTION = {"role": "user", "content": "question"}


def proxied(agent, server, attempts=1, **settings):
    env = {"OPENAI_BASE_URL": server.url + "/v1", "ANTHROPIC_BASE_URL": server.url}
    settings = {"retries": 0, "jobs": 1, "capture": "proxy", "env": env} | settings
    return passgrid.run(agent, [("question", "ok")], attempts, **settings).to_dict()


def openai_client(trial):
    import openai  # Each SDK takes a second to import, which every worker would pay at collection.

    return openai.OpenAI(base_url=trial.env["OPENAI_BASE_URL"], api_key=KEY, max_retries=0)


def openai_agent(input, trial, stream=False):
    client, messages = openai_client(trial), [QUESTION]
    options = {
        "model": "m",
        "messages": messages,
        "tools": [{"type": "function", "function": {"name": "add"}}],
    }
    while True:
        if stream:
            with client.chat.completions.stream(**options) as chunks:
                message = chunks.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(**options).choices[0].message
        if not message.tool_calls:
            return message.content
        messages += [
            message.to_dict(),
            {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "3"},
        ]


def anthropic_agent(input, trial, stream=False):
    import anthropic

    client = anthropic.Anthropic(
        base_url=trial.env["ANTHROPIC_BASE_URL"], api_key=KEY, max_retries=0
    )
    options = {
        "model": "m",
        "max_tokens": 9,
        "messages": [QUESTION],
        "tools": [{"name": "add", "input_schema": {"type": "object"}}],
    }
    while True:
        if stream:
            with client.messages.stream(**options) as events:
                (block,) = events.get_final_message().content
        else:
            (block,) = client.messages.create(**options).content
        if block.type == "text":
            return block.text
        result = {"type": "tool_result", "tool_use_id": block.id, "content": "3"}
        options["messages"] += [
            {"role": "assistant", "content": [block.to_dict()]},
            {"role": "user", "content": [result]},
        ]


def responses_agent(input, trial, stream=False):
    client, given = openai_client(trial), [QUESTION]
    while True:
        reply = client.responses.create(
            model="m", input=given, tools=[{"type": "function", "name": "add"}], stream=stream
        )
        reply = [*reply][-1].response if stream else reply
        if reply.output_text:
            return reply.output_text
        given = [
            {"type": "function_call_output", "call_id": reply.output[0].call_id, "output": "3"}
        ]


def chunk(delta, finish=None):
    return {
        "id": "1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "m-1",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
    }


def chat_stream(*deltas):
    usage = chunk({}) | {"choices": [], "usage": chat()["usage"]}
    return streamed(
        chunk({"role": "assistant"}), *map(chunk, deltas), chunk({}, "stop"), usage, "[DONE]"
    )


def claude_stream(block, *deltas):
    return streamed(
        {"type": "message_start", "message": claude()},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": 2},
        },
        {"type": "message_stop"},
    )


RESPONSES = [
    response({"type": "function_call", "call_id": "c", "name": "add", "arguments": '{"a": 1}'}),
    response(output_text("ok")),
]
CALL_START = {
    "index": 0,
    "id": "c",
    "type": "function",
    "function": {"name": "add", "arguments": '{"a"'},
}
CONVERSATIONS = {
    "openai": (openai_agent, [chat(None, ("add", {"a": 1})), chat("ok")]),
    "openai streamed": (
        openai_agent,
        [
            chat_stream(
                {"tool_calls": [CALL_START]},
                {"tool_calls": [{"index": 0, "function": {"arguments": ": 1}"}}]},
            ),
            chat_stream({"content": "o"}, {"content": "k"}),
        ],
    ),
    "anthropic": (anthropic_agent, [claude(None, ("add", {"a": 1})), claude("ok")]),
    "anthropic streamed": (
        anthropic_agent,
        [
            claude_stream(
                {"type": "tool_use", "id": "c", "name": "add", "input": {}},
                *({"type": "input_json_delta", "partial_json": part} for part in ('{"a"', ": 1}")),
            ),
            claude_stream(
                {"type": "text", "text": ""},
                *({"type": "text_delta", "text": part} for part in "ok"),
            ),
        ],
    ),
    "responses": (responses_agent, RESPONSES),
    "responses streamed": (
        responses_agent,
        [streamed({"type": "response.completed", "response": each}) for each in RESPONSES],
    ),
}


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_every_sdk_gives_the_same_steps(serve, name):
    agent, replies = CONVERSATIONS[name]
    server = serve(*replies)
    report = proxied(lambda input, trial: agent(input, trial, "streamed" in name), server)
    assert steps_in(report) == [
        ("message", "user", None, "question"),
        ("model", "m-1", None, ""),
        ("tool", "add", {"a": 1}, "3"),
        ("model", "m-1", None, "ok"),
    ]
    model = details_in(report["recording"])[0].steps[1]
    assert (outcomes(report), report["tokens"], model.tools, model.usage.cached_tokens) == (
        {"1": "P"},
        24,
        ["add"],
        4,
    )
    assert server.requests[0].path in ("/v1/chat/completions", "/v1/messages", "/v1/responses")
    assert KEY in str(server.requests[0].headers)


@pytest.mark.parametrize(
    ("name", "path", "last_event"),
    [
        ("openai", "/chat/completions", "[DONE]"),
        ("anthropic", "/messages", "message_stop"),
        ("responses", "/responses", "response.completed"),
    ],
)
def test_a_reply_comes_before_its_tools_result_though_its_stream_stays_open(
    serve, name, path, last_event
):
    _, (calling, _) = CONVERSATIONS[f"{name} streamed"]
    _, (_, answering) = CONVERSATIONS[name]

    def lingering(handler):
        calling(handler)
        handler.released.wait()

    def hasty_agent(input, trial):
        url = trial.env["OPENAI_BASE_URL"] + path
        key, result = {
            "openai": ("messages", {"role": "tool", "tool_call_id": "c", "content": "3"}),
            "anthropic": (
                "messages",
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": "c", "content": "3"}],
                },
            ),
            "responses": ("input", {"type": "function_call_output", "call_id": "c", "output": "3"}),
        }[name]
        with httpx.stream("POST", url, json={key: [QUESTION]}) as first:
            lines = first.iter_lines()
            next(line for line in lines if line.startswith("data:") and last_event in line)
            httpx.post(url, json={key: [QUESTION, result]})
        return "ok"

    assert steps_in(proxied(hasty_agent, serve(lingering, answering))) == [
        ("message", "user", None, "question"),
        ("model", "m-1", None, ""),
        ("tool", "add", {"a": 1}, "3"),
        ("model", "m-1", None, "ok"),
    ]


def test_a_stream_is_passed_on_as_it_arrives(serve):
    heard, in_time = threading.Event(), []
    server = serve(
        streamed(
            chunk({"content": "o"}),
            lambda: in_time.append(heard.wait(10)),
            chunk({"content": "k"}, "stop"),
        )
    )

    def agent(input, trial):
        chunks = openai_client(trial).chat.completions.create(
            model="m", messages=[QUESTION], stream=True
        )
        return "".join(heard.set() or each.choices[0].delta.content for each in chunks)

    assert (outcomes(proxied(agent, server)), in_time) == ({"1": "P"}, [True])


@pytest.mark.parametrize(
    ("reply", "settings", "outcome"),
    [
        (error(529), {}, "E"),
        (error(429), {}, "E"),
        (dropped, {}, "E"),
        (stalled, {"request_timeout": 30}, "E"),
        (stalled, {"timeout": 180}, "E"),
        (streamed(chunk({"content": "o"}), {"error": {"message": "overloaded"}}), {}, "E"),
        ((200, b"{oops"), {}, "E"),
        (error(400, code="context_length_exceeded"), {}, "F"),
        (error(400), {}, "F"),
        (error(401, message=f"bad key {KEY}"), {}, ""),
    ],
    ids=range(10),
)
def test_a_trial_that_died_of_the_provider_is_not_a_fail(serve, reply, settings, outcome):
    report = proxied(
        lambda input, trial: openai_agent(input, trial, True), serve(reply), **settings
    )
    assert outcomes(report) == {"1": outcome}
    assert KEY not in Path(report["recording"]).read_text()


def test_an_outage_that_the_agent_got_past_does_not_excuse_a_wrong_answer(serve):
    def agent(input, trial):
        client = openai_client(trial).with_options(max_retries=1)
        return (
            client.chat.completions.create(model="m", messages=[QUESTION])
            .choices[0]
            .message.content
        )

    report = proxied(agent, serve(error(503, {"retry-after-ms": 1}), chat("wrong")))
    assert (outcomes(report), [step[0] for step in steps_in(report)]) == (
        {"1": "F"},
        ["message", "provider", "model"],
    )


def test_the_proxy_serves_only_a_live_trials_own_path_and_only_its_upstream(serve):
    server, earlier = serve({"data": []}), []

    def agent(input, trial):
        base = trial.env["OPENAI_BASE_URL"]
        root = base.removesuffix("/openai/v1")
        wrong = [
            root[:-4] + "0000/openai/v1/models",
            root + "/other/x",
            base + "/%2e%2e/admin",
            *earlier,
        ]
        earlier.append(base + "/models")
        with httpx.Client(trust_env=False, verify=False) as client:
            assert {client.get(url).status_code for url in wrong} == {404}
            assert client.get(base + "/models?a=b").status_code == 200
        assert base.startswith("http://127.0.0.1:")
        return "ok"

    assert outcomes(proxied(agent, server, 2)) == {"1": "PP"}
    assert [request.path for request in server.requests] == ["/v1/models?a=b"] * 2


def usage(tokens):
    return {"gen_ai.usage.input_tokens": tokens, "gen_ai.usage.output_tokens": 1}


def test_spans_from_the_sdk_become_steps_and_no_token_counts_twice():
    def agent(input, trial):
        provider = TracerProvider()
        exporter = OTLPSpanExporter(
            trial.env["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"], compression=Compression.Gzip
        )
        provider.add_span_processor(BatchSpanProcessor(exporter))
        start = provider.get_tracer("test").start_as_current_span

        def span(name, attributes):
            return start(name, attributes=attributes)

        said = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": trial.id}]}])
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "add"}
        with span("invoke_agent a", {"gen_ai.operation.name": "invoke_agent", **usage(30)}):
            with (
                span("framework", {"openinference.span.kind": "LLM", "llm.token_count.prompt": 10}),
                span(
                    "chat m",
                    {
                        "gen_ai.operation.name": "chat",
                        "gen_ai.request.model": "m",
                        "gen_ai.output.messages": said,
                        **usage(10),
                    },
                ),
            ):
                provider.force_flush()
            with (
                span("execute_tool add", tool | {"gen_ai.tool.call.arguments": '{"a": 1}'}),
                span("tools/call add", {"mcp.method.name": "tools/call"}),
                span("tools/call add", tool | {"error.type": "tool_error"}),
            ):
                pass
            with span(
                "look",
                {
                    "openinference.span.kind": "TOOL",
                    "tool.name": "look",
                    "input.value": "x",
                    "output.value": "y",
                },
            ):
                pass
            with span(
                "llm",
                {
                    "openinference.span.kind": "LLM",
                    "llm.model_name": "n",
                    "llm.token_count.prompt": 20,
                    "llm.cost.total": 0.5,
                },
            ):
                pass
        provider.shutdown()
        return True

    report = passgrid.run(agent, ["q", "r", "s"], 1, capture="otel").to_dict()
    assert (report["tokens"], report["cost"]) == (3 * 31, 1.5)
    assert all(detail.steps[0].text == detail.task for detail in details_in(report["recording"]))
    assert steps_in(report)[1:] == [
        ("tool", "add", {"a": 1}, "tool_error"),
        ("tool", "look", "x", "y"),
        ("model", "n", None, ""),
    ]


def test_otlp_in_json_a_repeated_span_and_bad_bodies():
    attributes = {
        "gen_ai.request.model": {"stringValue": "m"},
        "gen_ai.usage.prompt_tokens": {"intValue": "7"},
    }
    span = {
        "traceId": "AB" * 16,
        "spanId": "CD" * 8,
        "name": "chat",
        "attributes": [{"key": k, "value": v} for k, v in attributes.items()],
    }
    export, answers = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}, []

    def agent(input, trial):
        with httpx.Client(
            base_url=trial.env["OTEL_EXPORTER_OTLP_ENDPOINT"], trust_env=False, verify=False
        ) as client:
            answers.append(client.post("/v1/traces", json=export))
            span["spanId"] = span["spanId"].lower()
            answers.append(client.post("/v1/traces", json=export))
            answers.extend(
                client.post(path, content=body)
                for path, body in (("/v1/metrics", b""), ("/v1/traces", b"\xff\xff"))
            )
            bomb = gzip.compress(bytes(65 * 2**20), 1)
            answers.append(
                client.post("/v1/traces", content=bomb, headers={"content-encoding": "gzip"})
            )
        return True

    report = passgrid.run(agent, ["q"], 1, capture="otel").to_dict()
    assert [answer.status_code for answer in answers] == [200, 200, 200, 400, 413]
    assert (answers[0].json(), report["tokens"]) == ({}, 7)
    # Each body that was lost leaves a gap, which passgrid signs.
    assert [step[1] for step in steps_in(report)] == ["m", "passgrid", "passgrid"]


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_every_sdk_takes_its_replies_from_a_tape(serve, name):
    agent, replies = CONVERSATIONS[name]
    server = serve(*replies)
    report = proxied(
        lambda input, trial: agent(input, trial, "streamed" in name), server, tape=True
    )
    (taped,) = details_in(report["recording"])
    again = played_back(lambda input, trial: agent(input, trial, "streamed" in name), server, taped)
    assert again.verdict.outcome == "pass" and len(server.requests) == 2
    assert [step.text for step in again.detail.steps] == [step.text for step in taped.steps]
    assert [taped.steps[call.step].kind for call in taped.tape.calls] == ["model", "model"]


def played_back(agent, server, taped):
    values = {"capture": "proxy", "agent": {"python": "agent", "base_url": server.url + "/v1"}}
    harness = Harness.build(schema.build(values), set(), {"agent": agent})
    request = TrialRequest(
        Task("1", "question", "ok"), 1, "default", 0, branch=Branch(taped.tape, 2)
    )
    results = []
    run_requests(
        LocalExecutor(harness), [[request]], lambda _, result: results.append(result), print
    )
    return results[0]


@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_a_secret_that_is_streamed_in_pieces_is_not_on_the_tape(serve, name):
    pieces = ["it is ", KEY[:7], KEY[7:14], KEY[14:]]
    stream = chat_stream(*({"content": piece} for piece in pieces))
    if name == "anthropic":
        deltas = ({"type": "text_delta", "text": piece} for piece in pieces)
        stream = claude_stream({"type": "text", "text": ""}, *deltas)
    agent, _ = CONVERSATIONS[name]
    report = proxied(lambda input, trial: agent(input, trial, True), serve(stream), tape=True)
    (call,) = details_in(report["recording"])[0].tape.calls
    assert "it is [secret:" in call.reply
    assert not any(piece in call.reply for piece in pieces[1:])
