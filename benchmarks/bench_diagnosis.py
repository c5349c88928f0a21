"""How often the first suspect is right, beside trivial rules, and how long explaining takes.

Give the path of a tau-bench results file to score that too.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import bench_placebo
import planted

from passgrid.core.analysis.sources.opening import open_source

Labels = dict[tuple[str, int], int]


def explain(path: Path) -> tuple[dict[str, Any], float]:
    began = time.monotonic()
    command = [sys.executable, "-m", "passgrid", "explain", str(path), "--format", "json"]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    return json.loads(printed), time.monotonic() - began


def score(name: str, trials: list[dict[str, Any]], labels: Labels, writing: set[str]) -> None:
    # Without `info`, which holds the reference that the labels come from.
    blind = [{key: value for key, value in trial.items() if key != "info"} for trial in trials]
    (path := folder / "trials.json").write_text(json.dumps(blind))
    hits = sum(
        [each["message"] for each in failure["suspects"][:1]]
        == [labels.get((failure["task"], failure["attempt"]), -1)]
        for failure in explain(path)[0]["failures"]
    )
    rules = planted.trivial_hits(trials, labels, writing).values()
    print(f"{name:<28}{len(labels):>7}{hits:>10}", *(f"{each:>6}" for each in rules), end="  ")
    print(bench_placebo.measured(path))


def speed() -> None:
    trials, _, _ = planted.generate("wrong argument", 0, tasks=1000, attempts=10, stages=6)
    (foreign := folder / "large.json").write_text(json.dumps(trials))
    own = folder / "large.jsonl"
    with open_source(foreign) as recording:
        recording._file.seek(0)
        own.write_bytes(recording._file.read())
    steps = sum(len(trial["traj"]) for trial in trials) / len(trials)
    began = time.monotonic()
    json.loads(foreign.read_bytes())
    parsing = time.monotonic() - began
    print(f"\n{len(trials):,} trials of {steps:.0f} steps; json.loads alone takes {parsing:.1f} s")
    for name, path in (("a recording", own), ("tau-bench's format", foreign)):
        took = explain(path)[1]
        print(f"  from {name}: {took:.1f} s, {took / parsing:.1f} times that")


if __name__ == "__main__":
    for number, rule in enumerate(planted.trivial_hits([], {}, set()), 1):
        print(f"rule {number}: {rule}")
    print(f"{'':<28}{'labels':>7}{'passgrid':>10}", *(f"rule {n}" for n in range(1, 5)))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for noisy in (False, True):
            for kind in planted.KINDS:
                generated = planted.generate(kind, seed=2026, tasks=100, attempts=8, noisy=noisy)
                score(kind + ", noisy" * noisy, *generated)
        for given in sys.argv[1:]:
            real = json.loads(Path(given).read_bytes())
            score("tau-bench", real, *planted.reference_labels(real))
        speed()
