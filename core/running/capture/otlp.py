"""Receiving OpenTelemetry traces and evaluation events over HTTP, in protobuf or JSON."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from passgrid.core.input.chat.messages import objects, table
from passgrid.core.running.capture.server import MOST_BODY_BYTES, Exchange
from passgrid.core.running.capture.spans import Span
from passgrid.core.vocabulary.steps import amount
from passgrid.core.vocabulary.values import as_text

_PROTOBUF = "application/x-protobuf"
SIGNALS = ("traces", "logs", "metrics")
_EVALUATION = "gen_ai.evaluation.result"


class Undecodable(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Evaluation(NamedTuple):
    trace: str  # Empty where it names only a response.
    attributes: dict[str, Any]


class Export(NamedTuple):
    spans: list[Span]
    evaluations: list[Evaluation]


async def receive(
    exchange: Exchange, keep: Callable[[Export], None], tell: Callable[[str], None]
) -> None:
    kind = exchange.headers.get("content-type", "")
    signal = exchange.path.decode("latin-1").removeprefix("/v1/")
    if exchange.method != "POST" or signal not in SIGNALS:
        return await exchange.refuse(404, "this is not an OTLP path")
    status, body = 200, b"{}" if "json" in kind else b""
    try:
        if signal != "metrics":
            keep(decode(exchange.body, signal, kind, exchange.headers.get("content-encoding", "")))
    except Undecodable as problem:
        tell(f"An export was refused: {problem}.")
        said = str(problem)
        # A google.rpc.Status with only its message, field 2.
        packed = bytes([0x12, len(said)]) + said.encode()
        status, body = problem.status, json.dumps({"message": said}).encode() if body else packed
    await exchange.answer(status, body, "application/json" if "json" in kind else _PROTOBUF)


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
    def as_hex(written: Any) -> str:
        # OTLP's JSON writes ids in hex, where protobuf's own mapping uses base64.
        text = as_text(written).lower() if in_json else base64.b64decode(as_text(written)).hex()
        return text if text.strip("0") else ""

    found = Export([], [])
    for span in _items(export, "resourceSpans", "scopeSpans", "spans"):
        status, trace = table(span.get("status")), as_hex(span.get("traceId"))
        failed = status.get("code") in (2, "STATUS_CODE_ERROR")
        found.spans.append(
            Span(
                f"{trace}/{as_hex(span.get('spanId'))}",
                f"{trace}/{as_hex(span.get('parentSpanId'))}",
                as_text(span.get("name")),
                (amount(span.get("startTimeUnixNano"), 1e19) or 0) / 1e9,
                (amount(span.get("endTimeUnixNano"), 1e19) or 0) / 1e9,
                _attributes(span.get("attributes")),
                (as_text(status.get("message")) or "error") if failed else "",
            )
        )
        for event in objects(span.get("events")):
            if event.get("name") == _EVALUATION:
                found.evaluations.append(Evaluation(trace, _attributes(event.get("attributes"))))
    for record in _items(export, "resourceLogs", "scopeLogs", "logRecords"):
        attributes = _attributes(record.get("attributes"))
        if _EVALUATION in (record.get("eventName"), attributes.get("event.name")):
            found.evaluations.append(Evaluation(as_hex(record.get("traceId")), attributes))
    return found


def _items(holder: dict[str, Any], *path: str) -> Iterator[dict[str, Any]]:
    for item in objects(holder.get(path[0])):
        yield from _items(item, *path[1:]) if path[1:] else [item]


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
