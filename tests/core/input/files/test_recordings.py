import gzip
import os
from pathlib import Path

import pytest

from passgrid.core.input.files.recordings import is_recording

from support import ROOT

RECORDING = (ROOT / "tests/frozen/format-1-campaign.jsonl").read_bytes()
PACKED = gzip.compress(RECORDING)


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        pytest.param(RECORDING, True, id="plain"),
        pytest.param(b"\xef\xbb\xbf" + RECORDING, True, id="saved by an editor"),
        pytest.param(PACKED, True, id="gzipped"),
        pytest.param(PACKED[: len(PACKED) // 2], True, id="cut short"),
        pytest.param(PACKED[:12], False, id="cut before its start"),
        pytest.param(b'{"type":"campaign","budget":5}\n', False, id="a user's data"),
        pytest.param(b"", False, id="empty"),
    ],
)
def test_a_recording_is_known_by_its_start(contents, expected):
    for name in ("r.jsonl", "r.jsonl.gz", "r.txt"):
        Path(name).write_bytes(contents)
        assert is_recording(name) is expected
        assert is_recording(name, any_name=False) is (expected and name != "r.txt")


def test_a_pipe_a_folder_and_a_missing_file_are_none():
    os.mkfifo("pipe.jsonl")
    assert not any(map(is_recording, ("pipe.jsonl", ".", "missing.jsonl")))
