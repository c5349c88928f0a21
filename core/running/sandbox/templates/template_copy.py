"""Manage one trial's copy of its template. The work is done in threads, and can be cancelled."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import anyio
from anyio.from_thread import check_cancelled

from passgrid.core.input.sandbox_spec import FrozenTemplate
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.sandbox.templates import venvs
from passgrid.core.running.sandbox.templates.copying import make_copy
from passgrid.core.running.sandbox.templates.diffs import Changes, Mask
from passgrid.core.running.sandbox.templates.protection import Protection
from passgrid.core.running.sandbox.templates.restoring import Restoration
from passgrid.core.running.sandbox.templates.survey import survey_of_frozen

_MOST_NAMED = 20


class AgentChanges(NamedTuple):
    """The agent made these changes to the copy."""

    diff: str
    violation: str  # This is the verdict's reason if `--protect` was violated, or else empty.


class TemplateCopy:
    """Call `fill`, run the set-up, call `begin`, run the agent, and call `work` and `put_back`."""

    def __init__(self, frozen: FrozenTemplate, folder: str, aside: str) -> None:
        """Prepare a copy, which may make the folder `aside` for itself. The caller removes both."""
        self._frozen = frozen
        self._folder = folder
        self._aside = aside
        self._changes: Changes | None = None
        self._protection: Protection | None = None
        self._restoration: Restoration | None = None

    async def fill(self) -> dict[str, str]:
        """Copy the template. Return the variables that led into it, as they lead into the copy."""

        def copy() -> dict[str, str]:
            layout = survey_of_frozen(self._frozen.folder)
            originals = make_copy(layout, self._folder, check_cancelled)
            self._changes = Changes(self._folder, originals, check_cancelled)
            return venvs.moved_variables(self._frozen.variables, layout, self._folder)

        return await anyio.to_thread.run_sync(copy)

    async def begin(self, settings: Settings, restore: Sequence[str] | None) -> None:
        """Count changes as the agent's from now on. `restore` is None if no grader sees files."""
        protect, after_set_up = settings.protect, bool(settings.setup)

        def take_stock() -> None:
            assert self._changes
            if after_set_up:
                self._changes.accept_set_up(self._aside)
            if protect:
                self._protection = Protection(protect, self._folder, check_cancelled)
            if restore is not None:
                self._restoration = Restoration(
                    restore,
                    self._folder,
                    self._frozen,
                    self._aside,
                    check_cancelled,
                    not settings.restore,
                )

        if after_set_up or protect or restore is not None:
            await anyio.to_thread.run_sync(take_stock)

    def peek(self, mask: Mask, on_diff: Callable[[str], None]) -> None:
        """Take the diff so far in a thread of its own, so that no trial waits for it."""
        assert self._changes
        changes = self._changes.for_a_peek()
        threading.Thread(target=lambda: on_diff(changes.diff(mask)), daemon=True).start()

    async def put_back(self) -> list[str]:
        """Put the tests back, and return the paths at which that undid the agent's work."""
        restoration, self._restoration = self._restoration, None
        return await anyio.to_thread.run_sync(restoration.put_back) if restoration else []

    async def work(self, mask: Mask) -> AgentChanges:
        def compare() -> AgentChanges:
            assert self._changes
            violations = self._protection.violations() if self._protection else []
            return AgentChanges(self._changes.diff(mask), _reason(violations))

        return await anyio.to_thread.run_sync(compare)


def _reason(violations: list[str]) -> str:
    if not violations:
        return ""
    reason = f"it {', '.join(violations[:_MOST_NAMED])}"
    if len(violations) > _MOST_NAMED:
        reason += f" and {len(violations) - _MOST_NAMED:,} more"
    return reason
