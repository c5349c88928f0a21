"""Connect one trial to one MCP server, through the official SDK."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import logging
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TextIO

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError

from passgrid.core.base.errors import NoVerdict, describe
from passgrid.core.base.text import last_line, one_line
from passgrid.core.input.chat.messages import Image, ToolCall, ToolResult, as_object, objects_in
from passgrid.core.records.steps import json_or_text
from passgrid.core.records.values import as_text
from passgrid.core.running.providers.connections import is_loopback
from passgrid.core.running.providers.requests import MOST_REPLY_BYTES
from passgrid.core.running.sandbox.sandbox import Sandbox

_START_SECONDS = 60
_MOST_PAGES_OF_TOOLS = 100
_ERROR_BYTES = 4096
_BAD_ARGUMENTS = (400, 413, 422)  # The model can have caused only these HTTP errors.
_NOT_STREAMABLE = (400, 404, 405)  # An older HTTP+SSE server answers a first POST so.
# Without a handler, the SDK would print tracebacks over the screen.
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("client").addHandler(logging.NullHandler())

# Model APIs take no other types of image.
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Address(NamedTuple):
    url: str
    headers: dict[str, str]


@dataclass
class _Exchange:
    """An exchange records how the latest POST went, as the SDK blames HTTP errors on the tool."""

    status: int = 200
    outage: str = ""  # This is empty if the tool or its arguments explain the answer.


class Connection:
    """A connection has its own task, since the SDK's client must be entered and left in one."""

    def __init__(
        self, server: Address | StdioServerParameters, label: str, sandbox: Sandbox
    ) -> None:
        """Start connecting. `label` is what errors call the server."""
        self.tools: dict[str, types.Tool] = {}
        self.name = ""  # The server gives itself this name.
        self.instructions = ""
        self._server = server
        self._label = label
        self._sandbox = sandbox
        self._seconds_a_call = sandbox.shared.settings.request_timeout
        self._client: Client | None = None
        self._printed: TextIO | None = None
        self._exchange = _Exchange()
        self._failure = ""
        self._tools_may_have_changed = False
        self._has_settled = anyio.Event()  # The connection is ready, or has failed.
        self._scope = anyio.CancelScope()
        self._should_close = anyio.Event()
        self._task = asyncio.create_task(self._hold())

    async def wait_until_ready(self) -> None:
        with anyio.move_on_after(_START_SECONDS):
            await self._has_settled.wait()
        if self._client is None:
            why = self._failure or f"it gave no answer in {_START_SECONDS} s"
            raise NoVerdict(f"{self._label} did not start: {why}")
        if not self.tools:
            raise NoVerdict(f"{self._label} has no tools")

    async def close(self) -> None:
        self._should_close.set()
        if self._client is None:
            self._scope.cancel()
        await asyncio.wait([self._task])

    async def refresh(self) -> None:
        """List the tools again, if they may have changed."""
        assert self._client is not None
        if self._tools_may_have_changed:
            with self._asking("listing its tools"), anyio.fail_after(self._seconds_a_call):
                await self._list_tools(self._client)

    async def call(self, call: ToolCall) -> ToolResult:
        assert self._client is not None
        # Word of a change may come after the result, or on a stream that the server does not keep.
        declared = self._client.server_capabilities.tools
        self._tools_may_have_changed |= bool(declared and declared.list_changed)
        execution = self.tools[call.name].execution
        if execution and execution.task_support == "required":
            self._sandbox.notice(f"The tool {call.name} needs MCP's tasks, which passgrid lacks.")
        with self._asking(call.name):
            try:
                seconds = self._seconds_a_call
                result = await self._client.call_tool(call.name, call.arguments, seconds)
            except MCPError as error:
                if not self._is_about_the_call(error):
                    raise
                return ToolResult(call.id, error.message, True)
        return _read_result(call.id, result, self._sandbox.notice)

    def _is_about_the_call(self, error: MCPError) -> bool:
        """Return whether an error is the server's answer to the model's call, and so no outage."""
        if isinstance(error, ConnectionClosedError | RequestTimeoutError) or self._exchange.outage:
            return False
        if self._exchange.status == 400:  # Many servers also answer so once they lose a session.
            return error.code == types.INVALID_PARAMS
        return error.code != types.PARSE_ERROR

    @contextlib.contextmanager
    def _asking(self, what: str) -> Iterator[None]:
        """Put this around a request. Whatever it raises is the server's fault."""
        self._exchange = _Exchange()
        try:
            with self._sandbox.providers.silence.waiting_for("the MCP server"):
                yield
        except Exception as error:
            why = self._exchange.outage or _cause(error)
            if last_printed := self._last_printed():
                why += f"; it last printed: {last_printed}"
            raise NoVerdict(f"{self._label} broke off in {what}: {why}") from None

    async def _hold(self) -> None:
        with tempfile.TemporaryFile("w+", errors="replace") as self._printed, self._scope:
            for mode, transport in self._ways_to_connect(self._printed):
                self._exchange = _Exchange()
                self._failure = ""
                try:
                    await self._serve(mode, transport)
                except Exception as error:
                    self._failure = self._exchange.outage or self._last_printed() or _cause(error)
                if self._client is not None:
                    break
        self._has_settled.set()

    def _ways_to_connect(self, printed: TextIO) -> Iterator[tuple[str, Any]]:
        """Yield the SDK's modes and transports, each to be tried once the one before has failed.

        `initialize` comes first. A server too new for it says so, while one too old for
        `server/discover` may exit or hang.
        """
        server = self._server
        for mode in ("legacy", "auto"):
            if isinstance(server, StdioServerParameters):
                yield mode, stdio_client(server, errlog=printed)
            else:
                yield mode, self._streamable_http(server)
        if isinstance(server, Address) and self._exchange.status in _NOT_STREAMABLE:
            failure = self._failure
            older = sse_client(
                server.url,
                httpx_client_factory=lambda *_, **__: self._http_client(server),
                max_sse_event_size=MOST_REPLY_BYTES,
            )
            yield "legacy", older
            self._failure = failure  # The address is likelier to be wrong than that old.

    async def _serve(self, mode: str, transport: Any) -> None:
        async with Client(
            transport,
            mode=mode,
            message_handler=self._on_message,
            validate_tool_results=False,
            cache=None,
            middleware=[_repair_schemas],
        ) as client:
            await self._list_tools(client)
            self.name = client.server_info.name if client.server_info else ""
            self.instructions = (client.instructions or "").strip()
            self._client = client
            self._has_settled.set()
            await self._should_close.wait()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tools_may_have_changed = True

    async def _list_tools(self, client: Client) -> None:
        self._tools_may_have_changed = False
        tools: dict[str, types.Tool] = {}
        cursor = None
        for _ in range(_MOST_PAGES_OF_TOOLS):
            page = await client.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            cursor = page.next_cursor
            if not cursor:
                break
        self.tools = tools

    @contextlib.asynccontextmanager
    async def _streamable_http(self, address: Address) -> AsyncIterator[Any]:
        async with (
            self._http_client(address) as http,
            streamable_http_client(
                address.url, http_client=http, max_sse_event_size=MOST_REPLY_BYTES
            ) as streams,
        ):
            yield streams

    def _http_client(self, address: Address) -> httpx2.AsyncClient:
        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST" and response.status_code != 202:
                self._exchange = _Exchange(response.status_code, _outage_in(response, address))

        is_local = is_loopback(httpx2.URL(address.url).host)
        return httpx2.AsyncClient(
            headers=address.headers,
            # A stream may rightly be quiet for long. Each request has a deadline of its own.
            timeout=httpx2.Timeout(self._seconds_a_call, read=None),
            event_hooks={"response": [note]},
            # With a transport of its own, the client uses no proxy.
            transport=httpx2.AsyncHTTPTransport() if is_local else None,
        )

    def _last_printed(self) -> str:
        with contextlib.suppress(OSError, ValueError):  # The file may be closed by now.
            if self._printed:
                self._printed.seek(max(self._printed.seek(0, 2) - _ERROR_BYTES, 0))
                return last_line(self._printed.read())
        return ""


async def _repair_schemas(
    message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]
) -> dict[str, Any]:
    """Give each schema a `type`, since the SDK refuses all tools if one schema lacks it."""
    result = await send(message)
    if message.method == "tools/list":
        for tool in objects_in(result.get("tools")):
            tool["inputSchema"] = as_object(tool.get("inputSchema")) | {"type": "object"}
            tool.pop("outputSchema", None)  # No model is sent it.
    return result


def _outage_in(response: httpx2.Response, address: Address) -> str:
    status = response.status_code
    said = f"HTTP {status} {response.reason_phrase}".strip()
    if status in (401, 403) and address.headers:
        return f"{said}; it does not accept the token in its headers"
    if status in (401, 403):
        return f"{said}; it wants a token, as in --mcp-header 'Authorization: Bearer $TOKEN'"
    if not response.is_success:
        return "" if status in _BAD_ARGUMENTS else said
    content_type = response.headers.get("content-type", "no content type").lower()
    is_mcp = content_type.startswith(("application/json", "text/event-stream"))
    return "" if is_mcp else f"it answered with {content_type}, which is not MCP"


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error.message if isinstance(error, MCPError) else one_line(describe(error), 300)


def _read_result(
    call_id: str, result: types.CallToolResult, notice: Callable[[str], None]
) -> ToolResult:
    """Convert a result to text and images. `notice` is told of what the model cannot be sent."""
    texts = []
    images = []
    structured = "" if _repeats_the_content(result) else as_text(result.structured_content)
    for block in result.content:
        part = block.resource if isinstance(block, types.EmbeddedResource) else block
        if part is not block:
            texts.append(f"[resource {part.uri}]")  # type: ignore[union-attr]
        if isinstance(part, types.TextContent | types.TextResourceContents):
            texts.append(part.text)
            continue
        if isinstance(part, types.ResourceLink):
            about = filter(None, (part.title or part.name, part.mime_type, part.description))
            texts.append(f"[link {part.uri}] {'; '.join(about)}")
            continue
        data = part.blob if isinstance(part, types.BlobResourceContents) else part.data
        media_type = (part.mime_type or "binary data").partition(";")[0].lower()
        if media_type in _IMAGE_TYPES:
            images.append(Image(media_type, data))
            texts.append("[image]")
        elif text := _text_in(data):
            texts.append(text)
        else:
            texts.append(f"[{media_type}, which cannot be shown]")
            notice(f"An MCP tool returned {media_type}. The model was told so, but did not get it.")
        # As text, a second copy would fill the context and show nothing.
        structured = structured.replace(f'"{data}"', f'"[{media_type}]"') if data else structured
    text = "\n".join(filter(None, [*texts, structured]))
    return ToolResult(call_id, text or "ok", result.is_error, tuple(images))


def _repeats_the_content(result: types.CallToolResult) -> bool:
    """Return whether the structured data only repeats the content, as servers are told to do.

    SDKs may wrap the data, as in {"result": 5}.
    """
    data = result.structured_content
    forms = [_forms_of(block) for block in result.content]
    values = [data, *data.values()] if isinstance(data, dict) and len(data) == 1 else [data]
    for value in values:
        if any(value in each for each in forms):
            return True
        is_a_block_each = isinstance(value, list) and 0 < len(value) == len(forms)
        if is_a_block_each and all(item in each for item, each in zip(value, forms, strict=True)):
            return True
    return False


def _forms_of(block: types.ContentBlock) -> list[Any]:
    whole = block.model_dump(mode="json", by_alias=True, exclude_none=True)
    if isinstance(block, types.TextContent):
        return [whole, block.text, json_or_text(block.text)]
    return [whole]


def _text_in(data: str) -> str:
    """Return the text in Base64 data, such as an SVG image, or "" if the data is binary."""
    with contextlib.suppress(ValueError):
        text = base64.b64decode(data).decode()
        if "\0" not in text:
            return text
    return ""
