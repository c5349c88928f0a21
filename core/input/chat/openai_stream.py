"""The chunks of a Chat Completions stream, as the body that they add up to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from passgrid.core.input.chat.endings import NOT_FINISHED
from passgrid.core.input.chat.messages import as_object, is_json_object, objects_in, without_keys
from passgrid.core.input.chat.streams import merged
from passgrid.core.vocabulary.values import as_text

Piece = dict[str, Any]


def join_stream(chunks: Sequence[Piece], done: bool) -> dict[str, Any]:
    pieces_by_choice: defaultdict[str, list[Piece]] = defaultdict(list)
    for chunk in chunks:
        for piece in objects_in(chunk.get("choices")):
            pieces_by_choice[as_text(piece.get("index") or 0)].append(piece)
    choices = [_choice(pieces_by_choice[index], done) for index in sorted(pieces_by_choice)]
    body = merged(chunks)
    if not body.get("usage"):  # Groq has it under a key of its own, and Moonshot in the choice.
        body["usage"] = merged([as_object(body.get("x_groq")), *choices]).get("usage")
    return body | {"choices": choices}


def _choice(pieces: list[Piece], done: bool) -> dict[str, Any]:
    choice = merged(pieces)
    if not choice.get("finish_reason") and not done:
        choice["finish_reason"] = NOT_FINISHED
    choice["message"] = _message([as_object(piece.get("delta")) for piece in pieces])
    return choice


def _message(deltas: list[Piece]) -> dict[str, Any]:
    def listed(key: str) -> list[Piece]:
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


def _content(pieces: list[Any]) -> str | list[Piece]:
    """Text, unless parts came too, as Mistral's thinking does."""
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


def _reasoning_details(pieces: list[Piece]) -> list[Piece]:
    details = []
    for (kind, _), run in groupby(pieces, key=lambda each: (each.get("type"), each.get("index"))):
        if kind in ("reasoning.text", "reasoning.summary"):
            details.append(merged(list(run), "text", "summary"))
        else:
            details += run  # Encrypted reasoning comes whole.
    return details


def _by_call(pieces: list[Piece]) -> list[list[Piece]]:
    """Sort the pieces into calls. Some servers give all calls one index, or one id, or neither."""
    calls = []
    latest_at: dict[str, list[Piece]] = {}  # By index.
    latest_with: dict[tuple[str, str], list[Piece]] = {}  # By index and id.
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


def _begins_another(piece: Piece, call: list[Piece]) -> bool:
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


def _call(pieces: list[Piece]) -> dict[str, Any]:
    """Whatever else the pieces hold is kept, as Gemini wants its signature back."""
    call = without_keys(merged(pieces), "index")
    kind = "custom" if call.get("custom") else "function"
    return call | {"type": kind, kind: _function([_function_in(piece) for piece in pieces])}


def _function_in(piece: Piece) -> Piece:
    return as_object(piece.get("function") or piece.get("custom"))


def _function(pieces: list[Piece]) -> dict[str, Any]:
    function = merged(pieces, "arguments", "input")
    names = [as_text(piece["name"]) for piece in pieces if piece.get("name")]
    if names:
        function["name"] = names[0] if len(set(names)) == 1 else "".join(names)
        if "input" not in function and not function.get("arguments"):
            function["arguments"] = "{}"
    return function
