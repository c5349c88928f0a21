"""How a reply ended. Gateways pass on other providers' words, so one table serves every dialect."""

from __future__ import annotations

import enum

# The word that a stream is given until it has sent its own.
NOT_FINISHED = "in_progress"


class Ending(enum.Enum):
    COMPLETE = enum.auto()
    PAUSED = enum.auto()  # The model goes on when the reply is sent back as it is.
    CUT_OFF = enum.auto()
    REFUSED = enum.auto()
    OVERFLOW = enum.auto()
    INVALID_CALL = enum.auto()
    BROKEN = enum.auto()  # The provider failed while the model was writing.
    UNFINISHED = enum.auto()  # The stream ended early, or the work goes on in the background.


_WORDS = {
    Ending.PAUSED: ("pause_turn", "compaction"),
    Ending.CUT_OFF: ("length", "max_tokens", "max_output_tokens", "max_messages", "incomplete"),
    Ending.REFUSED: (
        "refusal",
        "content_filter",
        "content_filtered",
        "guardrail_intervened",
        "sensitive",
        "safety",
        "recitation",
        "blocklist",
        "prohibited_content",
        "spii",
    ),
    Ending.OVERFLOW: ("model_context_window_exceeded", "model_length"),
    Ending.INVALID_CALL: (
        "schema_enforcement_failed",
        "function_call_filter",
        "malformed_function_call",
        "unexpected_tool_call",
    ),
    Ending.BROKEN: (
        "error",
        "failed",
        "cancelled",
        "abort",
        "aborted",
        "network_error",
        "server_timeout",
        "insufficient_system_resource",
    ),
    Ending.UNFINISHED: (NOT_FINISHED, "queued"),
}
_ENDINGS = {word: ending for ending, words in _WORDS.items() for word in words}


def ending_of(finish: str) -> Ending:
    """Servers have many words for an ordinary end, so an unknown one is taken for that."""
    word = finish.partition(":")[0]  # Gemini adds its own reason after a colon.
    return _ENDINGS.get(word.lower(), Ending.COMPLETE)
