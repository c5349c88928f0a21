"""Write a document as Markdown, for a pull request's comment or a CI step summary.

Whatever Markdown could act on goes in a code span. A backslash would not do, because GitHub
finds mentions, issue numbers and addresses after it has read the escapes.
"""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Sequence

from passgrid.core.analysis.reports.document import (
    GLYPHS,
    MOST_ROWS,
    Block,
    Command,
    Document,
    Items,
    Outcomes,
    Outside,
    Paragraph,
    Plot,
    Section,
    Table,
    Text,
    TrendPlot,
    Verbatim,
    shown,
    spans,
)
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import and_more, printable

_MOST_ITEMS = 10
# This matches a word, or a phrase in backticks, and then the punctuation that follows it.
_WORD = lazy_regex(r"(`[^`]+`|\S+?)([,.;:]*)(?= |$)")
# These words are known to be no markup. Any other word is set as code.
_HARMLESS = lazy_regex(
    r"""
      (?!.*(?:www\.|gh-\d))                     # GitHub would make these into links.
      [("'★]*[-+±$]?[^\W_]                      # A word or a number starts,
      (?:[^\W_]|[-+,.;()%'"?–×…^]|(?<=\d)/\d)*  # and goes on. A slash is only for a score.
    | [(),.;:·×→−–…★]+
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LIST_NUMBER = lazy_regex(r"^( *\d+)([.)])(?= |$)")


def as_markdown(document: Document) -> str:
    heading = f"### {_inline(document.title)}"
    return _joined([heading, _inline(document.subtitle), *map(_block, document.blocks)])


def _joined(parts: Sequence[str]) -> str:
    return "\n\n".join(part for part in parts if part)


def _block(block: Block) -> str:
    match block:
        case Paragraph():
            return _inline(block.text)
        case Items():
            return _list(block)
        case Table():
            return _table(block)
        case Verbatim():
            text = printable(block.text)
            fence = _fence_for(text, shortest=3)
            return f"{fence}{block.language}\n{text}\n{fence}"
        case Plot() | TrendPlot():
            return ""
        case Section():
            return _section(block)


def _section(section: Section) -> str:
    body = _joined([_block(block) for block in section.blocks])
    if not body or not section.title:
        return body
    if not section.is_folded:
        return f"**{_inline(section.title)}**\n\n{body}"
    # Markdown is not read inside the summary's tag, so code needs a tag there too.
    summary = _inline(section.title, lambda text: f"<code>{html.escape(text)}</code>")
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _list(block: Items) -> str:
    items = block.items[:_MOST_ITEMS] if block.is_long else block.items
    lines = []
    for number, item in enumerate(items, 1):
        marker = f"{number}. " if block.is_numbered else "- "
        text = _inline(item.text)
        if item.label:
            text = f"**{_inline(item.label)}**: {text}"
        elif block.is_numbered:
            text = f"**{text}**"
        lines.append(marker + text)
        lines += [f"{' ' * len(marker)}- {_inline(detail)}" for detail in item.details]
    if remark := and_more(len(block.items) - len(items)):
        lines.append(f"- {remark}")
    return "\n".join(lines)


def _table(table: Table) -> str:
    rows, remark = table.first_rows(MOST_ROWS)
    if not rows:
        return ""
    titles = [_cell(column.title) for column in table.columns]
    rule = ["---:" if column.is_numeric else "---" for column in table.columns]
    body = [[_cell(cell) for cell in row] for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in (titles, rule, *body)]
    return _joined(["\n".join(lines), remark])


def _cell(text: Text) -> str:
    return _inline(text).replace("|", "¦")  # A bar ends a cell even inside a code span.


def _fence_for(text: str, shortest: int = 1) -> str:
    """Return a run of backticks that is longer than any in the text."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(longest_run + 1, shortest)


def _code_span(text: str) -> str:
    fence = _fence_for(text)
    return f"`{text}`" if fence == "`" else f"{fence} {text} {fence}"


def _inline(text: Text, as_code: Callable[[str], str] = _code_span) -> str:
    line = ""
    for span in spans(text):
        characters = shown(span)
        if not characters:
            continue
        if isinstance(span, Outcomes):
            part = as_code(characters.translate(GLYPHS))
        elif isinstance(span, Outside | Command):
            part = as_code(characters)
        else:
            part = _WORD.sub(lambda word: _safe_word(word[1], as_code) + word[2], characters)
        if line.endswith("`") and part.startswith("`"):
            line += " "  # Two fences that touched would be read as one.
        line += part
    return _LIST_NUMBER.sub(r"\1\\\2", line.strip())


def _safe_word(word: str, as_code: Callable[[str], str]) -> str:
    if _HARMLESS.fullmatch(word):
        return word
    is_quoted = re.fullmatch("`[^`]+`", word)
    return as_code(word[1:-1] if is_quoted else word)
