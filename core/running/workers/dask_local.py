"""Start a cluster on loopback, print its address, and end it when standard input closes."""

from __future__ import annotations

import logging
import math
import os
import sys
import tempfile

from distributed import LocalCluster


def _main(jobs: int) -> None:
    workers = min(jobs, max(os.cpu_count() or 1, 2), 8)
    with (
        tempfile.TemporaryDirectory(prefix="passgrid-dask-") as folder,
        LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=workers,
            threads_per_worker=math.ceil(jobs / workers),
            host="127.0.0.1",
            # Without these, Dask's status pages would listen on every interface.
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            worker_dashboard_address="127.0.0.1:0",
            dashboard=False,
            memory_limit=None,
            local_directory=folder,
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        print(cluster.scheduler_address, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    _main(int(sys.argv[1]))
