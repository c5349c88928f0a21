"""What a model said in a taped call."""

from __future__ import annotations

import os

from passgrid.core.base.text import head_and_tail
from passgrid.core.base.volatile import masked
from passgrid.core.input.chat.dialects import DIALECTS
from passgrid.core.input.chat.messages import ToolCall
from passgrid.core.input.secrets import unmask_data
from passgrid.core.running.calls.replies import read_reply
from passgrid.core.running.net.provider_errors import ProviderError
from passgrid.core.vocabulary.events import Tape, TapedCall
from passgrid.core.vocabulary.values import as_text

_REPLY_CHARACTERS = 4_000


def in_words(call: TapedCall) -> str:
    """The reply's text, and the calls that it made."""
    try:
        message = read_reply(DIALECTS[call.api], call.reply.encode()).message
    except ProviderError:
        return head_and_tail(call.reply, _REPLY_CHARACTERS)
    lines = [message.text] if message.text else []
    lines += [_call_in_words(tool_call) for tool_call in message.calls]
    return head_and_tail("\n".join(lines), _REPLY_CHARACTERS)


def _call_in_words(call: ToolCall) -> str:
    arguments = call.arguments if isinstance(call.arguments, dict) else {"": call.arguments}
    lines = [f"  {name}: {as_text(value)}" for name, value in arguments.items()]
    return "\n".join([f"→ {call.name}", *lines])


def said_instead(branch: Tape, trial: Tape, k: int) -> str:
    """What a branch that played back `k` replies said in place of the next."""
    live = [call for call in branch.calls if not call.was_played]
    # Where calls overlap, the first live one may be another thread's.
    asked = _last_text(trial, trial.calls[k])
    for call in live:
        if _last_text(branch, call) == asked:
            return in_words(call)
    return in_words(live[0]) if live else ""


def _last_text(tape: Tape, call: TapedCall) -> str:
    _, end = call.texts[-1]
    return masked(tape.texts[end - 1])


def lost_secrets(call: TapedCall) -> list[str]:
    """The names of the secrets that were masked in a reply, and that cannot be put back."""
    missing: set[str] = set()
    unmask_data(call.reply, os.environ, missing)
    return sorted(missing)
