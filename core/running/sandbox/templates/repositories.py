"""Cut the ties between a copied git repository and the user's own.

In a worktree or a submodule, `.git` is a file that names the real git folder. That folder names
the working tree in turn, in its `gitdir` file or as `core.worktree`.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.git import git
from passgrid.core.running.sandbox.templates.files import is_within, read_small_text
from passgrid.core.running.sandbox.templates.layout import (
    IsolationWarning,
    TemplateLayout,
    way_from,
)

# A worktree takes these parts from the main repository. See gitrepository-layout(5).
SHARED_PARTS = ("config", "hooks", "info", "lfs", "objects", "packed-refs", "refs", "shallow")
# These files make a git folder a worktree's.
WORKTREE_TIES = ("commondir", "gitdir", "locked")

# These point git at a repository, as in a hook. `git rev-parse --local-env-vars` lists them.
VARIABLES = frozenset(
    f"GIT_{name}"
    for name in (
        *("DIR", "WORK_TREE", "IMPLICIT_WORK_TREE", "COMMON_DIR", "INDEX_FILE", "PREFIX"),
        *("OBJECT_DIRECTORY", "ALTERNATE_OBJECT_DIRECTORIES", "QUARANTINE_PATH", "NAMESPACE"),
        *("GRAFT_FILE", "SHALLOW_FILE", "REPLACE_REF_BASE", "NO_REPLACE_OBJECTS"),
        *("CONFIG", "CONFIG_GLOBAL", "CONFIG_PARAMETERS", "INTERNAL_SUPER_PREFIX"),
    )
)

_git = partial(git, in_a_copy=True, seconds=10)
_WORKTREE_SETTING = lazy_regex(r"^[ \t]*worktree[ \t]*=[ \t]*(.*)\n?", re.I | re.M)
_BARE_SETTING = lazy_regex(r"^[ \t]*bare[ \t]*=.*\n?", re.I | re.M)
_LOCAL_REMOTE = lazy_regex(r"^[ \t]*(?:push)?url[ \t]*=[ \t]*\"?((?:[/.~]|file:)[^\"\n]*)", re.M)


def path_in(file: str, prefix: str = "") -> str | None:
    """Return the real path that one of git's one-line files names."""
    text = read_small_text(file).rstrip("\r\n")
    if not text or not text.startswith(prefix):
        return None
    return os.path.realpath(os.path.join(os.path.dirname(file), text.removeprefix(prefix)))


def git_folder_named_by(dot_git: str) -> str | None:
    """Return where a `.git` that is a file or a link leads."""
    if os.path.isdir(dot_git):
        return os.path.realpath(dot_git)
    return path_in(os.path.realpath(dot_git), "gitdir: ")


def is_foreign_worktree(source: str, template: str) -> bool:
    """Return whether this is a repository's entry for a worktree outside the template.

    With it, `git worktree remove` in a trial would delete the user's folder.
    """
    if os.path.basename(os.path.dirname(source)) != "worktrees":
        return False
    dot_git = path_in(f"{source}/gitdir")
    if dot_git is None or is_within(dot_git, template):
        return False
    return os.path.exists(f"{source}/commondir")


def untie(layout: TemplateLayout, place: str) -> None:
    """Change the files of the git folder at `place` that name something outside the copy."""
    for name in ("config", "config.worktree"):
        if f"{place}/{name}" in layout.files:
            _untie_config(layout, f"{place}/{name}")
    alternates = f"{place}/objects/info/alternates"
    if alternates in layout.files:
        # Git only reads these, so they may stay outside. A relative one would lead nowhere.
        source = layout.files[alternates]
        objects = os.path.dirname(os.path.dirname(source))
        lines = read_small_text(source).splitlines()
        layout.texts[alternates] = "".join(f"{os.path.join(objects, line)}\n" for line in lines)


def pin_redirected_links(layout: TemplateLayout, folder: str) -> None:
    """Have git overlook the redirected links, or `git stash` would lead them to the originals."""
    links_by_repository = defaultdict(set)
    for link in layout.redirected:
        repository = os.path.dirname(link)
        while repository and not os.path.exists(f"{folder}/{repository}/.git"):
            repository = os.path.dirname(repository)
        if os.path.exists(f"{folder}/{repository}/.git"):
            links_by_repository[f"{folder}/{repository}"].add(way_from(repository, link))
    for repository, links in links_by_repository.items():
        # Where git is missing or fails, it fails for the agent too.
        tracked = (_git(repository, "ls-files", "-z") or "").split("\0")
        if paths := "".join(f"{link}\0" for link in links.intersection(tracked)):
            _git(repository, "update-index", "--skip-worktree", "-z", "--stdin", stdin=paths)


def branch_of(repository: str) -> str:
    head = read_small_text(f"{repository}/.git/HEAD").strip()
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else "main"


def ever_had(repository: str, paths: list[str]) -> bool:
    """Return whether one of the paths is staged or in any commit, or True if git cannot say."""
    return any(
        _git(repository, "--literal-pathspecs", *question, "--", *paths) != ""
        for question in (["ls-files"], ["log", "--all", "--format=%h", "-1"])
    )


def stores_with(path: str) -> list[str]:
    """Return the object store of each repository around the path that has held it."""
    real = Path(path).resolve()
    stores = []
    for folder in (real, *real.parents):
        git_folder = git_folder_named_by(f"{folder}/.git")
        if git_folder and ever_had(str(folder), [os.path.relpath(real, folder)]):
            stores.append(f"{path_in(f'{git_folder}/commondir') or git_folder}/objects")
    return stores


def start_afresh(repository: str, branch: str) -> None:
    """Make a repository whose one commit holds the files as they are."""
    settings = ["user.name=passgrid", "user.email=", "commit.gpgsign=false", "core.hooksPath=none"]
    options = [word for setting in settings for word in ("-c", setting)]
    for command in (
        ["--work-tree=.", "init", "--quiet", "--template=", "-b", branch],
        ["add", "--all"],
        [*options, "commit", "--quiet", "--allow-empty", "-m", "Start"],
    ):
        if _git(repository, *command, seconds=None) is None:
            raise PassgridError(
                "git cannot make a history without the hidden files",
                "Check that git is installed, or keep those files outside the template.",
            )


def _untie_config(layout: TemplateLayout, place: str) -> None:
    source = layout.files[place]
    original = read_small_text(source)
    text = original
    setting = _WORKTREE_SETTING.search(text)
    if setting and not _stays_inside(layout, place, setting[1]):
        # Git then takes the folder that holds the `.git`.
        text = _WORKTREE_SETTING.sub("", text)
    has_moved = source != f"{layout.template}/{place}"
    if has_moved and os.path.basename(os.path.dirname(place)) == ".git":
        text = _BARE_SETTING.sub("", text)  # A bare repository may have worktrees.
    if text != original:
        layout.texts[place] = text
    for url in _LOCAL_REMOTE.findall(text):
        layout.warnings[IsolationWarning.LOCAL_REMOTE].append(url)


def _stays_inside(layout: TemplateLayout, config: str, path: str) -> bool:
    if not path.startswith("../") or layout.files[config] != f"{layout.template}/{config}":
        return False
    return os.path.normpath(os.path.join(os.path.dirname(config), path)).split("/")[0] != ".."
