import json
import socket
import threading
from contextlib import closing

import anyio
import pytest

from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.records.events import Slot
from passgrid.core.running.engine import control_socket
from passgrid.core.running.engine.controls import Change, LatestActivity, Peek, Stop
from passgrid.core.running.engine.plan import prepare
from passgrid.core.running.engine.session import Session

from support import wait_until

FIRST = Slot(0, 0, 0)


@pytest.fixture
def session():
    async def agent(trial):
        trial.step(text="thinking")
        await anyio.sleep_forever()

    settings = Settings(agent=AgentSettings(python="agent"), attempts=3, jobs=1)
    with closing(Session.create(prepare(settings, None, {"agent": agent}))) as session:
        yield session
        session.send(Stop(kill=True))
        assert session.wait(30)


@pytest.fixture
def connection(session):
    ours, theirs = socket.socketpair()

    def serve():
        with ours:
            control_socket.serve(ours, session)

    threading.Thread(target=serve, daemon=True).start()
    session.start()
    with theirs:
        yield theirs


def test_commands_and_replies_cross_a_socket(session, connection):
    client = control_socket.ControlClient(connection)
    wait_until(lambda: client.send(LatestActivity([FIRST])).activity == ["thinking"])
    assert client.send(Peek(FIRST)).detail.steps[0].text == "thinking"
    client.send(Change(jobs=2))
    wait_until(lambda: len(session.state.running) == 2)
    assert client.available
    session.send(Stop(kill=True))
    assert session.wait(30)
    session.close()
    wait_until(lambda: not client.available)
    assert client.send(Peek(FIRST)).detail is None


@pytest.mark.parametrize("line", [b"\xff", b"[]", b'{"type":"Nap"}', b'{"type":"Stop"}'])
def test_a_malformed_command_gets_an_error_and_disturbs_no_trial(session, connection, line):
    wait_until(lambda: session.state.running)
    connection.sendall(line + b"\n")
    with connection.makefile("rb") as replies:
        assert "not a command" in json.loads(replies.readline())["error"]
    assert list(session.state.running) == [FIRST]


def test_a_stop_that_comes_before_the_start_is_not_lost(session):
    session.send(Stop(kill=False, interrupted=True))
    session.start()
    assert session.wait(30)
    assert session.state.stop.interrupted
    assert not session.state.plans
