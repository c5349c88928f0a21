"""Define what passgrid knows of a model API. Each of three modules is a `Dialect`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from passgrid.core.input.chat import anthropic, openai, responses
from passgrid.core.input.chat.messages import Chat, Message, Reply, ToolResult, ToolSpec
from passgrid.core.input.settings.schema import ModelSettings


class Dialect(Protocol):
    PATH: str  # The endpoint's address ends in this.
    KEY_VARIABLES: tuple[str, ...]
    BASE_VARIABLE: str
    HISTORY_KEY: str  # This field of a request holds the conversation.
    LAST_EVENTS: tuple[str, ...]  # These types of event end a stream, as `[DONE]` does.

    # These functions write requests.

    def headers(self, key: str | None, variable: str) -> dict[str, str]:
        """Return a request's headers. `variable` is the environment variable that holds the key."""

    def opening(self, system: str, chat: Chat) -> tuple[str, list[Any]]:
        """Return the system prompt and the first messages for `request`, from a task's messages."""

    def request(
        self,
        settings: ModelSettings,
        system: str,
        messages: list[Any],
        tools: Sequence[ToolSpec],
        seed: int,
        schema: dict[str, Any] | None,
    ) -> dict[str, Any]:
        """Return a request's body, with None for what is not set. `schema` describes the reply."""

    def tool_messages(self, results: Sequence[ToolResult]) -> list[Any]: ...

    # These functions read. None of them raises, whatever the JSON holds.

    def read_system(self, body: dict[str, Any]) -> str:
        """Return the system prompt that a request has apart from its conversation."""

    def read_message(self, raw: dict[str, Any]) -> Message:
        """Read one entry of a conversation."""

    def read_reply(self, body: dict[str, Any]) -> Reply | None:
        """Read a reply, or return None if the body holds none."""

    def join_stream(self, chunks: Sequence[dict[str, Any]], done: bool) -> dict[str, Any]:
        """Return the body that a stream adds up to so far. `done` says that `[DONE]` came."""


# The keys are the names that `--provider` takes.
DIALECTS: dict[str, Dialect] = {"openai": openai, "anthropic": anthropic, "responses": responses}


def provider_at(path: str) -> str | None:
    """Return the name of the dialect whose endpoint this path is, if it is one."""
    for name, dialect in DIALECTS.items():
        if path.rstrip("/").endswith(dialect.PATH):
            return name
    return None
