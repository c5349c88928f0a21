"""Find the keys in a text that an issuer's prefix or their position gives away."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import NamedTuple

from passgrid.core.base.regexes import lazy_regex

_RUN = lazy_regex(r"[A-Za-z0-9]{10,}")
# A key does not start inside a word, though an escape such as \n or %20 may come before it.
_START_OF_WORD = lazy_regex(r"(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=\d[mK])")
# A digest tells two keys apart. That of a shorter secret would help to guess it.
_SHORTEST_WITH_DIGEST = 20


def _looks_random(text: str) -> bool:
    """Return whether text is more than words, numbers, or a placeholder like YOUR_API_KEY."""
    for run in _RUN.findall(text):
        digits = sum(map(str.isdigit, run))
        capitals = sum(map(str.isupper, run))
        if 0 < digits < len(run) or len(run) / 4 < capitals < len(run):
            return True
    return False


def _is_filled_in(text: str) -> bool:
    """Return whether text is more than a placeholder such as ghp_xxxxxxxx, or AWS's example."""
    return len(set(text[-16:])) > 4 and not text.endswith("EXAMPLE")


def _looks_like_a_password(text: str) -> bool:
    has_digit_and_letter = any(map(str.isdigit, text)) and any(map(str.isalpha, text))
    return has_digit_and_letter or _looks_random(text)


class _Shape(NamedTuple):
    # It starts with plain text, which is quick to search for. The group `key` is the secret, or
    # else all of the match is.
    pattern: re.Pattern[str]
    clue: str  # This is that plain text. A text without it needs no search, and no pattern.
    is_key: Callable[[str], bool]
    label: str


def _shape(
    pattern: str, is_key: Callable[[str], bool] = _is_filled_in, label: str = "KEY"
) -> _Shape:
    clue = "".join(takewhile(lambda character: character not in "[(\\", pattern))
    return _Shape(lazy_regex(pattern, re.ASCII), clue, is_key, label)


_ISSUED = (
    _shape(r"sk-[\w-]{20,}", _looks_random),  # OpenAI, Anthropic, OpenRouter, DeepSeek and more.
    _shape(r"sk_\w{24,}", _looks_random),  # Stripe and others.
    _shape(r"rk_(?:live|test)_[A-Za-z0-9]{20,}"),  # Stripe.
    _shape(r"gh[pousr]_[A-Za-z0-9]{30,}"),  # GitHub.
    _shape(r"github_pat_\w{30,}"),
    _shape(r"glpat-[\w-]{20,}"),  # GitLab.
    _shape(r"hf_[A-Za-z0-9]{30,}"),  # Hugging Face.
    _shape(r"gsk_[A-Za-z0-9]{30,}"),  # Groq.
    _shape(r"xai-[A-Za-z0-9]{30,}"),
    _shape(r"pplx-[A-Za-z0-9]{30,}"),  # Perplexity.
    _shape(r"r8_[A-Za-z0-9]{30,}"),  # Replicate.
    _shape(r"nvapi-[\w-]{30,}"),  # NVIDIA.
    _shape(r"tvly-[\w-]{30,}"),  # Tavily.
    _shape(r"lsv2_[a-z]{2}_\w{30,}"),  # LangSmith.
    _shape(r"npm_[A-Za-z0-9]{36,}"),
    _shape(r"pypi-AgE[\w-]{30,}"),
    _shape(r"xox[abeprs]-[A-Za-z0-9-]{20,}", _looks_random),  # Slack.
    _shape(r"AIza[\w-]{35,}"),  # Google.
    _shape(r"ya29\.[\w.-]{30,}"),
    _shape(r"A[KS]IA[A-Z0-9]{16}\b"),  # AWS.
    _shape(r"eyJ[\w-]{10,500}+\.eyJ[\w-]{10,}+\.[\w-]{10,}"),  # A signed JSON Web Token.
    _shape(
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[\r\n ]|\\[rn])*+"
        r"(?P<key>[A-Za-z0-9+/=\s\\]{60,})"
    ),
)


def _parameter(names: str, shortest: int) -> str:
    """Return a pattern for a value in a query string, where HTML or JSON may escape `&`."""
    # The search is for "=", and looks back for the name. A look-behind has to have one length.
    starts = (r"[?&]", "&amp;", r"\\u0026")
    named = "|".join(f"(?<={start}{name}=)" for name in names.split() for start in starts)
    return rf"=(?=[\w%.~+/-]{{{shortest}}})(?i:{named})(?P<key>[\w%.~+/=-]*[\w=])"


_CREDENTIALS = (
    "apikey api[_-]key x-api-key access[_-]key access[_-]token auth[_-]token api[_-]token "
    "refresh[_-]token private[_-]token client[_-]secret secret[_-]key subscription-key "
    "secret password passwd pwd"
)
# These often hold something else, as in ?key=name or ?code=404.
_PERHAPS_CREDENTIALS = (
    "key token auth code sig signature appid x-amz-signature x-amz-security-token x-goog-signature"
)
_PLACED = (
    _shape(_parameter(_CREDENTIALS, 8), _looks_like_a_password, "URL_KEY"),
    _shape(_parameter(_PERHAPS_CREDENTIALS, 20), _looks_random, "URL_KEY"),
    _shape(
        r"://[\w.%-]{0,100}+:(?P<key>[\w.%~!*+=-]{8,})@", _looks_like_a_password, "URL_PASSWORD"
    ),
    _shape(r"Bearer (?P<key>[\w.~+/=-]{19,}[\w=])", _looks_random),
    _shape(r"uthorization\W{1,6}Basic (?P<key>[A-Za-z0-9+/]{16,}=*)", _looks_random),
)
_SHAPES = (*_ISSUED, *_PLACED)


def _keys(shape: _Shape, text: str) -> Iterator[tuple[int, int]]:
    """Yield where each key of one shape starts and ends."""
    if shape.clue not in text:
        return
    for match in shape.pattern.finditer(text):
        if "key" in shape.pattern.groupindex:
            start, end = match.span("key")
        elif _START_OF_WORD.match(text, match.start()):
            start, end = match.span()
        else:
            continue
        if shape.is_key(text[start:end]):
            yield start, end


def issued_key_in(text: str) -> str | None:
    """Return the first key in the text that has a well-known issuer's shape."""
    for shape in _ISSUED:
        for start, end in _keys(shape, text):
            return text[start:end]
    return None


def may_hold_key(text: str) -> bool:
    """Check quickly for a key, erring only toward yes. The text may be escaped as JSON."""
    return any(pattern.search(text) for pattern, clue, _, _ in _SHAPES if clue in text)


def replace_keys(text: str, mark_for: Callable[[str], str]) -> str:
    """Replace each key. `mark_for` is given a name for it, which could be a variable's."""
    for shape in (*_ISSUED, *_PLACED):
        pieces = []
        done = 0
        for start, end in _keys(shape, text):
            pieces += [text[done:start], mark_for(_name_of(text[start:end], shape))]
            done = end
        if pieces:
            text = "".join(pieces) + text[done:]
    return text


def _name_of(key: str, shape: _Shape) -> str:
    if len(key) < _SHORTEST_WITH_DIGEST:
        return shape.label
    return f"{shape.label}_{zlib.crc32(key.encode()) % 16**6:06X}"
