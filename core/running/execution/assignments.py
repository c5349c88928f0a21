"""What passes, as JSON lines, between a trial process and whoever started it."""

from __future__ import annotations

import msgspec

from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.trial.messages import TrialRequest, TrialUpdate


class Assignment(msgspec.Struct, frozen=True):
    """A request, with all that another process needs to build the harness for it."""

    campaign: str  # A trial process serves one campaign only.
    settings: Settings
    field_keys: set[str]
    request: TrialRequest


class AssignmentDone(msgspec.Struct, frozen=True, tag=True):
    """The last line about an assignment."""

    process_is_leaving: bool  # As it does after a timeout, to take an abandoned thread along.


ProcessReply = TrialUpdate | AssignmentDone


def without_secrets(update: TrialUpdate, secrets: Secrets) -> TrialUpdate:
    """Both ends mask an update, since each may know secrets that the other does not."""
    if not secrets:
        return update
    return msgspec.convert(secrets.mask_data(msgspec.to_builtins(update)), type(update))
