"""This module makes the parts around a trial's steps, such as its reason, answer and files."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from passgrid.core.analysis.reports.trial import fullest_reason
from passgrid.core.base.text import count, listing, one_line
from passgrid.core.base.units import duration, money
from passgrid.core.records.diffs import REMARKS, files_in
from passgrid.core.records.events import Slot, TrialDetail
from passgrid.core.records.state import (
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
from passgrid.tui.board import Board
from passgrid.tui.documents.passages import Passage, diff_size, gist_of, lines_of, passages_of
from passgrid.tui.lines import Line, Span, joined
from passgrid.tui.opened_trial import OpenedTrial
from passgrid.tui.paragraphs import (
    Block,
    Fixed,
    Fold,
    PagerDocument,
    PagerParagraph,
    PagerPart,
    spanned,
)
from passgrid.tui.theme import Theme

Parts = dict[Hashable, PagerPart]

STATUS_COLOURS = {PASS: "pass", FAIL: "fail", ERROR: "error", RUNNING: "running"}
STATUS_COLOURS |= {STALLED: "flaky", REVIVED: "running"}
_TITLE_WIDTH = 9
_BRIEF_REASON_LINES = 2
_BRIEF_REASON_CHARACTERS = 200


class TrialSection(PagerPart):
    """A section is a titled text. When it is shut, it shows its start beside the title."""

    def __init__(
        self, title: str, passages: Sequence[Passage], fold: Fold = Fold.SHUT, gist: str = ""
    ) -> None:
        self.title = title
        self.passages = passages
        self.fold = fold
        self._gist = gist

    @classmethod
    def of(cls, title: str, value: Any, fold: Fold = Fold.SHUT, language: str = "") -> TrialSection:
        return cls(title, passages_of(value, language), fold)

    def blocks(self, fold: Fold, coloured: bool) -> Sequence[Block]:
        if fold is Fold.SHUT:
            return [[[self.headline(fold)]]]
        return [[[self.headline(fold), *self.body(fold, coloured)]]]

    def headline(self, fold: Fold) -> PagerParagraph:
        gist = self._gist
        if fold is Fold.SHUT and not gist:
            gist = gist_of(self.passages) or "(empty)"
        style = self.passages[0].style if self.passages else ""
        return spanned([(gist, style or "muted")], [fold.sign, title_span(self.title)])

    def body(self, fold: Fold, coloured: bool) -> list[PagerParagraph]:
        return lines_of(self.passages, fold, coloured, indent=4)


def title_span(title: str, style: str = "bold accent") -> Span:
    return f"{title:<{_TITLE_WIDTH - 1}} ", style


def statement(title: str, text: str, style: str = "", title_style: str = "bold accent") -> Fixed:
    """Return a short text that wraps beside its title."""
    gutter = [("  ", ""), title_span(title, title_style)]
    return Fixed([PagerParagraph(text, style, gutter)])


def outcome_line(board: Board, look: Theme, slot: Slot, brief: bool = False) -> Line:
    """Return a trial's verdict, time and cost. If `brief`, only the first figure is kept."""
    state = board.state
    parts = [verdict_line(state, look, slot)]
    if slot in state.running:
        parts.append([(duration(board.feed.age_of(slot)), "")])
    elif state.status_of(slot) != PENDING:
        parts += _spending(state, slot)
    if brief:
        parts = parts[:2]
    return joined(parts)


def verdict_line(state: State, look: Theme, slot: Slot) -> Line:
    code = state.status_of(slot)
    name = NAMES[code]
    line = [(f"{look.glyphs[name][0]} {name}", f"bold {STATUS_COLOURS.get(code, 'muted')}")]
    if state.review(slot).graded is not None:
        line.append((" (overruled)", "flaky"))
    if state.is_rerun(slot) and code != PENDING:
        line.append((" (rerun)", "flaky"))
    return line


def _spending(state: State, slot: Slot) -> list[Line]:
    """Return what a finished trial took, as far as that is known."""
    trial = state.trial(slot)
    parts: list[Line] = []
    if trial.seconds is not None:
        parts.append([(duration(trial.seconds), "muted")])
    if trial.cost is not None:
        parts.append([(money(trial.cost), "muted")])
    if trial.tokens is not None:
        parts.append([(f"{trial.tokens:,} tokens", "muted")])
    if trial.retried:
        parts.append([("retried", "error")])
    return parts


def verdict_parts(state: State, slot: Slot, detail: TrialDetail, modes: Sequence[str]) -> Parts:
    """Return the parts that say why the trial got its verdict, and what reviewers said."""
    parts: Parts = {}
    review = state.review(slot)
    if review.graded is not None:
        text = f"Overruled. The grader's verdict was: {NAMES[review.graded]}."
        parts["ruling"] = statement("Review", text, "flaky")
    elif review.label:
        parts["ruling"] = statement("Review", "A reviewer agrees with the grader.", "muted")
    if state.is_rerun(slot) and state.status_of(slot) != PENDING:
        text = "The task fell from the baseline, so it was run again. The rate leaves this out."
        parts["rerun"] = statement("Rerun", text, "flaky")
    for number, note in enumerate(review.notes):
        parts["note", number] = statement("Note", one_line(note, len(note) + 1), "flaky")
    if slot in state.running:
        return parts
    reason = fullest_reason(state, slot, detail).strip()
    colour = STATUS_COLOURS.get(review.graded or state.status_of(slot), "")
    if reason.count("\n") >= _BRIEF_REASON_LINES or len(reason) > _BRIEF_REASON_CHARACTERS:
        parts["why"] = TrialSection(
            "Why", passages_of(reason, style=colour), gist=one_line(reason, 300)
        )
    elif reason:
        parts["why"] = statement("Why", one_line(reason, 2 * _BRIEF_REASON_CHARACTERS), colour)
    elif state.status_of(slot) == FAIL and review.graded is None:
        parts["why"] = statement("Why", "No reason was recorded.", "muted")
    if mode := one_line(", ".join(modes) or state.note(slot).mode):
        parts["mode"] = statement("Mode", mode, "muted")
    return parts


def suspect_parts(trial: OpenedTrial) -> Parts:
    """Return a line for each suspect, the likeliest first. Enter on one goes to its step."""
    if why := trial.why_no_suspect:
        return {("suspect", 0): statement("Suspect", why, "muted")}
    parts: Parts = {}
    for rank, suspect in enumerate(trial.suspects):
        is_first = rank == 0
        spans = [
            (f"step {suspect.step}  ", "bold flaky" if is_first else "muted"),
            (one_line(suspect.why, 400), "" if is_first else "muted"),
        ]
        title = "Suspect" if is_first else "or"
        gutter = [("  ", ""), title_span("Tested" if suspect.kind == "tested" else title)]
        parts["suspect", rank] = Fixed([spanned(spans, gutter)], leads_to=suspect.step)
    return parts


def files_summary(diff: str) -> str:
    if not diff.strip():
        return "no change"
    names = [name for name, _ in files_in(diff)]
    files = len(names) - names.count(REMARKS)
    return f"{count(files, 'file')} {diff_size(diff)}: {listing(names, 4)}"


def files_document(diff: str) -> PagerDocument:
    """Return the diff alone, with a part for each file."""
    if not diff.strip():
        return PagerDocument.plain([PagerParagraph("The agent has changed no file.", "muted")])
    files = files_in(diff)
    parts: Parts = {}
    for number, (name, text) in enumerate(files, 1):
        part = TrialSection(
            one_line(name), [Passage(text, "diff")], Fold.FULL, gist=diff_size(text)
        )
        part.place = f"file {number:,} of {len(files):,}"
        parts[number] = part
    return PagerDocument.of(parts)
