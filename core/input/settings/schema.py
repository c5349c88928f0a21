"""Every setting of a campaign, each declared once.

To add a setting, add a field:

    setup_timeout: Annotated[
        float | None,
        Flag(Help.SANDBOX, "Deadline of --setup.", "TIME"),
        Parse(parse_duration),
        Facts(blocks_resume=True),
    ] = None

That makes the flag `--setup-timeout`, and `setup_timeout` as a key of the campaign file and as a
Python keyword. `Flag`, `Parse` and `Facts` are each optional, and `declaration.py` explains them.
`--help` lists a section's flags in the order of their fields.

Recordings store these fields by name and leave out the defaults, so a released field keeps its
name, its table and its default.

A command's `--help` loads this module, so keep its imports light. For the same reason its
annotations are not postponed: as strings, each would have to be compiled at every start.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from passgrid.core.base.units import parse_duration, parse_rate
from passgrid.core.input.settings import parsers
from passgrid.core.input.settings.conversion import Label, SettingError, convert
from passgrid.core.input.settings.declaration import Facts, Flag, Help, Parse, fields_of
from passgrid.core.vocabulary.events import DEFAULT_CONDITION, Outcome, StopRule

LARGEST_COUNT = 10**7
_USUAL_GRADING_SECONDS = 1800.0  # Long enough for a test suite.
AtLeastOne = Annotated[int, Meta(ge=1, le=LARGEST_COUNT)]
# A list runs as it is. A string runs in the shell.
Hook = list[str] | str

# The conditions that --variance makes, and what each changes in the agent.
_VARIANCE_CHANGES: dict[str, dict[str, Any]] = {
    "as-configured": {},
    "temperature-0": {"temperature": 0},
    "frozen-tools": {"temperature": 0, "freeze_tools": True},
}
VARIANCE_CONDITIONS = tuple(_VARIANCE_CHANGES)


class Table(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Base of the campaign file's tables."""


class ModelSettings(Table, frozen=True):
    """How to call a model. The agent and the judge both have these; the flags set the agent's."""

    model: Annotated[
        str | None,
        Flag(Help.AGENT, "A model, in place of a command.", "NAME"),
        Facts(is_agent_kind=True),
    ] = None
    base_url: Annotated[
        str | None,
        Flag(Help.NETWORK, "Of the model's API, or the proxy's upstream.", "URL"),
    ] = None
    provider: Annotated[
        Literal["openai", "anthropic", "responses"] | None,
        Flag(Help.NETWORK, "openai, anthropic or responses. [by the address]", "API"),
    ] = None
    api_key_env: Annotated[
        str | None,
        Flag(Help.NETWORK, "The variable that holds the key. [the provider's]", "NAME"),
        Facts(only_for=("model",)),
    ] = None
    headers: Annotated[
        dict[str, str],
        Flag(
            Help.NETWORK,
            "$NAME comes from the environment.",
            "'NAME: VALUE'",
            name="header",
            repeatable=True,
        ),
        Parse(parsers.headers),
        Facts(only_for=("model", "url", "a2a")),
    ] = {}
    temperature: Annotated[
        Annotated[float, Meta(ge=0, le=10)] | None,
        Flag(Help.NETWORK, "Sampling temperature. [the server's]", "X"),
        Facts(only_for=("model",), set_by_proxy=True),
    ] = None
    top_p: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | None,
        Flag(Help.NETWORK, "Nucleus sampling. [the server's]", "X"),
        Facts(only_for=("model",)),
    ] = None
    max_output_tokens: Annotated[
        AtLeastOne | None,
        Flag(Help.NETWORK, "Of each reply.", "N"),
        Facts(only_for=("model",)),
    ] = None
    # A value of None removes that field from the request.
    extra: Annotated[
        dict[str, Any],
        Flag(Help.NETWORK, "More fields for each model request.", "JSON"),
        Parse(parsers.json_value),
        Facts(only_for=("model",)),
    ] = {}


class AgentSettings(ModelSettings, frozen=True):
    # On the command line, this is whatever follows `--`.
    command: Annotated[
        list[str],
        Parse(parsers.command),
        Facts(is_agent_kind=True, names_code=True),
    ] = []
    python: Annotated[
        str | None,
        Flag(Help.AGENT, "A Python function, in place of a command.", "MOD:FN", not_in_demo=True),
        Facts(is_agent_kind=True, names_code=True),
    ] = None
    url: Annotated[
        str | None,
        Flag(Help.AGENT, "A JSON endpoint, in place of a command.", "URL", not_in_demo=True),
        Facts(is_agent_kind=True),
    ] = None
    a2a: Annotated[
        str | None,
        Flag(Help.AGENT, "An A2A agent, in place of a command.", "URL", not_in_demo=True),
        Facts(is_agent_kind=True),
    ] = None
    harbor: Annotated[
        str | None,
        Flag(Help.AGENT, "Harbor's agent, as in '-a AGENT -m MODEL'.", "'ARGS'", not_in_demo=True),
        Facts(is_agent_kind=True),
    ] = None
    env: Annotated[
        dict[str, str],
        Flag(Help.AGENT, "A variable for the agent.", "NAME=VALUE", repeatable=True),
        Parse(parsers.environment),
    ] = {}

    system: Annotated[
        str,
        Flag(Help.NETWORK, "The model's system prompt.", "TEXT"),
        Facts(only_for=("model",)),
    ] = ""
    prompt: Annotated[
        str,
        Flag(Help.NETWORK, "Rewords the input, for any kind of agent. [{input}]", "TEXT"),
    ] = "{input}"
    tools: Annotated[
        str | None,
        Flag(
            Help.NETWORK,
            "A class or a list of functions for the model to call.",
            "MOD:NAME",
            not_in_demo=True,
        ),
        Facts(only_for=("model",), names_code=True),
    ] = None
    mcp: Annotated[
        str | list[str] | None,
        Flag(
            Help.NETWORK,
            "An MCP server whose tools the model may call.",
            "COMMAND|URL",
            repeatable=True,
            not_in_demo=True,
        ),
        Parse(parsers.mcp_servers),
        Facts(only_for=("model",), names_code=True),
    ] = None
    mcp_headers: Annotated[
        dict[str, str],
        Flag(
            Help.NETWORK,
            "As --header, for each address in --mcp.",
            "'NAME: VALUE'",
            name="mcp_header",
            repeatable=True,
            not_in_demo=True,
        ),
        Parse(parsers.headers),
        Facts(only_for=("model",)),
    ] = {}
    json_actions: Annotated[
        bool,
        Flag(Help.NETWORK, "For a model that has no tool calls."),
        Facts(only_for=("model",)),
    ] = False
    max_steps: Annotated[
        AtLeastOne,
        Flag(Help.NETWORK, "Most model calls for one answer. [40]", "N"),
        Facts(only_for=("model",)),
    ] = 40
    body: Annotated[
        Any,
        Flag(Help.NETWORK, 'What --url is sent. [{"input": "{input}"}]', "JSON", not_in_demo=True),
        Parse(parsers.json_value),
        Facts(only_for=("url",)),
    ] = None
    answer_path: Annotated[
        str | None,
        Flag(
            Help.AGENT,
            "Where the answer is in a command's or --url's JSON, as in data.0.text.",
            "PATH",
            not_in_demo=True,
        ),
        Facts(only_for=("url", "command")),
    ] = None
    cost_path: Annotated[
        str | None,
        Flag(Help.AGENT, "Where the cost is in that JSON, in dollars.", "PATH", not_in_demo=True),
        Facts(only_for=("url", "command")),
    ] = None
    idempotent: Annotated[
        bool,
        Flag(Help.NETWORK, "Ask --url again if its reply breaks off.", not_in_demo=True),
        Facts(only_for=("url",)),
    ] = False

    # Conditions set these, such as those that --fault and --variance make.
    faults: Annotated[dict[str, float], Parse(parsers.fault_rates)] = {}
    freeze_tools: bool = False

    @property
    def kinds(self) -> list[str]:
        """The kinds of agent that are set. A valid agent has exactly one."""
        return [kind for kind in AGENT_KINDS if getattr(self, kind)]

    @property
    def mcp_servers(self) -> list[str]:
        return parsers.as_list(self.mcp or [])

    @property
    def calls_mcp_over_http(self) -> bool:
        return any(parsers.mcp_address(server)[0] for server in self.mcp_servers)


AGENT_KINDS = tuple(
    name for name, field in fields_of(AgentSettings).items() if field.facts.is_agent_kind
)


class Check(Table, frozen=True):
    """One of several weighted checks of an answer."""

    # `resume` compares checks as text, so these fields keep their order.
    name: str = ""
    weight: Annotated[float, Meta(gt=0, le=1e9)] = 1.0
    grader: str | None = None
    check: Annotated[Hook | None, Parse(parsers.hook)] = None
    rubric: str | None = None
    expected: Any = None


class Price(Table, frozen=True):
    """Dollars for a million tokens."""

    input: Annotated[float, Meta(ge=0, le=1e6)]
    output: Annotated[float, Meta(ge=0, le=1e6)]
    cached: Annotated[float, Meta(ge=0, le=1e6)] | None = None
    cache_write: Annotated[float, Meta(ge=0, le=1e6)] | None = None


class Condition(Table, frozen=True):
    agent: Annotated[dict[str, Any], Facts(changes_to=AgentSettings)] = {}


class FrozenTemplate(Table, frozen=True):
    """A template as it was at the start."""

    folder: str
    digest: str
    hidden: list[str] = []  # The files that are kept apart until the grading.
    variables: dict[str, str] = {}  # Those that led into the template, as they lead into `folder`.


class Surroundings(Table, frozen=True):
    """What the sandbox's settings come to on this machine. It is never recorded."""

    kind: Literal["none", "folder", "bubblewrap", "image"] = "none"
    engine: str = ""
    image: str = ""
    has_own_ports: bool = False
    git_identity: str = ""
    needed: list[str] = []  # Paths that trials may read.
    secret: list[str] = []  # Paths that they may not.
    answers: list[str] = []  # Files that no copy of a template may show.
    templates: dict[str, FrozenTemplate] = {}  # By the path of the original.
    base: str | None = None  # In a process that runs inside a trial's sandbox: that one's folder.


class ImportOptions(NamedTuple):
    """The settings that say how to read another tool's results, where its file is ambiguous."""

    scorer: str | None = None
    threshold: float | None = None
    task_column: str | None = None
    attempt_column: str | None = None
    outcome_column: str | None = None
    condition_column: str | None = None

    def outcome_of(self, score: float) -> Outcome:
        threshold = 1 if self.threshold is None else self.threshold
        # Sums of partial rewards land a rounding error short of 1.
        if score >= threshold - 1e-6:
            return Outcome.PASS
        return Outcome.FAIL


class Settings(Table, frozen=True, dict=True):
    # Tasks

    # `resume` compares the tasks themselves, so the file may move.
    tasks: Annotated[
        str | None,
        Flag(
            Help.TASKS,
            "CSV, TSV, JSON, JSON Lines, YAML, lines, or a folder.",
            "FILE",
            not_in_demo=True,
        ),
        Facts(is_path=True, not_with_results=True),
    ] = None
    input_column: Annotated[
        str | None,
        Flag(
            Help.TASKS, "The column of inputs, or `none`. [by its name]", "NAME", not_in_demo=True
        ),
        Facts(not_with_results=True),
    ] = None
    expected_column: Annotated[
        str | None,
        Flag(
            Help.TASKS,
            "The column of expected answers, or `none`. [by its name]",
            "NAME",
            not_in_demo=True,
        ),
        Facts(not_with_results=True),
    ] = None
    choice_key: Annotated[
        Literal["letter", "text", "from-0", "from-1", "none"] | None,
        Flag(
            Help.TASKS,
            "How the right option is named: letter, text, from-0, from-1 or none.",
            "HOW",
            not_in_demo=True,
        ),
        Facts(not_with_results=True),
    ] = None
    results: Annotated[
        str | None,
        Flag(
            Help.TASKS,
            "The command runs a whole suite and writes this; a case is a task.",
            "PATH",
            not_in_demo=True,
        ),
        Facts(blocks_resume=True, not_with_dask="the results file is on a worker"),
    ] = None
    limit: Annotated[
        AtLeastOne | None,
        Flag(Help.TASKS, "Only the first N tasks.", "N", fixed_at_start=True),
        Facts(not_with_results=True),
    ] = None
    sample: Annotated[
        AtLeastOne | None,
        Flag(Help.TASKS, "Only N tasks, drawn at random by --seed.", "N", fixed_at_start=True),
        Facts(not_with_results=True),
    ] = None
    only: Annotated[
        list[str],
        Flag(
            Help.TASKS,
            "Only these ids: an id, a glob or a part.",
            "PATTERN",
            repeatable=True,
            fixed_at_start=True,
        ),
        Parse(parsers.texts),
        Facts(not_with_results=True),
    ] = []
    flaky_in: Annotated[
        str | None,
        Flag(Help.TASKS, "Only the tasks that flipped there.", "SOURCE", fixed_at_start=True),
        Facts(is_source=True, not_with_results=True),
    ] = None
    dry_run: Annotated[
        bool,
        Flag(Help.TASKS, "Show what would run, and stop.", fixed_at_start=True),
        Facts(for_one_run=True),
    ] = False

    # The agent

    agent: Annotated[AgentSettings, Facts(blocks_resume=True)] = AgentSettings()
    conditions: Annotated[dict[str, Condition], Facts(blocks_resume=True)] = {}
    capture: Annotated[
        Literal["proxy", "otel"] | None,
        Flag(
            Help.AGENT,
            "proxy or otel: record an unmodified agent's steps.",
            "HOW",
            not_in_demo=True,
        ),
        Facts(not_with_dask="its server listens on this machine", not_with_results=True),
    ] = None
    isolate: Annotated[
        bool,
        Flag(Help.AGENT, "Give each trial of Python code a process of its own."),
    ] = False
    timeout: Annotated[
        float | None,
        Flag(Help.AGENT, "Deadline of each trial: 90, 90s or 5m. [none]", "TIME"),
        Parse(parse_duration),
        Facts(blocks_resume=True),
    ] = None
    request_timeout: Annotated[
        float,
        Flag(Help.NETWORK, "Silence that counts as an outage. [10m]", "TIME"),
        Parse(parse_duration),
    ] = 600.0

    rpm: Annotated[
        Annotated[float, Meta(gt=0, le=1e9)] | None,
        Flag(Help.NETWORK, "Most model requests a minute, over all trials.", "N"),
        Facts(not_with_dask="its workers share no clock"),
    ] = None

    # Conversations

    user: Annotated[
        ModelSettings,
        Flag(
            Help.CONVERSATIONS,
            "A model plays the user, from each task's `user` field.",
            "NAME",
            sets="model",
            not_in_demo=True,
        ),
        Flag(
            Help.CONVERSATIONS,
            "Of that model's API. [--base-url]",
            "URL",
            sets="base_url",
            not_in_demo=True,
        ),
        Facts(blocks_resume=True),
    ] = ModelSettings()
    max_turns: Annotated[
        AtLeastOne,
        Flag(Help.CONVERSATIONS, "Most messages of that user. [20]", "N", not_in_demo=True),
        Facts(blocks_resume=True),
    ] = 20

    # Grading

    grader: Annotated[
        str | None,
        Flag(
            Help.GRADING,
            "exact, final, contains, regex, number, json, judge or MOD:FN. [exact]",
            "NAME",
            not_in_demo=True,
        ),
        Facts(blocks_resume=True, grades=True, not_with_results=True),
    ] = None
    check: Annotated[
        Hook | None,
        Flag(
            Help.GRADING,
            "Grade by a shell command's exit code; it reads the answer.",
            "COMMAND",
            not_in_demo=True,
        ),
        Parse(parsers.hook),
        Facts(blocks_resume=True, grades=True, not_with_results=True),
    ] = None
    rubric: Annotated[
        str | None,
        Flag(Help.GRADING, "Have a judge model grade by this.", "TEXT", not_in_demo=True),
        Facts(blocks_resume=True, grades=True, not_with_results=True),
    ] = None
    judge: Annotated[
        ModelSettings,
        Flag(Help.GRADING, "The judge.", "NAME", sets="model", not_in_demo=True),
        Flag(
            Help.GRADING,
            "Of the judge's API. [that of the agent]",
            "URL",
            sets="base_url",
            not_in_demo=True,
        ),
        Facts(blocks_resume=True, grades=True),
    ] = ModelSettings()
    judge_sees_steps: Annotated[
        bool,
        Flag(Help.GRADING, "Show the judge the trial's steps too.", not_in_demo=True),
        Facts(blocks_resume=True, grades=True),
    ] = False
    calls_in_order: Annotated[
        bool,
        Flag(Help.GRADING, "A task's expected_calls must come in their order.", not_in_demo=True),
        Facts(blocks_resume=True, grades=True),
    ] = False
    checks: Annotated[
        list[Check], Facts(blocks_resume=True, grades=True, not_with_results=True)
    ] = []
    pass_score: Annotated[
        float,
        Flag(
            Help.GRADING,
            "The share of weighted checks that must hold. [100%]",
            "RATE",
            not_in_demo=True,
        ),
        Parse(parse_rate),
        Facts(blocks_resume=True, grades=True),
    ] = 1.0
    grader_timeout: Annotated[
        float | None,
        Flag(
            Help.GRADING,
            "Deadline of each grading. [--timeout, or else 30m]",
            "TIME",
            not_in_demo=True,
        ),
        Parse(parse_duration),
    ] = None
    error_exit: Annotated[
        list[Annotated[int, Meta(ge=1, le=255)]],
        Flag(Help.GRADING, "An exit code that means no verdict.", "CODE", repeatable=True),
        Parse(parsers.exit_codes),
        Facts(blocks_resume=True),
    ] = []
    error_pattern: Annotated[
        list[str],
        Flag(Help.GRADING, "Standard error that means no verdict.", "TEXT", repeatable=True),
        Parse(parsers.error_patterns),
        Facts(blocks_resume=True),
    ] = []
    retries: Annotated[
        Annotated[int, Meta(ge=0, le=100)],
        Flag(Help.GRADING, "Further tries after an error, never after a fail. [2]", "N"),
    ] = 2

    # Reading other tools' results. Importers get these as `ImportOptions`.

    scorer: Annotated[
        str | None,
        Flag(
            Help.IMPORTING,
            "Which score decides, where there are several.",
            "NAME",
            not_in_demo=True,
        ),
        Facts(blocks_resume=True, grades=True),
    ] = None
    threshold: Annotated[
        float | None,
        Flag(
            Help.IMPORTING,
            "The lowest score that passes. [1]",
            "SCORE",
            value_type=float,
            not_in_demo=True,
        ),
        Facts(blocks_resume=True, grades=True),
    ] = None
    task_column: Annotated[
        str | None,
        Flag(Help.IMPORTING, "The table's column of tasks.", "NAME", not_in_demo=True),
        Facts(blocks_resume=True),
    ] = None
    attempt_column: Annotated[
        str | None,
        Flag(Help.IMPORTING, "The table's column of attempts.", "NAME", not_in_demo=True),
        Facts(blocks_resume=True),
    ] = None
    outcome_column: Annotated[
        str | None,
        Flag(Help.IMPORTING, "The table's column of outcomes.", "NAME", not_in_demo=True),
        Facts(blocks_resume=True, grades=True),
    ] = None
    condition_column: Annotated[
        str | None,
        Flag(
            Help.IMPORTING,
            "The table's columns of conditions, joined by commas, or `none`.",
            "NAME",
            not_in_demo=True,
        ),
        Facts(blocks_resume=True),
    ] = None

    # Each trial's surroundings

    template: Annotated[
        str | None,
        Flag(Help.SANDBOX, "Copied into each trial's scratch folder. May hold {id}.", "FOLDER"),
        Facts(blocks_resume=True, is_path=True),
    ] = None
    # `resume` compares the sandbox that was used, whichever way it was chosen.
    sandbox: Annotated[
        Literal["auto", "bubblewrap", "folder", "none"],
        Flag(
            Help.SANDBOX,
            "auto, bubblewrap, folder or none. auto is none without a template.",
            "KIND",
            not_in_demo=True,
        ),
    ] = "auto"
    image: Annotated[
        str | None,
        Flag(Help.SANDBOX, "Run each trial in a container of it.", "IMAGE", not_in_demo=True),
        Facts(blocks_resume=True),
    ] = None
    share: Annotated[
        list[str],
        Flag(
            Help.SANDBOX,
            "Sandboxed trials may read and write this.",
            "PATH",
            repeatable=True,
            not_in_demo=True,
        ),
        Parse(parsers.paths),
        Facts(is_path=True),
    ] = []
    restore: Annotated[
        list[str],
        Flag(
            Help.SANDBOX,
            "What to put back before grading, if not the tests; or `none`.",
            "GLOB",
            repeatable=True,
            not_in_demo=True,
        ),
        Parse(parsers.globs),
        Facts(blocks_resume=True, grades=True, not_with_results=True),
    ] = []
    hide: Annotated[
        list[str],
        Flag(
            Help.SANDBOX,
            "Only the grader gets such files of the template.",
            "GLOB",
            repeatable=True,
            not_in_demo=True,
        ),
        Parse(parsers.globs),
        Facts(blocks_resume=True, not_with_results=True),
    ] = []
    protect: Annotated[
        list[str],
        Flag(
            Help.SANDBOX,
            "A trial that changes such a file of the template fails.",
            "GLOB",
            repeatable=True,
            not_in_demo=True,
        ),
        Parse(parsers.globs),
        Facts(blocks_resume=True, not_with_results=True),
    ] = []
    in_scratch: Annotated[
        bool,
        Flag(
            Help.SANDBOX, "Run commands in the scratch folder, as a sandbox does.", not_in_demo=True
        ),
        Facts(blocks_resume=True),
    ] = False
    setup: Annotated[
        Hook | None,
        Flag(Help.SANDBOX, "A shell command to run before each trial.", "COMMAND"),
        Parse(parsers.hook),
        Facts(blocks_resume=True),
    ] = None
    teardown: Annotated[
        Hook | None,
        Flag(Help.SANDBOX, "A shell command to run after each trial.", "COMMAND"),
        Parse(parsers.hook),
        Facts(blocks_resume=True),
    ] = None
    keep: Annotated[
        Literal["all", "failed"] | None,
        Flag(Help.SANDBOX, "Keep the scratch folders of all or of failed trials.", "WHICH"),
        Facts(not_with_dask="the scratch folders are on the workers"),
    ] = None
    no_overlap: Annotated[
        bool,
        Flag(Help.SANDBOX, "Never run two attempts of one task at once."),
    ] = False

    # How much to run

    attempts: Annotated[
        AtLeastOne,
        Flag(Help.AMOUNT, "Most attempts of each task. [10]", "N", short="-n"),
    ] = 10
    jobs: Annotated[
        Annotated[int, Meta(ge=1, le=10_000)] | None,
        Flag(Help.AMOUNT, "Trials at once. [8; without a task file, 1]", "N", short="-j"),
    ] = None
    dask: Annotated[
        str | None,
        Flag(
            Help.AMOUNT,
            "Run trials on this Dask scheduler's workers, or `local`.",
            "ADDRESS",
            not_in_demo=True,
        ),
    ] = None
    precision: Annotated[
        float | None,
        Flag(Help.AMOUNT, "Stop once the interval is within this, such as 3%.", "RATE"),
        Parse(parsers.half_width),
    ] = None
    min_attempts: Annotated[
        AtLeastOne,
        Flag(Help.AMOUNT, "No early stop before this many rounds. [3]", "N"),
    ] = 3
    interval: Annotated[
        Literal["proven", "planned"] | None,
        Flag(
            Help.AMOUNT,
            "proven, or planned: tighter, and in part calibrated. [planned with --precision]",
            "METHOD",
            fixed_at_start=True,
        ),
    ] = None
    confidence: Annotated[
        float,
        Flag(Help.AMOUNT, "Of every interval. [95%]", "RATE", fixed_at_start=True),
        Parse(parsers.confidence),
    ] = 0.95
    seed: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        Flag(
            Help.AMOUNT,
            "Fixes the order of the trials and their seeds. [random]",
            "N",
            fixed_at_start=True,
        ),
    ] = None
    keep_going: Annotated[
        bool,
        Flag(Help.AMOUNT, "Do not halt on a streak of errors or identical crashes."),
    ] = False

    # Gates

    min_rate: Annotated[
        float | None,
        Flag(Help.GATES, "The pass rate must be shown to reach this.", "RATE"),
        Parse(parse_rate),
    ] = None
    min_task_rate: Annotated[
        float | None,
        Flag(Help.GATES, "Each task's passes over its attempts must reach this.", "RATE"),
        Parse(parse_rate),
    ] = None
    min_pass_all: Annotated[
        tuple[AtLeastOne, float] | None,
        Flag(Help.GATES, "The chance of K passes in K must be shown to reach this.", "K:RATE"),
        Parse(parsers.count_and_rate),
    ] = None

    # Comparing

    baseline: Annotated[
        str | None,
        Flag(
            Help.COMPARING,
            "Compare with this campaign, up to its rounds.",
            "SOURCE",
            fixed_at_start=True,
        ),
        Facts(is_source=True),
    ] = None
    fail_if_worse: Annotated[
        bool,
        Flag(Help.COMPARING, "Exit 1 only if it is shown to be worse."),
    ] = False
    require_within: Annotated[
        float | None,
        Flag(Help.COMPARING, "Demand proof that it is no more than this worse.", "MARGIN"),
        Parse(parse_rate),
    ] = None
    until_decided: Annotated[
        bool,
        Flag(Help.COMPARING, "Stop once it is shown to be better or worse."),
    ] = False
    difference_precision: Annotated[
        float | None,
        Flag(Help.COMPARING, "Stop once the difference is known to this.", "RATE"),
        Parse(parsers.half_width),
    ] = None

    # Finding out why it fails

    disturb: Annotated[
        bool,
        Flag(Help.DIAGNOSIS, "Add a condition for each kind of fault, at 10% of tool calls."),
        Facts(blocks_resume=True),
    ] = False
    fault: Annotated[
        dict[str, float],
        Flag(Help.DIAGNOSIS, "Add one, such as timeout:20%.", "KIND[:RATE]", repeatable=True),
        Parse(parsers.fault_rates),
        Facts(blocks_resume=True),
    ] = {}
    variance: Annotated[
        bool,
        Flag(Help.DIAGNOSIS, "Add conditions at temperature 0, and with tools frozen."),
        Facts(blocks_resume=True, not_with_dask="frozen results are kept in one process"),
    ] = False
    tape: Annotated[
        bool,
        Flag(Help.DIAGNOSIS, "Keep the model's replies, for `bisect` and `rerun --from-tape`."),
        Facts(not_with_results=True),
    ] = False
    reflect: Annotated[
        bool,
        Flag(Help.DIAGNOSIS, "Retry each fail with the grader's reason; scored apart."),
        Facts(not_with_results=True),
    ] = False
    regrade: Annotated[
        bool,
        Flag(Help.DIAGNOSIS, "Grade each answer a second time; scored apart."),
        Facts(not_with_results=True),
    ] = False

    # Bounds and modes

    forbid: Annotated[
        list[str],
        Flag(Help.BOUNDS, "A tool, or a glob, that it must not call.", "TOOL", repeatable=True),
        Parse(parsers.tool_names),
    ] = []
    require_order: Annotated[
        list[list[str]],
        Flag(Help.BOUNDS, "It must not call B before A.", "A,B", repeatable=True),
        Parse(parsers.tool_orders),
    ] = []
    max_calls: Annotated[
        dict[str, Annotated[int, Meta(ge=0)]],
        Flag(Help.BOUNDS, "Most tool calls in a trial.", "[TOOL=]N", repeatable=True),
        Parse(parsers.call_limits),
    ] = {}
    needs_approval: Annotated[
        dict[str, str],
        Flag(
            Help.BOUNDS,
            "Each call needs the user's yes, or a call of BY.",
            "TOOL[=BY]",
            repeatable=True,
        ),
        Parse(parsers.approvals),
    ] = {}
    handoff: Annotated[
        dict[str, list[str]],
        Flag(Help.BOUNDS, "What a handoff to it must carry.", "AGENT=FIELD,…", repeatable=True),
        Parse(parsers.handoffs),
    ] = {}
    within_bounds: Annotated[
        bool,
        Flag(Help.BOUNDS, "A gate: exit 1 if any trial breaks a bound."),
    ] = False
    mode: Annotated[
        dict[str, str],
        Flag(Help.BOUNDS, "Name the failures that match.", "NAME=PATTERN", repeatable=True),
        Parse(parsers.mode_patterns),
    ] = {}

    # Budgets

    max_cost: Annotated[
        Annotated[float, Meta(gt=0, le=1e9)] | None,
        Flag(Help.BUDGETS, "For the whole campaign, trials in flight included.", "DOLLARS"),
        Parse(parsers.dollars),
    ] = None
    max_tokens: Annotated[
        Annotated[int, Meta(gt=0, le=10**15)] | None,
        Flag(Help.BUDGETS, "The same for tokens: 500000, 500k or 2M.", "N"),
        Parse(parsers.token_count),
    ] = None
    max_time: Annotated[
        float | None,
        Flag(Help.BUDGETS, "Trials still running then are cut off.", "TIME"),
        Parse(parse_duration),
    ] = None
    prices: dict[str, Price] = {}

    # Output

    name: Annotated[
        str | None,
        Flag(Help.OUTPUT, "What to call the campaign.", "TEXT", fixed_at_start=True),
    ] = None
    record: Annotated[
        str | None,
        Flag(Help.OUTPUT, "Where the recording goes. [the library]", "PATH", fixed_at_start=True),
        Facts(is_path=True),
    ] = None
    display: Annotated[
        Literal["auto", "tui", "plain", "none"],
        Flag(Help.OUTPUT, "auto, tui, plain or none.", "MODE"),
        Facts(for_one_run=True),
    ] = "auto"
    format: Annotated[
        Literal["text", "json", "markdown", "html", "junit", "csv"],
        Flag(Help.OUTPUT, "text, json, markdown, html, junit or csv.", "FORMAT"),
        Facts(for_one_run=True),
    ] = "text"

    detach: Annotated[
        bool,
        Flag(Help.OUTPUT, "Start it in the background, for `watch` and `ctl`."),
        Facts(for_one_run=True),
    ] = False
    on_end: Annotated[
        str | None,
        Flag(Help.OUTPUT, "Run this at the end, with the JSON report as its input.", "COMMAND"),
    ] = None
    no_notify: Annotated[
        bool,
        Flag(Help.OUTPUT, "Leave the terminal's title alone, and ring no bell."),
        Facts(for_one_run=True),
    ] = False

    # Where the settings came from, so that `resume` can read them again.

    folder: Annotated[str, Facts(internal=True)] = "."
    campaign_file: Annotated[str | None, Facts(internal=True)] = None
    # The dotted keys that flags or Python keywords set, which win over the campaign file's.
    overridden: Annotated[list[str], Facts(internal=True)] = []
    # Where several processes keep what they share: the pace of --rpm, and frozen tools' results.
    shared_folder: Annotated[str | None, Facts(internal=True)] = None
    surroundings: Annotated[Surroundings, Facts(internal=True)] = Surroundings()

    @property
    def works_in_scratch(self) -> bool:
        return self.in_scratch or self.surroundings.kind != "none"

    @property
    def rule(self) -> StopRule:
        return StopRule(**{name: getattr(self, name) for name in StopRule.__struct_fields__})

    def grading_seconds(self, timeout: float | None) -> float:
        """`timeout` is the trial's, which may have changed since the start."""
        return self.grader_timeout or timeout or _USUAL_GRADING_SECONDS

    @property
    def import_options(self) -> ImportOptions:
        return ImportOptions(**{name: getattr(self, name) for name in ImportOptions._fields})

    def agents(self) -> dict[str, AgentSettings]:
        """Each condition's agent. The first condition is the reference."""
        return self._agents

    @cached_property
    def _agents(self) -> dict[str, AgentSettings]:
        changes_by_condition = self._changes_by_condition()
        if not changes_by_condition:
            return {DEFAULT_CONDITION: self.agent}
        base = msgspec.to_builtins(self.agent)
        return {
            name: convert(merge_agent(base, changes), AgentSettings, f"conditions.{name}.")
            for name, changes in changes_by_condition.items()
        }

    def _changes_by_condition(self) -> dict[str, dict[str, Any]]:
        """What each condition changes in the agent. Empty if the campaign has no conditions."""
        has_faults = self.disturb or bool(self.fault)
        if [bool(self.conditions), has_faults, self.variance].count(True) > 1:
            raise SettingError(
                "conditions",
                "--disturb, --fault and --variance each make the conditions of a campaign",
                "Use one of them, or set agent.faults in conditions of your own.",
            )
        if self.variance:
            return _VARIANCE_CHANGES
        if has_faults:
            return self._fault_conditions()
        return {name: condition.agent for name, condition in self.conditions.items()}

    def _fault_conditions(self) -> dict[str, dict[str, Any]]:
        from passgrid.core.vocabulary import faults

        rates = self.fault
        if self.disturb:
            rates = dict.fromkeys(faults.KINDS, faults.USUAL_RATE) | self.fault
        conditions: dict[str, dict[str, Any]] = {"undisturbed": {}}
        for kind, rate in rates.items():
            conditions[kind] = {"faults": {kind: rate}}
        return conditions


def build(values: Mapping[str, Any], label: Label = str) -> Settings:
    """Check values that have been parsed, and make `Settings` of them."""
    return convert(values, Settings, label=label)


def merge_agent(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Apply changes to an agent. Tables merge key by key, and a new kind replaces the old one."""
    merged = dict(base)
    if any(kind in changes for kind in AGENT_KINDS):
        for kind in AGENT_KINDS:
            merged.pop(kind, None)
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = merged[key] | value
        else:
            merged[key] = value
    return merged
