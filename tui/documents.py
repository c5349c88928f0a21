"""A trial as a document."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import duration, money
from passgrid.core.vocabulary.events import Slot, Step, StepKind, Task, TrialDetail
from passgrid.core.vocabulary.state import (
    ERROR,
    FAIL,
    NAMES,
    PASS,
    PENDING,
    REVIVED,
    RUNNING,
    STALLED,
    State,
)
from passgrid.core.vocabulary.steps import arguments_text
from passgrid.core.vocabulary.values import as_text
from passgrid.tui.board import Board
from passgrid.tui.lines import Line, joined
from passgrid.tui.paragraphs import (
    Block,
    Mark,
    Paragraph,
    as_column,
    labelled,
    paragraphs,
    section,
    shown_text,
)
from passgrid.tui.theme import Theme

if TYPE_CHECKING:
    from passgrid.core.reading.diagnosis.suspects import Suspect

_STATUS_COLOURS = {PASS: "pass", FAIL: "fail", ERROR: "error", RUNNING: "running"}
_STATUS_COLOURS |= {STALLED: "flaky", REVIVED: "running"}
_STEP_STYLES = {
    StepKind.TOOL: "bold running",
    StepKind.MODEL: "bold accent",
    StepKind.PROVIDER: "bold error",
}
_STEP_INDENT = 6
# How long to read other trials in search of suspects. A small campaign gets the time to be read
# whole, so that the screen names the same suspects as `explain`.
_READING_SECONDS = 0.4
_SMALL_CAMPAIGN_READING_SECONDS = 4.8
_SMALL_CAMPAIGN_TRIALS = 2_000


def outcome_line(board: Board, look: Theme, slot: Slot, brief: bool = False) -> Line:
    """A trial's verdict, time and cost. If `brief`, the verdict and only the first figure."""
    state = board.state
    code = state.status_of(slot)
    name = NAMES[code]
    colour = _STATUS_COLOURS.get(code, "muted")
    parts: list[Line] = [[(f"{look.glyphs[name][0]} {name}", f"bold {colour}")]]
    if running := state.running.get(slot):
        age = max(board.feed.now - running.since, 0)
        parts.append([(duration(age), "")])
    elif code != PENDING:
        parts += _spending(state, slot)
    if brief:
        parts = parts[:2]
    return joined(parts)


def _spending(state: State, slot: Slot) -> list[Line]:
    """What a finished trial took, as far as that is known."""
    record = state.slots[slot]
    seconds = float(record["duration"])
    cost = float(record["cost"])
    tokens = float(record["tokens"])
    parts: list[Line] = []
    if not math.isnan(seconds):
        parts.append([(duration(seconds), "muted")])
    if not math.isnan(cost):
        parts.append([(money(cost), "muted")])
    if not math.isnan(tokens):
        parts.append([(f"{tokens:,.0f} tokens", "muted")])
    if record["retried"]:
        parts.append([("retried", "error")])
    return parts


def suspects_of(board: Board, slot: Slot, detail: TrialDetail) -> list[Suspect]:
    """The steps at which a failing trial may have gone wrong, the likeliest first."""
    if not detail.steps or board.state.status_of(slot) != FAIL:
        return []
    if board.state.settled <= _SMALL_CAMPAIGN_TRIALS:
        return board.diagnoser.suspects(slot, _SMALL_CAMPAIGN_READING_SECONDS)
    return board.diagnoser.suspects(slot, _READING_SECONDS)


def suspect_paragraphs(suspects: list[Suspect]) -> list[Paragraph]:
    if not suspects:
        return []
    body = section("Suspects", "the likeliest first")
    body.append(_suspect_paragraph(suspects[0], style="", label_style="bold flaky"))
    for suspect in suspects[1:]:
        body.append(_suspect_paragraph(suspect, style="muted", label_style="muted"))
    return body


def _suspect_paragraph(suspect: Suspect, style: str, label_style: str) -> Paragraph:
    gutter = [(f"  step {suspect.step:<3} ", label_style)]
    return Paragraph(one_line(suspect.why, 400), style, gutter)


def suspect_flag(suspect: Suspect) -> Paragraph:
    """The line that stands above a suspect step."""
    return Paragraph(
        f"suspect: step {suspect.step}",
        style="bold flaky",
        gutter=[("  ▶ ", "bold flaky")],
        background="flaky/14",
    )


def modes_text(board: Board, slot: Slot) -> str:
    modes = ", ".join(board.trials.modes(slot))
    return one_line(modes or board.state.note(slot).mode)


def trial_document(board: Board, slot: Slot, detail: TrialDetail | None) -> list[Block]:
    state = board.state
    if detail is None:
        detail = TrialDetail(*state.names(slot))
    body = _reason_paragraphs(board, slot, detail)
    suspects = suspects_of(board, slot, detail)
    body += suspect_paragraphs(suspects)
    body += task_paragraphs(state.tasks[slot.task])
    body += _answer_paragraphs(detail.answer)
    produced = _steps_paragraphs(detail.steps, suspects) + _output_paragraphs(detail)
    about = _about_paragraphs(board, slot, detail)
    if slot in state.running:
        # What it is producing comes last, so that following the end shows that.
        body += about
        body += produced or _progress_paragraphs(state.running[slot].latest)
    else:
        body += produced
        body += about
    return [[as_column(body)]]


def _reason_paragraphs(board: Board, slot: Slot, detail: TrialDetail) -> list[Paragraph]:
    code = board.state.status_of(slot)
    note = board.state.note(slot)
    reason = detail.reason or note.reason or note.mode
    if slot in board.state.running or not reason:
        return []
    colour = _STATUS_COLOURS.get(code, "")
    return section("Why", modes_text(board, slot)) + paragraphs(reason, colour, indent=2)


def task_paragraphs(task: Task) -> list[Paragraph]:
    body: list[Paragraph] = []
    if task.input:
        body += section("Input") + paragraphs(task.input, indent=2)
    if task.expected is not None:
        body += section("Expected") + paragraphs(task.expected, indent=2)
    return body


def _answer_paragraphs(answer: str | None) -> list[Paragraph]:
    if answer is None:
        return []
    if not answer.strip():
        return section("Answer", "empty")
    return section("Answer") + paragraphs(answer, indent=2)


def _output_paragraphs(detail: TrialDetail) -> list[Paragraph]:
    body: list[Paragraph] = []
    if detail.stdout:
        body += section("Output") + paragraphs(detail.stdout, indent=2)
    if detail.stderr:
        body += section("Standard error") + paragraphs(detail.stderr, indent=2)
    return body


def _progress_paragraphs(latest: str) -> list[Paragraph]:
    if latest:
        return section("So far") + paragraphs(latest, indent=2)
    return section("So far") + paragraphs("Nothing yet.", "muted", indent=2)


def _about_paragraphs(board: Board, slot: Slot, detail: TrialDetail) -> list[Paragraph]:
    state = board.state
    facts = [(name, as_text(value)) for name, value in state.tasks[slot.task].fields.items()]
    if state.origin.has_seed:
        seed = state.seed_of(slot)
        if seed is not None:
            facts.append(("seed", str(seed)))
    facts.append(("exit code", as_text(detail.exit_code)))
    facts.append(("scratch folder", detail.kept))
    facts.append(("run it again", board.rerun_command(slot) or ""))
    rows = [(one_line(name, 24), one_line(value, 2000)) for name, value in facts if value]
    return section("About") + labelled(rows, "muted")


def _steps_paragraphs(steps: list[Step], suspects: list[Suspect]) -> list[Paragraph]:
    """Every step under one heading, with a flag on the likeliest suspect."""
    if not steps:
        return []
    body = section("Steps", str(len(steps)))
    for number, step in enumerate(steps, 1):
        if suspects and suspects[0].step == number:
            body.append(suspect_flag(suspects[0]))
        body += step_paragraphs(step, number)
    return body


def step_paragraphs(step: Step, number: int, timed: bool = True) -> list[Paragraph]:
    """A step's headline, then its text and its error. `timed` adds its times and tokens."""
    name = one_line(step.name) or step.kind
    if step.kind == StepKind.HANDOFF:
        name = f"handoff to {name}"
    title = name
    if step.kind in (StepKind.TOOL, StepKind.HANDOFF):
        title = f"{name}({shown_text(arguments_text(step.arguments))})"
    title = title.replace("\n", " ")
    headline = title
    if facts := _step_facts(step, timed):
        headline += "  " + " · ".join(facts)
    marks = [
        Mark(0, len(name), _STEP_STYLES.get(step.kind, "bold")),
        Mark(len(title), len(headline), "faint"),
    ]
    body = [Paragraph(headline, gutter=[(f"{number:>3} ", "muted")], marks=marks)]
    if step.text:
        style = "muted" if step.kind == StepKind.TOOL else ""
        body += paragraphs(step.text, style, _STEP_INDENT)
    if step.error:
        body += paragraphs(step.error, "error", _STEP_INDENT)
    return body


def _step_facts(step: Step, timed: bool) -> list[str]:
    facts = []
    if timed:
        if step.duration is not None:
            facts.append(duration(step.duration))
        if step.at is not None:
            facts.append(f"at {duration(step.at)}")
        if step.usage.tokens:
            facts.append(count(step.usage.tokens, "token"))
    if step.tools:
        facts.append(count(len(step.tools), "tool") + " offered")
    if step.agent:
        facts.append(f"by {one_line(step.agent, 40)}")
    if step.fault:
        facts.append(f"injected fault: {one_line(step.fault, 40)}")
    return facts
