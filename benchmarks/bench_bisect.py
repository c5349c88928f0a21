"""How often `passgrid bisect` finds a planted step. The model is simulated; the command is real.

Each search takes a few seconds. Give their number, or 200 are run.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from support import chain
from support.servers import Scripted

CALLS = 20


def passgrid(command: str, *arguments: str) -> Any:
    words = [sys.executable, "-m", "passgrid", command, "--format=json", *arguments]
    return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)


def search(model: Scripted, fatal: int, seed: int) -> Any:
    """Bisect a failure among five trials. None if they all pass."""
    Path("tasks.csv").write_text(f"id,input,expected\nt,{chain.task_input(CALLS, fatal)},ok\n")
    options = ["--tasks=tasks.csv", "-n5", "--capture=proxy", "--tape", f"--base-url={model.url}"]
    options += [f"--seed={seed}", f"--record={seed}.jsonl"]
    report = passgrid("run", *options, "--", sys.executable, "-S", "agent.py", "{input}", "{seed}")
    attempt = report["per_task"][0]["outcomes"].find("F") + 1
    if not attempt:
        return None
    return passgrid("bisect", f"{seed}.jsonl", "--task=t", f"--attempt={attempt}")


if __name__ == "__main__":
    searches = int(sys.argv[1]) if sys.argv[1:] else 200
    answers: Counter[str] = Counter()
    branches = seed = 0
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_DATA_HOME"] = folder
        Path("agent.py").write_text(chain.AGENT)
        model = Scripted(chain.model)
        while answers.total() < searches:
            seed += 1
            fatal = answers.total() % CALLS + 1
            if found := search(model, fatal, seed):
                answers[{fatal: "right", None: "no step"}.get(found["step"], "wrong")] += 1
                branches += found["trials"]
            model.requests.clear()
        model.close()
    print(f"Simulated: {searches} searches for a fall from 0.7 to 0.02 in {CALLS} calls")
    for answer in ("right", "wrong", "no step"):
        print(f"{answer:<10}{answers[answer] / searches:>7.1%}")
    print(f"{branches / searches:.1f} branches on average")
