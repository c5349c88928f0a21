"""A theme has colours and glyphs, which are read from TOML and made into styles."""

from __future__ import annotations

import contextlib
import os
import sys
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path
from typing import Any

import platformdirs
from rich.cells import cell_len
from rich.color import ANSI_COLOR_NAMES, Color, blend_rgb
from rich.console import Console
from rich.style import Style
from textual.theme import BUILTIN_THEMES
from textual.theme import Theme as TextualTheme

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.files.decoding import read_text

_BUNDLED = ("dark", "light", "colour-blind", "ascii")
_STYLE_FLAGS = ("bold", "reverse", "underline", "italic")
_NAMED_COLOURS = {"default"} | {name for name, number in ANSI_COLOR_NAMES.items() if number < 16}
# Where no background can be mixed, text on one of these takes its colour instead.
_TELLING_TINTS = ("pass/", "fail/", "flaky/")
_HEX_COLOUR = lazy_regex("#[0-9a-fA-F]{6}")


@dataclass(eq=False)
class Theme:
    name: str
    dark: bool
    ascii: bool
    colours: dict[str, str]
    glyphs: dict[str, str]
    basic_colours: dict[str, str]  # A terminal with only sixteen colours uses these.
    _styles: dict[str, Style] = field(default_factory=dict)

    @property
    def tinted(self) -> bool:
        """Return whether colours can be mixed with the background, which takes exact RGB values."""
        return all(colour.startswith("#") for colour in self.colours.values())

    def style(self, key: str) -> Style:
        """Return the style for a key such as `bold fail on fail/20`.

        That is bold text in the colour `fail`, on a mix of 20% `fail` and 80% background. Only the
        first `on` counts, so that a row's background can be appended to every key in the row.
        """
        if key not in self._styles:
            self._styles[key] = self._parse_style(key)
        return self._styles[key]

    def for_textual(self) -> TextualTheme:
        """Return the theme for the few stock widgets: the palette and the input line."""
        name = f"passgrid-{self.name}"
        if not self.tinted:
            stock_name = "ansi-dark" if self.dark else "ansi-light"
            return replace(BUILTIN_THEMES[stock_name], name=name)
        return TextualTheme(
            name,
            primary=self.colours["accent"],
            accent=self.colours["accent"],
            foreground=self.colours["text"],
            background=self.colours["background"],
            surface=self.colours["surface"],
            panel=self.colours["surface"],
            dark=self.dark,
        )

    def _parse_style(self, key: str) -> Style:
        front, *backgrounds = f" {key}".split(" on ")
        words = front.split()
        flags = [word for word in words if word in _STYLE_FLAGS]
        foreground = next((word for word in words if word not in _STYLE_FLAGS), "text")
        background = "background"
        if backgrounds and self.tinted:
            background = backgrounds[0]
        elif backgrounds and foreground == "text" and backgrounds[0].startswith(_TELLING_TINTS):
            foreground = backgrounds[0]
        colours = Style.from_color(self._colour(foreground), self._colour(background))
        return Style.parse(" ".join(flags) or "none") + colours

    def _colour(self, word: str) -> Color:
        """Return the colour for a word such as `fail` or `fail/20`."""
        name, _, percentage = word.partition("/")
        colour = Color.parse(self.colours[name])
        if not percentage or not self.tinted:
            return colour
        background = Color.parse(self.colours["background"])
        mixed = blend_rgb(background.get_truecolor(), colour.get_truecolor(), int(percentage) / 100)
        return Color.from_triplet(mixed)


class Themes:
    """The themes are the bundled ones and the user's own. The user's choice is remembered."""

    def __init__(self) -> None:
        self._folder = platformdirs.user_config_path("passgrid")
        self.all: dict[str, Theme] = {}
        self.problems: list[str] = []
        for name in _BUNDLED:
            file = resources.files("passgrid.themes") / f"{name}.toml"
            self.all[name] = _parse(name, file.read_text(encoding="utf-8"), self.all)
        for path in sorted((self._folder / "themes").glob("*.toml")):
            self._add_own(path)
        if not os.environ.get("NO_COLOR"):
            os.environ.pop("NO_COLOR", None)  # An empty one means nothing, but Textual obeys it.
        has_only_sixteen = Console(force_terminal=True).color_system == "standard"
        for theme in self.all.values():
            if "NO_COLOR" in os.environ:
                theme.colours = dict.fromkeys(theme.colours, "default")
            elif has_only_sixteen and theme.tinted:
                # The nearest of the sixteen to most mixed colours is one and the same grey.
                theme.colours = theme.basic_colours

    def chosen(self) -> Theme:
        """Return the theme that the user chose, or else the default for this terminal."""
        name = os.environ.get("PASSGRID_THEME") or self._remembered_name()
        if name in self.all:
            return self.all[name]
        encoding = getattr(sys.__stderr__, "encoding", None) or "utf-8"
        if encoding.lower().startswith("utf"):
            return self.all["dark"]
        return self.all["ascii"]

    def remember(self, theme: Theme) -> None:
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / "theme").write_text(theme.name, encoding="utf-8")

    def _remembered_name(self) -> str:
        try:
            return (self._folder / "theme").read_text(encoding="utf-8").strip()
        except (OSError, ValueError):
            return ""

    def _add_own(self, path: Path) -> None:
        try:
            self.all[path.stem] = _parse(path.stem, read_text(path), self.all)
        except PassgridError as error:
            self.problems.append(str(error.at(path)))


def _parse(name: str, text: str, known: dict[str, Theme]) -> Theme:
    """Make a theme of a file's text. The first has every key; the rest extend a `known` one."""
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise PassgridError(
            f"this theme is not valid TOML ({error})", "Mend or remove it."
        ) from None
    if "colors" in table:
        table["colours"] = table.pop("colors")
    if not known:
        return Theme(name, **table)
    extends = str(table.pop("extends", "dark"))
    if extends not in known:
        raise PassgridError(f"there is no theme '{extends}' to extend", f"Use {', '.join(known)}.")
    return _extend(known[extends], name, table)


def _extend(base: Theme, name: str, table: dict[str, Any]) -> Theme:
    _check_keys(table, ("dark", "ascii", "colours", "basic_colours", "glyphs"))
    colours = table.get("colours", {})
    basic_colours = table.get("basic_colours", {})
    glyphs = table.get("glyphs", {})
    _check_keys(basic_colours, base.colours)
    _check_keys(colours, base.colours)
    _check_keys(glyphs, base.glyphs)
    theme = Theme(
        name,
        dark=bool(table.get("dark", base.dark)),
        ascii=bool(table.get("ascii", base.ascii)),
        colours=base.colours | colours,
        glyphs=base.glyphs | glyphs,
        basic_colours=base.basic_colours | basic_colours,
    )
    for key, colour in [*theme.colours.items(), *theme.basic_colours.items()]:
        if not _is_colour(colour):
            raise PassgridError(f"{key} = '{colour}' is not a colour", 'Write "#rrggbb" or "red".')
    for key, glyph in theme.glyphs.items():
        if not _is_glyph(glyph, is_spinner=key == "running"):
            raise PassgridError(f"the glyph for {key} is not one cell wide", "Use one character.")
    return theme


def _check_keys(table: object, allowed: Collection[str]) -> None:
    if not isinstance(table, dict):
        raise PassgridError("colours and glyphs must be tables", "Write [colours] above them.")
    for key in table:
        if key not in allowed:
            raise PassgridError(
                f"a theme has no '{key}'", f"{suggest(key, allowed)}Use {', '.join(allowed)}."
            )


def _is_colour(value: object) -> bool:
    if not isinstance(value, str):
        return False
    return value in _NAMED_COLOURS or _HEX_COLOUR.fullmatch(value) is not None


def _is_glyph(value: object, is_spinner: bool) -> bool:
    """Return whether a value is one character, one cell wide. A spinner has one per frame."""
    if not isinstance(value, str) or not value:
        return False
    if len(value) > 1 and not is_spinner:
        return False
    return all(character.isprintable() and cell_len(character) == 1 for character in value)
