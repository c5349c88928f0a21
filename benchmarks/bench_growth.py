"""CPU and peak memory at a usual size and at ten times that, on simulated campaigns.

Name words of the rows to run only those. FACTOR=40 tries another multiple; REPEATS=1 is quick.
"""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from measuring import PASSGRID, Spent, measure

from passgrid.core.analysis.recording.writer import encode
from passgrid.core.records import events

FACTOR = int(os.environ.get("FACTOR", 10))
REPEATS = int(os.environ.get("REPEATS", 3))
RUN = "run", "--display", "none"
FORMATS = "text", "json", "markdown", "html", "junit", "csv"
ANSWERS = {  # What each grader expects, and what a long answer that does not give it repeats.
    "exact": ("yes", "<think>so "),
    "contains": ("yes", "perhaps ye "),
    "final": ("yes", "the answer is "),
    "regex": (r"answer: \d+", "answer: "),
    "number": ("7", r"1,234.5 or \frac{1}{"),
    "json": ('{"a": 1}', '```json\n{"a": [\n'),
}


class Shape(NamedTuple):
    tasks: int = 2
    rounds: int = 4
    conditions: int = 1
    steps: int = 4
    answer: int = 100


class Row(NamedTuple):
    name: str
    usual: int
    command: Callable[[int], list[object]]  # Writes the input of a size, and says what to run.


def steps_of(shape: Shape, attempt: int) -> list[events.Step]:
    """Every result differs from those of other attempts, which is the most work to explain."""
    tools = "update_order", "get_order"
    return [
        events.Step(events.StepKind.TOOL, tools[n % 2], f'{{"at": {attempt}}}', {"id": n, "of": 1})
        for n in range(shape.steps)
    ]


def campaign(shape: Shape) -> Iterator[events.Event]:
    tasks = [events.Task(f"task-{n}", "Go.", "yes") for n in range(shape.tasks)]
    conditions = [f"c{n}" for n in range(shape.conditions)]
    rule = events.StopRule(shape.rounds)
    yield events.Header(events.FORMAT, "0", "growth", "", tasks, conditions, rule, 0, 0.95)
    for attempt in range(1, shape.rounds + 1):
        yield events.RoundPlanned(attempt, list(range(shape.tasks)), 0, shape.rounds)
        steps = steps_of(shape, attempt)
        answer = f"It is {attempt}. " * (shape.answer // 9)
        for number, task in enumerate(tasks):
            for index, condition in enumerate(conditions):
                names = task.id, attempt, condition
                yield events.TrialDetail(*names, answer=answer, steps=steps)
                if (number + attempt) % 2 and index % 3 < 2:
                    yield events.TrialFinished(*names, events.Outcome.PASS, 1.0)
                else:
                    why = "wrong answer", f"got {number}"
                    yield events.TrialFinished(*names, events.Outcome.FAIL, 1.0, *why)


def reading(dimension: str, usual: int, rest: Shape) -> Iterator[Row]:
    """Each command that reads a recording, as one of its dimensions grows."""

    def row(verb: str, *options: object, label: str = "") -> Row:
        def command(size: int) -> list[object]:
            path = Path(f"{dimension}-{size}.jsonl")
            if not path.exists():
                with path.open("wb") as file:
                    file.writelines(map(encode, campaign(rest._replace(**{dimension: size}))))
            sources = [f"{path}#c0"] * 2 if verb == "compare" else [path]
            return [verb, *sources, *options]

        return Row(f"{dimension}: {verb} {label}".strip(), usual, command)

    yield row("explain")
    for name in FORMATS:
        yield row("report", "--format", name, label=name)
    yield row("compare", "--display", "none")
    yield row("show", "--task", "task-0", "--attempt", 2)


def suite(cases: int, rounds: int) -> list[object]:
    """Each round also names a case of its own."""
    Path("cases.csv").write_text("task,passed\n" + "".join(f"c{n},{n % 2}\n" for n in range(cases)))
    script = '{ cat cases.csv; echo "at-$PASSGRID_SEED,1"; } > out.csv'
    rule = "-n", rounds, "--precision", "0.1%"
    return [*RUN, *rule, "--results", "out.csv", "--", "sh", "-c", script]


def many_conditions(size: int) -> list[object]:
    tables = "".join(f'[conditions.c{n}]\nagent.env.PROMPT = "v{n}"\n' for n in range(size))
    Path("conditions.toml").write_text('[agent]\ncommand = ["true"]\n' + tables)
    return [*RUN, "conditions.toml", "-n", 4, "-j", 1, "--until-decided"]


def grading(grader: str) -> Row:
    def command(size: int) -> list[object]:
        expected, filling = ANSWERS[grader]
        Path("task.jsonl").write_text(json.dumps({"input": "Go.", "expected": expected}))
        Path("answer.txt").write_text(filling * (size // len(filling)))
        options = "--tasks", "task.jsonl", "--grader", grader, "-n", 20, "-j", 1
        return [*RUN, *options, "--", "cat", "answer.txt"]

    return Row(f"answer: run, graded by {grader}", 50_000, command)


ROWS = [
    *reading("steps", 1_000, Shape()),
    *reading("tasks", 500, Shape()),
    Row("tasks: run --results", 500, lambda size: suite(size, rounds=10)),
    *reading("rounds", 200, Shape(tasks=10)),
    Row("rounds: run --results", 20, lambda size: suite(500, rounds=size)),
    *reading("conditions", 50, Shape(tasks=10)),
    Row("conditions: run", 100, many_conditions),
    *reading("answer", 25_000, Shape(tasks=20)),
    *map(grading, ANSWERS),
]


def spent_on(row: Row, size: int) -> Spent:
    command = row.command(size)
    repeats = [measure(PASSGRID, *command, codes=(0, 3)) for _ in range(REPEATS)]
    return min(repeats, key=lambda spent: spent.cpu)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["XDG_DATA_HOME"] = home
        os.chdir(home)
        for row in ROWS:
            if not all(word in row.name for word in sys.argv[1:]):
                continue
            usual, large = spent_on(row, row.usual), spent_on(row, FACTOR * row.usual)
            print(
                f"{row.name:32}{row.usual:>7,}  CPU {usual.cpu:5.2f} to {large.cpu:5.2f} s, "
                f"{large.cpu / usual.cpu:4.1f}×  memory {usual.megabytes:3.0f} to "
                f"{large.megabytes:3.0f} MB, {large.megabytes / usual.megabytes:3.1f}×",
                flush=True,
            )
