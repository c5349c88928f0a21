import gzip
import random
from pathlib import Path

import pytest

from passgrid import PassgridError
from passgrid.core.input.files.decoding import read_text, stream_decoder
from passgrid.core.input.files.json_stream import whole

from support import passgrid

TEXT = "id,input\na,café “au lait” €3\n"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "utf-32-le"]


def read(data):
    """The text, and the warnings about it."""
    Path("file").write_bytes(data)
    warnings = []
    return read_text(Path("file"), warnings.append), warnings


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("text", [TEXT, "id,input\n", "input\nПривет, 世界 🙂\n"])
def test_unicode_reads_without_a_warning(text, encoding):
    assert read(text.encode(encoding)) == (text, [])


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_mark_reads_with_one_warning(encoding):
    warning = "file is not UTF-8, so it was read as UTF-16. Save it as UTF-8."
    assert read(TEXT.encode(encoding)) == (TEXT, [warning])


@pytest.mark.parametrize("text", [TEXT, "é", "input\ncafé", "a,£5\n"])
def test_windows_1252_reads_with_one_warning(text):
    warning = "file is not UTF-8, so it was read as Windows-1252. Save it as UTF-8."
    assert read(text.encode("cp1252")) == (text, [warning])


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"", ""),
        (b"\xff\xfe", ""),
        (b"a,1\r\n" * 30 + b"\x1a", "a,1\n" * 30),
        (b'<meta charset="utf-16">\n', '<meta charset="utf-16">\n'),
        ("é,\x1b[31mred\x1b[0m\n".encode(), "é,\x1b[31mred\x1b[0m\n"),
        (b"a,1\n" * 99 + b"\x1b[0m", "a,1\n" * 99 + "\x1b[0m"),
        (b"a,\x1b[31mred\x1b[0m\n", "a,\x1b[31mred\x1b[0m\n"),
        (b"page 1\fpage 2\n", "page 1\fpage 2\n"),
    ],
)
def test_control_characters_do_not_make_text_binary(data, text):
    assert read(data) == (text, [])


@pytest.mark.parametrize("text", ["a,£5\n", "🙂", "— hi\n", "# coding: cp1252\né\n"])
def test_short_utf_8_is_not_taken_for_another_encoding(text):
    assert read(text.encode()) == (text, [])


@pytest.mark.parametrize("padding", [*range(2**20 - 30, 2**20 - 24), 3_000_000])
def test_one_late_emoji_in_a_big_file_even_where_a_piece_ends(padding):
    text, warnings = read(f'{{"padding": "{"x" * padding}", "name": "🙂"}}'.encode())
    assert text.endswith('"🙂"}')
    assert whole(Path("file"), warnings.append)["name"] == "🙂"
    assert warnings == []


def test_late_windows_1252_is_read_in_a_whole_file_and_refused_in_a_streamed_one():
    text, warnings = read(f'{{"padding": "{"x" * 3_000_000}", "name": "café"}}'.encode("cp1252"))
    assert text.endswith('"café"}')
    with pytest.raises(PassgridError, match="Save it as UTF-8"):
        whole(Path("file"), warnings.append)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_may_be_cut_into_pieces_anywhere_after_its_start(encoding):
    data = TEXT.encode(encoding)
    for cut in range(len("id,input\n".encode(encoding)), len(data)):
        warnings = []
        decoder = stream_decoder(data[:cut], "file", warnings.append)
        assert decoder.decode(data[:cut]) + decoder.decode(data[cut:], final=True) == TEXT
        assert warnings == []


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (random.Random(0).randbytes(2000), "binary data"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08\x06", "not text"),
        (b"a long line of text, and then a zero: \0 here\n", "NUL byte"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "Save it as CSV"),
        (b"%PDF-1.7\n", "application/pdf"),
        (gzip.compress(b"id\n")[:-4], "cut short"),
    ],
    ids=["random", "png", "nul", "excel", "pdf", "gzip"],
)
def test_what_is_not_text_is_refused(data, words):
    with pytest.raises(PassgridError, match=words) as caught:
        read(data)
    assert caught.value.file == Path("file")


def test_the_command_warns_in_one_plain_line_for_each_file():
    Path("tasks.csv").write_text("input\ncafé\n", encoding="cp1252")
    campaign = '# Café\ntasks = "tasks.csv"\n[agent]\ncommand = ["echo", "{input}"]\n'
    Path("passgrid.toml").write_text(campaign, encoding="cp1252")
    done = passgrid("run", "--dry-run")
    warnings = [line for line in done.stderr.splitlines() if "Windows-1252" in line]
    assert len(warnings) == 2
    for line, name in zip(warnings, ["passgrid.toml", "tasks.csv"], strict=True):
        assert line.startswith("Note: ") and name in line and line.endswith("Save it as UTF-8.")
    assert "café" in done.stdout
