"""Keep recordings in the user's library, and resolve the name that a user gives for one."""

from __future__ import annotations

import os
import re
from datetime import datetime
from pathlib import Path

import platformdirs

from passgrid import recordings
from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import listing

_FILE_NAME = lazy_regex(r"(?P<id>[0-9a-f]{8})-(?P<name>.*)")
_CREATED = lazy_regex(rb'"created": ?"([^"]*)"')
_HEADER_BYTES = 1024  # The time comes before the tasks, which may be many.


def folder() -> Path:
    return platformdirs.user_data_path("passgrid") / "recordings"


def new_id() -> str:
    return os.urandom(4).hex()


def now() -> str:
    """Return the local time, as recordings state it."""
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


def slug(text: str) -> str:
    """Return the text in a form that is safe in a file's name."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text)[:40].strip("-") or "campaign"


def place_for(campaign_id: str, name: str) -> Path:
    return folder() / f"{campaign_id}-{slug(name)}.jsonl"


def remember(path: Path, campaign_id: str, name: str) -> None:
    """Link a recording kept elsewhere into the library, so that `list` and `latest` find it."""
    link = place_for(campaign_id, name)
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        if link.is_symlink():
            link.unlink()
        link.symlink_to(path.absolute())
    except OSError:
        pass  # The recording itself is safe, and its path still works.


def own() -> list[Path]:
    """Return the user's recordings, with the campaign that was started last coming first."""
    started_at = {}
    for path in folder().glob("*.jsonl*"):
        try:
            if path.is_file():
                started_at[path] = _start_of(path)
        except OSError:
            continue
    return sorted(started_at, key=lambda path: started_at[path], reverse=True)


def _start_of(path: Path) -> tuple[float, float]:
    """Return when a recording was created and, to break a tie, when it was last written."""
    with path.open("rb") as file:
        created = _CREATED.search(file.read(_HEADER_BYTES))
        written = os.fstat(file.fileno()).st_mtime
    try:
        return datetime.fromisoformat(created[1].decode() if created else "").timestamp(), written
    except ValueError:  # It is compressed or damaged.
        return written, written


def bundled() -> dict[str, Path]:
    """Return the recordings that come with passgrid, by name."""
    shipped = Path(recordings.__file__).parent
    return {stem(path): path for path in sorted(shipped.glob("*.jsonl*"))}


def stem(path: Path) -> str:
    return path.name.removesuffix(".gz").removesuffix(".jsonl")


def short_name(path: Path, anywhere: bool = False) -> str:
    """Return the shortest name that `resolve` takes for a recording.

    With `anywhere`, the name works from any folder and not only from the present one.
    """
    parts = _FILE_NAME.fullmatch(stem(path))
    if parts and path.parent == folder():
        return parts["id"]
    if bundled().get(stem(path)) == path:
        return stem(path)
    if anywhere:
        return str(path.absolute())
    if path.is_relative_to(Path.cwd()):
        return str(path.relative_to(Path.cwd()))
    return str(path)


def resolve(source: str) -> Path:
    """Find the file for a path, `latest`, a bundled name, a campaign's name or its id's start."""
    if os.path.lexists(source):
        return Path(source)
    shipped = bundled()
    if source in shipped:
        return shipped[source]
    path = _find_own(source)
    if path is None:
        raise PassgridError(
            f"there is no file or recording '{source}'",
            f"{suggest(source, [*shipped, 'latest'])}`passgrid list` shows the recordings.",
        )
    return path.resolve() if path.is_symlink() else path


def _find_own(source: str) -> Path | None:
    """Find a user's recording. An id wins over a name, and the latest of one name wins."""
    paths = own()
    if source == "latest":
        if not paths:
            raise PassgridError("there are no recordings yet", "Make one with `passgrid demo`.")
        return paths[0]
    by_id = []
    by_name = []
    for path in paths:
        parts = _FILE_NAME.fullmatch(stem(path))
        if parts is None:
            continue
        if source and parts["id"].startswith(source):
            by_id.append(path)
        if parts["name"] == source:
            by_name.append(path)
    if len(by_id) > 1:
        ids = listing(path.name[:8] for path in by_id)
        raise PassgridError(f"'{source}' starts several ids: {ids}", "Give more of the id.")
    return next(iter(by_id or by_name), None)


def kept_folder_of(recording: Path) -> Path:
    """Return the folder in which `--keep` puts the scratch folders of a recording's trials."""
    return recording.with_name(f"{stem(recording)}.kept")
