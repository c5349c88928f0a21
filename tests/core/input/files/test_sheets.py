"""Workbooks, Parquet and gzipped files read like the plain ones."""

import gzip
import sys
from pathlib import Path

import pytest

import passgrid as library
from passgrid import PassgridError
from passgrid.core.input.datasets.reading import read_suite
from passgrid.core.input.settings.schema import Settings

from support import outcomes

TASKS = [["id", "input", "expected"], ["007", 'Say "é",\ntwice', 7], ["b", "Half?", 0.5]]
RESULTS = [["task", "passed"], ["a", True], ["a", False], ["b", True], ["b", True]]


def workbook(name, *sheets):
    import openpyxl

    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Part {number}")
        for row in rows:
            sheet.append(row)
    book.save(name)
    return Path(name)


def parquet(name, rows):
    import pyarrow.parquet

    header, *rest = rows
    pyarrow.parquet.write_table(
        pyarrow.table(dict(zip(header, zip(*rest, strict=True), strict=True))), name
    )
    return Path(name)


def gzipped(name, text):
    Path(name).write_bytes(gzip.compress(text.encode()))
    return Path(name)


def test_a_workbook_may_have_titles_and_other_sheets():
    path = workbook("t.xlsx", [["Read me first"]], [["Smoke tests"], [], *TASKS])
    found = [(task.id, task.input, task.expected) for task in read_suite(path, Settings()).tasks]
    assert found == [("007", 'Say "é",\ntwice', "7"), ("b", "Half?", "0.5")]


def test_parquet_keeps_lists_and_leaves_empty_cells_empty():
    rows = [["input", "tags", "weight"], ["x", ["a", "b"], float("nan")]]
    [task] = read_suite(parquet("t.parquet", rows), Settings()).tasks
    assert (task.input, task.fields) == ("x", {"tags": ["a", "b"], "weight": None})


def test_a_gzipped_table_keeps_its_format():
    [task] = read_suite(gzipped("t.csv.gz", "city,country\nOslo,Norway\n"), Settings()).tasks
    assert task.fields == {"city": "Oslo", "country": "Norway"}


@pytest.mark.parametrize(
    "make",
    [
        lambda: workbook("runs/r.xlsx", RESULTS),
        lambda: parquet("runs/r.parquet", RESULTS),
        lambda: gzipped("runs/r.csv.gz", "".join(f"{a},{b}\n" for a, b in RESULTS)),
        lambda: gzipped(
            "runs/r.json.gz", '[{"task": "a", "scores": [1, 0]}, {"task": "b", "scores": [1, 1]}]'
        ),
    ],
)
def test_results_are_read_alone_and_in_a_folder(make):
    Path("runs").mkdir()
    for source in (make(), "runs"):
        assert outcomes(library.load(source).to_dict()) == {"a": "PF", "b": "PP"}


def test_what_cannot_be_read_is_refused_with_its_cause(monkeypatch):
    def refusal(path):
        with pytest.raises(PassgridError) as caught:
            read_suite(path, Settings())
        return str(caught.value)

    assert "several of its sheets have rows (Part 0" in refusal(workbook("t.xlsx", TASKS, TASKS))
    assert "as far as XFD5000" in refusal(workbook("t.xlsx", [*TASKS, *[[]] * 4996, {"XFD": 1}]))
    for path in (
        workbook("t.xlsx", TASKS),
        parquet("t.parquet", RESULTS),
        gzipped("t.gz", "a\n" * 99),
    ):
        path.write_bytes(path.read_bytes()[:-12])
        assert any(words in refusal(path) for words in ("damaged", "cannot be read", "binary data"))
    path = parquet("t.parquet", RESULTS)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "[parquet]" in refusal(path)
