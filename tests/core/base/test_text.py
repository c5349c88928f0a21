import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from passgrid.core.base.text import head_and_tail, one_line, printable
from passgrid.core.base.units import parse_duration, percent
from passgrid.core.running.context.output import KEPT_BYTES, OutputBuffer


@given(st.text(st.characters() | st.sampled_from("\x1b[]\x07\x9b\u202e\u2066m;")))
def test_printable_text_has_no_control_but_the_line_end(text):
    shown = printable(text)
    assert not [c for c in shown if c != "\n" and unicodedata.category(c) in ("Cc", "Cs")]
    assert not set(shown) & set("\u202e\u2066")
    assert "\n" not in one_line(text)


def test_colours_are_dropped_and_other_escapes_are_spelled_out():
    assert printable("\x1b[31mred\x1b[0m \x1b]52;c;eA==\x07") == r"red \x1b]52;c;eA==\x07"


def test_long_output_keeps_its_head_its_tail_and_the_size_of_the_cut():
    capture = OutputBuffer()
    for chunk in (b"start", *[b"x" * 2**16] * 100, b"end"):
        capture.write(chunk)
    assert f"{capture.size - 2 * KEPT_BYTES:,} bytes cut" in capture.text()
    stored = head_and_tail(capture.text(), 20)
    assert stored == f"startxxxxx\n[… {capture.size - 20:,} characters cut …]\nxxxxxxxend"


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("90s", 90), ("5m", 300), ("1h 30m", 5400)]
)
def test_durations(text, seconds):
    assert parse_duration(text, "--timeout") == seconds


def test_only_a_perfect_rate_reads_as_100():
    assert [percent(rate) for rate in (1, 0.9999, 0.0001, 0)] == ["100.0%", "99.9%", "0.1%", "0.0%"]
