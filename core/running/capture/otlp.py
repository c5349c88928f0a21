"""Receive OpenTelemetry exports over HTTP, in protobuf or JSON, and keep a trial's spans."""

from __future__ import annotations

import base64
import json
import time
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from passgrid.core.input.chat.messages import as_object, objects_in
from passgrid.core.records.events import NO_USAGE, Step
from passgrid.core.records.steps import amount, gap
from passgrid.core.records.values import as_text
from passgrid.core.running.capture.server import MOST_BODY_BYTES, Exchange
from passgrid.core.running.capture.span_steps import steps_of
from passgrid.core.running.capture.spans import Span
from passgrid.core.running.sandbox.sandbox import Sandbox

_PROTOBUF = "application/x-protobuf"
_SIGNALS = ("traces", "logs", "metrics")
_EVALUATION = "gen_ai.evaluation.result"

_MOST_SPANS = 50_000
# Steps are rebuilt from all spans. Until the trial ends, each rebuild is followed by a pause this
# many times as long, so that a long trial does not hog a core.
_PAUSE_FACTOR = 20


class Undecodable(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Evaluation(NamedTuple):
    trace: str  # This is empty if the evaluation names only a response.
    attributes: dict[str, Any]


class Export(NamedTuple):
    spans: list[Span]
    evaluations: list[Evaluation]


async def receive(
    exchange: Exchange, keep: Callable[[Export], None], tell: Callable[[str], None]
) -> None:
    """Answer an exporter's request. `keep` gets what it holds, and `tell` why it was refused."""
    content_type = exchange.headers.get("content-type", "")
    signal = exchange.path.decode("latin-1").removeprefix("/v1/")
    if exchange.method != "POST" or signal not in _SIGNALS:
        await exchange.refuse(404, "this is not an OTLP path")
        return
    status = 200
    message = ""
    if signal != "metrics":  # Metrics are accepted, and dropped.
        encoding = exchange.headers.get("content-encoding", "")
        try:
            keep(decode(exchange.body, signal, content_type, encoding))
        except Undecodable as problem:
            tell(f"An export was refused: {problem}.")
            status = problem.status
            message = str(problem)
    if "json" in content_type:
        body = {"message": message} if message else {}
        await exchange.answer(status, json.dumps(body).encode())
    else:
        await exchange.answer(status, _protobuf_status(message), _PROTOBUF)


def _protobuf_status(message: str) -> bytes:
    """Encode a google.rpc.Status with only its message, which is field 2 and must be short."""
    return bytes([0x12, len(message)]) + message.encode() if message else b""


def decode(body: bytes, signal: str, content_type: str, encoding: str) -> Export:
    if encoding in ("gzip", "deflate"):
        try:
            body = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MOST_BODY_BYTES + 1)
        except zlib.error:
            raise Undecodable(400, "the body is not valid gzip") from None
        if len(body) > MOST_BODY_BYTES:
            raise Undecodable(413, f"the body unpacks to over {MOST_BODY_BYTES >> 20} MB")
    in_json = "json" in content_type
    try:
        export = json.loads(body or b"{}") if in_json else _from_protobuf(body, signal)
        if not isinstance(export, dict):
            raise ValueError
        return _read(export, in_json)
    except (ValueError, RecursionError):
        raise Undecodable(400, f"the body is not an OTLP export of {signal}") from None


def _from_protobuf(body: bytes, signal: str) -> Any:
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    request = ExportLogsServiceRequest() if signal == "logs" else ExportTraceServiceRequest()
    try:
        request.ParseFromString(body)
    except DecodeError as error:
        raise ValueError from error
    return MessageToDict(request, use_integers_for_enums=True)


def _read(export: dict[str, Any], in_json: bool) -> Export:
    spans = []
    evaluations = []
    for scope, span in _items(export, "resourceSpans", "scopeSpans", "spans"):
        trace = _hex_id(span.get("traceId"), in_json)
        spans.append(
            Span(
                id=f"{trace}/{_hex_id(span.get('spanId'), in_json)}",
                parent=f"{trace}/{_hex_id(span.get('parentSpanId'), in_json)}",
                name=as_text(span.get("name")),
                start=_seconds(span.get("startTimeUnixNano")),
                end=_seconds(span.get("endTimeUnixNano")),
                attributes=_attributes(span.get("attributes")),
                error=_error_in(as_object(span.get("status"))),
                scope=scope,
            )
        )
        for event in objects_in(span.get("events")):
            if event.get("name") == _EVALUATION:
                evaluations.append(Evaluation(trace, _attributes(event.get("attributes"))))
    for _, record in _items(export, "resourceLogs", "scopeLogs", "logRecords"):
        attributes = _attributes(record.get("attributes"))
        if _EVALUATION in (record.get("eventName"), attributes.get("event.name")):
            evaluations.append(Evaluation(_hex_id(record.get("traceId"), in_json), attributes))
    return Export(spans, evaluations)


def _hex_id(written: Any, in_json: bool) -> str:
    """Return an id in hex, or "" for zero. Protobuf's own JSON mapping writes ids in Base64."""
    text = as_text(written)
    if not in_json:
        text = base64.b64decode(text).hex()
    return text.lower() if text.strip("0") else ""


def _seconds(nanoseconds: Any) -> float:
    return (amount(nanoseconds, 1e19) or 0) / 1e9


def _error_in(status: dict[str, Any]) -> str:
    if status.get("code") not in (2, "STATUS_CODE_ERROR"):
        return ""
    return as_text(status.get("message")) or "error"


def _items(
    export: dict[str, Any], resources: str, scopes: str, items: str
) -> Iterator[tuple[str, Any]]:
    """Yield each item, after the name of the instrumentation that wrote it."""
    for resource in objects_in(export.get(resources)):
        for scope in objects_in(resource.get(scopes)):
            name = as_text(as_object(scope.get("scope")).get("name"))
            for item in objects_in(scope.get(items)):
                yield name, item


def _attributes(pairs: Any) -> dict[str, Any]:
    return {
        as_text(pair.get("key")): _value(as_object(pair.get("value"))) for pair in objects_in(pairs)
    }


def _value(holder: dict[str, Any]) -> Any:
    if "arrayValue" in holder:
        return [_value(item) for item in objects_in(as_object(holder["arrayValue"]).get("values"))]
    if "kvlistValue" in holder:
        return _attributes(as_object(holder["kvlistValue"]).get("values"))
    if "intValue" in holder:
        return int(as_text(holder["intValue"]))
    return next(iter(holder.values()), None)


class OtlpListener:
    """This listener takes a trial's spans by address, since SDKs need not read TRACEPARENT."""

    def __init__(self, sandbox: Sandbox, shares_address: bool = False) -> None:
        """Start listening. With `shares_address`, an earlier trial's late spans may come too."""
        self._shares_address = shares_address
        self._sandbox = sandbox
        self._log = sandbox.log
        self._began = time.time() - sandbox.log.elapsed
        self._spans: dict[str, Span] = {}
        self._losses: dict[str, Step] = {}  # Each reason why spans are missing has a gap step.
        self._next_steps_at = 0.0

    def environment(self, address: str) -> dict[str, str]:
        # Spans are sent soon, since a process that is killed loses its last batch.
        env = {
            "OTEL_BSP_SCHEDULE_DELAY": "200",
            "OTEL_TRACES_EXPORTER": "otlp",
            "OTEL_EXPORTER_OTLP_ENDPOINT": address,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        }
        for signal in _SIGNALS:
            env[f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT"] = f"{address}/v1/{signal}"
            env[f"OTEL_EXPORTER_OTLP_{signal.upper()}_PROTOCOL"] = "http/protobuf"
        return env

    async def handle(self, exchange: Exchange) -> None:
        await receive(exchange, self._keep, self._lose)

    def finish(self) -> None:
        """Make the traced steps final. Usage that the agent reported itself beats the spans'."""
        log = self._log
        reported_usage = log.usage
        steps = self._steps()
        log.traced = []
        log.usage = NO_USAGE
        for step in steps:
            log.add(step)
        log.usage = log.usage.unless_in(reported_usage)

    def _keep(self, export: Export) -> None:
        room = max(_MOST_SPANS - len(self._spans), 0)
        if len(export.spans) > room:
            self._lose(f"Only {_MOST_SPANS:,} spans of a trial are kept.")
        for span in export.spans[:room]:
            if self._shares_address and span.start < self._began:
                continue
            self._spans[span.id] = span  # Senders retry, so a span may come twice.
        now = time.monotonic()
        if now >= self._next_steps_at:
            self._log.traced = self._steps()
            self._next_steps_at = now + _PAUSE_FACTOR * (time.monotonic() - now)

    def _lose(self, why: str) -> None:
        self._sandbox.notice(why)
        self._losses[why] = gap(why)

    def _steps(self) -> list[Step]:
        return [*steps_of(self._spans, self._began), *self._losses.values()]


class DroppingListener(OtlpListener):
    """This listener accepts the spans that belong to no trial."""

    def _keep(self, export: Export) -> None:
        pass
