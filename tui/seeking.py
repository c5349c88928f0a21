"""This module takes a replay to the round, the time or the trial that the user names."""

from __future__ import annotations

import re

from passgrid.core.analysis.recording.feeds import Replay
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import count, listing, one_line
from passgrid.core.base.units import clock, parse_duration
from passgrid.core.records.events import Slot

EXAMPLES = "round 3, 1:30, 90s, or a task and an attempt such as refund #2"
_ROUND = lazy_regex(r"(?:r|round)? ?(\d{1,9})", re.IGNORECASE)
_CLOCK = lazy_regex(r"(?:(\d{1,6}):)?(\d{1,6}):(\d\d)")
_LENGTH_OF_TIME = lazy_regex(r"(?:\d+(?:\.\d+)? ?[smh] ?)+", re.IGNORECASE)
_TRIAL = lazy_regex(r"(.+?) ?#(\d{1,9})")


def go_to(replay: Replay, text: str, condition: int) -> Slot | None:
    """Pause at the named place, or raise `PassgridError`. Return the trial if one is named."""
    if named := _ROUND.fullmatch(text):
        if not 1 <= int(named[1]) <= replay.rounds:
            raise PassgridError(f"It has {count(replay.rounds, 'round')}")
        replay.go_to_round(int(named[1]) - 1)
    elif named := _CLOCK.fullmatch(text):
        hours, minutes, seconds = (int(part or 0) for part in named.groups())
        _go_to_time(replay, 3600 * hours + 60 * minutes + seconds)
    elif _LENGTH_OF_TIME.fullmatch(text):
        _go_to_time(replay, parse_duration(text, "The time"))
    else:
        return _go_to_trial(replay, text, condition)
    return None


def _go_to_time(replay: Replay, seconds: float) -> None:
    if seconds > replay.duration:
        raise PassgridError(f"It ends at {clock(replay.duration)}")
    replay.go_to_time(seconds)


def _go_to_trial(replay: Replay, text: str, condition: int) -> Slot:
    named = _TRIAL.fullmatch(text)
    name, attempt = (named[1], int(named[2])) if named else (text, 1)
    tasks = replay.state.tasks
    task = replay.state.find_task(name)
    if task is None:
        found = [index for index, each in enumerate(tasks) if name.casefold() in each.id.casefold()]
        if not found:
            raise PassgridError(f"No task is called '{one_line(name, 30)}'", f"Give {EXAMPLES}.")
        if len(found) > 1:
            raise PassgridError(f"Several tasks match: {listing((tasks[i].id for i in found), 2)}")
        (task,) = found
    slot = Slot(condition, task, attempt - 1)
    if attempt < 1 or not replay.go_to_result(slot):
        raise PassgridError(f"That task has no result for attempt {attempt}")
    return slot
