"""What a tool's name suggests, by the common verbs of English."""

from __future__ import annotations

import re
from functools import lru_cache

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
_CHANGES_STATE = dict.fromkeys(_READING.split(), False) | dict.fromkeys(_WRITING.split(), True)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ESCALATION = re.compile(r"escalat|human|give_?up|abort", re.IGNORECASE)
_HANDOFF = re.compile(r"(?:transfer|hand_?(?:off|over)|delegate)_?to_?(.+)", re.IGNORECASE)


@lru_cache(maxsize=4096)
def named_as_writing(tool: str) -> bool | None:
    """By the first verb that is known, so that `get_refund` reads. None where there is none."""
    verdicts = (_CHANGES_STATE.get(word.lower()) for word in _WORD.findall(tool))
    return next((verdict for verdict in verdicts if verdict is not None), None)


@lru_cache(maxsize=4096)
def escalates(tool: str) -> bool:
    return bool(_ESCALATION.search(tool))


@lru_cache(maxsize=4096)
def hands_to(tool: str) -> str:
    """The agent that a tool such as `transfer_to_billing` brings in."""
    return found[1] if (found := _HANDOFF.fullmatch(tool)) and not escalates(tool) else ""
