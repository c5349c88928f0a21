"""Keeping keys out of recordings, reports and the screen."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from passgrid.core.input.settings.schema import Settings

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:(?:API|ACCESS|SECRET|PRIVATE)?KEY|(?:AUTH|ACCESS)?TOKEN|SECRET|PAT|PASS|AUTH"
    r"|AUTHORIZATION|CREDENTIALS?|COOKIE|DSN)(?:$|[_-])|PASSW(?:OR)?D|PASSPHRASE",
    re.IGNORECASE,
)
_NAMES_A_PLACE = re.compile(r"_(?:FILE|PATH|DIR|SOCK|ENV|NAME|TYPE|MODE)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
# Shorter values, such as "none" or "true", are ordinary words that would mask ordinary text.
_SHORTEST = 8
VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")
_MASK = re.compile(r"\[secret:([^\]\s]+)\]")


def looks_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NAMES_A_PLACE.search(name)


def masked(name: str) -> str:
    return f"[secret:{name}]"


class Secrets:
    """The values of secret-looking variables. Each is masked by its variable's name."""

    def __init__(self, variables: Iterable[tuple[str, str]]) -> None:
        self._names: dict[str, str] = {}
        self._values: list[str] = []
        for name, value in variables:
            if secret := _secret_in(name, value):
                self.add(name, secret)

    @classmethod
    def of(cls, settings: Settings) -> Secrets:
        """Those of the environment, and those that the settings hold or point at."""
        agents = list(settings.agents().values())
        variables = [*os.environ.items(), *(pair for agent in agents for pair in agent.env.items())]
        secrets, env = cls(variables), dict(variables)
        for each in (*agents, settings.judge):
            pointed = [
                found[1] or found[2]
                for text in each.headers.values()
                for found in VARIABLE.finditer(text)
            ]
            for name in filter(None, [each.api_key_env, *pointed]):
                secrets.add(name, env.get(name, "").strip())
            for name, value in each.headers.items():
                if looks_secret(name) and not VARIABLE.search(value):
                    secrets.add_header(name, value)
        for url in (
            url for agent in agents for url in (agent.url, agent.a2a, agent.base_url) if url
        ):
            for name, value in re.findall(r"[?&]([\w-]+)=([^&{]+)", url):
                if looks_secret(name) or name in ("code", "sig"):
                    secrets.add(_as_variable("URL", name), value)
        return secrets

    def add(self, name: str, value: str) -> None:
        if len(value) >= _SHORTEST and value not in self._names:
            self._names[value] = name
            # Longest first, so that a secret that contains another is masked whole.
            self._values = sorted(self._names, key=len, reverse=True)

    def add_header(self, name: str, value: str) -> None:
        self.add(_as_variable("HEADER", name), re.sub(r"(?i)^(bearer|basic|token) +", "", value))

    def __bool__(self) -> bool:
        return bool(self._values)

    def mask(self, text: str) -> str:
        for value in self._values:
            if value[:_SHORTEST] in text:
                mark = masked(self._names[value])
                text = _mask_cut_short(text.replace(value, mark), value, mark)
        return text

    def mask_data(self, data: Any) -> Any:
        return _map_text(data, self.mask) if self else data


def unmask_data(data: Any, environment: Mapping[str, str], missing: set[str]) -> Any:
    """Put secrets back from the environment. The names that it lacks are added to `missing`."""

    def restore(found: re.Match[str]) -> str:
        if value := environment.get(found[1], "").strip():
            return _secret_in(found[1], value) or value
        missing.add(found[1])
        return found[0]

    return _map_text(data, lambda text: _MASK.sub(restore, text))


def _as_variable(kind: str, name: str) -> str:
    return f"{kind}_{name.upper().replace('-', '_')}"


def _mask_cut_short(text: str, value: str, mark: str) -> str:
    """Mask the start of a secret whose rest was elided, or has not been printed yet."""
    pieces = text.split("…")
    for index, piece in enumerate(pieces):
        start = piece.rfind(value[:_SHORTEST], -len(value))
        if start >= 0 and value.startswith(piece[start:]):
            pieces[index] = piece[:start] + mark
    return "…".join(pieces)


def _secret_in(name: str, value: str) -> str | None:
    if in_url := _URL_PASSWORD.search(value):
        return in_url[1] if len(in_url[1]) >= _SHORTEST else None
    secret = value.strip()
    is_path = secret.startswith("/") and "." in secret.rpartition("/")[2]
    return secret if looks_secret(name) and len(secret) >= _SHORTEST and not is_path else None


def _map_text(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, str):
        return change(data)
    if isinstance(data, list | tuple):
        return [_map_text(item, change) for item in data]
    if isinstance(data, dict):
        return {change(key): _map_text(item, change) for key, item in data.items()}
    return data
