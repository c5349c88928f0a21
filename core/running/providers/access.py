"""Give a trial what it needs to call a provider, and keep what it learns of that provider."""

from __future__ import annotations

import fcntl
import os
import sys
import time
from typing import TYPE_CHECKING

import anyio

from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.context.clock import Silence, TrialClock
from passgrid.core.running.context.log import TrialLog
from passgrid.core.running.context.messages import Emit, Noticed, RateLimited

if TYPE_CHECKING:
    from passgrid.core.running.providers.connections import Connections
    from passgrid.core.running.providers.errors import ProviderError

# Requests reach the provider a little early or late, which must not crowd one more into a minute.
_SECONDS_A_MINUTE = 60.5


class Network:
    """A campaign's trials share one network, with its connections and the pace of `--rpm`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.pacer = Pacer(settings.rpm, settings.shared_folder) if settings.rpm else None
        self._connections: Connections | None = None

    @property
    def connections(self) -> Connections:
        if self._connections is None:
            # httpx is loaded only for the campaigns that need it.
            from passgrid.core.running.providers.connections import Connections

            self._connections = Connections(self.settings.request_timeout)
        return self._connections

    def prepare_for_forks(self) -> None:
        """Load now what each fork would otherwise load for itself."""
        if f"{__package__}.connections" in sys.modules:
            self.connections.warm_up()

    async def close(self) -> None:
        if self._connections is not None:
            with anyio.CancelScope(shield=True):
                await self._connections.close()


class ProviderAccess:
    """A trial has its own access to the network. Its verdict depends on `error` and `silence`."""

    def __init__(self, network: Network, log: TrialLog, clock: TrialClock, emit: Emit) -> None:
        self.network = network
        self.log = log
        self.clock = clock
        self.error: ProviderError | None = None  # A call that works clears the last error.
        self.silence = Silence()
        self._emit = emit

    def notice(self, text: str) -> None:
        self._emit(Noticed(text))

    def rate_limited(self) -> None:
        self._emit(RateLimited())

    async def wait_for_the_pace(self) -> None:
        """Call this before each model request, for `--rpm`."""
        if self.network.pacer:
            await self.clock.sleep_for_free(self.network.pacer.book())


class Pacer:
    """A pacer spaces model requests evenly, over all the processes of a campaign."""

    def __init__(self, requests_a_minute: float, shared_folder: str | None) -> None:
        """Where there are several processes, a file in the folder holds the next free moment."""
        self._gap = _SECONDS_A_MINUTE / requests_a_minute
        self._shared_folder = shared_folder
        self._next_free = 0.0

    def book(self) -> float:
        """Take the next free moment, and return the seconds until then."""
        if self._shared_folder is None:
            return self._take_next_free()
        os.makedirs(self._shared_folder, mode=0o700, exist_ok=True)
        descriptor = os.open(f"{self._shared_folder}/pace", os.O_RDWR | os.O_CREAT)
        with open(descriptor, "r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            self._next_free = float(file.read() or 0)
            seconds = self._take_next_free()
            os.pwrite(file.fileno(), b"%24.6f" % self._next_free, 0)
        return seconds

    def _take_next_free(self) -> float:
        now = time.monotonic()
        moment = max(now, self._next_free)
        self._next_free = moment + self._gap
        return moment - now
