import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import passgrid
from passgrid import PassgridError
from passgrid.core.analysis.recording import gzipped, library, reader
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.recording.writer import Writer, encode, has_writer
from passgrid.core.records.events import FORMAT, Slot

from support import outcomes, write
from support.recordings import campaign, header, record

ROWS = {"a": "PFP", "b": "PPE", "c": "FFF"}
WHOLE = b"".join(map(encode, campaign(ROWS)))
FIRST_LINE = WHOLE.index(b"\n")


def load(content, name="r.jsonl"):
    Path(name).write_bytes(content)
    return passgrid.load(name).to_dict()


@given(st.integers(FIRST_LINE, len(WHOLE)))
def test_any_prefix_opens_with_every_whole_result(length):
    report = load(WHOLE[:length])
    lines = WHOLE[: length + 1].split(b"\n")[:-1]
    trials = report["trials"]
    finished = trials["passed"] + trials["failed"] + trials["errors"]
    assert finished == sum(b'"type":"result"' in line for line in lines)
    assert not any("damaged" in warning for warning in report["warnings"])


@given(
    st.integers(0, len(WHOLE) - 1),
    st.binary(min_size=1, max_size=3) | st.sampled_from([b"9", b"-1", b"\n"]),
)
def test_any_damage_gives_a_report_or_our_own_error(at, noise):
    try:
        assert load(WHOLE[:at] + noise + WHOLE[at + 1 :])["tasks"] <= 3
    except PassgridError:
        assert at <= FIRST_LINE


def test_damage_is_reported_by_line_and_the_rest_opens():
    lines = WHOLE.split(b"\n")
    lines[1], lines[4] = b"\x00\x00garbage", lines[4][:30]
    report = load(b"\n".join(lines))
    assert outcomes(report) == ROWS | {"a": "EFP"}
    assert "line 2, line 5" in report["warnings"][0]


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(WHOLE),
        b"\xef\xbb\xbf" + WHOLE.replace(b"\n", b"\r\n"),
        WHOLE.replace(b"\n", b'\n\n{"type":"of the future","t":1}\n', 2),
        b"".join(
            json.dumps(json.loads(line) | {"new": 1}).encode() + b"\n"
            for line in WHOLE.splitlines()
        ),
    ],
    ids=["gzip", "windows", "unknown event", "reformatted"],
)
def test_reads_like_the_clean_recording(content):
    assert load(content) == load(WHOLE)
    Path("r.jsonl").write_bytes(content)
    with Recording(Path("r.jsonl")) as recording:
        recording.catch_up()
        assert recording.detail(Slot(0, 0, 1)).answer == "wrong"


def test_a_cut_archive_gives_its_readable_part():
    report = load(gzip.compress(WHOLE)[:-40])
    assert report["trials"]["passed"] >= 3
    assert "breaks off" in report["warnings"][0]


def test_a_line_past_the_limit_is_skipped_and_a_long_detail_is_still_read(monkeypatch):
    monkeypatch.setattr(reader, "_MOST_LINE_BYTES", 1000)
    head, _, rest = b"".join(map(encode, campaign(ROWS, answer="a" * 5000))).partition(b"\n")
    report = load(head + b"\n" + b"x" * 5000 + b"\n" + rest + b"x" * 5000)
    assert outcomes(report) == ROWS
    assert "1 damaged line, left out: line 2 (it is over" in report["warnings"][0]
    with Recording(Path("r.jsonl")) as recording:
        recording.catch_up()
        assert recording.detail(Slot(0, 2, 2)).answer == "a" * 5000


@pytest.mark.parametrize(
    ("filling", "cause"),
    [(b"x", "a line of over"), (b"x" * 999 + b"\n", "times, to over 2 MB"), (b"\n", "not events")],
    ids=["one line", "many lines", "blank lines"],
)
def test_an_archive_that_is_mostly_filling_is_refused(monkeypatch, filling, cause):
    monkeypatch.setattr(gzipped, "_MOST_LINE_BYTES_IF_UNUSUAL", 2**19)
    monkeypatch.setattr(gzipped, "_MOST_BYTES_IF_UNUSUAL", 2**21)
    monkeypatch.setattr(reader, "_MOST_BAD_LINES", 1000)
    with pytest.raises(PassgridError, match=cause):
        load(gzip.compress(WHOLE + filling * (2**20 if len(filling) == 1 else 3000)))


def test_a_newer_format_is_refused():
    with pytest.raises(PassgridError, match=rf"format {FORMAT + 1}.*Upgrade"):
        load(WHOLE.replace(b'"format":%d' % FORMAT, b'"format":%d' % (FORMAT + 1)))


def test_opening_imports_nothing_that_the_recording_names():
    write("trap.py", "open('sprung', 'w')")
    record(campaign(ROWS, settings={"agent": {"python": "trap:run"}, "grader": "trap:grade"}))
    assert outcomes(passgrid.load("sample.jsonl").to_dict()) == ROWS
    assert not Path("sprung").exists()


def test_one_writer_at_a_time_and_never_an_overwrite():
    path, head = Path("r.jsonl"), next(campaign(ROWS))
    writer = Writer.create(path, head)
    assert has_writer(path)
    with pytest.raises(PassgridError, match="another passgrid is writing"):
        Writer.reopen(path)
    writer.close()
    assert not has_writer(path)
    with pytest.raises(PassgridError, match="never overwrites"):
        Writer.create(path, header(["other"], head.rule))
    assert path.read_bytes() == encode(head)


def test_several_sources_are_successive_attempts():
    record(campaign(ROWS), "one.jsonl")
    record(campaign({"c": "P", "b": "F", "a": "P"}, id="ffff0000", seed=1), "two.jsonl")
    report = passgrid.load("one.jsonl", "two.jsonl").to_dict()
    assert (outcomes(report), report["rounds"]) == ({"a": "PFPP", "b": "PPEF", "c": "FFFP"}, 4)
    with pytest.raises(PassgridError, match="twice"):
        passgrid.load("one.jsonl", "one.jsonl")


def test_a_source_is_found_by_id_name_or_latest():
    path = Path(passgrid.run(["true"], attempts=1, name="nightly").to_dict()["recording"])
    assert {library.resolve(word) for word in ("latest", "nightly", path.name[:4])} == {path}


@pytest.mark.parametrize("name", library.bundled())
def test_bundled_recordings_are_whole_and_name_no_local_path(name):
    report = passgrid.load(name).to_dict()
    assert report["stop_reason"] in ("attempts", "precision")
    assert report["flaky"] and not report["warnings"]
    text = gzip.decompress(library.bundled()[name].read_bytes()).decode()
    assert not any(place in text for place in ("/home/", "/root", "/Users/", "/tmp/", "/work/"))
