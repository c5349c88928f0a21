"""This module writes what `--dry-run` prints."""

from __future__ import annotations

import shlex
import textwrap
from functools import partial
from typing import TYPE_CHECKING

from passgrid.core.base.text import (
    count,
    json_text,
    listing,
    one_line,
    printable,
    short_id,
    table_lines,
)
from passgrid.core.base.units import points
from passgrid.core.input import placeholders

if TYPE_CHECKING:
    from passgrid.core.records.events import Method, StopRule, Task
    from passgrid.core.running.engine.plan import Plan

_MOST_TASKS_SHOWN = 20
_MOST_CONDITIONS_SHOWN = 4


def as_json(plan: Plan) -> str:
    tasks = [
        {"id": task.id, "input": task.input, "expected": task.expected, "fields": task.fields}
        | {"sent": {name: inputs[task.id] for name, inputs in plan.profile.sent.items()}}
        | {"graded_by": _graded_by(plan, task), "quarantined": task.id in plan.quarantined}
        for task in plan.tasks
    ]
    data = {
        "dry_run": True,
        "trials": _trial_count(plan),
        "attempts": plan.settings.attempts,
        "suspect_attempts": plan.settings.suspect_attempts,
        "jobs": plan.jobs,
        "conditions": plan.conditions,
        "warnings": plan.advice + plan.caveats,
        "tasks": tasks,
    }
    return json_text(data)


def as_text(plan: Plan) -> str:
    lines = [_size_line(plan), _outlook_line(plan)]
    if plan.quarantined:
        lines.append(f"Quarantined: {listing(plan.quarantined, 10)}")
    lines += plan.commands()
    lines += [f"Note: {one_line(note, 1000)}" for note in plan.advice + plan.caveats]
    lines.append("")
    lines += _task_table(plan)
    lines += _first_task(plan)
    return printable("\n".join(lines))


def _field(task: Task, name: str) -> str | None:
    from passgrid.core.input.tasks import field_text  # `--help` loads this module.

    return field_text(task, name)


def _trial_count(plan: Plan) -> int:
    return len(plan.tasks) * plan.settings.attempts * len(plan.conditions)


def _size_line(plan: Plan) -> str:
    trials = count(_trial_count(plan), "trial")
    if plan.settings.rule.may_stop_early:
        trials = f"up to {trials}"
    tasks = count(len(plan.tasks), "task")
    if plan.suite_size > len(plan.tasks):
        tasks += f" (a subset of {plan.suite_size:,})"
    factors = [tasks, count(plan.settings.attempts, "attempt")]
    if len(plan.conditions) > 1:
        factors.append(f"{len(plan.conditions)} conditions")
    return f"Would run {trials}: {' × '.join(factors)}, {plan.jobs} at once."


def _outlook_line(plan: Plan) -> str:
    from passgrid.core.analysis.stats.forecast import forecast_before_start

    rule, tasks, confidence = plan.settings.rule, plan.tasks_in_rate, plan.settings.confidence
    if sentence := how_the_size_may_change(rule, tasks, confidence, plan.method):
        return sentence
    forecast = forecast_before_start(tasks, rule, 1 - confidence, plan.method)
    return f"For a typical agent that gives about {points(forecast.half_width)} points."


def how_the_size_may_change(rule: StopRule, tasks: int, confidence: float, method: Method) -> str:
    """Say why the trials may be far from tasks × attempts, or return "" if there is no reason."""
    from passgrid.core.analysis.stats.forecast import Outlook

    if most := rule.suspect_attempts:
        sentence = f"A task that seems to have fallen is rerun, up to {count(most, 'attempt')}"
        return f"{sentence}, which may add trials." if most > rule.attempts else f"{sentence}."
    if rule.race:
        return "Each condition is dropped once it is beaten."
    early = None if rule.compares else Outlook(tasks, 1 - confidence, method).within_round_one(rule)
    if early is None or early.share >= 1:
        return ""
    needed = round(early.share * tasks)
    return f"For a typical agent it is enough to try {needed:,} of the tasks, once each."


def _task_table(plan: Plan) -> list[str]:
    heading = "COMMAND" if plan.settings.agent.command else "INPUT"
    rows = [["ID", "EXPECTED", heading]]
    for task in plan.tasks[:_MOST_TASKS_SHOWN]:
        expected = one_line(task.expected or "", 30)
        rows.append([short_id(task.id, 40), expected, _what_the_agent_gets(plan, task)])
    lines = table_lines(rows)
    left_out = len(plan.tasks) - _MOST_TASKS_SHOWN
    if left_out > 0:
        lines.append(f"and {left_out:,} more; --format json lists them all")
    return lines


def _what_the_agent_gets(plan: Plan, task: Task) -> str:
    """Return the task's command as one would type it, or else the agent's input."""
    from msgspec.structs import replace  # `--help` loads this module.

    condition, agent = next(iter(plan.settings.agents().items()))
    task = replace(task, input=plan.profile.sent[condition][task.id])
    if not agent.command:
        return one_line(task.input or _field(task, "user") or "", 100)
    argv = placeholders.to_argv(agent.command, partial(_field, task))
    line = plan.secrets.mask(shlex.join(argv))
    if task.input not in " ".join(argv):
        line += f" <<< {shlex.quote(task.input)}"
    return one_line(line, 140)


def _first_task(plan: Plan) -> list[str]:
    """Describe the first task in full, since the table has only a line for each task."""
    task = plan.tasks[0]
    agents = plan.settings.agents()
    parts = {}
    for condition in list(agents)[:_MOST_CONDITIONS_SHOWN]:
        under = f" under {condition}" if len(agents) > 1 else ""
        system = placeholders.fill(agents[condition].system, partial(_field, task))
        parts[f"Its system prompt{under}"] = system
        parts[f"It is sent{under}"] = plan.profile.sent[condition][task.id]
    parts["It is graded by"] = "\n".join(_graded_by(plan, task))
    lines = ["", f"The task {short_id(task.id, 40)}"]
    for title, text in parts.items():
        if text:
            lines += [f"  {title}:", textwrap.indent(plan.secrets.mask(text), "    ")]
    return lines


def _graded_by(plan: Plan, task: Task) -> list[str]:
    if task.id not in plan.profile.graded:
        return ["the agent's own verdict"]
    lines = [plan.profile.graded_by[task.id]]
    if task.expected is not None:
        lines.append(f"expected: {task.expected}")
    for name in ("expected_calls", "forbidden_calls", "checks", "rubric"):
        if text := _field(task, name):
            lines.append(f"{name}: {text}")
    return lines
