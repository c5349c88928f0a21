"""Hold what passgrid works out from the sandbox's settings before a campaign starts.

No user sets these values, and no recording holds them. They travel to workers inside `Settings`.
"""

from typing import Literal

import msgspec

# These folders are inside a trial's base folder.
WORK, HOME, TEMPORARY = "work", "home", "tmp"


class FrozenTemplate(msgspec.Struct, frozen=True, omit_defaults=True):
    """This is a copy of a template, as it was when the campaign started."""

    folder: str
    digest: str
    hidden: list[str] = []  # These files are kept apart until the grading.
    variables: dict[str, str] = {}  # Their paths into the template were moved to `folder`.


class SandboxSpec(msgspec.Struct, frozen=True, omit_defaults=True):
    """This is the sandbox that was chosen here, with the paths that its trials may see."""

    kind: Literal["none", "folder", "bubblewrap", "image"] = "none"
    engine: str = ""
    image: str = ""
    has_own_ports: bool = False
    git_identity: str = ""
    needed: list[str] = []  # Trials may read these paths.
    secret: list[str] = []  # Trials may not read these paths.
    answers: list[str] = []  # No copy of a template may show these files.
    templates: dict[str, FrozenTemplate] = {}  # The key is the original folder's path.
    base: str | None = None  # A process that runs inside a sandbox has its folder here.
