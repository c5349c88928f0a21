"""Each key is declared once. The footer, the help and the palette are derived from that."""

from __future__ import annotations

from typing import Any, NamedTuple

from textual.binding import Binding
from textual.dom import DOMNode
from textual.keys import format_key
from textual.screen import Screen

_SHOWN_AS = {
    "pageup": "PgUp",
    "pagedown": "PgDn",
    "escape": "esc",
    "enter": "enter",
    "space": "space",
}


def key(keys: str, action: str, does: str, footer: str = "", *, priority: bool = False) -> Binding:
    """`does` is for the help and the palette. A key with a `footer` word is shown there."""
    return Binding(keys, action, footer or does, bool(footer), priority=priority, tooltip=does)


class Action(NamedTuple):
    keys: list[str]
    does: str
    footer: str
    node: DOMNode
    action: str

    @property
    def is_movement(self) -> bool:
        return self.action.startswith(("move(", "page(", "sideways("))


def available(screen: Screen[Any]) -> list[Action]:
    """What the keys do right now: the focused widget's first, then the screen's and the app's."""
    actions: dict[tuple[DOMNode, str], Action] = {}
    for node, binding, enabled, _ in screen.active_bindings.values():
        if enabled and binding.tooltip:
            footer = binding.description if binding.show else ""
            action = Action([], binding.tooltip, footer, node, binding.action)
            shown = _SHOWN_AS.get(binding.key) or format_key(binding.key)
            actions.setdefault((node, binding.tooltip), action).keys.append(shown)
    return list(actions.values())
