"""Failing runs and saved trials become tasks."""

import json
import os
from pathlib import Path

import pytest

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.datasets.reading import read_suite
from passgrid.core.input.settings.schema import ImportOptions, Settings
from passgrid.core.records.events import MonitorSettings, Step, StepKind, Task, TrialDetail
from passgrid.core.running.capture.otlp import Evaluation, Export
from passgrid.core.running.capture.spans import Span
from passgrid.core.running.drafting.saving import append_task, with_calls_expected
from passgrid.core.running.monitor.session import Monitor
from passgrid.core.running.monitor.traces import Assembler

from support import outcomes, passgrid, report_of, write
from support.recordings import campaign, record
from support.screens import replaying
from support.servers import chat


def failures(source, code=0):
    done = passgrid("draft", "--failures", source, code=code)
    write("failures.jsonl", done.stdout)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def monitor(*rows, **options):
    write("runs.jsonl", "\n".join(json.dumps({"passed": False} | row) for row in rows))
    passgrid("monitor", "runs.jsonl", "--once", "--record", "m.jsonl", **options)


def test_a_campaigns_failing_tasks_keep_their_own_expectations():
    tasks = [Task("a", "one", "right"), Task("b", "two", "right"), Task("c", "two", "right")]
    tasks += [Task("d", "three"), Task("e", "four", fields={"output": "wrong"})]
    path = record(campaign({"a": "PE", "b": "PF", "c": "FF", "d": "PP", "e": "FP"}, tasks=tasks))
    failures(path)
    assert read_suite(Path("failures.jsonl"), Settings()).tasks == [tasks[1], tasks[4]]


def test_a_monitor_keeps_failing_runs_for_show_and_for_drafts(serve):
    steps = [{"tool": "refund", "arguments": {"amount": 900}}]
    said = [{"role": "user", "content": "Cancel it"}, {"role": "assistant", "content": "Never"}]
    monitor(
        {"input": "a private matter", "passed": True},
        {"kind": "refund", "input": "Refund 7", "trace_id": "t2", "steps": steps},
        {"input": "Refund 7", "reason": "too much"},
        {"messages": said, "answer": "Never", "reason": "rude"},
        {"prompt": "2 + 2, key open-sesame-1", "expected": "4", "output": "5"},
        {"input": "x" * 10**6, "steps": ["a"] * 5_000},
        {"reason": "no input"},
        env=os.environ | {"MY_TOKEN": "open-sesame-1"},
    )
    recorded = Path("m.jsonl").read_text()
    assert len(recorded) < 100_000 and "private" not in recorded and "sesame" not in recorded
    for choice in (["--task", "t2"], ["--task", "refund"], ["--attempt", 2]):
        shown = report_of("show", "m.jsonl", *choice)
        assert (shown["input"], shown["steps"], shown["trace_id"]) == ("Refund 7", steps, "t2")
    assert passgrid("show", "m.jsonl").stdout.startswith("all, run 7: fail")

    tasks, notes = failures("m.jsonl")
    assert [(task["input"], task["expected"]) for task in tasks] == [
        ("Refund 7", None),
        ("Cancel it", None),
        ("2 + 2, key [secret:MY_TOKEN]", "4"),
    ]
    assert "900" not in str(tasks) and "Never" not in str(tasks) and "rude" in tasks[1]["rubric"]
    assert "1 with no input" in notes and "1 whose text was too long" in notes
    judge = ["--judge-model", "j", "--judge-base-url", serve(chat("fail")).url]
    report = report_of("run", "--tasks", "failures.jsonl", "-n", 1, *judge, "--", "cat")
    assert list(outcomes(report).values()) == ["F"] * 3


def test_failures_without_any_input_are_no_success():
    monitor({"kind": "a"})
    assert failures("m.jsonl", code=4)[0] == []


def test_a_trace_that_fails_late_has_its_input_steps_and_id():
    asked = [
        {"role": "system", "parts": [{"type": "text", "content": "Be brief."}]},
        {"role": "user", "parts": [{"type": "text", "content": "Refund 7"}]},
    ]
    attributes = {"gen_ai.request.model": "m", "gen_ai.input.messages": json.dumps(asked)}
    verdict = Evaluation("ab12", {"gen_ai.evaluation.score.label": "fail"})

    class Source:
        label = "traces"
        ended = False
        assembler = Assembler(ImportOptions(), patience=0)

        def read(self):
            self.assembler.add(
                Export([Span("ab12/1", "ab12/", "chat", 0, 1, attributes, "")], []), 0
            )
            self.ended = True
            return self.assembler.due(1)

        def close(self):
            assert "Refund" not in Path("m.jsonl").read_text()
            self.assembler.add(Export([], [verdict]), 2)
            return self.assembler.due(3)

    Monitor(lambda warn: Source(), MonitorSettings(), None, Path("m.jsonl"), None).run()
    shown = report_of("show", "m.jsonl", "--task", "ab12")
    assert (shown["outcome"], shown["input"], len(shown["steps"])) == ("fail", "Refund 7", 1)


@pytest.mark.anyio
async def test_a_key_saves_a_trial_with_its_calls():
    write("saved-tasks.jsonl", '{"id": "a", "question": "mine", "expected": "x"}')
    async with replaying(record(campaign({"a": "P"})), size=(80, 24)) as screen:
        assert "will expect its 2 calls" in await screen.press("enter", "w")
        assert "Saved as 'a-2'" in await screen.press("enter")
        assert "has this task already" in await screen.press("w", "enter")
    mine, saved = read_suite(Path("saved-tasks.jsonl"), Settings()).tasks
    assert (mine.input, saved.input, saved.expected) == ("mine", "do a", "right")
    assert saved.fields["expected_calls"] == [
        {"tool": "look", "arguments": {"at": "shelf"}},
        {"tool": "pick", "arguments": {"which": "right"}},
    ]


@pytest.mark.parametrize(
    ("steps", "calls"),
    [
        ([], None),
        ([Step(StepKind.MODEL)], []),
        ([Step(StepKind.TOOL, "a", error="down")], None),
        (
            [Step(StepKind.TOOL, "a", arguments={"key": "[secret:K]", "n": 1})],
            [{"tool": "a", "arguments": {"n": 1}}],
        ),
    ],
)
def test_only_calls_that_could_be_made_again_are_expected(steps, calls):
    task, _ = with_calls_expected(Task("a"), TrialDetail("a", 1, "", steps=steps))
    assert task.fields.get("expected_calls") == calls


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", b"id,input\na,b\n"),
        ("t.jsonl", b'[\n{"input": "a"},\n{"input": "b"}\n]'),
        ("t.jsonl", b'{"problem": "a", "ideal": "b"}\n'),
        ("t.jsonl", b'{"input": "a"}\n{"input": "b'),
        ("t.jsonl", '{"input": "a"}\n'.encode("utf-16")),
        ("t.jsonl", b'{"type":"campaign","format":3,"input":"a"}\n'),
    ],
)
def test_a_file_that_a_line_would_damage_is_left_alone(name, content):
    Path(name).write_bytes(content)
    with pytest.raises(PassgridError):
        append_task(Task("new", "hello", "x"), Path(name))
    assert Path(name).read_bytes() == content
