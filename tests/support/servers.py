"""Scripted HTTP servers on loopback."""

import contextlib
import json
import select
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from support import clock


class Request(NamedTuple):
    path: str
    headers: dict
    body: object
    at: float


class Scripted:
    """Answers with each reply in turn, and then keeps to the last.

    A reply is JSON data, `(status, data, headers)`, or a function of the handler that may return one.
    """

    def __init__(self, *replies):
        self.replies = list(replies)
        self.requests = []
        self.released = threading.Event()  # Set on closing, for replies that are still waiting.
        script = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                raw = self.rfile.read(int(self.headers.get("content-length", 0)))
                self.body = json.loads(raw or "null")
                self.released = script.released
                headers = {name.lower(): value for name, value in self.headers.items()}
                script.requests.append(Request(self.path, headers, self.body, time.monotonic()))
                reply = script.next_reply()
                with contextlib.suppress(ConnectionError):
                    if callable(reply):
                        reply = reply(self)
                    if isinstance(reply, tuple):
                        self.answer(*reply)
                    elif reply is not None:
                        self.answer(200, reply)

            do_GET = do_POST

            def answer(self, status, data, headers=None):
                body = data if isinstance(data, bytes) else json.dumps(data).encode()
                self.begin(
                    status,
                    {"content-type": "application/json", "content-length": len(body)}
                    | (headers or {}),
                )
                self.wfile.write(body)

            def begin(self, status, headers):
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, str(value))
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket.listen(128)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def next_reply(self):
        if len(self.replies) > 1:
            return self.replies.pop(0)
        return self.replies[0]

    def close(self):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def dropped(handler):
    """Close the connection without an answer."""
    return None


def stalled(handler):
    """Begin a stream and fall silent, while this process's clock races until the client hangs up.

    A timeout of a minute then passes in about half a second.
    """
    handler.begin(200, {"content-type": "text/event-stream"})
    handler.wfile.write(b'data: {"choices": [{"index": 0, "delta": {"content": "o"}}]}\n\n')
    while not handler.released.is_set():
        hung_up, _, _ = select.select([handler.connection], [], [], 0.05)
        if hung_up:
            return
        clock.skip(5)


def streamed(*events):
    """A function among the events is called at that point of the stream."""

    def reply(handler):
        handler.begin(200, {"content-type": "text/event-stream"})
        for event in events:
            if callable(event):
                event()
            elif isinstance(event, str):
                handler.wfile.write(f"data: {event}\n\n".encode())
            else:
                named = f"event: {event['type']}\n" if "type" in event else ""
                handler.wfile.write(f"{named}data: {json.dumps(event)}\n\n".encode())

    return reply


def chat(text=None, *calls):
    """An OpenAI reply. A call is a name and its arguments, as data or as raw text."""
    message = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [_openai_call(name, arguments) for name, arguments in calls]
    usage = {
        "prompt_tokens": 10,
        "completion_tokens": 2,
        "prompt_tokens_details": {"cached_tokens": 4},
    }
    return {
        "model": "m-1",
        "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
        "usage": usage,
    }


def ended(reply, finish, **more):
    """A `chat` reply with another finish reason, and with more keys in its message."""
    (choice,) = reply["choices"]
    message = choice["message"] | more
    return reply | {"choices": [choice | {"finish_reason": finish, "message": message}]}


def _openai_call(name, arguments):
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments)
    function = {"name": name, "arguments": arguments}
    return {"id": f"call_{name}", "type": "function", "function": function}


def claude(text=None, *calls, stop="end_turn"):
    """An Anthropic reply. A call is a name and its arguments."""
    blocks = [{"type": "text", "text": text}] if text else []
    blocks += [
        {"type": "tool_use", "id": f"call_{name}", "name": name, "input": arguments}
        for name, arguments in calls
    ]
    usage = {
        "input_tokens": 3,
        "cache_read_input_tokens": 4,
        "cache_creation_input_tokens": 3,
        "output_tokens": 2,
    }
    return {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": "m-1",
        "content": blocks,
        "stop_reason": stop,
        "usage": usage,
    }


def response(*items, incomplete=None):
    """A reply of the Responses API. `incomplete` is the reason why it is."""
    usage = {"input_tokens": 10, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}}
    reply = {"model": "m-1", "status": "completed", "output": list(items), "usage": usage}
    if incomplete:
        reply |= {"status": "incomplete", "incomplete_details": {"reason": incomplete}}
    return reply


def output_text(text):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "role": "assistant", "content": content}


def error(status, headers=None, **fields):
    return status, {"error": {"message": "it broke"} | fields}, headers
