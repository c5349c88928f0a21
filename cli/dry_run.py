"""What `--dry-run` shows."""

from __future__ import annotations

import shlex

from passgrid.cli.output import as_json, deliver, show
from passgrid.core.base.text import aligned, count, one_line
from passgrid.core.base.units import points
from passgrid.core.input import placeholders
from passgrid.core.input.tasks import field_of
from passgrid.core.reading.stats.forecast import forecast_before_start
from passgrid.core.running.runner.plan import Plan
from passgrid.core.vocabulary.events import Task
from passgrid.core.vocabulary.values import as_text

_MOST_SHOWN = 20


def describe_plan(plan: Plan) -> None:
    settings, tasks = plan.settings, plan.tasks
    conditions = plan.conditions
    trials = len(tasks) * settings.attempts * len(conditions)
    notes = [*plan.advice, *plan.caveats]
    if settings.format == "json":
        listed = [
            {"id": t.id, "input": t.input, "expected": t.expected, "fields": t.fields}
            for t in tasks
        ]
        summary = {"dry_run": True, "trials": trials, "attempts": settings.attempts}
        summary_more = {"jobs": plan.jobs, "conditions": conditions, "warnings": notes}
        return deliver(as_json({**summary, **summary_more, "tasks": listed}), None)
    expected = forecast_before_start(len(tasks), settings.rule, 1 - settings.confidence)
    subset = f" (a subset of {plan.suite_size:,})" if plan.suite_size > len(tasks) else ""
    across = f" × {len(conditions)} conditions" if len(conditions) > 1 else ""
    lines = [
        f"Would run {'up to ' if settings.precision else ''}{count(trials, 'trial')}: "
        f"{count(len(tasks), 'task')}{subset} × {count(settings.attempts, 'attempt')}{across}, "
        f"{plan.jobs} at once.",
        f"For a typical agent that gives about {points(expected.half_width)} points.",
        *plan.commands(),
        *(f"Note: {one_line(note, 1000)}" for note in notes),
        "",
    ]
    rows = [["ID", "EXPECTED", "COMMAND" if settings.agent.command else "INPUT"]]
    rows += [
        [one_line(task.id, 40), one_line(task.expected or "", 30), _example(plan, task)]
        for task in tasks[:_MOST_SHOWN]
    ]
    lines += [line.rstrip() for line in aligned(rows)]
    if len(tasks) > _MOST_SHOWN:
        lines.append(f"and {len(tasks) - _MOST_SHOWN:,} more; --format json lists them all")
    show("\n".join(lines))


def _example(plan: Plan, task: Task) -> str:
    def lookup(name: str) -> str | None:
        return None if (value := field_of(task, name)) is None else as_text(value)

    command = plan.settings.agent.command
    if not command:
        return one_line(task.input, 100)
    filled = plan.secrets.mask(shlex.join(placeholders.to_argv(command, lookup)))
    piped = task.input and task.input not in " ".join(placeholders.to_argv(command, lookup))
    return one_line(f"{filled} <<< {shlex.quote(task.input)}" if piped else filled, 140)
