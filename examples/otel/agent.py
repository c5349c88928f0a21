"""A script that exports OpenTelemetry spans as usual. It knows nothing of passgrid."""

import json
import re
import sys

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))

left, sign, right = re.findall(r"\d+|[-+*]", sys.stdin.read())
a, b = int(left), int(right)
with provider.get_tracer("example").start_as_current_span("execute_tool calculate") as span:
    result = {"+": a + b, "-": a - b, "*": a * b}[sign]
    span.set_attribute("gen_ai.operation.name", "execute_tool")
    span.set_attribute("gen_ai.tool.name", "calculate")
    span.set_attribute("gen_ai.tool.call.arguments", json.dumps({"a": a, "sign": sign, "b": b}))
    span.set_attribute("gen_ai.tool.call.result", result)
print(result)
