"""Nothing in a copy leads back to the user's files, or else a caveat names it."""

import errno
import os
import sys
from pathlib import Path

import pytest

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.settings import campaign
from passgrid.core.records.events import Task
from passgrid.core.running.sandbox.preparation import Preparation
from passgrid.core.running.sandbox.templates import files, survey
from passgrid.core.running.sandbox.templates.paths import template_of

from support import ROOT, write

NEW_REPOSITORY = "new() { git init -q -b main $1; echo one > $1/file; git -C $1 add .; git -C $1 commit -qm one; }; cd user; "
ADD_SUBMODULE = "new lib; new repo; cd repo; git -c protocol.file.allow=always submodule add -q ../lib sub; git commit -qm sub; "


def caveats(template="project", tasks=("1",), **flags):
    settings = campaign.load(None, {"template": template, "sandbox": "none", **flags})
    preparation = Preparation.of(settings, [Task(name) for name in tasks])
    preparation.close()
    return preparation.caveats


def contents_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("make", "template", "inside"),
    [
        ("new repo; git -C repo worktree add -q ../tree", "tree", "."),
        ("new repo; git -C repo worktree add -q ../outer/tree", "outer", "tree"),
        ("new repo; git -C repo worktree add -q trees/tree", "repo", "trees/tree"),
        ("new repo; git clone -q --bare repo bare; git -C bare worktree add -q ../tree", "tree", "."),
        ("new repo; git -C repo config core.worktree $PWD/repo", "repo", "."),
        ("new repo; mv repo/.git store; ln -s $PWD/store repo/.git", "repo", "."),
        ("new repo; git clone -q -s repo clone; echo ../../../repo/.git/objects > clone/.git/objects/info/alternates", "clone", "."),
        (ADD_SUBMODULE, "repo", "sub"),
        (ADD_SUBMODULE, "repo/sub", "."),
        (ADD_SUBMODULE + "git worktree add -q ../tree; git -C ../tree -c protocol.file.allow=always submodule update -q --init", "tree", "sub"),
    ],
)  # fmt: skip
def test_git_works_in_the_copy_and_changes_nothing_else(sh, copy, make, template, inside):
    sh(f"mkdir user; {NEW_REPOSITORY}{make}")
    before = contents_of("user")
    copy(f"user/{template}")
    work = f"cd scratch/copy/{inside}; git status -s; echo two > file; git commit -qam two; git log --format=%s; git rev-parse --show-toplevel"
    assert sh(work).splitlines() == ["two", "one", str(Path("scratch/copy", inside).resolve())]
    assert "/user/" not in sh("cd scratch/copy; test ! -e .git || git worktree list")
    assert contents_of("user") == before


def test_a_copy_does_not_know_the_users_other_worktrees(sh, copy):
    sh(f"mkdir user; {NEW_REPOSITORY}new repo; git -C repo worktree add -q ../tree")
    copy("user/repo")
    assert len(sh("git -C scratch/copy worktree list").splitlines()) == 1


@pytest.mark.parametrize(
    "target",
    ["data", "$PWD/project/data", "../project/data", "$PWD/alias/data", "$PWD/common", "../common", "here/../common", "$PWD/chain"],
)  # fmt: skip
def test_no_write_through_a_link_reaches_the_original(sh, copy, target):
    write("project/data/state", "clean")
    write("common/state", "clean")
    sh("ln -s project alias; ln -s . project/here; mkdir chain; ln -s ../common/state chain/state")
    sh(f"ln -s {target} project/link")
    copy()
    assert sh("cd scratch/copy; cat link/state; echo dirty > link/state") == "clean"
    assert sh("cat project/data/state common/state") == "cleanclean"


def test_git_does_not_lead_a_link_back_to_the_original(sh, copy):
    sh(f"mkdir user; {NEW_REPOSITORY}new repo; cd repo; ln -s $PWD/file link; git add .; git commit -qm link")  # fmt: skip
    copy("user/repo")
    assert sh("cd scratch/copy; git status -s; git stash -q; git reset -q --hard; readlink link") == "file\n"  # fmt: skip


def test_what_is_not_isolated_is_named(sh, copy, monkeypatch):
    monkeypatch.setattr(survey, "MOST_LINKED_FILES", 1)
    sh(
        "mkdir -p project/env/conda-meta large; touch large/a large/b small; cd project; mkfifo pipe"
    )
    sh("cd project; ln -s $PWD/../large shared; ln -s .. up; ln -s ../small own; ln -s loop loop")
    sh("cd project; ln -s /dev/null nothing; echo 'gitdir: gone' > .git")
    named = {text.partition(": ")[2].split(". ")[0].rstrip("."): text for text in caveats()}
    assert named.keys() == {"pipe", "env", "shared", "up", "own", ".git"}
    assert "All trials share it" in named["shared"]
    assert "will not find it" in named["up"]
    assert "its own copy" in named["own"]
    copy()
    assert not os.path.lexists("scratch/copy/pipe")


def test_an_unreadable_file_is_named_and_left_out(copy, monkeypatch):
    locked = str(write("project/locked", "x").resolve())
    write("project/open", "x")
    real_open = os.open

    def refusing(path, *arguments, **options):  # Root could read it whatever its mode.
        if path == locked:
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(os, "open", refusing)
    monkeypatch.setattr(os, "access", lambda path, mode: path != locked)
    assert caveats() == ["Parts of the template cannot be read, so no trial gets them: locked."]
    assert list(copy()) == ["open"]


def test_a_virtual_environment_uses_the_copy(sh, copy):
    sh(f"'{sys.executable}' -m venv --without-pip elsewhere; mkdir project; mv elsewhere project/.venv")  # fmt: skip
    write("project/src/mine.py", "")
    packages = next(Path("project/.venv").glob("lib/*/site-packages"))
    write(packages / "mine.pth", f"{Path('project/src').absolute()}\n")
    script = f"#!{Path('elsewhere/bin/python').absolute()}\nimport mine, sys\nprint(sys.prefix, mine.__file__)"
    write("project/.venv/bin/tool", script).chmod(0o755)
    assert caveats() == []
    copy()
    folder = Path("scratch/copy").absolute()
    assert sh(". scratch/copy/.venv/bin/activate; tool") == f"{folder}/.venv {folder}/src/mine.py\n"


def test_editable_installs_that_miss_the_copy_are_named(monkeypatch):
    write("project/.venv/pyvenv.cfg", "")
    write("project/.venv/lib/python3/site-packages/a.pth", f"{ROOT}\n")
    write("active/lib/python3/site-packages/__editable___a.py", f"MAPPING = {{'a': '{Path('project').absolute()}'}}")  # fmt: skip
    monkeypatch.setenv("VIRTUAL_ENV", str(Path("active").absolute()))
    outside, original = caveats()
    assert "imports code from outside" in outside
    assert "imports code from the template itself" in original


def test_earlier_trials_work_is_left_out(copy):
    write("project/old.jsonl", '{"type":"campaign","format":1,"settings":{"template":"x"}}\n')
    write("project/no-template.jsonl", '{"type":"campaign","format":1,"settings":{}}\n')
    for name in ("old.kept/1/work", "run.log", "run.log.kept/1/work", "mine.kept/file"):
        write(f"project/{name}", "")
    assert sorted(copy(recording="project/run.log")) == ["mine.kept/file"]


@pytest.mark.parametrize("has_fast_copy", [True, False])
def test_contents_modes_and_times_are_copied(sh, copy, monkeypatch, has_fast_copy):
    if not has_fast_copy:
        monkeypatch.delattr(os, "copy_file_range", raising=False)
    data = os.urandom(2**21 + 5)
    sh("mkdir -p project/folder")
    Path("project/folder/file").write_bytes(data)
    sh("cd project; chmod 751 folder/file; touch -t 200101010000 folder/file; chmod 750 folder")
    copy()
    assert Path("scratch/copy/folder/file").read_bytes() == data
    for name in ("folder", "folder/file"):
        original, copied = os.stat(f"project/{name}"), os.stat(f"scratch/copy/{name}")
        assert (copied.st_mode, copied.st_mtime_ns) == (original.st_mode, original.st_mtime_ns)


def test_a_copy_stops_in_the_middle_of_a_file(copy, monkeypatch):
    monkeypatch.setattr(files, "_COPY_BYTES", 10)
    monkeypatch.setattr(files, "_READ_BYTES", 10)
    write("project/file", "x" * 1000)
    copied = Path("scratch/copy/file")

    def checkpoint():
        if copied.exists() and copied.stat().st_size:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        copy(checkpoint=checkpoint)


@pytest.mark.parametrize("value", ["..", "../other", "/etc", "a/../..", ".", "", " ", "a\0"])
def test_a_tasks_text_cannot_lead_out_of_the_folder(value):
    with pytest.raises(PassgridError, match="the task 'a'"):
        template_of("/repos/{repo}", Task("a", fields={"repo": value}))


def test_each_task_has_its_template():
    write("{id}/repos/org/a/run.sh", "")
    folder = Path("{id}/repos").absolute()
    assert template_of(f"{folder}/{{id}}", Task("org/a")) == f"{folder}/org/a"
    assert template_of(str(folder), Task("a")) == str(folder)
    with pytest.raises(PassgridError, match=r"cannot use \{seed\}"):
        template_of("/repos/{seed}", Task("a"))


def test_every_tasks_template_is_checked():
    write("repos/a/tests/test_a.py", "")
    write("repos/b/file", "")
    (caveat,) = caveats("repos/{id}", "ab", protect="tests/**")
    assert caveat.startswith("--protect 'tests/**' matches nothing in the template of b.")
    with pytest.raises(PassgridError, match="These have none: c, d"):
        caveats("repos/{id}", "abcd")
