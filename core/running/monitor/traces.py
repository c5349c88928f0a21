"""Receive runs as OpenTelemetry spans and evaluations, which may come late, twice or unordered."""

from __future__ import annotations

import math
import queue
import threading
import time
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from passgrid.core.analysis.importers.base import read_verdict
from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.text import one_line
from passgrid.core.input.files.rows import Warn
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.records.events import NO_USAGE, Outcome, StepKind
from passgrid.core.records.steps import kept_text
from passgrid.core.records.values import as_text
from passgrid.core.running.capture import otlp
from passgrid.core.running.capture.otlp import Evaluation, Export
from passgrid.core.running.capture.server import (
    Exchange,
    Packet,
    Receive,
    Send,
    listen_on_loopback,
    server_for,
)
from passgrid.core.running.capture.span_steps import steps_of
from passgrid.core.running.capture.spans import Span
from passgrid.core.running.monitor.runs import ALL_RUNS, Recent, Run, request_in

_MOST_WAITING_EXPORTS = 64

# After a run has its root span and a verdict, other evaluators get this long to add theirs.
_SETTLE_SECONDS = 2.0
_MOST_HELD_SPANS = 100_000
_KIND_ATTRIBUTES = ("passgrid.task", "test.case.name", "gen_ai.workflow.name", "gen_ai.agent.name")
_INPUT_ATTRIBUTES = (
    *("gen_ai.input.messages", "input.value", "langfuse.trace.input", "langfuse.observation.input"),
    *("traceloop.entity.input", "mlflow.spanInputs", "gen_ai.prompt"),
)
_MOST_UNJUDGED_INPUTS = 1_000
_WORST_FIRST = (Outcome.FAIL, Outcome.ERROR, Outcome.PASS, Outcome.SKIPPED)


def _loopback_port(address: str) -> int:
    host, _, port = address.removeprefix("http://").rstrip("/").rpartition(":")
    is_port = port.isdecimal() and len(port) <= 5 and int(port) < 2**16
    if host not in ("", "127.0.0.1", "localhost") or not is_port:
        raise PassgridError(
            f"--listen takes a port on loopback, not '{address}'",
            "Write --listen 4318. Other hosts can reach it through your own collector.",
        )
    return int(port)


class OtlpSource:
    """A server thread queues what it receives, and `read` makes runs of it."""

    ended = False

    def __init__(
        self, address: str, patience: float, import_options: ImportOptions, warn: Warn
    ) -> None:
        port = _loopback_port(address)
        try:
            self._socket = listen_on_loopback(port)
        except OSError as error:
            raise PassgridError(
                f"port {port}: {os_cause(error)}", "Give --listen another."
            ) from None
        self.label = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._warn = warn
        self._warned_about: set[str] = set()
        self._assembler = Assembler(import_options, patience)
        # An item is an export, or a warning about a request that held none.
        self._arrived: queue.SimpleQueue[Export | str] = queue.SimpleQueue()
        self._server = server_for(self._application)
        self._thread = threading.Thread(
            target=self._server.run, args=([self._socket],), daemon=True
        )
        self._thread.start()

    def read(self) -> list[Run] | None:
        self._take_in()
        return self._assembler.due(time.monotonic()) or None

    def close(self) -> list[Run]:
        self._server.should_exit = self._server.force_exit = True
        self._thread.join(5)
        self._socket.close()
        self._take_in()
        return self._assembler.due(math.inf)

    def _take_in(self) -> None:
        for _ in range(self._arrived.qsize()):
            item = self._arrived.get()
            if isinstance(item, str):
                self._warn_once(item, item)
            else:
                self._assembler.add(item, time.monotonic())
        if evaluation := self._assembler.unreadable:
            remedy = "Pick one with --scorer, or give --threshold."
            self._warn_once("verdict", f"An evaluation is no pass or fail ({evaluation}). {remedy}")

    def _warn_once(self, subject: str, text: str) -> None:
        if subject not in self._warned_about:
            self._warned_about.add(subject)
            self._warn(text)

    async def _application(self, scope: Packet, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, scope["raw_path"], send)
        # Any web page can post to loopback, but its browser then says where it came from.
        if "origin" in exchange.headers:
            await exchange.refuse(403, "requests from web pages are not taken")
        elif await exchange.read_body(receive):
            if self._arrived.qsize() >= _MOST_WAITING_EXPORTS:
                await exchange.refuse(503, "busy; send it again")
            else:
                await otlp.receive(exchange, self._arrived.put, self._arrived.put)


@dataclass
class _OpenTrace:
    """An open trace is not yet counted, and gathers what has come so far."""

    last_heard: float = 0.0
    has_root: bool = False
    spans: dict[str, Span] = field(default_factory=dict)
    verdicts: dict[str, Run] = field(default_factory=dict)  # The key is the evaluator's name.

    @property
    def size(self) -> int:
        return len(self.spans) + 1


class Assembler:
    """An assembler gathers each trace until it seems complete, and then makes one run of it."""

    def __init__(self, import_options: ImportOptions, patience: float) -> None:
        """Start with no traces. One without a verdict waits `patience` seconds for it."""
        self._import_options = import_options
        self._patience = patience
        self._open: dict[str, _OpenTrace] = {}
        self._counted = Recent[Run]()
        self._trace_of_response = Recent[str]()
        # A late verdict may still fail these runs. Until then, their inputs are only in memory.
        self._unjudged_inputs = Recent[str](_MOST_UNJUDGED_INPUTS)
        self._late_verdicts: list[tuple[Run, Run]] = []  # Each verdict follows its run.
        self.unreadable: str | None = None  # This is the latest evaluation that held no verdict.

    def add(self, export: Export, now: float) -> None:
        for span in export.spans:
            self._add_span(span, now)
        for evaluation in export.evaluations:
            self._add_evaluation(evaluation, now)

    def due(self, now: float) -> list[Run]:
        """Return the runs that have waited long enough, and the verdicts that came late."""
        runs = [
            replace(
                verdict,
                kind=run.kind,
                number=run.number,
                input=self._unjudged_inputs.get(run.trace_id),
                trace_id=run.trace_id,
            )
            for run, verdict in self._late_verdicts
        ]
        self._late_verdicts = []
        excess = sum(trace.size for trace in self._open.values()) - _MOST_HELD_SPANS
        for trace_id, trace in list(self._open.items()):
            if now - trace.last_heard < self._wait_for(trace) and excess <= 0:
                continue
            del self._open[trace_id]
            excess -= trace.size
            if run := self._run(trace):
                run.trace_id = trace_id if trace_id.isalnum() else ""  # A stand-in has spaces.
                if run.outcome is Outcome.SKIPPED:
                    self._unjudged_inputs.put(trace_id, kept_text(request_in(run.input)))
                self._counted.put(trace_id, run)
                runs.append(run)
        return runs

    def _wait_for(self, trace: _OpenTrace) -> float:
        if trace.has_root and trace.verdicts:
            return min(_SETTLE_SECONDS, self._patience)
        return self._patience

    def _touch(self, trace_id: str, now: float) -> _OpenTrace:
        trace = self._open.setdefault(trace_id, _OpenTrace())
        trace.last_heard = now
        return trace

    def _add_span(self, span: Span, now: float) -> None:
        # An id is "trace/span", so the parent of a root span is "trace/".
        trace_id = span.id.partition("/")[0]
        if self._counted.get(trace_id):
            return
        trace = self._touch(trace_id, now)
        trace.spans[span.id] = span
        if span.parent.endswith("/"):
            trace.has_root = True
        if response := as_text(span.attributes.get("gen_ai.response.id")):
            self._trace_of_response.put(response, trace_id)
            if early := self._open.pop(_stand_in_id(response), None):
                trace.verdicts |= early.verdicts
        if status := span.attributes.get("test.case.result.status"):
            attributes = {"gen_ai.evaluation.name": "test", "gen_ai.evaluation.score.label": status}
            self._add_evaluation(Evaluation(trace_id, attributes), now)

    def _add_evaluation(self, evaluation: Evaluation, now: float) -> None:
        evaluator = as_text(evaluation.attributes.get("gen_ai.evaluation.name"))
        if self._import_options.scorer not in (None, evaluator):
            return
        verdict = self._verdict(evaluator, evaluation.attributes)
        if verdict is None:
            return
        trace_id = self._trace_id_of(evaluation, now)
        counted = self._counted.get(trace_id)
        if counted is None:
            self._touch(trace_id, now).verdicts[evaluator] = verdict
        elif counted.outcome is Outcome.SKIPPED:
            self._counted.put(trace_id, verdict)
            self._late_verdicts.append((counted, verdict))

    def _trace_id_of(self, evaluation: Evaluation, now: float) -> str:
        response = as_text(evaluation.attributes.get("gen_ai.response.id"))
        if trace_id := self._trace_of_response.get(response):
            return trace_id
        if evaluation.trace:
            return evaluation.trace
        if response:
            return _stand_in_id(response)
        return f"alone {now} {len(self._open)}"  # One that names no run is a run of its own.

    def _verdict(self, evaluator: str, attributes: dict[str, Any]) -> Run | None:
        """Return an evaluation as a run without steps, or None if it is no pass or fail."""
        kind = self._kind([attributes]) or ALL_RUNS
        if error := attributes.get("error.type"):
            return Run(kind, Outcome.ERROR, mode="grader", reason=as_text(error))
        reason = as_text(attributes.get("gen_ai.evaluation.explanation"))
        label = attributes.get("gen_ai.evaluation.score.label")
        value = attributes.get("gen_ai.evaluation.score.value")
        by_label = None if label is None else read_verdict(label)
        score = read_verdict(value)
        # The label decides, unless --threshold asks for the score.
        has_threshold = self._import_options.threshold is not None
        if isinstance(by_label, Outcome) and not (has_threshold and isinstance(score, float)):
            return Run(kind, by_label, mode=evaluator, reason=reason)
        if isinstance(score, float) and (score <= 1 or has_threshold):
            outcome = self._import_options.outcome_of(score)
            return Run(kind, outcome, mode=evaluator, reason=reason, score=score)
        shown = value if label is None else label
        self.unreadable = one_line(f"{evaluator}: {shown}", 80)
        return None

    def _kind(self, attribute_sets: list[dict[str, Any]]) -> str:
        chosen = self._import_options.task_column
        names = (chosen,) if chosen else _KIND_ATTRIBUTES
        for name in names:
            for attributes in attribute_sets:
                if name in attributes:
                    return one_line(as_text(attributes[name]), 80)
        return ""

    def _run(self, trace: _OpenTrace) -> Run | None:
        """Return the trace's run, or None if it has nothing to do with an agent."""
        # Every evaluator must pass a run, so the worst verdict stands.
        run = min(
            trace.verdicts.values(),
            key=lambda verdict: _WORST_FIRST.index(verdict.outcome),
            default=None,
        )
        if not trace.spans:
            return run
        spans = sorted(
            trace.spans.values(), key=lambda span: (span.parent in trace.spans, span.start)
        )
        root = spans[0]
        steps = steps_of(trace.spans, root.start)
        if run is None:
            if not steps and not any(span.agent for span in spans):
                return None
            if trace.has_root and root.failure:
                run = Run(ALL_RUNS, Outcome.FAIL, mode="crash", reason=root.failure)
            else:
                run = Run(ALL_RUNS, Outcome.SKIPPED)
        if kind := self._kind([span.attributes for span in spans]):
            run.kind = kind
        elif run.kind == ALL_RUNS:
            run.kind = one_line(root.name, 80)
        run.duration = max(round(root.end - root.start, 3), 0)
        run.steps = steps
        run.input = _input_in(spans)
        run.usage = sum((step.usage for step in steps), NO_USAGE)
        return run


def _input_in(spans: list[Span]) -> Any:
    """Return the input of the first span that has one. A tool's input is only its arguments."""
    for span in spans:
        for name in _INPUT_ATTRIBUTES:
            if span.attributes.get(name) and span.kind is not StepKind.TOOL:
                return span.attributes[name]
    return None


def _stand_in_id(response: str) -> str:
    """Return the id under which a verdict waits for the span of the response that it names."""
    return f"response {response}"
