import os
import subprocess
from pathlib import Path

import pytest

from passgrid.core.running.sandbox.templates.copying import make_copy
from passgrid.core.running.sandbox.templates.survey import survey


@pytest.fixture
def sh(monkeypatch):
    """Runs a script, with git free of the user's settings, and returns what it printed."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")

    def run(script):
        done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def copy():
    """Copies a template to `scratch/copy`, and returns the originals of its files."""

    def make(template="project", recording=None, checkpoint=lambda: None):
        folder = Path("scratch/copy").absolute()
        folder.mkdir(parents=True)
        return make_copy(survey(template, recording), str(folder), checkpoint)

    return make
