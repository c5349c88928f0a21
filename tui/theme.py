"""Themes: colours and glyphs read from TOML, and the styles made of them."""

from __future__ import annotations

import contextlib
import os
import sys
import tomllib
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import platformdirs
from rich.cells import cell_len
from rich.color import ANSI_COLOR_NAMES, Color, blend_rgb
from rich.style import Style
from textual.theme import BUILTIN_THEMES
from textual.theme import Theme as TextualTheme

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.input.files import read_text

_BUNDLED = ("dark", "light", "colour-blind", "ascii")
_NAMED_COLOURS = {"default", *(name for name, number in ANSI_COLOR_NAMES.items() if number < 16)}


@dataclass(eq=False)
class Theme:
    name: str
    dark: bool
    ascii: bool
    colours: dict[str, str]
    glyphs: dict[str, str]
    _styles: dict[str, Style] = field(default_factory=dict)

    @property
    def tinted(self) -> bool:
        """Whether backgrounds can be mixed, which takes exact colours."""
        return all(colour.startswith("#") for colour in self.colours.values())

    def style(self, key: str) -> Style:
        """A key is like `bold fail on fail/20`: a colour, on 20% of one over the background.

        A later `on` is ignored, so that a row's background can be appended to every key in it.
        """
        if key not in self._styles:
            front, *backs = f" {key}".split(" on ")
            words = front.split()
            flags = {word for word in words if word in ("bold", "reverse", "underline", "italic")}
            colour = next((word for word in words if word not in flags), "text")
            self._styles[key] = Style.parse(" ".join(flags) or "none") + Style.from_color(
                self._colour(colour),
                self._colour(backs[0] if backs and self.tinted else "background"),
            )
        return self._styles[key]

    def for_textual(self) -> TextualTheme:
        """For the few stock widgets: the palette and the input line."""
        colours = self.colours
        if not self.tinted:
            stock = BUILTIN_THEMES["ansi-dark" if self.dark else "ansi-light"]
            return TextualTheme(**{**vars(stock), "name": f"passgrid-{self.name}"})
        return TextualTheme(
            f"passgrid-{self.name}",
            primary=colours["accent"],
            accent=colours["accent"],
            foreground=colours["text"],
            background=colours["background"],
            surface=colours["surface"],
            panel=colours["surface"],
            dark=self.dark,
        )

    def _colour(self, word: str) -> Color:
        name, _, strength = word.partition("/")
        colour = Color.parse(self.colours[name])
        if not strength or not self.tinted:
            return colour
        under = Color.parse(self.colours["background"]).get_truecolor()
        return Color.from_triplet(blend_rgb(under, colour.get_truecolor(), int(strength) / 100))


class Themes:
    """The bundled themes and the user's own, with the choice remembered."""

    def __init__(self) -> None:
        self._folder = platformdirs.user_config_path("passgrid")
        self.all: dict[str, Theme] = {}
        self.problems: list[str] = []
        shipped = Path(str(resources.files("passgrid.themes")))
        own = sorted((self._folder / "themes").glob("*.toml"))
        for path in [*(shipped / f"{name}.toml" for name in _BUNDLED), *own]:
            try:
                self.all[path.stem] = _read(path, self.all)
            except PassgridError as error:
                self.problems.append(str(error.at(path)))
        if "NO_COLOR" in os.environ:
            for theme in self.all.values():
                theme.colours = dict.fromkeys(theme.colours, "default")

    def chosen(self) -> Theme:
        name = os.environ.get("PASSGRID_THEME", "")
        with contextlib.suppress(OSError, ValueError):
            name = name or (self._folder / "theme").read_text(encoding="utf-8").strip()
        unicode = (getattr(sys.__stderr__, "encoding", None) or "utf").lower().startswith("utf")
        return self.all.get(name) or self.all["dark" if unicode else "ascii"]

    def remember(self, theme: Theme) -> None:
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / "theme").write_text(theme.name, encoding="utf-8")


def _read(path: Path, known: dict[str, Theme]) -> Theme:
    try:
        data = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise PassgridError(
            f"this theme is not valid TOML ({error})", "Mend or remove it."
        ) from None
    if "colors" in data:
        data["colours"] = data.pop("colors")
    if not known:
        return Theme(path.stem, **data)
    extends = str(data.pop("extends", "dark"))
    if extends not in known:
        raise PassgridError(f"there is no theme '{extends}' to extend", f"Use {', '.join(known)}.")
    base = known[extends]
    _check_keys(data, ("dark", "ascii", "colours", "glyphs"))
    colours = base.colours | _check_keys(data.get("colours", {}), base.colours)
    glyphs = base.glyphs | _check_keys(data.get("glyphs", {}), base.glyphs)
    for name, colour in colours.items():
        if not _is_colour(colour):
            raise PassgridError(f"{name} = '{colour}' is not a colour", 'Write "#rrggbb" or "red".')
    for name, glyph in glyphs.items():
        narrow = isinstance(glyph, str) and all(c.isprintable() and cell_len(c) == 1 for c in glyph)
        if not narrow or not glyph or (len(glyph) > 1 and name != "running"):
            raise PassgridError(f"the glyph for {name} is not one cell wide", "Use one character.")
    dark, ascii_only = bool(data.get("dark", base.dark)), bool(data.get("ascii", base.ascii))
    return Theme(path.stem, dark, ascii_only, colours, glyphs)


def _check_keys(table: Any, allowed: Any) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise PassgridError("colours and glyphs must be tables", "Write [colours] above them.")
    for key in table:
        if key not in allowed:
            raise PassgridError(
                f"a theme has no '{key}'", f"{suggest(key, allowed)}Use {', '.join(allowed)}."
            )
    return table


def _is_colour(value: object) -> bool:
    if not isinstance(value, str):
        return False
    is_hex = (
        len(value) == 7 and value[0] == "#" and set(value[1:].lower()) <= set("0123456789abcdef")
    )
    return is_hex or value in _NAMED_COLOURS
