"""A Textual screen as a PNG, drawn cell by cell so that blocks and frames join as in a terminal."""

import io
from html import escape
from pathlib import Path

import resvg_py
from PIL import Image
from rich.cells import cell_len
from rich.terminal_theme import MONOKAI
from textual.app import App

WIDTH, HEIGHT, MARGIN = 9, 19, 8
_LOWER_BLOCKS = "▁▂▃▄▅▆▇█"
# Each as (left, top, width, height) in pixels of its cell.
_BARS = {
    "▔": (0, 0, WIDTH, 2),
    "▌": (0, 0, 4, HEIGHT),
    **{
        block: (0, HEIGHT - round(HEIGHT * n / 8), WIDTH, round(HEIGHT * n / 8))
        for n, block in enumerate(_LOWER_BLOCKS, 1)
    },
}
# Box-drawing characters by their arms, since fonts leave gaps between them. Capitals are heavy.
_ARMS = {
    "─": "lr",
    "│": "ud",
    "━": "LR",
    "┃": "UD",
    "╸": "L",
    "╺": "R",
    "╹": "U",
    "╻": "D",
    "┏": "RD",
    "┓": "LD",
    "┗": "UR",
    "┛": "UL",
    "┣": "UDR",
    "┫": "UDL",
    "┳": "LRD",
    "┻": "LRU",
}


def _shapes(glyph: str) -> list[tuple[int, int, int, int]]:
    if glyph in _BARS:
        return [_BARS[glyph]]
    shapes = []
    for arm in _ARMS.get(glyph, ""):
        thick = 3 if arm.isupper() else 1
        x, y = 4 - thick // 2, 9 - thick // 2
        reach = {
            "l": (0, y, x + thick, thick),
            "r": (x, y, WIDTH - x, thick),
            "u": (x, 0, thick, y + thick),
            "d": (x, y, thick, HEIGHT - y),
        }
        shapes.append(reach[arm.lower()])
    return shapes


def _rectangle(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{colour}"/>'


def save(app: App, path: Path) -> None:
    path.write_bytes(_png_of(as_svg(app)))


def save_animation(frames: list[str], seconds_each: float, path: Path) -> None:
    """A GIF of SVG frames. The last stays for a while."""
    pictures = [Image.open(io.BytesIO(_png_of(frame))).convert("RGB") for frame in frames]
    # With one palette for all, a frame need hold only what has changed.
    palette = pictures[len(pictures) // 2].quantize(96, Image.Quantize.MAXCOVERAGE)
    first, *rest = [each.quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures]
    milliseconds = [round(1000 * seconds_each)] * len(rest) + [3000]
    first.save(path, save_all=True, append_images=rest, duration=milliseconds, loop=0)


def _png_of(svg: str) -> bytes:
    return bytes(resvg_py.svg_to_bytes(svg_string=svg))


def as_svg(app: App) -> str:
    backs, fronts, margin_colour = [], [], "#000"
    with app._context():
        screen = app.screen._compositor.render_update(
            full=True, screen_stack=app._background_screens
        )
        rows = app.console.render_lines(screen, app.console.options.update_dimensions(*app.size))
    for row, segments in enumerate(rows):
        x, y = MARGIN, MARGIN + row * HEIGHT
        for text, style, _ in segments:
            if style is None:
                continue
            front = style.color.get_truecolor(MONOKAI).hex if style.color else "#ddd"
            back = style.bgcolor.get_truecolor(MONOKAI, False).hex if style.bgcolor else "#000"
            front, back = (back, front) if style.reverse else (front, back)
            margin_colour = back if row == 2 else margin_colour
            backs.append(_rectangle(x, y, cell_len(text) * WIDTH, HEIGHT, back))
            weight = "bold" if style.bold else "normal"
            for glyph in text:
                if shapes := _shapes(glyph):
                    fronts += [_rectangle(x + dx, y + dy, w, h, front) for dx, dy, w, h in shapes]
                elif glyph != " ":
                    place = f'x="{x}" y="{y + 14.5}" fill="{front}" font-weight="{weight}"'
                    fronts.append(f"<text {place}>{escape(glyph)}</text>")
                x += cell_len(glyph) * WIDTH
    width, height = app.size.width * WIDTH + 2 * MARGIN, app.size.height * HEIGHT + 2 * MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="DejaVu Sans Mono, Menlo, monospace" font-size="15">'
        f"{_rectangle(0, 0, width, height, margin_colour)}{''.join(backs + fronts)}</svg>"
    )
