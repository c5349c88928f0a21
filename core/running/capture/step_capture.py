"""Point each trial at its own address, for as long as its agent runs."""

from __future__ import annotations

import os
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.events import Task
from passgrid.core.running.capture.otlp import DroppingListener, OtlpListener
from passgrid.core.running.capture.proxy import PassingListener, ProxyListener, upstreams
from passgrid.core.running.capture.server import Listener, LoopbackServer
from passgrid.core.running.context.log import TrialLog
from passgrid.core.running.sandbox.sandbox import Sandbox, SharedResources


class StepCapture:
    def __init__(self, settings: Settings) -> None:
        self.import_environment: dict[str, str] = {}  # These are set while the agent is imported.
        self._settings = settings
        self._conditions = settings.agents()
        self._routes = {}
        if settings.capture == "proxy":
            self._routes = {name: upstreams(agent) for name, agent in self._conditions.items()}
        self._server = LoopbackServer()
        self._standing_token: str | None = None
        self._between_trials: Listener | None = None

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Run the server. This context may be entered again, also in a fork."""
        if self._between_trials is None:
            async with self._server.serving():
                yield
            return
        listener = self._between_trials
        async with self._server.serving(keeps_its_port=True):
            with self._server.listening_for(listener, self._standing_token) as address:
                self.import_environment = listener.environment(address) | _loopback_not_proxied()
                yield

    def keep_one_address(self, condition: str) -> None:
        """Give all trials one address, where they run in turn and share imported clients.

        Between trials, as when a grader uses such a client, requests pass and are not recorded.
        """
        owner = SharedResources(self._settings, (), Secrets([]))
        nobodys = Sandbox(owner, TrialLog(Task(""), 1, condition, 0), {}, emit=lambda update: None)
        self._between_trials = DroppingListener(nobodys)
        if condition in self._routes:
            self._between_trials = PassingListener(nobodys, self._routes[condition])
        self._standing_token = secrets.token_hex(16)

    @contextmanager
    def around(self, sandbox: Sandbox) -> Iterator[None]:
        """Point the trial's environment at its own address while this context lasts."""
        listener = self._listener_for(sandbox)
        own_env = sandbox.env
        with self._server.listening_for(listener, self._standing_token) as address:
            sandbox.env = own_env | listener.environment(address) | _loopback_not_proxied()
            try:
                yield
            finally:
                sandbox.env = own_env

    def _listener_for(self, sandbox: Sandbox) -> Listener:
        condition = sandbox.log.condition
        if condition not in self._routes:
            return OtlpListener(sandbox, shares_address=self._standing_token is not None)
        temperature = self._conditions[condition].temperature
        return ProxyListener(sandbox, self._routes[condition], temperature)


def _loopback_not_proxied() -> dict[str, str]:
    """Exempt loopback from an HTTP proxy, which could not reach it from another machine."""
    listed = os.environ.get("no_proxy", os.environ.get("NO_PROXY"))
    hosts = f"{listed},127.0.0.1" if listed else "127.0.0.1"
    return {"no_proxy": hosts, "NO_PROXY": hosts}
