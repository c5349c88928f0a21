import os
import socket
import subprocess
import sys

import pytest

from support import ROOT, outcomes, report_of, wait_until
from support.recordings import steps_in
from support.servers import chat, free_port, streamed

EXAMPLES = ROOT / "examples"


def run(name, *flags, **env):
    return report_of(
        "run", EXAMPLES / name, "-n", 1, "--seed", 0, "--limit", 1, *flags, env=os.environ | env
    )


@pytest.mark.parametrize("name", ["python", "otel"])
def test_examples_that_need_no_server(name):
    report = run(name)
    assert (outcomes(report), steps_in(report)[0][1::2]) == ({"add": "P"}, ("calculate", "685"))


@pytest.mark.parametrize("name", ["url", "a2a"])
def test_examples_with_a_server_of_their_own(name):
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    server = subprocess.Popen(
        [sys.executable, EXAMPLES / name / "server.py", str(port := free_port())]
    )
    try:
        wait_until(listening)
        assert outcomes(run(name, f"--{name}", f"http://127.0.0.1:{port}", AGENT_TOKEN="t")) == {
            "add": "P"
        }
    finally:
        server.kill()
        server.wait()


def test_examples_that_ask_a_model(serve):
    server = serve(chat(None, ("calculate", {"a": 418, "sign": "+", "b": 267})), chat("685"))
    report = run("model", "--base-url", server.url)
    assert (outcomes(report), steps_in(report)[1][3]) == ({"add": "P"}, "685")
    report = run(
        "proxy",
        "--base-url",
        serve(streamed({"choices": [{"delta": {"content": "685"}}]}, "[DONE]")).url,
    )
    assert (outcomes(report), len(steps_in(report))) == ({"add": "P"}, 4)
    assert outcomes(run("command", OPENAI_BASE_URL=serve(chat("Paris.")).url)) == {
        "capital-france": "P"
    }


def test_the_conversation_is_graded_on_its_final_state():
    report = report_of("run", EXAMPLES / "conversation", "-n", 20, "--seed", 0)
    letters = outcomes(report)
    assert letters["plain"] == "P" * 20 and set(letters["changes-their-mind"]) == {"P", "F"}
    assert report["warnings"] == []
    explained = report_of("explain")
    assert "book got people 4, not 6" in str(explained) and "cache" not in str(
        explained["findings"]
    )
