"""`draft --reword` keeps numbers and names, and its output runs as a condition."""

import json
import os

from support import passgrid, report_of, write
from support.servers import chat, error

CAMPAIGN = """
tasks = "both.jsonl"
command = ["sh", "-c", "echo $0 | grep -q Kindly || echo ok", "{input}"]
[conditions.original]
[conditions.reworded]
agent.prompt = "{reworded}"
"""


def reword(server, tasks, **options):
    write("tasks.jsonl", "\n".join(map(json.dumps, tasks)))
    model = ["--model", "m", "--base-url", server.url]
    done = passgrid("draft", "--reword", "tasks.jsonl", *model, **options)
    write("both.jsonl", done.stdout)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def kindly(handler):
    return chat(json.dumps({"reworded": "Kindly: " + handler.body["messages"][-1]["content"]}))


def test_a_rewording_must_keep_numbers_and_names(serve):
    kept = {
        "Refund order A-12 for Alice.": "Alice wants her money back for order A-12.",
        "Divide the 10 pies by 2": "How many are 10 pies over two?",
        "What is the capital of France?": "Name the city that governs France.",
    }
    refused = {
        "Refund $20.": "Give back $200.",
        "Refund $21.": "Give back €21.",
        "Add 5 and 5": "Sum up 5",
        "Add -4 and 1": "Sum 4 and 1",
        "Book two seats": "Reserve three seats",
        "Alice wants a refund.": "Bob would like his money back.",
        "Send it to Anna.": "Forward it to Annabel.",
        "Write to bo@x.org": "Mail bo@y.org",
        'Say "red fox"': 'Utter "red dog"',
        "Book a flight": "Get me a flight to Rome",
        "Say hello": '{"answer": "hello"}',
    }
    replies = kept | refused
    server = serve(lambda handler: chat(replies[handler.body["messages"][-1]["content"]]))
    tasks, said = reword(server, [{"input": text, "expected": "hidden"} for text in replies])
    assert [task["reworded"] for task in tasks] == [*kept.values(), *refused]
    assert ["reworded_by" in task for task in tasks] == [text in kept for text in replies]
    assert "Reworded 3 of 14" in said and "9: the rewording loses Alice" in said
    assert "hidden" not in str(server.requests)


def test_the_condition_shows_whether_wording_matters(serve):
    reword(serve(kindly), [{"input": f"say {n}", "expected": "ok"} for n in range(6)])
    write("passgrid.toml", CAMPAIGN)
    original, reworded = report_of("run", "-n", 4)["conditions"]
    assert (original["pass_rate"]["value"], reworded["pass_rate"]["value"]) == (1, 0)
    assert "worse" in passgrid("report", "latest").stdout


def test_options_and_earlier_messages_reach_the_agent_too(serve):
    earlier = [{"role": "system", "content": "Be brief."}]
    (quiz, talk, turns), _ = reword(
        serve(kindly),
        [
            {"question": "which?", "choices": ["Mars", "Venus"], "answer": 1},
            {"input": [*earlier, {"role": "user", "content": "hi"}]},
            {"turns": ["one", "more"]},
        ],
    )
    assert quiz["reworded"].startswith("Kindly: which?\n\nA) Mars") and quiz["expected"] == "B"
    assert json.loads(talk["reworded"]) == [*earlier, {"role": "user", "content": "Kindly: hi"}]
    assert turns["reworded"] == "Kindly: one"


def test_a_preamble_is_left_out_and_accents_survive_any_encoding(serve):
    server = serve(chat("Here it is:\n```\nSay hello to Zoë\n```"))
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    (task,), _ = reword(server, [{"input": "Say hi to Zoë"}], env=env, fresh=True)
    assert task["reworded"] == "Say hello to Zoë"


def test_what_was_paid_for_survives_a_failed_request(serve):
    tasks, said = reword(serve(kindly, error(401)), [{"input": str(n)} for n in range(20)], code=4)
    assert len(tasks) == 20 and "Reworded 1 of 20" in said and "A request failed" in said
