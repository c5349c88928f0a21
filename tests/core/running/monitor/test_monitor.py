import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import passgrid as library
from passgrid.core.analysis.sources.opening import findings_of, open_source
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.records.events import MonitorSettings, StopRule
from passgrid.core.running.capture.otlp import Evaluation, Export
from passgrid.core.running.capture.spans import Span
from passgrid.core.running.monitor.session import held_to
from passgrid.core.running.monitor.table import TableSource
from passgrid.core.running.monitor.traces import Assembler

from support import PASSGRID, events_in, passgrid, report_of, start, wait_until, write
from support.recordings import campaign, record, trial
from support.screens import driving
from support.terminal import Terminal


def rows(*passes, **more):
    return "".join(json.dumps({"task": "a", "passed": passed, **more}) + "\n" for passed in passes)


def read_all(source):
    runs = []
    while not source.ended and (some := source.read()) is not None:
        runs += some
    return "".join(run.outcome[0].upper() for run in runs)


def test_once_reports_the_run_that_raised_the_alarm_and_runs_the_command():
    write(
        "runs.jsonl",
        rows(*[True] * 20) + "{broken\n" + rows(None, *[False] * 15, mode="$(touch pwned)"),
    )
    found = report_of(
        "monitor",
        "runs.jsonl",
        "--once",
        "--min-rate",
        "90%",
        "--on-alarm",
        'cat > told; echo "$PASSGRID_ALARM" >> told',
        code=1,
    )
    assert (found["alarm_at"], found["runs"], found["trials"]["errors"]) == (29, 36, 1)
    assert "Line 21 is left out" in found["warnings"][0]
    assert (
        '"run": 29' in Path("told").read_text() and "fallen below 90.0%" in Path("told").read_text()
    )
    assert report_of("report", "latest") == found
    assert "ALARM at run 29" in passgrid("replay", "latest").stdout
    assert "ALARM" in passgrid("watch", "latest").stderr
    assert passgrid("watch", "latest", "--display", "none").stderr == ""
    assert "monitor's recording" in passgrid("resume", "latest", code=2).stderr


def test_standard_input_and_a_baseline():
    library.run(lambda input: True, range(20), 5, record="before.jsonl")
    command = [PASSGRID, "monitor", "--baseline", "before.jsonl", "--format", "json"]
    for passes, code in (([True] * 60, 0), ([True, False] * 30, 1)):
        done = subprocess.run(command, input=rows(*passes), capture_output=True, text=True)
        assert (done.returncode, json.loads(done.stdout)["runs"]) == (code, 60)


def test_reruns_in_a_baseline_do_not_raise_the_level_of_a_mode():
    def levels(*reruns):
        outcomes = {"fell": "FF"} | {f"t{number}": "PP" for number in range(30)}
        stream = list(campaign(outcomes, StopRule(2, suspect_attempts=20), stop=None))
        for attempt in reruns:
            stream += trial(("fell", attempt, "default"), "F", 100.0 + attempt)
        with open_source(record(stream)) as recording:
            return held_to(findings_of(recording), MonitorSettings()).baseline_modes

    assert levels(*range(3, 21)) == levels()
    assert levels()["wrong answer"] > levels()[""]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["runs.csv", "--once"], "--outcome-column"),
        (["tools.jsonl", "--once", "--min-rate", "90%"], "no run has a verdict"),
        (
            ["tools.jsonl", "--once", "--outcome-column", "godo"],
            "none of good, tools is an outcome",
        ),
        (["gone.csv"], "no such file"),
        (["runs.csv", "--min-rate", "100%"], "between 0% and 100%"),
        (["--listen", "127.0.0.2:0"], "on loopback"),
    ],
)
def test_bad_input(arguments, words):
    write("runs.csv", "task,colour\na,red\n")
    write("tools.jsonl", '{"good": false, "tools": ["a"]}')
    assert words in passgrid("monitor", *arguments, code=2).stderr


@pytest.mark.parametrize(
    "data",
    [
        b"task,passed\na,true\nb,false\nc,1",
        b"\xef\xbb\xbfsep=;\r\nNightly runs;\r\n\r\nTask;Passed\r\na;WAHR\r\n;\r\nb;FALSCH\r\nTask;Passed\r\nc\xe9;1\r\n",
        "task\tpassed\ra\tyes\rb\tno\rc\tyes\r".encode("utf-16"),
        b'task,passed,reason\na,true,"two\nlines"\nx,true,"never closed\nb,false,\ny,true,one,too many\nc,true,\n',
        b'{"task": "a", "result": "42", "score": 1.0}\n[1]\n{"passed": fal\n{"task": "b", "passed": false, "cost": NaN}\n{"passed": "maybe"}\n{"ok": true}',
        b'{"id": 1, "passed": true}\n{"id": 2, "passed": false}\n{"id": 1, "passed": true}\n{"id": 3, "passed": true}\n',
    ],
)
def test_tables_as_people_save_them_and_lines_that_cost_only_themselves(data):
    Path("runs").write_bytes(data)
    source = TableSource(Path("runs"), False, ImportOptions(), lambda text: None)
    assert read_all(source) + "".join(run.outcome[0].upper() for run in source.close()) == "PFP"


def test_a_decimal_comma_in_a_duration_or_a_cost():
    path = write("runs.csv", "task;passed;duration;cost\na;1;1,5;$0,25\n")
    source = TableSource(path, False, ImportOptions(), lambda text: None)
    (run,) = source.read()
    source.close()
    assert (run.duration, run.usage.cost) == (1.5, 0.25)


def test_a_table_in_windows_1252_is_noted_in_the_report():
    Path("runs.csv").write_text("task,passed\ncafé,1\n", encoding="cp1252")
    report = report_of("monitor", "runs.csv", "--once")
    assert report["kinds"][0]["kind"] == "café"
    assert report["warnings"] == [
        "runs.csv is not UTF-8, so it was read as Windows-1252. Save it as UTF-8."
    ]


def test_growth_rotation_truncation_and_replacement_lose_nothing_and_repeat_nothing():
    path = write("runs.csv", "task,passed\na,true\nb,fal")
    source = TableSource(path, True, ImportOptions(), lambda text: None)
    assert read_all(source) == "P"
    with path.open("a") as old:
        path.rename("runs.1")
        path.touch()
        assert read_all(source) == ""
        old.write("se\nc,true")
    path.write_text("passed,task\nfalse,d\n")
    assert read_all(source) == "FPF"
    path.write_text("task,passed\ne,true\nf,true\ng,true\n")  # Truncated, and longer already.
    assert read_all(source) == "PPP"
    os.replace(write("new", "task,passed\nh,false\n"), path)
    assert read_all(source) == "F"
    path.write_text("i,fail\nj,passed\n")  # Truncated, with no new header.
    assert read_all(source) == "FP"
    path.write_text("")
    assert read_all(source) == ""
    path.write_text(rows(True))
    assert read_all(source) == "P"
    source.close()


SERVICE = """
import sys
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

traces, logs = TracerProvider(), LoggerProvider()
for _ in range(2):  # So that every span comes twice.
    traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(sys.argv[1] + "/v1/traces")))
logs.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter(sys.argv[1] + "/v1/logs")))
tracer, logger = traces.get_tracer("shop"), logs.get_logger("judge")
for number in range(6):
    with tracer.start_as_current_span("invoke_agent", attributes={"gen_ai.agent.name": "refunds"}):
        for tool in "ab":
            with tracer.start_as_current_span(tool, attributes={"gen_ai.operation.name": "execute_tool"}):
                pass
        if number:
            said = {"gen_ai.evaluation.name": "correct", "gen_ai.evaluation.score.value": float(number != 2)}
            logger.emit(event_name="gen_ai.evaluation.result", attributes=said)
with tracer.start_as_current_span("GET /health"):
    pass
traces.shutdown()
"""


def test_the_real_opentelemetry_sdk_feeds_it():
    pytest.importorskip("opentelemetry.sdk.version", "1.38")  # The service emits events by name.
    with start("monitor", "--listen", 0, "--format", "json", "--record", "m.jsonl") as monitor:
        try:
            address = monitor.stderr.readline().split()[-1]
            subprocess.run([sys.executable, write("service.py", SERVICE), address], check=True)
            with httpx.Client(base_url=address, trust_env=False) as client:
                refused = [
                    client.post("/v1/traces", content=b"\xff"),
                    client.post("/v1/traces", content=bytes(64 * 2**20 + 1)),
                    client.post("/v1/traces", json={}, headers={"origin": "null"}),
                ]
            wait_until(lambda: len(events_in("m.jsonl", "result")) == 5)
        finally:
            monitor.send_signal(signal.SIGINT)
        found = json.loads(monitor.communicate()[0])
    assert [reply.status_code for reply in refused] == [400, 413, 403]
    assert found["trials"] == {"passed": 4, "failed": 1, "errors": 0, "unjudged": 1}
    assert (found["kinds"][0]["kind"], found["consistency"], monitor.returncode) == (
        "refunds",
        1,
        130,
    )


def test_a_verdict_that_comes_late_or_by_response_id_counts_once():
    span = Span(
        "t/1", "t/", "chat", 0, 1, {"gen_ai.request.model": "m", "gen_ai.response.id": "r"}, ""
    )
    verdict = Evaluation("", {"gen_ai.evaluation.score.label": "fail", "gen_ai.response.id": "r"})
    assembler = Assembler(ImportOptions(), patience=30)
    assembler.add(Export([span], []), 0)
    assert assembler.due(29) == []
    (first,) = assembler.due(30)
    first.number = 7
    assembler.add(Export([span], [verdict, verdict]), 40)
    assert [(run.number, run.outcome) for run in assembler.due(99)] == [(7, "fail")]


@pytest.mark.anyio
async def test_a_replay_shows_the_alarm_only_once_it_has_happened():
    from passgrid.core.analysis.recording.feeds import Replay
    from passgrid.core.analysis.sources.opening import open_source
    from passgrid.tui.monitor import MonitorApp

    write("runs.jsonl", rows(*[True] * 30, *[False] * 12, tools=["look", "pay"], reason="[/b] no"))
    passgrid("monitor", "runs.jsonl", "--once", "--min-rate", "90%", code=1)
    with open_source("latest") as recording:
        (replay := Replay(recording, 1)).playing = False
        async with driving(MonitorApp(replay), (80, 24)) as screen:
            assert "Waiting for the first run" in screen.text and "ALARM" not in screen.text
            replay.seek(replay.length)
            await screen.until("Run 38: The pass")
            assert "pay()" in await screen.press("enter") and "[/b] no" in screen.text


def test_the_live_screen_in_a_terminal():
    path = write("runs.jsonl", rows(True))
    with Terminal("monitor", str(path), "--min-rate", "90%") as terminal:
        terminal.expect("Objective 90%")
        with path.open("a") as file:
            file.write(rows(*[False] * 12))
        terminal.expect("ALARM")
        terminal.send("q")
        assert terminal.exit_code() == 1


def test_kinds_rank_by_their_rates_and_rare_ones_come_last():
    counts = {"busy": (72, 28), "quiet": (7, 3), "good": (9, 1), "rare": (0, 1)}
    rows = [
        f"{kind},{passed}\n"
        for kind, (passes, fails) in counts.items()
        for passed in ["true"] * passes + ["false"] * fails
    ]
    write("kinds.csv", "task,passed\n" + "".join(rows))
    kinds = report_of("monitor", "kinds.csv", "--once")["kinds"]
    assert [each["kind"] for each in kinds] == ["quiet", "busy", "good", "rare"]
