"""A trial as a document."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import duration, money
from passgrid.core.vocabulary.events import Slot, Step, StepKind, Task, TrialDetail
from passgrid.core.vocabulary.state import ERROR, FAIL, NAMES, PASS, PENDING, RUNNING
from passgrid.core.vocabulary.steps import arguments_text
from passgrid.core.vocabulary.values import as_text
from passgrid.tui.board import Board
from passgrid.tui.lines import Line, joined
from passgrid.tui.theme import Theme
from passgrid.tui.widgets.pager import Block, Mark, Paragraph, paragraphs, section, shown_text

if TYPE_CHECKING:
    from passgrid.core.reading.diagnosis.suspects import Suspect

_COLOURS = {PASS: "pass", FAIL: "fail", ERROR: "error", RUNNING: "running"}
_GUTTER = 4
_READING_SECONDS = 0.4
_FEW_TRIALS = 2_000


def outcome_line(board: Board, look: Theme, slot: Slot, brief: bool = False) -> Line:
    """A slot's verdict, time and cost."""
    state = board.state
    code = state.status_of(slot)
    parts: list[Line] = [
        [(f"{look.glyphs[NAMES[code]][0]} {NAMES[code]}", f"bold {_COLOURS.get(code, 'muted')}")]
    ]
    if running := state.running.get(slot):
        parts.append([(duration(max(board.feed.now - running.since, 0)), "")])
    elif code != PENDING:
        record = state.slots[slot]
        for name, show in (
            ("duration", duration),
            ("cost", money),
            ("tokens", "{:,.0f} tokens".format),
        ):
            if not math.isnan(value := float(record[name])):
                parts.append([(show(value), "muted")])
        if record["retried"]:
            parts.append([("retried", "error")])
    return joined(parts[:2] if brief else parts)


def suspects_of(board: Board, slot: Slot, detail: TrialDetail | None) -> list[Suspect]:
    has_any = detail and detail.steps and board.state.status_of(slot) == FAIL
    # A small campaign is read whole, so that the screen names the suspects that `explain` does.
    seconds = _READING_SECONDS * (12 if board.state.settled <= _FEW_TRIALS else 1)
    return board.diagnoser.suspects(slot, seconds) if has_any else []


def suspect_paragraphs(suspects: list[Suspect]) -> list[Paragraph]:
    return section("Suspects", "the likeliest first") * bool(suspects) + [
        Paragraph(
            one_line(each.why, 400),
            "muted" if rank else "",
            [(f"  step {each.step:<3} ", "muted" if rank else "bold flaky")],
        )
        for rank, each in enumerate(suspects)
    ]


def suspect_flag(suspect: Suspect) -> Paragraph:
    return Paragraph(
        f"suspect: step {suspect.step}",
        "bold flaky",
        [("  ▶ ", "bold flaky")],
        background="flaky/14",
    )


def modes_text(board: Board, slot: Slot) -> str:
    return one_line(", ".join(board.trials.modes(slot)) or board.state.note(slot).mode)


def trial_document(board: Board, slot: Slot, detail: TrialDetail | None) -> list[Block]:
    state = board.state
    task, code, note = state.tasks[slot.task], state.status_of(slot), state.note(slot)
    body: list[Paragraph] = []
    if code != RUNNING and (reason := (detail and detail.reason) or note.reason or note.mode):
        body += section("Why", modes_text(board, slot)) + paragraphs(
            reason, _COLOURS.get(code, ""), 2
        )
    body += suspect_paragraphs(suspects := suspects_of(board, slot, detail))
    body += task_paragraphs(task)
    if detail and detail.answer is not None:
        empty = not detail.answer.strip()
        body += section("Answer", "empty" * empty) + (
            [] if empty else paragraphs(detail.answer, indent=2)
        )
    facts = section("About") + _facts(board, slot, detail)
    if detail and detail.steps:
        produced = section("Steps", str(len(detail.steps)))
        for number, step in enumerate(detail.steps, 1):
            produced += [suspect_flag(each) for each in suspects[:1] if each.step == number]
            produced += step_paragraphs(step, number)
    else:
        produced = []
    for title, text in (
        ("Output", detail and detail.stdout),
        ("Standard error", detail and detail.stderr),
    ):
        if text:
            produced += section(title) + paragraphs(text, indent=2)
    if code == RUNNING and not produced:
        latest = state.running[slot].latest
        produced = section("So far") + paragraphs(
            latest or "Nothing yet.", "" if latest else "muted", 2
        )
    # A running trial ends with what it is producing, so that following the end shows that.
    whole = body + (facts + produced if code == RUNNING else produced + facts)
    return [[whole[1:]]]


def task_paragraphs(task: Task) -> list[Paragraph]:
    body = section("Input") + paragraphs(task.input, indent=2) if task.input else []
    if task.expected is not None:
        body += section("Expected") + paragraphs(task.expected, indent=2)
    return body


def _facts(board: Board, slot: Slot, detail: TrialDetail | None) -> list[Paragraph]:
    state = board.state
    facts = [(name, as_text(value)) for name, value in state.tasks[slot.task].fields.items()]
    if state.origin.has_seed:
        seed = state.seed_of(slot)
        facts.append(("seed", "" if seed is None else str(seed)))
    if detail:
        facts += [("exit code", as_text(detail.exit_code)), ("scratch folder", detail.kept)]
    facts.append(("run it again", board.rerun_command(slot) or ""))
    shown = [(one_line(name, 24), one_line(value, 2000)) for name, value in facts if value]
    width = max((len(name) for name, _ in shown), default=0)
    return [Paragraph(value, "", [(f"  {name:<{width}}  ", "muted")]) for name, value in shown]


def step_paragraphs(step: Step, number: int, timed: bool = True) -> list[Paragraph]:
    """Every kind of step from every source is shown this one way."""
    name, is_call = one_line(step.name) or step.kind, step.kind in (StepKind.TOOL, StepKind.HANDOFF)
    name = f"handoff to {name}" if step.kind == StepKind.HANDOFF else name
    head = f"{name}({shown_text(arguments_text(step.arguments))})" if is_call else name
    head = head.replace("\n", " ")
    facts = [
        duration(step.duration) if timed and step.duration is not None else "",
        f"at {duration(step.at)}" if timed and step.at is not None else "",
        count(step.usage.tokens, "token") if timed and step.usage.tokens else "",
        count(len(step.tools), "tool") + " offered" if step.tools else "",
        f"by {one_line(step.agent, 40)}" if step.agent else "",
        f"injected fault: {one_line(step.fault, 40)}" if step.fault else "",
    ]
    remark = "  " + " · ".join(filter(None, facts)) if any(facts) else ""
    colour = {"tool": "bold running", "model": "bold accent", "provider": "bold error"}.get(
        step.kind, "bold"
    )
    marks = [Mark(0, len(name), colour), Mark(len(head), len(head) + len(remark), "faint")]
    lines = [Paragraph(head + remark, "", [(f"{number:>{_GUTTER - 1}} ", "muted")], marks)]
    if step.text:
        lines += paragraphs(step.text, "muted" if step.kind == StepKind.TOOL else "", _GUTTER + 2)
    if step.error:
        lines += paragraphs(step.error, "error", _GUTTER + 2)
    return lines
