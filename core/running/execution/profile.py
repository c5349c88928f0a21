"""Check a harness before anything is spent, and describe it to a process that has none.

Each check raises `PassgridError`. Some also return caveats, for what is only doubtful.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

import msgspec

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import command_line, count, listing, name_key, one_line
from passgrid.core.input import placeholders, provenance
from passgrid.core.input.datasets.choices import OPTION_LISTS
from passgrid.core.input.prices import listed_model, price_of
from passgrid.core.input.tasks import (
    STANDARD_FIELDS,
    checked_timeout_of,
    field_names_of,
    field_of,
    field_text,
)
from passgrid.core.records.events import Fingerprint, Task
from passgrid.core.records.values import as_text
from passgrid.core.running.agents.base import Agent
from passgrid.core.running.context.log import Conversation
from passgrid.core.running.execution.harness import Harness
from passgrid.core.running.execution.scripts import graders_scripts_of, scripts_of
from passgrid.core.running.graders.references import Reference, reference_for
from passgrid.core.running.verdicts import NOTHING_TO_GRADE_BY

# A column with one of these names probably matters, so it is a mistake if nothing reads it.
_TEXT_OF_THE_QUESTION = (
    "instruction instructions context contexts passage paragraph article document documents story "
    "body background scenario premise hypothesis question query problem prompt system systemprompt"
)
_PART_OF_THE_QUESTION = (
    f"{_TEXT_OF_THE_QUESTION} table filename image images attachment attachments files tools "
    "functions history"
)
_FEWEST_WORDS_OF_A_TEXT = 4  # A shorter cell may be a label, such as `context: billing`.
_PART_OF_THE_GRADING = (
    "assert assertions expected1 expected2 rubric criteria grader scorer tolerance aliases "
    "alternatives acceptedanswers correctanswers answers test tests testlist testcases failtopass "
    "expectedtools expectedtoolcalls expectedtoolcall expectedcall expectedactions"
)
# People head a column of answers with these words, in English and a few other languages.
_NAMES_ANSWERS = lazy_regex(
    "expect|answer|correct|right|gold|truth|target|solution|reference|label|ideal|output|result"
    "|response|reply|want|desired|oracle|outcome|should|^key$|^ans$|^gt$|^ref$|^y$"
    "|antwort|lösung|erwart|ergebnis|^soll|réponse|attendu|résultat|respuesta|resposta|esperad"
    "|risposta|atteso|ответ|ожида|答|期望|期待|正解|정답"
)


class Workload(msgspec.Struct, frozen=True):
    tasks: list[Task]
    suite: list[Task] | None = None  # This has all the tasks, if some were left out.
    has_suite: bool = True  # This is false for an agent that was given no tasks.
    # This has each task's line in its file. It is None once a campaign has begun.
    lines: dict[str, int] | None = None
    # The tasks themselves are being tested, so one that cannot be graded does not refuse the rest.
    wants_references: bool = False


class Profile(msgspec.Struct, frozen=True):
    agent_labels: dict[str, str]  # The keys are conditions.
    grader_label: str
    graded: set[str]  # The grader decides the tasks with these ids.
    needs_workspace: bool
    scripts: list[str]  # The trials run these source files, which go into the fingerprint.
    agent_scripts: list[str]  # These are the agents' own among them.
    grader_scripts: list[str]
    grader_code: list[str]  # These are the digests of the grader's Python functions.
    caveats: list[str]
    sent: dict[str, dict[str, str]] = {}  # A dry run shows each input, by condition and task.
    graded_by: dict[str, str] = {}  # A dry run shows each task's graders.
    references: dict[str, Reference] = {}  # The keys are task ids, if the workload wants these.

    def fingerprint(self, folder: str) -> Fingerprint:
        of_agents = set(map(Path, self.agent_scripts))
        of_grader = set(map(Path, self.grader_scripts))
        scripts = map(Path, self.scripts)
        return provenance.take(Path(folder), scripts, of_agents, of_grader, self.grader_code)

    @classmethod
    def joined(cls, parts: list[Profile]) -> Profile:
        """Join the profiles of harnesses that each hold some of the conditions."""
        agent_labels: dict[str, str] = {}
        for part in parts:
            agent_labels |= part.agent_labels
        return msgspec.structs.replace(
            parts[0],
            agent_labels=agent_labels,
            sent={name: inputs for part in parts for name, inputs in part.sent.items()},
            scripts=[script for part in parts for script in part.scripts],
            agent_scripts=[script for part in parts for script in part.agent_scripts],
            caveats=[caveat for part in parts for caveat in part.caveats],
        )


def profile_of(harness: Harness, workload: Workload) -> Profile:
    _check_caps(harness)
    _check_conditions(harness)
    _check_copy_is_reached(harness)
    references = {}
    if workload.wants_references:
        grader, has_state = harness.grader, harness.settings.trials_have_state
        references = {task.id: reference_for(task, grader, has_state) for task in workload.tasks}
        gradable = [task for task in workload.tasks if not references[task.id].refusal]
        workload = msgspec.structs.replace(workload, tasks=gradable)
    caveats = []
    try:
        suite = workload.suite or workload.tasks
        caveats += _check_conversations(harness, suite)
        suite = [_as_the_agent_meets_it(task, harness) for task in suite]
        for agent in harness.agents.values():
            caveats += _check_fields(agent, suite, workload.has_suite)
        # These refusals are for a new campaign. One that has begun must be able to go on.
        is_new = workload.lines is not None
        for task in workload.tasks if is_new else ():
            harness.grader.check_rubric(task)
            checked_timeout_of(task)
        caveats += _check_grading(harness, workload)
        if is_new:
            _check_whole_question(harness, workload.tasks)
        caveats += _unused_columns(harness, workload.tasks)
    except PassgridError as error:
        raise error.at(harness.settings.tasks) from None
    mask = harness.secrets.mask
    graded = [task for task in workload.tasks if harness.is_graded(task)]
    shown = graded if harness.settings.dry_run else []
    return Profile(
        agent_labels={name: mask(agent.label) for name, agent in harness.agents.items()},
        grader_label=mask(harness.grader.label),
        graded={task.id for task in graded},
        needs_workspace=harness.grader.needs_workspace,
        scripts=[str(path) for path in scripts_of(harness, workload.tasks)],
        agent_scripts=[str(path) for agent in harness.agents.values() for path in agent.scripts],
        grader_code=list(harness.grader.code_digests),
        grader_scripts=[str(path) for path in graders_scripts_of(harness, workload.tasks)],
        caveats=[*caveats, *harness.grader.caveats],
        sent=_inputs_sent(harness, workload.tasks) if harness.settings.dry_run else {},
        graded_by={task.id: mask(harness.grader.label_for(task)) for task in shown},
        references=references,
    )


def _inputs_sent(harness: Harness, tasks: list[Task]) -> dict[str, dict[str, str]]:
    def lookup_for(task: Task) -> placeholders.Lookup:
        return partial(field_text, task)

    return {
        condition: {task.id: harness.as_sent(task, condition, lookup_for).input for task in tasks}
        for condition in harness.agents
    }


def _check_caps(harness: Harness) -> None:
    settings = harness.settings
    for agent in harness.agents.values():
        if (settings.max_cost or settings.max_tokens) and not agent.reports_usage:
            raise PassgridError(
                f"the cap cannot be enforced, since {agent.label} reports no usage",
                "Use --max-time or -n.",
            )
    if not settings.max_cost:
        return
    # With no agent to run, only the judge is paid.
    talking = [settings.user, *harness.conditions.values()] if harness.agents else []
    for section in (settings.judge, *talking):
        prices, model = settings.prices, section.model
        if model and not (price_of(prices, model) or listed_model(prices, model)):
            raise PassgridError(
                f"--max-cost cannot be enforced, since {section.model} has no price",
                f'Add [prices."{section.model}"] to the campaign file, install the extra `prices`, '
                "or use --max-tokens.",
            )


def _check_copy_is_reached(harness: Harness) -> None:
    """Refuse a function in this process that would edit the user's files, and not their copy."""
    if not harness.settings.template or harness.settings.sandbox_spec.kind == "none":
        return
    for condition, agent in harness.agents.items():
        is_told_where = agent.sees_trial_env or "dir" in harness.fields_given(condition)
        if harness.conditions[condition].python and not is_told_where:
            raise PassgridError(
                f"{agent.label} would work in your own folder and not in the template's copy, "
                "since no other process can import it or its grader",
                "Put them at the top of a module other than the running script, or give the "
                "agent a parameter named trial and work in trial.dir.",
            )


def _check_conditions(harness: Harness) -> None:
    """Refuse a condition whose changes cannot reach its agent."""
    is_proxied = harness.settings.capture == "proxy"
    for name, agent in harness.agents.items():
        condition = harness.conditions[name]
        if harness.settings.variance and not (agent.sets_temperature or is_proxied):
            raise PassgridError(
                "--variance sets the temperature, which passgrid cannot reach in this agent",
                "Add --capture proxy, or use --model.",
            )
        if harness.settings.capture and not agent.sees_trial_env:
            raise PassgridError(
                "--capture works through the environment of the trial, which this agent lacks",
                "Run it as a command. A Python agent can take `trial` and read trial.env.",
            )
        unseen = [key for key in condition.env if key in harness.variables.disputed]
        if unseen and agent.in_process and not agent.sees_trial_env:
            raise PassgridError(
                f"the condition '{name}' sets {listing(unseen)}, which a Python agent cannot see "
                "in os.environ, since these conditions share one process",
                "Add --isolate, or give the agent a `trial` parameter and read trial.env.",
            )
        if condition.faults and not (agent.takes_faults or is_proxied):
            raise PassgridError(
                "faults go into tool results, and passgrid cannot reach this agent's",
                "Use --capture proxy, --model with --tools, or trial.tool() in a Python agent.",
            )


def _check_conversations(harness: Harness, suite: list[Task]) -> list[str]:
    if not harness.agents:
        return []
    if not harness.settings.user.model:
        openings = [harness.user.with_opening(task).input for task in suite]
        if not any(openings) and all(field_of(task, "user") for task in suite):
            return [
                "The tasks have a `user` and no input. For a model to play it, give --user-model."
            ]
        return []
    without_a_role = [task.id for task in suite if not harness.user.role_in(task)]
    if len(without_a_role) == len(suite):
        raise PassgridError(
            "--user-model has no part to play, since no task has a `user` field",
            "Say there who the user is and what they want.",
        )
    if without_a_role:
        return [f"No model plays the user in {listing(without_a_role, 4)}: they have no `user`."]
    return []


def _as_the_agent_meets_it(task: Task, harness: Harness) -> Task:
    """Return the task with the input and the fields that a conversation gives it."""
    task = harness.user.with_opening(task)
    role = harness.user.role_in(task)
    if not (role or harness.user.script_of(task)):
        return task
    fields = dict.fromkeys(Conversation().fields) | task.fields
    return msgspec.structs.replace(task, input=task.input or role, fields=fields)


def _check_fields(agent: Agent, suite: list[Task], has_suite: bool) -> list[str]:
    """Refuse an agent that never gets its input, since it would fail every trial at full price."""
    named = {name_key(name): name for name in agent.fields}
    if not has_suite:
        if "input" in named and not agent.judges_itself:
            raise PassgridError("the agent has no input", "Give it tasks with --tasks FILE.")
        return []

    columns = field_names_of(suite)
    column_keys = {name_key(name) for name in columns}
    has_expected = any(task.expected is not None for task in suite)
    if not any(task.input for task in suite) and not agent.reads_any_field:
        has_ids = any(task.id != str(number) for number, task in enumerate(suite, 1))
        ignores_the_columns = bool(columns) and column_keys.isdisjoint(named)
        if "input" in named or (ignores_the_columns and not has_ids):
            raise _no_input_error(columns, has_ids, has_expected)
        if ignores_the_columns:
            return [f"No task has an input, and the command names none of: {listing(columns)}."]

    blank = [task.id for task in suite if not task.input.strip()]
    if blank and (len(blank) < len(suite) or (has_expected and not named)):
        return [f"The input is empty for {count(len(blank), 'task')}: {listing(blank, 4)}."]

    known = column_keys | {*placeholders.BUILT_IN, *STANDARD_FIELDS, *suite[0].aliases}
    caveats = []
    for key, name in named.items():
        if key in known:
            continue
        hint = suggest(key, known).strip()
        if hint:  # Braces that resemble no field are probably meant as they are.
            caveats.append(f"{{{name}}} names no task field, so it stays as it is. {hint}")
    return caveats


def _no_input_error(columns: list[str], has_ids: bool, has_expected: bool) -> PassgridError:
    seen = list(columns)
    if has_ids:
        seen.insert(0, "id")
    if has_expected:
        seen.append("expected")
    remedy = "Choose one with --input-column, or put it in the command as {column}."
    if "user" in columns:
        remedy = f"To have a model play the user, give --user-model. {remedy}"
    cause = f"no task has an input; the columns seen are: {listing(seen, 20) or 'id'}"
    return PassgridError(cause, remedy, line=1)


def _check_grading(harness: Harness, workload: Workload) -> list[str]:
    """Let the agent's own word decide only where the task file has nothing else to grade by."""
    agents = harness.agents.values()
    ungraded = [task for task in workload.tasks if not harness.is_graded(task)]
    if not ungraded or not agents:
        return []
    some_are_graded = any(map(harness.is_graded, workload.suite or workload.tasks))
    judge_themselves = all(agent.judges_itself for agent in agents)
    if judge_themselves and workload.lines is None:
        return []
    if some_are_graded:
        others = f", nor have {len(ungraded) - 1:,} more," if len(ungraded) > 1 else ""
        raise PassgridError(
            f"the task '{one_line(ungraded[0].id)}' has no expected answer{others} though other "
            "tasks are graded, so any answer would pass there",
            "Give it one, or remove it.",
            file=harness.settings.tasks,
            line=(workload.lines or {}).get(ungraded[0].id),
        )
    if not judge_themselves:
        raise PassgridError("the tasks have no expected answer", NOTHING_TO_GRADE_BY)
    if harness.settings.expected_column == "none":
        return []
    if column := _unread_answers(harness, workload.tasks):
        raise PassgridError(
            f"nothing grades the answers, and nothing reads the column '{one_line(column, 40)}'",
            f"If it holds the right answers, give {command_line('--expected-column', column)}. "
            "If the agent gives its own verdicts, give --expected-column none.",
        )
    named = {name_key(name) for agent in agents for name in agent.fields}
    fields = workload.tasks[0].fields
    unused = [name for name in fields if name_key(name) not in {*named, "turns", "user", "timeout"}]
    if unused and all(agent.clean_exit_passes for agent in agents):
        return [
            f"Only the exit code is graded. If one of {listing(unused)} holds the right answer, "
            "name it with --expected-column."
        ]
    return []


def _unread_answers(harness: Harness, tasks: list[Task]) -> str | None:
    """Return a column that nothing reads, and whose name says that it decides the verdict."""
    if all(agent.reads_any_field for agent in harness.agents.values()):
        return None
    used = _used_keys(harness)
    grading = _PART_OF_THE_GRADING.split()
    for name in field_names_of(tasks):
        key = name_key(name)
        looks_like_answers = key not in used and (key in grading or _NAMES_ANSWERS.search(key))
        if looks_like_answers and any(as_text(task.fields.get(name)).strip() for task in tasks):
            return name
    return None


def _used_keys(harness: Harness) -> set[str]:
    """Return the `name_key` of each field that the campaign names."""
    settings = harness.settings
    hooks = [settings.setup, settings.teardown, settings.template, settings.rubric]
    hooks += [as_text(check.expected) for check in settings.checks]
    used = placeholders.names_in(map(as_text, [*hooks, *harness.grader.commands]))
    used += [key for condition in harness.agents for key in harness.fields_given(condition)]
    if settings.judge.model:
        used.append("rubric")
    return {name_key(name) for name in used}


def _check_whole_question(harness: Harness, tasks: list[Task]) -> None:
    """Refuse to send only half of each question, since the agent would fail at full price."""
    agents = harness.agents.values()
    if harness.settings.input_column or all(agent.reads_any_field for agent in agents):
        return
    if any(agent.prompt != "{input}" for agent in harness.conditions.values()):
        return  # The user has said what to send.
    suspects = set(_TEXT_OF_THE_QUESTION.split()) - _used_keys(harness)
    for task in tasks:
        for name, value in task.fields.items():
            text = as_text(value).strip() if name_key(name) in suspects else ""
            if len(text.split()) >= _FEWEST_WORDS_OF_A_TEXT and text not in task.input:
                raise PassgridError(
                    f"the column '{name}' looks like a part of the question, and would not be sent",
                    f"To send both, give --prompt '{{{name}}} {{input}}'. To leave it out, name "
                    "the input's column with --input-column.",
                )


def _unused_columns(harness: Harness, tasks: list[Task]) -> list[str]:
    """Return a caveat for columns that the agent lacks, and one for those that the grader lacks."""
    agents = harness.agents.values()
    unread = _unread_columns(tasks, _used_keys(harness))
    caveats = []
    unasked = [
        unread[key] for key in (*_PART_OF_THE_QUESTION.split(), *OPTION_LISTS) if key in unread
    ]
    if unasked and not any(agent.reads_any_field for agent in agents):
        caveats.append(
            f"The agent is not given the tasks' {listing(unasked)}. If it needs that, "
            f"use --prompt '{{{unasked[0]}}} {{input}}'."
        )
    ungraded = [unread[key] for key in _PART_OF_THE_GRADING.split() if key in unread]
    graded_tasks = any(harness.is_graded(task) for task in tasks)
    if ungraded and graded_tasks and not harness.grader.needs_workspace:
        caveats.append(
            f"The grader does not read the tasks' {listing(ungraded)}. If that should decide "
            "the verdict, use --check, --judge-model or a grader that takes `trial`."
        )
    return caveats


def _unread_columns(tasks: list[Task], used_keys: set[str]) -> dict[str, str]:
    """Return unread columns by `name_key`, except empty ones and copies of what is read."""
    unread = {}
    for task in tasks:
        has_checks = bool(task.fields.get("checks"))
        for name, value in task.fields.items():
            key = name_key(name)
            if key in unread or key in used_keys or not value:
                continue
            if task.choices and name in task.choices.columns:
                continue
            if has_checks and key in ("assert", "expected1", "expected2"):
                continue
            text = as_text(value)
            if text not in task.input and (task.expected is None or task.expected not in text):
                unread[key] = name
    return unread
