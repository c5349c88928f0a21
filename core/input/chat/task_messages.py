"""A task's input as messages. Task files write them as Chat Completions does."""

from __future__ import annotations

import json
from typing import Any

from passgrid.core.input.chat.messages import as_object, objects_in, text_of
from passgrid.core.vocabulary.steps import json_or_text
from passgrid.core.vocabulary.values import as_text

_SYSTEM_ROLES = ("system", "developer")
_ROLES = (*_SYSTEM_ROLES, "user", "assistant", "tool", "function")
Chat = list[dict[str, Any]]


def chat_of(task_input: str) -> Chat:
    """The messages that the input lists, or else the input as the user's one message."""
    return _listed_in(task_input) or [{"role": "user", "content": task_input}]


def reworded(task_input: str, text: str) -> str:
    """The new input, where `text` was made by putting words around the old one.

    A list of messages stays one, and the words go around the user's last message.
    """
    chat = _listed_in(task_input)
    if not chat or task_input not in text:
        return text
    users = [message for message in chat if message["role"] == "user"]
    message = (users or chat)[-1]
    content = message.get("content")
    if isinstance(content, list):
        before, _, after = text.partition(task_input)
        after = after.replace(task_input, text_of(content))
        message["content"] = [*_text_parts(before), *content, *_text_parts(after)]
    else:
        message["content"] = text.replace(task_input, as_text(content))
    return json.dumps(chat, ensure_ascii=False)


def split_system(system: str, chat: Chat) -> tuple[str, Chat]:
    """`system` followed by the chat's system messages, and the other messages."""
    texts = [system]
    others = []
    for message in chat:
        if message["role"] in _SYSTEM_ROLES:
            texts.append(text_of(message.get("content")))
        else:
            others.append(message)
    return "\n\n".join(text for text in texts if text), others


def image_url_of(part: dict[str, Any]) -> str:
    """The address of a part of the type "image_url"."""
    image = part.get("image_url")
    return as_text(as_object(image).get("url", image))


def _listed_in(text: str) -> Chat:
    if not text.lstrip().startswith("["):
        return []
    items = json_or_text(text)
    messages = [item for item in objects_in(items) if _is_message(item)]
    return messages if len(messages) == len(items) else []


def _is_message(item: dict[str, Any]) -> bool:
    return item.get("role") in _ROLES and ("content" in item or "tool_calls" in item)


def _text_parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}] if text.strip() else []
