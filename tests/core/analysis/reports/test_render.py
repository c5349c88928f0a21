"""Text stays text in every format, wherever it stands and whether or not it is marked."""

import re
from html.parser import HTMLParser

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from passgrid.core.analysis.reports.document import (
    Column,
    Command,
    Document,
    Item,
    Items,
    Outcomes,
    Outside,
    Paragraph,
    Section,
    Table,
    Verbatim,
)
from passgrid.core.analysis.reports.render_html import as_html
from passgrid.core.analysis.reports.render_markdown import as_markdown
from passgrid.core.analysis.reports.render_text import as_text

PIECES = [
    *"`|*_~\\[]()<>#$&!-+=:. \n",
    *("``", "```", "---", "1.", "2)", "word", "**a**", "[a](b)", "&amp;", "<b>", "</details>"),
    *("@team", "#12", "GH-12", "www.a.example", "http://a.example", "a@a.example", ":smile:"),
    *("\x1b[2J", "\x1b]0;title\x07", "\x9b", "\u202e", "\r", "\x00"),
]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
markings = pytest.mark.parametrize("mark", [str, Outside, Command])


def everywhere(text, mark):
    """Return a document that has the text in each place that can hold any."""
    span = mark(f"{text} end")
    table = Table([Column(span), Column(span)], [[span, [span, span]]])
    item = Item(span, f"{text} end", [span])
    blocks = [
        Paragraph([Outside("`"), span]),
        Paragraph(span),
        Items([item, Item(span)]),
        Items([Item(span, details=[span])], is_numbered=True),
        Section(span, [table], is_folded=True),
        Section(span, [Verbatim(f"{text} end")]),
        Table(table.columns, table.rows, as_cards=True),
    ]
    return Document(span, span, blocks)


class Page(HTMLParser):
    """The elements of a page, and its text, without those that only set text as code."""

    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.prose = ""
        self._is_in_code = False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self._is_in_code = tag == "code"
        if not self._is_in_code:
            self.tags.append((tag, attributes))

    def handle_endtag(self, tag):
        self._is_in_code = False

    def handle_data(self, data):
        self.prose += " " if self._is_in_code else data


def markdown_page(document):
    return Page(MarkdownIt().enable(["table", "strikethrough"]).render(as_markdown(document)))


@markings
@settings(max_examples=40)
@given(texts)
def test_no_control_code_is_written(mark, text):
    for render in (as_text, as_markdown, as_html):
        assert render(everywhere(text, mark)).replace("\n", "").isprintable()


@markings
@settings(max_examples=40)
@given(texts)
@example("1.")
@example("` <b> `` | @team")
def test_markdown_gets_no_element_mention_or_link(mark, text):
    page = markdown_page(everywhere(text, mark))
    assert page.tags == markdown_page(everywhere("word", mark)).tags
    assert not re.search(r"[@#]|://|www\.|GH-\d|:smile:", page.prose)


@markings
@settings(max_examples=40)
@given(texts)
def test_html_gets_no_element(mark, text):
    harmless = Page(as_html(everywhere("word", mark)))
    assert Page(as_html(everywhere(text, mark))).tags == harmless.tags


def test_each_format_shows_as_much_of_a_long_table_as_suits_it():
    rows = [[f"row{number}"] for number in range(50)]
    document = Document("Title", "", [Table([Column("Name")], rows, total=60)])
    for render, shown in ((as_text, 8), (as_markdown, 40), (as_html, 50)):
        written = render(document)
        assert len(re.findall(r"row\d", written)) == shown and f"and {60 - shown} more" in written


def test_a_terminal_cuts_outside_text_wraps_its_own_and_keeps_a_command_whole():
    command = "passgrid replay '" + "two  spaces " * 5 + "'"
    blocks = [
        Table([Column(), Column()], [["a", Outside("said " * 20)]], needs_titles=False),
        Table([Column(), Column()], [["b", "one two three four five six"]], needs_titles=False),
        Table([Column()], [[Outcomes("PF" * 20)]], needs_titles=False),
        Items([Item(Command(command), "Open")]),
    ]
    assert as_text(Document("Title", "", blocks), width=24).split("\n\n") == [
        "Title",
        "  a  said said said sai…",
        "  b  one two three four\n     five six",
        "  PFPFPFPFPFPFPFPFPFPFP…",
        f"Open: {command}",
    ]


def test_empty_parts_are_left_out():
    blocks = [Paragraph(""), Items([]), Section("Nothing", [Table([Column("Name")], [])])]
    for render in (as_text, as_markdown, as_html):
        assert render(Document("Title", "", blocks)) == render(Document("Title", "", []))
