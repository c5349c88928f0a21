"""`show` prints one trial of any source."""

import json

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from passgrid.cli.commands.group import passgrid as commands
from passgrid.core.analysis.recording.writer import Writer
from passgrid.core.base.errors import PassgridError
from passgrid.core.records import steps
from passgrid.core.records.events import Step, TrialDetail

from support import ROOT, foreign, passgrid, write
from support.recordings import campaign, record


@pytest.fixture
def show(capsys):
    def run(source, task, attempt, *options, format="json"):
        trial = [str(source), "--task", task, "--attempt", str(attempt)]
        commands.main(["show", *trial, "--format", format, *options], standalone_mode=False)
        printed = capsys.readouterr().out
        return json.loads(printed) if format == "json" else printed

    return run


def with_detail(stream, **fields):
    for event in stream:
        yield replace(event, **fields) if isinstance(event, TrialDetail) else event


def test_a_trial_as_json_and_as_text(show):
    path = record(campaign({"a": "PF"}))
    expected = {
        "task": "a",
        "attempt": 2,
        "outcome": "fail",
        "mode": "wrong answer",
        "reason": "got wrong",
        "answer": "wrong",
        "steps": [
            {"tool": "look", "arguments": {"at": "shelf"}, "result": "a shelf"},
            {"tool": "pick", "arguments": {"which": "wrong"}, "result": "done"},
        ],
        "diff": None,
        "notes": [],
        "cost": 0.01,
        "tokens": 15,
        "seed": 1002,
    }
    assert expected.items() <= show(path, "a", 2).items()
    text = show(path, "a", 2, format="text")
    assert text.startswith("a #2: fail (wrong answer)\n") and '2  pick(which="wrong")' in text


@pytest.mark.parametrize(
    "reported",
    [
        {"tool": "refund", "arguments": {}, "error": "amount is missing", "writes": True},
        {"model": "m", "text": "Done.", "input_tokens": 8, "duration": 1.2, "tools": ["refund"]},
        {"role": "user", "text": ""},
        {"handoff": "billing", "agent": "triage", "arguments": {"order_id": 7}},
    ],
)
def test_a_step_is_shown_as_it_was_reported(reported):
    assert steps.record_of(steps.step_from(reported, at=0)) == reported


def test_conditions_imports_and_suites(show):
    path = record(campaign({"a": "P"}, conditions=("old", "new")))
    assert show(path, "a", 1)["condition"] == "old"
    assert show(path, "a", 1, "--condition", "new") == show(f"{path}#new", "a", 1)

    foreign.inspect_archive("run.eval", [foreign.inspect_sample(*t) for t in foreign.TRIALS])
    imported = show("run.eval", "2", 2)
    assert imported["outcome"] == "fail" and imported["steps"][-1]["tool"] == "add"

    write("cases.csv", "task,passed\nlookup,true\nrefund,false\n")
    passgrid("run", "-n", 1, "--results", "{dir}/o.csv", "--", "cp", "cases.csv", "{dir}/o.csv")
    assert show("latest", "refund", 1)["outcome"] == "fail"


def test_a_trial_that_cannot_be_shown_says_why(show):
    path = record(campaign({"alpha": "P-"}, stop=None))
    writer = Writer.reopen(path)
    assert show(path, "alpha", 1)["outcome"] == "pass"
    for source, task, attempt, words in [
        (path, "alpah", 1, "no task 'alpah'.*alpha"),
        (path, "alpha", 2, "still running"),
        (path, "alpha", 10**30, "has not run.*has: 1"),
        (ROOT / "tests/frozen/format-1-monitor.jsonl", "nil", 1, "has no run 1 with the kind"),
    ]:
        with pytest.raises(PassgridError, match=words):
            show(source, task, attempt)
    writer.close()
    assert show(path, "alpha", 2)["outcome"] == "unfinished"


def test_an_agents_text_stays_text(show):
    text = "\x1b]0;title\x07\x9b2J\r```\n````\n# Heading <img src=x> [link](http://x) @name"
    step = Step("tool", text, text, {text: text}, error=text, agent=text)
    stream = campaign({text: "F"}, answer=text)
    path = record(with_detail(stream, diff=text, stderr=text, steps=[step]))
    assert show(path, text, 1)["diff"] == text
    for format in ("text", "markdown"):
        printed = show(path, text, 1, format=format)
        assert printed.replace("\n", "").isprintable()
    page = MarkdownIt().render(printed)
    assert not any(tag in page for tag in ("<h1", "<img", "<a "))
