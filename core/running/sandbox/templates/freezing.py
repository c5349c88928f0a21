"""Read a template once, at the start, so that the user's later edits reach no trial."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tarfile
from pathlib import Path
from typing import NamedTuple

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing
from passgrid.core.input.git import DIGEST_LENGTH, digest_of, digest_of_all
from passgrid.core.input.sandbox_spec import FrozenTemplate
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.sandbox.templates import patterns, repositories, venvs
from passgrid.core.running.sandbox.templates.copying import make_copy
from passgrid.core.running.sandbox.templates.files import never_cancelled, remove_folder
from passgrid.core.running.sandbox.templates.layout import TemplateLayout
from passgrid.core.running.sandbox.templates.patterns import Glob

# These folders change when the user only looks.
_UNMEASURED = patterns.VERSION_CONTROL | patterns.CACHES
_NEW_HISTORY = "Trials get a git history of one commit, since the real one may hold {}."


class Frozen(NamedTuple):
    template: FrozenTemplate
    digests: dict[str, str]  # The keys are paths in the template.
    caveats: list[str]


def archive_of(template: FrozenTemplate) -> str:
    """Return the path of the hidden files' archive, which is compressed to elude a search."""
    return f"{template.folder}.tar.gz"


def freeze(layout: TemplateLayout, place: Path, settings: Settings) -> Frozen:
    """Copy a template into `place`, which is made now. The layout loses its hidden files."""
    folder = place / "template"
    folder.mkdir(parents=True)
    digests = _digests(layout, settings)
    env = {**os.environ, **settings.agent.env}
    variables = venvs.moved_variables(env, layout, str(folder))
    digest = digest_of_all(digests)
    frozen = FrozenTemplate(str(folder), digest, _hidden_places(layout, settings), variables)
    if frozen.hidden:
        _take_out(layout, frozen, [Glob(pattern) for pattern in settings.hide])
    make_copy(layout, str(folder), never_cancelled)
    caveats = []
    if frozen.hidden and _has_rewritten_history(layout, frozen, always=bool(settings.hide)):
        caveats.append(_NEW_HISTORY.format("what is hidden" if settings.hide else "the answers"))
    return Frozen(frozen, digests, caveats)


def _digests(layout: TemplateLayout, settings: Settings) -> dict[str, str]:
    # `resume` compares these two files by what they say, and allows some changes.
    own = {os.path.realpath(path) for path in (settings.tasks, settings.campaign_file) if path}
    digests = {}
    for place, source in layout.files.items():
        if source not in own and _UNMEASURED.isdisjoint(place.split("/")):
            with contextlib.suppress(OSError), open(source, "rb") as file:
                digests[place] = hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
    return digests | {place: digest_of(os.fsencode(to)) for place, to in layout.links.items()}


def _hidden_places(layout: TemplateLayout, settings: Settings) -> list[str]:
    globs = [Glob(pattern) for pattern in settings.hide]
    answers = set(settings.sandbox_spec.answers)
    return [
        place
        for place in (*layout.files, *layout.links)
        if layout.files.get(place) in answers or any(glob.matches(place) for glob in globs)
    ]


def _take_out(layout: TemplateLayout, frozen: FrozenTemplate, globs: list[Glob]) -> None:
    """Move the hidden files from the layout to the archive."""
    with tarfile.open(archive_of(frozen), "w:gz", compresslevel=1, dereference=True) as archive:
        for place in frozen.hidden:
            if place in layout.files:
                archive.add(layout.files.pop(place), place)
            else:
                link = tarfile.TarInfo(place)
                link.type, link.linkname = tarfile.SYMTYPE, layout.links.pop(place)
                archive.addfile(link)
    hidden = set(frozen.hidden)
    for place in list(layout.files):
        if patterns.source_of_bytecode(place) in hidden:
            del layout.files[place]
    still_used = {str(up) for place in (*layout.files, *layout.links) for up in Path(place).parents}
    emptied = {place for place in layout.folders if any(glob.matches(place) for glob in globs)}
    for place in list(layout.folders):
        if place not in still_used and not emptied.isdisjoint(
            [place, *map(str, Path(place).parents)]
        ):
            del layout.folders[place]


def _has_rewritten_history(layout: TemplateLayout, frozen: FrozenTemplate, always: bool) -> bool:
    """Replace a git history that held hidden files, or any if `always`, and say if it did."""
    dot_gits = [place for place in (*layout.folders, *layout.texts) if Path(place).name == ".git"]
    folders = [os.path.dirname(place) for place in dot_gits]
    holding = [
        folder
        for folder in folders
        if any(not folder or place.startswith(f"{folder}/") for place in frozen.hidden)
    ]
    if not always:
        holding = [folder for folder in holding if _ever_had(frozen, folder)]
    if not holding:
        return False
    if folders != holding[:1] or not os.path.isdir(f"{frozen.folder}/{dot_gits[0]}"):
        raise PassgridError(
            f"{listing(frozen.hidden, 3)} cannot be hidden from the histories of several "
            "repositories, as with submodules",
            "Keep that outside the template, and have --check copy it in.",
            file=layout.template,
        )
    repository = os.path.join(frozen.folder, holding[0])
    branch = repositories.branch_of(repository)
    remove_folder(Path(repository, ".git"))
    repositories.start_afresh(repository, branch)
    return True


def _ever_had(frozen: FrozenTemplate, repository: str) -> bool:
    paths = [os.path.relpath(place, repository or ".") for place in frozen.hidden]
    return repositories.ever_had(os.path.join(frozen.folder, repository), paths)
