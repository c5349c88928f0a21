"""Guess from the English verb in a tool's name what the tool does."""

from __future__ import annotations

import re
from functools import lru_cache

from passgrid.core.base.regexes import lazy_regex

_READING = """
get list search find lookup look read fetch query check show view describe inspect retrieve browse
count calculate compute think plan preview peek scan grep glob ls cat stat status info details
validate verify compare estimate summarize summarise explain load select probe ping examine review
"""
_WRITING = """
set put post patch add create insert update modify change edit write save store delete remove drop
clear cancel book reserve send submit pay charge refund transfer issue apply approve reject assign
move rename upload publish deploy commit push merge close return exchange replace reset revoke grant
schedule register enable disable start stop restart kill install append mark place purchase buy sell
escalate confirm archive adjust release allocate dispatch record
"""
_RUNNING = "bash sh shell exec execute run terminal command cmd python"
_READING_VERBS = frozenset(_READING.split())
_WRITING_VERBS = frozenset(_WRITING.split())
_RUNNING_WORDS = frozenset(_RUNNING.split())
_WORD_OF_A_NAME = lazy_regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ESCALATION = lazy_regex(r"escalat|human|give_?up|abort", re.IGNORECASE)
_HANDOFF = lazy_regex(r"(?:transfer|hand_?(?:off|over)|delegate)_?to_?(.+)", re.IGNORECASE)


@lru_cache(maxsize=4096)
def named_as_writing(tool: str) -> bool | None:
    """Return whether the name suggests a change of state, or None if it holds no known verb.

    The first known verb decides, so `get_refund` only reads.
    """
    for word in _WORD_OF_A_NAME.findall(tool):
        if word.lower() in _WRITING_VERBS:
            return True
        if word.lower() in _READING_VERBS:
            return False
    return None


def named_as_reading(tool: str) -> bool:
    return named_as_writing(tool) is False


@lru_cache(maxsize=4096)
def runs_code(tool: str) -> bool:
    """Return whether the name suggests a shell or an interpreter, which may change anything."""
    words = {word.lower() for word in _WORD_OF_A_NAME.findall(tool)}
    return not (words.isdisjoint(_RUNNING_WORDS) or named_as_reading(tool))


@lru_cache(maxsize=4096)
def escalates(tool: str) -> bool:
    """Return whether the name suggests giving up, or passing the task to a person."""
    return bool(_ESCALATION.search(tool))


@lru_cache(maxsize=4096)
def handoff_target(tool: str) -> str:
    """Return the agent that a tool such as `transfer_to_billing` brings in, or else ""."""
    match = _HANDOFF.fullmatch(tool)
    if match is None or escalates(tool):
        return ""
    return match[1]
