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
    """Bind `keys` to `action`.

    The help and the palette show `does`. The footer shows only the keys that have a `footer` word.
    """
    return Binding(
        keys,
        action,
        description=footer or does,
        show=bool(footer),
        priority=priority,
        tooltip=does,
    )


class Action(NamedTuple):
    """An action is something that the user can do right now, with every key that does it."""

    keys: list[str]
    does: str
    footer: str
    node: DOMNode  # This widget, screen or app declared the action.
    action: str

    @property
    def is_movement(self) -> bool:
        return self.action.startswith(("move(", "page(", "sideways("))


def available(screen: Screen[Any]) -> list[Action]:
    """Return the actions that work now: the focused widget's, the screen's and the app's."""
    actions: dict[tuple[DOMNode, str], Action] = {}
    for node, binding, enabled, _ in screen.active_bindings.values():
        does = binding.tooltip
        if not enabled or not does:
            continue
        if (node, does) not in actions:
            footer = binding.description if binding.show else ""
            actions[node, does] = Action([], does, footer, node, binding.action)
        key_name = _SHOWN_AS.get(binding.key) or format_key(binding.key)
        actions[node, does].keys.append(key_name)
    return list(actions.values())
