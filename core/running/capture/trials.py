"""Pointing each trial at its own address, for as long as its agent runs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.agents.base import Agent
from passgrid.core.running.capture.otlp_listener import OtlpListener
from passgrid.core.running.capture.proxy import ProxyListener, upstreams
from passgrid.core.running.capture.server import Listener, LoopbackServer
from passgrid.core.running.sandbox import Sandbox


class StepCapture:
    def __init__(self, settings: Settings, agents: Mapping[str, Agent]) -> None:
        if not all(agent.sees_trial_env for agent in agents.values()):
            raise PassgridError(
                "--capture works through the environment of the trial, which this agent lacks",
                "Run it as a command. A Python agent can take `trial` and read trial.env.",
            )
        self._conditions = settings.agents()
        self._routes = {}
        if settings.capture == "proxy":
            self._routes = {name: upstreams(agent) for name, agent in self._conditions.items()}
        self._server = LoopbackServer()
        self.serving = self._server.serving

    @contextmanager
    def around(self, sandbox: Sandbox) -> Iterator[None]:
        """Inside this, the trial's environment points at its own address."""
        listener = self._listener_for(sandbox)
        own_env = sandbox.env
        with self._server.listening_for(listener) as address:
            sandbox.env = own_env | listener.environment(address) | _loopback_not_proxied()
            try:
                yield
            finally:
                sandbox.env = own_env

    def _listener_for(self, sandbox: Sandbox) -> Listener:
        condition = sandbox.log.condition
        if condition not in self._routes:
            return OtlpListener(sandbox)
        temperature = self._conditions[condition].temperature
        return ProxyListener(sandbox, self._routes[condition], temperature)


def _loopback_not_proxied() -> dict[str, str]:
    """An HTTP proxy elsewhere cannot reach this machine's loopback."""
    listed = os.environ.get("no_proxy", os.environ.get("NO_PROXY"))
    hosts = f"{listed},127.0.0.1" if listed else "127.0.0.1"
    return {"no_proxy": hosts, "NO_PROXY": hosts}
