"""Read and write OpenAI's Chat Completions API, which most other servers offer too.

dialects.py says what each function is for.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from passgrid.core.input.chat.messages import (
    NOT_FINISHED,
    Chat,
    Ending,
    Message,
    Reply,
    ToolCall,
    ToolResult,
    ToolSpec,
    as_object,
    ending_of,
    is_json_object,
    merged,
    objects_in,
    parse_arguments,
    split_system,
    text_of,
    usage_of,
    without_keys,
)
from passgrid.core.input.settings.schema import ModelSettings
from passgrid.core.records.values import as_text

PATH = "/chat/completions"
KEY_VARIABLES: tuple[str, ...] = ("OPENAI_API_KEY",)
BASE_VARIABLE = "OPENAI_BASE_URL"
HISTORY_KEY = "messages"
LAST_EVENTS: tuple[str, ...] = ()
# Providers put a model's reasoning under these keys, and some require it back with tool results.
REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_OPENAI_MODELS = ("gpt-", "o1", "o3", "o4", "ft:")  # Their names begin so.

_Piece = dict[str, Any]


def headers(key: str | None, variable: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def opening(system: str, chat: Chat) -> tuple[str, list[Any]]:
    if not system:
        return system, list(chat)
    # Many chat templates allow only one system message.
    system, first = split_system(system, chat[:1])
    return system, first + chat[1:]


def request(
    settings: ModelSettings,
    system: str,
    messages: list[Any],
    tools: Sequence[ToolSpec],
    seed: int,
    schema: dict[str, Any] | None,
) -> dict[str, Any]:
    if system:
        messages = [{"role": "system", "content": system}, *messages]
    # OpenAI's newer models refuse the old name, and many other servers do not know the new one.
    is_openai = (settings.model or "").startswith(_OPENAI_MODELS)
    token_limit_key = "max_completion_tokens" if is_openai else "max_tokens"
    response_format = None
    if schema:
        response_format = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": schema},
        }
    return {
        "model": settings.model,
        "messages": messages,
        "tools": [_tool_definition(tool) for tool in tools] or None,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        token_limit_key: settings.max_output_tokens,
        "seed": seed,
        "response_format": response_format,
        # A stream tells its usage only when asked.
        "stream_options": {"include_usage": True} if settings.extra.get("stream") else None,
    }


def _tool_definition(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}


def tool_messages(results: Sequence[ToolResult]) -> list[Any]:
    """Return the results as messages. These hold only text, so images follow as the user's."""
    messages: list[Any] = []
    parts: list[Any] = []
    for result in results:
        messages.append({"role": "tool", "tool_call_id": result.id, "content": result_text(result)})
        if result.images:
            parts.append({"type": "text", "text": f"The images of the tool call {result.id}:"})
            parts += [image.part for image in result.images]
    if parts:
        messages.append({"role": "user", "content": parts})
    return messages


def result_text(result: ToolResult) -> str:
    """Return a result's text. OpenAI's APIs can mark an error only in words."""
    return f"Error: {result.text}" if result.is_error else result.text


def read_system(body: dict[str, Any]) -> str:
    return ""


def read_message(raw: dict[str, Any]) -> Message:
    role = as_text(raw.get("role")) or "assistant"
    text = text_of(raw.get("content"))
    if role in ("tool", "function"):
        call_id = as_text(raw.get("tool_call_id") or raw.get("id") or raw.get("name"))
        result = ToolResult(call_id, text, is_error=bool(raw.get("error")))
        return Message("tool", results=[result])
    calls = objects_in(raw.get("tool_calls"))
    legacy_call = as_object(raw.get("function_call"))
    if legacy_call and not calls:
        # The older form has no id. Its result is matched by the function's name.
        calls = [{"id": legacy_call.get("name"), "function": legacy_call}]
    text = text or as_text(raw.get("refusal"))
    return Message(role, text, calls=[_read_call(call) for call in calls])


def _read_call(call: dict[str, Any]) -> ToolCall:
    function = as_object(call.get("function") or call.get("custom")) or call
    if "input" in function:
        arguments = function["input"]  # A custom tool takes free text, not JSON.
    else:
        arguments = parse_arguments(function.get("arguments"))
    return ToolCall(as_text(call.get("id")), as_text(function.get("name")), arguments)


def read_reply(body: dict[str, Any]) -> Reply | None:
    choices = objects_in(body.get("choices"))
    if not choices:
        return None
    first, *others = choices
    finish = as_text(first.get("finish_reason"))
    ended_as_usual = ending_of(finish) is Ending.COMPLETE
    if ended_as_usual and not isinstance(first.get("message"), dict):
        return None
    raw = as_object(first.get("message"))  # A filter may leave no message at all.
    if ended_as_usual and raw.get("refusal"):
        finish = "refusal"
    message = read_message(raw)
    message.text = text_of(raw.get("content"), between="") or message.text
    _add_built_in_calls(raw, message)
    other_messages = [read_message(as_object(choice.get("message"))) for choice in others]
    return Reply(
        message=message,
        model=as_text(body.get("model")),
        finish=finish,
        usage=usage_of(body),
        id=as_text(body.get("id")),
        turn=[_sent_back(raw)],
        other_calls=[call for other in other_messages for call in other.calls],
    )


def _add_built_in_calls(raw: dict[str, Any], message: Message) -> None:
    """Add the tools that Groq lists as run, or a search that only citations show."""
    tools = objects_in(raw.get("executed_tools"))
    citations = [note.get("url_citation") for note in objects_in(raw.get("annotations"))]
    urls = [as_text(as_object(citation).get("url")) for citation in citations if citation]
    if urls and not tools:
        tools = [{"name": "web_search", "output": "\n".join(urls)}]
    for number, tool in enumerate(tools):
        call_id = f"built-in {number}"
        name = as_text(tool.get("name") or tool.get("type"))
        arguments = parse_arguments(tool.get("arguments"))
        message.calls.append(ToolCall(call_id, name, arguments, built_in=True))
        message.results.append(ToolResult(call_id, as_text(tool.get("output"))))


def _sent_back(raw: dict[str, Any]) -> dict[str, Any]:
    """Keep only the keys that strict servers accept back from their own replies."""
    turn = {"role": "assistant", "content": raw.get("content") or ""}
    for key in ("tool_calls", *REASONING_KEYS):
        if raw.get(key):
            turn[key] = raw[key]
    if raw.get("reasoning_content") == "":  # DeepSeek requires it even when it is empty.
        turn["reasoning_content"] = ""
    return turn


# These functions join the chunks of a stream into the body that they add up to.


def join_stream(chunks: Sequence[_Piece], done: bool) -> dict[str, Any]:
    pieces_by_choice: defaultdict[str, list[_Piece]] = defaultdict(list)
    for chunk in chunks:
        for piece in objects_in(chunk.get("choices")):
            pieces_by_choice[as_text(piece.get("index") or 0)].append(piece)
    choices = [_choice(pieces_by_choice[index], done) for index in sorted(pieces_by_choice)]
    body = merged(chunks)
    if not body.get("usage"):  # Groq has it under a key of its own, and Moonshot in the choice.
        body["usage"] = merged([as_object(body.get("x_groq")), *choices]).get("usage")
    return body | {"choices": choices}


def _choice(pieces: list[_Piece], done: bool) -> dict[str, Any]:
    choice = merged(pieces)
    if not choice.get("finish_reason") and not done:
        choice["finish_reason"] = NOT_FINISHED
    choice["message"] = _message([as_object(piece.get("delta")) for piece in pieces])
    return choice


def _message(deltas: list[_Piece]) -> dict[str, Any]:
    def listed(key: str) -> list[_Piece]:
        return [piece for delta in deltas for piece in objects_in(delta.get(key))]

    message = merged(deltas, "refusal", "reasoning", "reasoning_content")
    message["content"] = _content([delta["content"] for delta in deltas if delta.get("content")])
    message["tool_calls"] = [_call(pieces) for pieces in _by_call(listed("tool_calls"))]
    message["function_call"] = _function([as_object(each.get("function_call")) for each in deltas])
    message["reasoning_details"] = _reasoning_details(listed("reasoning_details"))
    message["annotations"] = listed("annotations")
    # Groq sends each twice: as it begins, and with its output.
    executed = {as_text(tool.get("index")): tool for tool in listed("executed_tools")}
    message["executed_tools"] = list(executed.values())
    return message


def _content(pieces: list[Any]) -> str | list[_Piece]:
    """Return the content as text, unless parts came too, as Mistral's thinking does."""
    if not any(isinstance(piece, list) for piece in pieces):
        return "".join(as_text(piece) for piece in pieces)
    parts = []
    for piece in pieces:
        parts += objects_in(piece) if isinstance(piece, list) else [{"type": "text", "text": piece}]
    content = []
    for kind, group in groupby(parts, key=lambda part: part.get("type")):
        run = list(group)
        if kind == "text":
            content.append(merged(run, "text"))
        elif kind == "thinking":
            thoughts = [thought for part in run for thought in objects_in(part.get("thinking"))]
            content.append(merged(run) | {"thinking": thoughts})
        else:
            content += run
    return content


def _reasoning_details(pieces: list[_Piece]) -> list[_Piece]:
    details = []
    for (kind, _), run in groupby(pieces, key=lambda each: (each.get("type"), each.get("index"))):
        if kind in ("reasoning.text", "reasoning.summary"):
            details.append(merged(list(run), "text", "summary"))
        else:
            details += run  # Encrypted reasoning comes whole.
    return details


def _by_call(pieces: list[_Piece]) -> list[list[_Piece]]:
    """Sort the pieces into calls. Some servers give all calls one index, or one id, or neither."""
    calls = []
    latest_at: dict[str, list[_Piece]] = {}  # The key is the index.
    latest_with: dict[tuple[str, str], list[_Piece]] = {}  # The key is the index and the id.
    for piece in pieces:
        index = as_text(piece.get("index"))
        call_id = as_text(piece.get("id"))
        call = latest_with.get((index, call_id)) or latest_at.get(index)
        if call is None or _begins_another(piece, call):
            call = []
            calls.append(call)
        call.append(piece)
        latest_at[index] = call
        if call_id:
            latest_with[index, call_id] = call
    return calls


def _begins_another(piece: _Piece, call: list[_Piece]) -> bool:
    function = _function_in(piece)
    if not function.get("name"):
        return False
    if piece.get("id") and call[0].get("id") and piece["id"] != call[0]["id"]:
        return True
    # Some servers repeat the name in every piece, so it takes more than a name to begin a call.
    has_another_name = function["name"] != _function_in(call[0]).get("name")
    if not has_another_name and not as_text(function.get("arguments")).startswith("{"):
        return False
    if not as_text(_function_in(call[-1]).get("arguments")).rstrip().endswith("}"):
        return False
    return is_json_object(_function([_function_in(each) for each in call])["arguments"])


def _call(pieces: list[_Piece]) -> dict[str, Any]:
    """Join a call's pieces, and keep all that they hold, as Gemini wants its signature back."""
    call = without_keys(merged(pieces), "index")
    kind = "custom" if call.get("custom") else "function"
    return call | {"type": kind, kind: _function([_function_in(piece) for piece in pieces])}


def _function_in(piece: _Piece) -> _Piece:
    return as_object(piece.get("function") or piece.get("custom"))


def _function(pieces: list[_Piece]) -> dict[str, Any]:
    function = merged(pieces, "arguments", "input")
    names = [as_text(piece["name"]) for piece in pieces if piece.get("name")]
    if names:
        function["name"] = names[0] if len(set(names)) == 1 else "".join(names)
        if "input" not in function and not function.get("arguments"):
            function["arguments"] = "{}"
    return function
