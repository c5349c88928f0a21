import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from passgrid import PassgridError
from passgrid.core.input.datasets.reading import read_suite
from passgrid.core.input.files.decoding import log_warning
from passgrid.core.input.settings.schema import Settings
from passgrid.core.input.tasks import field_of

from support import write

WANTED = [("007", "Café, s'il vous plaît", "1.10"), ("b", 'Say "no"', "no")]
CSV = 'id,input,expected\n007,"Café, s\'il vous plaît",1.10\nb,"Say ""no""",no\n'
SEMICOLONS = 'id;input;expected\n007;Café, s\'il vous plaît;1.10\nb;"Say ""no""";no\n'
TABS = SEMICOLONS.replace(";", "\t")
RECORDS = [dict(zip(("id", "input", "expected"), task, strict=True)) for task in WANTED]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
YAML = '- id: 007\n  input: Café, s\'il vous plaît\n  expected: 1.10\n- id: b\n  input: Say "no"\n  expected: no\n'

AS_SAVED = {
    "clean.csv": CSV,
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16.txt": TABS.encode("utf-16"),
    "utf16-no-mark.csv": CSV.encode("utf-16-be"),
    "utf32.csv": CSV.encode("utf-32"),
    "windows.csv": CSV.replace("\n", "\r\n").encode("cp1252"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": SEMICOLONS,
    "tabs.csv": TABS,
    "commas.txt": CSV,
    "sep.csv": "sep=;\n" + SEMICOLONS,
    "title.csv": "Smoke tests, March,,\nName,Support team,\n,,\n" + CSV,
    "title.txt": "Smoke tests\n\n" + TABS,
    "empty-rows.csv": "\n" + CSV.replace("\n", "\n,,\n\n"),
    "empty-columns.csv": "".join(f",{line},,\n" for line in CSV.splitlines()),
    "names.csv": CSV.replace("id,input,expected", " Task ID , PROMPT,Expected-Output "),
    "spaces.csv": CSV.replace("007,", "007 , ").replace(",no", ", no "),
    "bare-quotes.tsv": TABS.replace('"Say ""no"""', 'Say "no"'),
    "joined.csv": CSV.replace("\nb,", "\n\ufeffid,input,expected\nb,"),
    "fenced.csv": f"```csv\n{CSV}```\n",
    "lines.jsonl": LINES,
    "lines.json": "\n" + LINES.replace("\n", "\n\n"),
    "lines.csv": LINES,
    "list.json": json.dumps(RECORDS, indent=2).encode("utf-8-sig"),
    "list.jsonl": json.dumps(RECORDS),
    "numbers.json": json.dumps(RECORDS).replace('"1.10"', "1.10"),
    "wrapped.json": json.dumps({"name": "suite", "tags": ["x"], "cases": RECORDS}),
    "twice-wrapped.json": json.dumps({"result": {"data": RECORDS}}),
    "by-id.json": json.dumps({i: {"input": q, "expected": a} for i, q, a in WANTED}),
    "tasks.yaml": YAML,
    "wrapped.yml": "version: 2\ntasks:\n" + YAML,
    "yaml.txt": "# tasks\n" + YAML,
}


def read(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_suite(Path(name), Settings()).tasks


@pytest.mark.parametrize("name", AS_SAVED)
def test_reads_like_the_clean_file(name):
    assert [(t.id, t.input, t.expected) for t in read(name, AS_SAVED[name])] == WANTED


BROKEN = [
    ("a.csv", "id,input\na,1\n\nb,2\na,3\n", 5, "on line 2 and again on line 5"),
    ("a.json", '[\n{"id": 1},\n{"id": 2},\n{"id": "1"}\n]', 4, "on line 2 and again on line 4"),
    ("a.yaml", "- id: a\n- id: a\n", 2, "on line 1 and again on line 2"),
    ("a.csv", 'id,input,expected\na,x,y\nb,{"k": 1, "j": 2},y\n', 3, "double quotes"),
    ("a.csv", 'id,input\na,"open\nb,two\n', 2, "not closed"),
    ("a.csv", 'id,input\na,"open\nb,"two"\nc,3\n', 2, "not closed"),
    ("a.csv", "id,input,Input\na,b,c\n", 1, "given twice"),
    ("a.csv", "id,input\na,x\nTotal\n", 3, "has no input"),
    ("a.jsonl", '{"input": "a"}\n{"input": "b"\n{"input": "c"}\n', 2, "not valid JSON"),
    ("a.json", '[\n{"input": "a"},\n{"input": "b"}\n', 1, "never closed"),
    ("a.json", '{"train": [{"input": "a"}], "dev": [{"input": "b"}]}', 1, "several lists"),
    ("a.yaml", "- input: a\n- input: b: c\n", 2, "not valid YAML"),
    ("a.csv", "input\n”\n".encode() + "é\n".encode("cp1252"), 2, "UTF-8"),
    ("a.csv", "id,input\na,b\n".encode("utf-16")[:-1], 2, "UTF-8"),
    ("a.csv", b"PK\x03\x04sheet", None, "Save it as CSV"),
    ("a.csv", "id,input\n", None, "no tasks"),
    ("a.json", "[" * 100_000, None, "nested too deeply"),
]


@pytest.mark.parametrize(("name", "content", "line", "words"), BROKEN, ids=range(len(BROKEN)))
def test_a_broken_file_gets_its_name_line_and_a_remedy(name, content, line, words):
    with pytest.raises(PassgridError) as caught:
        read(name, content)
    assert (str(caught.value.file), caught.value.line) == (name, line)
    assert words in str(caught.value)
    assert caught.value.remedy


@pytest.mark.parametrize(
    "content",
    [
        "input\ncafé\n".encode("cp1252"),
        "input\né\n".encode() + "é\n".encode("cp1252"),
        "input\nПривет\n".encode("cp1251"),
    ],
    ids=["western", "mixed", "cyrillic"],
)
def test_a_file_read_as_windows_1252_gets_one_warning(content, caplog):
    log_warning.cache_clear()
    for _ in range(2):
        read("a.csv", content)
    assert caplog.messages == [
        "Note: a.csv is not UTF-8, so it was read as Windows-1252. Save it as UTF-8."
    ]


def test_one_task_a_line_keeps_commas_and_brackets():
    tasks = read("tasks.txt", "[urgent] Hello, world\n\nWhat is your name, please?\n")
    assert [(t.id, t.input) for t in tasks] == [
        ("1", "[urgent] Hello, world"),
        ("2", "What is your name, please?"),
    ]


def test_quoted_cells_keep_their_spaces_and_lines():
    assert (
        read("a.csv", 'id,input\na,"  def f():\r\n    pass "\n')[0].input == "  def f():\n    pass "
    )


def test_other_fields_are_found_by_any_spelling_and_objects_become_json():
    (task,) = read(
        "a.jsonl", '{"question": {"a": [1]}, "Customer Name": "x", "name": "n", "id": 7}'
    )
    assert (task.id, task.input) == ("7", '{"a": [1]}')
    assert [field_of(task, name) for name in ("customer_name", "name", "question")] == [
        "x",
        "n",
        task.input,
    ]


def test_a_folder_has_a_task_for_each_entry():
    write("suite/10.txt", "ten")
    write("suite/2.json", '{"prompt": "two", "answer": 2}')
    write("suite/repo/instruction.md", "mend it")
    write("suite/.DS_Store", "")
    tasks = read_suite(Path("suite"), Settings()).tasks
    assert [(t.id, t.input, t.expected) for t in tasks] == [
        ("2", "two", "2"),
        ("10", "ten", None),
        ("repo", "mend it", None),
    ]
    assert tasks[2].fields["path"] == str(Path("suite/repo").absolute())


PIECES = st.sampled_from(
    [*'{}[]",;:\t\n\r -#&*\\é\x00', "id", "input", "sep=", "1e999", "- ", "\\ud800"]
)


@given(
    st.one_of(st.binary(max_size=60), st.lists(PIECES, max_size=30).map("".join)),
    st.sampled_from(["f.csv", "f.json", "f.yaml", "f.txt"]),
)
def test_any_content_gives_tasks_or_our_own_error(content, name):
    try:
        assert read(name, content)
    except PassgridError as error:
        assert error.remedy
