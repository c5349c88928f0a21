import itertools
from pathlib import Path

import pytest

from passgrid import PassgridError
from passgrid.core.input.files import growing
from passgrid.core.input.files.growing import GrowingRows
from passgrid.core.input.files.rows import BadRow
from passgrid.core.input.files.whole import read_rows

from support import report_of, write

KNOWN = {"task", "passed", "reason"}
PATH = Path("runs.csv")


class Followed:
    """A file that is being written, and its reader."""

    def __init__(self):
        PATH.write_bytes(b"")
        self.warnings = []
        self.reader = GrowingRows(
            PATH, True, lambda names: len(KNOWN.intersection(names)), self.warnings.append
        )

    def append(self, data):
        with PATH.open("ab") as file:
            file.write(data)
        rows = []
        while (more := self.reader.read()) is not None:
            rows += more
        return rows

    def tasks_after(self, data):
        return [row.value["task"] for row in self.append(data)]


@pytest.fixture
def followed():
    file = Followed()
    yield file
    file.reader.close()


ODD_CELLS = [
    "",
    "plain",
    " spaced ",
    '" spaced "',
    '"big" one',
    'a "big" one',
    '5" nail',
    '"a,b"',
    '"a,b" c',
    '"say ""no"""',
    '"two\nlines"',
    '"open',
    '""',
    "# note",
    "---",
    "x,y",
]


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_whole_and_growing_files_give_the_same_rows_and_problems(delimiter):
    for first, last in itertools.product(ODD_CELLS, repeat=2):
        text = f"Title\n\ntask,passed,reason\n{first},1,{last}\n{first}\nz,0,end\n"
        text = text.replace(",", delimiter)
        file = Followed()
        rows = []
        for line in text.splitlines(keepends=True):
            rows += file.append(line.encode())
        rows += file.reader.close()
        assert rows[-1].value == {"task": "z", "passed": "0", "reason": "end"}, text
        bad_rows = [row for row in rows if isinstance(row, BadRow)]
        if bad_rows:
            with pytest.raises(PassgridError) as caught:
                read_rows(PATH, KNOWN)
            assert (caught.value.line, caught.value.cause, caught.value.remedy) == bad_rows[0]
        else:
            assert read_rows(PATH, KNOWN) == rows, text


def test_report_and_monitor_count_the_same_odd_rows():
    odd = 'a,1,"big" one\n# a comment\nb,0,5" nail\nc,"1" ,"two\nlines"\nd,0\ne,1,,,\n'
    write("runs.csv", "task,passed,reason\n---------\n" + odd)
    for arguments in (["report", "runs.csv"], ["monitor", "runs.csv", "--once"]):
        trials = report_of(*arguments)["trials"]
        assert (trials["passed"], trials["failed"], trials["errors"]) == (3, 2, 0)


def test_the_start_of_a_file_decides_its_encoding_and_later_bad_bytes_are_noted(followed):
    assert followed.tasks_after(b"task,passed\n" + b"a,1\n" * 99 + b"a,\x1b[0m\n") == ["a"] * 100
    assert followed.tasks_after("über,1\n".encode()) == ["über"]
    assert followed.warnings == []
    assert followed.tasks_after(b"caf\xe9,1\nth\xe9,0\n") == ["caf\ufffd", "th\ufffd"]
    assert followed.tasks_after(b"\xe0 la,1\n") == ["\ufffd la"]
    assert followed.warnings == ["runs.csv has unreadable characters (\ufffd). Write it as UTF-8."]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_that_grows_by_a_byte_at_a_time(followed, encoding):
    data = "task,passed\r\ncafé,1\r\n世界🙂,0\r\n".encode(encoding)
    header_length = len("task,passed".encode(encoding))
    rows = followed.append(data[:header_length])
    for byte in data[header_length:]:
        rows += followed.append(bytes([byte]))
    assert [(row.line, row.value["task"]) for row in rows] == [(2, "café"), (3, "世界🙂")]
    assert len(followed.warnings) == (encoding == "utf-16-be")


def test_zeros_and_junk_cost_no_other_line(followed):
    assert followed.tasks_after(b"task,passed\na,1\n") == ["a"]
    PATH.write_bytes(b"")
    assert followed.tasks_after(bytes(300_000) + b"a,1\n") == ["a"]
    assert followed.tasks_after(b"\x01\x02\x03\0x\0y\0z\0\nb,1\n")[1:] == ["b"]
    assert followed.tasks_after("é,1\n".encode()) == ["é"]


def test_binary_data_is_refused(followed):
    with pytest.raises(PassgridError, match="not text"):
        followed.append(bytes(range(256)))


def test_a_line_that_is_too_long_costs_only_itself(followed, monkeypatch):
    monkeypatch.setattr(growing, "MOST_LINE_LENGTH", 1000)
    too_long, row = followed.append(b"task,passed\n" + b"x" * 300_000 + b"\na,1\n")
    assert isinstance(too_long, BadRow)
    assert (too_long.line, row.line) == (2, 3)


def test_an_open_quote_holds_the_rows_below_it_only_so_long(followed, monkeypatch):
    monkeypatch.setattr(growing, "_QUOTE_PATIENCE_SECONDS", 1e9)
    assert followed.append(b'task,passed\n"a,1\nb,1\n') == []
    assert len(followed.append(b"c,1\n" * 200)) == 202
    assert followed.append(b'"d,1\ne,1\n') == []
    monkeypatch.setattr(growing, "_QUOTE_PATIENCE_SECONDS", -1)
    assert [isinstance(row, BadRow) for row in followed.append(b"")] == [True, False]
