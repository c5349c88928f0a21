"""What the plug-in adds to a pytest run that does not use it: one empty test, run in turns.

Run it where only pytest and passgrid are installed, so that other plug-ins do not hide the cost.
"""

import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS = 40


def cpu_seconds(folder: str, *plugins: str) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    command = [sys.executable, "-m", "pytest", "-q", *plugins]
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return spent() - before


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_it.py").write_text("def test_it(): pass")
        pairs = [
            (cpu_seconds(folder, "-p", "no:passgrid"), cpu_seconds(folder)) for _ in range(RUNS)
        ]
    without, with_it = map(statistics.median, zip(*pairs, strict=True))
    print(f"{without:.3f} CPU s without, {with_it:.3f} with: {with_it / without:.3f} times")
