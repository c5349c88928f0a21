"""A cluster's workers, and how busy each is."""

from __future__ import annotations

from passgrid.core.base.text import one_line
from passgrid.tui.lines import Line, clip_name, meter, wrapped
from passgrid.tui.widgets.cards import Card


class WorkersCard(Card):
    def heading(self) -> Line:
        return [("Workers", "bold")]

    def note(self) -> Line:
        return [(str(len(self.board.state.workers or ())), "running")]

    def body(self, width: int, height: int) -> list[Line]:
        workers, bar = self.board.state.workers or (), min(width // 5, 30)
        name = min(width - bar - 7, 40)
        return [
            [
                (
                    clip_name(one_line(worker.name.partition("://")[2] or worker.name), name) + " ",
                    "",
                ),
                *meter(worker.running / max(worker.threads, 1), bar, "running"),
                (f"{worker.running:>3}/{worker.threads}", "muted"),
            ]
            for worker in workers
        ] or wrapped("None is connected, so trials wait.", width, "fail")

    def show_in(self, most_lines: int) -> None:
        workers = self.board.state.workers
        self.display = workers is not None and not self.board.feed.over
        self.styles.height = min(max(len(workers or ()), 1), most_lines) + 2
