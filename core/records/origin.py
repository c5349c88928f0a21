"""An origin says what made a recording, and what follows from that for its readers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from passgrid.core.records.events import Header


@dataclass(frozen=True)
class Origin:
    """This is the kind of a recording. Code asks `state.origin`, never the header itself."""

    tool: str  # This tool's results were imported. It is "" for passgrid's own run.
    is_monitor: bool  # It holds production runs, not reruns of fixed tasks.
    wraps_suite: bool  # One execution of a command reports many cases, as with `--results`.
    # This is False where another tool chose the order. Then only whole rounds are fair samples.
    is_shuffled: bool
    # The tool reran only its failures, so later attempts are no fair sample at all.
    first_attempts_only: bool

    @classmethod
    def of(cls, header: Header, settings: Mapping[str, Any]) -> Origin:
        """Return the origin. `settings` are the header's, unless a resume has changed them."""
        return cls(
            tool=header.imported_from,
            is_monitor=header.watch is not None,
            wraps_suite="results" in settings,
            is_shuffled=not header.unshuffled,
            first_attempts_only=header.first_attempts_only,
        )

    @property
    def is_import(self) -> bool:
        return self.tool != ""

    @property
    def has_clock(self) -> bool:
        """Return whether the times and concurrency are real. An import's are made up."""
        return not self.is_import

    @property
    def has_seed(self) -> bool:
        return not self.is_import

    @property
    def can_resume(self) -> bool:
        return not (self.is_import or self.is_monitor)

    @property
    def has_own_trials(self) -> bool:
        """Return whether passgrid ran and graded each trial, so that one can be rerun alone."""
        return self.is_shuffled and not self.is_monitor
