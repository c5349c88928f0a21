"""The one-line widgets around every screen: the header, the banner and the footer."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from textual import events

from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import clock, money
from passgrid.core.reading.recording.feeds import Follow
from passgrid.core.reading.reports.findings import Findings
from passgrid.core.vocabulary.events import Stopping, StopReason
from passgrid.tui import keys
from passgrid.tui.lines import Line, fit, joined, on, spread, width_of, wrapped
from passgrid.tui.widgets.canvas import Canvas

if TYPE_CHECKING:
    from passgrid.tui.base_app import BaseApp

BADGE: Line = [(" passgrid ", "bold reverse accent"), (" ", "")]
_STOPPING = {"round": "LAST ROUND", "finish": "STOPPING", "kill": "KILLING"}
_ALWAYS_SHOWN = ("help", "quit")
_NOTICE_SECONDS = 20


class Header(Canvas):
    DEFAULT_CSS = "Header { height: 1; }"

    def depends_on(self) -> object:
        return self.board.version, self.board.snapshot, int(self.board.feed.now), self.status()

    def draw(self, width: int, height: int) -> list[Line]:
        board, state = self.board, self.board.state
        left: Line = [*BADGE, (one_line(state.header.name, max(width // 4, 12)), "bold")]
        if len(state.conditions) > 1:
            left.append((f" #{one_line(state.conditions[board.condition], 20)}", "accent"))
        if state.header.simulated:
            left.append((" simulated agent" if width >= 100 else " simulated", "flaky"))
        status, colour = self.status()
        pill: Line = [("  ", ""), (f" {status} ", f"bold reverse {colour}")]
        facts = self.facts()
        while facts and width_of([*left, *joined(f for _, f in facts), *pill]) + 2 > width:
            facts.remove(min(facts, key=lambda fact: fact[0]))
        return [on(spread(left, [*joined(fact for _, fact in facts), *pill], width), "surface")]

    def facts(self) -> list[tuple[int, Line]]:
        """Each with its rank: the lowest goes first when room is short."""
        board, state = self.board, self.board.state
        errors = board.snapshot.errors
        current = len(state.plans) if board.feed.over else board.snapshot.figures.rounds + 1
        current = min(current, len(state.plans))
        facts: list[tuple[int, Line]] = [
            (
                6,
                [("round ", "muted"), (f"{current:,}", ""), (f"/{state.rule.attempts:,}", "muted")],
            ),
            (3, [(count(state.settled, "trial"), "")]),
        ]
        if errors:
            facts.append((7, [(count(errors, "error"), "error")]))
        if not board.feed.over and state.origin.has_clock:
            facts.append((2, [(f"{state.busy}/{state.pace.jobs} running", "running")]))
        if state.workers is not None and not board.feed.over:
            facts.append(
                (8, [(count(len(state.workers), "worker"), "" if state.workers else "fail")])
            )
        if state.origin.has_clock:
            facts.append((4, [(clock(board.feed.now), "")]))
        if state.cost is not None:
            facts.append((5, [(money(state.cost), "")]))
        return facts

    def status(self) -> tuple[str, str]:
        board, feed, state = self.board, self.board.feed, self.board.state
        if board.replay:
            return ("REPLAY" if board.replay.playing or feed.over else "REPLAY PAUSED"), "accent"
        if stop := state.stop:
            if stop.reason.is_halt:
                return "HALTED", "fail"
            return ("STOPPED", "flaky") if stop.reason == StopReason.USER else ("DONE", "pass")
        if isinstance(feed, Follow) and feed.writer_died:
            return "WRITER DIED", "fail"
        if feed.over:
            return "ENDED", "pass"
        if state.pace.stopping:
            return _STOPPING.get(state.pace.stopping, "STOPPING"), "flaky"
        if state.pace.paused:
            return "WORK PAUSED", "flaky"
        if state.pace.why:
            return "THROTTLED", "flaky"
        return ("LIVE" if board.controls else "WATCHING"), "running"


class Banner(Canvas):
    """Why the campaign halted, or a notice for a while. It takes no room otherwise."""

    DEFAULT_CSS = "Banner { height: 0; }"

    def __init__(self) -> None:
        super().__init__()
        self._shown: list[Line] = []

    def tick(self) -> None:
        text, colour = self._message()
        rows = wrapped(one_line(text, 600), self.app.size.width - 2, colour)[:4] if text else []
        if rows != self._shown:
            self._shown, self.styles.height = rows, len(rows)
            self.repaint()
        super().tick()

    def draw(self, width: int, height: int) -> list[Line]:
        return [on(fit([(" ", ""), *row], width), f"{row[0][1]}/12") for row in self._shown]

    def _message(self) -> tuple[str, str]:
        feed, state = self.board.feed, self.board.state
        if state.stop and state.stop.message:
            return state.stop.message, "fail"
        if isinstance(feed, Follow) and feed.writer_died and state.origin.can_resume:
            resume = Findings(state, feed.recording.source_path).command("resume")
            return (
                f"The process that was writing this recording has died. Carry on: {resume}",
                "fail",
            )
        if state.pace.stopping == Stopping.FINISH and state.running and self.board.controls:
            waiting = count(len(state.running), "running trial")
            return f"Letting {waiting} finish. Ctrl+C kills them.", "flaky"
        if state.pace.why:
            return f"Down to {state.pace.jobs} at once: {state.pace.why}.", "flaky"
        fresh = [n.text for n in state.notices[-3:] if feed.now - n.t < _NOTICE_SECONDS]
        return " ".join(
            [*feed.recording.warnings(), *fresh, *cast("BaseApp", self.app).problems]
        ), "flaky"


class Footer(Canvas):
    """The keys that matter here, or for a moment what the last one did."""

    DEFAULT_CSS = "Footer { height: 1; }"

    def __init__(self) -> None:
        super().__init__()
        self._shown: list[tuple[int, keys.Action]] = []

    def depends_on(self) -> object:
        app = cast("BaseApp", self.app)
        return self.screen.focused, app.message, app.mode

    def draw(self, width: int, height: int) -> list[Line]:
        self._shown = []
        if message := cast("BaseApp", self.app).message:
            return [on(fit([(f" {message}", "accent")], width), "surface")]
        actions = [action for action in keys.available(self.screen) if action.footer]
        last = [action for action in actions if action.footer in _ALWAYS_SHOWN]
        rest = [action for action in actions if action not in last]
        rest.sort(key=lambda action: action.footer != "back")
        # The screen keeps its first three keys, then those that steer the campaign fit.
        while rest and width_of(span for each in rest + last for span in _hint(each)) > width:
            local = [action for action in rest if action.node is not self.app]
            rest.remove(local[-1] if len(local) > 3 else rest[-1])
        line: Line = []
        for action in rest + last:
            if last and action is last[0]:
                line = fit(line, width - width_of(span for each in last for span in _hint(each)))
            self._shown.append((width_of(line), action))
            line += _hint(action)
        return [on(fit(line, width), "surface")]

    async def on_click(self, event: events.Click) -> None:
        for start, action in self._shown:
            if start <= event.x < start + width_of(_hint(action)):
                await self.app.run_action(action.action, action.node)


def _hint(action: keys.Action) -> Line:
    return [(f" {action.keys[0]} ", "bold accent"), (f"{action.footer} ", "muted")]
