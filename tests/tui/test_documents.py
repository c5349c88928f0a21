"""A trial's parts show what was recorded."""

import json

import pytest

from passgrid.core.base.text import head_and_tail
from passgrid.core.records.diffs import files_in
from passgrid.core.records.events import Step, TrialDetail, Usage
from passgrid.core.records.events import StepKind as Kind
from passgrid.tui.documents.differing import WRONG_BESIDE_RIGHT
from passgrid.tui.documents.sections import files_summary
from passgrid.tui.documents.side_by_side import PairedRow, SideBySide
from passgrid.tui.documents.steps import StepPart
from passgrid.tui.documents.trial import with_steps
from passgrid.tui.lines import fit
from passgrid.tui.paragraphs import Fold, paragraphs_in


def lines(part, fold):
    return [each.text for each in paragraphs_in(part.blocks(fold, coloured=True))]


def shown(fold, result="", **arguments):
    return lines(StepPart([Step(Kind.TOOL, "f", result, arguments)], 1), fold)


def test_a_text_that_looks_like_another_value_keeps_its_quotes():
    unfolded = shown(Fold.SHORT, a="20", b=20, c="true", d="x ", e="", f="two words")[1:]
    assert unfolded == ['a: "20"', "b: 20", 'c: "true"', 'd: "x "', 'e: ""', "f: two words"]


@pytest.mark.parametrize("result", ['{"p": 1.10, "e": 1e400, "s": "é"}', '{"n": NaN}'])
def test_a_result_keeps_its_numbers_as_written(result):
    assert shown(Fold.SHORT, result)[1:] == [result]


def test_the_gist_of_a_failure_is_its_red_line():
    result = json.dumps({"exit_code": 2, "stdout": "\x1b[31mtest_a FAILED\x1b[0m\n39 passed"})
    assert shown(Fold.SHUT, result, command="pytest") == ["f $ pytest → exit 2: test_a FAILED"]


def test_folds_keep_the_mark_of_a_cut_and_the_end_of_a_long_line():
    assert any(
        "characters cut" in line for line in shown(Fold.SHORT, head_and_tail("row\n" * 999, 400))
    )
    (_, line) = shown(Fold.SHORT, "x" * 1594 + "NEEDLE")
    assert "1,000 more characters" in line and line.endswith("NEEDLE")


def test_a_reply_that_only_calls_shares_the_line_of_its_call():
    silent = Step(Kind.MODEL, "m", usage=Usage(5, 2))
    steps = [silent, Step(Kind.TOOL, "f"), Step(Kind.MODEL, "m", "Done."), silent]
    document = with_steps({}, steps, {})
    assert document.keys == [2, 3, 4] and document.shown_at(1) == 2
    ((headline,),) = document.part(2).blocks(Fold.SHORT, coloured=False)[0]
    assert headline.margin == "7 tok" and "asked for by m in step 1" in headline.text
    detail = TrialDetail("t", 1, "default", steps=steps)
    assert SideBySide(detail, detail).row_of(1) == PairedRow(0)


def test_side_by_side_a_row_shows_where_its_steps_begin_to_differ():
    def detail(end):
        return TrialDetail("t", 1, "default", steps=[Step(Kind.TOOL, "f", "same " * 99 + end)])

    row = (
        SideBySide(detail("UTC"), detail("LOCAL"))
        .document({}, {}, [], WRONG_BESIDE_RIGHT)
        .part(PairedRow(0))
    )
    assert lines(row, Fold.SHUT) == ["f …e same same UTC", "f …e same same LOCAL"]


def test_a_change_without_a_patch_is_a_file_too():
    diff = (
        '--- "a/t\\tb"\n+++ "b/t\\tb"\n@@ -1 +1 @@\n-Files a/x and b/x differ\n+The end\n\n'
        "Binary files /dev/null and b/z and y.bin differ\n"
        "Large files a/big and /dev/null differ, and the diff was cut to leave them out\n"
        "The diff was cut, and leaves out 2 more files\n"
    )
    assert [name for name, _ in files_in(diff)] == ["t\\tb", "z and y.bin", "big", "other changes"]
    assert files_summary(diff).startswith("3 files +1 -1")


def test_a_line_that_is_cut_between_two_spans_says_so():
    assert fit([("abc", "one"), ("def", "other")], 3) == [("ab…", "one")]
