"""The forms in which a known secret turns up: as it is, escaped, encoded, or cut."""

from __future__ import annotations

import base64
import html
import json
import re
from collections.abc import Callable
from functools import cached_property, partial
from urllib.parse import quote, quote_plus

# Shorter values, such as "none" or "true", are ordinary words that would mask ordinary text.
SHORTEST = 8
_LETTERS_AND_DIGITS = re.compile(r"[A-Za-z0-9]+")
# Where passgrid left text out. The group keeps it among the split's pieces.
_CUT = re.compile(r"(\n\[… [\d,]{1,30} \w{1,20} cut …\]\n|…)")
_LINE_BREAK = r"(?:\r?\n|\\n)?"


def _as_bytes(secret: str) -> bytes:
    return secret.encode(errors="surrogateescape")  # The environment can hold any bytes.


def _in_base64(secret: str, offset: int) -> str:
    """The characters that depend on the secret alone, if it starts `offset` bytes into a group."""
    data = bytes(offset) + _as_bytes(secret)
    first = (0, 2, 3)[offset]
    return base64.b64encode(data).decode()[first : len(data) * 8 // 6]


# A mark names the spelling that it replaced, so that the same text can be put back.
SPELLINGS: dict[str, Callable[[str], str]] = {
    "": lambda secret: secret,
    "url": lambda secret: quote(_as_bytes(secret), safe=""),
    "path": lambda secret: quote(_as_bytes(secret)),
    "form": lambda secret: quote_plus(_as_bytes(secret)),
    "json": lambda secret: json.dumps(secret)[1:-1],
    "base64": partial(_in_base64, offset=0),
    "base64+1": partial(_in_base64, offset=1),
    "base64+2": partial(_in_base64, offset=2),
    "hex": lambda secret: _as_bytes(secret).hex(),
}
_ENCODINGS = ("", "base64", "base64+1", "base64+2", "hex")  # The others only escape characters.
_OTHER_SPELLING = "encoded"


def mark_for(name: str, spelling: str = "") -> str:
    if spelling:
        return f"[secret:{name}:{spelling}]"
    return f"[secret:{name}]"


class Form:
    """A secret in one encoding, with any of its punctuation escaped in any usual way."""

    def __init__(self, name: str, secret: str, encoding: str) -> None:
        self._name = name
        self._secret = secret
        self._encoding = encoding
        text = SPELLINGS[encoding](secret)
        self._text = text
        never_escaped = max(_LETTERS_AND_DIGITS.findall(text), key=len, default="")
        # A text that holds none of these does not hold this form, which is quick to find out.
        self.clues = {text[:SHORTEST], text[-SHORTEST:], never_escaped[:SHORTEST]}
        if encoding and len(text) >= 2 * SHORTEST:
            self.clues.add(text[SHORTEST : 2 * SHORTEST])  # Line breaks may split both ends.

    def mask(self, text: str) -> str:
        mark = mark_for(self._name, self._encoding)
        text = self._pattern.sub(self._mark_for_match, text)
        pieces = _CUT.split(text)
        for index in range(0, len(pieces), 2):
            # The end of the whole text counts as a cut, since the rest may not be printed yet.
            pieces[index] = self._mask_start_of_secret(pieces[index], mark)
            if index > 0:
                pieces[index] = self._mask_end_of_secret(pieces[index], mark)
        return "".join(pieces)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        if not self._encoding:
            return re.compile("".join(map(_any_spelling_of, self._text)))
        url_safe = {"+": "-", "/": "_"}
        characters = [_any_spelling_of(each, url_safe.get(each)) for each in self._text]
        return re.compile(_LINE_BREAK.join(characters))  # Encoders wrap long lines.

    @cached_property
    def _spellings_by_text(self) -> dict[str, str]:
        # Reversed, so that the plainest wins where several give the same text.
        return {spell(self._secret): name for name, spell in reversed(SPELLINGS.items())}

    def _mark_for_match(self, match: re.Match[str]) -> str:
        return mark_for(self._name, self._spellings_by_text.get(match[0], _OTHER_SPELLING))

    def _mask_start_of_secret(self, piece: str, mark: str) -> str:
        start = piece.rfind(self._text[:SHORTEST], -len(self._text))
        if start >= 0 and self._text.startswith(piece[start:]):
            return piece[:start] + mark
        return piece

    def _mask_end_of_secret(self, piece: str, mark: str) -> str:
        end = piece.find(self._text[-SHORTEST:], 0, len(self._text)) + SHORTEST
        if end >= SHORTEST and self._text.endswith(piece[:end]):
            return mark + piece[end:]
        return piece


def forms_of(name: str, secret: str) -> list[Form]:
    return [Form(name, secret, encoding) for encoding in _ENCODINGS]


def _any_spelling_of(character: str, stand_in: str | None = None) -> str:
    """A pattern for one character, also as URLs, JSON, shells and HTML escape it, repeatedly."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    in_json = json.dumps(character)[1:-1].removeprefix("\\")
    spellings = [
        "".join(f"%(?:25)?{byte:02x}" for byte in _as_bytes(character)),
        rf"\\{{1,7}}(?:u{code:04x}|{re.escape(in_json)})",
        f"&#0*{code};|&#x{code:x};",
        re.escape(html.escape(character)),
        re.escape(character),
    ]
    if character == " ":
        stand_in = "+"
    if stand_in:
        spellings.append(re.escape(stand_in))
    return f"(?i:{'|'.join(dict.fromkeys(spellings))})"
