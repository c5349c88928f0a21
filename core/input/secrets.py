"""Keep keys out of recordings, reports and the screen: replace each by a mark that names it, and
put it back for a resume.
"""

from __future__ import annotations

import base64
import dataclasses
import glob
import html
import io
import json
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

import msgspec

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input import placeholders
from passgrid.core.input.files.decoding import ignore_warning, read_text
from passgrid.core.input.key_shapes import issued_key_in, may_hold_key, replace_keys
from passgrid.core.input.settings.parsers import mcp_address
from passgrid.core.input.settings.schema import Settings

_SECRET_NAME = lazy_regex(
    r"(?:^|[_-])(?:(?:API|ACCESS|SECRET|PRIVATE)?KEY|(?:AUTH|ACCESS)?TOKEN|SECRET|PAT|PASS|AUTH"
    r"|AUTHORIZATION|CREDENTIALS?|COOKIE|DSN)(?:$|[_-])|PASSW(?:OR)?D|PASSPHRASE",
    re.IGNORECASE,
)
# A name such as API_KEY_FILE says where a secret is, and its value is no secret itself.
_DESCRIBES_A_SECRET = lazy_regex(r"_(?:FILE|PATH|DIR|SOCK|ENV|NAME|TYPE|MODE)$", re.IGNORECASE)
_URL_PASSWORD = lazy_regex(r"://[^/:@\s]*:([^/@\s]+)@")
_QUERY_PARAMETER = lazy_regex(r"[?&]([\w-]+)=([^&{]+)")
_AUTHORIZATION_SCHEME = lazy_regex(r"^(bearer|basic|token) +", re.IGNORECASE)
# This matches `$NAME` or `${NAME}`.
VARIABLE = lazy_regex(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")
_MARK = lazy_regex(r"\[secret:([^\]\s]{1,200})\]")
# These fields of a record are looked up by, so they must stay as they are.
_NAMING_FIELDS = {"id", "task", "condition", "conditions", "baseline", "files", "kept"}

_Record = TypeVar("_Record")

_DOTENV_NAMES = (".env", ".env.*", "*.env")
_WITHOUT_REAL_KEYS = (".example", ".sample", ".template", ".dist")

# Shorter values, such as "none" or "true", are ordinary words that would mask ordinary text.
_SHORTEST = 8
_LETTERS_AND_DIGITS = lazy_regex(r"[A-Za-z0-9]+")
# This marks where passgrid left text out. The group keeps it among the split's pieces.
_CUT = lazy_regex(r"(\n\[… [\d,]{1,30} \w{1,20} cut …\]\n|…)")
_LINE_BREAK = r"(?:\r?\n|\\n)?"

_ENCODINGS = ("", "base64", "base64+1", "base64+2", "hex")  # The others only escape characters.
_OTHER_SPELLING = "encoded"


def looks_secret(name: str) -> bool:
    """Return whether the name of a variable, a header or a parameter suggests a secret."""
    return bool(_SECRET_NAME.search(name)) and not _DESCRIBES_A_SECRET.search(name)


def credential_variables(settings: Settings) -> set[str]:
    """Return the variables that the settings name as holding a key, or refer to in a header."""
    callers = (*settings.agents().values(), settings.judge, settings.user)
    names = {caller.api_key_env for caller in callers if caller.api_key_env}
    for _, _, value in _headers_in(settings):
        names.update(bare or braced for bare, braced in VARIABLE.findall(value))
    return names


def _headers_in(settings: Settings) -> Iterator[tuple[str, str, str]]:
    """Yield each header after a prefix for its mark, so that `resume` does not mix up tokens."""
    for caller in (*settings.agents().values(), settings.judge, settings.user):
        yield from (("HEADER", *header) for header in caller.headers.items())
    for agent in settings.agents().values():
        yield from (("MCP_HEADER", *header) for header in agent.mcp_headers.items())
        for number, server in enumerate(agent.mcp_servers, 1):
            _, own = mcp_address(server)
            yield from ((f"MCP_{number}_HEADER", *header) for header in own.items())


class _Index:
    """An index holds the forms of some secrets, arranged for searching."""

    def __init__(self, name_by_value: Mapping[str, str]) -> None:
        self.size = len(name_by_value)
        self.forms: list[_Form] = []
        # The longest come first, so that a secret that contains another is masked whole.
        for value in sorted(name_by_value, key=len, reverse=True):
            self.forms += [_Form(name_by_value[value], value, encoding) for encoding in _ENCODINGS]
        self.clues = {clue for form in self.forms for clue in form.clues}
        self.clues |= {json.dumps(clue, ensure_ascii=False)[1:-1] for clue in self.clues}


class Secrets:
    """This class masks the values of secret variables by name, and whatever has a key's shape."""

    def __init__(self, variables: Iterable[tuple[str, str]]) -> None:
        self._name_by_value: dict[str, str] = {}
        self._index = _Index({})
        for name, value in variables:
            if secret := _secret_in(name, value):
                self.add(name, secret)

    @classmethod
    def of(cls, settings: Settings) -> Secrets:
        """Collect the secrets in the environment, in `.env` files and in the settings."""
        agents = list(settings.agents().values())
        variables = [*_variables_in_dotenv_files(settings), *os.environ.items()]
        for agent in agents:
            variables += agent.env.items()
        secrets = cls(variables)
        environment = dict(variables)
        for variable in sorted(credential_variables(settings)):
            secrets.add(variable, environment.get(variable, "").strip())
        for kind, header, value in _headers_in(settings):
            if looks_secret(header) and not VARIABLE.search(value):
                secrets.add_header(header, value, kind)
        for agent in agents:
            servers = [mcp_address(server)[0] or server for server in agent.mcp_servers]
            for url in (agent.url, agent.a2a, agent.base_url, *servers):
                if url:
                    secrets._add_query(url)
        return secrets

    def add(self, name: str, value: str) -> None:
        if len(value) >= _SHORTEST:
            self._name_by_value.setdefault(value, name)

    def names_and_values(self) -> list[tuple[str, str]]:
        return [(name, value) for value, name in self._name_by_value.items()]

    def add_header(self, name: str, value: str, kind: str = "HEADER") -> None:
        self.add(_as_variable(kind, name), _AUTHORIZATION_SCHEME.sub("", value))

    def _add_query(self, url: str) -> None:
        for name, value in _QUERY_PARAMETER.findall(url):
            if looks_secret(name) or name in ("code", "sig"):
                self.add(_as_variable("URL", name), value)

    def mask(self, text: str) -> str:
        """Replace each secret with its mark. Masking a second time changes nothing."""
        if len(text) < _SHORTEST or not self._may_be_in(text):
            return text
        for form in self._index.forms:
            if any(clue in text for clue in form.clues):
                text = _outside_marks(text, form.mask)
        return replace_keys(text, _mark_for)

    def mask_data(self, data: _Record) -> _Record:
        """Mask every text in JSON data, or in a record such as an event, but for its names."""
        try:
            # One look at all of it is much quicker than a look at each text.
            if not self._may_be_in(msgspec.json.encode(data).decode()):
                return data
        except UnicodeEncodeError:
            pass
        masked: _Record = _map_text(data, self.mask)
        return masked

    def _may_be_in(self, text: str) -> bool:
        if self._index.size != len(self._name_by_value):
            self._index = _Index(self._name_by_value.copy())  # Another thread may be adding one.
        return any(map(text.__contains__, self._index.clues)) or may_hold_key(text)


def unmask_data(data: Any, environment: Mapping[str, str], missing: set[str]) -> Any:
    """Put secrets back from the environment. The names that it lacks are added to `missing`."""

    def restore(mark: re.Match[str]) -> str:
        name, _, spelling = mark[1].partition(":")
        if spelling not in _SPELLINGS:
            # It cannot be worked out from the secret, so the text itself is asked for.
            name = _as_variable(name, spelling)
            spelling = ""
        value = environment.get(name, "").strip()
        if not value:
            missing.add(name)
            return mark[0]
        return _SPELLINGS[spelling](_secret_in(name, value) or value)

    return _map_text(data, lambda text: _MARK.sub(restore, text))


def could_stand_for(masked: str, text: str) -> bool:
    """Return whether the texts differ only in that `masked` has marks where `text` has words."""
    literal_pieces = _MARK.split(masked)[::2]
    if len(literal_pieces) == 1:
        return masked == text
    return re.fullmatch(r"\S+".join(map(re.escape, literal_pieces)), text) is not None


def _as_variable(kind: str, name: str) -> str:
    """Name the variable from which `resume` takes a secret that was in a header or a URL."""
    return f"{kind}_{name.upper().replace('-', '_')}"


def _outside_marks(text: str, change: Callable[[str], str]) -> str:
    """Change the text between marks, since a secret such as "API_KEY_1" may be in a mark too."""
    pieces = _MARK.split(text)
    pieces[::2] = map(change, pieces[::2])
    pieces[1::2] = map(_mark_for, pieces[1::2])
    return "".join(pieces)


def _secret_in(name: str, value: str) -> str | None:
    """Return a variable's secret part: a URL's password, the whole value, a key, or None."""
    if len(value) < _SHORTEST:
        return None
    if password := _URL_PASSWORD.search(value):
        secret = password[1]
    elif looks_secret(name) and not _is_file_path(value.strip()):
        secret = value.strip()
    else:
        return issued_key_in(value)
    return secret if len(secret) >= _SHORTEST else None


def _is_file_path(text: str) -> bool:
    return text.startswith("/") and "." in os.path.basename(text)


def _map_text(data: Any, change: Callable[[str], str]) -> Any:
    if type(data) is str:  # An enum's member is a word of ours.
        return change(data)
    if type(data) in (list, tuple):
        return type(data)(_map_text(item, change) for item in data)
    if isinstance(data, dict):
        return {_map_text(key, change): _map_text(item, change) for key, item in data.items()}
    if isinstance(data, msgspec.Struct):
        changes = _changed_fields(data, data.__struct_fields__, change)
        return msgspec.structs.replace(data, **changes) if changes else data
    if dataclasses.is_dataclass(data) and not isinstance(data, type):
        names = [field.name for field in dataclasses.fields(data)]
        return dataclasses.replace(data, **_changed_fields(data, names, change))
    return data


def _changed_fields(
    record: object, names: Iterable[str], change: Callable[[str], str]
) -> dict[str, Any]:
    changes = {}
    for name in names:
        value = getattr(record, name)
        if value and name not in _NAMING_FIELDS:
            new_value = _map_text(value, change)
            if new_value != value:
                changes[name] = new_value
    return changes


# From a `.env` file, an agent may load keys that passgrid's own environment lacks.


def _variables_in_dotenv_files(settings: Settings) -> Iterator[tuple[str, str]]:
    for path in _dotenv_files(settings):
        from dotenv import dotenv_values  # Most campaigns have no such file.

        try:
            text = read_text(Path(path), ignore_warning)
        except PassgridError:
            continue  # Then the agent cannot read it either.
        logging.getLogger("dotenv.main").disabled = True  # It complains of lines that it skips.
        values = dotenv_values(stream=io.StringIO(text), interpolate=False)
        yield from ((name, value) for name, value in values.items() if value)


def _dotenv_files(settings: Settings) -> list[str]:
    """List the `.env` files of the campaign, its templates, and the folders above it."""
    folder = Path(settings.folder).absolute()
    patterns = [os.path.join(glob.escape(str(parent)), ".env") for parent in folder.parents]
    folders = [glob.escape(str(folder))]
    if settings.campaign_file:
        folders.append(glob.escape(os.path.dirname(settings.campaign_file)))
    if settings.template:
        folders.append(placeholders.fill(glob.escape(settings.template), lambda name: "*"))
    folders += [glob.escape(frozen.folder) for frozen in settings.sandbox_spec.templates.values()]
    patterns += [os.path.join(each, name) for each in folders for name in _DOTENV_NAMES]
    paths = {path for pattern in patterns for path in glob.iglob(pattern)}
    return sorted(
        path for path in paths if os.path.isfile(path) and not path.endswith(_WITHOUT_REAL_KEYS)
    )


# A known secret may turn up as it is, escaped, encoded, or cut.


def _as_bytes(secret: str) -> bytes:
    return secret.encode(errors="surrogateescape")  # The environment can hold any bytes.


def _in_base64(secret: str, offset: int) -> str:
    """Return the characters that depend only on a secret that starts `offset` into a group."""
    data = bytes(offset) + _as_bytes(secret)
    first = (0, 2, 3)[offset]
    return base64.b64encode(data).decode()[first : len(data) * 8 // 6]


# A mark names the spelling that it replaced, so that the same text can be put back.
_SPELLINGS: dict[str, Callable[[str], str]] = {
    "": lambda secret: secret,
    "url": lambda secret: quote(_as_bytes(secret), safe=""),
    "path": lambda secret: quote(_as_bytes(secret)),
    "form": lambda secret: quote_plus(_as_bytes(secret)),
    "json": lambda secret: json.dumps(secret)[1:-1],
    "base64": partial(_in_base64, offset=0),
    "base64+1": partial(_in_base64, offset=1),
    "base64+2": partial(_in_base64, offset=2),
    "hex": lambda secret: _as_bytes(secret).hex(),
}


def has_a_mark(text: str) -> bool:
    """Return whether a mark stands in the text for a secret that was masked."""
    return "[secret:" in text


def _mark_for(name: str, spelling: str = "") -> str:
    return f"[secret:{name}:{spelling}]" if spelling else f"[secret:{name}]"


class _Form:
    """A form is a secret in one encoding, with its punctuation escaped in any usual way."""

    def __init__(self, name: str, secret: str, encoding: str) -> None:
        self._name = name
        self._secret = secret
        self._encoding = encoding
        text = _SPELLINGS[encoding](secret)
        self._text = text
        never_escaped = max(_LETTERS_AND_DIGITS.findall(text), key=len, default="")
        # A text that holds none of these does not hold this form, which is quick to find out.
        self.clues = {text[:_SHORTEST], text[-_SHORTEST:], never_escaped[:_SHORTEST]}
        if encoding and len(text) >= 2 * _SHORTEST:
            self.clues.add(text[_SHORTEST : 2 * _SHORTEST])  # Line breaks may split both ends.

    def mask(self, text: str) -> str:
        mark = _mark_for(self._name, self._encoding)
        text = self._pattern.sub(self._mark_for_match, text)
        pieces = _CUT.split(text)
        for index in range(0, len(pieces), 2):
            # The end of the whole text counts as a cut, since the rest may not be printed yet.
            pieces[index] = self._mask_start_of_secret(pieces[index], mark)
            if index > 0:
                pieces[index] = self._mask_end_of_secret(pieces[index], mark)
        return "".join(pieces)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        if not self._encoding:
            return re.compile("".join(map(_any_spelling_of, self._text)))
        url_safe = {"+": "-", "/": "_"}
        characters = [_any_spelling_of(each, url_safe.get(each)) for each in self._text]
        return re.compile(_LINE_BREAK.join(characters))  # Encoders wrap long lines.

    @cached_property
    def _spellings_by_text(self) -> dict[str, str]:
        # The order is reversed, so that the plainest wins where several give the same text.
        return {spell(self._secret): name for name, spell in reversed(_SPELLINGS.items())}

    def _mark_for_match(self, match: re.Match[str]) -> str:
        return _mark_for(self._name, self._spellings_by_text.get(match[0], _OTHER_SPELLING))

    def _mask_start_of_secret(self, piece: str, mark: str) -> str:
        start = piece.rfind(self._text[:_SHORTEST], -len(self._text))
        if start >= 0 and self._text.startswith(piece[start:]):
            return piece[:start] + mark
        return piece

    def _mask_end_of_secret(self, piece: str, mark: str) -> str:
        end = piece.find(self._text[-_SHORTEST:], 0, len(self._text)) + _SHORTEST
        if end >= _SHORTEST and self._text.endswith(piece[:end]):
            return mark + piece[end:]
        return piece


def _any_spelling_of(character: str, stand_in: str | None = None) -> str:
    """Return a pattern for a character, also as URLs, JSON, shells and HTML escape it."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    in_json = json.dumps(character)[1:-1].removeprefix("\\")
    spellings = [
        "".join(f"%(?:25)?{byte:02x}" for byte in _as_bytes(character)),
        rf"\\{{1,7}}(?:u{code:04x}|{re.escape(in_json)})",
        f"&#0*{code};|&#x{code:x};",
        re.escape(html.escape(character)),
        re.escape(character),
    ]
    if character == " ":
        stand_in = "+"
    if stand_in:
        spellings.append(re.escape(stand_in))
    return f"(?i:{'|'.join(dict.fromkeys(spellings))})"
