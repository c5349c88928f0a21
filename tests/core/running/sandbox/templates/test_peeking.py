"""A running trial's diff can be taken on demand, wherever the trial runs."""

import os
from contextlib import closing
from pathlib import Path

import pytest

from passgrid.core.input.settings import campaign
from passgrid.core.records.events import Slot
from passgrid.core.running.engine.controls import Peek, PeekAtDiff, Stop
from passgrid.core.running.engine.plan import prepare
from passgrid.core.running.engine.session import Session
from passgrid.core.running.sandbox.templates.diffs import Changes
from passgrid.core.running.sandbox.templates.files import never_cancelled

from support import wait_until, write
from support.sandboxes import options_for

FIRST = Slot(0, 0, 0)
SECRET = "sk-0123456789abcdefghijklmnop"
# Each agent says where it works, and goes on whenever the test writes a file there.
SCRIPT = f"""
wait_for() {{ until [ -e $1 ]; do sleep 0.02; done; rm $1; }}
cd "${{1:-.}}"
echo {SECRET} > a.txt; echo "$PASSGRID_DIR" >&2; wait_for go; echo later > b.txt; wait_for end
"""
AGENT = f"""
import subprocess, sys
def agent(trial):
    print(trial.dir, file=sys.stderr)
    subprocess.run(["sh", "-c", {SCRIPT!r}], cwd=trial.dir, stderr=subprocess.DEVNULL)
    return "done"
"""


def diff_of(session):
    session.send(PeekAtDiff(FIRST, afresh=True))
    wait_until(lambda: session.send(PeekAtDiff(FIRST, afresh=False)).diff is not None)
    return session.send(PeekAtDiff(FIRST, afresh=False)).diff


@pytest.mark.parametrize("kind", ["none", "folder", "bubblewrap", "image"])
@pytest.mark.parametrize("is_python", [False, True], ids=["command", "python"])
def test_the_diff_so_far_is_masked_and_changes_nothing(kind, is_python):
    os.environ["MY_API_KEY"] = SECRET
    write("repo/a.txt", "old\n")
    write("coder.py", AGENT)
    flag, value = options_for(kind)
    flags = {
        flag.lstrip("-"): value,
        "template": "repo",
        "attempts": 1,
        "check": "test -e {dir}/b.txt",
    }
    flags |= (
        {"python": "coder:agent"} if is_python else {"command": ["sh", "-c", SCRIPT, "sh", "{dir}"]}
    )
    plan = prepare(campaign.load(None, flags), in_child_process=True)
    with closing(Session.create(plan)) as session:
        session.start()
        try:
            wait_until(lambda: (detail := session.send(Peek(FIRST)).detail) and detail.stderr)
            folder = Path(session.send(Peek(FIRST)).detail.stderr.strip())
            wait_until(lambda: "-old\n+" in diff_of(session))
            assert SECRET not in diff_of(session)
            assert session.send(Peek(FIRST)).detail.diff is None

            write(folder / "go", "")
            wait_until(lambda: (folder / "b.txt").exists() and (folder / "b.txt").read_text())
            assert "later" not in session.send(PeekAtDiff(FIRST, afresh=False)).diff
            last = diff_of(session)
            assert "+later" in last

            write(folder / "end", "")
            assert session.wait(30)
        finally:
            session.send(Stop(kill=True))
            session.wait(30)
        assert session.state.trial(FIRST).outcome == "pass"
        assert session._stored_detail(FIRST).diff == last
        assert session.send(PeekAtDiff(FIRST, afresh=True)).diff is None


def test_a_peek_hides_nothing_from_the_final_diff():
    os.mkdir("work")
    changes = Changes("work", {}, never_cancelled)
    write("work/new/pyvenv.cfg", "")
    write("work/new/code.py", "kept\n")
    assert changes.for_a_peek().diff(str) == ""
    os.remove("work/new/pyvenv.cfg")
    assert "+kept" in changes.diff(str)
