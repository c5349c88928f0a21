"""Define the annotation that `schema.py` puts on a setting's field, and read it back.

Every command loads this module. Its type hints are not postponed, since `NamedTuple` would have to
compile each of them.
"""

import enum
from collections.abc import Callable, Mapping
from functools import cache
from types import UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    NamedTuple,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

if TYPE_CHECKING:
    # Every start of the command line loads this module, and msgspec is slow to import.
    from msgspec import Struct


class Help(enum.StrEnum):
    """These are the sections of `--help`, in the order in which it shows them."""

    TASKS = "Tasks"
    AGENT = "Agent"
    NETWORK = "Agents on the network"
    CONVERSATIONS = "Conversations (a task's `turns` field needs no option)"
    GRADING = "Grading"
    IMPORTING = "Reading other tools' results"
    SANDBOX = "Each trial's folder and sandbox"
    AMOUNT = "How much to run"
    GATES = "Gates (exit 1 if one fails, 3 if one is undecided)"
    COMPARING = "Comparing, with a baseline or between conditions"
    DIAGNOSIS = "Finding out why the agent fails (each of these runs more trials or gradings)"
    BOUNDS = "Bounds on what the agent does, and failure modes of your own"
    BUDGETS = "Budgets (exit 4 when one is reached)"
    OUTPUT = "Output"


class Setting(NamedTuple):
    """This is all that passgrid needs to know about a field, beyond its type and its default."""

    # With a section, the setting has a flag under its field's name: `min_rate` is `--min-rate`.
    section: Help | None = None
    help: str = ""
    # This is what --help calls the value. A flag without one is a switch.
    metavar: str | None = None
    short: str | None = None
    # This is the flag's name, with underscores, where it differs from the field's.
    flag_name: str | None = None
    repeatable: bool = False
    # This converts the flag's text, for commands that use the value without building `Settings`.
    value_type: type | None = None
    # `resume` does not offer the flag.
    fixed_at_start: bool = False
    # A table may have a flag for each of some keys: `model` of `judge` is `--judge-model`.
    key_flags: Mapping[str, "Setting"] | None = None

    # This turns what people write, such as `3%`, into the field's type. It takes the value, and
    # the name to call the setting by in an error.
    parse: Callable[[Any, str], Any] | None = None
    # The value is a path, relative to the campaign file or, for a flag, to the current folder.
    is_path: bool = False
    # The value is such a path, or else a recording's id or name.
    is_source: bool = False
    # The value holds only the keys that it changes in a table of this type.
    changes_to: type["Struct"] | None = None

    # A change alters what a verdict means, so `resume` refuses it and `compare` lists it.
    # On a table, this covers all of its keys.
    blocks_resume: bool = False
    # The setting is part of the grader. No gate compares two graders' verdicts.
    grades: bool = False
    # The setting says how to show one run, so `resume` and the Python API ignore it.
    for_one_run: bool = False
    # passgrid sets the value, and users cannot.
    internal: bool = False
    # This is the reason why the setting cannot go with --dask.
    not_with_dask: str | None = None
    not_with_results: bool = False

    # The rest apply to the agent's settings.

    # Giving a value chooses the kind of agent that has the field's name.
    is_agent_kind: bool = False
    # The setting has an effect only on these kinds of agent. An empty tuple means all.
    only_for: tuple[str, ...] = ()
    # With `--capture proxy`, the setting has an effect on every kind.
    set_by_proxy: bool = False
    # The value names the user's code, so the agent runs in the folder where it was given.
    names_code: bool = False


class Field(NamedTuple):
    name: str
    hint: Any  # This is the field's type.
    setting: Setting

    @property
    def choices(self) -> tuple[str, ...]:
        """Return the values that a `Literal` allows, or none for any other type."""
        alternatives = (self.hint,)
        if get_origin(self.hint) in (Union, UnionType):
            alternatives = get_args(self.hint)
        for alternative in alternatives:
            if get_origin(alternative) is Literal:
                return get_args(alternative)
        return ()

    @property
    def table(self) -> type["Struct"] | None:
        """Return the type of the table, or of the list or mapping of tables, in this field."""
        if self.setting.changes_to:
            return self.setting.changes_to
        for candidate in (self.hint, *get_args(self.hint)):
            if isinstance(candidate, type) and hasattr(candidate, "__struct_fields__"):
                return candidate
        return None


@cache
def fields_of(table: type["Struct"]) -> Mapping[str, Field]:
    """Return the table's fields by name, in the order of their declaration."""
    hints = get_type_hints(table, include_extras=True)
    return {name: _read_field(name, hints[name]) for name in table.__struct_fields__}


def _read_field(name: str, hint: Any) -> Field:
    if get_origin(hint) is not Annotated:
        return Field(name, hint, Setting())
    hint, *_, last = get_args(hint)
    # A field with no `Setting` may still be annotated with msgspec's limits.
    return Field(name, hint, last if isinstance(last, Setting) else Setting())
