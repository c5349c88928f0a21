"""Define the messages that pass, as JSON lines, between a trial process and its parent."""

from __future__ import annotations

import msgspec

from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.events import TrialDetail, Usage
from passgrid.core.running.context.messages import TrialRequest, TrialUpdate
from passgrid.core.running.execution.profile import Profile, Workload


class _Message(msgspec.Struct, frozen=True, tag=True):
    pass


# The parent sends these.


class Load(_Message, frozen=True):
    """The first message has the process build its harness. The answer is `Loaded` or `Refused`."""

    settings: Settings
    field_keys: set[str]
    conditions: list[str]  # The process runs the agents of these.
    import_path: list[str] = []
    workload: Workload | None = None  # The harness is checked against this.


class Start(_Message, frozen=True):
    number: int  # Later messages name the trial by this.
    request: TrialRequest


class Cancel(_Message, frozen=True):
    number: int


class Look(_Message, frozen=True):
    """A look asks for `News` with the trial's detail."""

    number: int


class TakeDiff(_Message, frozen=True):
    """Ask for the trial's `DiffSoFar`."""

    number: int


class ChangeTimeout(_Message, frozen=True):
    number: int
    seconds: float


ToProcess = Load | Start | Cancel | Look | TakeDiff | ChangeTimeout


# The process sends these.


class Loaded(_Message, frozen=True):
    profile: Profile | None
    secrets: list[tuple[str, str]]  # The import may have loaded more of these names and values.
    serves_once: bool = False


class Refused(_Message, frozen=True):
    """A refusal carries the parts of a `PassgridError`."""

    cause: str
    remedy: str
    file: str | None = None
    line: int | None = None


class Update(_Message, frozen=True):
    number: int
    update: TrialUpdate


class News(_Message, frozen=True):
    """News says how a trial stands before its result."""

    number: int
    activity: str
    usage: Usage
    detail: TrialDetail | None = None


class DiffSoFar(_Message, frozen=True):
    number: int
    diff: str


class Done(_Message, frozen=True):
    """This is the last message about a trial."""

    number: int
    has_abandoned_code: bool
    reflection: TrialRequest | None  # This runs next, perhaps in another process.


class Heartbeat(_Message, frozen=True):
    """A thread sends heartbeats, so they come even while the user's code blocks the event loop."""

    blocked_seconds: float
    blocker: int | None  # This is the number of the blocking trial, if that is known.


Greeting = Loaded | Refused
FromProcess = Update | News | DiffSoFar | Done | Heartbeat


class LineBuffer:
    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def feed(self, data: bytes) -> list[bytes]:
        """Return the lines that the data completes."""
        self._pieces.append(data)
        if b"\n" not in data:
            return []
        *lines, rest = b"".join(self._pieces).split(b"\n")
        self._pieces = [rest]
        return lines
