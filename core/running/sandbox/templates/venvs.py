"""Move Python's virtual environments, whose scripts and editable installs hold absolute paths."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Mapping

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.running.sandbox.templates.files import read_small_text
from passgrid.core.running.sandbox.templates.layout import TemplateLayout

MARKER = "pyvenv.cfg"
_IMPORT_HOOKS = ("*.pth", "*.egg-link", "__editable__*.py", "_editable_impl_*.py")
_OWN_PATH = lazy_regex(r"""VIRTUAL_ENV=["']?(/[^"'\n]*)""")
# This finds a line that is a path, or a quoted path in Python code.
_IMPORTED_PATH = lazy_regex(r"""^(/.+)$|["'](/[^"'\n]+)["']""", re.MULTILINE)
_PATH_VARIABLES = ("PATH", "PYTHONPATH", "VIRTUAL_ENV")


def imported_paths(environment: str) -> set[str]:
    """Return the folders and files that an environment's editable installs import from."""
    paths = set()
    for file in _import_hooks(environment):
        for line, quoted in _IMPORTED_PATH.findall(read_small_text(file)):
            if os.path.exists(line or quoted):
                paths.add(line or quoted)
    return paths


def moved_texts(layout: TemplateLayout, folder: str) -> dict[str, str]:
    """Return, by place, the new text of each file of an environment that names the template."""
    texts = {}
    for place in layout.environments:
        source = layout.folders.get(place, layout.template)
        moves = {layout.template: folder}
        for path in imported_paths(source):
            path_in_copy = _in_copy(path, layout, folder)
            if path_in_copy != path:
                moves[path] = path_in_copy
        # The environment may have been made somewhere else, and then copied into the template.
        for path in [source, *_OWN_PATH.findall(read_small_text(f"{source}/bin/activate"))]:
            moves[path] = os.path.normpath(f"{folder}/{place}")
        scripts = glob.glob(f"{glob.escape(source)}/bin/*")
        for file in [*scripts, *_import_hooks(source)]:
            text = read_small_text(file)
            moved_text = _with_paths_moved(text, moves)
            file_place = os.path.normpath(os.path.join(place, os.path.relpath(file, source)))
            if moved_text != text and file_place in layout.files:
                texts[file_place] = moved_text
    return texts


def moved_variables(
    variables: Mapping[str, str], layout: TemplateLayout, folder: str
) -> dict[str, str]:
    """Point the variables that lead into the template, as after `activate`, at the copy."""
    moved = {}
    for name in _PATH_VARIABLES:
        value = variables.get(name, "")
        paths = [_in_copy(path, layout, folder) for path in value.split(os.pathsep)]
        if os.pathsep.join(paths) != value:
            moved[name] = os.pathsep.join(paths)
    return moved


def _in_copy(path: str, layout: TemplateLayout, folder: str) -> str:
    place = layout.place_of(os.path.realpath(path)) if os.path.isabs(path) else None
    return path if place is None else os.path.normpath(f"{folder}/{place}")


def _import_hooks(environment: str) -> Iterator[str]:
    for name in _IMPORT_HOOKS:
        yield from glob.glob(f"{glob.escape(environment)}/lib/*/site-packages/{name}")


def _with_paths_moved(text: str, moves: Mapping[str, str]) -> str:
    longest_first = "|".join(re.escape(path) for path in sorted(moves, key=len, reverse=True))
    whole_path = rf"""(?<![\w./-])(?:{longest_first})(?![^/"'\s:)])"""
    return re.sub(whole_path, lambda path: moves[path[0]], text)
