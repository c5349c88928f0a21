"""One trial's OpenTelemetry traces, as its steps."""

from __future__ import annotations

import time

from passgrid.core.running.capture.otlp import SIGNALS, Export, receive
from passgrid.core.running.capture.server import Exchange
from passgrid.core.running.capture.spans import Span, steps_of
from passgrid.core.running.sandbox import Sandbox

_MOST_SPANS = 50_000


class OtlpListener:
    """The address alone ties a span to its trial, since SDKs need not read TRACEPARENT."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._log = sandbox, sandbox.log
        self._began = time.time() - sandbox.log.elapsed
        self._spans: dict[str, Span] = {}

    def environment(self, address: str) -> dict[str, str]:
        # Spans are sent soon, since a process that is killed loses its last batch.
        env = {"OTEL_BSP_SCHEDULE_DELAY": "200", "OTEL_TRACES_EXPORTER": "otlp"}
        for signal in ("", *SIGNALS):
            prefix = f"OTEL_EXPORTER_OTLP_{signal.upper()}_" if signal else "OTEL_EXPORTER_OTLP_"
            env[prefix + "ENDPOINT"] = f"{address}/v1/{signal}" if signal else address
            env[prefix + "PROTOCOL"] = "http/protobuf"
        return env

    async def handle(self, exchange: Exchange) -> None:
        await receive(exchange, self._keep, self._sandbox.notice)

    def finish(self) -> None:
        log = self._log
        reported, traced, log.traced = log.usage, log.traced, []
        log.usage = type(reported)()
        for step in traced:
            log.add(step)
        log.usage = log.usage.unless_in(reported)

    def _keep(self, export: Export) -> None:
        """Senders retry, so a span may come twice."""
        spans = export.spans
        self._spans |= {span.id: span for span in spans[: max(_MOST_SPANS - len(self._spans), 0)]}
        self._log.traced = steps_of(self._spans, self._began)
