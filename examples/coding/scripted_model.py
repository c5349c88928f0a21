"""A scripted stand-in for a model, behind OpenAI's Chat Completions API on 127.0.0.1.

It reads the faulty file, runs the test, writes a fix, shows the diff and submits. The request's
seed picks the fix: one of two valid ones, or a wrong one. Nothing here measures a real model.
"""

import contextlib
import json
import random
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

PORT = 8765
CHANCES = {"valid-a": 0.35, "valid-b": 0.35, "wrong": 0.3}
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


class Bug(NamedTuple):
    file: str
    test: str
    faulty_code: str
    fixes: dict[str, str]


BUGS = [
    Bug(
        file="shop/pages.py",
        test="tests.Pages",
        faulty_code="items // per_page",
        fixes={
            "valid-a": "(items + per_page - 1) // per_page",
            "valid-b": "len(range(0, items, per_page))",
            "wrong": "items // per_page + 1",
        },
    ),
    Bug(
        file="shop/prices.py",
        test="tests.Prices",
        faulty_code="cents - cents * percent // 100",
        fixes={
            "valid-a": "max(cents - cents * percent // 100, 0)",
            "valid-b": "cents - cents * min(percent, 100) // 100",
            "wrong": "abs(cents - cents * percent // 100)",
        },
    ),
    Bug(
        file="shop/tags.py",
        test="tests.Tags",
        faulty_code="sorted(set(tags))",
        fixes={
            "valid-a": "list(dict.fromkeys(tags))",
            "valid-b": "sorted(set(tags), key=tags.index)",
            "wrong": "sorted(set(tags), reverse=True)",
        },
    ),
]


class Turn(NamedTuple):
    """One reply of the model."""

    seed: int
    fix: str  # A key of CHANCES, the same throughout a conversation.
    number: int  # From 0.
    text: str
    command: str


def next_turn(request: dict) -> Turn:
    """Return the reply to a conversation. Raise LookupError if the script has none."""
    messages = request["messages"]
    prompts = [message["content"] for message in messages if message["role"] == "user"]
    results = [message["content"] for message in messages if message["role"] == "tool"]
    bug = bug_named_in(prompts[0])
    seed = request["seed"]
    [fix] = random.Random(seed).choices(list(CHANCES), weights=list(CHANCES.values()))

    fixed_source = ""
    if results:
        source = json.loads(results[0])["output"]
        fixed_source = source.replace(bug.faulty_code, bug.fixes[fix])
    script = [
        ("(A scripted model.) I will read the code.", f"cat {bug.file}"),
        ("I will run its test.", f"python3 -B -m unittest {bug.test}"),
        ("I will correct the last line.", f"cat > {bug.file} <<'EOF'\n{fixed_source}EOF"),
        ("I will look over the change.", "git diff"),
        ("That should fix it.", SUBMIT),
    ]
    text, command = script[len(results)]
    return Turn(seed=seed, fix=fix, number=len(results), text=text, command=command)


def bug_named_in(prompt: str) -> Bug:
    for bug in BUGS:
        if bug.file in prompt:
            return bug
    raise LookupError("the task names no file that the script knows")


def completion(turn: Turn, request: dict) -> dict:
    """Return the turn as a response body. Its token counts are made up, at 4 characters each."""
    call = {
        "id": f"call-{turn.seed}-{turn.number}",
        "type": "function",
        "function": {"name": "bash", "arguments": json.dumps({"command": turn.command})},
    }
    message = {"role": "assistant", "content": turn.text, "tool_calls": [call]}
    prompt_tokens = len(json.dumps(request["messages"])) // 4
    completion_tokens = len(turn.text + turn.command) // 4
    return {
        "id": f"scripted-{turn.seed}-{turn.number}",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
        "usage": {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
        },
    }


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 64  # Every running trial may connect at once.

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def reply_to(self, request: dict) -> Turn:
        return next_turn(request)


class Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # A killed trial hangs up.
            super().handle()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            request = json.loads(body)
            turn = self.server.reply_to(request)
        except (LookupError, ValueError) as error:
            # mini-swe-agent gives up at a 404, and would retry a 400 for minutes.
            self.send_json(404, {"error": {"message": f"No scripted reply: {error!r}"}})
        else:
            self.send_json(200, completion(turn, request))

    def send_json(self, status: int, value: dict) -> None:
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        """Stay quiet, since the live screen may share this terminal."""


if __name__ == "__main__":
    with ScriptedModel(PORT) as model, contextlib.suppress(KeyboardInterrupt):
        print(f"A scripted model is listening at {model.url}", file=sys.stderr)
        model.serve_forever()
