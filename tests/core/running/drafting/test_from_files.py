"""`draft FILE...`, with a scripted model that also invents quotes and tools."""

import json
import os
import sys
from pathlib import Path

import pytest

from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.expected_calls import ExpectedCall
from passgrid.core.running.drafting.agent_tools import tools_for
from passgrid.core.running.drafting.author import records_in
from passgrid.core.running.drafting.material import find_quote, read_documents, rules_in

from support import outcomes, passgrid, report_of, write
from support.servers import chat, claude, ended, error

POLICY = """
# Refunds

Refund an order within 30 days
of its delivery. Never refund more than $100.

- Gift cards are not refundable
- Hand angry customers to a person
"""
AGENT = """
open("ran", "w").close()
print("loading")
DB_PASSWORD = "hunter2hunter2"
API_KEY = "opensesame"
password = DB_PASSWORD

def look_up(order_id: str): "Find an order."
def refund(order_id: str, amount: float): "Refund an order."
def escalate(): "Call a person."
def helper(): pass

TOOLS = [look_up, refund, escalate]
"""
WITHIN = "Refund an order within 30 days of its delivery."


def task(name, quote=WITHIN, **more):
    return {"id": name, "input": f"Please do {name}.", "quote": quote} | more


def refund(**arguments):
    return [{"tool": "refund", "arguments": arguments}]


def draft(server, *more, **options):
    write("policy.md", POLICY)
    write("agent.py", AGENT)
    model = ["--model", "m", "--base-url", server.url]
    done = passgrid("draft", "agent.py", "policy.md", *model, *more, **options)
    write("drafts.jsonl", done.stdout)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def test_only_sound_tasks_are_kept_and_they_run_as_they_are(serve):
    tasks = [
        task("good", expected_calls=refund(order_id=7, amount="20"), forbidden_calls=[]),
        task("cap", "Never refund more than $100.", expected_calls=[], forbidden_calls=["ref*"]),
        task("polite", rubric="It is polite.", kind="edge"),
        task("made-up", "Refund an order within 90 days", rubric="Yes."),
        task("part", "Never refund more than $10", rubric="Yes."),
        task("tiny", "an", rubric="Yes."),
        task("tool", expected_calls=[{"tool": "helper"}]),
        task("banned", forbidden_calls=["wire_money"]),
        task("parameter", expected_calls=refund(currency="EUR")),
        task("type", expected_calls=refund(amount="lots")),
        task("both", expected_calls=refund(amount=1), forbidden_calls=["refund"]),
        task("twin", input="please  do GOOD", rubric="Yes."),
        task("ungraded"),
    ]
    kept, said = draft(serve(chat(json.dumps({"tasks": tasks}))))
    assert [each["id"] for each in kept] == ["good", "cap", "polite"]
    assert kept[0]["expected_calls"] == refund(order_id="7", amount=20)
    assert kept[0]["quote"] in POLICY and kept[0]["source"] == "policy.md:3"
    assert "expected_calls" not in kept[1] and all(each["model_written"] for each in kept)
    for words in (
        "Kept 3 of 13",
        "made-up: its quote is in none",
        "tool: the agent has no tool 'helper'",
        "parameter: refund has no parameter currency",
        "twin: it is a duplicate of good",
        "2 of 4 rules:\n  policy.md:6: - Gift cards",
        "tools:\n  look_up\n  escalate\n",
    ):
        assert words in said
    assert not Path("ran").exists()

    judge = ["--judge-model", "j", "--judge-base-url", serve(chat('{"verdict": "pass"}')).url]
    step = json.dumps(refund(order_id="7", amount=20)[0])
    agent = write("a.sh", f"echo '{step}' > $PASSGRID_STEPS; echo done")
    report = report_of("run", "--tasks", "drafts.jsonl", "-n", 1, *judge, "--", "sh", agent)
    assert outcomes(report) == {"good": "P", "cap": "F", "polite": "P"}


def test_the_cost_comes_first_and_only_named_files_are_sent_masked(serve):
    write("passgrid.toml", "[prices.m]\ninput = 0\noutput = 10")
    write("other.md", "Unnamed words")
    server = serve(claude(json.dumps([task("a", rubric="Yes.")])))
    _, said = draft(server, "--dry-run")
    assert "at most 8,000 out. That is up to $0.08" in said and not server.requests
    env = os.environ | {"SHOP_TOKEN": "angry customers"}
    kept, said = draft(server, "--provider", "anthropic", env=env)
    sent = json.dumps(server.requests[0].body)
    assert len(kept) == 1 and "Gift cards" in sent
    assert not any(words in sent + said for words in ("hunter2", "sesame", "angry cust", "Unnamed"))


def test_named_tools_are_loaded_and_what_they_print_stays_out_of_the_tasks(serve):
    server = serve(chat(json.dumps([task("a", expected_calls=["helper"])])))
    kept, said = draft(server, "--tools", "agent")
    assert kept[0]["expected_calls"] == [{"tool": "helper", "arguments": {}}] and "loading" in said


def test_the_tools_of_an_mcp_server_keep_their_real_names(serve):
    write(
        "server.py",
        """
        from mcp.server import MCPServer
        server = MCPServer("shop")
        @server.tool(name="shop.add")
        def add(amount: int) -> int: return amount
        server.run()
        """,
    )
    call = {"tool": "shop.add", "arguments": {"amount": 2}}
    server = serve(chat(json.dumps([task("a", expected_calls=[call])])))
    kept, _ = draft(server, "--mcp", f"{sys.executable} server.py")
    assert kept[0]["expected_calls"] == [call]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (chat("I would rather not."), "holds no task"),
        (error(401), "A request failed"),
        (ended(chat('[{"input": "a", "quo'), "length"), "--max-output-tokens"),
    ],
)
def test_a_draft_without_a_task_says_why(serve, reply, words):
    kept, said = draft(serve(reply), code=4)
    assert not kept and words in said


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["big.md", "--model", "m"], "the limit is 400,000"),
        ([".", "--model", "m"], "not a file"),
        (["big.md"], "--model"),
        (["big.md", "--failures", "latest"], "one thing"),
    ],
)
def test_bad_input_sends_nothing(serve, arguments, words):
    write("big.md", "x" * 400_001)
    server = serve(chat("[]"))
    assert words in passgrid("draft", *arguments, "--base-url", server.url, code=2).stderr
    assert not server.requests


@pytest.mark.parametrize(
    "reply",
    [
        "[A, B]",
        "A\nB",
        '{"tasks": [A, B]}',
        "Here [1] they are:\n```json\n[A,\nB,]\n```\nEnjoy {them}!",
        "First:\n```\nA\n```\nThen:\n```\nB\n```",
        '{"tasks": [A, B, {"input": "cut o',
    ],
)
def test_a_reply_is_read_however_it_is_wrapped(reply):
    first, second = {"input": "a ] {"}, {"input": "b", "calls": [{"input": 1}]}
    reply = reply.replace("A", json.dumps(first)).replace("B", json.dumps(second))
    assert list(records_in(reply, {"input"})) == [first, second]


def documents_of(name, text):
    return read_documents([write(name, text)], Secrets([]))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", "@mcp.tool(name='pay')\nasync def f(ctx, amount): ...\ndef other(): ..."),
        ("a.py", "@function_tool(name_override='pay')\ndef other(amount): ...\ntools = [other]"),
        ("a.py", "class Shop:\n def pay(self, amount): ...\n def _other(self): ..."),
        (
            "a.py",
            "T = [{'function': {'name': 'pay', 'parameters': {'properties': {'amount': {}}}}}]",
        ),
        ("a.json", '{"tools": [{"name": "pay", "input_schema": {"properties": {"amount": {}}}}]}'),
        ("a.yaml", "- name: pay\n  parameters:\n    amount: number"),
        ("a.ts", "const pay = tool({ parameters: z.object({ amount: z.number() }) })"),
    ],
)
def test_tools_are_read_from_files(name, text):
    tools = tools_for(Settings(), documents_of(name, text), Secrets([]))
    call = ExpectedCall("pay", {"amount": 1})
    assert tools.fitted(call) == call
    for wrong in (ExpectedCall("other"), ExpectedCall("pay", {"ctx": 1})):
        with pytest.raises(ValueError, match="has no"):
            tools.fitted(wrong)


def test_the_rules_of_code_are_the_lines_that_command_something():
    documents = documents_of("a.py", 'import os\nPROMPT = """\nNever share a PIN.\n"""')
    (rule,) = rules_in(documents[0])
    assert rule.place == "a.py:3" and rule.overlaps(find_quote("share  a PIN.", documents))
