"""This module shows texts and data with real lines, highlighted, and folded when long."""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import msgspec
from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound
from rich.ansi import AnsiDecoder
from rich.color import Color, ColorSystem
from rich.style import Style

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import count, head_and_tail, one_line, printable, was_cut
from passgrid.tui.lines import Span
from passgrid.tui.paragraphs import MOST_SHOWN_CHARACTERS, Fold, MarkedText, PagerParagraph, styled

_HEAD_LINES = 7
_TAIL_LINES = 5
_MOST_UNFOLDED_LINES = 16
_LONGEST_SHORT_LINE = 600
_LONG_LINES_TAIL = 150
_MOST_COLOURED_WHOLE = 6_000
_MOST_INLINE_CHARACTERS = 70
_DEEPEST_OUTLINE = 20
_MOST_RED_LINES = 3
_RED = lazy_regex(r"\x1b\[(\d+;)?[39]1[;m]")
_DIFF = lazy_regex(r"^(@@ -\d+|diff --git |\*\*\* Begin Patch)", re.MULTILINE)
_JSON_ESCAPES = lazy_regex(r'(?:\\[nrt"\\/]|\\u[0-9a-fA-F]{4})+')
# Without its quotes, such a text would pass for a value of another type, or for another text.
_NEEDS_QUOTES = lazy_regex(r"|-?\d[\d.eE+-]*|true|false|null|\s.*|.*\s")
_AS_WRITTEN = msgspec.json.Decoder(float_hook=msgspec.Raw)  # This keeps 1.10 from becoming 1.1.
_LANGUAGE_OF_KEY = {"command": "bash", "cmd": "bash", "code": "python", "sql": "sql"}
_COLOUR_CODE = lazy_regex(r"(\x1b\[[0-9;]{0,64}m)")
# These are the theme's names for black, red, green, yellow, blue, magenta, cyan and white. Every
# colour becomes one of them, so no text can hide itself or clash with the background.
_THEME_COLOURS = ("muted", "fail", "pass", "flaky", "accent", "error", "running", "text")
# Lexers are slow, and some take quadratic time over a long line.
_MOST_LEXED_CHARACTERS = 40_000
_LONGEST_LEXED_LINE = 2_000
_HEREDOC = lazy_regex(r"^(.*<<-?\s*['\"]?(\w+)['\"]?.*\n)((?s:.*?))(?=^\2$|\Z)", re.MULTILINE)
_HEREDOC_LANGUAGE = lazy_regex(r">\s*\S+\.(\w+)\b|\b(python|node|ruby|perl|sql)")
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


class Passage(NamedTuple):
    text: str
    language: str = ""
    style: str = ""
    label: str = ""  # This names the argument or the field that holds the text.


def is_diff(text: str) -> bool:
    return _DIFF.search(text, 0, 2_000) is not None


def passages_of(value: Any, language: str = "", style: str = "") -> list[Passage]:
    """Split a text or data into passages. `language` is the default for their texts."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        value = _data_in(value)
    if isinstance(value, str):
        return [Passage(value, "diff" if is_diff(value) else language, style)]
    if _has_lines(value, 0):
        return list(outline(value, language, style))
    return [Passage(_as_json(value), "json", style)]


def outline(
    value: Any, language: str = "", style: str = "", path: str = "", depth: int = 0
) -> Iterator[Passage]:
    """Yield a passage for each field, so that a text inside the data gets its own lines."""
    if isinstance(value, str) and not _needs_quotes(value):
        own_language = _LANGUAGE_OF_KEY.get(path, language if "\n" in value else "")
        yield Passage(value, "diff" if is_diff(value) else own_language, style, path)
    elif isinstance(value, dict) and (depth == 0 or _has_lines(value, depth)):
        for key, item in value.items():
            yield from outline(item, language, style, f"{path}.{key}".lstrip("."), depth + 1)
    elif isinstance(value, list) and _has_lines(value, depth):
        for index, item in enumerate(value):
            yield from outline(item, language, style, f"{path}[{index}]", depth + 1)
    else:
        yield Passage(_as_json(value), "json", style, path)


def _needs_quotes(text: str) -> bool:
    is_short = len(text) <= _MOST_INLINE_CHARACTERS and not _has_lines(text, 0)
    return is_short and _NEEDS_QUOTES.fullmatch(text) is not None


def _data_in(text: str) -> Any:
    try:
        return _AS_WRITTEN.decode(text)
    except (ValueError, RecursionError):
        if not was_cut(text):
            return text
    # With its middle cut out it is JSON no more, but its strings should still get their lines.
    return _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)


def _has_lines(value: Any, depth: int) -> bool:
    if isinstance(value, str):
        return "\n" in value or "\x1b" in value
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list) or depth > _DEEPEST_OUTLINE:
        return False
    return any(_has_lines(item, depth + 1) for item in value)


def _as_json(value: Any) -> str:
    try:
        inline = msgspec.json.format(msgspec.json.encode(value).decode(), indent=0)
        if len(inline) <= _MOST_INLINE_CHARACTERS:
            return inline
        return msgspec.json.format(inline, indent=2)
    except RecursionError:
        return "[nested too deeply]"


def lines_of(
    passages: Sequence[Passage], fold: Fold, coloured: bool, indent: int
) -> list[PagerParagraph]:
    lines = []
    for passage in passages:
        own = _passage_lines(passage, fold, coloured)
        own_indent = indent
        label = one_line(passage.label, 80)
        if label and len(own) == 1:
            own = [_with_label(label, own[0])]
        elif label:
            lines.append(PagerParagraph(f"{label}:", "muted", [(" " * indent, "")]))
            own_indent += 2
        gutter = [(" " * own_indent, "")]
        for line in own:
            line.gutter = gutter
            line.style = line.style or passage.style
        lines += own
    return lines


def _passage_lines(passage: Passage, fold: Fold, coloured: bool) -> list[PagerParagraph]:
    text = head_and_tail(passage.text, MOST_SHOWN_CHARACTERS).replace("\r\n", "\n")
    text = text.replace("\r", "\n").strip("\n")
    language = passage.language if coloured else ""
    if fold is Fold.FULL:
        return coloured_lines(text, language)
    texts = text.split("\n")
    if len(texts) <= _MOST_UNFOLDED_LINES:
        return [_clipped(line) for line in coloured_lines(text, language)]
    if len(text) <= _MOST_COLOURED_WHOLE:  # The middle may hold what decides the tail's colours.
        lines = coloured_lines(text, language)
    else:
        lines = coloured_lines("\n".join(texts[:_HEAD_LINES] + texts[-_TAIL_LINES:]), language)
    middle = _shortened_middle(texts[_HEAD_LINES:-_TAIL_LINES])
    return [_clipped(line) for line in (*lines[:_HEAD_LINES], *middle, *lines[-_TAIL_LINES:])]


def _shortened_middle(texts: list[str]) -> list[PagerParagraph]:
    """Replace the lines with a count. The first few in red stay, as does the mark of a cut."""
    red = [index for index, text in enumerate(texts) if _RED.search(text)][:_MOST_RED_LINES]
    cuts = [index for index, text in enumerate(texts) if was_cut(f"\n{text}\n")][:1]
    lines = []
    start = 0
    for index in sorted({*red, *cuts, len(texts)}):
        if index > start:
            lines.append(gap(count(index - start, "more line")))
        if index < len(texts):
            lines += coloured_lines(texts[index], "")
        start = index + 1
    return lines


def gap(what: str) -> PagerParagraph:
    return PagerParagraph(f"… {what}", "italic muted", hides_more=True)


def _clipped(line: PagerParagraph) -> PagerParagraph:
    if len(line.text) > _LONGEST_SHORT_LINE:
        head = _LONGEST_SHORT_LINE - _LONG_LINES_TAIL
        left_out = f" … {count(len(line.text) - _LONGEST_SHORT_LINE, 'more character')} … "
        line.text = line.text[:head] + left_out + line.text[-_LONG_LINES_TAIL:]
        marks = [mark._replace(end=min(mark.end, head)) for mark in line.marks if mark.start < head]
        line.marks = [*marks, MarkedText(head, head + len(left_out), "italic muted")]
        line.hides_more = True
    return line


def _with_label(label: str, line: PagerParagraph) -> PagerParagraph:
    shift = len(label) + 2
    marks = [MarkedText(start + shift, end + shift, style) for start, end, style in line.marks]
    line.text = f"{label}: {line.text}"
    line.marks = [MarkedText(0, shift, "muted"), *marks]
    return line


def gist_of(passages: Sequence[Passage], has_failed: bool = False) -> str:
    """Sum up the longest passage in a line. A failure gives its first red line, or its last."""
    if not passages:
        return ""
    text, language, _, _ = max(passages, key=lambda passage: len(passage.text))
    if language == "diff":
        return diff_size(text)
    if has_failed and language != "json":
        lines = text.rstrip().split("\n")
        text = next(filter(_RED.search, lines), lines[-1])
    return one_line(text)


def diff_size(diff: str) -> str:
    added = len(re.findall(r"^\+(?!\+\+ )", diff, re.MULTILINE))
    removed = len(re.findall(r"^-(?!-- )", diff, re.MULTILINE))
    return f"+{added:,} -{removed:,}"


def coloured_lines(text: str, language: str) -> list[PagerParagraph]:
    """Return a paragraph for each line, in the agent's own colours or else by syntax."""
    if _COLOUR_CODE.search(text):
        return _lines_of(_printed_spans(text))
    text = printable(text)
    is_too_long = len(text) > _MOST_LEXED_CHARACTERS
    if not language or is_too_long or max(map(len, text.split("\n"))) > _LONGEST_LEXED_LINE:
        return [PagerParagraph(line) for line in text.split("\n")]
    if language == "bash":
        return _lines_of(_shell_spans(text))
    return _lines_of(_lexed_spans(text, language))


@cache
def load_common_lexers() -> None:
    """Load the usual lexers in the background, since each takes longer than a key may wait."""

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
    """Lex a script. Agents put code in here-documents, which a shell lexer takes for strings."""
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
    """Return the lexer for a language's name or, in most cases, its file extension."""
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


def _lines_of(spans: Iterable[Span]) -> list[PagerParagraph]:
    lines: list[list[Span]] = [[]]
    for text, style in spans:
        first, *later = text.split("\n")
        lines[-1].append((first, style))
        lines += [[(piece, style)] for piece in later]
    return [styled(line) for line in lines]
