import itertools

import pytest

from passgrid.tui.lines import cell_len
from passgrid.tui.names import ShortNames, condition_letter

LISTS = {
    "at the end": [f"acme/frontier-max-2026-08-instruct-v{n}" for n in range(12)],
    "in the middle": [f"acme/frontier-{size}-2026-08-instruct" for size in ("nano", "mini", "pro")],
    "in two places": [
        f"support-{a}-agent-with-{b}-prompt-final"
        for a, b in itertools.product(("mid", "big"), ("old", "new"))
    ],
    "within a word": [f"averyveryverylongname{n}thatgoesonandonandon" for n in range(10)],
    "among many": [f"refund-{side}-window-{n}" for side in ("in", "out") for n in range(400)],
    "in wide letters": [f"返金の依頼-{word}-確認してください" for word in ("東京", "大阪")],
}


@pytest.mark.parametrize("width", [12, 15, 20])
@pytest.mark.parametrize("where", LISTS)
def test_short_names_can_be_told_apart(where, width):
    names = ShortNames(LISTS[where])
    shown = {names.at(index, width) for index in range(len(names.names))}
    assert len(shown) == len(names.names)
    assert {cell_len(name) for name in shown} == {width}


def test_a_word_that_all_names_have_goes_first():
    names = ShortNames(["simulated-legacy", "simulated-tiny"])
    assert [names.at(index, 8) for index in (0, 1)] == ["…legacy ", "…tiny   "]


def test_letters_go_on_past_z():
    assert [condition_letter(n) for n in (0, 25, 26, 701, 702)] == ["A", "Z", "AA", "ZZ", "AAA"]
