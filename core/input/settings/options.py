"""List every flag that the fields of `schema.py` declare, with the setting that it sets."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from passgrid.core.input.settings.declaration import Field, Help, Setting, fields_of
from passgrid.core.input.settings.schema import AgentSettings, Settings


class Option(NamedTuple):
    """An option is a flag, joined to its setting."""

    name: str  # The name has underscores, as in `judge_model`.
    key: str  # This is the setting's dotted key, such as `judge.model`.
    setting: Setting
    field: Field

    @property
    def long_flag(self) -> str:
        return "--" + self.name.replace("_", "-")


def _options_of(table: type[Struct], prefix: str) -> Iterator[Option]:
    for field in fields_of(table).values():
        setting = field.setting
        if setting.section:
            yield Option(setting.flag_name or field.name, prefix + field.name, setting, field)
        if setting.key_flags and field.table:
            for key, flag in setting.key_flags.items():
                inner = fields_of(field.table)[key]
                yield Option(f"{field.name}_{key}", f"{field.name}.{key}", flag, inner)


def _in_help_order(options: list[Option]) -> list[Option]:
    sections: list[Help | None] = list(Help)
    return sorted(options, key=lambda option: sections.index(option.setting.section))


OPTIONS = _in_help_order([*_options_of(AgentSettings, "agent."), *_options_of(Settings, "")])
