"""These bars surround every screen: the header, banner, timeline, prompt and footer."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Input, Label

from passgrid.core.analysis.recording.feeds import Feed, Follow, Replay
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import clock, duration, money
from passgrid.core.records.events import Slot, Stopping, StopReason
from passgrid.core.records.state import has_result
from passgrid.tui import keys
from passgrid.tui.keys import key
from passgrid.tui.lines import Line, Span, fit, joined, on, spread, width_of, wrapped
from passgrid.tui.widgets.canvas import Canvas

BADGE: Line = [(" passgrid ", "bold reverse accent"), (" ", "")]
_STOPPING_WORDS = {
    Stopping.ROUND: "LAST ROUND",
    Stopping.FINISH: "STOPPING",
    Stopping.KILL: "KILLING",
}
_NOTICE_SECONDS = 20
_MOST_BANNER_LINES = 4
_ALWAYS_IN_FOOTER = ("help", "quit")
_FIRST_IN_FOOTER = ("back", "pass", "fail", "undo")  # These are the way back, and an audit's keys.
# The footer's words are listed by need. When room is short, any other word is dropped first.
_NEEDED_IN_A_DOCUMENT = [*_FIRST_IN_FOOTER, "unfold", "difference", "next attempt"]
_NEEDED_IN_A_DOCUMENT += ["other attempt", "compare"]
_NEEDED_IN_A_DOCUMENT += ["refresh", "files", "search", "error", "note", "overrule", "bisect"]
_NEEDED_IN_A_DOCUMENT += ["condition", "go to step"]
_NEEDED_ELSEWHERE = ["back", "open", "pause", "play", "stop", "fold", "drop", "leaders"]
_NEEDED_ELSEWHERE += ["seek", "condition", "next group", "explain"]
_NEEDED_ELSEWHERE += ["filter", "retry", "all tables", "rates", "running", "next flip", "flaky"]
_NEEDED_ELSEWHERE += ["note", "overrule", "go to"]
_TRACK_START = 4  # The play button and a space come first.
_HEIGHTS = "▂▃▄▅▆"
_CROWDED = 3  # With this many flips in a column, the track becomes a histogram.


class Fact(NamedTuple):
    """A fact is a figure in the header. When room is short, the lowest rank is dropped first."""

    line: Line
    rank: int


class HeaderBar(Canvas):
    DEFAULT_CSS = "HeaderBar { height: 1; }"

    def depends_on(self) -> object:
        return self.board.version, self.board.snapshot, int(self.board.feed.now), self.status()

    def draw(self, width: int, height: int) -> list[Line]:
        left = self._campaign_name(width)
        word, colour = self.status()
        pill: Line = [("  ", ""), (f" {word} ", f"bold reverse {colour}")]
        room = width - width_of(left) - width_of(pill) - 2
        facts = self.facts()
        while facts and width_of(_in_a_row(facts)) > room:
            facts.remove(min(facts, key=lambda fact: fact.rank))
        return [on(spread(left, _in_a_row(facts) + pill, width), "surface")]

    def facts(self) -> list[Fact]:
        state = self.board.state
        feed = self.board.feed
        facts = [
            Fact(self._round(), rank=6),
            Fact([(count(state.settled, "trial"), "")], rank=3),
        ]
        if reruns := int(has_result(state.status[:, :, state.rounds_begun :]).sum()):
            facts.append(Fact([(count(reruns, "rerun"), "flaky")], rank=6))
        if overruled := len(state.overruled):
            facts.append(Fact([(f"{overruled:,} overruled", "flaky")], rank=10))
        if errors := self.board.snapshot.errors:
            facts.append(Fact([(count(errors, "error"), "error")], rank=7))
        if not feed.over and state.origin.has_clock:
            facts.append(Fact([(f"{state.busy}/{state.pace.jobs} running", "running")], rank=2))
        if state.stalled:
            facts.append(Fact([(f"{len(state.stalled):,} stalled", "flaky")], rank=9))
        if not feed.over and state.workers is not None:
            style = "" if state.workers else "fail"
            facts.append(Fact([(count(len(state.workers), "worker"), style)], rank=8))
        if state.origin.has_clock:
            facts.append(Fact([(clock(feed.now), "")], rank=4))
        if state.cost is not None:
            facts.append(Fact([(money(state.cost), "")], rank=5))
        return facts

    def status(self) -> Span:
        """Return the word at the right end, and its colour."""
        board = self.board
        state = board.state
        if board.replay:
            if board.replay.playing or board.feed.over:
                return "REPLAY", "accent"
            return "REPLAY PAUSED", "accent"
        if state.stop:
            if state.stop.reason.is_halt:
                return "HALTED", "fail"
            if state.stop.reason == StopReason.USER:
                return "STOPPED", "flaky"
            return "DONE", "pass"
        if _writer_died(board.feed):
            return "WRITER DIED", "fail"
        if board.feed.over:
            return "ENDED", "pass"
        if state.pace.stopping:
            return _STOPPING_WORDS.get(state.pace.stopping, "STOPPING"), "flaky"
        if state.pace.paused:
            return "WORK PAUSED", "flaky"
        if state.pace.why:
            return "THROTTLED", "flaky"
        if board.controls:
            return "LIVE", "running"
        return "WATCHING", "running"

    def _campaign_name(self, width: int) -> Line:
        state = self.board.state
        line: Line = [*BADGE, (one_line(state.header.name, max(width // 4, 12)), "bold")]
        if len(state.conditions) > 1:
            line.append((f" {len(state.conditions):,} conditions", "muted"))  # The facts cover all.
        if state.header.simulated:
            label = " simulated agent" if width >= 100 else " simulated"
            line.append((label, "flaky"))
        return line

    def _round(self) -> Line:
        state = self.board.state
        current = state.rounds_begun
        if not self.board.feed.over:
            # Later rounds may have begun, but the figures are at the first incomplete one.
            current = min(current, self.board.snapshot.whole_rounds + 1)
        return [("round ", "muted"), (f"{current:,}", ""), (f"/{state.rule.attempts:,}", "muted")]


def _in_a_row(facts: list[Fact]) -> Line:
    return joined(fact.line for fact in facts)


def _writer_died(feed: Feed) -> bool:
    return isinstance(feed, Follow) and feed.writer_died


class Banner(Canvas):
    """The banner shows why the campaign halted, or a recent notice. Otherwise it takes no room."""

    DEFAULT_CSS = "Banner { height: 0; }"

    def __init__(self) -> None:
        super().__init__()
        self._rows: list[Line] = []
        self._colour = ""

    def tick(self) -> None:
        text, self._colour = self._message()
        rows: list[Line] = []
        if text:
            rows = wrapped(one_line(text, 600), self.app.size.width - 2, self._colour)
            rows = rows[:_MOST_BANNER_LINES]
        if rows != self._rows:
            self._rows = rows
            self.styles.height = len(rows)
            self.repaint()
        super().tick()

    def draw(self, width: int, height: int) -> list[Line]:
        return [on(fit([(" ", ""), *row], width), f"{self._colour}/12") for row in self._rows]

    def _message(self) -> Span:
        """Return the most urgent thing to say, which may be nothing, and its colour."""
        feed = self.board.feed
        state = self.board.state
        if state.stop and state.stop.reason.is_halt and state.stop.message:
            return state.stop.message, "fail"
        if _writer_died(feed) and state.origin.can_resume:
            resume = Findings(state, feed.recording.source_path).command("resume")
            text = f"The process that was writing this recording has died. Carry on: {resume}"
            return text, "fail"
        if state.pace.stopping == Stopping.FINISH and state.running and self.board.controls:
            running = count(len(state.running), "running trial")
            how = "s, then k," if self.board.is_guest else "Ctrl+C"
            return f"Letting {running} finish. {how} kills them.", "flaky"
        if state.stalled:
            return self._stall_warning(state.stalled), "flaky"
        if state.pace.why:
            return f"Down to {state.pace.jobs} at once: {state.pace.why}.", "flaky"
        notices = [
            notice.text for notice in state.notices[-3:] if feed.now - notice.t < _NOTICE_SECONDS
        ]
        return " ".join([*feed.recording.warnings(), *notices, *self.host.problems]), "flaky"

    def _stall_warning(self, stalled: list[Slot]) -> str:
        board = self.board
        running = board.state.running[stalled[0]]
        age = duration(max(int(board.feed.age_of(stalled[0])), 1))
        text = f"{board.short_label(stalled[0], 40)} has run for {age}; {running.stalled}."
        if len(stalled) > 1:
            text += f" {len(stalled) - 1:,} more stalled too."
        if board.controls:
            text += " K ends it."
        return text


class Footer(Canvas):
    """The footer shows the keys that matter here, or for a moment what the last one did."""

    DEFAULT_CSS = "Footer { height: 1; }"

    def __init__(self) -> None:
        super().__init__()
        self._clickable: list[tuple[range, keys.Action]] = []  # Each hint has its columns.

    def depends_on(self) -> object:
        return self.screen.focused, self.host.message, self.host.mode

    def draw(self, width: int, height: int) -> list[Line]:
        self._clickable = []
        if message := self.host.message:
            return [on(fit([(f" {message}", "accent")], width), "surface")]
        actions = [action for action in keys.available(self.screen) if action.footer]
        right = [action for action in actions if action.footer in _ALWAYS_IN_FOOTER]
        left = [action for action in actions if action not in right]
        left.sort(key=lambda action: action.footer not in _FIRST_IN_FOOTER)
        room = width - _hints_width(right)
        is_document = any(action.footer == "search" for action in actions)
        by_need = _NEEDED_IN_A_DOCUMENT if is_document else _NEEDED_ELSEWHERE
        while left and _hints_width(left) > room:
            left.remove(_least_needed(left, by_need))
        line: Line = []
        self._add_hints(line, left)
        line = fit(line, room)
        self._add_hints(line, right)
        return [on(fit(line, width), "surface")]

    async def on_click(self, event: events.Click) -> None:
        for columns, action in self._clickable:
            if event.x in columns:
                await self.app.run_action(action.action, action.node)

    def _add_hints(self, line: Line, actions: list[keys.Action]) -> None:
        for action in actions:
            start = width_of(line)
            line.extend(_hint(action))
            self._clickable.append((range(start, width_of(line)), action))


def _least_needed(actions: list[keys.Action], by_need: list[str]) -> keys.Action:
    ranks = {word: rank for rank, word in enumerate(by_need)}
    return max(reversed(actions), key=lambda action: ranks.get(action.footer, len(ranks)))


def _hint(action: keys.Action) -> Line:
    return [(f" {action.keys[0]} ", "bold accent"), (f"{action.footer} ", "muted")]


def _hints_width(actions: list[keys.Action]) -> int:
    return sum(width_of(_hint(action)) for action in actions)


class Prompt(Horizontal):
    """`/` opens the prompt. It calls `changed` after each edit, and with "" when cancelled."""

    DEFAULT_CSS = """
    Prompt { dock: bottom; height: 1; display: none; background: $surface; }
    Prompt Label { padding: 0 0 0 1; color: $primary; text-style: bold; }
    Prompt Input, Prompt Input:focus { width: 1fr; background: $surface; background-tint: 0%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel", show=False)]

    def __init__(self, hint: str, changed: Callable[[str], None]) -> None:
        super().__init__()
        self._input = Input(placeholder=hint, compact=True, select_on_focus=False, disabled=True)
        self._input.cursor_blink = False
        self._changed = changed
        self._focused_before: Widget | None = None

    def compose(self) -> ComposeResult:
        yield Label("/")
        yield self._input

    def open(self, text: str) -> None:
        self._focused_before = self.screen.focused
        self._show(True)
        self._input.value = text
        self._input.cursor_position = len(text)
        self.screen.set_focus(self._input)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self.display:
            self._changed(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._changed(event.value)
        self._close()

    def on_input_blurred(self) -> None:
        if self.screen.focused not in (self._input, None):
            self._show(False)

    def action_cancel(self) -> None:
        self._changed("")
        self._close()

    def _close(self) -> None:
        self.screen.set_focus(self._focused_before)
        self._show(False)

    def _show(self, shown: bool) -> None:
        self.display = shown
        self._input.disabled = not shown  # Otherwise Tab would reach it while it is hidden.
        self.screen.query_one("Footer").display = not shown


class Timeline(Canvas, can_focus=True):
    """The timeline shows where a replay is, with its flips marked."""

    DEFAULT_CSS = "Timeline { height: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("left,h", "app.seek_by(-1)", "Seek back"),
        key("right,l", "app.seek_by(1)", "Seek forward"),
        key("home", "app.seek_to(0)", "To the start"),
        key("end", "app.seek_to(10)", "To the end"),
    ]

    def __init__(self, replay: Replay) -> None:
        super().__init__()
        self._replay = replay
        self._flip_times = np.array(replay.flip_marks)
        self._flips_by_column: list[int] = []

    def depends_on(self) -> object:
        return self._replay.at, self._replay.playing, self._replay.speed, self.has_focus

    def draw(self, width: int, height: int) -> list[Line]:
        replay = self._replay
        button = " ▶ " if replay.playing else " ‖ "
        button_style = "bold reverse accent" if self.has_focus else "bold accent"
        total = clock(replay.duration)
        times: Line = [
            (f" {clock(replay.now):>{len(total)}}", ""),
            (f"/{total}", "muted"),
            (f" {replay.speed:>4g}× ", "accent"),
        ]
        track = self._track(max(width - _TRACK_START - width_of(times), 1))
        return [[(button, button_style), (" ", ""), *track, *times]]

    def on_click(self, event: events.Click) -> None:
        if event.x < _TRACK_START:
            self._replay.toggle()
        else:
            share = (event.x - _TRACK_START) / max(len(self._flips_by_column) - 1, 1)
            self._replay.seek(share * self._replay.length)
        self.board.refresh(force=True)

    def _track(self, columns: int) -> Line:
        length = self._replay.length or 1
        if len(self._flips_by_column) != columns:
            counts, _ = np.histogram(self._flip_times, columns, (0, length))
            self._flips_by_column = counts.tolist()
        now = min(int(self._replay.at / length * columns), columns - 1)
        most = max(self._flips_by_column)
        played = [self._cell(flips, most, is_played=True) for flips in self._flips_by_column[:now]]
        to_come = [
            self._cell(flips, most, is_played=False) for flips in self._flips_by_column[now + 1 :]
        ]
        return [*played, ("█", "accent"), *to_come]

    def _cell(self, flips: int, most: int, is_played: bool) -> Span:
        """Draw one column of the track. `most` is the number of flips in the fullest column."""
        if flips:
            style = "flaky" if is_played else "flaky/40"
            if most >= _CROWDED:
                return _HEIGHTS[(len(_HEIGHTS) - 1) * flips // most], style
            return self.look.glyphs["flaky"], style
        style = "accent/70" if is_played else "border"
        if most >= _CROWDED:
            return "▁", style
        return "━" if is_played else "─", style
