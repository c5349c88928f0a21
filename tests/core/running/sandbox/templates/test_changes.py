"""The diff of what an agent changed, and the files that it must not change."""

import os
import random
from pathlib import Path

import pytest

from passgrid.core.input.secrets import Secrets
from passgrid.core.running.sandbox.templates.diffs import (
    MOST_DIFF_CHARACTERS,
    Changes,
    Version,
    patch,
)
from passgrid.core.running.sandbox.templates.patterns import Glob
from passgrid.core.running.sandbox.templates.protection import Protection

from support import write

COPY = "scratch/copy"


def go_on():
    pass


@pytest.fixture
def diff_of(sh, copy):
    def run(script, set_up="", mask=str):
        changes = Changes(COPY, copy(), go_on)
        if set_up:
            sh(f"cd {COPY}; {set_up}")
            changes.accept_set_up("scratch/aside")
        sh(f"cd {COPY}; {script}")
        return changes.diff(mask)

    return run


def tree_of(folder):
    tree = {}
    for path in Path(folder).rglob("*"):
        if path.is_symlink():
            tree[path.relative_to(folder)] = os.readlink(path)
        elif path.is_file():
            tree[path.relative_to(folder)] = (path.read_bytes(), path.stat().st_mode & 0o100)
    return tree


def test_the_diff_holds_the_agents_change_and_not_the_set_ups(diff_of):
    write("project/a", "one\n")
    write("project/touched", "same\n")
    diff = diff_of("echo three >> a; touch touched made", set_up="echo two >> a; echo x > made")
    assert diff == "--- a/a\n+++ b/a\n@@ -1,2 +1,3 @@\n one\n two\n+three\n"


def test_git_apply_makes_the_same_changes(sh, diff_of):
    for name in ["edit", "gone", "mode", "both", "to link", "to folder", 'q"é\n\t', "folder/file", "z z", "emptied"]:  # fmt: skip
        write(f"project/{name}", "one\r\ntwo\f\nno end")
    sh("cd project; ln -s edit link; ln -s edit unlinked; touch empty")
    diff = diff_of(r"""
        for file in edit both q* 'z z'; do echo more >> "$file"; done
        rm -r gone 'to link' 'to folder' folder link unlinked empty; : > emptied
        chmod +x mode both; ln -s edit 'to link'; ln -s mode link; mkdir 'to folder'
        for file in 'to folder/new' folder unlinked ' ü '; do echo new > "$file"; done
        touch 'new empty' zz; printf '\0' > binary
    """)
    assert diff.endswith("\n\nBinary files /dev/null and b/binary differ\n")
    Path("change.diff").write_bytes(diff.encode())
    sh(f"rm {COPY}/binary; cd project; git apply ../change.diff")
    assert tree_of("project") == tree_of(COPY)


def test_random_edits_apply(sh):
    chance = random.Random(1)
    patches = ""
    for number in range(100):
        old, new = ("".join(chance.choices(["a\n", "b\n", "\n", "c"], k=chance.randrange(60))) for _ in "12")  # fmt: skip
        for folder, text in (("old", old), ("new", new)):
            write(f"{folder}/{number}", "").write_text(text)
        patches += patch(str(number), Version("100644", old), Version("100644", new))
    Path("change.diff").write_text(patches)
    sh("cd old; git apply ../change.diff")
    assert tree_of("old") == tree_of("new")


def test_noise_is_left_out_and_cannot_be_used_to_hide_a_change(diff_of):
    write("project/src/a", "one\n")
    noise = "mkdir .git src/__pycache__ env; touch .git/x src/__pycache__/a.pyc env/pyvenv.cfg"
    diff = diff_of(f"{noise}; touch src/CACHEDIR.TAG; echo two > src/a")
    assert "+two" in diff
    assert not any(name in diff for name in (".git", "pycache", "env"))


def test_no_link_is_followed_and_no_pipe_is_read(diff_of):
    outside = write("outside/file", "private\n").absolute()
    write("project/folder/file", "public\n")
    diff = diff_of(
        f"rm -r folder; ln -s {outside.parent} folder; ln -s {outside} link; mkfifo pipe"
    )
    assert "private" not in diff
    assert "-public" in diff
    assert "Special files /dev/null and b/pipe differ" in diff


def test_a_link_in_place_of_the_whole_folder_is_not_followed(diff_of):
    write("outside/file", "private\n")
    write("project/file", "public\n")
    assert "private" not in diff_of("cd ..; rm -r copy; ln -s ../outside copy")


def test_a_secret_of_several_lines_is_masked(diff_of):
    write("project/file", "")
    mask = Secrets([("PRIVATE_KEY", "first line\nsecond line")]).mask
    diff = diff_of(r"printf 'first line\nsecond line\n' > file", mask=mask)
    assert diff.endswith("@@ -0,0 +1 @@\n+[secret:PRIVATE_KEY]\n")


def test_what_does_not_fit_is_named(diff_of):
    write("project/z", "one\n")
    many = f"for n in $(seq 1200); do printf '%0500d' 1 > many{'y' * 20}$n; done"
    diff = diff_of(f"seq 200000 > huge; seq 60000 > long; echo two > z; {many}")
    assert len(diff) <= MOST_DIFF_CHARACTERS
    assert diff.startswith("--- a/z\n")
    assert "\nLarge files /dev/null and b/huge differ" in diff
    assert "\nFiles /dev/null and b/long differ, and the diff was cut" in diff
    assert diff.endswith(" more files\n")


@pytest.mark.parametrize(
    ("pattern", "matching", "others"),
    [
        ("tests", "tests/a src/tests/b/c tests/__pycache__/a.py", "tests2/a tests/__pycache__/a.pyc tests/.pytest_cache/a"),
        ("./tests/", "tests/a", "src/tests/a"),
        ("tests/**", "tests/a tests/b/c tests/node_modules/a", "src/tests/a"),
        ("tests/*.py", "tests/a.py tests/.a.py", "tests/b/a.py a.py"),
        ("**/test_*.py", "test_a.py a/b/test_a.py", "env/site-packages/a/test_a.py"),
        ("a/**/b", "a/b a/x/y/b", "a/x b"),
        ("node_modules", "node_modules/a/b", "a"),
        (".git/hooks/*", ".git/hooks/a", ".git/index"),
        ("*", "a b/c", ".git/index"),
        ("tests/*", "tests/a tests/b/c", "tests"),
        ("/a[[]1].py", "a[1].py", "a1.py"),
        ("**", "a b/c", ".git/index"),
        ("#a", "#a b/#a", "a"),
        ("!a", "!a", "a b"),
        ("[z-a]", "", "a z"),
        ("a\\", "", "a"),
    ],
)  # fmt: skip
def test_patterns(pattern, matching, others):
    paths = matching.split() + others.split()
    assert list(filter(Glob(pattern).matches, paths)) == matching.split()


@pytest.mark.parametrize(
    ("script", "violations"),
    [
        ("cp -p tests/a.py b; echo two > tests/a.py; touch -r b tests/a.py", ["changed tests/a.py"]),
        ("mv tests/a.py tests/b.py", ["deleted tests/a.py", "added tests/b.py"]),
        ("mv tests/a.py b; ln -s ../b tests/a.py", ["changed tests/a.py"]),
        ("rm tests/a.py; mkfifo tests/a.py", ["changed tests/a.py"]),
        ("chmod +x tests/a.py", ["changed tests/a.py"]),
        ("echo two > data/expected; touch data/new", ["changed data/expected", "added data/new"]),
        ("echo two > tests/a.py; echo one > tests/a.py; touch other", []),
    ],
)  # fmt: skip
def test_changes_to_protected_files(sh, script, violations):
    write("project/tests/a.py", "one\n")
    write("project/data/expected", "one\n")
    sh("ln -s ../data project/tests/data")
    protection = Protection(["tests/**"], "project", go_on)
    sh(f"cd project; {script}")
    assert protection.violations() == violations


def test_bytecode_fails_nobody_and_does_not_reach_the_grader():
    write("project/tests/a.py", "one\n")
    protection = Protection(["tests"], "project", go_on)
    bytecode = write("project/tests/__pycache__/a.cpython-311.pyc", "stale")
    assert protection.violations() == []
    assert not bytecode.exists()
