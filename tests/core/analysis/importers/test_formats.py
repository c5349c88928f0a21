import json
import os
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import passgrid
from passgrid import PassgridError
from passgrid.core.analysis.importers import inspect_log
from passgrid.core.analysis.sources.opening import open_source
from passgrid.core.records.events import Slot

from support import foreign, outcomes, report_of, write
from support import passgrid as command
from support.foreign import FORMATS, ROWS


def load(*sources, **choices):
    return passgrid.load(*sources, **choices).to_dict()


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_campaign(name):
    report = load(source := FORMATS[name]())
    assert list(outcomes(report).items()) == list(ROWS.items())
    assert report["pass_rate"] == passgrid.summarize([[1, 0], [np.nan, 1]]).to_dict()["pass_rate"]
    assert report["stop_reason"] is None
    if name not in ("terminal-bench", "promptfoo", "junit", "table"):
        with open_source(source) as recording:
            recording.catch_up()
            tools = [
                (s.name, s.arguments, s.text)
                for s in recording.detail(Slot(0, 0, 0)).steps
                if s.kind == "tool"
            ]
        assert (tools, recording.state.tasks[0].input) == ([("add", {"a": 1}, "3")], "question")
    assert report["cost"] == (
        None if name in ("tau-bench", "terminal-bench", "junit", "table") else 1.0
    )


@pytest.mark.parametrize("name", FORMATS)
def test_a_cut_file_is_never_silently_misread_and_a_corrupt_one_never_a_traceback(name):
    source, chance = FORMATS[name](), random.Random(0)
    file = (
        source
        if source.is_file()
        else next(
            p
            for p in sorted(source.rglob("*.json"))
            if p.name in ("result.json", "results.json", "m.a.json") and len(p.parts) < 5
        )
    )
    whole = file.read_bytes().rstrip()
    for at in chance.sample(range(1, len(whole)), 25):
        for damaged in (
            whole[:at],
            whole[:at] + chance.choice([b"\xff", b"[", b'"', b"9", b"\0"]) + whole[at + 1 :],
        ):
            file.write_bytes(damaged)
            try:
                report = load(source)
            except PassgridError as error:
                assert error.remedy
            else:
                assert report["warnings"] or name == "table" or len(damaged) == len(whole)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_json_keeps_its_accents_in_any_encoding(encoding):
    trials = [{"task_id": "café", "reward": 1, "traj": []}]
    Path("tau.json").write_text(json.dumps(trials, ensure_ascii=False), encoding=encoding)
    report = load("tau.json")
    assert outcomes(report) == {"café": "P"}
    warnings = [text for text in report["warnings"] if "Save it as UTF-8" in text]
    assert len(warnings) == (1 if encoding in ("cp1252", "utf-16-be") else 0)


@pytest.mark.parametrize(
    "content", ["task,passed\ncafé,1\n", '<testsuite><testcase name="café"/></testsuite>']
)
def test_a_table_or_xml_in_windows_1252_is_noted_in_the_report(content):
    Path("results").write_text(content, encoding="cp1252")
    report = load("results")
    assert outcomes(report) == {"café": "P"}
    assert "results is not UTF-8" in report["warnings"][0]


TABLES = {
    "excel.txt": "Results\r\n\r\nTask ID\tRun\tResult\r\n10\tRun 10\tPASS\r\n2\tRun 9\tYes\r\n2\tRun 10\tFALSCH\r\n10\tRun 9\tError\r\n".encode(
        "utf-16"
    ),
    "by-time.csv": b"sep=;\ntask_name;reward;started_at\n2;0,0;2026-01-02T00:00Z\n2;1,0;2026-01-01T00:00Z\n10;;2026-01-01\n10;1;2026-01-03\n",
    "by-row.jsonl": b'{"id": 2, "success": true, "result": "text"}\n{"id": 2, "success": false}\n{"id": 10, "success": null}\n{"id": 10, "success": 1}\n',
    "wide.csv": b"case,run 1,run 2,mean\n2,1,0,0.5\n10,,1,1\nTotal,1,1,0.75\n",
    "wide-words.csv": b"task,run 1,run 2\n2,pass,failed\n10,error,passed\n",
    "wide-named.csv": b"task,monday,tuesday\n2,pass,fail\n10,error,pass\n",
}


def test_a_row_of_passes_is_not_taken_for_the_header():
    assert outcomes(load(write("t.csv", "task,run 1,run 2\na,pass,fail\nb,pass,pass\n"))) == {
        "a": "PF",
        "b": "PP",
    }


@pytest.mark.parametrize("name", TABLES)
def test_tables_as_people_save_them(name):
    Path(name).write_bytes(TABLES[name])
    assert outcomes(load(name)) == ROWS


@pytest.mark.parametrize(
    ("content", "words", "choices", "row"),
    [
        ("task,passed,correct\na,1,0\n", "--outcome-column", {"outcome_column": "Correct"}, "F"),
        ("task,reward,score\na,1,0\n", "--outcome-column", {"scorer": "score"}, "F"),
        ("item,passed\na,1\n", "--task-column", {"task_column": "item"}, "P"),
        (
            "task,grade\na,0.7\n",
            "--outcome-column",
            {"outcome_column": "grade", "threshold": 0.5},
            "P",
        ),
        ("task,score\na,7\n", "--threshold", {"threshold": 8}, "F"),
        (
            "task,run,try,passed\na,1,2,1\na,1,1,0\na,2,3,0\n",
            "line 3",
            {"attempt_column": "try"},
            "FPF",
        ),
    ],
)
def test_an_ambiguous_table_names_the_flag_that_settles_it(content, words, choices, row):
    with pytest.raises(PassgridError, match=words):
        load(write("t.csv", content))
    assert outcomes(load("t.csv", **choices)) == {"a": row}


def test_several_scorers_and_partial_scores():
    scores = {"match": {"value": "I"}, "judge": {"value": {"tone": "P", "facts": True}}}
    log = foreign.inspect_archive(
        "log.eval", [foreign.inspect_sample("a", 1, "P") | {"scores": scores}]
    )
    assert "--scorer: match, judge.tone, judge.facts" in command("report", log, code=2).stderr
    assert outcomes(report_of("report", log, "--scorer", "judge.tone", "--threshold", 0.5)) == {
        "a": "P"
    }
    assert "partial score" in load(log, scorer="tone")["warnings"][0]
    assert "1 of 1 round" in command("replay", log, "--scorer", "match").stderr


def test_json_pasted_from_a_chat_is_still_its_tools():
    pasted = f"```json\n// Last night's run.\n{foreign.tau_bench().read_text()}\n```\n"
    assert outcomes(load(write("pasted.json", pasted))) == ROWS


def test_a_folder_of_harbor_jobs_with_other_files_about():
    Path("jobs").mkdir()
    for day in (1, 2):
        foreign.harbor_job().rename(f"jobs/2026-01-0{day}__10-00-00")
    foreign.dump("jobs/notes.json", {"a": [{"name": "x"}], "b": [{"name": "y"}]})
    assert outcomes(load("jobs")) == {task: row * 2 for task, row in ROWS.items()}


def test_a_score_of_nan_is_no_verdict():
    sample = foreign.inspect_sample("a", 1, "P") | {"scores": {"match": {"value": float("nan")}}}
    assert outcomes(load(foreign.inspect_archive("log.eval", [sample]))) == {"a": "E"}


def test_one_test_in_two_suites_is_two_tasks():
    case = '<testsuite name="{}"><testcase classname="login" name="works">{}</testcase></testsuite>'
    write(
        "both.xml",
        f"<testsuites>{case.format('a', '')}{case.format('b', '<failure/>')}</testsuites>",
    )
    assert outcomes(load("both.xml")) == {"a::login::works": "P", "b::login::works": "F"}


def junit_of(*names):
    cases = "".join(f'<testcase name="{name}"/>' for name in names)
    return write("cases.xml", f"<testsuite>{cases}</testsuite>")


@pytest.mark.parametrize(
    "parameters",
    [
        [f"{a}-{b}" for a in (1, 2, 3) for b in (1, 2, 3)],
        ["1-2", "2-2", "3-2"],
        ["0-2", "1-2", "2-2"],
        ["1-2", "2-2", "1-3"],
        ["1-2", "2-2", "empty"],
        ["1-3"],
    ],
)
def test_parameters_that_look_like_repeats_stay_separate_tasks(parameters):
    names = [f"add[{each}]" for each in parameters]
    assert outcomes(load(junit_of(*names))) == dict.fromkeys(names, "P")


def test_repeats_are_joined_beside_parameters_and_when_cut_short():
    report = load(junit_of("a[x-1-2]", "a[x-2-2]", "a[y-1-2]", "b[1-2]", "b[5-7]"))
    assert outcomes(report) == {"a[x]": "PP", "a[y]": "P", "b[1-2]": "P", "b[5-7]": "P"}
    assert "Read as repeats" in report["warnings"][0]


def test_each_provider_is_a_condition():
    source = foreign.promptfoo(["small", "large"])
    assert {each["name"] for each in load(source)["conditions"]} == {"small", "large"}
    assert outcomes(load(f"{source}#large")) == ROWS


def test_rounds_is_the_median_and_a_missing_result_widens_the_interval():
    report = load(
        write("t.csv", "task,passed\n" + "a,1\n" * 2 + "b,1\n" * 3 + "c,1\nc,1\nc,1\nc,0\n")
    )
    holed = passgrid.summarize([[1, 1, np.nan], [1, 1, 1], [1, 1, 1]]).to_dict()
    assert (report["rounds"], report["trials"]["errors"], outcomes(report)) == (
        3,
        0,
        {"a": "PP", "b": "PPP", "c": "PPPF"},
    )
    assert report["pass_rate"]["value"] == pytest.approx(2.75 / 3)
    assert report["pass_rate"]["low"] >= holed["pass_rate"]["low"]


def test_reruns_of_failures_show_in_the_grid_and_not_in_the_rate():
    write(
        "surefire/TEST-A.xml",
        '<testsuite tests="1"><testcase classname="A" name="t"><flakyFailure/></testcase></testsuite>',
    )
    write(
        "surefire/TEST-B.xml", '<testsuite tests="1"><testcase classname="B" name="t"/></testsuite>'
    )
    write(
        "pytest.xml",
        '<testsuite name="pytest" tests="2"><testcase name="a"/><testcase name="b"/><testcase name="a"/></testsuite>',
    )
    for source in ("surefire", "pytest.xml"):
        report = load(source)
        assert (
            list(outcomes(report).values()),
            report["pass_rate"]["value"],
            report["rounds"],
        ) == (["FP", "P"], 0.5, 1)
        assert "no fair repeat" in report["warnings"][0]


@pytest.mark.parametrize(
    "content", ["just some notes\n", '{"name": "package"}', "<html></html>", ""]
)
def test_an_unknown_file_gets_the_list_of_formats(content):
    with pytest.raises(PassgridError, match="Inspect logs, Harbor jobs"):
        load(write("file.json", content))


def test_what_expands_past_the_limit_is_refused(monkeypatch):
    entities = '<!DOCTYPE t [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><testsuite><testcase name="&b;"/></testsuite>'
    with pytest.raises(PassgridError, match="entities"):
        load(write("bomb.xml", entities))
    monkeypatch.setattr(inspect_log, "MOST_MEMBER_BYTES", 2**20)
    with pytest.raises(PassgridError, match="expands"):
        load(
            foreign.inspect_archive("bomb.eval", [foreign.inspect_sample("a", 1, "P", "x" * 2**21)])
        )


@pytest.mark.parametrize("kind", ["eval", "json", "harbor"])
def test_transcripts_are_not_held_in_memory(kind):
    trials = [(f"t{n % 20}", n // 20 + 1, "P", os.urandom(15_000).hex()) for n in range(600)]
    samples = (foreign.inspect_sample(*trial) for trial in trials)
    source = {
        "eval": lambda: foreign.inspect_archive("log.eval", samples),
        "json": lambda: foreign.dump(
            "log.json", foreign.inspect_header() | {"samples": list(samples)}
        ),
        "harbor": lambda: foreign.harbor_job(trials=trials),
    }[kind]()
    load(FORMATS["table"]())
    tracemalloc.start()
    passed = load(source)["trials"]["passed"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert passed == 600 and peak < 600 * 30_000 / 2
