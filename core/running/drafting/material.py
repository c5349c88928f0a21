"""Read the files that tasks are drafted from, and find quotes and rules in them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import one_line, storable
from passgrid.core.input.files.decoding import format_suffix, read_text
from passgrid.core.input.secrets import Secrets, looks_secret

_MOST_BYTES = 400_000  # This is about 100,000 tokens, which one request to most models can hold.
_FEWEST_CHARACTERS = 10  # A shorter text is no rule, and as a quote it could be found anywhere.
_PROSE_SUFFIXES = ("", ".md", ".markdown", ".mdx", ".txt", ".rst", ".adoc", ".html", ".prompt")
# A passage ends with its sentence, or with its line unless the next line carries the sentence on.
_PASSAGE = lazy_regex(r"\S(?:[^\n.!?。]|[.!?](?=\S)|\n(?=[ \t]*+(?:[a-z$(]|\d++[^.)])))*+[.!?。]?")
_LINE = lazy_regex(r"\S.*")
_STATES_A_RULE = lazy_regex(r"\b(?:must|never|always|only|should|cannot|(?:do|may) not)\b", re.I)
_SURELY_SECRET = lazy_regex("pass|secret|api|token|private|access", re.I)
_ASSIGNMENT = lazy_regex(
    r"""(?<![\w-])([\w-]{1,60}+)["'\]]{0,2}(?:: ?str)?[ \t]*+[:=][ \t]*+"""
    r"""(?:["']([^"'\s]{8,500})["']|([^"'\s(\[{]{8,500})[ \t]*$)""",
    re.MULTILINE,
)


class Document(NamedTuple):
    path: Path
    text: str  # Its secrets are masked.
    unmasked: str  # This is only for parsing, which a mark could break.

    @property
    def name(self) -> str:
        return storable(str(self.path))

    @property
    def is_prose(self) -> bool:
        return format_suffix(self.path) in _PROSE_SUFFIXES


class Passage(NamedTuple):
    document: Document
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.document.text[self.start : self.end]

    @property
    def place(self) -> str:
        line = self.document.text.count("\n", 0, self.start) + 1
        return f"{self.document.name}:{line}"

    def overlaps(self, other: Passage) -> bool:
        return self.document is other.document and self.start < other.end and other.start < self.end


def read_documents(paths: Sequence[Path], secrets: Secrets) -> list[Document]:
    """Read the files, and add to `secrets` the passwords that are written in them."""
    paths = list(dict.fromkeys(paths))
    for path in paths:
        if not path.is_file():
            cause = "it is not a file" if path.exists() else "there is no such file"
            raise PassgridError(cause, "Name each file that the model may read.", file=path)
    _check_size(sum(path.stat().st_size for path in paths))
    texts = [read_text(path) for path in paths]
    _check_size(sum(map(len, texts)))  # A file may be gzipped.
    if not any(text.strip() for text in texts):
        raise PassgridError("the files are empty", "Name the agent's code and its documents.")
    for name, quoted, bare in _ASSIGNMENT.findall("\n".join(texts)):
        # In `sort_key = "order_id"`, the value is only a name, which the model needs to see.
        is_a_name = re.fullmatch("[a-z_.]+", quoted or bare) and not _SURELY_SECRET.search(name)
        if looks_secret(name) and not is_a_name:
            secrets.add(name, quoted or bare)
    return [
        Document(path, secrets.mask(text), text) for path, text in zip(paths, texts, strict=True)
    ]


def _check_size(size: int) -> None:
    if size > _MOST_BYTES:
        raise PassgridError(
            f"the files hold {size:,} bytes, and the limit is {_MOST_BYTES:,}",
            "Name fewer or smaller files, and draft from the rest afterwards.",
        )


def find_quote(quote: str, documents: list[Document]) -> Passage:
    """Return where a quote is, whatever its spacing. Raise `ValueError` if it is nowhere."""
    if len(quote.strip()) < _FEWEST_CHARACTERS:
        raise ValueError("its quote is too short to check" if quote.strip() else "it has no quote")
    # The quote "up to 3" must not be found in "up to 30".
    pattern = r"\s+".join(map(re.escape, quote.split())) + r"(?!(?<=\d)[.,]?\d)"
    for document in documents:
        if match := re.search(pattern, document.text):
            return Passage(document, *match.span())
    raise ValueError(f'its quote is in none of the files: "{one_line(quote, 50)}"')


def rules_in(document: Document) -> Iterator[Passage]:
    """Yield each sentence of a document, or each line of code with a word such as "never"."""
    for match in (_PASSAGE if document.is_prose else _LINE).finditer(document.text):
        if document.is_prose:
            is_rule = not (match[0].startswith("#") or match[0].endswith(":"))
        else:
            is_rule = _STATES_A_RULE.search(match[0]) is not None
        if is_rule and sum(map(str.isalnum, match[0])) >= _FEWEST_CHARACTERS:
            yield Passage(document, *match.span())
