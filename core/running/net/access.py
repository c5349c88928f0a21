"""What a trial needs to call a model's provider, and what it has learned of that provider."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import anyio

from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.net.pacing import Pacer
from passgrid.core.running.trial.log import TrialLog
from passgrid.core.running.trial.messages import Emit, Noticed, RateLimited
from passgrid.core.running.trial.own_time import TrialClock
from passgrid.core.running.trial.silence import Silence

if TYPE_CHECKING:
    from passgrid.core.running.net.connections import Connections
    from passgrid.core.running.net.provider_errors import ProviderError


class Network:
    """The connections, and the pace of `--rpm`, that a campaign's trials share."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.pacer = Pacer(settings.rpm, settings.shared_folder) if settings.rpm else None
        self._connections: Connections | None = None

    @property
    def connections(self) -> Connections:
        if self._connections is None:
            # httpx is loaded only for the campaigns that need it.
            from passgrid.core.running.net.connections import Connections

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
    """One trial's use of the network. Its verdict depends on `error` and `silence`."""

    def __init__(self, network: Network, log: TrialLog, clock: TrialClock, emit: Emit) -> None:
        self.network = network
        self.log = log
        self.clock = clock
        self.error: ProviderError | None = None  # The last error, unless a call has worked since.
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
