"""A slow start says what it is doing, and a quick one says nothing more."""

import json
import time

from passgrid.cli import slow_start
from passgrid.core.base import stages

from support import passgrid, write
from support.terminal import Terminal


def test_a_slow_import_is_named_while_it_lasts():
    waiting = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)\n"
    write("agent.py", f"{waiting}def answer(): return True")
    with Terminal("run", "-n", 1, "--python", "agent:answer") as terminal:
        terminal.expect("Importing your Python code…")
        write("go", "")
        terminal.expect("DONE")


def test_the_line_goes_to_standard_error():
    write("agent.py", "import time\ntime.sleep(5.5)\ndef answer(): return True")
    done = passgrid("run", "-n", 1, "--python", "agent:answer", "--format", "json")
    assert done.stderr.count("Importing your Python code…") == 1
    assert isinstance(json.loads(done.stdout), dict)


def test_a_quick_stage_is_never_named(monkeypatch, capsys):
    monkeypatch.setattr(stages, "_observer", stages._observer)
    monkeypatch.setattr(slow_start, "_QUIET_SECONDS_IN_A_LOG", 0)
    slow_start.report_slow_stages()
    with stages.stage("Being quick"):
        pass
    time.sleep(0.4)
    assert capsys.readouterr() == ("", "")
