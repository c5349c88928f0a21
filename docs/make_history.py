"""Make the simulated history that passgrid comes with: python docs/make_history.py

The demo's agent runs at each commit of a small repository. A policy file says which of its
habits each commit has. Only the tasks that changed keep their steps, which keeps the files small.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

AGENT = """
import random
from pathlib import Path

from passgrid.core.demo import agent
from passgrid.core.demo.requests import Slip
from passgrid.core.demo.suite import TicketDesk


class Agent(agent._Agent):
    def _choose_slips(self, requests):
        policy = Path(__file__).with_name("policy.md").read_text()
        self._traits = self._traits._replace(price=1.0 if "Be brief" in policy else 1.6)
        if "letter by letter" not in policy and [each.kind for each in requests] == ["email"]:
            return {0: Slip.GARBLED}
        habits = random.Random(self._trial.id)
        if "Go through" in policy and agent._slip_rate(habits, self._trial.fields["steps"]) > 0.85:
            return {}
        return super()._choose_slips(requests)


async def run(input, trial):
    desk = TicketDesk(trial)
    try:
        return await Agent(desk, trial).handle(input)
    finally:
        desk.close()
"""
CHECK = "Go through the requests one by one, and check each before you close the ticket."
EMAIL = "Copy a new email address letter by letter."
COMMITS = [
    ("Add the support agent", [CHECK]),
    ("Greet the customer", [CHECK, "Greet the customer."]),
    ("Spell out email addresses", [CHECK, EMAIL, "Greet the customer."]),
    ("Explain the sizes", [CHECK, EMAIL, "Greet the customer.", "Sizes run from S to XL."]),
    ("Mention the discounts", [CHECK, EMAIL, "Sizes run from S to XL.", "Mind the discounts."]),
    ("Tidy the policy", [EMAIL, CHECK, "Sizes run from S to XL.", "Mind the discounts."]),
    ("Shorten the prompt", ["Be brief.", EMAIL, "Mind the discounts."]),
    ("Thank the customer", ["Be brief.", EMAIL, "Mind the discounts.", "Say thank you."]),
    ("Reword the closing", ["Be brief.", EMAIL, "Mind the discounts.", "Offer more help."]),
]
TARGET = Path(__file__).resolve().parent.parent / "recordings" / "history"
ONE_COMMIT = ["git", "-c", "user.name=demo", "-c", "user.email=demo@example.com", "commit", "-qam"]


def record(number: int, label: str, policy: list[str]) -> list[dict]:
    Path("policy.md").write_text("\n".join(policy) + "\n")
    subprocess.run(["git", "add", "policy.md", "agent.py"], check=True)
    subprocess.run([*ONE_COMMIT, label], check=True)
    command = [sys.executable, "-m", "passgrid", "run", "--tasks", "tasks.jsonl", "-n", "5"]
    command += ["--python", "agent.py:run", "--grader", "passgrid.core.demo.suite:grade"]
    command += ["--name", "support-desk", "--seed", str(number), "-j", "120"]
    command += ["--record", f"{number}.jsonl", "--display", "none"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    text = Path(f"{number}.jsonl").read_text()
    return [json.loads(line) for line in text.replace(f"{Path.cwd()}/", "").splitlines()]


def changed_tasks() -> set[str]:
    command = [sys.executable, "-m", "passgrid", "history", "--format", "json"]
    history = json.loads(subprocess.run([*command, "."], check=True, capture_output=True).stdout)
    return {task["id"] for task in history["tasks"] if task["since"]}


def bundle(number: int, events: list[dict], changed: set[str]) -> None:
    header = events[0]
    # The dates lie before any user's own demo. A real grader's digest would differ from theirs.
    header |= {"simulated": True, "created": f"2026-01-{number + 4:02}T09:00:00+00:00"}
    header["files"].pop("graders", None)
    header["files"].pop("scripts", None)
    header["settings"]["folder"] = "."
    lines = [
        json.dumps(event, separators=(",", ":")) + "\n"
        for event in events
        if event["type"] not in ("start", "progress", "detail")
        or (event["type"] == "detail" and event["task"] in changed)
    ]
    packed = gzip.compress("".join(lines).encode(), mtime=0)
    (TARGET / f"{number}.jsonl.gz").write_bytes(packed)


if __name__ == "__main__":
    from passgrid.core.demo.suite import tasks

    TARGET.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_DATA_HOME"] = f"{folder}/data"
        subprocess.run(["git", "init", "-q"], check=True)
        Path("agent.py").write_text(AGENT)
        rows = [{"id": t.id, "input": t.input, "expected": t.expected, **t.fields} for t in tasks()]
        Path("tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        campaigns = [record(number, *commit) for number, commit in enumerate(COMMITS, 1)]
        changed = changed_tasks()
        for number, events in enumerate(campaigns, 1):
            bundle(number, events, changed)
