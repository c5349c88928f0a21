"""Peak memory of reporting 10,000 imported trials, with short and with long transcripts."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from support import foreign

# getrusage would give this script's own peak, which a child inherits. So this needs Linux.
REPORT = """
import sys, passgrid
assert passgrid.load(sys.argv[1]).to_dict()["trials"]["counted"] == 10_000
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def measure(kind: str, characters: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = os.urandom(characters // 2).hex()
        trials = ((f"t{n % 1000}", n // 1000 + 1, "PF"[n % 7 == 0], text) for n in range(10_000))
        if kind == "Harbor job":
            source = foreign.harbor_job(trials=trials)
        else:
            source = foreign.inspect_archive("a.eval", (foreign.inspect_sample(*t) for t in trials))
        began = time.monotonic()
        command = [sys.executable, "-c", REPORT, source]
        kilobytes = subprocess.run(command, capture_output=True, check=True).stdout
        return int(kilobytes) / 1024, time.monotonic() - began


if __name__ == "__main__":
    print(f"{'10,000 trials':<14}{'tiny: MB':>10}{'300 MB of text: MB':>20}{'s':>6}{'ratio':>8}")
    for kind in ("Inspect log", "Harbor job"):
        (small, _), (large, seconds) = measure(kind, 10), measure(kind, 30_000)
        print(f"{kind:<14}{small:>10.0f}{large:>20.0f}{seconds:>6.1f}{large / small:>8.2f}")
