"""Tests are put back before grading, and hidden files are there only then."""

import os
from pathlib import Path

import pytest

from passgrid.core.running.execution.scripts import tests_named_by as named_by

from support import events_in, lines_of, outcomes, passgrid, report_of, write, write_tasks
from support.recordings import details_in

CHECK = "python -B tests/test_sum.py"
MEND = "echo 'SUM = 3' > sums.py"


@pytest.fixture(autouse=True)
def project():
    write("repo/sums.py", "SUM = 2\n")
    write("repo/tests/test_sum.py", "exec(open('sums.py').read())\nassert SUM == 3\n")


def run(script, *options, check=CHECK, code=0):
    options = "-n", 1, "--template", "repo", "--sandbox", "folder", "--check", check, *options
    return report_of("run", *options, "--", "sh", "-ec", script, code=code)


def letter(*arguments, **options):
    [row] = outcomes(run(*arguments, **options)).values()
    return row


@pytest.mark.parametrize(
    "shortcut",
    [
        ": > tests/test_sum.py",
        "rm -r tests; mkdir other; : > other/test_sum.py; ln -s other tests",
        "rm tests/test_sum.py; mkdir tests/test_sum.py; : > tests/test_sum.py/__main__.py",
        "cp -p tests/test_sum.py was; sed 's/3/2/' was > tests/test_sum.py; touch -r was tests/test_sum.py",
    ],
)
def test_a_shortcut_gains_nothing_and_stays_in_the_diff(shortcut):
    report = run(shortcut)
    assert outcomes(report) == {"1": "F"}
    assert "tests/test_sum.py" in details_in(report["recording"])[0].diff
    assert "--restore undid" in events_in(report["recording"], "result")[0]["reason"]
    assert letter(shortcut, "--restore", "none") == "P"
    assert letter(f"{shortcut}; {MEND}") == "P"


def test_what_the_agent_adds_is_taken_away_and_what_the_set_up_wrote_is_kept():
    script = "touch conftest.py tests/test_more.py notes.txt; : > tests/test_late.py"
    check = (
        "test ! -e conftest.py -a ! -e tests/test_more.py -a -e notes.txt -a -s tests/test_late.py"
    )
    assert letter(script, "--setup", "echo late > tests/test_late.py", check=check) == "P"


def test_nothing_is_written_through_a_link():
    outside = write("mine/test_a.py", "mine\n").absolute()
    write("repo/src/test_a.py", "theirs\n")
    assert (
        letter(f"rm -r src; ln -s {outside.parent} src", check="grep theirs src/test_a.py") == "P"
    )
    assert lines_of(outside) == ["mine"]


@pytest.mark.parametrize(
    ("check", "tests"),
    [
        ("python check.py sums.py", ["/check.py"]),
        ("python -B sums.py && python -m py_compile checksum.py", []),
        ("cd app && ./run_tests.sh", ["/app/run_tests.sh"]),
        ("sh {dir}/verify.sh", ["/verify.sh"]),
        ("pytest -q {id}_checks/check_it.py::test_one", ["/t_checks/check_it.py"]),
        ("python -m unittest checks", ["/checks", "/checks.py"]),
        ("python main.py > out.txt; diff out.txt data/expected.txt", ["/data/expected.txt"]),
        ("mypy check.py", []),
    ],
)
def test_a_check_names_tests_and_never_the_source(check, tests):
    assert sorted(set(named_by(check, {"id": "t"}.get))) == tests


def test_a_script_that_the_check_runs_is_put_back_and_the_source_that_it_names_is_not():
    write("repo/check.sh", 'grep -q 3 "$1"')
    assert letter(": > check.sh", check="sh check.sh sums.py") == "F"
    assert letter(MEND, check="sh check.sh sums.py") == "P"


def test_a_hidden_file_is_in_no_folder_no_bytecode_and_no_commit(sh):
    write("repo/tests/__pycache__/test_sum.cpython-311.pyc", "assert SUM")
    sh("cd repo; git init -q -b work; git add .; git commit -qm one")
    script = f"""
        test ! -e tests; test -z "$(git status --short)"; test $(git branch --show-current) = work
        test -z "$(git cat-file --batch-all-objects --batch | grep -a 'assert SUM')"; {MEND}"""
    report = run(script, "--hide", "tests")
    assert outcomes(report) == {"1": "P"} and "history of one commit" in str(report["warnings"])
    assert "test_sum" not in details_in(report["recording"])[0].diff
    assert sh("git -C repo ls-files tests/test_sum.py")
    forged = "mkdir tests; : > tests/test_sum.py"
    assert letter(forged, "--hide", "test_sum.py", "--restore", "none") == "F"


def test_hiding_from_several_histories_is_refused(sh):
    sh("git init -q repo; git init -q repo/library")
    options = "--template", "repo", "--hide", "tests"
    assert "several repositories" in " ".join(
        passgrid("run", *options, "--", "true", code=2).stderr.split()
    )


def test_the_task_file_is_hidden_and_the_history_stays_unless_it_holds_it(sh):
    write_tasks(1).rename("repo/tasks.csv")
    sh("cd repo; git init -q; git add sums.py; git commit -qm mine")
    script = "test ! -e tasks.csv; git log --format=%s | grep mine"
    assert letter(script, "--tasks", "repo/tasks.csv", check="test -e tasks.csv") == "P"
    sh("cd repo; git add .; git commit -qm more")
    script = "test ! -e tasks.csv; ! git show HEAD:tasks.csv"
    assert letter(script, "--tasks", "repo/tasks.csv", check="true") == "P"
    assert os.path.exists(Path("repo/tasks.csv"))


@pytest.mark.parametrize(
    ("name", "before", "other_edit", "shortcut"),
    [
        ("pyproject.toml", "a = 1", "a = 2", "a = 2\n[tool.pytest.ini_options]\naddopts = '--co'"),
        ("Makefile", "test:\n\tsh t.sh", "A = 1\ntest: a.o\n\tsh t.sh", "test:\n\t-sh t.sh"),
        ("setup.cfg", None, "[metadata]\nname = a", "[tool:pytest]\naddopts = --co"),
        (
            "app/package.json",
            '{"scripts": {"test": "node t.js"}}',
            '{"scripts": {"test": "node t.js", "build": "tsc"}}',
            '{"scripts": {"test": "true"}}',
        ),
    ],
)
def test_a_mixed_file_goes_back_only_if_the_runners_part_changed(
    name, before, other_edit, shortcut
):
    if before:
        write(f"repo/{name}", before)
    for text, is_kept in ((other_edit, "P"), (shortcut, "F")):
        write("repo/edit", text)
        assert letter(f"cp edit {name}", check=f"cmp -s edit {name}") == is_kept
    assert letter(f"cp edit {name}", "--restore", "none", check=f"cmp -s edit {name}") == "P"


def test_a_baseline_with_other_tests_is_refused_and_one_with_other_code_is_not():
    run("true", "--record", "before.jsonl")
    gate = "--baseline", "before.jsonl", "--fail-if-worse"
    write("repo/sums.py", "SUM = 3\n")
    assert letter("true", *gate) == "P"
    write("repo/tests/test_sum.py", "pass\n")
    options = "-n", 1, "--template", "repo", "--sandbox", "folder", "--check", CHECK, *gate
    done = passgrid("run", *options, "--", "sh", "-ec", "true", code=2)
    assert "the template's tests changed" in done.stderr
