"""This is the screen of `passgrid bisect`."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from passgrid.core.base.text import count
from passgrid.core.base.units import money, percent
from passgrid.core.running.bisect import Experiment, Progress
from passgrid.tui.base_app import BaseApp
from passgrid.tui.documents.sections import Parts
from passgrid.tui.documents.trial import replies_side_by_side
from passgrid.tui.keys import key
from passgrid.tui.lines import Line, joined, on, spread
from passgrid.tui.paragraphs import Fixed, PagerDocument, PagerParagraph, paragraphs
from passgrid.tui.widgets.bars import Footer
from passgrid.tui.widgets.canvas import Canvas
from passgrid.tui.widgets.curve import Curve
from passgrid.tui.widgets.pager import Pager

_FIGURES = {
    "Branch": "A new run of the trial, which gets its first replies back and then goes live.",
    "Control": "A run that gets all of them back. It has to fail, as the trial did.",
    "Replies": "How many were played back. The task's other trials count under 0.",
    "The step": "The chance that this reply is the one after which the pass rate falls.",
}


class _Title(Canvas):
    def __init__(self, experiment: Experiment) -> None:
        super().__init__()
        self._experiment = experiment

    def depends_on(self) -> object:
        return self._experiment.progress

    def draw(self, width: int, height: int) -> list[Line]:
        experiment = self._experiment
        progress = experiment.progress
        left = [(" passgrid bisect  ", "bold accent"), (experiment.trial.label, "bold")]
        if experiment.trial.state.header.simulated:
            left.append(("  simulated", "flaky"))
        figures = [f"{progress.trials}/{experiment.most_branches} branches"]
        if progress.usage.cost is not None:
            figures.append(money(progress.usage.cost))
        elif progress.usage.tokens is not None:
            figures.append(count(progress.usage.tokens, "token"))
        right = joined([(figure, "")] for figure in figures)
        return [on(spread(left, [*right, (" ", "")], width), "surface")]


class _Search(Screen[None], inherit_bindings=False):
    AUTO_FOCUS = "Pager"
    DEFAULT_CSS = """
    _Search _Title { height: 1; }
    _Search Curve { height: 45%; min-height: 8; max-height: 18; }
    _Search Pager { height: 1fr; }
    """

    def __init__(self, experiment: Experiment) -> None:
        super().__init__()
        self._experiment = experiment
        self._pager = Pager()
        self._shown: Progress | None = None

    def compose(self) -> ComposeResult:
        yield _Title(self._experiment)
        yield Curve(lambda: self._experiment.progress, self._experiment.trial.known_branches)
        yield self._pager
        yield Footer()

    def update(self) -> None:
        progress = self._experiment.progress
        if progress is not self._shown:
            self._shown = progress
            self._pager.title = [("Result" if progress.result else "Searching", "bold")]
            self._pager.load(PagerDocument.of(self._parts(progress)))

    def _parts(self, progress: Progress) -> Parts:
        parts: Parts = {}
        if result := progress.result:
            parts["answer"] = Fixed([*paragraphs(result.conclusion, "bold"), PagerParagraph("")])
            if result.call:
                parts["replies"] = replies_side_by_side(result)
        else:
            parts["so far"] = Fixed([*paragraphs(_progress_text(progress)), PagerParagraph("")])
            warnings = self._experiment.trial.warnings(self._experiment.most_branches)
            parts["cost"] = Fixed(paragraphs("\n".join(warnings), "muted"))
        if progress.notices:
            parts["notices"] = Fixed(paragraphs("\n".join(progress.notices), "flaky"))
        return parts


def _progress_text(progress: Progress) -> str:
    if not progress.trials:
        return progress.latest or "First the control: the whole tape, which calls no model."
    best = max(progress.chances[1:])
    call = progress.chances.index(best, 1)
    return f"Likeliest so far: model call {call}, at {percent(best, 0)}.\n{progress.latest}"


class BisectApp(BaseApp):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("escape", "leave_if_done", "Leave, once it is over")
    ]
    figures_explained = _FIGURES

    def __init__(self, experiment: Experiment) -> None:
        super().__init__()
        self._experiment = experiment
        self._search = _Search(experiment)

    def get_default_screen(self) -> Screen[None]:
        return self._search

    def action_leave_if_done(self) -> None:
        if self._experiment.progress.result:
            self.exit()

    def tick(self) -> None:
        if self._experiment.should_stop:
            self.exit()
        elif self._search.is_mounted:
            self._search.update()
        super().tick()
