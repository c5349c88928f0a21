"""Each step of the migration, on a recording that is put back into its earlier form."""

import json
from pathlib import Path

import pytest

from support import events_in, outcomes, passgrid, report_of, write


def record(*arguments):
    report_of("run", "--record", "r.jsonl", "-n", 1, *arguments)
    header, *rest = events_in("r.jsonl")
    return header, rest


def save(header, rest, format_number):
    lines = [header | {"format": format_number}, *rest]
    write("old.jsonl", "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))


def forget(header, *names):
    settings = header["settings"]
    settings["overridden"] = [key for key in settings["overridden"] if key not in names]
    for name in names:
        del settings[name]


def resumed(attempts):
    return outcomes(report_of("resume", "old.jsonl", "-n", attempts))


def test_keep_failed_still_keeps_the_folders():
    write("repo/a.txt", "")
    header, rest = record("--template", "repo", "--keep", "failed", "--", "false")
    forget(header, "keep")
    header["settings"]["keep_failed"] = True
    save(header, rest, 2)
    assert resumed(2) == {"1": "FF"}
    assert len(list(Path("old.kept").rglob("a.txt"))) == 1


def test_a_campaign_from_before_sandboxes_has_no_tests_put_back():
    write("repo/test_a.py", "")
    options = "--template", "repo", "--sandbox", "none", "--restore", "none"
    options += "--check", "test -s {dir}/test_a.py"
    header, rest = record(*options, "--", "sh", "-c", "test -d repo && echo edit > {dir}/test_a.py")
    forget(header, "sandbox", "restore")
    del header["fingerprint"]["sandbox"], header["files"]["templates"]
    save(header, rest, 2)
    assert resumed(2) == {"1": "PP"} and resumed(3) == {"1": "PPP"}


@pytest.mark.parametrize("resumed_by_format_2", [False, True])
def test_format_1_goes_on_with_the_columns_that_it_read(resumed_by_format_2):
    write("tasks.csv", "problem,reference\nred,TICKET-7\n")
    columns = "--input-column", "none", "--expected-column", "none"
    header, rest = record("--tasks", "tasks.csv", *columns, "--", "echo", "{problem}")
    forget(header, "input_column", "expected_column")
    del header["files"]
    if resumed_by_format_2:
        settings = header["settings"] | {"ignores_newer_fields": True}
        rest.append({"type": "resume", "when": header["created"], "settings": settings})
    save(header, rest, 1)
    assert resumed(2) == {"1": "PP"} and resumed(3) == {"1": "PPP"}


@pytest.mark.parametrize("format_number", [1, 2])
def test_an_edited_script_is_named_once_and_an_unedited_one_never(format_number):
    write("agent.sh", "true")
    header, rest = record("--", "sh", "agent.sh")
    header["fingerprint"]["file agent.sh"] = header["files"]["scripts"]["agent.sh"]
    if format_number == 1:
        del header["files"]
    save(header, rest, format_number)
    assert "agent.sh: changed" not in passgrid("resume", "old.jsonl", "-n", 2).stdout
    write("agent.sh", "true # edited")
    assert passgrid("resume", "old.jsonl", "-n", 3).stdout.count("agent.sh: changed") == 1
