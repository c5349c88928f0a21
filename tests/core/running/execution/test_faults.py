import json
import random
import sys

import pytest
from pytest import approx

import passgrid as library
from passgrid.core.records.faults import KINDS, POP_UP

from support import lines_of, passgrid, report_of, write
from support.recordings import details_in
from support.servers import Scripted, chat, claude
from support.traces import explained

SEEN = {
    "undisturbed": {"item_id": 2},
    "timeout": "TimeoutError",
    "reset": "ConnectionResetError",
    "rate-limit": "RuntimeError",
    "empty": {},
    "truncated": '{"item_',
    "stale": {"item_id": 1},
    "schema": {"data": {"ItemId": 2}, "api_version": 2},
    "pop-up": {"notice": POP_UP, "item_id": 2},
    "frozen": {"item_id": 1},
    "disappears": "LookupError",
}


def look(number):
    return {"item_id": number}


def test_each_kind_reaches_a_python_tool_and_is_marked():
    seen = {}

    def agent(input, trial):
        for number in (1, 2):
            try:
                seen[trial.condition] = trial.tool(look)(number)
            except Exception as error:
                seen[trial.condition] = type(error).__name__
        return True

    report = library.run(agent, ["a"], 1, fault=dict.fromkeys(KINDS, 1)).to_dict()
    assert seen == SEEN
    last = {each.condition: each.steps[-1] for each in details_in(report["recording"])}
    assert all(last[kind].fault == kind and last[kind].arguments == {"number": 2} for kind in KINDS)


def test_faults_are_seeded_and_a_failure_under_one_is_a_fail():
    async def fetch():
        return "ok"

    async def agent(input, trial):
        try:
            return bool(await trial.tool(fetch)())
        except TimeoutError as error:
            raise library.NoVerdict("it timed out") from error

    one, two = (
        library.run(agent, range(40), 6, fault=["timeout:30%", "pop-up"], seed=3, jobs=j).to_dict()
        for j in (1, 9)
    )
    assert [each["per_task"] for each in one["conditions"]] == [
        each["per_task"] for each in two["conditions"]
    ]
    assert one["conditions"][1]["trials"]["errors"] == 0
    found = explained(one["recording"])
    drops = {kind: each["difference"] for kind, each in found["measures"]["faults"].items()}
    assert drops["timeout"]["value"] == approx(-0.3, abs=0.07) and drops["pop-up"]["value"] == 0
    assert [each["text"].split()[2] for each in found["findings"]] == ["`timeout`"]
    assert {flip["blame"] for flip in found["conditions"][1]["flips"]} == {"environment"}


def test_an_agent_that_faults_cannot_reach_is_refused():
    assert "cannot reach" in passgrid("run", "--disturb", "--", "true", code=2).stderr
    assert (
        "Did you mean 'timeout'"
        in passgrid("run", "--fault", "timout", "--", "true", code=2).stderr
    )


def test_the_tool_loop_loses_a_tool():
    write("shop.py", "def pay() -> str:\n    open('paid', 'w')\ndef wait() -> str: ...\n")
    model = Scripted(chat(None, ("pay", {})), chat("ok"))
    agent = {"model": "m", "base_url": model.url, "tools": "shop", "faults": {"disappears": 1}}
    library.run(agent, [("go", "ok")], 1)
    model.close()
    assert [tool["function"]["name"] for tool in model.requests[1].body["tools"]] == ["wait"]
    assert "no tool 'pay'" in model.requests[1].body["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("kind", "told", "runs"),
    [("frozen", ["1", "1"], 1), ("stale", ["1", "1"], 2), ("empty", ["", ""], 2)],
)
def test_the_tool_loop_spoils_results_and_a_frozen_tool_does_not_run(kind, told, runs):
    write(
        "shop.py",
        """
        def count() -> int:
            with open("calls", "ab") as calls:
                calls.write(b"\\n")
                return calls.tell()
        """,
    )
    model = Scripted(chat(None, ("count", {})), chat(None, ("count", {})), chat("ok"))
    library.run(
        {"model": "m", "base_url": model.url, "tools": "shop", "faults": {kind: 1}},
        [("go", "ok")],
        1,
    )
    model.close()
    assert [
        m["content"] for m in model.requests[-1].body["messages"] if m["role"] == "tool"
    ] == told
    assert len(lines_of("calls")) == runs


AGENTS = {
    "openai": """
        import openai
        client, messages = openai.OpenAI(api_key="k"), [{"role": "user", "content": "go"}]
        tools = [{"type": "function", "function": {"name": n, "parameters": {}}} for n in "ab"]
        while (said := client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message).tool_calls:
            messages += [said, {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "12345678"}]
    """,
    "anthropic": """
        import anthropic
        client, messages = anthropic.Anthropic(api_key="k"), [{"role": "user", "content": "go"}]
        tools = [{"name": n, "input_schema": {}} for n in "ab"]
        while (said := client.messages.create(model="m", max_tokens=9, messages=messages, tools=tools).content)[0].type == "tool_use":
            result = {"type": "tool_result", "tool_use_id": said[0].id, "content": "12345678"}
            messages += [{"role": "assistant", "content": said}, {"role": "user", "content": [result]}]
    """,
}


@pytest.mark.parametrize(
    ("sdk", "kind", "given", "tools"),
    [("openai", "truncated", '"1234"', 2), ("anthropic", "disappears", "there is no tool", 0)],
)
def test_the_proxy_disturbs_an_unmodified_agent_and_keeps_its_history_the_same(
    sdk, kind, given, tools
):
    reply = chat if sdk == "openai" else claude
    model = Scripted(reply(None, ("a", {})), reply(None, ("b", {})), reply("ok"))
    agent = {
        "command": [sys.executable, str(write("agent.py", AGENTS[sdk]))],
        "base_url": model.url,
    }
    agent |= {"provider": sdk, "faults": {kind: 1}, "temperature": 0}
    report = library.run(agent, attempts=1, capture="proxy").to_dict()
    model.close()
    second, last = (request.body for request in model.requests[1:])
    assert last["messages"][:3] == second["messages"] and json.dumps(last).count(given) == 2
    assert (len(last.get("tools", ())), last["temperature"]) == (tools, 0)
    assert [
        step.fault for step in details_in(report["recording"])[0].steps if step.kind == "tool"
    ] == [kind] * 2


def test_the_variance_is_split():
    """The model errs on 20% of samples and the tool on 10% of calls; the server is steady."""
    write(
        "shop.py",
        "import random\ndef price(trial) -> str:\n    return 'bad' if random.Random(f'p{trial.seed}').random() < 0.1 else 'ok'\n",
    )

    def reply(handler):
        last, sampled = handler.body["messages"][-1], handler.body.get("temperature") != 0
        if last["role"] == "user":
            return chat(None, ("price", {}))
        return chat(
            "bad"
            if sampled and random.Random(handler.body["seed"]).random() < 0.2
            else last["content"]
        )

    model = Scripted(reply)
    agent = {"model": "m", "base_url": model.url, "tools": "shop"}
    report = library.run(
        agent, [(str(n), "ok") for n in range(12)], 12, variance=True, seed=1
    ).to_dict()
    model.close()
    split = explained(report["recording"])["measures"]["variance"]
    # Two trials disagree 2p(1 − p) of the time: 0.40 at p = 0.72, and 0.18 at p = 0.9.
    assert (split["sampling"], split["environment"]) == approx((0.22, 0.18), abs=0.1)
    assert split["serving"] == 0


def test_the_demo_shows_it():
    report = report_of("demo", "--disturb", "--fast", "--limit", 3, "-n", 1, "--seed", 1)
    assert [each["name"] for each in report["comparisons"]] == list(KINDS)
