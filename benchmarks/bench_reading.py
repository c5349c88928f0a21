"""Reading a simulated trial of 10,000 steps, beside one of 100, in a pseudo-terminal."""

import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from bench_screen import Terminal

from passgrid.core.analysis.recording.writer import encode
from passgrid.core.records import events
from passgrid.core.records.events import Outcome, Step, StepKind

OPENINGS = 15


def steps(count: int, passes: bool) -> list[Step]:
    """A model call and a tool call in turn. A result has 25 lines, and every tenth call fails."""
    made = []
    for number in range(count // 2):
        source = "\n".join(f"def parse_{number}_{k}(text): return text" for k in range(25))
        result = json.dumps({"exit_code": int(number % 10 == 9), "stdout": source})
        command = f"cat part_{number}.py" if passes or number % 20 else "ls"
        made.append(Step(StepKind.MODEL, "coder", f"I will read part {number}."))
        made.append(Step(StepKind.TOOL, "bash", result, {"command": command}))
    return made


def write(path: Path, count: int) -> None:
    tasks = [events.Task("long-task", "Fix it."), events.Task("other")]
    rule = events.StopRule(2)
    stream: list[events.Event] = [
        events.Header(events.FORMAT, "", "", "", tasks, ["default"], rule, 0, 0.95, simulated=True)
    ]
    for attempt, outcome in enumerate((Outcome.FAIL, Outcome.PASS), 1):
        names = "long-task", attempt, "default"
        stream.append(events.RoundPlanned(attempt, [0, 1], 0, 2))
        stream.append(events.TrialDetail(*names, steps=steps(count, outcome is Outcome.PASS)))
        stream.append(events.TrialFinished(*names, outcome, reason="tests fail"))
        stream.append(events.TrialFinished("other", attempt, "default", Outcome.PASS))
    path.write_bytes(b"".join(map(encode, [*stream, events.Stopped(events.StopReason.ATTEMPTS)])))


def press(terminal: Terminal, keys: str, until: str) -> float:
    """The milliseconds until the screen shows the pattern."""
    began = time.monotonic()
    os.write(terminal.descriptor, keys.encode())
    assert terminal.read(30, until.encode()), (keys, until)
    took = 1000 * (time.monotonic() - began)
    terminal.read(0.3)
    return took


def measure(count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "r.jsonl"), count)
        terminal = Terminal("replay", Path(folder, "r.jsonl"))
        try:
            assert terminal.read(60, b"long-task")
            terminal.read(3)
            openings = []
            for _ in range(OPENINGS):
                openings.append(press(terminal, "\r", "I will read part 3"))
                press(terminal, "\x1b", "Pass rate")
            press(terminal, "\r", "I will read part 3")
            keys = [press(terminal, "}", f"step {step} of") for step in range(1, 21)]
            keys += [press(terminal, "e", f"step {step} of") for step in range(40, 101, 20)]
            keys.append(press(terminal, "G", "run it again"))
            keys += [press(terminal, "{", f"step {count - back:,} of") for back in range(10)]
            beside = press(terminal, "d", "equal steps")
        finally:
            terminal.process.kill()
            terminal.process.wait()
    return {
        "opening, median": statistics.median(openings),
        "opening, the first time": openings[0],
        "key to paint, median": statistics.median(keys),
        "key to paint, slowest": max(keys),
        "opening side by side": beside,
    }


if __name__ == "__main__":
    short, long = measure(100), measure(10_000)
    print(f"{'160×45, in ms':<28}{'100 steps':>12}{'10,000':>10}{'ratio':>8}")
    for label, one in short.items():
        print(f"{label:<28}{one:>12.0f}{long[label]:>10.0f}{long[label] / one:>8.2f}")
