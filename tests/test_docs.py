"""The manual's commands run, its files load, and its links lead somewhere."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from passgrid.cli.commands.group import passgrid as commands
from passgrid.core.input.settings import campaign

from support import ROOT, foreign, passgrid, run_passgrid, write
from support.servers import Scripted, chat

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
# These wait for a signal, or need a cluster, an MCP server or a campaign that is still running,
# so they are only parsed. Other tests run their kind.
ENDLESS = re.compile(r"ctl latest set|passgrid monitor (?!.*--once)|--dask|--mcp ")
# Its commands need other people's agents, so they too are only parsed.
RECIPES = ROOT / "docs/recipes.md"
SHELL_SYNTAX = re.compile(r"[|&;<>()$`*?~\[]|\{\S*,")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def lines_to_run(page):
    joined = "".join(blocks(page, "sh")).replace("\\\n", "")
    return [line for line in joined.splitlines() if line.startswith(("passgrid", "echo"))]


def parse(line):
    _, name, *arguments = shlex.split(line, comments=True)
    commands.get_command(None, name).make_context(name, arguments)


def run_line(line):
    """Run a line of the manual. Only one that needs a shell pays for a new process."""
    env = os.environ | {"AGENT_TOKEN": "t", "TOKEN": "t", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    unquoted = re.sub(r"'[^']*'", "", line).partition(" #")[0]
    if not SHELL_SYNTAX.search(unquoted):
        return run_passgrid(shlex.split(line, comments=True)[1:], env=env)
    return subprocess.run(
        line, shell=True, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if lines_to_run(page)], ids=lambda page: page.name
)
def test_the_commands_run_in_order(page):
    lines = lines_to_run(page)
    if not any(line.startswith("passgrid init") for line in lines):
        commands.main(["init"], standalone_mode=False)
    commands.main(["init", "eval"], standalone_mode=False)
    write("tests/test_agent.py", "def test_it(): pass")
    write("runs.csv", "task,passed\na,true\n")
    Path("logs").mkdir()
    foreign.inspect_archive(
        "logs/run.eval", [foreign.inspect_sample(*each) for each in foreign.TRIALS]
    )
    for name in ("before.jsonl", "after.jsonl"):
        shutil.copy(ROOT / "tests/frozen/format-1-campaign.jsonl", name)
    server = Scripted(chat("5") | {"reply": {"text": "5"}})
    for line in lines:
        if page == RECIPES or ENDLESS.search(line):
            parse(line)
            continue
        local = re.sub(r"https?://[\w.:-]+", server.url, line)
        # Two rounds show that it runs as well as twenty do.
        local = re.sub(
            r"^passgrid (run|demo)\b(?!.* -n )",
            r"passgrid \1 -n 2",
            re.sub(r"(run .*?-n )\d+", r"\g<1>2", local),
        )
        done = run_line(local.replace("passgrid demo", "passgrid demo --fast"))
        assert done.returncode in (0, 1, 3) and "Traceback" not in done.stderr, (
            f"{line}\n{done.stderr}"
        )
        assert "No counted trial reached a verdict" not in done.stdout, f"{line}\n{done.stdout}"
    server.close()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_runs_settings_load_and_links_lead_somewhere(page):
    for code in blocks(page, "python"):
        exec(code, {"__name__": "example"})
    for settings in blocks(page, "toml") if page.name != "screen.md" else ():
        campaign.load(write("example.toml", settings), {})
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else ()
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles
        ], anchor


@pytest.mark.parametrize("name", commands.list_commands(None))
def test_every_help_has_an_example_that_parses(name):
    examples = re.findall(
        rf"passgrid {name}\b[^&\n]*", commands.get_command(None, name).help.partition("Example")[2]
    )
    assert examples
    for line in examples:
        parse(line)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("exp", "explain"), ("run --min-t", "--min-task-rate"), ("replay sup", "support-desk")],
)
def test_completion_in_bash(typed, offered):
    script = passgrid(env=os.environ | {"_PASSGRID_COMPLETE": "bash_source"}).stdout
    asking = f"COMP_WORDS=(passgrid {typed}); COMP_CWORD={len(typed.split())}; _passgrid_completion passgrid"
    done = subprocess.run(
        ["bash", "-c", f'{script}\n{asking}; echo "${{COMPREPLY[@]}}"'],
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == [offered]


def values_at(data, path):
    """Follow a path such as `tasks[].id`. A key that is missing raises an error."""
    values = [data]
    for key in path.split("."):
        values = [value[key.removesuffix("[]")] for value in values]
        if key.endswith("[]"):
            values = [item for value in values for item in value]
    return values


def test_an_assistant_finds_every_key_and_exit_code_that_its_page_names():
    page = ROOT / "docs/assistants.md"
    first, *lines = lines_to_run(page)
    run_line(first)
    read = {}
    for line in lines:
        done = run_line(line)
        assert done.returncode in (0, 1), f"{line}\n{done.stderr}"
        read[line.split()[1]] = json.loads(done.stdout)
    rows = re.findall(r"^\| `(\w+)` \| (.*) \|$", page.read_text(), re.MULTILINE)
    assert len(rows) == 3
    for command, paths in rows:
        assert all(values_at(read[command], path) for path in re.findall(r"`(.*?)`", paths))
    assert values_at(read["run"], "comparisons[].verdict") and values_at(
        read["run"], "gates[].reason"
    )
    run = "run", "--tasks", "tasks.csv", "-n", 1, "--format", "json"
    for code, words in {
        0: ("--", "false"),
        1: ("--min-task-rate", "100%", "--", "false"),
        2: ("--", "no-such-program"),
        3: ("--min-rate", "99%", "--", "echo", "{expected}"),
        4: ("--retries", 0, "--", "sh", "-c", "exit 125"),
    }.items():
        done = passgrid(*run, *words, code=code)
    assert {"stop_message", "error_reasons"} <= json.loads(done.stdout).keys()
