"""What passgrid works out from the sandbox's settings before a campaign starts.

No user sets these values, and no recording holds them. They travel to workers inside `Settings`.
"""

from typing import Literal

import msgspec


class FrozenTemplate(msgspec.Struct, frozen=True, omit_defaults=True):
    """A copy of a template, as it was when the campaign started."""

    folder: str
    digest: str
    hidden: list[str] = []  # The files that are kept apart until the grading.
    variables: dict[str, str] = {}  # Variables with paths into the template, moved to `folder`.


class SandboxSpec(msgspec.Struct, frozen=True, omit_defaults=True):
    """The sandbox that was chosen on this machine, and the paths that its trials may see."""

    kind: Literal["none", "folder", "bubblewrap", "image"] = "none"
    engine: str = ""
    image: str = ""
    has_own_ports: bool = False
    git_identity: str = ""
    needed: list[str] = []  # Paths that trials may read.
    secret: list[str] = []  # Paths that trials may not read.
    answers: list[str] = []  # Files that no copy of a template may show.
    templates: dict[str, FrozenTemplate] = {}  # The key is the original folder's path.
    base: str | None = None  # The sandbox's folder, in a process that runs inside one.
