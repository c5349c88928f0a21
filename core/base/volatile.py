"""Masking what differs between any two runs: dates, times, temporary paths and ids."""

from __future__ import annotations

import re

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6}"
_VOLATILE = re.compile(
    "|".join(
        [
            r"/(?:private/)?(?:tmp|var/tmp|var/folders/\w+/\w+/T)/[\w.-]+(?:/\d+\b)?",
            r"\d{4}[-/]\d\d[-/]\d\d(?:[T ]\d\d:\d\d[\d:.,]{0,14}(?:Z| ?[+-]\d\d:?\d\d)?)?",
            rf"\b(?:{_WEEKDAY},? )?(?:{_MONTH}  ?\d\d?|\d\d? {_MONTH})\b(?:,?  ?\d{{4}})?",
            r"\b\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?",
            r"\b\d{1,9}(?:\.\d+)? ?(?:[nµum]?s|secs?|seconds?)\b",  # How long something took.
            r"\b\d{1,4}m\d\d?\.\d+s",
            r"\b1\d{9}(?:\d{3})?(?:\.\d+)?\b",  # Seconds or milliseconds since 1970.
            r"(?i:\b(?:p?pid|process(?: id)?)\W{1,4}\d+)",
            r"passgrid-[0-9a-f]{12}(?:/\d+\b)?",  # A scratch folder, wherever TMPDIR is.
            r"\b[0-9a-f]{12,64}\b(?<!\d{12})",
            r"\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,11}\b|(?<= )\d{7}(?=\])",  # A short commit hash.
            r"\btmp[a-z0-9_]{8}\b|\btmp\.[A-Za-z0-9]{10}\b",  # As Python and mktemp name files.
            r"\b\d{1,9}(?:\.\d+)? ?(?:[kKMG]i?[Bb]?|B|it)/s\b",
            r"\b0x[0-9a-f]{6,16}\b",
            r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
            r"(?<=127\.0\.0\.1:)\d+|(?<=localhost:)\d+",
        ]
    )
)


def masked(text: str) -> str:
    return _VOLATILE.sub("…", text)
