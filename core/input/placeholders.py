"""Fill `{field}` into a command, once, without ever letting a value act as code."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from passgrid.core.base.regexes import lazy_regex

# A lookup takes a placeholder's name, and returns its value, or None if there is no such field.
Lookup = Callable[[str], str | None]

BUILT_IN = ("id", "input", "attempt", "seed", "dir")
# `${name}` belongs to a shell.
_PLACEHOLDER = lazy_regex(r"(?<!\$)\{(\w(?:[\w -]*\w)?)\}")
# A token is a placeholder, an escaped character, a quote or a bracket.
_SHELL_TOKEN = lazy_regex(rf"""{_PLACEHOLDER.pattern}|\\.|\$\(|['"()]""", re.DOTALL)
_CLOSERS = {"'": "'", '"': '"', "$(": ")", "(": ")"}


def names_in(texts: Iterable[str]) -> list[str]:
    return [name for text in texts for name in _PLACEHOLDER.findall(text)]


def fill(text: str, lookup: Lookup) -> str:
    """Replace each placeholder with its value. Braces that name nothing stay as they are."""
    if "{" not in text:
        return text

    def value_of(placeholder: re.Match[str]) -> str:
        value = lookup(placeholder[1])
        return placeholder[0] if value is None else value

    return _PLACEHOLDER.sub(value_of, text)


def to_argv(command: list[str] | str, lookup: Lookup) -> list[str]:
    """Fill in a command. A list runs as it is, and a string runs in the shell."""
    if isinstance(command, str):
        return _shell_argv(command, lookup)
    return [fill(word, lookup) for word in command]


def _shell_argv(script: str, lookup: Lookup) -> list[str]:
    """Pass the values as the shell's positional parameters, which it never parses as code."""
    values: list[str] = []
    opened = [""]  # These quotes and brackets are open, the innermost last.
    pieces = []
    position = 0
    while match := _SHELL_TOKEN.search(script, position):
        pieces.append(script[position : match.start()])
        position = match.end()
        token = match[0]
        innermost = opened[-1]
        value = lookup(match[1]) if match[1] else None
        if value is not None:
            values.append(value)
            token = _parameter(len(values), innermost)
        elif innermost == "'" and token.startswith("\\"):
            # Inside single quotes a backslash escapes nothing, so read the next character again.
            token = "\\"
            position = match.start() + 1
        elif token == _CLOSERS.get(innermost):
            opened.pop()
        elif _opens(token, innermost):
            opened.append(token)
        pieces.append(token)
    pieces.append(script[position:])
    return ["/bin/sh", "-c", "".join(pieces), "sh", *values]


def _parameter(number: int, innermost: str) -> str:
    """Refer to a positional parameter so that it expands to one word, whatever quote is open."""
    reference = "${" + str(number) + "}"
    if innermost == '"':
        return reference
    if innermost == "'":
        return f"'\"{reference}\"'"
    return f'"{reference}"'


def _opens(token: str, innermost: str) -> bool:
    """Return whether the token opens a quote or a bracket here."""
    if innermost == "'":
        return False
    if innermost == '"':
        return token == "$("
    return token in _CLOSERS
