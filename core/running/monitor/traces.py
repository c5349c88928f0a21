"""Runs from spans and evaluation events, which come in any order and may come twice."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from passgrid.core.base.text import one_line
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.reading.importers.base import read_verdict
from passgrid.core.running.capture.otlp import Evaluation, Export
from passgrid.core.running.capture.spans import Span, steps_of
from passgrid.core.running.monitor.runs import ALL_RUNS, Recent, Run
from passgrid.core.vocabulary.events import NO_USAGE, Outcome
from passgrid.core.vocabulary.values import as_text

# After a run has its root span and a verdict, other evaluators get this long to add theirs.
_SETTLE_SECONDS = 2.0
MOST_HELD_SPANS = 100_000
_KIND_ATTRIBUTES = ("passgrid.task", "test.case.name", "gen_ai.workflow.name", "gen_ai.agent.name")


@dataclass
class _Held:
    heard_at: float = 0.0
    has_root: bool = False
    spans: dict[str, Span] = field(default_factory=dict)
    evaluations: dict[str, Run] = field(default_factory=dict)  # By the evaluator's name.


class Assembler:
    """A trace is a run."""

    def __init__(self, import_options: ImportOptions, patience: float) -> None:
        self._import_options, self._patience = import_options, patience
        self._held: dict[str, _Held] = {}
        self._counted = Recent[Run]()
        self._trace_of_response = Recent[str]()
        self._late: list[tuple[Run, Run]] = []
        self.unreadable: str | None = None  # The latest evaluation that held no verdict.

    def add(self, export: Export, now: float) -> None:
        for span in export.spans:
            trace = span.id.partition("/")[0]
            if self._counted.get(trace):
                continue
            held = self._hold(trace, now)
            held.spans[span.id] = span
            held.has_root = held.has_root or span.parent.endswith("/")
            if response := as_text(span.attributes.get("gen_ai.response.id")):
                self._trace_of_response.put(response, trace)
                held.evaluations |= self._held.pop(f"response {response}", _Held()).evaluations
            if status := span.attributes.get("test.case.result.status"):
                said = {"gen_ai.evaluation.name": "test", "gen_ai.evaluation.score.label": status}
                self._evaluated(Evaluation(trace, said), now)
        for evaluation in export.evaluations:
            self._evaluated(evaluation, now)

    def due(self, now: float) -> list[Run]:
        runs = [replace(verdict, kind=run.kind, number=run.number) for run, verdict in self._late]
        self._late = []
        excess = sum(len(held.spans) + 1 for held in self._held.values()) - MOST_HELD_SPANS
        for trace, held in list(self._held.items()):
            wait = (
                min(_SETTLE_SECONDS, self._patience)
                if held.has_root and held.evaluations
                else self._patience
            )
            if now - held.heard_at >= wait or excess > 0:
                excess -= len(self._held.pop(trace).spans) + 1
                if run := self._run(held):
                    self._counted.put(trace, run)
                    runs.append(run)
        return runs

    def _hold(self, trace: str, now: float) -> _Held:
        held = self._held.setdefault(trace, _Held())
        held.heard_at = now
        return held

    def _evaluated(self, evaluation: Evaluation, now: float) -> None:
        attributes = evaluation.attributes
        name = as_text(attributes.get("gen_ai.evaluation.name"))
        if self._import_options.scorer not in (None, name) or not (
            verdict := self._verdict(name, attributes)
        ):
            return
        response = as_text(attributes.get("gen_ai.response.id"))
        trace = self._trace_of_response.get(response) or evaluation.trace
        # One that names no run at all is a run of its own.
        trace = trace or (f"response {response}" if response else f"alone {now} {len(self._held)}")
        if (counted := self._counted.get(trace)) is None:
            self._hold(trace, now).evaluations[name] = verdict
        elif counted.outcome is Outcome.SKIPPED:
            self._counted.put(trace, verdict)
            self._late.append((counted, verdict))

    def _verdict(self, name: str, attributes: dict[str, Any]) -> Run | None:
        said = as_text(attributes.get("gen_ai.evaluation.explanation"))
        run = Run(self._kind([attributes]) or ALL_RUNS, Outcome.ERROR, name, said)
        if problem := attributes.get("error.type"):
            return replace(run, mode="grader", reason=as_text(problem))
        label, value = (
            attributes.get(f"gen_ai.evaluation.score.{key}") for key in ("label", "value")
        )
        by_label, score = (None if each is None else read_verdict(each) for each in (label, value))
        has_threshold = self._import_options.threshold is not None
        if isinstance(by_label, Outcome) and not (has_threshold and isinstance(score, float)):
            return replace(run, outcome=by_label)
        if isinstance(score, float) and (score <= 1 or has_threshold):
            return replace(run, outcome=self._import_options.outcome_of(score), score=score)
        self.unreadable = one_line(f"{name}: {value if label is None else label}", 80)
        return None

    def _kind(self, attributes: list[dict[str, Any]]) -> str:
        names = (
            [self._import_options.task_column]
            if self._import_options.task_column
            else _KIND_ATTRIBUTES
        )
        found = (each[name] for name in names for each in attributes if name in each)
        return one_line(as_text(next(found, "")), 80)

    def _run(self, held: _Held) -> Run | None:
        """Every evaluator must pass it. None for a trace that has nothing to do with an agent."""
        spans = sorted(held.spans.values(), key=lambda s: (s.parent in held.spans, s.start))
        steps = steps_of(held.spans, spans[0].start) if spans else []
        worst_first = (Outcome.FAIL, Outcome.ERROR, Outcome.PASS, Outcome.SKIPPED)
        if held.evaluations:
            run = min(held.evaluations.values(), key=lambda each: worst_first.index(each.outcome))
        elif not (steps or any(span.agent for span in spans)):
            return None
        elif held.has_root and spans[0].failure:
            run = Run(ALL_RUNS, Outcome.FAIL, "crash", spans[0].failure)
        else:
            run = Run(ALL_RUNS, Outcome.SKIPPED)
        if spans:
            named = self._kind([span.attributes for span in spans])
            run.kind = named or (one_line(spans[0].name, 80) if run.kind == ALL_RUNS else run.kind)
            run.duration = max(round(spans[0].end - spans[0].start, 3), 0)
            run.steps, run.usage = steps, sum((step.usage for step in steps), NO_USAGE)
        return run
