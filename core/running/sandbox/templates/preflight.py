"""Check every task's template before the start."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.events import Task
from passgrid.core.running.sandbox.templates import venvs
from passgrid.core.running.sandbox.templates.files import is_within
from passgrid.core.running.sandbox.templates.layout import IsolationWarning, TemplateLayout
from passgrid.core.running.sandbox.templates.paths import template_of
from passgrid.core.running.sandbox.templates.patterns import Glob


class TemplateCaveats:
    """This class collects what cannot be isolated, and the patterns that match nothing."""

    def __init__(self, settings: Settings) -> None:
        self._patterns = _patterns_by_option(settings)
        self._warnings: defaultdict[IsolationWarning, list[str]] = defaultdict(list)
        self._unmatched: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, name: str, layout: TemplateLayout) -> None:
        """Check one template. Its `name` is "." if all tasks share it."""
        _add_slower_warnings(layout)
        for warning, paths in layout.warnings.items():
            self._warnings[warning] += [
                path if name == "." else os.path.join(name, path) for path in sorted(paths)
            ]
        places = [*layout.links, *layout.files, *layout.folders]
        for option, pattern in self._patterns:
            if not any(map(Glob(pattern).matches, places)):
                self._unmatched[option, pattern].append(name)

    def in_words(self) -> list[str]:
        caveats = [
            warning.value.format(listing(dict.fromkeys(paths)))
            for warning, paths in self._warnings.items()
        ]
        for (option, pattern), names in self._unmatched.items():
            where = "the template"
            if names != ["."]:
                where += f" of {listing(names)}"
            caveats.append(
                f"{option} '{pattern}' matches nothing in {where}. Patterns are relative to the "
                "template, and written as in .gitignore."
            )
        return caveats


def templates_of(pattern: str, tasks: Sequence[Task]) -> list[str]:
    templates = {task.id: template_of(pattern, task) for task in tasks}
    lacking = [task_id for task_id, folder in templates.items() if not os.path.isdir(folder)]
    if lacking:
        remedy = "Give --template a folder."
        if templates[lacking[0]] != pattern:
            remedy = f"Make one for each task. These have none: {listing(lacking)}."
        raise PassgridError("the template is not a folder", remedy, file=templates[lacking[0]])
    return list(dict.fromkeys(templates.values()))


def _patterns_by_option(settings: Settings) -> list[tuple[str, str]]:
    restored = [] if settings.restore == ["none"] else settings.restore
    options = {"--protect": settings.protect, "--restore": restored, "--hide": settings.hide}
    return [(option, pattern) for option in options for pattern in options[option]]


def _add_slower_warnings(layout: TemplateLayout) -> None:
    """Add the warnings that change nothing in a copy, so that no trial need look for them."""
    for source in layout.files.values():
        if not os.access(source, os.R_OK):
            layout.warn(IsolationWarning.UNREADABLE, source)
    for place in layout.environments:
        for path in venvs.imported_paths(layout.folders.get(place, layout.template)):
            if layout.place_of(os.path.realpath(path)) is None:
                layout.warn(IsolationWarning.CODE_OUTSIDE, path)
    active = os.environ.get("VIRTUAL_ENV")
    if active and layout.place_of(os.path.realpath(active)) is None:
        for path in venvs.imported_paths(active):
            if is_within(os.path.realpath(path), layout.template):
                layout.warn(IsolationWarning.ORIGINAL_CODE, active)
