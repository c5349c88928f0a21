"""Keep recordings in the user's library, and resolve the name that a user gives for one."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import platformdirs

from passgrid import recordings
from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import count, listing
from passgrid.core.records.events import FileDigests, MonitorSettings
from passgrid.core.records.revision import Revision

_FILE_NAME = lazy_regex(r"(?P<id>[0-9a-f]{8})-(?P<name>.*)")
_CREATED = lazy_regex(rb'"created": ?"([^"]*)"')
LATEST = "latest"
_STEPS = lazy_regex(r"[0-9]{0,9}")  # As in git, `~` alone is one step back.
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


def own(name: str | None = None) -> list[Path]:
    """Return the user's recordings, with the campaign that was started last coming first.

    With a name, only the files that may have it are opened.
    """
    return newest_first(folder().glob("*.jsonl*" if name is None else f"*-{slug(name)}.jsonl*"))


def newest_first(paths: Iterable[Path]) -> list[Path]:
    """Return those of the paths that are files, by the time at which their campaigns began."""
    started_at = {}
    for path in paths:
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
    if created:
        return time_of(created[1].decode(errors="replace")) or written, written
    found = heading(path)  # It is compressed or damaged.
    return (time_of(found.created) if found else 0) or written, written


def time_of(created: str) -> float:
    """Return a header's time in seconds since 1970, or 0 if it states none."""
    try:
        return datetime.fromisoformat(created).timestamp()
    except (ValueError, OverflowError):
        return 0.0


def bundled() -> dict[str, Path]:
    """Return the recordings that come with passgrid, by name."""
    shipped = Path(recordings.__file__).parent
    return {stem(path): path for path in sorted(shipped.glob("*.jsonl*"))}


def bundled_history() -> list[Path]:
    """Return the simulated campaigns that lead up to the demo, the oldest first."""
    return sorted((Path(recordings.__file__).parent / "history").glob("*.jsonl.gz"))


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
    """Find the file for a path, a bundled name, an id's start, or a name such as `latest`.

    A name may end in `~N`, for the Nth campaign before its latest, or in `@COMMIT`.
    """
    if is_a_path(source):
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


def is_a_path(word: str) -> bool:
    """Return whether a word names a file or a folder, and not a campaign.

    A campaign is named after the folder of its campaign file, so that bare name means the campaign.
    """
    if "/" not in word and os.path.isfile(os.path.join(word, "passgrid.toml")):
        return next(called(word, own(word)), None) is None
    return os.path.lexists(word)


def _find_own(source: str) -> Path | None:
    """Find a user's recording. An id wins over a name, and the latest of one name wins."""
    paths = own()
    if source.partition("~")[0] == LATEST and not paths:
        raise PassgridError("there are no recordings yet", "Make one with `passgrid demo`.")
    by_id = [
        path
        for path in paths
        if source and (parts := _FILE_NAME.fullmatch(stem(path))) and parts["id"].startswith(source)
    ]
    if len(by_id) > 1:
        ids = listing(path.name[:8] for path in by_id)
        raise PassgridError(f"'{source}' starts several ids: {ids}", "Give more of the id.")
    if found := next(chain(by_id, called(source, paths)), None):
        return found
    name, _, commit = source.partition("@")
    if commit and (namesakes := list(called(name, paths))):
        return _at_commit(name, namesakes, commit)
    name, _, steps = source.rpartition("~")
    if _STEPS.fullmatch(steps) and (namesakes := list(called(name, paths))):
        if int(steps or 1) >= len(namesakes):
            cause = f"'{source}' goes back too far, with {count(len(namesakes), 'recording')}"
            raise PassgridError(cause, "`passgrid list` shows them.")
        return namesakes[int(steps or 1)]
    return None


def called(name: str, paths: list[Path]) -> Iterator[Path]:
    """Yield those of the library's `paths` that have a name. `latest` is the name of them all."""
    for path in paths:
        parts = _FILE_NAME.fullmatch(stem(path))
        in_its_name = parts["name"] if parts else None
        # Many names share one slug, so only the header can tell them apart.
        if name in (LATEST, in_its_name) or (
            in_its_name == slug(name) and (found := heading(path)) and found.name == name
        ):
            yield path


def _at_commit(name: str, paths: list[Path], word: str) -> Path:
    """Return the latest campaign at a commit. One with uncommitted changes is the last resort."""
    from passgrid.core.input import git

    revisions = {path: found.revision for path in paths if (found := heading(path))}
    commit = git.commit_named(Path(), word) or word.lower()
    matches = [path for path, revision in revisions.items() if revision.is_at(commit)]
    commits = dict.fromkeys(revisions[path].commit or "" for path in matches)
    if len(commits) > 1:
        raise PassgridError(f"'{word}' starts several commits: {listing(commits)}", "Give more.")
    if not matches:
        known = dict.fromkeys(each.short_commit for each in revisions.values() if each.commit)
        remedy = f"It ran at {listing(known, 6)}." if known else "It never ran in a git checkout."
        raise PassgridError(f"no campaign of '{name}' ran at {word}", remedy)
    return min(matches, key=lambda path: revisions[path].dirty)


class Heading(msgspec.Struct):
    """These fields of a recording's header tell it from others, and are quick to read."""

    id: str
    name: str
    created: str
    simulated: bool = False
    label: str = ""
    regraded_from: str = ""
    fingerprint: dict[str, Any] = {}
    files: FileDigests | None = None
    watch: MonitorSettings | None = None

    @property
    def revision(self) -> Revision:
        return Revision.from_parts(self.fingerprint, self.files, self.label)


def heading(path: Path) -> Heading | None:
    """Read a recording's first line. Return None if it is no recording, or is damaged there."""
    from passgrid.core.input.files.decoding import unpacked
    from passgrid.core.input.files.recordings import is_recording

    if not is_recording(path):
        return None
    try:
        with unpacked(path) as file:
            return msgspec.json.decode(file.readline().removeprefix(BOM_UTF8), type=Heading)
    except (OSError, ValueError, PassgridError):
        return None


def kept_folder_of(recording: Path) -> Path:
    """Return the folder in which `--keep` puts the scratch folders of a recording's trials."""
    return recording.with_name(f"{stem(recording)}.kept")
