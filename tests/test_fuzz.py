"""Spoiled input of every kind that passgrid reads. Only its own errors may come out.

FUZZ_ROUNDS=3000 digs deeper.
"""

import contextlib
import json
import os
import random
from pathlib import Path

import msgspec
import pytest

from passgrid.core.analysis.diagnosis.diagnoser import Diagnoser
from passgrid.core.analysis.diagnosis.explanation import Explanation
from passgrid.core.analysis.recording.writer import encode
from passgrid.core.analysis.reports import campaign as campaign_report
from passgrid.core.analysis.reports import (
    comparison,
    explanation,
    exports,
    json_form,
    monitored,
    render_html,
    render_markdown,
    render_text,
)
from passgrid.core.analysis.sources.opening import findings_of, open_source
from passgrid.core.base.errors import PassgridError
from passgrid.core.input.chat import anthropic, openai, responses
from passgrid.core.input.datasets.reading import read_suite
from passgrid.core.input.settings import campaign
from passgrid.core.input.settings.schema import ImportOptions, Settings
from passgrid.core.records import steps
from passgrid.core.records.events import MonitorSettings
from passgrid.core.running.capture import otlp
from passgrid.core.running.monitor.session import Monitor
from passgrid.core.running.monitor.table import TableSource
from passgrid.core.running.monitor.traces import Assembler
from passgrid.core.running.providers.errors import ProviderError
from passgrid.core.running.providers.replies import read_reply

from support import ROOT, foreign
from support.servers import chat, claude

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 40))
DEEP = "@deep@"
ODD = [
    None,
    True,
    0,
    -1,
    0.5,
    10**30,
    1e308,
    float("nan"),
    "",
    " ",
    "x",
    "\ud800",
    "\0",
    "9" * 5000,
    [],
    [[]],
    [None],
    ["a"],
    {},
    {"": None},
    [{}],
    DEEP,
]


def spoiled(document, chance):
    """The JSON of a document, with a value or two replaced, swapped or gone."""
    holder = [json.loads(json.dumps(document))]
    places, pending = [], [holder]
    while pending:
        node = pending.pop()
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            places.append((node, key, node[key]))
            if isinstance(node[key], dict | list):
                pending.append(node[key])
    for node, key, _ in chance.sample(places, min(chance.randint(1, 2), len(places))):
        if isinstance(node, dict) and chance.random() < 0.15:
            del node[key]
        else:
            node[key] = json.loads(
                json.dumps(chance.choice([*ODD, *(chance.choice(places)[2] for _ in range(6))]))
            )
    depth = chance.choice((90, 400, 900, 100_000))
    return json.dumps(holder[0]).replace(f'"{DEEP}"', "[" * depth + "]" * depth).encode()


def scrambled(data, chance):
    at, length = chance.randrange(len(data)), chance.randrange(4)
    junk = chance.choice(
        [
            b"",
            b"\n",
            b'"',
            b"\xff",
            b"\0",
            b"[",
            b"{",
            b",",
            b"=",
            b".",
            b"<",
            b"&",
            b"*a",
            b"9" * 30,
            data[:at][-20:],
        ]
    )
    return data[:at] + junk + data[at + length :]


def variants(name, document):
    chance = random.Random(name)
    for _ in range(ROUNDS):
        if isinstance(document, bytes):
            yield scrambled(document, chance)
        else:
            yield spoiled(document, chance)


def report_in_every_form(path):
    with contextlib.suppress(PassgridError), open_source(path) as recording:
        if recording.state.origin.is_monitor:
            recording.catch_up()
            return json.dumps(monitored.as_dict(recording.state, [], None), allow_nan=False)
        found = findings_of(recording)
        why = Explanation(Diagnoser(found.trials).whole())
        both = comparison.ComparisonReport(found, found, ("a", "b"), found.state.rule, 0.05)
        for write in (exports.as_csv, exports.as_junit):
            write(found)
        for document in (campaign_report.document(found), explanation.document(why, [], [], True)):
            for render in (render_text.as_text, render_markdown.as_markdown, render_html.as_html):
                render(document)
        json.dumps(
            [
                json_form.as_dict(found),
                explanation.as_dict(why, [], []),
                comparison.as_dict(both),
            ],
            allow_nan=False,
        )
        return True


@pytest.mark.parametrize(
    "name",
    ["tau_bench", "tau2", "terminal_bench", "swe_bench", "promptfoo", "junit", "inspect", "harbor"],
)
def test_other_tools_results(name):
    if name == "inspect":
        source = path = foreign.dump(
            "log.json",
            foreign.inspect_header()
            | {"samples": [foreign.inspect_sample(*each) for each in foreign.TRIALS]},
        )
    elif name == "harbor":
        source = Path(foreign.harbor_job())
        path = min(source.glob("*/result.json"))
    else:
        source = Path(getattr(foreign, name)())
        path = min(source.rglob("*.json")) if source.is_dir() else source
    whole = Path(path).read_bytes()
    opened = 0
    for data in variants(name, whole if name == "junit" else json.loads(whole)):
        Path(path).write_bytes(data)
        if report_in_every_form(source):
            opened += 1
    assert opened


@pytest.mark.parametrize("name", ["campaign", "monitor"])
def test_recordings(name):
    lines = (ROOT / f"tests/frozen/format-1-{name}.jsonl").read_bytes().splitlines()
    chance = random.Random(0)
    opened = 0
    for _ in range(2 * ROUNDS):
        at = chance.choice([0, *[chance.randrange(len(lines))] * 3])
        Path("r.jsonl").write_bytes(
            b"\n".join([*lines[:at], spoiled(json.loads(lines[at]), chance), *lines[at + 1 :], b""])
        )
        if report_in_every_form("r.jsonl"):
            opened += 1
    assert opened > ROUNDS


CAMPAIGN = b"""
tasks = "t.csv"
attempts = 3
precision = "3%"
min_pass_all = "2:50%"
forbid = ["rm"]
max_calls = { "*" = 3 }
mode = { rude = "no+" }
[agent]
command = ["python", "a.py"]
faults = { timeout = "5%" }
[conditions.b]
agent.env.X = 1
[[checks]]
weight = 2
[prices.m]
input = 1
output = 2
"""
TASKS = {
    "t.csv": b'id,input,expected\n1,"a, b",c\n2,d,e\n',
    "t.yaml": b"base: &a 1\ntasks:\n  - {id: 1, input: *a}\n  - id: 2\n    input: |\n      b\n",
    "t.json": {"tasks": [{"id": 1, "input": {"a": [1]}, "expected": 2}, {"id": 2, "input": "b"}]},
}


@pytest.mark.parametrize("name", [*TASKS, "c.toml"])
def test_task_and_campaign_files(name):
    refusals = []
    for data in variants(name, TASKS.get(name, CAMPAIGN)):
        path = Path(name)
        path.write_bytes(data)
        try:
            found = (
                read_suite(path, Settings()).tasks if name in TASKS else [campaign.load(path, {})]
            )
            assert all(encode(each) for each in found)
        except PassgridError as error:
            refusals.append(error)
    assert refusals and all(error.remedy and error.file for error in refusals)


def test_settings_of_any_type():
    import tomllib

    accepted = 0
    for data in variants(
        "settings",
        tomllib.loads(CAMPAIGN.decode()) | {"require_order": [["a", "b"]], "handoff": {"a": ["b"]}},
    ):
        with contextlib.suppress(PassgridError):
            try:
                given = json.loads(data)
            except RecursionError:
                continue
            if isinstance(given, dict) and campaign.load(None, given).agents():
                accepted += 1
    assert accepted


@pytest.mark.parametrize("dialect", [openai, anthropic, responses])
def test_model_replies(dialect):
    whole = {openai: chat("hi", ("a", {"b": 1})), anthropic: claude("hi", ("a", {"b": 1}))}
    item = {"type": "function_call", "call_id": "1", "name": "a", "arguments": "{}"}
    read = 0
    for data in variants(
        dialect.__name__, whole.get(dialect, {"output": [item], "usage": {"input_tokens": 1}})
    ):
        for body in (data, b"data: " + data + b"\n\ndata: [DONE]\n\n"):
            with contextlib.suppress(ProviderError):
                encode(read_reply(dialect, body).usage)
                read += 1
    assert read


def test_steps():
    whole = {
        "tool": "a",
        "arguments": {"b": [1]},
        "result": "c",
        "usage": {"input_tokens": 1},
        "tools": [{"name": "a", "parameters": {}}],
        "duration": 1,
    }
    made = []
    for data in variants("steps", whole):
        with contextlib.suppress(RecursionError):
            record = json.loads(data)
            if isinstance(record, dict):
                made.append(steps.step_from(record, 0))
    assert [msgspec.json.decode(encode(step), type=type(step)) for step in made if step]


def test_telemetry():
    def attributes(**values):
        return [
            {"key": f"gen_ai.{key.replace('__', '.')}", "value": value}
            for key, value in values.items()
        ]

    said = attributes(
        evaluation__name={"stringValue": "e"}, evaluation__score__value={"doubleValue": 1}
    )
    span = {
        "traceId": "ab",
        "spanId": "01",
        "name": "s",
        "startTimeUnixNano": "1",
        "endTimeUnixNano": "9",
        "status": {"code": 2},
    }
    span |= {
        "attributes": attributes(
            operation__name={"stringValue": "chat"}, usage__input_tokens={"intValue": "3"}
        )
    }
    span |= {"events": [{"name": "gen_ai.evaluation.result", "attributes": said}]}
    runs = []
    for data in variants("otlp", {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}):
        for kind in ("application/json", "application/x-protobuf"):
            with contextlib.suppress(otlp.Undecodable):
                assembler = Assembler(ImportOptions(), 1)
                assembler.add(otlp.decode(data, "traces", kind, ""), 0)
                runs += assembler.due(9)
    assert runs and all(map(encode, runs))


def test_a_monitored_table():
    whole = {
        "id": 1,
        "task": "a",
        "passed": False,
        "mode": "m",
        "cost": 1,
        "duration": 2,
        "steps": [{"tool": "a", "arguments": {}}, "b"],
    }
    rows = b"task,passed,tools\n" + b"\n".join(variants("csv", b'a,true,"b c"\nd,0,e'))
    for name, data in (("r.jsonl", b"{}\n" + b"\n".join(variants("rows", whole))), ("r.csv", rows)):
        path = Path(name)
        path.write_bytes(data)
        monitor = Monitor(
            lambda warn, path=path: TableSource(path, False, ImportOptions(), warn),
            MonitorSettings(),
            None,
            None,
            None,
        )
        monitor.run()
        with open_source(monitor.path) as recording:
            recording.catch_up()
            assert recording.state.runs == monitor.state.runs > 0 and not recording.damaged
