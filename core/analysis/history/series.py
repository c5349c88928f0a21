"""Choose the campaigns that make one series, and put them in order.

Each step returns what it keeps, and adds a note on what it leaves out.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import compress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from passgrid.core.analysis.history.history import History
from passgrid.core.analysis.history.summary import Summary
from passgrid.core.base.text import count, listing
from passgrid.core.input import git


def _keeping(
    summaries: list[Summary], is_kept: Callable[[Summary], bool], why: str, notes: list[str]
) -> list[Summary]:
    kept = list(filter(is_kept, summaries))
    if left_out := len(summaries) - len(kept):
        notes.append(f"Left out: {count(left_out, 'campaign')} {why}.")
    return kept


def without_copies(summaries: list[Summary]) -> list[Summary]:
    """Keep each campaign's trials once. A later version takes the place of its original."""
    versions: dict[object, list[Summary]] = {}
    for summary in summaries:
        place = summary.places[0]
        key = (summary.trials_of, place.condition) if summary.trials_of else place
        versions.setdefault(key, []).append(summary)
    kept = []
    for copies in versions.values():
        # Of two copies of one file, the one that was taken later has more results.
        latest = max(copies, key=lambda each: (each.started or 0, sum(each.outcomes)))
        first = min(copies, key=lambda each: each.started or 0)
        kept.append(replace(latest, started=first.started, name=first.name))
    return kept


def by_time(summaries: list[Summary], notes: list[str]) -> list[Summary]:
    """Sort by time. If any campaign has none, keep the order of the sources and their files."""
    if all(summary.started for summary in summaries):
        return sorted(summaries, key=lambda summary: summary.started or 0)
    if len(summaries) > 1:
        notes.append(
            "Some results state no time, so the campaigns are in the order of their files."
        )
    return summaries


def of_one_name(summaries: list[Summary], notes: list[str]) -> list[Summary]:
    """Of the recordings in a folder, keep the commonest name's, unless each has its own name."""
    name, times = Counter(summary.name for summary in summaries[::-1]).most_common(1)[0]
    if times == 1:
        return summaries
    others = listing(dict.fromkeys(each.name for each in summaries if each.name != name), 3)
    return _keeping(summaries, lambda each: each.name == name, f"named {others}", notes)


def usual_condition(summaries: list[Summary]) -> str:
    return Counter(summary.conditions[0] for summary in summaries[::-1]).most_common(1)[0][0]


def of_one_condition(summaries: list[Summary], notes: list[str]) -> list[Summary]:
    """Keep one agent's campaigns. Another condition's results would look like a change."""
    name = usual_condition(summaries)
    why = f"without the condition {name}. NAME#condition shows another"
    return _keeping(summaries, lambda each: each.conditions[0] == name, why, notes)


def of_this_project(history: History, notes: list[str]) -> list[Summary]:
    """Keep the campaigns that a folder or a task links to the latest one that ran around here.

    Names such as `eval` and `tasks` recur in unrelated projects.
    """
    campaigns = list(history.campaigns)
    here = Path.cwd()
    folders = [Path(campaign.folder) for campaign in campaigns]
    nearby = [here.is_relative_to(each) or each.is_relative_to(here) for each in folders]
    latest = max(range(len(campaigns)), key=lambda column: (nearby[column], column))
    linked = np.arange(len(campaigns)) == latest
    while True:
        known = {campaign.folder for campaign in compress(campaigns, linked)}
        tasks = history.has_task[:, linked].any(axis=1)
        wider = history.has_task[tasks].any(axis=0) | [each.folder in known for each in campaigns]
        if (wider == linked).all():
            break
        linked = wider
    why = "of this name that ran other tasks in another folder"
    return _keeping(campaigns, lambda each: each.folder in known, why, notes)


class Checkout:
    """This is the checkout around the current folder. Without one, it knows no commit."""

    def __init__(self) -> None:
        self._head = (git.commit_named(Path(), "HEAD") or "")[: git.DIGEST_LENGTH]
        self._parents = git.parents_by_commit(Path(), "HEAD", "--branches", "--remotes", "--tags")

    def in_order(self, summaries: list[Summary], notes: list[str]) -> list[Summary]:
        """Keep the campaigns of this branch, in the order of its commits.

        One at a commit that no branch has any more, as after an amend, keeps its place in time.
        """
        commits = [_commit_of(summary) for summary in summaries]
        tip = self._head
        # HEAD may be an old commit that is being measured, so the line goes on past it.
        while later := list(filter(self._descendants(tip).__contains__, commits)):
            tip = later[-1]
        line = self._ancestors(tip)
        if line.isdisjoint(commits):
            return summaries
        elsewhere = self._parents.keys() - line
        why = "at commits of other branches"
        kept = _keeping(summaries, lambda each: _commit_of(each) not in elsewhere, why, notes)
        age = {commit: index for index, commit in enumerate(self._parents)}
        on_the_line = [each for each in kept if _commit_of(each) in line]
        ordered = iter(sorted(on_the_line, key=lambda each: -age[_commit_of(each)]))
        return [next(ordered) if _commit_of(each) in line else each for each in kept]

    def _descendants(self, start: str) -> set[str]:
        found = {start}
        for commit, parents in reversed(self._parents.items()):
            if not found.isdisjoint(parents):
                found.add(commit)
        return found - {start}

    def _ancestors(self, tip: str) -> set[str]:
        found = {tip}
        for commit, parents in self._parents.items():
            if commit in found:
                found.update(parents)
        return found & self._parents.keys()


def _commit_of(summary: Summary) -> str:
    return (summary.revision.commit or "")[: git.DIGEST_LENGTH]


def with_distinct_ids(summaries: Iterable[Summary]) -> list[Summary]:
    """Tell files of one name apart by their folders, and whatever is still alike by a number."""
    summaries = list(summaries)
    times = Counter(summary.id for summary in summaries)
    taken: Counter[str] = Counter()
    distinct = []
    for summary in summaries:
        name = summary.id
        path = Path(summary.places[0].path)
        if times[name] > 1 and name == path.stem:
            name = path.parent.name
        taken[name] += 1
        if taken[name] > 1:
            name += f" ({taken[name]})"
        distinct.append(summary if name == summary.id else replace(summary, id=name))
    return distinct
