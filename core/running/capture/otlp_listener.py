"""One trial's OpenTelemetry traces, as its steps."""

from __future__ import annotations

import time

from passgrid.core.running.capture.otlp import SIGNALS, Export, receive
from passgrid.core.running.capture.server import Exchange
from passgrid.core.running.capture.spans import Span, steps_of
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.vocabulary.events import NO_USAGE

_MOST_SPANS = 50_000


class OtlpListener:
    """The address alone ties a span to its trial, since SDKs need not read TRACEPARENT."""

    def __init__(self, sandbox: Sandbox, shares_address: bool = False) -> None:
        """With `shares_address`, an earlier trial's late spans may come too."""
        self._shares_address = shares_address
        self._sandbox = sandbox
        self._log = sandbox.log
        self._began = time.time() - sandbox.log.elapsed
        self._spans: dict[str, Span] = {}

    def environment(self, address: str) -> dict[str, str]:
        # Spans are sent soon, since a process that is killed loses its last batch.
        env = {
            "OTEL_BSP_SCHEDULE_DELAY": "200",
            "OTEL_TRACES_EXPORTER": "otlp",
            "OTEL_EXPORTER_OTLP_ENDPOINT": address,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        }
        for signal in SIGNALS:
            env[f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT"] = f"{address}/v1/{signal}"
            env[f"OTEL_EXPORTER_OTLP_{signal.upper()}_PROTOCOL"] = "http/protobuf"
        return env

    async def handle(self, exchange: Exchange) -> None:
        await receive(exchange, self._keep, self._sandbox.notice)

    def finish(self) -> None:
        """Make the traced steps final. Usage that the agent reported itself beats the spans'."""
        log = self._log
        reported_usage = log.usage
        steps = log.traced
        log.traced = []
        log.usage = NO_USAGE
        for step in steps:
            log.add(step)
        log.usage = log.usage.unless_in(reported_usage)

    def _keep(self, export: Export) -> None:
        room = max(_MOST_SPANS - len(self._spans), 0)
        for span in export.spans[:room]:
            if self._shares_address and span.start < self._began:
                continue
            self._spans[span.id] = span  # Senders retry, so a span may come twice.
        self._log.traced = steps_of(self._spans, self._began)


class DroppingListener(OtlpListener):
    """Accepts the spans that belong to no trial."""

    def _keep(self, export: Export) -> None:
        pass
