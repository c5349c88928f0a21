"""Every flag that the fields of `schema.py` declare, and the setting that each one sets."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from passgrid.core.input.settings.declaration import Field, Flag, Help, fields_of
from passgrid.core.input.settings.schema import AgentSettings, Settings


class Option(NamedTuple):
    """A flag, joined to its setting."""

    name: str  # With underscores, such as `judge_model`.
    key: str  # The setting's dotted key, such as `judge.model`.
    flag: Flag
    field: Field

    @property
    def long_flag(self) -> str:
        return "--" + self.name.replace("_", "-")


def _declared_options() -> Iterator[Option]:
    for field in fields_of(AgentSettings).values():
        for flag in field.flags:
            yield Option(flag.name or field.name, f"agent.{field.name}", flag, field)
    for field in fields_of(Settings).values():
        for flag in field.flags:
            if flag.sets and field.table:
                inner = fields_of(field.table)[flag.sets]
                yield Option(
                    f"{field.name}_{inner.name}", f"{field.name}.{inner.name}", flag, inner
                )
            else:
                yield Option(flag.name or field.name, field.name, flag, field)


def _in_help_order(options: Iterator[Option]) -> list[Option]:
    sections = list(Help)
    return sorted(options, key=lambda option: sections.index(option.flag.section))


OPTIONS = _in_help_order(_declared_options())
