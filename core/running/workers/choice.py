"""Where a campaign's trials run: in this process, in one child, or in a child each."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.agents.base import Provided
from passgrid.core.running.agents.kinds import agent_class
from passgrid.core.running.execution.harness import Harness, calls_user_code
from passgrid.core.running.execution.local import LocalExecutor, MachineExecutor
from passgrid.core.running.trial import user_code
from passgrid.core.running.workers.pool import ProcessPool


def executor_for(
    settings: Settings,
    field_keys: set[str],
    provided: Provided,
    *,
    in_child_process: bool,
    conditions: Sequence[str] | None = None,
) -> MachineExecutor:
    """Users' Python runs in this process unless `in_child_process` or a setting says otherwise."""
    shared = replace(settings, isolate=False)
    if not calls_user_code(settings, conditions):
        return LocalExecutor(Harness.build(shared, field_keys, provided, conditions))

    has_frozen_tools = any(agent.freeze_tools for agent in settings.agents().values())
    if settings.isolate and has_frozen_tools:
        raise PassgridError(
            "frozen tools need their trials in one process, so they cannot go with --isolate",
            "Leave out --isolate, and have the agent take `trial` and read trial.env.",
        )
    must_isolate = bool(settings.isolate or settings.dask)
    capture_wants_it = _captures_python_agent(settings) and not has_frozen_tools
    if not (must_isolate or in_child_process):
        harness = Harness.build(shared, field_keys, provided, conditions)
        reads_trial_env = all(agent.sees_trial_env for agent in harness.agents.values())
        if reads_trial_env or not capture_wants_it:
            return LocalExecutor(harness)

    _check_importable(provided)
    isolated = replace(settings, isolate=must_isolate or capture_wants_it)
    # A program that uses passgrid as a library may find its modules by a path of its own.
    import_path = [] if in_child_process else sys.path
    return ProcessPool(isolated, field_keys, conditions, import_path)


def _captures_python_agent(settings: Settings) -> bool:
    if not settings.capture:
        return False
    return any(agent_class(agent, settings).in_process for agent in settings.agents().values())


def _check_importable(provided: Provided) -> None:
    for role, function in provided.items():
        if not user_code.is_importable(function):
            raise PassgridError(
                f"the {role} {user_code.name_of(function)} must run in another process, "
                "which cannot import it",
                "Make it a function at the top of a module other than the running script.",
            )
