import os

import pytest

from passgrid.core.running.calls import requests

from support.servers import Scripted


@pytest.fixture(autouse=True)
def quick_and_keyless(own_world, monkeypatch):
    monkeypatch.setattr(requests, "FIRST_PAUSE_SECONDS", 0.004)
    for name in [
        name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_", "OTEL_"))
    ]:
        del os.environ[name]


@pytest.fixture
def serve():
    servers = []

    def start(*replies):
        servers.append(Scripted(*replies))
        return servers[-1]

    yield start
    for server in servers:
        server.close()
