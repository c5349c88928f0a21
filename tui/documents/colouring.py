"""Lines with marks: in the colours that an agent printed, or else by their language's syntax.

Every colour becomes one of the theme's, so no text can hide itself or clash with the background.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound
from rich.ansi import AnsiDecoder
from rich.color import Color, ColorSystem
from rich.style import Style

from passgrid.core.base.text import printable
from passgrid.tui.lines import Span
from passgrid.tui.paragraphs import Mark, Paragraph

_COLOUR_CODE = re.compile(r"(\x1b\[[0-9;]{0,64}m)")
# The theme's names for black, red, green, yellow, blue, magenta, cyan and white.
_THEME_COLOURS = ("muted", "fail", "pass", "flaky", "accent", "error", "running", "text")
# Lexers are slow, and some take quadratic time over a long line.
_MOST_LEXED_CHARACTERS = 40_000
_LONGEST_LEXED_LINE = 2_000
_HEREDOC = re.compile(r"^(.*<<-?\s*['\"]?(\w+)['\"]?.*\n)((?s:.*?))(?=^\2$|\Z)", re.MULTILINE)
_HEREDOC_LANGUAGE = re.compile(r">\s*\S+\.(\w+)\b|\b(python|node|ruby|perl|sql)")
_TOKEN_STYLES = {
    token.Comment: "italic muted",
    token.Comment.Preproc: "error",
    token.Keyword: "accent",
    token.Operator.Word: "accent",
    token.Name.Builtin: "running",
    token.Name.Class: "bold running",
    token.Name.Decorator: "error",
    token.Name.Function: "running",
    token.Name.Tag: "running",
    token.Name.Variable: "error",
    token.Number: "flaky",
    token.String: "pass",
    token.String.Backtick: "running",
    token.Generic.Deleted: "fail",
    token.Generic.Inserted: "pass",
    token.Generic.Emph: "italic",
    token.Generic.Strong: "bold",
    token.Generic.Heading: "bold accent",
    token.Generic.Subheading: "accent",
}


def coloured_lines(text: str, language: str) -> list[Paragraph]:
    """A paragraph for each line. Their texts are the same whatever the language."""
    if _COLOUR_CODE.search(text):
        return _lines_of(_printed_spans(text))
    text = printable(text)
    is_too_long = len(text) > _MOST_LEXED_CHARACTERS
    if not language or is_too_long or max(map(len, text.split("\n"))) > _LONGEST_LEXED_LINE:
        return [Paragraph(line) for line in text.split("\n")]
    if language == "bash":
        return _lines_of(_shell_spans(text))
    return _lines_of(_lexed_spans(text, language))


@cache
def load_common_lexers() -> None:
    """Each takes longer to load than a key may wait, so they load while the user reads."""

    def load() -> None:
        for language in ("markdown", "bash", "json", "diff", "python"):
            _lexer(language)

    threading.Thread(target=load, daemon=True).start()


def _printed_spans(text: str) -> Iterator[Span]:
    decoder = AnsiDecoder()
    for index, piece in enumerate(_COLOUR_CODE.split(text)):
        if index % 2:  # The split puts the codes at the odd places.
            decoder.decode_line(piece)
        elif piece:
            yield printable(piece), _style_key(decoder.style)


@lru_cache(maxsize=1024)
def _style_key(style: Style) -> str:
    words = [flag for flag in ("bold", "italic", "underline") if getattr(style, flag)]
    if style.color and not style.color.is_default:
        words.append(_theme_colour(style.color))
    elif style.dim:
        words.append("muted")
    if style.bgcolor and not style.bgcolor.is_default:
        words.append(f"on {_theme_colour(style.bgcolor)}/25")
    return " ".join(words)


def _theme_colour(colour: Color) -> str:
    number = colour.downgrade(ColorSystem.STANDARD).number or 0
    return _THEME_COLOURS[number % len(_THEME_COLOURS)]


def _shell_spans(text: str) -> Iterator[Span]:
    """Shell agents write their code in here-documents, which a shell's lexer takes for strings."""
    position = 0
    for heredoc in _HEREDOC.finditer(text):
        hint = _HEREDOC_LANGUAGE.search(heredoc[1])
        yield from _lexed_spans(text[position : heredoc.end(1)], "bash")
        yield from _lexed_spans(heredoc[3], (hint[1] or hint[2]) if hint else "")
        position = heredoc.end()
    yield from _lexed_spans(text[position:], "bash")


def _lexed_spans(text: str, language: str) -> list[Span]:
    lexer = _lexer(language)
    if lexer is None:
        return [(text, "")]
    spans = [(piece, _token_style(kind)) for kind, piece in lexer.get_tokens(text + "\n")]
    if "".join(piece for piece, _ in spans) != text + "\n":
        return [(text, "")]
    last_piece, last_style = spans.pop()
    return [*spans, (last_piece[:-1], last_style)]


@lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer | None:
    """A file's extension will do for most languages."""
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


@lru_cache(maxsize=256)
def _token_style(kind: token._TokenType) -> str:
    for ancestor in reversed(kind.split()):
        if ancestor in _TOKEN_STYLES:
            return _TOKEN_STYLES[ancestor]
    return ""


def _lines_of(spans: Iterable[Span]) -> list[Paragraph]:
    lines: list[list[Span]] = [[]]
    for text, style in spans:
        first, *later = text.split("\n")
        lines[-1].append((first, style))
        lines += [[(piece, style)] for piece in later]
    return [_paragraph_of(line) for line in lines]


def _paragraph_of(line: list[Span]) -> Paragraph:
    marks = []
    start = 0
    for text, style in line:
        if text and style:
            marks.append(Mark(start, start + len(text), style))
        start += len(text)
    return Paragraph("".join(text for text, _ in line), marks=marks)
