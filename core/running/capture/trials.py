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
        self._conditions = conditions = settings.agents()
        for name, agent in conditions.items():
            if not (agent.command or (agent.python and agents[name].reads_any_field)):
                raise PassgridError(
                    "--capture works through the environment of the trial, which this agent lacks",
                    "Run it as a command. A Python agent can take `trial` and read trial.env.",
                )
        proxied = conditions.items() if settings.capture == "proxy" else ()
        self._routes = {name: upstreams(agent) for name, agent in proxied}
        self._server = LoopbackServer()
        self.serving = self._server.serving

    @contextmanager
    def around(self, sandbox: Sandbox) -> Iterator[None]:
        routes, own = self._routes.get(sandbox.log.condition), sandbox.env
        temperature = self._conditions[sandbox.log.condition].temperature
        listener: Listener = (
            ProxyListener(sandbox, routes, temperature) if routes else OtlpListener(sandbox)
        )
        # An HTTP proxy elsewhere cannot reach this machine's loopback.
        bypassed = ",".join(
            filter(None, [os.environ.get("no_proxy", os.environ.get("NO_PROXY")), "127.0.0.1"])
        )
        with self._server.listening_for(listener) as address:
            sandbox.env = (
                own
                | listener.environment(address)
                | dict.fromkeys(("no_proxy", "NO_PROXY"), bypassed)
            )
            try:
                yield
            finally:
                sandbox.env = own
