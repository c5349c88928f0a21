"""Decide which results came from the same agent, and what to call each agent.

Whether two results are attempts of one agent depends on all the others, so an importer does not
name conditions. It describes what produced each case, with `describe`. `condition_names` then
compares the descriptions of every file at once.
"""

from __future__ import annotations

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import one_line
from passgrid.core.records.events import DEFAULT_CONDITION, Case
from passgrid.core.records.values import as_text, to_json_data

POOLED = "none"  # This value of --condition-column counts everything as one agent.

# These settings say how a run was carried out or repeated, and not which agent it ran.
_NOT_OF_THE_AGENT = lazy_regex(
    r"(^|[._-])(\w*seed|epochs|shuffle|api_?key\w*|token|secret|password|authorization"
    r"|retries|timeout|connections|batch|cache|cache_prompt)($|\.)",
    re.IGNORECASE,
)
_SHORT_VALUE = lazy_regex(r"[\w .+/:-]{1,40}")


class _AgentConfig(NamedTuple):
    name: str
    settings: dict[str, Any]  # The keys are dotted, as in `config.temperature`.
    known: frozenset[str]  # Its file tells of the settings whose keys start with these parts.

    def knows(self, key: str) -> bool:
        return key.partition(".")[0] in self.known

    def setting(self, key: str) -> str:
        return as_text(self.settings.get(key))


def describe(name: str = "", /, **settings: Any) -> str:
    """Return what stands in a case's `condition` until the conditions are named.

    Agents with different names are always kept apart. A setting keeps them apart only if one task
    was run with two values of it, since it may belong to the task. A setting that is None is
    unknown, and matches any value.
    """
    return sys.intern(json.dumps([name, to_json_data(settings)]))


@lru_cache(maxsize=1024)
def combined(first: str, second: str) -> str:
    """Return one description from two, such as a file's and that of a row in it."""
    if not (first and second):
        return first or second
    first_name, first_settings = json.loads(first)
    second_name, second_settings = json.loads(second)
    return describe(second_name or first_name, **first_settings | second_settings)


def condition_names(cases: Iterable[Case]) -> dict[str, str]:
    """Return the name of the condition that each description in the cases belongs to."""
    agents: dict[str, _AgentConfig] = {}
    ran_task: defaultdict[str, set[str]] = defaultdict(set)
    for case in cases:
        if case.condition not in agents:
            agents[case.condition] = _parsed(case.condition)
        ran_task[case.task].add(case.condition)
    agents = _with_missing_names(agents)

    varied: defaultdict[str, set[str]] = defaultdict(set)
    for descriptions in set(map(frozenset, ran_task.values())):
        for name, namesakes in _by_name({each: agents[each] for each in descriptions}).items():
            varied[name] |= _varied_settings(list(namesakes.values()))

    names: dict[str, str] = {}
    for name, namesakes in _by_name(agents).items():
        names |= _told_apart(name, namesakes, varied[name])
    return names


def _parsed(description: str) -> _AgentConfig:
    name, settings = json.loads(description or describe())
    known = {key: value for key, value in settings.items() if value is not None}
    return _AgentConfig(name, _dotted(known), frozenset(key.partition(".")[0] for key in known))


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if _NOT_OF_THE_AGENT.search(key):
            continue
        if isinstance(value, dict):
            flat |= _dotted(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def _with_missing_names(agents: dict[str, _AgentConfig]) -> dict[str, _AgentConfig]:
    """Give the results that name no agent to the named agent, if there is only one."""
    names = {agent.name for agent in agents.values() if agent.name}
    if len(names) != 1:
        return agents
    (name,) = names
    return {description: agent._replace(name=name) for description, agent in agents.items()}


def _by_name(agents: dict[str, _AgentConfig]) -> dict[str, dict[str, _AgentConfig]]:
    groups: defaultdict[str, dict[str, _AgentConfig]] = defaultdict(dict)
    for description, agent in agents.items():
        groups[agent.name][description] = agent
    return groups


def _varied_settings(agents: list[_AgentConfig]) -> set[str]:
    varied = set()
    for key in {key for agent in agents for key in agent.settings}:
        values = {agent.setting(key) for agent in agents if agent.knows(key)}
        if len(values) > 1:
            varied.add(key)
    return varied


def _told_apart(name: str, agents: dict[str, _AgentConfig], varied: set[str]) -> dict[str, str]:
    """Name agents that share a name, by as few of their varied settings as tell them apart."""
    keys = dict.fromkeys(
        key for agent in agents.values() for key in agent.settings if key in varied
    )
    labels = dict.fromkeys(agents, name)
    for key in keys:
        # With no name to go by, the first setting is the name, as a column of solvers would be.
        words = _words_for(key, agents, bare=not any(labels.values()))
        longer = {each: f"{labels[each]} {words[each]}".strip() for each in agents}
        if len(set(longer.values())) > len(set(labels.values())):
            labels = longer
    return {description: label or DEFAULT_CONDITION for description, label in labels.items()}


def _words_for(key: str, agents: dict[str, _AgentConfig], bare: bool) -> dict[str, str]:
    """Return each agent's value of a setting, as `temperature=0.7`, or numbered as `prompt 2`."""
    short_key = key.rpartition(".")[2]
    values = {description: agent.setting(key) for description, agent in agents.items()}
    distinct = [value for value in dict.fromkeys(values.values()) if value]
    if bare and all(value == one_line(value, 60) and value[0] != "[" for value in distinct):
        return values
    if all(map(_SHORT_VALUE.fullmatch, distinct)):
        words = {value: f"{short_key}={value}" for value in distinct}
    else:
        words = {value: f"{short_key} {number}" for number, value in enumerate(distinct, 1)}
    return {description: words.get(value, "") for description, value in values.items()}
