"""Mistakes that would waste a campaign, that the settings and tasks alone show."""

from __future__ import annotations

import os

import msgspec

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.secrets.shapes import issued_key_in
from passgrid.core.input.settings.schema import Settings
from passgrid.core.reading.diagnosis.bounds import Rules
from passgrid.core.running.agents.command import locate
from passgrid.core.vocabulary.events import Task

_LONG_SECRET = 24


def check_surroundings(settings: Settings) -> None:
    if not os.path.isdir(settings.folder):
        raise PassgridError(
            "the campaign's folder is gone", "Restore it, or link to it.", file=settings.folder
        )
    for hook in (settings.setup, settings.teardown):
        if isinstance(hook, list):
            locate(hook, settings)


def check_tape(settings: Settings) -> None:
    are_models = all(agent.model for agent in settings.agents().values())
    if settings.tape and not are_models and settings.capture != "proxy":
        raise PassgridError(
            "--tape has no way to see this agent's model calls", "Add --capture proxy."
        )


def check_ids_hold_no_key(tasks: list[Task], secrets: Secrets) -> None:
    """An id is recorded as it is. One that only shares a word with a weak password may stay."""
    long_secrets = [value for _, value in secrets.names_and_values() if len(value) >= _LONG_SECRET]
    ids = "\n".join(task.id for task in tasks)
    key = issued_key_in(ids) or next((value for value in long_secrets if value in ids), None)
    if key:
        raise PassgridError(
            f"a task's id holds {secrets.mask(key)}, and ids are recorded as they are",
            "Give the task another id.",
        )


def check_gates(settings: Settings) -> None:
    if settings.min_pass_all:
        k = settings.min_pass_all[0]
        if k > settings.attempts:
            raise PassgridError(
                f"--min-pass-all asks about {k} attempts, and -n allows {settings.attempts}",
                f"Give -n {k} or more.",
            )
    if settings.within_bounds:
        Rules.of(msgspec.to_builtins(settings)).check()
    if settings.rule.compares and len(settings.agents()) == 1 and not settings.baseline:
        raise PassgridError(
            "there is nothing to compare with", "Give --baseline SOURCE, or several conditions."
        )
