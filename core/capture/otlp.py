"""Receiving OpenTelemetry traces over HTTP, in protobuf or JSON."""

from __future__ import annotations

import base64
import json
import time
import zlib
from collections.abc import Iterator
from typing import Any

from passgrid.core.capture.server import MOST_BODY_BYTES, Exchange
from passgrid.core.capture.spans import Span, steps_of
from passgrid.core.models.messages import objects, table
from passgrid.core.steps import amount
from passgrid.core.tasks import as_text
from passgrid.core.workspace import Workspace

_PROTOBUF = "application/x-protobuf"
_SIGNALS = ("traces", "logs", "metrics")
_MOST_SPANS = 50_000


class Undecodable(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def decode_spans(body: bytes, content_type: str, encoding: str) -> list[Span]:
    if encoding in ("gzip", "deflate"):
        try:
            body = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MOST_BODY_BYTES + 1)
        except zlib.error:
            raise Undecodable(400, "the body is not valid gzip") from None
        if len(body) > MOST_BODY_BYTES:
            raise Undecodable(413, f"the body unpacks to over {MOST_BODY_BYTES >> 20} MB")
    in_json = "json" in content_type
    try:
        return list(_spans(json.loads(body or b"{}") if in_json else _from_protobuf(body), in_json))
    except (ValueError, RecursionError):
        raise Undecodable(400, "the body is not an OTLP trace export") from None


def _from_protobuf(body: bytes) -> Any:
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        return MessageToDict(
            ExportTraceServiceRequest.FromString(body), use_integers_for_enums=True
        )
    except DecodeError as error:
        raise ValueError from error


def _spans(export: Any, in_json: bool) -> Iterator[Span]:
    def identity(trace: Any, span: Any) -> str:
        # OTLP's JSON writes ids in hex, where protobuf's own mapping uses base64.
        parts = (as_text(trace), as_text(span))
        return "/".join(part.lower() if in_json else base64.b64decode(part).hex() for part in parts)

    if not isinstance(export, dict):
        raise ValueError
    for resource in objects(export.get("resourceSpans")):
        for scope in objects(resource.get("scopeSpans")):
            for span in objects(scope.get("spans")):
                status, trace = table(span.get("status")), span.get("traceId")
                failed = status.get("code") in (2, "STATUS_CODE_ERROR")
                yield Span(
                    identity(trace, span.get("spanId")),
                    identity(trace, span.get("parentSpanId")),
                    as_text(span.get("name")),
                    (amount(span.get("startTimeUnixNano"), 1e19) or 0) / 1e9,
                    (amount(span.get("endTimeUnixNano"), 1e19) or 0) / 1e9,
                    _attributes(span.get("attributes")),
                    (as_text(status.get("message")) or "error") if failed else "",
                )


def _attributes(pairs: Any) -> dict[str, Any]:
    return {as_text(pair.get("key")): _value(table(pair.get("value"))) for pair in objects(pairs)}


def _value(holder: dict[str, Any]) -> Any:
    if "arrayValue" in holder:
        return [_value(item) for item in objects(table(holder["arrayValue"]).get("values"))]
    if "kvlistValue" in holder:
        return _attributes(table(holder["kvlistValue"]).get("values"))
    if "intValue" in holder:
        return int(as_text(holder["intValue"]))
    return next(iter(holder.values()), None)


class OtlpListener:
    """The address alone ties a span to its trial, since SDKs need not read TRACEPARENT."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._log = workspace, workspace.log
        self._began = time.time() - workspace.log.elapsed
        self._spans: dict[str, Span] = {}

    def environment(self, address: str) -> dict[str, str]:
        # Spans are sent soon, since a process that is killed loses its last batch.
        env = {"OTEL_BSP_SCHEDULE_DELAY": "200", "OTEL_TRACES_EXPORTER": "otlp"}
        for signal in ("", *_SIGNALS):
            prefix = f"OTEL_EXPORTER_OTLP_{signal.upper()}_" if signal else "OTEL_EXPORTER_OTLP_"
            env[prefix + "ENDPOINT"] = f"{address}/v1/{signal}" if signal else address
            env[prefix + "PROTOCOL"] = "http/protobuf"
        return env

    async def handle(self, exchange: Exchange) -> None:
        kind, signal = exchange.headers.get("content-type", ""), exchange.path.decode("latin-1")
        if exchange.method != "POST" or signal.removeprefix("/v1/") not in _SIGNALS:
            return await exchange.refuse(404, "this is not an OTLP path")
        try:
            if signal == "/v1/traces":
                self._keep(
                    decode_spans(exchange.body, kind, exchange.headers.get("content-encoding", ""))
                )
        except Undecodable as problem:
            self._workspace.notice(f"A trace export was refused: {problem}.")
            said = str(problem).encode()
            # A google.rpc.Status with only its message, field 2.
            body = (
                json.dumps({"message": str(problem)}).encode()
                if "json" in kind
                else bytes([0x12, len(said)]) + said
            )
            return await exchange.answer(
                problem.status, body, kind if "json" in kind else _PROTOBUF
            )
        await (
            exchange.answer(200, b"{}") if "json" in kind else exchange.answer(200, b"", _PROTOBUF)
        )

    def finish(self) -> None:
        log = self._log
        reported, traced, log.traced = log.usage, log.traced, []
        log.usage = type(reported)()
        for step in traced:
            log.add(step)
        log.usage = log.usage.unless_in(reported)

    def _keep(self, spans: list[Span]) -> None:
        """Senders retry, so a span may come twice."""
        self._spans |= {span.id: span for span in spans[: max(_MOST_SPANS - len(self._spans), 0)]}
        self._log.traced = steps_of(self._spans, self._began)
