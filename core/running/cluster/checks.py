"""What would go wrong on a cluster, found before any trial runs."""

from __future__ import annotations

import logging
import socket
import time
from importlib.util import find_spec
from urllib.parse import urlsplit

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing, one_line
from passgrid.core.base.version import VERSION
from passgrid.core.input.settings.conflicts import check_fits_dask
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.agents.kinds import agent_class

CONNECT_SECONDS = 10


def check_cluster(settings: Settings) -> int | None:
    """Return how many trials the cluster can run at once, if it is running already."""
    if not find_spec("distributed"):
        raise PassgridError("--dask needs Dask", "Install it: pip install 'passgrid[dask]'.")
    check_fits_dask(settings)
    for agent in settings.agents().values():
        if agent.freeze_tools or not agent_class(agent, settings).runs_on_cluster:
            raise PassgridError(
                "--dask runs only commands and Python functions, without frozen tools",
                "An agent on the network needs no cluster: raise -j instead.",
            )
    if settings.dask == "local" or settings.dry_run:
        return None
    return _check_workers(settings)


def quieten_dask() -> None:
    """Turn off Dask's logging. What matters is reported as a trial's error or a notice."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)


def _wait_for_listener(address: str) -> None:
    """A Dask client that never connected hangs and complains as the process ends."""
    parts = urlsplit(address if "://" in address else f"tcp://{address}")
    if not (parts.hostname and parts.port):
        raise ValueError("it is not like tcp://HOST:8786")
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            socket.create_connection((parts.hostname, parts.port), CONNECT_SECONDS).close()
            return
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def _check_workers(settings: Settings) -> int:
    """See that each worker can run trials, and return their threads in all."""
    from distributed import Client

    def inspect(paths: list[str]) -> tuple[str, list[str]]:
        """Defined here so that it travels whole, to workers that may lack passgrid."""
        import os
        from importlib import metadata

        try:
            version = metadata.version("passgrid")
        except metadata.PackageNotFoundError:
            version = ""
        return version, [path for path in paths if not os.path.isdir(path)]

    folders = [folder for folder in (settings.folder, settings.template) if folder]
    quieten_dask()
    try:
        _wait_for_listener(settings.dask or "")
        with Client(settings.dask, timeout=CONNECT_SECONDS, set_as_default=False) as client:  # type: ignore[no-untyped-call]
            client.wait_for_workers(1, CONNECT_SECONDS)
            findings = client.run(inspect, folders)
            threads: int = sum(client.nthreads().values())
    except Exception as error:
        raise PassgridError(
            f"no Dask scheduler with a worker answers at {settings.dask} "
            f"({one_line(str(error), 120)})",
            "Start `dask scheduler` and `dask worker ADDRESS`, or use --dask local.",
        ) from None
    for worker, (version, missing) in findings.items():
        if version != VERSION:
            has = f"has passgrid {version}" if version else "lacks passgrid"
            raise PassgridError(f"the worker {worker} {has}", f"Install passgrid {VERSION} there.")
        if missing:
            raise PassgridError(
                f"the worker {worker} lacks {listing(missing)}",
                "Workers need the campaign's folder at the same path.",
            )
    return threads
