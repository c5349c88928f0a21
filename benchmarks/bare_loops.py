"""The least that does the same work: `requests URL`, or `processes`. Both run 64 at once."""

import ssl
import sys
from collections.abc import Iterator

import anyio


async def ask(work: Iterator[int], url: str) -> None:
    import httpx

    # A client for each worker and no certificates to load is httpx at its cheapest.
    async with httpx.AsyncClient(
        verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), trust_env=False
    ) as client:
        for number in work:
            body = {"model": "0", "messages": [{"role": "user", "content": f"question {number}"}]}
            reply = await client.post(f"{url}/chat/completions", json=body)
            assert reply.json()["choices"][0]["message"]["content"] == "ok"


async def spawn(work: Iterator[int]) -> None:
    for _ in work:
        await anyio.run_process(["true"])


async def main(kind: str, *arguments: str) -> None:
    worker, work = (ask, iter(range(1000))) if kind == "requests" else (spawn, iter(range(2000)))
    async with anyio.create_task_group() as group:
        for _ in range(64):
            group.start_soon(worker, work, *arguments)


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
