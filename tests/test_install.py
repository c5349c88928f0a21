import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from support import ROOT


def test_a_wheel_holds_everything_under_one_name_and_its_demo_runs():
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests", "docs")
    shutil.copytree(ROOT, "source", symlinks=True, ignore=ignored)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", "source"]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        wheel.extractall("site")
        names = set(wheel.namelist())
    for folder in ("core", "cli", "tui", "themes", "recordings"):
        files = [path for path in Path("source", folder).rglob("*") if path.is_file()]
        assert {f"passgrid/{path.relative_to('source')}" for path in files} <= names
    assert all(name.startswith("passgrid") for name in names)
    # Without `site`, the editable install is out of sight and only the wheel can be imported.
    paths = os.pathsep.join([str(Path("site").absolute()), sysconfig.get_path("purelib")])
    demo = [sys.executable, "-S", "-m", "passgrid", "demo", "--fast", "-n", "1", "--format", "json"]
    done = subprocess.run(
        demo, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, check=True
    )
    assert json.loads(done.stdout)["tasks"] == 120
