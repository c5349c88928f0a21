"""Where recordings are kept, and how a user's word for one is resolved."""

from __future__ import annotations

import os
import re
from datetime import datetime
from importlib import resources
from pathlib import Path

import platformdirs

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import listing

_FILE_NAME = re.compile(r"(?P<id>[0-9a-f]{8})-(?P<name>.*)")


def folder() -> Path:
    return platformdirs.user_data_path("passgrid") / "recordings"


def new_id() -> str:
    return os.urandom(4).hex()


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


def slug(text: str) -> str:
    """Text as part of a file's name."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text)[:40].strip("-") or "campaign"


def place_for(campaign_id: str, name: str) -> Path:
    return folder() / f"{campaign_id}-{slug(name)}.jsonl"


def remember(path: Path, campaign_id: str, name: str) -> None:
    """Link a recording kept elsewhere into the library, so that `list` and `latest` find it."""
    link = place_for(campaign_id, name)
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path.absolute())
    except OSError:
        pass  # The recording itself is safe, and its path still works.


def own() -> list[Path]:
    """The user's recordings, the most recently written first."""
    written = {}
    for path in folder().glob("*.jsonl*"):
        try:
            if path.is_file():
                written[path] = path.stat().st_mtime_ns
        except OSError:
            continue
    return sorted(written, key=written.__getitem__, reverse=True)


def bundled() -> dict[str, Path]:
    shipped = Path(str(resources.files("passgrid.recordings")))
    return {stem(path): path for path in sorted(shipped.glob("*.jsonl*"))}


def stem(path: Path) -> str:
    return path.name.removesuffix(".gz").removesuffix(".jsonl")


def short_name(path: Path, anywhere: bool = False) -> str:
    """The shortest word that `resolve` takes for this recording, here or in any folder."""
    if path.parent == folder() and (parts := _FILE_NAME.fullmatch(stem(path))):
        return parts["id"]
    if bundled().get(stem(path)) == path:
        return stem(path)
    if anywhere:
        return str(path.absolute())
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def resolve(source: str) -> Path:
    """A path, `latest`, a bundled name, a campaign's name or the start of its id."""
    if os.path.lexists(source):
        return Path(source)
    shipped, recordings = bundled(), own()
    if source in shipped:
        return shipped[source]
    if source == "latest":
        if not recordings:
            raise PassgridError("there are no recordings yet", "Make one with `passgrid demo`.")
        return _target(recordings[0])
    named = [(path, _FILE_NAME.fullmatch(stem(path))) for path in recordings]
    by_id = [path for path, parts in named if source and parts and parts["id"].startswith(source)]
    if len(by_id) > 1:
        ids = listing(path.name[:8] for path in by_id)
        raise PassgridError(f"'{source}' starts several ids: {ids}", "Give more of the id.")
    found = by_id or [path for path, parts in named if parts and parts["name"] == source]
    if found:
        return _target(found[0])
    raise PassgridError(
        f"there is no file or recording '{source}'",
        f"{suggest(source, [*shipped, 'latest'])}`passgrid list` shows the recordings.",
    )


def _target(path: Path) -> Path:
    return path.resolve() if path.is_symlink() else path
