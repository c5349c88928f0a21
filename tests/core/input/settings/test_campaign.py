"""Keys as people write them, and flags over a campaign file."""

import json
from pathlib import Path

import msgspec
import pytest

import passgrid
from passgrid.core.input.identity import current_settings, setting_changes
from passgrid.core.input.settings import campaign

from support import write


def load(text, **flags):
    return campaign.load(Path(write("eval/passgrid.toml", text)), flags)


def test_a_flag_s_name_is_a_key_beside_its_table_and_inside_it():
    settings = load(
        'judge_model = "j"\ntemperature = 0.5\n'
        '[agent]\nmodel = "m"\nheader = "A: 1"\n'
        '[judge]\nheader = ["B: 2"]\n'
        '[conditions.a]\n[conditions.b]\nagent.header = "C: 3"\n'
    )
    assert (settings.agent.model, settings.agent.temperature) == ("m", 0.5)
    assert (settings.judge.model, settings.judge.headers) == ("j", {"B": "2"})
    assert settings.agents()["b"].headers == {"A": "1", "C": "3"}


def test_a_flag_s_name_is_a_keyword_of_run(serve):
    server = serve({"answer": "4"})
    keywords = {"header": "X-Team: evals", "answer_path": "answer", "record": "r.jsonl"}
    passgrid.run({"url": server.url}, [("2+2", "4")], 1, **keywords)
    header = json.loads(Path("r.jsonl").read_text().splitlines()[0])
    assert header["settings"]["agent"] == {
        "url": server.url,
        "headers": {"X-Team": "evals"},
        "answer_path": "answer",
    }


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('jobs = 2\nmodel = "a"\n[agent]\nmodel = "b"', 2, "agent.model is given twice, once as 'model'. Keep one."),
        ('judge-model = "a"\njudge.model = "b"', 1, "judge.model is given twice, once as 'judge-model'"),
        ('[agent]\nheaders = "A: 1"\nheader = "B: 2"', 2, "agent.headers is given twice, once as 'agent.header'"),
        ("min_rate = 0.5\nmin-rate = 0.6", 1, "min_rate is given twice, once as 'min-rate'"),
        ('jobs = 2\ntemperature = "hot"\n[agent]\nmodel = "m"', 2, "agent.temperature: expected a number"),
        ('jobs = 2\nheader = "no colon"', 2, "needs a name and a value"),
        ('judge_modl = "a"', 1, "Did you mean 'judge_model'?"),
        ('[agent]\njudge_model = "a"', 2, "Move it above the first [table]"),
        ('[conditions.a]\nheader = "A: 1"', 2, "It belongs to the agent: write agent.header."),
        ("freeze_tools = true", 1, "It belongs to the agent: write agent.freeze_tools."),
        ('model = "m"\nagent = 3', 1, "'agent' must be a table"),
        ('[prices."m-4.1"]\ninput = 1\noutptu = 2', 3, "Did you mean 'output'?"),
    ],
)  # fmt: skip
def test_a_bad_key_is_refused_with_its_line(text, line, words):
    with pytest.raises(passgrid.PassgridError) as refusal:
        load(text)
    assert words in str(refusal.value)
    assert refusal.value.line == line


def test_flags_win_over_the_file_key_by_key():
    text = 'check = "true"\n[agent]\ncommand = "a b"\nenv = {A = 1, B = 2}\n[judge]\nmodel = "j"\n'
    settings = load(text, python="m:f", env=["B=3"], grader="exact", judge_base_url="u")
    assert (settings.agent.kinds, settings.agent.env) == (["python"], {"A": "1", "B": "3"})
    assert (settings.check, settings.grader) == (None, "exact")
    assert (settings.judge.model, settings.judge.base_url) == ("j", "u")


def test_paths_and_the_agent_s_folder_follow_whoever_named_them(own_world):
    write("eval/old.jsonl", "")
    text = 'tasks = "t.csv"\nbaseline = "old.jsonl#a"\nflaky_in = "latest"\ncommand = "true"\n'
    settings = load(text, template="repo")
    assert settings.tasks == str(own_world / "eval/t.csv")
    assert settings.template == str(own_world / "repo")
    assert (settings.baseline, settings.flaky_in) == (f"{own_world}/eval/old.jsonl#a", "latest")
    assert settings.folder == load(text, model="m").folder == str(own_world / "eval")
    assert load(text, python="m:f").folder == str(own_world)


def test_a_resume_reads_the_file_again_under_the_flags_of_then_and_now():
    text = 'attempts = 5\ntimeout = 9\nsetup = "a"\n[agent]\ncommand = "true"\nenv = {A = 1, B = 1, timeout = 1}\n'
    recorded = msgspec.to_builtins(load(text, timeout="30s", env=["B=flag"]))
    assert setting_changes(recorded, current_settings(recorded, {})) == []

    write("eval/passgrid.toml", text.replace("1", "2").replace("5", "6").replace('setup = "a"', ""))
    settings = current_settings(recorded, campaign.from_flags({"jobs": 3}))
    assert (settings.attempts, settings.timeout, settings.jobs) == (5, 30, 3)
    assert setting_changes(recorded, settings) == [
        'agent.env.A was "1" and is now "2"',
        'agent.env.timeout was "1" and is now "2"',
        'setup was "a" and is now not set',
    ]
    assert settings.overridden == ["timeout", "agent.env", "agent.env.B", "jobs"]
