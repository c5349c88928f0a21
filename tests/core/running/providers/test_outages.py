import socket
import subprocess
import urllib.error

import httpx
import pytest

import passgrid
from passgrid.core.running.providers.outages import outage_behind

from support import outcomes
from support.servers import error

REQUEST = httpx.Request("POST", "http://127.0.0.1/")


def status_error(status):
    return httpx.HTTPStatusError("no", request=REQUEST, response=httpx.Response(status))


def raised_from(cause):
    wrapper = RuntimeError("the agent gave up")
    wrapper.__cause__ = cause
    return wrapper


@pytest.mark.parametrize(
    "exception",
    [
        status_error(503),
        status_error(429),
        status_error(401),
        httpx.ConnectError("refused"),
        httpx.ReadTimeout("silence"),
        ConnectionResetError(),
        socket.gaierror(),
        urllib.error.HTTPError("http://127.0.0.1/", 502, "bad gateway", {}, None),
        raised_from(status_error(529)),
        ExceptionGroup("in a task group", [ValueError(), status_error(500)]),
    ],
    ids=repr,
)
def test_outages(exception):
    assert outage_behind(exception)


@pytest.mark.parametrize(
    "exception",
    [
        KeyError("order 503"),
        RuntimeError("rate limit exceeded"),
        status_error(400),
        status_error(404),
        httpx.UnsupportedProtocol("no scheme"),
        TimeoutError(),
        BrokenPipeError(),
        SystemExit(503),
        subprocess.CalledProcessError(1, "git"),
    ],
    ids=repr,
)
def test_bugs(exception):
    assert outage_behind(exception) is None


@pytest.mark.parametrize(("status", "outcome"), [(503, "E"), (400, "F")])
def test_the_real_sdks_errors(serve, status, outcome):
    import anthropic
    import openai

    options = {"base_url": serve(error(status)).url, "api_key": "none", "max_retries": 0}

    def agent(input):
        if input == "openai":
            openai.OpenAI(**options).chat.completions.create(model="m", messages=[])
        anthropic.Anthropic(**options).messages.create(model="m", messages=[], max_tokens=1)

    report = passgrid.run(agent, ["openai", "anthropic"], attempts=1, retries=0)
    assert outcomes(report.to_dict()) == {"1": outcome, "2": outcome}
