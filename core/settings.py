"""Every setting of a campaign. Flags, the campaign file and the Python API all end up here."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import msgspec

from passgrid.core.errors import PassgridError, suggest
from passgrid.core.events import DEFAULT_CONDITION, StopRule
from passgrid.core.tasks import plain
from passgrid.core.text import listing, one_line
from passgrid.core.units import parse_duration, parse_rate

AtLeastOne = Annotated[int, msgspec.Meta(ge=1, le=10**7)]
# A list runs as it is. A string runs in the shell.
Hook = list[str] | str


class Section(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Base of the campaign file's tables."""


S = TypeVar("S", bound=Section)


class ModelSettings(Section, frozen=True):
    model: str | None = None
    base_url: str | None = None
    provider: Literal["openai", "anthropic"] | None = None
    api_key_env: str | None = None
    headers: dict[str, str] = {}
    temperature: Annotated[float, msgspec.Meta(ge=0, le=10)] | None = None
    top_p: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    max_output_tokens: AtLeastOne | None = None
    extra: dict[str, Any] = {}  # More fields for the request. None removes one.


class AgentSettings(ModelSettings, frozen=True):
    command: list[str] = []
    python: str | None = None
    url: str | None = None
    a2a: str | None = None
    env: dict[str, str] = {}

    prompt: str = "{input}"
    system: str = ""
    tools: str | None = None
    json_actions: bool = False
    max_steps: AtLeastOne = 40

    body: Any = None
    answer_path: str | None = None
    idempotent: bool = False

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in AGENT_KINDS if getattr(self, kind)]


AGENT_KINDS = ("command", "python", "url", "model", "a2a")


class Check(Section, frozen=True):
    name: str = ""
    weight: Annotated[float, msgspec.Meta(gt=0, le=1e9)] = 1.0
    grader: str | None = None
    check: Hook | None = None
    rubric: str | None = None
    expected: Any = None


class Choices(NamedTuple):
    """The user's answers to what a file leaves ambiguous."""

    scorer: str | None = None
    threshold: float | None = None
    task_column: str | None = None
    attempt_column: str | None = None
    outcome_column: str | None = None


class Condition(Section, frozen=True):
    agent: dict[str, Any] = {}


class Settings(Section, frozen=True):
    name: str | None = None
    tasks: str | None = None
    limit: AtLeastOne | None = None
    only: list[str] = []
    agent: AgentSettings = AgentSettings()
    conditions: dict[str, Condition] = {}

    grader: str | None = None
    check: Hook | None = None
    rubric: str | None = None
    judge: ModelSettings = ModelSettings()
    checks: list[Check] = []
    pass_score: float = 1.0
    error_exit: list[Annotated[int, msgspec.Meta(ge=1, le=255)]] = []
    error_pattern: list[str] = []
    timeout: float | None = None
    request_timeout: float = 600.0
    capture: Literal["proxy", "otel"] | None = None

    results: str | None = None
    scorer: str | None = None
    threshold: float | None = None
    task_column: str | None = None
    attempt_column: str | None = None
    outcome_column: str | None = None

    template: str | None = None
    in_scratch: bool = False
    keep_failed: bool = False
    setup: Hook | None = None
    teardown: Hook | None = None

    attempts: AtLeastOne = 10
    min_attempts: AtLeastOne = 3
    precision: float | None = None
    min_rate: float | None = None
    min_task_rate: float | None = None
    min_pass_all: tuple[AtLeastOne, float] | None = None
    confidence: float = 0.95
    seed: Annotated[int, msgspec.Meta(ge=0)] | None = None
    jobs: Annotated[int, msgspec.Meta(ge=1, le=10_000)] | None = None
    retries: Annotated[int, msgspec.Meta(ge=0, le=100)] = 2
    no_overlap: bool = False
    keep_going: bool = False

    record: str | None = None
    display: Literal["auto", "tui", "plain", "none"] = "auto"
    format: Literal["text", "json", "markdown", "html", "junit", "csv"] = "text"
    dry_run: bool = False

    # Not keys of the file. They let a resume find the campaign's sources again.
    folder: str = "."
    campaign_file: str | None = None
    overridden: list[str] = []

    @property
    def rule(self) -> StopRule:
        return StopRule(*(getattr(self, key) for key in StopRule.__struct_fields__))

    @property
    def choices(self) -> Choices:
        return Choices(*(getattr(self, key) for key in Choices._fields))

    def agents(self) -> dict[str, AgentSettings]:
        """Each condition's agent. The first condition is the reference."""
        if not self.conditions:
            return {DEFAULT_CONDITION: self.agent}
        base = msgspec.to_builtins(self.agent)
        return {
            name: _convert(merge_agent(base, condition.agent), AgentSettings, f"conditions.{name}.")
            for name, condition in self.conditions.items()
        }


INTERNAL_KEYS = ("folder", "campaign_file", "overridden")
PATH_KEYS = ("tasks", "template", "record")
# A change to any of these changes what a verdict means.
MEASURED_KEYS = (
    *("agent", "conditions", "grader", "check", "error_exit", "error_pattern", "timeout"),
    *("rubric", "judge", "checks", "pass_score", "results", *Choices._fields),
    *("template", "in_scratch", "setup", "teardown"),
)


class SettingError(PassgridError):
    """A bad setting. `key` is its dotted path, by which its line in a file can be found."""

    def __init__(self, key: str, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.key = key


def merge_agent(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key. Naming another kind of agent replaces the old one."""
    replaced = AGENT_KINDS if any(kind in changes for kind in AGENT_KINDS) else ()
    merged = {key: value for key, value in base.items() if key not in replaced}
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both_tables else value
    return merged


def normalise(raw: Mapping[str, Any], label: Callable[[str], str] = str) -> dict[str, Any]:
    """Settings as people write them, in the types of `Settings`. `label` names a key in errors."""
    return _normalise_table(raw, Settings, "", label)


def build(values: Mapping[str, Any], label: Callable[[str], str] = str) -> Settings:
    """Normalised values, checked."""
    return _convert(values, Settings, "", label)


def _normalise_table(
    raw: object, section: type[Section], prefix: str, label: Callable[[str], str]
) -> dict[str, Any]:
    table = {}
    for written, value in _table(raw, prefix.rstrip(".")).items():
        key = written.strip().lower().replace("-", "_")
        path = prefix + key
        if key not in section.__struct_fields__ or key in INTERNAL_KEYS:
            raise SettingError(path, f"'{prefix}{written}' is not a setting", _where(key, section))
        if value is None:
            continue
        if key == "agent":
            value = _normalise_table(value, AgentSettings, f"{path}.", label)
        elif key == "judge":
            value = _normalise_table(value, ModelSettings, f"{path}.", label)
        elif key == "checks":
            value = [
                _normalise_table(each, Check, f"{path}.", label) for each in _several(value, key)
            ]
        elif key == "conditions":
            value = {
                name: _normalise_table(changes, Condition, f"{path}.{name}.", label)
                for name, changes in _table(value, path).items()
            }
        elif key in _READERS:
            try:
                value = _READERS[key](value, label(path))
            except PassgridError as error:
                raise SettingError(path, error.cause, error.remedy) from None
        table[key] = value
    return table


def _table(value: object, path: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise SettingError(path, f"'{path}' must be a table", f"Start it with the line [{path}].")
    return value


def _where(key: str, section: type[Section]) -> str:
    if section is not Settings and key in Settings.__struct_fields__:
        return "Move it above the first [table], where it applies to the whole campaign."
    if section is not AgentSettings and key in AgentSettings.__struct_fields__:
        return f"It belongs to the agent: write agent.{key}."
    known = [name for name in section.__struct_fields__ if name not in INTERNAL_KEYS]
    return suggest(key, known).strip() or f"The settings here are {listing(known, 40)}."


def _convert(
    values: Mapping[str, Any], section: type[S], prefix: str, label: Callable[[str], str] = str
) -> S:
    try:
        return msgspec.convert(values, section, strict=False)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        path = prefix + re.sub(r"\[.*|`", "", where)
        problem = re.sub(r" \| null|`", "", problem)
        for term, words in _PLAIN_WORDS.items():
            problem = re.sub(rf"(?<!\w){term}(?!\w)", words, problem)
        raise SettingError(
            path, f"{label(path)}: {problem}", "See `passgrid run --help` for what it takes."
        ) from None


def _fine_rate(value: object, name: str) -> float:
    rate = parse_rate(value, name)
    if not 0 < rate < 0.5:
        raise PassgridError(f"{name} {value} must be above 0% and below 50%", "Write 3% or 0.03.")
    return rate


def _confidence(value: object, name: str) -> float:
    rate = parse_rate(value, name)
    if not 0.5 <= rate < 1:
        raise PassgridError(f"{name} {value} must be from 50% to below 100%", "Write 95% or 0.95.")
    return rate


def _repeat_gate(value: object, name: str) -> tuple[int, float]:
    k, colon, rate = str(value).partition(":")
    if not colon or not k.strip().isdecimal():
        raise PassgridError(f"{name} '{value}' is not K:RATE", "For all of 5 at 60%, write 5:60%.")
    return int(k), parse_rate(rate, name)


def _several(value: object, name: str) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _words(value: object, name: str) -> list[str]:
    return [str(item) for item in _several(value, name)]


def _exit_codes(value: object, name: str) -> list[str]:
    return [code.strip() for item in _words(value, name) for code in item.split(",")]


def _patterns(value: object, name: str) -> list[str]:
    patterns = _words(value, name)
    if not all(patterns):
        raise PassgridError(f"{name} is empty, so it would match everything", "Give some text.")
    return patterns


def _hook(value: object, name: str) -> Hook:
    hook = value.strip() if isinstance(value, str) else _words(value, name)
    if not hook:
        raise PassgridError(f"{name} is empty", "Give a command, or leave it out.")
    return hook


def _command(value: object, name: str) -> list[str]:
    if not isinstance(value, str):
        return _words(value, name)
    try:
        words = shlex.split(value)
    except ValueError:
        raise PassgridError(f"{name} has an unclosed quote", "Close it.") from None
    if operator := next((word for word in words if word in ("|", "&&", ";", ">", "<")), None):
        raise PassgridError(
            f"{name} has '{operator}', but it runs without a shell",
            'Put it in a script, or write ["sh", "-c", "…"].',
        )
    return words


def _environment(value: object, name: str) -> dict[str, str]:
    if isinstance(value, Mapping):
        pairs = [(str(key), "=", item) for key, item in value.items()]
    else:
        pairs = [item.partition("=") for item in _words(value, name)]
    for key, equals, _ in pairs:
        if not key or not equals or "=" in key:
            raise PassgridError(f"{name} '{one_line(key)}' sets nothing", "Write NAME=VALUE.")
    return {
        key: str(item).lower() if isinstance(item, bool) else str(item) for key, _, item in pairs
    }


def _headers(value: object, name: str) -> dict[str, str]:
    if isinstance(value, Mapping):
        return {str(key): str(item) for key, item in value.items()}
    pairs = [item.partition(":") for item in _words(value, name)]
    if not all(key.strip() and colon for key, colon, _ in pairs):
        raise PassgridError(
            f"{name} needs a name and a value", "Write 'Authorization: Bearer $TOKEN'."
        )
    return {key.strip(): item.strip() for key, _, item in pairs}


def _json(value: object, name: str) -> Any:
    if not isinstance(value, str):
        return plain(value)
    try:
        return json.loads(value)
    except (ValueError, RecursionError) as error:
        raise PassgridError(
            f"{name} is not valid JSON ({error})",
            """Keep placeholders inside quotes, as in '{"question": "{input}"}'.""",
        ) from None


_PLAIN_WORDS = {
    "Expected": "expected",
    "Invalid enum value": "there is no choice",
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
    ">=": "of at least",
    "<=": "of at most",
}
_READERS: dict[str, Callable[[Any, str], Any]] = {
    "precision": _fine_rate,
    "min_rate": parse_rate,
    "min_task_rate": parse_rate,
    "min_pass_all": _repeat_gate,
    "confidence": _confidence,
    "timeout": parse_duration,
    "request_timeout": parse_duration,
    "pass_score": parse_rate,
    "headers": _headers,
    "body": _json,
    "extra": _json,
    "only": _words,
    "error_exit": _exit_codes,
    "error_pattern": _patterns,
    "check": _hook,
    "setup": _hook,
    "teardown": _hook,
    "command": _command,
    "env": _environment,
}
