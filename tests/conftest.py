import gc
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from passgrid.core.running.providers import requests

from support import FORK_SERVER, clock
from support.sandboxes import IMAGE, keep_the_engines_images
from support.servers import Scripted

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Otherwise numpy's idle threads spin for a tenth of a second in every process that imports it.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes ten seconds or so, and therefore starts first")


def pytest_collection_modifyitems(items):
    """A slow test that started last would leave the other workers idle."""
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the test files import stays to the end, so the garbage collector can ignore it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_sessionfinish():
    FORK_SERVER.stop()


@pytest.fixture(autouse=True)
def own_world(tmp_path, monkeypatch):
    """Each test has its own folder, library and environment."""
    environment_before = dict(os.environ)
    path_before = sys.path.copy()
    modules_before = set(sys.modules)
    home = tmp_path / "home"
    if IMAGE:
        keep_the_engines_images(home)
    for name in ("DATA", "CONFIG", "CACHE"):
        os.environ[f"XDG_{name}_HOME"] = str(home / name.lower())
    os.environ["HOME"] = str(home)
    os.environ["COLORTERM"] = "truecolor"
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    for name in ("NO_COLOR", "PASSGRID_THEME", "COLUMNS", "LINES"):
        os.environ.pop(name, None)
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "OTEL_")):
            del os.environ[name]
    monkeypatch.setattr(requests, "FIRST_PAUSE_SECONDS", 0.004)
    work = tmp_path / "work"
    work.mkdir()
    monkeypatch.chdir(work)
    yield work
    clock.reset()
    os.environ.clear()
    os.environ.update(environment_before)
    sys.path[:] = path_before
    # The next test may write a module of the same name.
    for name in set(sys.modules) - modules_before:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if str(file).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def serve():
    """Starts scripted servers on loopback, and closes them after the test."""
    servers = []

    def start(*replies):
        servers.append(Scripted(*replies))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def anyio_backend():
    return "asyncio"
