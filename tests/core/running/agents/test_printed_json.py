import json

import pytest

from passgrid.core.running.agents.command import PrintedJson
from passgrid.core.running.agents.json_paths import JsonPath, NotFound
from passgrid.core.running.context.output import KEPT_BYTES, OutputBuffer

RIGHT = '{"result": "right"}\n'
STALE = '{"result": "stale"}\n'
PRETTY = json.dumps({"result": "right", "turns": [{"result": "inner"}] * 2}, indent=2)
LONG = "x" * 2 * KEPT_BYTES
READABLE = {
    "log lines": f"[INFO] go\n{{'a': 1}}\n[1/2] on\n{{\n{RIGHT}bye\n",
    "pretty": f"starting\n{PRETTY}\nbye",
    "pretty without indents": json.dumps(json.loads(PRETTY), indent=0),
    "json lines": f'{STALE}{RIGHT}{{"type": "done"}}\n',
    "windows": "\ufeff " + PRETTY.replace("\n", "\r\n"),
    "a progress bar": f"50%\r100%\r{RIGHT}",
    "after broken json": f'{{"result": "sta\n{RIGHT}',
    "after a cut": f"{STALE}{LONG}\n{RIGHT}",
    "after a long log": "[INFO] a line of the log\n" * 20_000 + RIGHT,
}
UNREADABLE = {
    "silence": ("", "finds no JSON on standard output"),
    "json inside a log line": (f"sent {STALE}", "finds no JSON on standard output"),
    "other keys": ('{"text": 1, "cost": 2}', "finds no 'result'; there is text, cost"),
    "a list": (f"[\n{STALE}]", "finds no 'result'; there is a list of 1"),
    "a last line that breaks off": (STALE + '{"result": "ri', "broken or cut short"),
    "pretty that breaks off": (PRETTY[:-5], "broken or cut short"),
    "a log line inside pretty": (PRETTY.replace("[\n", "[\nINFO\n"), "broken or cut short"),
    "only before a cut": (f"{STALE}{LONG}\n{{}}\n", "only the last 1 MB"),
    "cut itself": (json.dumps({"a": LONG, "b": [{"result": 1}]}, indent=1), "only the last 1 MB"),
    "too deep": ('{"result":' * 100_000, "broken or cut short"),
}


def answer_in(text, path="result"):
    output = OutputBuffer()
    output.write(text.encode())
    return PrintedJson(output).values_at(JsonPath("--answer-path", path))[-1]


@pytest.mark.parametrize("text", READABLE.values(), ids=READABLE)
def test_the_last_json_that_has_the_path_gives_the_value(text):
    assert answer_in(text) == "right"


@pytest.mark.parametrize(("text", "message"), UNREADABLE.values(), ids=UNREADABLE)
def test_no_stale_or_inner_value_stands_in_for_a_missing_one(text, message):
    with pytest.raises(NotFound, match=message):
        answer_in(text)


def test_a_path_may_start_in_a_list():
    assert answer_in(f"[{STALE}, {RIGHT}]", "$[-1].result") == "right"


def test_the_keys_listed_are_those_of_the_line_that_came_nearest():
    with pytest.raises(NotFound, match="finds no 'txt'; there is text"):
        answer_in('{"item": {"text": "a"}}\n{"usage": 1}\n', "item.txt")
