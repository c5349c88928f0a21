"""A cluster's workers, and how busy each is."""

from __future__ import annotations

from passgrid.core.base.text import one_line
from passgrid.core.vocabulary.events import Worker
from passgrid.tui.lines import Line, clip_name, meter, wrapped
from passgrid.tui.widgets.cards import Card


class WorkersCard(Card):
    def heading(self) -> Line:
        return [("Workers", "bold")]

    def note(self) -> Line:
        return [(str(len(self.board.state.workers or ())), "running")]

    def body(self, width: int, height: int) -> list[Line]:
        workers = self.board.state.workers
        if not workers:
            return wrapped("None is connected, so trials wait.", width, "fail")
        return [_worker_line(worker, width) for worker in workers]

    def fit_within(self, most_lines: int) -> None:
        """Take a line for each worker, up to a limit. Hide unless a cluster is at work."""
        workers = self.board.state.workers
        self.display = workers is not None and not self.board.feed.over
        lines = max(len(workers or ()), 1)
        self.styles.height = min(lines, most_lines) + 2  # The frame takes two.


def _worker_line(worker: Worker, width: int) -> Line:
    bar_width = min(width // 5, 30)
    name_width = min(width - bar_width - 7, 40)
    _, _, address = worker.name.partition("://")
    name = one_line(address or worker.name)
    return [
        (clip_name(name, name_width) + " ", ""),
        *meter(worker.running / max(worker.threads, 1), bar_width, "running"),
        (f"{worker.running:>3}/{worker.threads}", "muted"),
    ]
