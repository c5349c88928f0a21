"""CPU for each request as concurrency grows, against a mock model in another process."""

import os
import resource
import tempfile
import time

import mock_model

import passgrid

REQUESTS = 4000


def milliseconds_each(url: str, jobs: int, requests: int) -> float:
    # Latency grows with the workers, so that all of them are in flight at the same request rate.
    agent = {"model": str(jobs / 250), "base_url": url}
    began = time.process_time()
    report = passgrid.run(agent, [("question", "ok")] * 100, requests // 100, jobs=jobs)
    spent = time.process_time() - began
    assert report.to_dict()["trials"]["passed"] == requests
    return 1000 * spent / requests


if __name__ == "__main__":
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    with mock_model.serving() as url, tempfile.TemporaryDirectory() as home:
        os.environ["XDG_DATA_HOME"] = home
        milliseconds_each(url, 16, 100)
        costs = {jobs: milliseconds_each(url, jobs, REQUESTS) for jobs in (16, 64, 256, 1000)}
    print(f"{'at once':>8}{'CPU ms a request':>18}{'against 16':>12}")
    for jobs, cost in costs.items():
        print(f"{jobs:>8}{cost:>18.2f}{cost / costs[16]:>12.2f}")
