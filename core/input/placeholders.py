"""Filling `{field}` into a command, once, without ever letting a value act as code."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

Lookup = Callable[[str], str | None]

BUILT_IN = ("id", "input", "attempt", "seed", "dir")
# `${name}` belongs to a shell.
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w(?:[\w -]*\w)?)\}")
_SHELL_TOKEN = re.compile(rf"""{_PLACEHOLDER.pattern}|\\.|\$\(|['"()]""", re.DOTALL)


def names_in(texts: Iterable[str]) -> list[str]:
    return [name for text in texts for name in _PLACEHOLDER.findall(text)]


def fill(text: str, lookup: Lookup) -> str:
    """Braces that name nothing stay as they are."""
    if "{" not in text:
        return text
    return _PLACEHOLDER.sub(lambda m: m[0] if (value := lookup(m[1])) is None else value, text)


def to_argv(command: list[str] | str, lookup: Lookup) -> list[str]:
    if isinstance(command, str):
        return _shell_argv(command, lookup)
    return [fill(word, lookup) for word in command]


def _shell_argv(script: str, lookup: Lookup) -> list[str]:
    """Values travel as the shell's positional parameters, which it never parses."""
    values: list[str] = []
    inside = [""]  # The quotes and brackets that are open, innermost last.
    pieces, at = [], 0
    while found := _SHELL_TOKEN.search(script, at):
        token, quote, end = found[0], inside[-1], found.end()
        if found[1] and (value := lookup(found[1])) is not None:
            values.append(value)
            reference = f"${{{len(values)}}}"
            token = {'"': reference, "'": f"'\"{reference}\"'"}.get(quote, f'"{reference}"')
        elif quote == "'" and token.startswith("\\"):
            token, end = "\\", found.start() + 1  # No escapes inside single quotes.
        elif token == {"$(": ")", "(": ")"}.get(quote, quote):
            inside.pop()
        elif token in {'"': ("$(",), "'": ()}.get(quote, ("'", '"', "$(", "(")):
            inside.append(token)
        pieces += [script[at : found.start()], token]
        at = end
    return ["/bin/sh", "-c", "".join(pieces) + script[at:], "sh", *values]
