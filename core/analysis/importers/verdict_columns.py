"""Work out which of a table's columns hold its verdicts, tasks and amounts.

The names say which columns could, and the cells settle it. A monitor cannot wait for the last row,
so the evidence is kept as a few counts, and the question can be asked again at any time.
"""

from __future__ import annotations

import enum
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from passgrid.core.analysis.importers.base import read_verdict
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import listing, name_key
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.records.events import Outcome

# Every name here is spelled as `name_key` spells it. Where a table has several names of one list,
# the first in the list is read.
TASK_NAMES = ["task", "taskid", "taskname", "instanceid", "sampleid", "test", "testid", "testname"]
TASK_NAMES += ["case", "caseid", "questionid", "id", "name"]
ATTEMPT_NAMES = ["attempt", "epoch", "trial", "run", "repeat", "round", "iteration", "rep", "runid"]
ATTEMPT_NAMES += ["seed", "try", "retry"]
AGENT_NAMES = ["condition", "variant", "model", "agent", "modelname", "modelid", "modelnameorpath"]
AGENT_NAMES += ["agentname", "llm"]
OTHER_NAMES = {
    "suite": ["suite", "testsuite", "suitename", "classname", "dataset", "benchmark", "domain"],
    "started": ["startedat", "starttime", "started", "start", "timestamp", "createdat", "date"],
    "ended": ["endedat", "finishedat", "endtime", "ended", "end"],
    "duration": ["duration", "seconds", "durations"],
    "cost": ["cost", "costusd"],
    "reason": ["reason", "error", "message"],
    "input": ["input", "prompt", "question"],
    "expected": ["expected", "target"],
    "answer": ["answer", "output"],
    "quarantined": ["quarantined"],
}
_NAMES_WITH_A_ROLE = set(ATTEMPT_NAMES).union(AGENT_NAMES, *OTHER_NAMES.values())
TOTAL_LABELS = {"total", "totals", "grandtotal", "sum", "mean", "average", "overall", "passrate"}

_VERDICT_NAMES = ["passed", "pass", "success", "outcome", "result", "verdict", "correct"]
_VERDICT_NAMES += ["iscorrect", "resolved", "isresolved", "solved"]
_SCORE_NAMES = ["reward", "score"]
_STATUS_NAMES = ["status", "ok"]
OUTCOME_NAMES = [*_VERDICT_NAMES, *_SCORE_NAMES, *_STATUS_NAMES]

# Other scores, such as `score_match`, may as well be a summary's. They only count against a status.
_SCORE_WORDS = {"score", "scores", "reward", "rewards", "accuracy", "acc", "em", "match", "f1"}
_SCORE_WORDS |= {"grade", "correct", "correctness", "passed", "resolved", "solved"}
_NOT_A_TRIALS_SCORE = {"max", "min", "mean", "avg", "total", "num", "count", "threshold"}
_NOT_A_TRIALS_SCORE |= {"confidence", "toxicity", "risk", "expected", "baseline"}

_RUN_WORD = "(run|attempt|trial|epoch|round|seed|repeat|rep|try|r)"
_VERDICT_WORD = "(result|outcome|passed|success|correct|score|reward|status)"
_ORDINAL = r"(first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|\d+(st|nd|rd|th))"
_RUN_NAME = lazy_regex(
    rf"{_VERDICT_WORD}?({_RUN_WORD}\d+|{_ORDINAL}{_RUN_WORD}?){_VERDICT_WORD}?"
    r"|(result|outcome|passed)?\d+"
)
_WORD = lazy_regex(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])|\d+|[^\W\d_]+")

# A column such as `prompt_version` or `solver` holds a setting of the agent.
_SETTING_NAME = lazy_regex(
    r"(model|agent|llm|provider|solver|scaffold|harness|engine|backend|system|prompt|filter|config"
    r"|strategy|checkpoint|arm|treatment|version|temperature|reasoning(?=effort)|effort)+"
    r"(name|id|label|template|variant)?"
)
# In a wide table, a column with such a name is an agent, or a summary of the others.
_AGENT_IN_A_NAME = lazy_regex(
    r"gpt|claude|sonnet|opus|haiku|gemini|gemma|llama|mistral|mixtral|qwen|deepseek|grok|kimi"
    r"|^(o|v|phi|glm)\d|^(model|agent|prompt|variant|version|baseline|candidate|before|after)"
)
_SUMMARY_WORDS = {"all", "any", "total", "sum", "mean", "avg", "average", "majority", "best"}
_SUMMARY_WORDS |= {"worst", "max", "min", "overall", "final", "rate", "count", "passes", "ever"}
_SUMMARY_WORDS |= {"always", "never", "flaky", "stable", "consistent", "summary", "accuracy"}
# A "success" in one of these may only say that the run completed, and a `result` may be an answer.
_UNSURE_NAMES = {"success", "outcome", "result", *_STATUS_NAMES}
_OBJECTS_OF_SCORES = {"scores", "rewards", "stats", "metrics"}
_PLAIN_VERDICT = lazy_regex(r"\W*(pass|(in)?correct|(un)?(re)?solved|[✓✔✅])", re.IGNORECASE)
_key_of = lru_cache(maxsize=1024)(name_key)


def chosen_names(options: ImportOptions) -> list[str]:
    """Return the outcome columns that the user may have meant: one, or several with commas."""
    chosen = options.outcome_column or options.scorer
    if not chosen:
        return []
    if "," not in chosen:
        return [chosen]
    return [chosen, *(name.strip() for name in chosen.split(",") if name.strip())]


def may_hold_verdicts(name: str) -> bool:
    key = name_key(name)
    return key in OUTCOME_NAMES or _names_a_run(key)


def may_list_verdicts(name: str) -> bool:
    """Return whether the name is that of a column of verdicts, or a plural such as `scores`."""
    key = name_key(name)
    singulars = (key, key.removesuffix("s"), key.removesuffix("es"), key.removesuffix("list"))
    return any(map(may_hold_verdicts, singulars))


def _names_a_run(key: str) -> bool:
    """Return whether the column is one numbered run of a wide table, such as `run 2`."""
    return _RUN_NAME.fullmatch(key) is not None


def names_an_agent(key: str) -> bool:
    """Return whether a column of verdicts is headed by what produced them, such as `gpt-4o`."""
    return _AGENT_IN_A_NAME.search(key) is not None


def names_a_setting(key: str) -> bool:
    return _SETTING_NAME.fullmatch(key) is not None


def has_a_role(key: str) -> bool:
    """Return whether the column is known to hold something other than tasks or verdicts."""
    return key in _NAMES_WITH_A_ROLE or names_a_setting(key)


def is_a_summary(name: str) -> bool:
    """Return whether the column sums up a wide table's runs, as `all_passed` and `pass@3` do."""
    return bool(_SUMMARY_WORDS & _words_in(name) or re.search(r"[@^]\s*(\d|k)", name))


def _is_other_score(name: str) -> bool:
    """Return whether the column may be a trial's score under a name such as `score_match`."""
    words = _words_in(name)
    return not words.isdisjoint(_SCORE_WORDS) and words.isdisjoint(_NOT_A_TRIALS_SCORE)


def _words_in(name: str) -> set[str]:
    """Return the words of a column's name, however it joins them."""
    return {word.casefold() for word in _WORD.findall(name)}


class _CellKind(enum.IntEnum):
    """The kind of a cell is all that the choice of a column needs to know about it."""

    UNREADABLE = enum.auto()
    NO_VERDICT = enum.auto()
    PASS = enum.auto()
    FAIL = enum.auto()
    PARTIAL = enum.auto()  # The score is between 0 and 1, and no threshold is set.
    LARGE = enum.auto()  # The score is above 1, and no threshold is set.


_KindPairs = set[tuple[_CellKind, _CellKind]]
_ANSWERS = {_CellKind.UNREADABLE, _CellKind.LARGE}


class ColumnChoice(NamedTuple):
    """These columns, given by their keys, hold the verdicts."""

    columns: Sequence[str] = ()  # A long table has one, and a wide table has one for each run.
    stand_ins: Sequence[str] = ()  # These are read in rows of another shape, which lack the column.
    note: str = ""  # This note tells the user of the choice.
    is_a_status: bool = False  # A status may not be about the task at all.

    def cells(self, row: Mapping[str, Any]) -> list[Any]:
        """Return the row's verdicts, as yet unread. A verdict that it lacks is None."""
        if len(self.columns) == 1 and self.columns[0] not in row:
            return [next((row[key] for key in self.stand_ins if key in row), None)]
        return [row.get(key) for key in self.columns]


class Columns:
    """This class gathers what the rows so far show of a table's columns."""

    def __init__(self, options: ImportOptions) -> None:
        self.names: dict[str, str] = {}  # This maps each column's key to its name as written.
        self._options = options
        self._is_candidate: dict[str, bool] = {}
        self._cells: defaultdict[str, Counter[_CellKind]] = defaultdict(Counter)
        # These are the pairs of cells seen in one row, for a usual column and any other.
        self._pairs: defaultdict[tuple[str, str], _KindPairs] = defaultdict(set)
        self._says_pass: set[str] = set()  # These columns have a word that is only a verdict.
        self._classify = lru_cache(maxsize=1024, typed=True)(self._classify_simple)

    def take(self, written: Mapping[str, Any]) -> dict[str, Any]:
        """Learn from a row, and return its cells by their columns' keys."""
        row = {}
        kinds = {}
        for name, cell in _with_scores_unpacked(written):
            key = _key_of(name)
            row[key] = cell
            if key not in self.names:
                self.names[key] = name
                self._is_candidate[key] = may_hold_verdicts(name) or _is_other_score(name)
            if self._is_candidate[key]:
                kinds[key] = self._kind_of(key, cell)
        for key, kind in kinds.items():
            self._cells[key][kind] += 1
            if len(kinds) > 1 and key in OUTCOME_NAMES:
                for other, other_kind in kinds.items():
                    self._pairs[key, other].add((kind, other_kind))
        return row

    def choose(self) -> ColumnChoice:
        """Return where the verdicts are. Raise if columns with an equal claim disagree."""
        if chosen := [name_key(name) for name in chosen_names(self._options)]:
            whole, *parts = chosen
            return ColumnChoice(parts if parts and whole not in self.names else [whole])
        runs = self._readable(filter(_names_a_run, self._cells))
        usual = self._readable(OUTCOME_NAMES)
        if len(runs) > 1:
            return ColumnChoice(runs, note=self._note(runs, usual))
        key = self._outcome_column()
        if key is None:
            return ColumnChoice(runs)
        rivals = [other for other in usual + self._other_scores() if self._disagree(key, other)]
        is_a_status = key in _STATUS_NAMES and key not in self._says_pass
        note = self._note([key], rivals)
        if is_a_status and not note and not self._cells[key][_CellKind.FAIL]:
            note = (
                f"Verdicts are from '{self.names[key]}', which may only say that a run completed. "
                "--outcome-column chooses another."
            )
        return ColumnChoice([key], self._stand_ins(key), note, is_a_status)

    def listed(self, keys: Iterable[str], most: int = 8) -> str:
        return listing((f"'{self.names[key]}'" for key in keys), most)

    def _stand_ins(self, key: str) -> list[str]:
        """Return the columns that no row has beside the chosen one, and that so replace it."""
        scores = self._readable(_SCORE_NAMES)
        return [
            other
            for other in self._readable(OUTCOME_NAMES)
            if other not in (key, "status")
            and not self._pairs_of(key, other)
            and not any(self._beats(score, other) for score in scores)
        ]

    def _note(self, read: list[str], left_out: list[str]) -> str:
        if not left_out:
            return ""
        return (
            f"Verdicts are from {self.listed(read)}, not from {self.listed(left_out)}. "
            "--outcome-column chooses another."
        )

    def _kind_of(self, key: str, cell: Any) -> _CellKind:
        if isinstance(cell, list | dict):
            return _CellKind.UNREADABLE
        kind = self._classify(cell)
        if kind is _CellKind.PASS and isinstance(cell, str) and _PLAIN_VERDICT.match(cell):
            self._says_pass.add(key)
        if kind is _CellKind.LARGE and key in _STATUS_NAMES:
            return _CellKind.UNREADABLE  # The number is an HTTP status or an exit code.
        return kind

    def _classify_simple(self, cell: Any) -> _CellKind:
        verdict = read_verdict(cell)
        if verdict is None:
            return _CellKind.UNREADABLE
        if not isinstance(verdict, Outcome):
            score = verdict
            verdict = self._options.outcome_of(score)
            if self._options.threshold is None and score > 1:
                return _CellKind.LARGE
            if self._options.threshold is None and score > 0 and verdict is Outcome.FAIL:
                return _CellKind.PARTIAL
        if verdict is Outcome.PASS:
            return _CellKind.PASS
        return _CellKind.FAIL if verdict is Outcome.FAIL else _CellKind.NO_VERDICT

    def _readable(self, keys: Iterable[str]) -> list[str]:
        """Keep the columns whose filled cells are mostly verdicts, and not answers or states."""
        readable = []
        for key in keys:
            cells = self._cells.get(key, Counter())
            filled = cells.total() - cells[_CellKind.NO_VERDICT]
            if cells and 2 * cells[_CellKind.UNREADABLE] <= filled:
                readable.append(key)
        return readable

    def _other_scores(self) -> list[str]:
        keys = [key for key in self._cells if not may_hold_verdicts(key)]
        return [
            key for key in self._readable(keys) if set(self._cells[key]) != {_CellKind.NO_VERDICT}
        ]

    def _outcome_column(self) -> str | None:
        usual_scores = self._readable(_SCORE_NAMES)
        scores = usual_scores or self._other_scores()
        verdict = self._agreed(self._readable(_VERDICT_NAMES))
        claim = verdict or self._agreed(self._readable(_STATUS_NAMES))
        if claim is None:
            has_a_status = not _UNSURE_NAMES.isdisjoint(self.names)  # It may say "completed".
            return self._agreed(scores) if usual_scores or has_a_status else None
        if any(self._beats(score, claim) for score in scores):
            return self._agreed(scores)
        if verdict is None and usual_scores and not self._disagree(claim, usual_scores[0]):
            return self._agreed(usual_scores)
        return claim

    def _beats(self, score: str, claim: str) -> bool:
        """Return whether a score shows that the other column is a status or an answer."""
        is_a_status = claim in _STATUS_NAMES
        says_pass = claim in self._says_pass
        if claim not in _UNSURE_NAMES or (says_pass and not is_a_status):
            return False
        pairs = self._pairs_of(claim, score)
        passes_a_zero = (_CellKind.PASS, _CellKind.FAIL) in pairs
        fails_a_pass = (_CellKind.FAIL, _CellKind.PASS) in pairs
        if is_a_status and not says_pass:
            never_fails = not self._cells[claim][_CellKind.FAIL]
            if score in _SCORE_NAMES or never_fails:
                return self._disagree(claim, score)
        if claim == "result" and pairs and self._cells[claim].keys() & _ANSWERS:
            return True
        if is_a_status or claim == "result":
            return passes_a_zero or fails_a_pass
        if self._cells[score][_CellKind.LARGE]:
            return False  # The scores are points, of which a pass may have none.
        if passes_a_zero and fails_a_pass:
            raise self._ambiguous([claim, score])
        return passes_a_zero

    def _pairs_of(self, key: str, other: str) -> _KindPairs:
        if key in OUTCOME_NAMES:
            return self._pairs.get((key, other), set())
        return {(second, first) for first, second in self._pairs.get((other, key), ())}

    def _disagree(self, key: str, other: str) -> bool:
        """Return whether some row passes by one of the columns and not by the other."""
        pairs = self._pairs_of(key, other)
        return any(
            (first is _CellKind.PASS) != (second is _CellKind.PASS) for first, second in pairs
        )

    def _agreed(self, keys: list[str]) -> str | None:
        """Return the first of some columns with an equal claim, unless they disagree."""
        if not keys:
            return None
        first, *others = keys
        if any(first not in OUTCOME_NAMES or self._disagree(first, other) for other in others):
            raise self._ambiguous(keys)
        return first

    def _ambiguous(self, keys: list[str]) -> PassgridError:
        choices = listing(self.names[key] for key in keys)
        return PassgridError(
            f"several columns could be the outcome: {choices}", "Choose with --outcome-column."
        )


def _with_scores_unpacked(row: Mapping[str, Any]) -> Iterable[tuple[str, Any]]:
    """Yield each name and cell, with `"scores": {"match": 1}` as the column `scores.match`."""
    for name, cell in row.items():
        if isinstance(cell, dict) and _key_of(name) in _OBJECTS_OF_SCORES:
            for part, value in cell.items():
                yield f"{name}.{part}", value
        else:
            yield name, cell
