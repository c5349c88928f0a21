"""Choose where a campaign's trials run: in this process, in a shared child, or in a child each."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.agents.base import Provided, agent_class
from passgrid.core.running.context import user_code
from passgrid.core.running.execution.executor import LocalExecutor, MachineExecutor
from passgrid.core.running.execution.harness import Harness, calls_user_code


def executor_for(
    settings: Settings,
    field_keys: set[str],
    provided: Provided,
    *,
    in_child_process: bool,
    conditions: Sequence[str] | None = None,
) -> MachineExecutor:
    """Return an executor in this process, unless the caller or users' Python needs a child."""
    shared = replace(settings, isolate=False)
    if not calls_user_code(settings, conditions):
        return LocalExecutor(Harness.build(shared, field_keys, provided, conditions))

    from passgrid.core.running.workers.pool import ProcessPool, process_groups

    names = list(settings.agents()) if conditions is None else conditions
    agents = [settings.agents()[name] for name in names]
    must_isolate = bool(settings.isolate or settings.dask)
    # Tools may keep their state in a module, where it would pass from one trial to the next.
    has_tools = any(agent.tools and not agent.tools.startswith("passgrid.") for agent in agents)
    # An agent or a grader works in its trial's copy, and a process has only one current folder.
    is_sandboxed = settings.sandbox_spec.kind != "none"
    is_captured = bool(settings.capture) and any(
        agent_class(agent, settings).in_process for agent in agents
    )
    if not (must_isolate or in_child_process):
        is_importable = all(map(user_code.is_importable, provided.values()))
        wants_processes = has_tools or is_sandboxed or len(process_groups(shared, names)) > 1
        if not (wants_processes and is_importable):
            harness = Harness.build(shared, field_keys, provided, conditions)
            built = harness.agents.values()
            is_served = not is_captured or all(agent.sees_trial_env for agent in built)
            if is_served and not any(agent.shares_its_tools for agent in built):
                return LocalExecutor(harness)

    _check_importable(provided)
    isolated = replace(settings, isolate=must_isolate or has_tools or is_captured or is_sandboxed)
    # A program that uses passgrid as a library may find its modules by a path of its own.
    import_path = [] if in_child_process else sys.path
    return ProcessPool(isolated, field_keys, conditions, import_path)


def _check_importable(provided: Provided) -> None:
    for role, function in provided.items():
        if not user_code.is_importable(function):
            raise PassgridError(
                f"the {role} {user_code.name_of(function)} must run in another process, "
                "which cannot import it",
                "Make it a function at the top of a module other than the running script.",
            )
