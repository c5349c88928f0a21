"""A field of the schema is all that a setting needs: its flag, key and keyword follow from it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from passgrid.cli.commands import demo
from passgrid.cli.commands.group import passgrid as commands
from passgrid.cli.formats import CAMPAIGN
from passgrid.cli.options import given
from passgrid.core.base.errors import PassgridError
from passgrid.core.input.identity import current_settings, lasting_settings, setting_changes
from passgrid.core.input.settings import campaign, schema
from passgrid.core.input.settings.declaration import Help, fields_of
from passgrid.core.input.settings.options import OPTIONS
from passgrid.core.input.settings.schema import AGENT_KINDS, AgentSettings, ImportOptions, Settings
from passgrid.core.records.events import StopRule

from support import write

# A value for each metavar that does not take just any word.
EXAMPLES = {
    "N": "7",
    "X": "0.5",
    "SCORE": "0.5",
    "RATE": "20%",
    "MARGIN": "5%",
    "K:RATE": "5:60%",
    "TIME": "90s",
    "DOLLARS": "$5",
    "CODE": "75",
    "JSON": '{"a": 1}',
    "NAME=VALUE": "A=b",
    "NAME=PATTERN": "refusal=cannot",
    "'NAME: VALUE'": "X-Team: evals",
    "KIND[:RATE]": "timeout:20%",
    "A,B": "look,refund",
    "[TOOL=]N": "refund=1",
    "AGENT=FIELD,…": "billing=order,amount",
}

each_option = pytest.mark.parametrize("option", OPTIONS, ids=lambda option: option.name)


def example_for(option):
    if option.setting.metavar is None:
        return True
    if option.field.choices:
        return option.field.choices[-1]
    if option.name == "condition":
        return "default"
    if option.name == "confidence":
        return "90%"
    return EXAMPLES.get(option.setting.metavar, "word")


def from_command_line(*arguments):
    options = commands.get_command(None, "run").make_context("run", list(arguments)).params
    del options["files"]
    return campaign.load(None, given(options))


def value_at(settings, key):
    for name in key.split("."):
        settings = getattr(settings, name)
    return settings


def flags_of(command):
    return {
        flag for parameter in commands.get_command(None, command).params for flag in parameter.opts
    }


@each_option
def test_the_flag_the_file_and_python_set_the_same_value(option):
    example = example_for(option)
    arguments = [option.long_flag] if example is True else [option.long_flag, example]
    by_flag = value_at(from_command_line(*arguments), option.key)
    assert by_flag != value_at(Settings(), option.key)

    for key in (option.name, option.long_flag.removeprefix("--"), option.key):
        file = write("passgrid.toml", f"{key} = {json.dumps(example)}\n")
        assert value_at(campaign.load(Path(file), {}), option.key) == by_flag, key
    by_keyword = campaign.load(None, {option.name: example}, str)
    assert value_at(by_keyword, option.key) == by_flag
    assert campaign.as_flag(option.key) == option.long_flag


@each_option
def test_a_resume_keeps_the_value_and_notices_a_change_as_the_field_says(option):
    setting = fields_of(Settings)[option.key.split(".")[0]].setting
    overrides = campaign.from_flags({option.name: example_for(option)})
    plain = msgspec.to_builtins(campaign.load(None, {}))
    changed = current_settings(plain, overrides)
    assert bool(setting_changes(plain, changed)) == setting.blocks_resume

    recorded = json.loads(msgspec.json.encode(changed))
    resumed = current_settings(lasting_settings(recorded), {})
    assert setting_changes(recorded, resumed) == []
    expected = Settings() if setting.for_one_run else changed
    assert value_at(resumed, option.key) == value_at(expected, option.key)


def test_each_command_offers_the_flags_that_the_fields_say():
    run = commands.get_command(None, "run")
    help_text = run.get_help(run.make_context("run", []))
    for option in OPTIONS:
        section = help_text.partition(f"\n{option.setting.section}:\n")[2].partition("\n\n")[0]
        assert re.search(rf"^  (-\w, )?{option.long_flag} ", section, re.MULTILINE), option.name
        if option.name not in ("only", "condition"):  # `resume` has its own.
            assert (option.long_flag in flags_of("resume")) != option.setting.fixed_at_start
    # A misspelt name in the demo's list would silently cost it a flag.
    assert set(demo._SETTINGS.split()) <= {option.name for option in OPTIONS}


def test_the_declarations_agree_with_each_other():
    names = [option.name for option in OPTIONS]
    assert len(names) == len(set(names))
    assert not fields_of(Settings).keys() & fields_of(AgentSettings).keys()
    for option in OPTIONS:
        assert (option.setting.metavar is None) == (option.field.hint is bool), option.name
        assert set(option.field.setting.only_for) <= set(AGENT_KINDS), option.name
        assert all(choice in option.setting.help for choice in option.field.choices), option.name
    assert set(AGENT_KINDS) >= {"command", "python", "url", "model", "a2a"}
    assert set(fields_of(Settings)["format"].choices) == set(CAMPAIGN)
    importing = [option.name for option in OPTIONS if option.setting.section is Help.IMPORTING]
    assert importing == list(ImportOptions._fields)
    assert Settings().import_options == ImportOptions()
    assert Settings().rule == StopRule(attempts=10, min_trials=500)


def test_the_default_that_the_help_names_is_the_real_one():
    for option in OPTIONS:
        default = value_at(Settings(), option.key)
        named = re.search(r"\[(.*)\]$", option.setting.help)
        if named and default is not None:
            settings = campaign.load(None, {option.name: named[1]})
            assert value_at(settings, option.key) == default, option.name


def test_users_cannot_set_what_is_internal():
    internal = [name for name, field in fields_of(Settings).items() if field.setting.internal]
    assert internal[:3] == ["folder", "campaign_file", "overridden"]
    for name in internal:
        with pytest.raises(PassgridError, match="is not a setting"):
            campaign.load(None, {name: "x"})


NEW_FIELD = """
    nap: Annotated[
        float | None,
        Setting(Help.BUDGETS, "A rest between rounds.", "TIME", parse=parse_duration, blocks_resume=True),
    ] = None
"""

WITH_THE_NEW_FIELD = """
import importlib.util, json, pathlib, sys

name = "passgrid.core.input.settings.schema"
spec = importlib.util.spec_from_file_location(name, "edited_schema.py")
sys.modules[name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[name])

import passgrid
from passgrid.cli.commands.group import passgrid as commands

def command_line(line):
    commands.main(line.split(), standalone_mode=False)

command_line("run --help")
command_line("run -n 1 --nap 1m --record flag.jsonl -- true")
pathlib.Path("passgrid.toml").write_text('nap = "2m"\\ncommand = "true"')
command_line("run -n 1 --record file.jsonl")
passgrid.run(["true"], attempts=1, nap="3m", record="python.jsonl")
try:
    command_line("resume flag.jsonl -n 2 --nap 4m")
except passgrid.PassgridError as error:
    print(error)
"""


def test_one_new_field_makes_a_whole_new_option():
    source = Path(schema.__file__).read_text()
    start = "class Settings(Table, frozen=True, dict=True):\n"
    write("edited_schema.py", source.replace(start, start + NEW_FIELD))
    done = subprocess.run(
        [sys.executable, "-c", WITH_THE_NEW_FIELD], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert re.search(r"Budgets.*\n  --nap TIME +A rest between rounds", done.stdout)
    for name, seconds in [("flag", 60), ("file", 120), ("python", 180)]:
        header = json.loads(Path(f"{name}.jsonl").read_text().splitlines()[0])
        assert header["settings"]["nap"] == seconds
    assert "nap was 60.0 and is now 240.0" in done.stdout


def test_the_schema_loads_only_for_a_command_s_help_and_brings_nothing_slow():
    code = (
        "import sys; from passgrid.cli.commands.group import passgrid\n"
        "for arguments in (['--help'], ['run', '--help']):\n"
        "    passgrid.main(arguments, standalone_mode=False)\n"
        "    print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    after_help, after_run_help = (set(line.split()) for line in done.stderr.splitlines())
    assert schema.__name__ in after_run_help - after_help
    assert not {"numpy", "httpx", "yaml", "tomllib", "chardet"} & after_run_help
