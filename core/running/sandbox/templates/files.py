"""Read and copy files that may be anything: links, pipes, huge, or gone.

Whatever can take long calls a `Checkpoint` often, which raises if the work is no longer wanted.
"""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
import sys
from collections.abc import Callable, Container, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

Checkpoint = Callable[[], None]

_READ_BYTES = 2**20
_COPY_BYTES = 2**24


def never_cancelled() -> None:
    """Serve as the checkpoint of work that is always wanted."""


class Stamp(NamedTuple):
    """A stamp changes whenever its file does. A program can restore `modified`, not `touched`."""

    mode: int
    size: int
    inode: int
    modified: int
    touched: int


def stamp_of(status: os.stat_result) -> Stamp:
    return Stamp(
        status.st_mode, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    )


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def entries_of(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return list(entries)


class Listing(NamedTuple):
    """A listing holds a folder's contents, by paths that are relative to it."""

    stamps: dict[str, Stamp]  # Everything but a folder has a stamp.
    folders: set[str]
    unreadable: list[str]


def stamps_in(root: str, unlisted: Container[str], checkpoint: Checkpoint) -> dict[str, Stamp]:
    """Return the stamp of each file under `root`, outside the folders with an `unlisted` name."""
    return list_folder(root, lambda path: os.path.basename(path) in unlisted, checkpoint).stamps


def list_folder(root: str, skips: Callable[[str], bool], checkpoint: Checkpoint) -> Listing:
    """List all under `root`, but for the subfolders that it `skips`. No link is followed."""
    listing = Listing({}, set(), [])
    if os.path.islink(root) or not os.path.isdir(root):
        return listing
    pending = [""]
    while pending:
        prefix = pending.pop()
        checkpoint()
        try:
            for entry in entries_of(f"{root}/{prefix}"):
                path = prefix + entry.name
                if not entry.is_dir(follow_symlinks=False):
                    try:
                        listing.stamps[path] = stamp_of(entry.stat(follow_symlinks=False))
                    except FileNotFoundError:
                        continue
                elif not skips(path):
                    listing.folders.add(path)
                    pending.append(f"{path}/")
        except OSError:
            listing.unreadable.append(prefix)
    return listing


def _open_plain_file(path: str) -> tuple[int, os.stat_result]:
    """Open a file. Never follow a link or wait for a pipe, even if one has just taken its place."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a plain file", path)
    return descriptor, status


def read_start(path: str, most: int) -> bytes:
    descriptor, status = _open_plain_file(path)
    with open(descriptor, "rb") as file:
        return file.read(min(most, status.st_size))


def read_small_text(path: str) -> str:
    """Return the text of a script or of settings, or "" if the file is missing, binary or large."""
    try:
        data = read_start(path, _READ_BYTES)
    except OSError:
        return ""
    if b"\0" in data or len(data) == _READ_BYTES:
        return ""
    return os.fsdecode(data)


def chunks_of(path: str, checkpoint: Checkpoint) -> Iterator[bytes]:
    descriptor, _ = _open_plain_file(path)
    with open(descriptor, "rb") as file:
        while chunk := file.read(_READ_BYTES):
            checkpoint()
            yield chunk


def copy_file(source: str, destination: str, checkpoint: Checkpoint) -> None:
    """Copy a file with its mode and times, by copy-on-write if the file system can."""
    reader, status = _open_plain_file(source)
    try:
        if sys.platform == "darwin" and _clone_on_macos()(reader, destination):
            return
        writer = os.open(destination, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            _copy_contents(reader, writer, status.st_size, checkpoint)
            os.fchmod(writer, stat.S_IMODE(status.st_mode))
            os.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
        finally:
            os.close(writer)
    finally:
        os.close(reader)


def _copy_contents(reader: int, writer: int, size: int, checkpoint: Checkpoint) -> None:
    left = size
    while left > 0:
        checkpoint()
        try:
            # On Btrfs, XFS and ZFS this shares the blocks.
            copied = os.copy_file_range(reader, writer, min(left, _COPY_BYTES))
        except (OSError, AttributeError):
            copied = 0
        if not copied:
            copied = os.pwrite(writer, os.pread(reader, _READ_BYTES, size - left), size - left)
            if not copied:
                return  # The file has shrunk.
            for descriptor in (reader, writer):
                os.lseek(descriptor, copied, os.SEEK_CUR)
        left -= copied


@cache
def _clone_on_macos() -> Callable[[int, str], bool]:
    """Return a function that makes an APFS clone, and returns whether it could."""
    import ctypes

    clone = ctypes.CDLL(None).fclonefileat
    current_folder = -2  # This is the value of AT_FDCWD.
    return lambda reader, path: bool(clone(reader, current_folder, os.fsencode(path), 0) == 0)


def remove_folder(folder: Path) -> None:
    if folder.is_symlink():  # The agent put it in the folder's place.
        folder.unlink()
        return
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    # The agent left read-only folders, as Go's module cache does.
    with contextlib.suppress(OSError):
        folder.chmod(stat.S_IRWXU)
        for parent, names, _ in os.walk(folder):
            for name in names:
                subfolder = Path(parent, name)
                if not subfolder.is_symlink():
                    subfolder.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)
