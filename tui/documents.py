"""A trial as a document, and two trials side by side."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, chain, zip_longest

from passgrid.core.diagnosis.suspects import Suspect
from passgrid.core.events import Slot, Step, Task, TrialDetail
from passgrid.core.state import ERROR, FAIL, NAMES, PASS, PENDING, RUNNING
from passgrid.core.steps import arguments_text
from passgrid.core.tasks import as_text
from passgrid.core.text import count, one_line
from passgrid.core.units import duration, money
from passgrid.tui.board import Board
from passgrid.tui.lines import Line, joined
from passgrid.tui.theme import Theme
from passgrid.tui.widgets.pager import Block, Mark, Paragraph, paragraphs, section, shown_text

_COLOURS = {PASS: "pass", FAIL: "fail", ERROR: "error", RUNNING: "running"}
_MOST_COMPARED = 1_500  # Words of a line, lines of a text, or steps. The comparison is quadratic.
_GUTTER = 4
_READING_SECONDS = 0.4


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


def _suspects(board: Board, slot: Slot, detail: TrialDetail | None) -> list[Suspect]:
    has_any = detail and detail.steps and board.state.status_of(slot) == FAIL
    return board.diagnoser.suspects(slot, _READING_SECONDS) if has_any else []


def _suspect_paragraphs(suspects: list[Suspect]) -> list[Paragraph]:
    return section("Suspects", "the likeliest first") * bool(suspects) + [
        Paragraph(
            one_line(each.why, 400),
            "muted" if rank else "",
            [(f"  step {each.step:<3} ", "muted" if rank else "bold flaky")],
        )
        for rank, each in enumerate(suspects)
    ]


def _flag(suspect: Suspect) -> Paragraph:
    return Paragraph(
        f"suspect: step {suspect.step}",
        "bold flaky",
        [("  ▶ ", "bold flaky")],
        background="flaky/14",
    )


def _modes(board: Board, slot: Slot) -> str:
    return one_line(", ".join(board.diagnoser.trials.modes(slot)) or board.state.note(slot).mode)


def trial_document(board: Board, slot: Slot, detail: TrialDetail | None) -> list[Block]:
    state = board.state
    task, code, note = state.tasks[slot.task], state.status_of(slot), state.note(slot)
    body: list[Paragraph] = []
    if code != RUNNING and (reason := (detail and detail.reason) or note.reason or note.mode):
        body += section("Why", _modes(board, slot)) + paragraphs(reason, _COLOURS.get(code, ""), 2)
    body += _suspect_paragraphs(suspects := _suspects(board, slot, detail))
    body += _task_paragraphs(task)
    if detail and detail.answer is not None:
        empty = not detail.answer.strip()
        body += section("Answer", "empty" * empty) + (
            [] if empty else paragraphs(detail.answer, indent=2)
        )
    facts = section("About") + _facts(board, slot, detail)
    if detail and detail.steps:
        produced = section("Steps", str(len(detail.steps)))
        for number, step in enumerate(detail.steps, 1):
            produced += [_flag(each) for each in suspects[:1] if each.step == number]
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


def _task_paragraphs(task: Task) -> list[Paragraph]:
    body = section("Input") + paragraphs(task.input, indent=2) if task.input else []
    if task.expected is not None:
        body += section("Expected") + paragraphs(task.expected, indent=2)
    return body


def _facts(board: Board, slot: Slot, detail: TrialDetail | None) -> list[Paragraph]:
    state = board.state
    facts = [(name, as_text(value)) for name, value in state.tasks[slot.task].fields.items()]
    if not state.header.imported_from:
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
    name, is_call = one_line(step.name) or step.kind, step.kind in ("tool", "handoff")
    name = f"handoff to {name}" if step.kind == "handoff" else name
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
        lines += paragraphs(step.text, "muted" if step.kind == "tool" else "", _GUTTER + 2)
    if step.error:
        lines += paragraphs(step.error, "error", _GUTTER + 2)
    return lines


def comparison_document(
    board: Board, failing: Slot, passing: Slot
) -> tuple[list[Block], Paragraph | None]:
    """The document, and the paragraph of the suspect step, or else of the first difference."""
    state = board.state
    details = [
        board.feed.detail(slot) or TrialDetail(*state.names(slot)) for slot in (failing, passing)
    ]
    task, note = state.tasks[failing.task], state.note(failing)
    shared = section("Why it failed", _modes(board, failing))
    shared += paragraphs(details[0].reason or note.reason or "No reason was recorded.", "fail", 2)
    shared += _suspect_paragraphs(suspects := _suspects(board, failing, details[0]))
    blocks: list[Block] = [[shared[1:]]]
    sides = [(f"#{failing.attempt + 1} failed", "fail"), (f"#{passing.attempt + 1} passed", "pass")]

    def add(title: str, compared: Sequence[Block]) -> None:
        heads = [
            [Paragraph(f"{title}  {label}", "bold accent", marks=[Mark(len(title), 99, colour)])]
            for label, colour in sides
        ]
        blocks.extend([[[Paragraph("")]], heads, *compared])

    first_difference = None
    if details[0].steps or details[1].steps:
        flags = {each.step - 1: _flag(each) for each in suspects[:1]}
        compared = list(_compare_steps(details[0].steps, details[1].steps, flags))
        marked = (p for block in compared for column in block for p in column if p.background)
        first_difference = next(chain(flags.values(), marked), None)
        add("Steps", compared)
    for title, part in (("Answer", "answer"), ("Output", "stdout"), ("Standard error", "stderr")):
        left, right = (getattr(detail, part) or "" for detail in details)
        if left or right:
            add(title, list(_compare(paragraphs(left, indent=2), paragraphs(right, indent=2))))
    return [*blocks, [_task_paragraphs(task)]], first_difference


def _aligned(left: Sequence[str], right: Sequence[str]) -> Iterator[tuple[int | None, int | None]]:
    """Indices that belong side by side. None stands where one side has nothing."""
    runs = [("", 0, len(left), 0, len(right))]
    if max(len(left), len(right)) <= _MOST_COMPARED:
        runs = SequenceMatcher(None, left, right, autojunk=False).get_opcodes()  # type: ignore[assignment]
    for _, a, a_end, b, b_end in runs:
        yield from zip_longest(range(a, a_end), range(b, b_end))


def _compare_steps(
    left: list[Step], right: list[Step], flags: dict[int, Paragraph]
) -> Iterator[Block]:
    """What both trials did, in whatever order, is dimmed to a line, so that the rest stands out."""
    sides = [
        [step_paragraphs(step, number, timed=False) for number, step in enumerate(steps, 1)]
        for steps in (left, right)
    ]
    texts = [["\n".join(p.text for p in step) for step in side] for side in sides]
    pairs = list(_aligned(*([step[0].text for step in side] for side in sides)))
    alike = {
        (a, b) for a, b in pairs if a is not None and b is not None and texts[0][a] == texts[1][b]
    }
    odd = [
        Counter(
            texts[side][at]
            for pair in pairs
            if pair not in alike and (at := pair[side]) is not None
        )
        for side in (0, 1)
    ]
    moved = [odd[0] & odd[1], odd[0] & odd[1]]
    for pair in pairs:
        shared: list[list[Paragraph]] = [[], []]
        own: list[list[Paragraph]] = [[], []]
        for side, at in enumerate(pair):
            if at is None:
                continue
            if pair in alike or moved[side][texts[side][at]] > 0:
                moved[side][texts[side][at]] -= pair not in alike
                shared[side] = [_brief(sides[side][at])]
            else:
                own[side] = sides[side][at]
        if pair[0] is not None and pair[0] in flags:
            yield [[flags[pair[0]]], []]
        yield shared
        yield from _compare(*own)


def _brief(step: list[Paragraph]) -> Paragraph:
    head = step[0]
    text = (
        head.text if head.text.endswith(")") or len(step) == 1 else f"{head.text}: {step[1].text}"
    )
    return Paragraph(one_line(text, 160), "muted", head.gutter)


def _compare(left: list[Paragraph], right: list[Paragraph]) -> Iterator[Block]:
    for a, b in _aligned([p.text for p in left], [p.text for p in right]):
        one, other = None if a is None else left[a], None if b is None else right[b]
        if not (one and other and one.text == other.text):
            for paragraph, colour, sign in ((one, "fail", "-"), (other, "pass", "+")):
                if paragraph:
                    indent = "".join(text for text, _ in paragraph.gutter)
                    paragraph.background = f"{colour}/10"
                    paragraph.gutter = [
                        (sign, f"bold {colour}"),
                        (indent.removeprefix(" "), "muted"),
                    ]
            if one and other:
                _mark_words(one, other)
        yield [[one] if one else [], [other] if other else []]


def _mark_words(one: Paragraph, other: Paragraph) -> None:
    words = [re.findall(r"\w+|\W", paragraph.text) for paragraph in (one, other)]
    if max(map(len, words)) > _MOST_COMPARED:
        return
    starts = [[0, *accumulate(map(len, side))] for side in words]
    for change, a, a_end, b, b_end in SequenceMatcher(None, words[0], words[1]).get_opcodes():
        if change != "equal":
            one.marks = [
                *one.marks,
                Mark(starts[0][a], starts[0][a_end], "bold underline on fail/40"),
            ]
            other.marks = [
                *other.marks,
                Mark(starts[1][b], starts[1][b_end], "bold underline on pass/35"),
            ]
