"""Every setting of a campaign. Flags, the campaign file and the Python API all end up here."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import msgspec

from passgrid.core.base.errors import PassgridError
from passgrid.core.vocabulary import faults
from passgrid.core.vocabulary.events import DEFAULT_CONDITION, Outcome, StopRule

LARGEST_COUNT = 10**7
AtLeastOne = Annotated[int, msgspec.Meta(ge=1, le=LARGEST_COUNT)]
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
    faults: dict[str, float] = {}
    freeze_tools: bool = False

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


class ImportOptions(NamedTuple):
    """The user's answers to what a file leaves ambiguous."""

    scorer: str | None = None
    threshold: float | None = None
    task_column: str | None = None
    attempt_column: str | None = None
    outcome_column: str | None = None

    def outcome_of(self, score: float) -> Outcome:
        # Sums of partial rewards land a rounding error short of 1.
        needed = (1 if self.threshold is None else self.threshold) - 1e-6
        return Outcome.PASS if score >= needed else Outcome.FAIL


class Price(Section, frozen=True):
    """Dollars for a million tokens."""

    input: Annotated[float, msgspec.Meta(ge=0, le=1e6)]
    output: Annotated[float, msgspec.Meta(ge=0, le=1e6)]
    cached: Annotated[float, msgspec.Meta(ge=0, le=1e6)] | None = None


class Condition(Section, frozen=True):
    agent: dict[str, Any] = {}


class Settings(Section, frozen=True):
    name: str | None = None
    tasks: str | None = None
    limit: AtLeastOne | None = None
    only: list[str] = []
    flaky_in: str | None = None
    agent: AgentSettings = AgentSettings()
    conditions: dict[str, Condition] = {}

    disturb: bool = False
    fault: dict[str, float] = {}
    variance: bool = False
    reflect: bool = False
    regrade: bool = False

    forbid: list[str] = []
    require_order: list[list[str]] = []
    max_calls: dict[str, Annotated[int, msgspec.Meta(ge=0)]] = {}
    needs_approval: dict[str, str] = {}
    handoff: dict[str, list[str]] = {}
    within_bounds: bool = False
    mode: dict[str, str] = {}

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
    baseline: str | None = None
    fail_if_worse: bool = False
    require_within: float | None = None
    until_decided: bool = False
    difference_precision: float | None = None
    max_cost: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None
    max_tokens: Annotated[int, msgspec.Meta(gt=0, le=10**15)] | None = None
    max_time: float | None = None
    prices: dict[str, Price] = {}
    confidence: float = 0.95
    seed: Annotated[int, msgspec.Meta(ge=0)] | None = None
    jobs: Annotated[int, msgspec.Meta(ge=1, le=10_000)] | None = None
    retries: Annotated[int, msgspec.Meta(ge=0, le=100)] = 2
    dask: str | None = None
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
    def import_options(self) -> ImportOptions:
        return ImportOptions(*(getattr(self, key) for key in ImportOptions._fields))

    def agents(self) -> dict[str, AgentSettings]:
        """Each condition's agent. The first condition is the reference."""
        conditions = {name: condition.agent for name, condition in self.conditions.items()}
        if sum(map(bool, (conditions, self.disturb or self.fault, self.variance))) > 1:
            raise SettingError(
                "conditions",
                "--disturb, --fault and --variance each make the conditions of a campaign",
                "Use one of them, or set agent.faults in conditions of your own.",
            )
        if not (conditions := conditions or self._preset()):
            return {DEFAULT_CONDITION: self.agent}
        base = msgspec.to_builtins(self.agent)
        return {
            name: _convert(merge_agent(base, changes), AgentSettings, f"conditions.{name}.")
            for name, changes in conditions.items()
        }

    def _preset(self) -> dict[str, dict[str, Any]]:
        if self.variance:
            changes: tuple[dict[str, Any], ...]
            changes = ({}, {"temperature": 0}, {"temperature": 0, "freeze_tools": True})
            return dict(zip(VARIANCE_CONDITIONS, changes, strict=True))
        rates = dict.fromkeys(faults.KINDS if self.disturb else (), faults.USUAL_RATE) | self.fault
        each = {kind: {"faults": {kind: rate}} for kind, rate in rates.items()}
        return {"undisturbed": {}, **each} if each else {}


VARIANCE_CONDITIONS = ("as-configured", "temperature-0", "frozen-tools")
INTERNAL_KEYS = ("folder", "campaign_file", "overridden")
PATH_KEYS = ("tasks", "template", "record")
# A change to any of these changes what a verdict means.
MEASURED_KEYS = (
    *("agent", "conditions", "grader", "check", "error_exit", "error_pattern", "timeout"),
    *("rubric", "judge", "checks", "pass_score", "results", *ImportOptions._fields),
    *("template", "in_scratch", "setup", "teardown", "disturb", "fault", "variance"),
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


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= flattened(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = json.dumps(value, ensure_ascii=False)
    return flat


def build(values: Mapping[str, Any], label: Callable[[str], str] = str) -> Settings:
    """Normalised values, checked."""
    return _convert(values, Settings, "", label)


def _convert(
    values: Mapping[str, Any], section: type[S], prefix: str, label: Callable[[str], str] = str
) -> S:
    try:
        return msgspec.convert(values, section, strict=False)
    except UnicodeEncodeError:
        raise SettingError(prefix, "a setting is not valid text", "Write it in UTF-8.") from None
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        path = prefix + re.sub(r"\[.*|`", "", where)
        problem = re.sub(r" \| null|`", "", problem)
        for term, words in _PLAIN_WORDS.items():
            problem = re.sub(rf"(?<!\w){term}(?!\w)", words, problem)
        raise SettingError(
            path, f"{label(path)}: {problem}", "See `passgrid run --help` for what it takes."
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
