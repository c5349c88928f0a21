"""`list` fits the terminal."""

import os

import pytest

from passgrid.cli.writers.listing import as_text
from passgrid.core.analysis.sources.catalogue import catalogue
from passgrid.core.base.text import screen_width

from support import passgrid


@pytest.mark.parametrize("name", ["support-agent-refunds-and-exchanges", "客服代理" * 8])
def test_no_line_wraps_and_the_figures_stay_whole(name):
    for _ in range(4):
        passgrid("run", "-n", 10, "--name", name, "--", "true")
    for columns in (60, 80, 100):
        os.environ["COLUMNS"] = str(columns)
        lines = as_text(list(catalogue())).splitlines()
        assert max(map(screen_width, lines)) <= columns
        assert name[:8] in lines[1] and "100.0%  62.3–100.0%" in lines[1]
        assert ("STARTED" in lines[0]) == (columns >= 80)
    del os.environ["COLUMNS"]
    assert "100.0%, k = 10" in passgrid("list").stdout.splitlines()[1]
