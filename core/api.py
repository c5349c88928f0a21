"""Run campaigns and read their results from Python."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.reports.report import Report
from passgrid.core.analysis.sources.opening import findings_of, open_source
from passgrid.core.analysis.stats.summary import state_from_outcomes
from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import listing
from passgrid.core.input.datasets.reading import suite_from
from passgrid.core.input.identity import lasting_settings
from passgrid.core.input.settings import campaign
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.running.context import user_code
from passgrid.core.running.engine.controls import Stop
from passgrid.core.running.engine.plan import prepare
from passgrid.core.running.engine.session import Session

Agent = Callable[..., Any] | Sequence[str] | Mapping[str, Any]
Tasks = str | os.PathLike[str] | Iterable[Any] | None


class _UnknownKeyword(PassgridError, TypeError):
    """This is bad input like any other, and also the TypeError that Python itself would raise."""


def run(agent: Agent, tasks: Tasks = None, attempts: int = 10, **settings: Any) -> Report:
    """Run a campaign to its end.

    `agent` is a function, blocking or async, a command as a list, or a dict with the keys of the
    campaign file's [agent] table. `tasks` is a task file, or strings, (input, expected) pairs or
    dicts. `settings` are the file's other keys, and `grader` may be a function. Ctrl+C leaves a
    recording that `passgrid resume` can finish.
    """
    session = _create(agent, tasks, attempts, settings)
    try:
        session.start()
        session.wait()
    except KeyboardInterrupt as interrupt:
        session.send(Stop(kill=True, interrupted=True))
        session.wait(15)
        interrupt.add_note(f"The trials so far are in {session.path}")
        raise
    finally:
        session.close()
    if session.fault:
        raise session.fault
    return _report(session)


async def arun(agent: Agent, tasks: Tasks = None, attempts: int = 10, **settings: Any) -> Report:
    """Do as `run` does, on the caller's event loop, which an async agent then shares."""
    session = _create(agent, tasks, attempts, settings)
    try:
        await session.run()
    finally:
        session.close()
    return _report(session)


def load(*sources: str | os.PathLike[str], **import_options: Any) -> Report:
    """Report on recordings, or on other tools' results, as successive attempts of one campaign.

    The options are `scorer`, `threshold`, `task_column`, `attempt_column`, `outcome_column` and
    `condition_column`.
    """
    for name in import_options:
        if name not in ImportOptions._fields:
            known = ImportOptions._fields
            remedy = f"{suggest(name, known)}It takes {listing(known, len(known))}."
            raise _UnknownKeyword(f"load has no option '{name}'", remedy)
    with open_source(*sources, import_options=ImportOptions(**import_options)) as recording:
        return Report(findings_of(recording))


def summarize(
    outcomes: ArrayLike,
    precision: float | str | None = None,
    *,
    confidence: float | str = 0.95,
    interval: str | None = None,
) -> Report:
    """Report on a tasks × attempts array of 1 (pass), 0 (fail) and NaN (no verdict).

    With `precision` it stops at the round where a live campaign would have. `interval` is "proven"
    or "planned", which is the default with a precision.
    """
    asked = {"precision": precision, "confidence": confidence, "interval": interval}
    checked = campaign.from_flags(asked, str)
    state = state_from_outcomes(outcomes, checked.get("precision"), checked["confidence"], interval)
    return Report(Findings(state))


def _create(agent: Agent, tasks: Tasks, attempts: int, settings: dict[str, Any]) -> Session:
    if settings.get("record") is False or settings.get("dry_run"):
        raise PassgridError("every campaign runs and is recorded", "Give `record` a path.")
    values = lasting_settings(settings)
    values["attempts"] = attempts
    values["agent"] = _agent_table(agent)
    if "env" in values["agent"]:
        values.pop("env", None)  # The agent's own table wins.

    # Settings hold only a function's name, which may not be importable, so it is passed on too.
    provided: dict[str, user_code.Function] = {}
    if callable(agent):
        provided["agent"] = agent
    if callable(values.get("grader")):
        provided["grader"] = values["grader"]
        values["grader"] = user_code.name_of(values["grader"])

    if isinstance(tasks, str | os.PathLike):
        values["tasks"] = tasks
        tasks = None
    loaded = campaign.load(None, values, str)
    suite = None if tasks is None else suite_from(tasks, loaded)
    return Session.create(prepare(loaded, suite, provided))


def _agent_table(agent: Agent) -> dict[str, Any]:
    """Return the agent as the [agent] table of a campaign file would give it."""
    if callable(agent):
        return {"python": user_code.name_of(agent)}
    if isinstance(agent, Mapping):
        return dict(agent)
    if isinstance(agent, str) and ":" in agent and " " not in agent:
        return {"python": agent}
    return {"command": agent}


def _report(session: Session) -> Report:
    settings = session.plan.settings
    if settings.results or settings.within_bounds:
        return load(session.path)  # Cases and steps are only in the recording.
    return Report(Findings(session.state, session.path))
