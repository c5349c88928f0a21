"""Write a document as one HTML page. It has no script, and its policy forbids every request."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources

from passgrid.core.analysis.reports.document import (
    GLYPHS,
    Block,
    Command,
    Document,
    Item,
    Items,
    Link,
    Outcomes,
    Outside,
    Paragraph,
    Plot,
    Section,
    Span,
    Table,
    Text,
    TrendPlot,
    Verbatim,
    plain,
    shown,
    spans,
)
from passgrid.core.analysis.reports.render_plot import as_svg, trend_svg
from passgrid.core.base.text import printable

_PAGE_START = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{name} · passgrid</title>
<style>
{style}</style>
<h1>{title}</h1>
<p class="muted">{subtitle}</p>
{body}
"""
_CLASS_BY_LETTER = {"P": "pass", "F": "fail", "E": "error"} | dict.fromkeys("123456789", "warning")


def as_html(document: Document, appendix: Iterable[str] = ()) -> str:
    """Return the whole page. `appendix` has pieces of finished HTML, which are not escaped."""
    start = _PAGE_START.format(
        name=_escaped(plain(document.title)),
        style=resources.files(__package__).joinpath("page.css").read_text("utf-8"),
        title=_inline(document.title),
        subtitle=_inline(document.subtitle),
        body=fragment(document.blocks),
    )
    return "".join([start, *appendix, "</html>"])  # An appendix may be large, so join only once.


def fragment(blocks: Iterable[Block]) -> str:
    """Return the HTML of some blocks, for use inside a page."""
    return "\n".join(filter(None, map(_block, blocks)))


def _block(block: Block) -> str:
    match block:
        case Paragraph():
            return f"<p>{_inline(block.text)}</p>" if block.text else ""
        case Items():
            tag = "ol" if block.is_numbered else "ul"
            return _element(tag, [_item(item) for item in block.items])
        case Table(as_cards=True):
            return _element("div", [_card(row) for row in block.rows], "cards")
        case Table():
            return _table(block)
        case Verbatim():
            # A browser drops the first line break after the tag, so the text's own is kept.
            return f"<pre>\n{_escaped(printable(block.text))}</pre>"
        case Plot():
            return as_svg(block)
        case TrendPlot():
            return trend_svg(block)
        case Section():
            return _section(block)


def _element(tag: str, children: Sequence[str], css_class: str = "") -> str:
    """Return the element with a child on each line, or nothing if it has no children."""
    if not children:
        return ""
    return "\n".join([f"<{tag}{_class(css_class)}>", *children, f"</{tag}>"])


def _class(name: str) -> str:
    return f' class="{escape(name)}"' if name else ""


def _section(section: Section) -> str:
    body = fragment(section.blocks)
    if not body or not section.title:
        return body
    if section.is_folded:
        return _element("details", [f"<summary>{_inline(section.title)}</summary>", body])
    return _element("section", [f"<h2>{_inline(section.title)}</h2>", body])


def _item(item: Item) -> str:
    label = f"<b>{_inline(item.label)}:</b> " if item.label else ""
    details = "".join(f'<p class="muted">{_inline(detail)}</p>' for detail in item.details)
    css_class = f"note {item.tone}" if item.tone else ""
    return f"<li{_class(css_class)}>{label}{_inline(item.text)}{details}</li>"


def _card(row: Sequence[Text]) -> str:
    label, value, *rest = [_inline(cell) for cell in row if cell]
    small_print = "<br>".join(rest)
    return f'<div><span class="muted">{label}</span><b>{value}</b>{small_print}</div>'


def _table(table: Table) -> str:
    rows, remark = table.first_rows(len(table.rows))
    if not rows:
        return ""
    classes = [_class("number" if column.is_numeric else "") for column in table.columns]

    def line(tag: str, row: Sequence[Text]) -> str:
        pairs = zip(classes, row, strict=True)
        cells = "".join(f"<{tag}{css}>{_inline(cell)}</{tag}>" for css, cell in pairs)
        return f"<tr>{cells}</tr>"

    titles = line("th", [column.title for column in table.columns])
    parts = [_element("table", [titles, *(line("td", row) for row in rows)])]
    if remark:
        parts.append(f'<p class="muted">{remark}</p>')
    return _element("div", parts, "table")


def _inline(text: Text) -> str:
    return "".join(map(_span, spans(text)))


def _span(span: Span) -> str:
    text = _escaped(shown(span))
    match span:
        case Outcomes():
            return "".join(map(_glyph, shown(span)))
        case Outside():
            return f"<bdi>{text}</bdi>"  # Right-to-left text must not reorder what is around it.
        case Command():
            return f"<code>{text}</code>"
        case Link():
            return f'<a href="#{escape(span.anchor)}">{text}</a>'
        case str():
            return text


def _glyph(letter: str) -> str:
    css_class = _CLASS_BY_LETTER.get(letter, "muted")
    return f'<span class="{css_class}">{_escaped(letter.translate(GLYPHS))}</span>'


def _escaped(text: str) -> str:
    return escape(text, quote=False)
