"""Declare every setting of a campaign, each once.

To add a setting, add a field:

    setup_timeout: Annotated[float | None, Setting(
        Help.SANDBOX, "Deadline of --setup.", "TIME",
        parse=parse_duration, blocks_resume=True,
    )] = None

That makes the flag `--setup-timeout`, and `setup_timeout` as a key of the campaign file and as a
Python keyword. `declaration.py` explains all that a `Setting` can say.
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

from passgrid.core.base.text import listing, one_line
from passgrid.core.base.units import parse_duration, parse_rate
from passgrid.core.input.sandbox_spec import SandboxSpec
from passgrid.core.input.settings import parsers
from passgrid.core.input.settings.conversion import Label, SettingError, convert
from passgrid.core.input.settings.declaration import Help, Setting, fields_of
from passgrid.core.records.events import DEFAULT_CONDITION, MIN_TRIALS, Outcome, StopRule

LARGEST_COUNT = 10**7
BUILT_IN_GRADERS = ("exact", "final", "contains", "regex", "number", "json", "judge")
_USUAL_GRADING_SECONDS = 1800.0  # This is long enough for a test suite.
AtLeastOne = Annotated[int, Meta(ge=1, le=LARGEST_COUNT)]
# A list runs as it is. A string runs in the shell.
Hook = list[str] | str

# --variance makes these conditions, each with its changes to the agent.
_VARIANCE_CHANGES: dict[str, dict[str, Any]] = {
    "as-configured": {},
    "temperature-0": {"temperature": 0},
    "frozen-tools": {"temperature": 0, "freeze_tools": True},
}
VARIANCE_CONDITIONS = tuple(_VARIANCE_CHANGES)


class Table(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """This is the base class of the campaign file's tables."""


# The formatter would give each argument of each setting a line, and bury the help among them.
# fmt: off
class ModelSettings(Table, frozen=True):
    """These say how to call a model. The judge has them too, but the flags set the agent's."""

    model: Annotated[str | None, Setting(
        Help.AGENT, "Model to call as the agent. Give several to make a condition of each.", "NAME",
        is_agent_kind=True,
    )] = None
    base_url: Annotated[str | None, Setting(
        Help.NETWORK, "Address of the model's API, or of the API that --capture proxy forwards to.",
        "URL",
    )] = None
    provider: Annotated[Literal["openai", "anthropic", "responses"] | None, Setting(
        Help.NETWORK, "Format of the model's API: openai, anthropic or responses. [by the address]",
        "API",
    )] = None
    api_key_env: Annotated[str | None, Setting(
        Help.NETWORK, "Environment variable that holds the API key. [the provider's usual one]",
        "NAME", only_for=("model",),
    )] = None
    headers: Annotated[dict[str, str], Setting(
        Help.NETWORK, "HTTP header to send. $NAME in its value comes from the environment.",
        "'NAME: VALUE'",
        flag_name="header", repeatable=True, parse=parsers.headers,
        only_for=("model", "url", "a2a"),
    )] = {}
    temperature: Annotated[Annotated[float, Meta(ge=0, le=10)] | None, Setting(
        Help.NETWORK, "Sampling temperature of the model. [the server's]", "X",
        only_for=("model",), set_by_proxy=True,
    )] = None
    top_p: Annotated[Annotated[float, Meta(gt=0, le=1)] | None, Setting(
        Help.NETWORK, "Probability mass that the model samples from. [the server's]", "X",
        only_for=("model",),
    )] = None
    max_output_tokens: Annotated[AtLeastOne | None, Setting(
        Help.NETWORK, "Most tokens in each reply of the model.", "N",
        only_for=("model",),
    )] = None
    # A value of None removes that field from the request.
    extra: Annotated[dict[str, Any], Setting(
        Help.NETWORK, "More fields to put in each model request.", "JSON",
        parse=parsers.json_value, only_for=("model",),
    )] = {}


class AgentSettings(ModelSettings, frozen=True):
    # On the command line, this is whatever follows `--`.
    command: Annotated[list[str], Setting(
        parse=parsers.command, is_agent_kind=True, names_code=True,
    )] = []
    python: Annotated[str | None, Setting(
        Help.AGENT, "Python function to call as the agent, in place of a command.", "MOD:FN",
        is_agent_kind=True, names_code=True,
    )] = None
    url: Annotated[str | None, Setting(
        Help.AGENT, "JSON endpoint to call as the agent, in place of a command.", "URL",
        is_agent_kind=True,
    )] = None
    a2a: Annotated[str | None, Setting(
        Help.AGENT, "Address of an A2A agent to call, in place of a command.", "URL",
        is_agent_kind=True,
    )] = None
    harbor: Annotated[str | None, Setting(
        Help.AGENT, "Arguments with which Harbor runs the agent, as in '-a AGENT -m MODEL'.",
        "'ARGS'", is_agent_kind=True,
    )] = None
    env: Annotated[dict[str, str], Setting(
        Help.AGENT, "Environment variable to set for the agent.", "NAME=VALUE",
        repeatable=True, parse=parsers.environment,
    )] = {}

    system: Annotated[str, Setting(
        Help.NETWORK, "System prompt of the model.", "TEXT",
        only_for=("model",),
    )] = ""
    prompt: Annotated[str, Setting(
        Help.NETWORK, "Template that rewords each task's input, for any kind of agent. [{input}]",
        "TEXT",
    )] = "{input}"
    tools: Annotated[str | None, Setting(
        Help.NETWORK, "Class or list of functions that the model may call as tools.", "MOD:NAME",
        only_for=("model",), names_code=True,
    )] = None
    mcp: Annotated[str | list[str] | None, Setting(
        Help.NETWORK, "MCP server whose tools the model may call.", "COMMAND|URL",
        repeatable=True, parse=parsers.mcp_servers, only_for=("model",), names_code=True,
    )] = None
    mcp_headers: Annotated[dict[str, str], Setting(
        Help.NETWORK, "HTTP header to send to each address in --mcp, written as for --header.",
        "'NAME: VALUE'",
        flag_name="mcp_header", repeatable=True, parse=parsers.headers, only_for=("model",),
    )] = {}
    json_actions: Annotated[bool, Setting(
        Help.NETWORK,
        "Have the model write its tool calls as JSON text, for a model without tool calling.",
        only_for=("model",),
    )] = False
    max_steps: Annotated[AtLeastOne, Setting(
        Help.NETWORK, "Most model calls for one answer. [40]", "N",
        only_for=("model",),
    )] = 40
    body: Annotated[Any, Setting(
        Help.NETWORK, 'Request body to send to --url. [{"input": "{input}"}]', "JSON",
        parse=parsers.json_value, only_for=("url",),
    )] = None
    answer_path: Annotated[str | None, Setting(
        Help.AGENT, "Path to the answer in the JSON from a command or --url, as in data.0.text.",
        "PATH", only_for=("url", "command"),
    )] = None
    cost_path: Annotated[str | None, Setting(
        Help.AGENT, "Path to the cost, in dollars, in the JSON from a command or --url.", "PATH",
        only_for=("url", "command"),
    )] = None
    idempotent: Annotated[bool, Setting(
        Help.NETWORK, "Send a request to --url again if its reply breaks off.",
        only_for=("url",),
    )] = False

    # Conditions set these, such as those that --fault and --variance make.
    faults: Annotated[dict[str, float], Setting(parse=parsers.fault_rates)] = {}
    freeze_tools: bool = False

    @property
    def kinds(self) -> list[str]:
        """Return the kinds of agent that are set. A valid agent has exactly one."""
        return [kind for kind in AGENT_KINDS if getattr(self, kind)]

    @property
    def mcp_servers(self) -> list[str]:
        return parsers.as_list(self.mcp or [])

    @property
    def calls_mcp_over_http(self) -> bool:
        return any(parsers.mcp_address(server)[0] for server in self.mcp_servers)


AGENT_KINDS = tuple(
    name for name, field in fields_of(AgentSettings).items() if field.setting.is_agent_kind
)


class Check(Table, frozen=True):
    """This is one of several weighted checks of an answer."""

    # `resume` compares checks as text, so these fields keep their order.
    name: str = ""
    weight: Annotated[float, Meta(gt=0, le=1e9)] = 1.0
    grader: str | None = None
    check: Annotated[Hook | None, Setting(parse=parsers.hook)] = None
    rubric: str | None = None
    expected: Any = None


class Price(Table, frozen=True):
    """A price is in dollars for a million tokens."""

    input: Annotated[float, Meta(ge=0, le=1e6)]
    output: Annotated[float, Meta(ge=0, le=1e6)]
    cached: Annotated[float, Meta(ge=0, le=1e6)] | None = None
    cache_write: Annotated[float, Meta(ge=0, le=1e6)] | None = None


class Condition(Table, frozen=True):
    agent: Annotated[dict[str, Any], Setting(changes_to=AgentSettings)] = {}


class ImportOptions(NamedTuple):
    """These settings say how to read another tool's results, where its file is ambiguous."""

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
    tasks: Annotated[str | None, Setting(
        Help.TASKS, "Task file (CSV, TSV, JSON, JSON Lines, YAML or lines), or a folder of tasks.",
        "FILE", is_path=True, not_with_results=True,
    )] = None
    input_column: Annotated[str | None, Setting(
        Help.TASKS, "Column that holds the inputs, or `none`. [found by its name]", "NAME",
        not_with_results=True,
    )] = None
    expected_column: Annotated[str | None, Setting(
        Help.TASKS, "Column that holds the expected answers, or `none`. [found by its name]",
        "NAME", not_with_results=True,
    )] = None
    choice_key: Annotated[Literal["letter", "text", "from-0", "from-1", "none"] | None, Setting(
        Help.TASKS,
        "How a multiple-choice task names its answer: letter, text, from-0, from-1 or none.", "HOW",
        not_with_results=True,
    )] = None
    results: Annotated[str | None, Setting(
        Help.TASKS, "Results file that the command writes for a whole suite. Each case is a task.",
        "PATH", blocks_resume=True, not_with_dask="the results file is on a worker",
    )] = None
    limit: Annotated[AtLeastOne | None, Setting(
        Help.TASKS, "Run only the first N tasks.", "N",
        fixed_at_start=True, not_with_results=True,
    )] = None
    sample: Annotated[AtLeastOne | None, Setting(
        Help.TASKS, "Run only N tasks, drawn at random by --seed.", "N",
        fixed_at_start=True, not_with_results=True,
    )] = None
    only: Annotated[list[str], Setting(
        Help.TASKS, "Run only the tasks that match this id, glob or filter, such as kind:refund.",
        "PATTERN", repeatable=True, fixed_at_start=True, parse=parsers.texts, not_with_results=True,
    )] = []
    exclude: Annotated[list[str], Setting(
        Help.TASKS, "Leave out the tasks that match this id, glob or filter.",
        "PATTERN", repeatable=True, fixed_at_start=True, parse=parsers.texts, not_with_results=True,
    )] = []
    quarantine: Annotated[list[str], Setting(
        Help.TASKS, "Show the tasks that match apart, outside the rate and the gates; or `none`.",
        "PATTERN", repeatable=True, fixed_at_start=True, parse=parsers.texts,
    )] = []
    flaky_in: Annotated[str | None, Setting(
        Help.TASKS, "Run only the tasks that both passed and failed in that campaign.", "SOURCE",
        fixed_at_start=True, is_source=True, not_with_results=True,
    )] = None
    dry_run: Annotated[bool, Setting(
        Help.TASKS, "Show what would run, and stop.",
        fixed_at_start=True, for_one_run=True,
    )] = False

    # The agent

    agent: Annotated[AgentSettings, Setting(blocks_resume=True)] = AgentSettings()
    conditions: Annotated[dict[str, Condition], Setting(blocks_resume=True)] = {}
    condition: Annotated[list[str], Setting(
        Help.COMPARING, "Run only the condition of this name.", "NAME",
        repeatable=True, fixed_at_start=True, parse=parsers.texts,
    )] = []
    capture: Annotated[Literal["proxy", "otel"] | None, Setting(
        Help.AGENT, "Record an unmodified agent's steps, through `proxy` or `otel`.", "HOW",
        not_with_dask="its server listens on this machine", not_with_results=True,
    )] = None
    isolate: Annotated[bool, Setting(
        Help.AGENT, "Give each trial of Python code a process of its own.",
    )] = False
    timeout: Annotated[float | None, Setting(
        Help.AGENT, "Deadline of each trial, such as 90, 90s or 5m. [none]", "TIME",
        parse=parse_duration, blocks_resume=True,
    )] = None
    request_timeout: Annotated[float, Setting(
        Help.NETWORK, "Time without a reply after which a request counts as an outage. [10m]",
        "TIME", parse=parse_duration,
    )] = 600.0

    rpm: Annotated[Annotated[float, Meta(gt=0, le=1e9)] | None, Setting(
        Help.NETWORK, "Most model requests a minute, over all trials.", "N",
        not_with_dask="its workers share no clock",
    )] = None

    # Conversations

    user: Annotated[ModelSettings, Setting(
        blocks_resume=True,
        key_flags={
            "model": Setting(
                Help.CONVERSATIONS,
                "Model that plays the user, as each task's `user` field describes.", "NAME",
            ),
            "base_url": Setting(
                Help.CONVERSATIONS, "Address of the API of --user-model. [--base-url]", "URL",
            ),
        },
    )] = ModelSettings()
    max_turns: Annotated[AtLeastOne, Setting(
        Help.CONVERSATIONS, "Most messages that the simulated user sends in a trial. [20]", "N",
        blocks_resume=True,
    )] = 20

    # Grading

    grader: Annotated[str | None, Setting(
        Help.GRADING,
        f"Grader of answers: {', '.join(BUILT_IN_GRADERS)} or MOD:FN. [exact]",
        "NAME", blocks_resume=True, grades=True, not_with_results=True,
    )] = None
    check: Annotated[Hook | None, Setting(
        Help.GRADING, "Shell command that reads the answer, and grades it by its exit code.",
        "COMMAND", parse=parsers.hook, blocks_resume=True, grades=True, not_with_results=True,
    )] = None
    # Only `passgrid check` runs this command, and has a flag for it.
    reference: Annotated[Hook | None, Setting(parse=parsers.hook)] = None
    rubric: Annotated[str | None, Setting(
        Help.GRADING, "Rubric by which a judge model grades each answer.", "TEXT",
        blocks_resume=True, grades=True, not_with_results=True,
    )] = None
    judge: Annotated[ModelSettings, Setting(
        blocks_resume=True, grades=True,
        key_flags={
            "model": Setting(Help.GRADING, "Model that acts as the judge.", "NAME"),
            "base_url": Setting(Help.GRADING, "Address of the judge's API. [the agent's]", "URL"),
        },
    )] = ModelSettings()
    judge_sees_steps: Annotated[bool, Setting(
        Help.GRADING, "Show the judge the trial's steps as well as its answer.",
        blocks_resume=True, grades=True,
    )] = False
    calls_in_order: Annotated[bool, Setting(
        Help.GRADING, "Require a task's expected_calls to come in their order.",
        blocks_resume=True, grades=True,
    )] = False
    checks: Annotated[list[Check], Setting(
        blocks_resume=True, grades=True, not_with_results=True,
    )] = []
    pass_score: Annotated[float, Setting(
        Help.GRADING, "Share of the weighted checks that must hold for a pass. [100%]", "RATE",
        parse=parse_rate, blocks_resume=True, grades=True,
    )] = 1.0
    grader_timeout: Annotated[float | None, Setting(
        Help.GRADING, "Deadline of each grading. [--timeout, or else 30m]", "TIME",
        parse=parse_duration,
    )] = None
    error_exit: Annotated[list[Annotated[int, Meta(ge=1, le=255)]], Setting(
        Help.GRADING, "Exit code that makes a trial an error, and not a fail.", "CODE",
        repeatable=True, parse=parsers.exit_codes, blocks_resume=True,
    )] = []
    error_pattern: Annotated[list[str], Setting(
        Help.GRADING, "Text on standard error that makes a trial an error, and not a fail.", "TEXT",
        repeatable=True, parse=parsers.error_patterns, blocks_resume=True,
    )] = []
    retries: Annotated[Annotated[int, Meta(ge=0, le=100)], Setting(
        Help.GRADING, "Number of retries after an error. A fail is never retried. [2]", "N",
    )] = 2

    # Reading other tools' results. Importers get these as `ImportOptions`.

    scorer: Annotated[str | None, Setting(
        Help.IMPORTING, "Name of the score that decides, where there are several.", "NAME",
        blocks_resume=True, grades=True,
    )] = None
    threshold: Annotated[float | None, Setting(
        Help.IMPORTING, "Lowest score that counts as a pass. [1]", "SCORE",
        value_type=float, blocks_resume=True, grades=True,
    )] = None
    task_column: Annotated[str | None, Setting(
        Help.IMPORTING, "Column of the table that names the task.", "NAME",
        blocks_resume=True,
    )] = None
    attempt_column: Annotated[str | None, Setting(
        Help.IMPORTING, "Column of the table that numbers the attempt.", "NAME",
        blocks_resume=True,
    )] = None
    outcome_column: Annotated[str | None, Setting(
        Help.IMPORTING, "Column of the table that holds the outcome.", "NAME",
        blocks_resume=True, grades=True,
    )] = None
    condition_column: Annotated[str | None, Setting(
        Help.IMPORTING,
        "Columns of the table that name the condition, joined by commas, or `none`.", "NAME",
        blocks_resume=True,
    )] = None

    # Each trial's folder and sandbox

    template: Annotated[str | None, Setting(
        Help.SANDBOX, "Folder to copy into each trial's scratch folder. Its path may hold {id}.",
        "FOLDER", blocks_resume=True, is_path=True,
    )] = None
    # `resume` compares the sandbox that was used, whichever way it was chosen.
    sandbox: Annotated[Literal["auto", "bubblewrap", "folder", "none"], Setting(
        Help.SANDBOX,
        "Kind of sandbox: auto, bubblewrap, folder or none. auto is none without --template.",
        "KIND",
    )] = "auto"
    image: Annotated[str | None, Setting(
        Help.SANDBOX, "Run each trial in a container of this image.", "IMAGE",
        blocks_resume=True,
    )] = None
    share: Annotated[list[str], Setting(
        Help.SANDBOX, "Path that sandboxed trials may read and write.", "PATH",
        repeatable=True, parse=parsers.paths, is_path=True,
    )] = []
    restore: Annotated[list[str], Setting(
        Help.SANDBOX, "Files to put back before grading in place of the tests, or `none`.",
        "GLOB",
        repeatable=True, parse=parsers.globs, blocks_resume=True, grades=True,
        not_with_results=True,
    )] = []
    hide: Annotated[list[str], Setting(
        Help.SANDBOX, "Files of the template that only the grader gets.", "GLOB",
        repeatable=True, parse=parsers.globs, blocks_resume=True, not_with_results=True,
    )] = []
    protect: Annotated[list[str], Setting(
        Help.SANDBOX, "Files of the template that a trial must not change, or it fails.", "GLOB",
        repeatable=True, parse=parsers.globs, blocks_resume=True, not_with_results=True,
    )] = []
    in_scratch: Annotated[bool, Setting(
        Help.SANDBOX, "Run commands in the trial's scratch folder, as a sandbox does.",
        blocks_resume=True,
    )] = False
    setup: Annotated[Hook | None, Setting(
        Help.SANDBOX, "Shell command to run before each trial.", "COMMAND",
        parse=parsers.hook, blocks_resume=True,
    )] = None
    teardown: Annotated[Hook | None, Setting(
        Help.SANDBOX, "Shell command to run after each trial.", "COMMAND",
        parse=parsers.hook, blocks_resume=True,
    )] = None
    keep: Annotated[Literal["all", "failed"] | None, Setting(
        Help.SANDBOX, "Keep the scratch folders of `all` trials or of `failed` ones.", "WHICH",
        not_with_dask="the scratch folders are on the workers",
    )] = None
    no_overlap: Annotated[bool, Setting(
        Help.SANDBOX, "Never run two attempts of one task at once.",
    )] = False

    # How much to run

    attempts: Annotated[AtLeastOne, Setting(
        Help.AMOUNT, "Most attempts of each task. [10]", "N",
        short="-n",
    )] = 10
    jobs: Annotated[Annotated[int, Meta(ge=1, le=10_000)] | None, Setting(
        Help.AMOUNT, "Number of trials to run at once. [8; without a task file, 1]", "N",
        short="-j",
    )] = None
    dask: Annotated[str | None, Setting(
        Help.AMOUNT, "Address of a Dask scheduler whose workers run the trials, or `local`.",
        "ADDRESS",
    )] = None
    precision: Annotated[float | None, Setting(
        Help.AMOUNT, "Stop once the pass rate is known to within this margin, such as 3%.", "RATE",
        parse=parsers.half_width,
    )] = None
    min_attempts: Annotated[AtLeastOne, Setting(
        Help.AMOUNT,
        "Fewest attempts of each task before an early stop. Unless it is given, 500 trials or a "
        "clear gate against a baseline do as well. [3]",
        "N",
    )] = 3
    interval: Annotated[Literal["proven", "planned"] | None, Setting(
        Help.AMOUNT,
        "Interval method: `proven`, or `planned`, which is tighter and partly calibrated. "
        "[planned with --precision]",
        "METHOD", fixed_at_start=True,
    )] = None
    confidence: Annotated[float, Setting(
        Help.AMOUNT, "Confidence level of all intervals. [95%]", "RATE",
        fixed_at_start=True, parse=parsers.confidence,
    )] = 0.95
    seed: Annotated[Annotated[int, Meta(ge=0)] | None, Setting(
        Help.AMOUNT, "Seed that fixes the order of the trials and their own seeds. [random]", "N",
        fixed_at_start=True,
    )] = None
    keep_going: Annotated[bool, Setting(
        Help.AMOUNT, "Do not halt on a streak of errors or identical crashes.",
    )] = False

    # Gates

    min_rate: Annotated[float | None, Setting(
        Help.GATES, "Require proof that the pass rate is at least RATE.", "RATE",
        parse=parse_rate,
    )] = None
    min_task_rate: Annotated[float | None, Setting(
        Help.GATES, "Require each task to pass at least this share of its attempts.", "RATE",
        parse=parse_rate,
    )] = None
    min_pass_all: Annotated[tuple[AtLeastOne, float] | None, Setting(
        Help.GATES, "Require proof that the chance of K passes in K attempts is at least RATE.",
        "K:RATE", parse=parsers.count_and_rate,
    )] = None

    # Comparing

    baseline: Annotated[str | None, Setting(
        Help.COMPARING,
        "Campaign to compare with, or auto for the one at the nearest earlier commit. Its number "
        "of rounds caps this campaign's.",
        "SOURCE", fixed_at_start=True, is_source=True,
    )] = None
    fail_if_worse: Annotated[bool, Setting(
        Help.COMPARING,
        "Exit with 1 only if the pass rate is shown to be worse than the reference's.",
    )] = False
    require_within: Annotated[float | None, Setting(
        Help.COMPARING,
        "Require proof that the pass rate is at most this far below the reference's.", "MARGIN",
        parse=parse_rate,
    )] = None
    race: Annotated[bool, Setting(
        Help.COMPARING, "Drop each condition once it is shown to be beaten, until one is left.",
        not_with_results=True,
    )] = False
    until_decided: Annotated[bool, Setting(
        Help.COMPARING,
        "Stop once the pass rate is shown to be better or worse than the reference's.",
    )] = False
    difference_precision: Annotated[float | None, Setting(
        Help.COMPARING, "Stop once the difference in pass rates is known to within this margin.",
        "RATE", parse=parsers.half_width,
    )] = None

    # Finding out why it fails

    disturb: Annotated[bool, Setting(
        Help.DIAGNOSIS, "Add a condition for each kind of fault, injected into 10% of tool calls.",
        blocks_resume=True,
    )] = False
    fault: Annotated[dict[str, float], Setting(
        Help.DIAGNOSIS, "Add a condition with one kind of fault, such as timeout:20%.",
        "KIND[:RATE]", repeatable=True, parse=parsers.fault_rates, blocks_resume=True,
    )] = {}
    variance: Annotated[bool, Setting(
        Help.DIAGNOSIS,
        "Add a condition at temperature 0, and one that also freezes tools' results.",
        blocks_resume=True, not_with_dask="frozen results are kept in one process",
    )] = False
    tape: Annotated[bool, Setting(
        Help.DIAGNOSIS, "Keep the model's replies, for `bisect` and `rerun --from-tape`.",
        not_with_results=True,
    )] = False
    reflect: Annotated[bool, Setting(
        Help.DIAGNOSIS,
        "Retry each failed trial with the grader's reason. The retry is scored apart.",
        not_with_results=True,
    )] = False
    regrade: Annotated[bool, Setting(
        Help.DIAGNOSIS, "Grade each answer a second time. The second verdict is scored apart.",
        not_with_results=True,
    )] = False

    # Bounds and modes

    forbid: Annotated[list[str], Setting(
        Help.BOUNDS, "Tool, or glob of tools, that the agent must not call.", "TOOL",
        repeatable=True, parse=parsers.tool_names,
    )] = []
    require_order: Annotated[list[list[str]], Setting(
        Help.BOUNDS, "Forbid the agent to call tool B before tool A.", "A,B",
        repeatable=True, parse=parsers.tool_orders,
    )] = []
    max_calls: Annotated[dict[str, Annotated[int, Meta(ge=0)]], Setting(
        Help.BOUNDS, "Most calls in a trial, of one tool or of all tools.", "[TOOL=]N",
        repeatable=True, parse=parsers.call_limits,
    )] = {}
    needs_approval: Annotated[dict[str, str], Setting(
        Help.BOUNDS, "Tool whose every call needs the user's yes first, or a call of the tool BY.",
        "TOOL[=BY]", repeatable=True, parse=parsers.approvals,
    )] = {}
    handoff: Annotated[dict[str, list[str]], Setting(
        Help.BOUNDS, "Fields that a handoff to this agent must carry.", "AGENT=FIELD,…",
        repeatable=True, parse=parsers.handoffs,
    )] = {}
    within_bounds: Annotated[bool, Setting(
        Help.BOUNDS, "Exit with 1 if any trial breaks a bound.",
    )] = False
    mode: Annotated[dict[str, str], Setting(
        Help.BOUNDS, "Give this name to the failures that match the regular expression.",
        "NAME=PATTERN", repeatable=True, parse=parsers.mode_patterns,
    )] = {}

    # Budgets

    max_cost: Annotated[Annotated[float, Meta(gt=0, le=1e9)] | None, Setting(
        Help.BUDGETS, "Most dollars to spend in all, including the trials that are still running.",
        "DOLLARS", parse=parsers.dollars,
    )] = None
    max_tokens: Annotated[Annotated[int, Meta(gt=0, le=10**15)] | None, Setting(
        Help.BUDGETS, "Most tokens to use in all, such as 500000, 500k or 2M.", "N",
        parse=parsers.token_count,
    )] = None
    max_time: Annotated[float | None, Setting(
        Help.BUDGETS, "Longest time to run in all. Trials that are still running are then cut off.",
        "TIME", parse=parse_duration,
    )] = None
    prices: dict[str, Price] = {}

    # Output

    name: Annotated[str | None, Setting(
        Help.OUTPUT, "Name to record the results under.", "TEXT",
        fixed_at_start=True,
    )] = None
    label: Annotated[str | None, Setting(
        Help.OUTPUT, "What to call this campaign in its history. [the commit's subject]", "TEXT",
        fixed_at_start=True,
    )] = None
    record: Annotated[str | None, Setting(
        Help.OUTPUT, "File to write the recording to. [a new one in the library]", "PATH",
        fixed_at_start=True, is_path=True,
    )] = None
    display: Annotated[Literal["auto", "tui", "plain", "none"], Setting(
        Help.OUTPUT, "Display of progress: auto, tui (full screen), plain (lines) or none. [auto]",
        "MODE", for_one_run=True,
    )] = "auto"
    format: Annotated[Literal["text", "json", "markdown", "html", "junit", "csv"], Setting(
        Help.OUTPUT, "Format of the report: text, json, markdown, html, junit or csv. [text]",
        "FORMAT", for_one_run=True,
    )] = "text"

    detach: Annotated[bool, Setting(
        Help.OUTPUT, "Run the campaign in the background, where `watch` and `ctl` can reach it.",
        for_one_run=True,
    )] = False
    on_end: Annotated[str | None, Setting(
        Help.OUTPUT, "Shell command to run at the end, with the JSON report as its input.",
        "COMMAND",
    )] = None
    no_notify: Annotated[bool, Setting(
        Help.OUTPUT, "Leave the terminal's title alone, and ring no bell.",
        for_one_run=True,
    )] = False

    # These say where the settings came from, so that `resume` can read them again.

    folder: Annotated[str, Setting(internal=True)] = "."
    campaign_file: Annotated[str | None, Setting(internal=True)] = None
    # Flags or Python keywords set these dotted keys, which win over the campaign file's.
    overridden: Annotated[list[str], Setting(internal=True)] = []
    # Several processes keep here what they share: the pace of --rpm, and frozen tools' results.
    shared_folder: Annotated[str | None, Setting(internal=True)] = None
    # These two are parts of the stop rule that follow from other settings.
    min_trials: Annotated[int | None, Setting(internal=True)] = MIN_TRIALS
    suspect_attempts: Annotated[int | None, Setting(internal=True)] = None
    sandbox_spec: Annotated[SandboxSpec, Setting(internal=True)] = SandboxSpec()

    @property
    def wants_a_sandbox(self) -> bool:
        if self.sandbox == "auto":
            return bool(self.template or self.image)
        return self.sandbox != "none"

    @property
    def works_in_scratch(self) -> bool:
        return self.in_scratch or self.sandbox_spec.kind != "none"

    @property
    def trials_have_state(self) -> bool:
        """Return whether a trial has files or tools that its agent can change."""
        return any((self.template, self.image, self.setup, self.agent.tools, self.agent.mcp))

    @property
    def has_python_grader(self) -> bool:
        """Return whether grading runs the user's Python, named by module or by entry point."""
        names = {self.grader, *(check.grader for check in self.checks)}
        return not names <= {None, *BUILT_IN_GRADERS}

    @property
    def rule(self) -> StopRule:
        return StopRule(**{name: getattr(self, name) for name in StopRule.__struct_fields__})

    def grading_seconds(self, timeout: float | None) -> float:
        """Return a grading's deadline. The trial's `timeout` may have changed since the start."""
        return self.grader_timeout or timeout or _USUAL_GRADING_SECONDS

    @property
    def import_options(self) -> ImportOptions:
        return ImportOptions(**{name: getattr(self, name) for name in ImportOptions._fields})

    def agents(self) -> dict[str, AgentSettings]:
        """Return each condition's agent. The first condition is the reference."""
        return self._agents

    @cached_property
    def _agents(self) -> dict[str, AgentSettings]:
        changes_by_condition = self._changes_by_condition()
        if unknown := set(self.condition) - (changes_by_condition.keys() or {DEFAULT_CONDITION}):
            known = listing(changes_by_condition or [DEFAULT_CONDITION], 20)
            cause = f"there is no condition '{one_line(min(unknown))}'"
            raise SettingError("condition", cause, f"The conditions are {known}.")
        if not changes_by_condition:
            return {DEFAULT_CONDITION: self.agent}
        base = msgspec.to_builtins(self.agent)
        return {
            name: convert(merge_agent(base, changes), AgentSettings, f"conditions.{name}.")
            for name, changes in changes_by_condition.items()
            if name in self.condition or not self.condition
        }

    def _changes_by_condition(self) -> dict[str, dict[str, Any]]:
        """Return what each condition changes in the agent, if the campaign has conditions."""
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
        from passgrid.core.records import faults

        rates = self.fault
        if self.disturb:
            rates = dict.fromkeys(faults.KINDS, faults.USUAL_RATE) | self.fault
        conditions: dict[str, dict[str, Any]] = {"undisturbed": {}}
        for kind, rate in rates.items():
            conditions[kind] = {"faults": {kind: rate}}
        return conditions
# fmt: on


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
