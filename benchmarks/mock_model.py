"""A simulated model on loopback, in a process of its own, that always says ok."""

import asyncio
import contextlib
import json
import multiprocessing
import socket
from collections.abc import Iterator

_CHOICE = {"index": 0, "message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}
REPLY = json.dumps(
    {"id": "1", "object": "chat.completion", "created": 0, "model": "m", "choices": [_CHOICE]}
).encode()
_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(
    REPLY
)


def _serve(listening: socket.socket) -> None:
    """The model's name is how many seconds it takes."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while not reader.at_eof():
            try:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
            except asyncio.IncompleteReadError:
                break
            body = await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
            await asyncio.sleep(float(json.loads(body)["model"]))
            writer.write(_HEAD + REPLY)
        writer.close()

    async def serve() -> None:
        await (await asyncio.start_server(answer, sock=listening, backlog=2048)).serve_forever()

    asyncio.run(serve())


@contextlib.contextmanager
def serving() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as listening:
        server = multiprocessing.Process(target=_serve, args=(listening,), daemon=True)
        server.start()
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}/v1"
        finally:
            server.kill()
