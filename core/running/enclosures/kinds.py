"""From a campaign's surroundings to one trial's enclosure."""

from __future__ import annotations

from pathlib import Path

from passgrid.core.input.surroundings import Surroundings
from passgrid.core.running.enclosures.base import Enclosure
from passgrid.core.running.enclosures.bubblewrap import Bubblewrap
from passgrid.core.running.enclosures.container import Container
from passgrid.core.running.enclosures.places import HOME, TEMPORARY, WORK
from passgrid.core.running.process.supervisor import Supervisor

_KINDS = {"folder": Enclosure, "bubblewrap": Bubblewrap, "image": Container}


def enclosure_at(base: Path, surroundings: Surroundings, supervisor: Supervisor) -> Enclosure:
    """Make its folders, too."""
    for name in (WORK, HOME, TEMPORARY):
        (base / name).mkdir(parents=True, exist_ok=True)
    return _KINDS[surroundings.kind](base, surroundings, supervisor)
