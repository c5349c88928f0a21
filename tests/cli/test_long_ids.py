"""Ids that share a long start, as a test suite's do, can be told apart wherever they are listed."""

from support import passgrid, write

IDS = [f"tests/integration/dates/test_time_zones.py::TestParse::test_zone[case-{n}]" for n in "12"]


def shows_both_ends(text):
    return "[case-1]" in text and "[case-2]" in text


def write_runs(name, verdicts):
    rows = [f"{task},{verdict}\n" for verdict in verdicts for task in IDS]
    write(name, "task,passed\n" + "".join(rows))


def test_in_the_report():
    write_runs("runs.csv", "1010")
    assert shows_both_ends(passgrid("report", "runs.csv").stdout)


def test_in_a_comparison():
    write_runs("a.csv", "1" * 12)
    write_runs("b.csv", "0" * 12)
    assert shows_both_ends(passgrid("compare", "a.csv", "b.csv").stdout)


def test_in_a_dry_run():
    write("tasks.csv", "id,input\n" + "".join(f"{task},x\n" for task in IDS))
    assert shows_both_ends(passgrid("run", "--dry-run", "--tasks", "tasks.csv", "--", "cat").stdout)
