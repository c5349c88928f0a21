"""Reading which option a reply to a multiple-choice question picks."""

from __future__ import annotations

import re

from passgrid.core.vocabulary.answers import marked_answer
from passgrid.core.vocabulary.events import Choices

_DECORATION = re.compile(r"\\(?:text(?:bf)?|math(?:rm|bf))\b|[*_`${}\"“”]")
_ANNOUNCEMENT = re.compile(
    r"\b(?:answer|choice|option)(?: is| would be| ?[:：=]):?\s{0,9}(?:(?:option|choice) )?", re.I
)
# "B", "(B)", "B. Jupiter" and "B because", but neither "A planet" nor "B or C".
_LABEL_FIRST = re.compile(
    r"""(?:(?:option|choice)[ ])?[(\[]?(?P<label>\w{1,2})
    (?![)\]]?(?:,|[ ]?/|[ ]or|[ ]and)[ ]?\(?\w\b(?![ ']\w))
    (?:[)\]]|[.:,!](?!\w)|[ ]*(?:\n|$)|[ ](?:[-–—(]|because\b|since\b|is\b))""",
    re.VERBOSE | re.IGNORECASE,
)
_LABEL_IN_PROSE = re.compile(r"\((\w{1,2})\)|\b(?:[Oo]ption|[Cc]hoice|is|with) ([A-Z])\b(?! [a-z])")
_NEGATION = re.compile(r"\b(?:not|neither|never|except|wrong|incorrect)\b|n['’]t\b", re.I)
_MOST_ANNOUNCED_CHARACTERS = 2_000


def picked_label(answer: str, choices: Choices) -> str | None:
    """Return the label of the one option that the answer picks, if it is clear."""
    marked = marked_answer(answer)
    text = _DECORATION.sub("", answer if marked is None else marked).strip()
    for announcement in reversed(list(_ANNOUNCEMENT.finditer(text))):
        announced = text[announcement.end() :][:_MOST_ANNOUNCED_CHARACTERS]
        if label := _stated_label(announced.partition("\n")[0], choices):
            return label
    if label := _stated_label(text, choices):
        return label

    # A reply that goes through the options begins with a label too, and picks none that way.
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if _NEGATION.search(text) and len(lines) < 2:
        return None
    stated = {_stated_label(line, choices) for line in lines} - {None}
    if len(stated) == 1:
        return stated.pop()
    mentioned = _mentioned_labels(text, choices)
    if len(mentioned) == 1 and not _NEGATION.search(text):
        return mentioned.pop()
    return None


def _stated_label(line: str, choices: Choices) -> str | None:
    """Return the option that one line is, or whose label it begins with."""
    if "\n" in line:
        return None
    if line in choices.texts:
        return line
    for label, option in choices.texts.items():
        if _bare(line) == _bare(option):
            return label
    match = _LABEL_FIRST.match(line)
    if match and match["label"].upper() in choices.texts:
        return match["label"].upper()
    return None


def _mentioned_labels(text: str, choices: Choices) -> set[str]:
    labels = {bracketed or bare for bracketed, bare in _LABEL_IN_PROSE.findall(text)}
    folded = text.casefold()
    for label, option in choices.texts.items():
        if _bare(option) and re.search(rf"(?<![\w.-]){re.escape(_bare(option))}(?!\.?\w)", folded):
            labels.add(label)
    return labels & choices.texts.keys()


def _bare(text: str) -> str:
    return _DECORATION.sub("", text).strip().removesuffix(".").casefold()
