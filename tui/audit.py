"""This is the screen of `passgrid audit`. It reads trials only as `BlindTrial` gives them."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.reports.blind_trial import NOTHING_RECORDED, BlindTrial
from passgrid.core.analysis.stats.audit import Audit, next_audit
from passgrid.core.base.errors import PassgridError
from passgrid.core.records.events import Ruling, Slot
from passgrid.core.running.engine import reviewing
from passgrid.tui.base_app import BaseApp
from passgrid.tui.documents.passages import Passage
from passgrid.tui.documents.sections import Parts, TrialSection, files_summary, statement
from passgrid.tui.documents.trial import with_steps
from passgrid.tui.keys import key
from passgrid.tui.paragraphs import Fold, PagerDocument, paragraphs
from passgrid.tui.reviewing import can_write
from passgrid.tui.screens.base import FoldingScreen
from passgrid.tui.widgets.audit import AuditCard, AuditTitle
from passgrid.tui.widgets.bars import Footer

_ALL_LABELLED = "Every trial has a label. Press q for the report."
_FIGURES = {
    "Agreement": "The share of your labels on which the grader says the same.",
    "False pass": "The grader passed a trial that you failed. A false fail is the reverse.",
    "Corrected": "The rate if you had graded every trial. Its interval holds whenever you stop.",
    "As graded": "The rate by the grader's own verdicts, whose interval trusts the grader.",
    "No skipping": "Only an unbroken random sample is fair, so a hard trial needs a label too.",
}


def _document(trial: BlindTrial) -> PagerDocument:
    """Return the trial with the texts that a label rests on unfolded, above its steps."""
    detail = trial.detail
    parts: Parts = {
        title: TrialSection.of(title, text, Fold.SHORT, "markdown" if title == "Input" else "")
        for title, text in trial.asked.items()
        if text
    }
    if trial.is_empty:
        parts["answer"] = statement("Answer", NOTHING_RECORDED, "muted")
    elif detail.answer is not None:
        parts["answer"] = TrialSection.of("Answer", detail.answer, Fold.SHORT, "markdown")
    if detail.diff is not None:
        passage = Passage(detail.diff, "diff")
        parts["files"] = TrialSection("Files", [passage], Fold.SHORT, files_summary(detail.diff))
    return with_steps(parts, detail.steps, {})


class _Labelling(FoldingScreen):
    DEFAULT_CSS = "_Labelling AuditTitle { height: 1; } _Labelling AuditCard { height: 5; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("p", "label('pass')", "Label it a pass, and go to the next", "pass"),
        key("f", "label('fail')", "Label it a fail, and go to the next", "fail"),
        key("u", "undo", "Take the last label back", "undo"),
        key("escape", "back", "End the search"),
    ]

    def __init__(self, recording: Recording, audits: list[Audit]) -> None:
        super().__init__()
        self._recording = recording
        self._audits = audits
        self._labelled: list[Slot] = []  # Undo goes back through these.
        self._shown: Slot | None = None
        self._steps = 0
        self._title = AuditTitle(recording.state)
        self._card = AuditCard(recording.state, audits[0])

    def compose(self) -> ComposeResult:
        yield self._title
        yield from self.compose_body()
        yield self._card
        yield Footer()

    def on_mount(self) -> None:
        self._show_next()

    def step_count(self) -> int:
        return self._steps

    def action_back(self) -> None:
        self.pager.search("")

    def action_label(self, verdict: Ruling) -> None:
        slot = self._shown
        if slot is None or not can_write(
            self.app, self._recording, lambda: self.action_label(verdict)
        ):
            return
        if self._record(slot, verdict):
            self._labelled.append(slot)
            self._show_next()

    def action_undo(self) -> None:
        if not self._labelled:
            self.host.say("There is no label to take back since this screen opened.")
        elif self._record(self._labelled[-1], "graded"):
            self._labelled.pop()
            self._show_next()

    def _record(self, slot: Slot, verdict: Ruling) -> bool:
        """Write the label to the recording, and return whether that worked."""
        state = self._recording.state
        review = reviewing.review_of(state, slot, verdict=verdict, may_be_drawn=True)
        try:
            reviewing.add_review_to(self._recording, review)
        except PassgridError as refusal:
            self.host.say(str(refusal))
            return False
        state.apply(review)
        self._audits[slot.condition] = Audit(state, self._audits[slot.condition].order)
        return True

    def _show_next(self) -> None:
        audit = next_audit(self._audits)
        self._shown = audit.next if audit else None
        self._title.last = self._labelled[-1] if self._labelled else None
        if self._shown is None:
            self._steps = 0
            self.pager.subject, self.pager.title = "", [("Done", "bold")]
            document = PagerDocument.plain(paragraphs(_ALL_LABELLED))
        else:
            trial = BlindTrial.of(self._recording, self._shown)
            self._steps = len(trial.detail.steps)
            self.pager.subject, self.pager.title = trial.label, [("  Did it pass?", "accent")]
            document = _document(trial)
        self.pager.load(document, afresh=True)
        self._card.audit = audit or self._audits[self._card.audit.order.condition]


class AuditApp(BaseApp):
    figures_explained = _FIGURES

    def __init__(self, recording: Recording, audits: list[Audit]) -> None:
        super().__init__()
        self._labelling = _Labelling(recording, audits)

    def get_default_screen(self) -> Screen[None]:
        return self._labelling
