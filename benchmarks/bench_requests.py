"""CPU for each request as concurrency grows, against a mock model in another process."""

import asyncio
import json
import multiprocessing
import os
import resource
import socket
import tempfile
import time

import passgrid

REPLY = json.dumps({"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}]}).encode()
REQUESTS = 4000


def mock(listening: socket.socket) -> None:
    """The model's name is how many seconds it takes."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while not reader.at_eof():
            try:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
            except asyncio.IncompleteReadError:
                break
            body = await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
            await asyncio.sleep(float(json.loads(body)["model"]))
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(REPLY), REPLY))
        writer.close()

    async def serve() -> None:
        await (await asyncio.start_server(answer, sock=listening, backlog=2048)).serve_forever()

    asyncio.run(serve())


def milliseconds_each(port: int, jobs: int, requests: int) -> float:
    # Latency grows with the workers, so that all of them are in flight at the same request rate.
    agent = {"model": str(jobs / 250), "base_url": f"http://127.0.0.1:{port}/v1"}
    began = time.process_time()
    report = passgrid.run(agent, [("question", "ok")] * 100, requests // 100, jobs=jobs)
    spent = time.process_time() - began
    assert report.to_dict()["trials"]["passed"] == requests
    return 1000 * spent / requests


if __name__ == "__main__":
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    with socket.create_server(("127.0.0.1", 0)) as listening, tempfile.TemporaryDirectory() as home:
        os.environ["XDG_DATA_HOME"], port = home, listening.getsockname()[1]
        server = multiprocessing.Process(target=mock, args=(listening,), daemon=True)
        server.start()
        milliseconds_each(port, 16, 100)
        costs = {jobs: milliseconds_each(port, jobs, REQUESTS) for jobs in (16, 64, 256, 1000)}
        server.kill()
    print(f"{'at once':>8}{'CPU ms a request':>18}{'against 16':>12}")
    for jobs, cost in costs.items():
        print(f"{jobs:>8}{cost:>18.2f}{cost / costs[16]:>12.2f}")
