"""Keeping keys out of recordings, reports and the screen."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from passgrid.core.input.settings.schema import ModelSettings, Settings

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:(?:API|ACCESS|SECRET|PRIVATE)?KEY|(?:AUTH|ACCESS)?TOKEN|SECRET|PAT|PASS|AUTH"
    r"|AUTHORIZATION|CREDENTIALS?|COOKIE|DSN)(?:$|[_-])|PASSW(?:OR)?D|PASSPHRASE",
    re.IGNORECASE,
)
# A name such as API_KEY_FILE says where a secret is, and its value is no secret itself.
_DESCRIBES_A_SECRET = re.compile(r"_(?:FILE|PATH|DIR|SOCK|ENV|NAME|TYPE|MODE)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_QUERY_PARAMETER = re.compile(r"[?&]([\w-]+)=([^&{]+)")
_AUTHORIZATION_SCHEME = re.compile(r"^(bearer|basic|token) +", re.IGNORECASE)
# Shorter values, such as "none" or "true", are ordinary words that would mask ordinary text.
_SHORTEST = 8
# `$NAME` or `${NAME}`.
VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")
_MASK = re.compile(r"\[secret:([^\]\s]+)\]")


def looks_secret(name: str) -> bool:
    """Whether the name of a variable, a header or a parameter suggests that it holds a secret."""
    return bool(_SECRET_NAME.search(name)) and not _DESCRIBES_A_SECRET.search(name)


class Secrets:
    """The values of secret-looking variables. Each is masked by its variable's name."""

    def __init__(self, variables: Iterable[tuple[str, str]]) -> None:
        self._name_by_value: dict[str, str] = {}
        # Longest first, so that a secret that contains another is masked whole.
        self._values: list[str] = []
        for name, value in variables:
            if secret := _secret_in(name, value):
                self.add(name, secret)

    @classmethod
    def of(cls, settings: Settings) -> Secrets:
        """The secrets in the environment, and those that the settings hold or refer to."""
        agents = list(settings.agents().values())
        variables = list(os.environ.items())
        for agent in agents:
            variables += agent.env.items()
        secrets = cls(variables)
        environment = dict(variables)
        for caller in (*agents, settings.judge):
            secrets._add_credentials(caller, environment)
        for agent in agents:
            for url in (agent.url, agent.a2a, agent.base_url):
                if url:
                    secrets._add_query(url)
        return secrets

    def add(self, name: str, value: str) -> None:
        if len(value) >= _SHORTEST and value not in self._name_by_value:
            self._name_by_value[value] = name
            self._values = sorted(self._name_by_value, key=len, reverse=True)

    def names_and_values(self) -> list[tuple[str, str]]:
        return [(name, value) for value, name in self._name_by_value.items()]

    def add_header(self, name: str, value: str) -> None:
        self.add(_as_variable("HEADER", name), _AUTHORIZATION_SCHEME.sub("", value))

    def _add_credentials(self, caller: ModelSettings, environment: Mapping[str, str]) -> None:
        """Add the API key, the variables that headers refer to, and secrets written in headers."""
        variables = []
        if caller.api_key_env:
            variables.append(caller.api_key_env)
        for value in caller.headers.values():
            variables += [bare or braced for bare, braced in VARIABLE.findall(value)]
        for variable in variables:
            self.add(variable, environment.get(variable, "").strip())
        for header, value in caller.headers.items():
            if looks_secret(header) and not VARIABLE.search(value):
                self.add_header(header, value)

    def _add_query(self, url: str) -> None:
        for name, value in _QUERY_PARAMETER.findall(url):
            if looks_secret(name) or name in ("code", "sig"):
                self.add(_as_variable("URL", name), value)

    def __bool__(self) -> bool:
        return bool(self._values)

    def mask(self, text: str) -> str:
        for value in self._values:
            if value[:_SHORTEST] in text:
                mark = f"[secret:{self._name_by_value[value]}]"
                text = text.replace(value, mark)
                text = _mask_cut_short(text, value, mark)
        return text

    def mask_data(self, data: Any) -> Any:
        """Mask every text in JSON data, keys included."""
        if not self._values:
            return data
        return _map_text(data, self.mask)


def unmask_data(data: Any, environment: Mapping[str, str], missing: set[str]) -> Any:
    """Put secrets back from the environment. The names that it lacks are added to `missing`."""

    def restore(mask: re.Match[str]) -> str:
        name = mask[1]
        value = environment.get(name, "").strip()
        if not value:
            missing.add(name)
            return mask[0]
        return _secret_in(name, value) or value

    return _map_text(data, lambda text: _MASK.sub(restore, text))


def _as_variable(kind: str, name: str) -> str:
    """Name the variable from which `resume` takes a secret that was in a header or a URL."""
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
    """The secret part of a variable: the password in a URL, the whole value, or nothing."""
    if password := _URL_PASSWORD.search(value):
        secret = password[1]
    elif looks_secret(name) and not _is_file_path(value.strip()):
        secret = value.strip()
    else:
        return None
    if len(secret) < _SHORTEST:
        return None
    return secret


def _is_file_path(text: str) -> bool:
    return text.startswith("/") and "." in os.path.basename(text)


def _map_text(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, str):
        return change(data)
    if isinstance(data, list | tuple):
        return [_map_text(item, change) for item in data]
    if isinstance(data, dict):
        return {change(key): _map_text(item, change) for key, item in data.items()}
    return data
