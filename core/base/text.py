"""These functions make outside text safe to store and to show, and help to match it."""

from __future__ import annotations

import json
import re
import shlex
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from functools import lru_cache

from passgrid.core.base.regexes import lazy_regex

_SURROGATE = lazy_regex("[\ud800-\udfff]")
# Colour and cursor sequences carry no text, so they are dropped. Any other control is spelled out.
_STYLING = lazy_regex(r"\x1b\[[0-9;:?]{0,64}[A-Za-z]")
_UNSAFE = lazy_regex(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069"
    "\ud800-\udfff\ufeff\ufff9-\ufffb\U000e0000-\U000e007f]"
)
_CUT_MARK = lazy_regex(r"\n\[… ([0-9][0-9,]{0,20}) \w+ cut …\]\n")
_DIGITS = lazy_regex(r"([0-9]{1,18})")
# Cleaning shortens text, so more is read than will be shown, but never all of a huge text.
_EXAMINED_PER_SHOWN = 8
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6}"
_VOLATILE = lazy_regex(
    "|".join(
        [
            r"/(?:private/)?(?:tmp|var/tmp|var/folders/\w+/\w+/T)/[\w.-]+(?:/\d+\b)?",
            r"\d{4}[-/]\d\d[-/]\d\d(?:[T ]\d\d:\d\d[\d:.,]{0,14}(?:Z| ?[+-]\d\d:?\d\d)?)?",
            rf"\b(?:{_WEEKDAY},? )?(?:{_MONTH}  ?\d\d?|\d\d? {_MONTH})\b(?:,?  ?\d{{4}})?",
            r"\b\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?",
            r"\b\d{1,9}(?:\.\d+)? ?(?:[nµum]?s|secs?|seconds?)\b",  # This is a duration.
            r"\b\d{1,4}m\d\d?\.\d+s",
            r"\b1\d{9}(?:\d{3})?(?:\.\d+)?\b",  # This is a Unix time.
            r"(?i:\b(?:p?pid|process(?: id)?)\W{1,4}\d+)",
            r"passgrid-[0-9a-f]{12}(?:/\d+\b)?",  # This is a scratch folder, wherever TMPDIR is.
            r"\b[0-9a-f]{12,64}\b(?<!\d{12})",
            # This is a short commit hash.
            r"\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,11}\b|(?<= )\d{7}(?=\])",
            r"\btmp[a-z0-9_]{8}\b|\btmp\.[A-Za-z0-9]{10}\b",  # Python and mktemp name files so.
            r"\b\d{1,9}(?:\.\d+)? ?(?:[kKMG]i?[Bb]?|B|it)/s\b",
            r"\b0x[0-9a-f]{6,16}\b",
            r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
            r"(?<=127\.0\.0\.1:)\d+|(?<=localhost:)\d+",
        ]
    )
)
_POSIX_CLASS = lazy_regex(
    r"(?<!\\)\[:(?:alnum|alpha|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit):\]"
)


def storable(text: str) -> str:
    """Return text that UTF-8 can hold. Lone surrogates become U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Remove terminal control codes. All outside text passes here before it is shown."""
    if text.isascii() and text.isprintable():
        return text
    text = _STYLING.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNSAFE.sub(_escaped, text).expandtabs(4)


def _escaped(match: re.Match[str]) -> str:
    return ascii(match[0]).strip("'")


def one_line(text: str, limit: int = 200) -> str:
    """Return a printable single line of at most `limit` characters."""
    if len(text) <= limit and text.isascii() and (text.isidentifier() or not text):
        return text
    examined = limit * _EXAMINED_PER_SHOWN
    shown = " ".join(printable(text[:examined]).split())
    if len(shown) > limit or len(text) > examined:
        return shown[: limit - 1] + "…"
    return shown


def common_prefix_length(first: str, second: str) -> int:
    for index, (a, b) in enumerate(zip(first, second, strict=False)):
        if a != b:
            return index
    return min(len(first), len(second))


def contrasted(one: str, other: str, limit: int) -> tuple[str, str]:
    """Return two texts as single lines that begin shortly before their first difference."""
    if one.split() == other.split():  # A single line would hide the spacing.
        one, other = one.replace(" ", "␣"), other.replace(" ", "␣")
    common = common_prefix_length(one, other)
    if max(len(one), len(other)) > limit and common > limit * 2 // 3:
        start = common - limit // 3
        one, other = f"…{one[start:]}", f"…{other[start:]}"
    return one_line(one, limit), one_line(other, limit)


def short_id(name: str, limit: int) -> str:
    """Shorten an id by cutting out its middle, since ids tend to differ at their ends."""
    shown = one_line(name, 2000)
    if len(shown) <= limit:
        return shown
    head = (limit - 1) // 3
    return f"{shown[:head]}…{shown[head + 1 - limit :]}"


def trial_label(task: str, attempt: int, condition: str = "", limit: int = 60) -> str:
    """Return a trial's name for people, such as `refund #2 in new`. Attempts count from 1."""
    label = f"{short_id(task, limit)} #{attempt}"
    return f"{label} in {short_id(condition, 30)}" if condition else label


def command_line(*words: str) -> str:
    """Join words into a shell command. Control codes are escaped, as a terminal acts on them."""
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}"
        for byte in word.encode(errors="replace")
    )
    return f"$'{escaped}'"


def last_line(text: str, limit: int = 200) -> str:
    """Return the last line that is not blank."""
    lines = text.rstrip()[-limit * _EXAMINED_PER_SHOWN :].splitlines()
    return one_line(lines[-1], limit) if lines else ""


def cut_mark(count: int, unit: str) -> str:
    return f"\n[… {count:,} {unit} cut …]\n"


def was_cut(text: str) -> bool:
    """Return whether `head_and_tail` has cut out the text's middle."""
    return _CUT_MARK.search(text) is not None


def head_and_tail(text: str, limit: int) -> str:
    """Shorten a text to about `limit` characters, by cutting its middle and marking the cut."""
    if len(text) <= limit:
        return text
    half = limit // 2
    cut = len(text) - 2 * half
    # If the middle holds the mark of an earlier cut, count what that mark stands for.
    if earlier := _CUT_MARK.search(text, half, len(text) - half):
        cut += int(earlier[1].replace(",", "")) - len(earlier[0])
    return text[:half] + cut_mark(cut, "characters") + text[-half:]


def name_key(name: str) -> str:
    """Return a field's name without case, spacing or punctuation, for loose matching."""
    return "".join(filter(str.isalnum, name.casefold()))


def natural_key(text: str) -> list[tuple[int, int, str]]:
    """Return a sort key that puts 2 before 10, and numbers before words."""
    key = []
    for index, part in enumerate(_DIGITS.split(text)):
        if index % 2 == 1:  # The split puts the runs of digits at the odd places.
            key.append((0, int(part), part))
        elif part:
            key.append((1, 0, part))
    return key


def count(number: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun, such as `1 task` or `2,000 tasks`."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def and_more(left_out: int) -> str:
    """Return the words that count what a list leaves out, or "" if it leaves out nothing."""
    return f"and {left_out:,} more" if left_out > 0 else ""


def first_lines(lines: list[str], most: int) -> list[str]:
    """Return at most `most` lines, and then a line that counts the rest."""
    return lines if len(lines) <= most else [*lines[:most], and_more(len(lines) - most)]


def listing(names: Iterable[str], most: int = 8) -> str:
    """Join names with commas. The names past `most` are only counted."""
    all_names = list(names)
    shown = ", ".join(short_id(name, 60) for name in all_names[:most])
    if len(all_names) <= most:
        return shown
    return f"{shown} {and_more(len(all_names) - most)}"


def aligned(rows: Sequence[Sequence[str]], gap: int = 2) -> list[str]:
    """Return rows of cells as lines in which the columns line up, wide characters included."""
    widths = [max(map(screen_width, column)) + gap for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        line = ""
        for cell, width in zip(row, widths, strict=True):
            line += cell + " " * (width - screen_width(cell))
        lines.append(line)
    return lines


def screen_width(text: str) -> int:
    """Return how many columns of a terminal the text takes."""
    wide = [letter for letter in text if unicodedata.east_asian_width(letter) in ("W", "F")]
    return len(text) + len(wide)


def table_lines(rows: list[list[str]], gap: int = 2) -> list[str]:
    return [line.rstrip() for line in aligned(rows, gap)]


def json_text(data: object) -> str:
    """Return JSON for people and scripts. Its escapes keep controls from acting on a terminal."""
    return json.dumps(data, indent=2, allow_nan=False).replace("\x7f", "\\u007f")


def masked(text: str) -> str:
    """Mask what differs between any two runs: dates, times, temporary paths and ids."""
    return _VOLATILE.sub("…", text)


@lru_cache(maxsize=512)
def user_pattern(text: str, flags: int = 0) -> re.Pattern[str]:
    """Compile a user's pattern, or raise `re.error`.

    A POSIX class such as [:digit:] is refused, since Python would read it as a set of letters.
    """
    if posix_class := _POSIX_CLASS.search(text):
        raise re.error(rf"Python has no {posix_class[0]}, but \d, \s, \w and ranges such as [a-z]")
    # Python warns about a valid set such as [[(], and the warning quotes our source.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        try:
            return re.compile(text, flags)
        except (OverflowError, RecursionError) as error:  # A count is huge, or the nesting deep.
            raise re.error(str(error)) from None
