"""A fingerprint tells which files differ between two runs, and nothing that did not."""

import os
import subprocess
from pathlib import Path

import msgspec
import pytest

from passgrid.core.input import git, provenance
from passgrid.core.input.settings import campaign
from passgrid.core.records.events import Fingerprint
from passgrid.core.running.engine.plan import prepare

from support import report_of, write

RECORDING = '{"type":"campaign","format":1}\n'
COMMIT = "git add -A; git -c user.name=t -c user.email=t@example.com commit -qm next"


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True, capture_output=True)


def take(*scripts, folder="."):
    """The first script is the agent's."""
    paths = [Path(script) for script in scripts]
    taken = provenance.take(Path(folder), paths, paths[:1])
    return msgspec.json.decode(msgspec.json.encode(taken), type=Fingerprint)


def changes(before, after, folder="."):
    lines = provenance.changes(before, after, Path(folder))
    return [line for line in lines if not line.startswith("git commit")]


@pytest.fixture
def repository():
    for name in ("prompt.txt", "sub/a b.txt", "agent.sh"):
        write(name, "committed")
    sh(f"git init -q; {COMMIT}")


@pytest.fixture
def large_repository(repository, monkeypatch):
    for module in (git, provenance):
        monkeypatch.setattr(module, "MOST_FILES", 2)


def test_an_edit_is_named_once_in_a_tree_that_was_dirty_and_no_contents_are_kept(repository):
    write("prompt.txt", "first wording")
    before = take("agent.sh", folder="sub")
    assert "wording" not in str(before) and before == take("agent.sh", folder="sub")
    write("prompt.txt", "other wording")
    write("agent.sh", "edited")
    os.remove("sub/a b.txt")
    assert changes(before, take("agent.sh", folder="sub")) == [
        "file agent.sh: changed",
        "file prompt.txt: changed",
        "file sub/a b.txt: removed",
    ]


def test_commits_are_compared_without_git_and_committing_changes_no_file(repository):
    first = take()
    write("prompt.txt", "edited")
    os.symlink("prompt.txt", "link")
    write(os.fsdecode(b"caf\xe9"), "")
    sh("git add -A")
    dirty = take()
    sh(COMMIT)
    second = take()
    sh("rm -rf .git")
    assert changes(dirty, second) == []
    assert changes(first, second) == [
        "file caf\\xe9: added",
        "file link: added",
        "file prompt.txt: changed",
    ]


def test_a_script_does_not_change_by_being_committed(repository):
    write("new.sh", "untracked")
    before = take("new.sh")
    sh(COMMIT)
    assert changes(before, take("new.sh")) == []


@pytest.mark.parametrize("kind", ["repository", "large_repository"])
def test_recordings_and_kept_folders_are_no_change(kind, request):
    request.getfixturevalue(kind)
    before = take()
    write("run.log", RECORDING)
    write("run.kept/t1-1/out.txt", "kept")
    sh(COMMIT)
    committed = take()
    write("run.log", RECORDING + "{}")
    write("run.kept/t1-1/out.txt", "again")
    assert changes(before, take()) == changes(committed, take()) == []


def test_a_large_repository_asks_git_here_or_says_that_it_cannot_tell(large_repository):
    first = take()
    write("prompt.txt", "edited")
    assert changes(first, take(), "/") == ["file prompt.txt: changed"]
    sh(COMMIT)
    second = take()
    assert changes(first, second) == ["file prompt.txt: changed"]
    (doubt,) = changes(first, second, "/")
    assert "not compared" in doubt
    sh('for name in prompt.txt agent.sh sub/*; do echo more >> "$name"; done')
    (doubt,) = changes(second, take())
    assert "too many to name" in doubt and changes(take(), take()) == []


def test_a_file_past_the_limit_is_not_read(repository, monkeypatch):
    monkeypatch.setattr(git, "_MOST_BYTES", 3)
    write("prompt.txt", "long")
    before = take()
    write("prompt.txt", "longer")
    (change,) = changes(before, take())
    assert change.startswith("file prompt.txt: may have changed")


def test_an_edit_inside_a_submodule_is_noticed(repository):
    write("lib/code.txt", "committed")
    sh(f"cd lib; git init -q; {COMMIT}; cd ..; {COMMIT}")
    write("lib/code.txt", "first")
    before = take()
    write("lib/code.txt", "second")
    assert changes(before, take()) == ["file lib: changed"]


def test_a_commit_from_a_recording_is_never_an_option(repository):
    assert git.files_in_commit(Path(), "--help") is None


@pytest.mark.parametrize(
    ("settings", "script"),
    [
        ("check = 'test -n x&&sh \"my checks/a.sh\">log.sh'", "my checks/a.sh"),
        ("check = ['sh', '-ec', 'cd sub; sh check']", "sub/check"),
        ("check = 'python -m sub.marking'", "sub/marking.py"),
        ("check = 'pytest test_it.py::test_a'", "test_it.py"),
        ("check = 'sh $PWD/checks/{id}.sh'", "checks/t1.sh"),
        ("check = './check'", "check"),
        ("check = 'sh c.sh'\ntemplate = 'box'\nin_scratch = true", "box/c.sh"),
        ("setup = 'sh up.sh'", "up.sh"),
        ("teardown = ['sh', 'down.sh']", "down.sh"),
        ("[[checks]]\ncheck = 'sh one.sh'\n[[checks]]\ngrader = 'exact'", "one.sh"),
        ("[[checks]]\ngrader = 'marking:grade'", "marking.py"),
        ("grader = 'marking:grade'", "limits.py"),
    ],
)
def test_the_scripts_of_graders_and_hooks_are_found(settings, script):
    write("tasks.csv", "id,input,expected\nt1,a,b\n")
    write("log.sh", "")
    write(script, "").chmod(0o755)
    write("limits.py", "MOST = 1")
    write("marking.py", "from limits import MOST\ndef grade(answer): return True")
    file = write("c.toml", f"tasks = 'tasks.csv'\nagent.command = ['cat']\n{settings}")
    plan = prepare(campaign.load(file, {}))
    before = plan.profile.fingerprint(plan.settings.folder)
    write(script, "# edited")
    write("log.sh", "what a check wrote")
    assert changes(before, plan.profile.fingerprint(plan.settings.folder)) == [
        f"file {script}: changed"
    ]


def test_a_checkout_that_git_refuses_is_named(monkeypatch):
    subprocess.run(["git", "init", "-q"], check=True)
    assert "safe.directory" not in str(report_of("run", "-n", 1, "--", "true")["warnings"])
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert "safe.directory" in str(report_of("run", "-n", 1, "--", "true")["warnings"])
