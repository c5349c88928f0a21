"""Refusing settings that cannot go together, as their fields declare."""

from __future__ import annotations

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.settings.campaign import as_flag
from passgrid.core.input.settings.declaration import fields_of
from passgrid.core.input.settings.schema import AgentSettings, Settings


def check_agent_kind(agent: AgentSettings, settings: Settings) -> None:
    """Refuse an agent of two kinds, or with a setting that its kind would ignore."""
    kinds = agent.kinds
    if len(kinds) > 1:
        raise PassgridError(f"the agent is given as {' and as '.join(kinds)}", "Keep one.")
    if not kinds:
        return
    defaults = AgentSettings()
    for field in fields_of(AgentSettings).values():
        setting = field.setting
        if getattr(agent, field.name) == getattr(defaults, field.name):
            continue
        if setting.set_by_proxy and settings.capture == "proxy":
            continue
        if setting.only_for and kinds[0] not in setting.only_for:
            needed = " or ".join(_how_to_choose(kind) for kind in setting.only_for)
            cause = f"{as_flag(field.name)} has no effect without {needed}"
            raise PassgridError(cause, "Leave it out.")
    if agent.mcp_headers and not any(
        each.calls_mcp_over_http for each in settings.agents().values()
    ):
        raise PassgridError(
            "--mcp-header has no effect without an address in --mcp",
            "A server that is a command takes its token from --env.",
        )


def _how_to_choose(kind: str) -> str:
    return "a command" if kind == "command" else as_flag(kind)


def check_fits_dask(settings: Settings) -> None:
    """Refuse the settings that cannot go with --dask."""
    for field in fields_of(Settings).values():
        reason = field.setting.not_with_dask
        if reason and getattr(settings, field.name):
            cause = f"{as_flag(field.name)} cannot go with --dask, since {reason}"
            raise PassgridError(cause, "Leave one out.")


def check_fits_results(settings: Settings) -> None:
    """Refuse the settings that cannot go with --results."""
    for field in fields_of(Settings).values():
        if field.setting.not_with_results and getattr(settings, field.name):
            cause = f"{as_flag(field.name)} cannot go with --results"
            raise PassgridError(cause, "The suite has its own tasks and verdicts.")
