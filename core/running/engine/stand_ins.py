"""Choose what runs in the agent's place in a check: a reference command, or Harbor's own agents."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import name_key
from passgrid.core.input import placeholders
from passgrid.core.input.files.harbor_tasks import harbor_tasks_in
from passgrid.core.input.settings.parsers import as_list
from passgrid.core.input.settings.schema import AgentSettings, Condition, Settings
from passgrid.core.input.tasks import field_keys_of
from passgrid.core.records.events import Task
from passgrid.core.running.agents.locating import locate_in_script
from passgrid.core.running.context.log import Conversation


class StandIns(NamedTuple):
    """Where no agent stands in, the grader is handed an empty answer or the expected one."""

    label: str  # This names the reference.
    nothing: AgentSettings | None = None
    reference: AgentSettings | None = None

    @property
    def is_harbors(self) -> bool:
        return bool(self.reference and self.reference.harbor)

    @classmethod
    def of(cls, settings: Settings, tasks: list[Task]) -> StandIns:
        harbor = next((agent for agent in settings.agents().values() if agent.harbor), None)
        # A command may run Harbor's tasks by itself, and then the campaign names their grader.
        names_a_grader = settings.check or settings.grader or settings.checks
        has_harbors_tasks = settings.tasks and harbor_tasks_in(Path(settings.tasks))
        if harbor or (has_harbors_tasks and not names_a_grader):
            return _harbors_own(harbor or settings.agent, settings)
        command = settings.reference
        if not command:
            return cls("what each task expects")
        if isinstance(command, list):
            return cls(shlex.join(command), reference=AgentSettings(command=command))
        script = locate_in_script(command, settings, is_agent=True)
        return cls(command, reference=AgentSettings(command=_in_a_shell(script, tasks)))


def _harbors_own(agent: AgentSettings, settings: Settings) -> StandIns:
    from passgrid.core.running.agents.harbor import with_agent

    if settings.reference:
        raise PassgridError(
            "--reference cannot go with Harbor's tasks, whose own solutions are the references",
            "Leave it out, or put the command in a task's solution/solve.sh.",
        )
    nothing, oracle = (
        AgentSettings(harbor=with_agent(name, agent.harbor), env=agent.env)
        for name in ("nop", "oracle")
    )
    return StandIns("each task's solution", nothing, oracle)


def _in_a_shell(script: str, tasks: list[Task]) -> list[str]:
    """Make each placeholder a word of its own, so that the shell never reads a value as code."""
    names = {*placeholders.BUILT_IN, "expected", *Conversation().fields}
    names.update(alias for task in tasks for alias in task.aliases)
    keys = field_keys_of(tasks) | set(map(name_key, names))
    return placeholders.to_argv(
        script, lambda name: f"{{{name}}}" if name_key(name) in keys else None
    )


def with_the_reference(settings: Settings) -> Settings:
    """Keep only the first condition, and add one that names the reference command.

    Neither one's agent is built. The first gives the trials their variables and their prompt. The
    other tells the task reader which columns the command takes, and the sandbox which scripts.
    """
    name = next(iter(settings.agents()))
    conditions = {name: settings.conditions.get(name, Condition())}
    if settings.reference:
        conditions[f"{name}'s reference"] = Condition({"command": as_list(settings.reference)})
    return replace(
        settings, conditions=conditions, condition=[], disturb=False, fault={}, variance=False
    )
