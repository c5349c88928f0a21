"""Read Inspect's logs, as `.eval` archives and as JSON."""

from __future__ import annotations

import json
import sys
import zlib
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from passgrid.core.analysis.importers.base import Batch, moment, with_conversation
from passgrid.core.analysis.importers.conditions import describe
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count
from passgrid.core.input.chat.messages import as_object, objects_in, text_of
from passgrid.core.input.files.json_stream import pieces
from passgrid.core.input.files.rows import Broken
from passgrid.core.records.events import NO_USAGE, Case, Outcome, Usage
from passgrid.core.records.steps import amount, usage_from
from passgrid.core.records.values import as_text

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

MOST_MEMBER_BYTES = 256 * 2**20
_MOST_ARCHIVE_BYTES = 64 * 2**30
_MOST_EXPANSION = 1_000
# The letters stand for correct, incorrect, partial and no answer.
_LETTER_SCORES = {"C": 1, "I": 0, "P": 0.5, "N": 0}
_ATTACHMENT = "attachment://"
_INVALIDATED = "invalidated"
_LONGEST_FIELD = 199
_UNREADABLE = (
    zipfile.BadZipFile,
    ZstdError,
    zlib.error,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
)


def recognises(top: dict[str, Any]) -> bool:
    return "task" in as_object(top.get("eval"))


def read(batch: Batch) -> None:
    batch.tool = "Inspect"
    header = {}
    for name, value in pieces(batch.path, batch.warn):
        if name == "samples[]":
            batch.add(_case(batch, as_object(value)))
        elif name in ("eval", "status", "plan"):
            header[name] = value
            _describe(batch, header)
    _note_invalidated(batch)


def read_archive(batch: Batch) -> None:
    batch.tool = "Inspect"
    try:
        archive = zipfile.ZipFile(batch.path)
    except _UNREADABLE:
        raise Broken("the archive is cut short or damaged", "Copy it again.") from None
    with archive:
        # A retried log repeats names, and the last one stands.
        members = {member.filename: member for member in archive.infolist()}
        sizes = [member.file_size for member in members.values()]
        _check_expansion(sizes, batch.path.stat().st_size)
        _describe(batch, _header(archive, members))
        damaged = 0
        for name, member in members.items():
            if name.startswith("samples/") and name.endswith(".json"):
                key = (batch.path, name, member.CRC)
                try:
                    batch.add_cached(key, partial(_archived_case, batch, archive, member))
                except _UNREADABLE:
                    damaged += 1
    if damaged:
        samples = count(damaged, "damaged sample")
        batch.warnings.append(f"{batch.path.name} has {samples}, left out.")
    _note_invalidated(batch)


def _note_invalidated(batch: Batch) -> None:
    if invalidated := sum(case.mode == _INVALIDATED for case in batch.cases):
        samples = count(invalidated, "invalidated sample")
        batch.warnings.append(f"{batch.path.name} has {samples}, counted as having no verdict.")


def _check_expansion(member_sizes: list[int], archive_size: int) -> None:
    allowed = min(_MOST_ARCHIVE_BYTES, max(_MOST_EXPANSION * archive_size, MOST_MEMBER_BYTES))
    if max(member_sizes, default=0) > MOST_MEMBER_BYTES or sum(member_sizes) > allowed:
        raise PassgridError(
            f"it expands to {sum(member_sizes) >> 20:,} MB, past the limits of "
            f"{MOST_MEMBER_BYTES >> 20} MB a sample and {_MOST_EXPANSION:,} times its size",
            "If it is a real log, convert it with `inspect log convert --to json`.",
        )


def _header(archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo]) -> dict[str, Any]:
    # A log that is unfinished has only its journal.
    member = members.get("header.json") or members.get("_journal/start.json")
    if member is None:
        raise PassgridError(
            "it is a zip archive or a workbook, not an Inspect log",
            "Unpack it, or save the sheet as CSV.",
        )
    try:
        return _load(archive, member)
    except _UNREADABLE:
        raise Broken(f"its {member.filename} is damaged", "Copy it again.") from None


def _load(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> dict[str, Any]:
    with archive.open(member) as file:
        return as_object(json.loads(file.read(MOST_MEMBER_BYTES)))


def _archived_case(batch: Batch, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Case:
    return _case(batch, _load(archive, member))


def _describe(batch: Batch, header: dict[str, Any]) -> None:
    spec = as_object(header.get("eval"))
    batch.name = as_text(spec.get("task"))
    batch.agent = as_text(spec.get("model"))
    batch.suite = batch.name
    batch.started = moment(spec.get("created"))
    batch.commit = as_text(as_object(spec.get("revision")).get("commit"))
    batch.condition = _condition(spec, as_object(header.get("plan")))
    batch.identity = as_text(spec.get("task_id"))
    batch.copies_in = _shards_folder(batch.path.resolve())
    batch.finished = header.get("status", "started") != "started"
    sample_ids = as_object(spec.get("dataset")).get("sample_ids")
    if isinstance(sample_ids, list):
        batch.planned_tasks = [as_text(sample_id) for sample_id in sample_ids]
    batch.planned_rounds = int(amount(as_object(spec.get("config")).get("epochs"), 10_000) or 1)


def _condition(spec: dict[str, Any], plan: dict[str, Any]) -> str:
    """Describe the model, and what else makes Inspect itself take two logs for different evals."""
    steps = objects_in(plan.get("steps"))
    solvers = [as_text(step.get("solver")) for step in steps]
    # `params` has the defaults too, which differ between versions of Inspect.
    arguments = {
        f"{number}.{solver}": step.get("params_passed", step.get("params"))
        for number, (solver, step) in enumerate(zip(solvers, steps, strict=True))
    }
    config = as_object(spec.get("model_generate_config")) | as_object(plan.get("config"))
    return describe(
        as_text(spec.get("model")),
        solver="+".join(solvers) or spec.get("solver"),
        task=as_object(spec.get("task_args_passed", spec.get("task_args"))),
        version=spec.get("task_version"),
        config=config if plan else None,
        model=spec.get("model_args"),
        plan=arguments or None,
    )


def _shards_folder(path: Path) -> str:
    """Return the folder NAME.shards for a log in it or for NAME.eval, and nothing for another.

    `inspect log merge-shards` copies the logs in NAME.shards/*/ into NAME.eval.
    """
    if path.parent.parent.suffix == ".shards":
        return str(path.parent.parent)
    shards = path.with_suffix(".shards")
    return str(shards) if shards.is_dir() else ""


def _case(batch: Batch, sample: dict[str, Any]) -> Case:
    attachments = as_object(sample.get("attachments"))
    completion = as_object(sample.get("output")).get("completion")
    case = Case(
        as_text(sample.get("id")),
        Outcome.ERROR,
        attempt=amount(sample.get("epoch")),
        started=moment(sample.get("started_at")),
        duration=amount(sample.get("total_time")),
        usage=sum(map(_usage, as_object(sample.get("model_usage")).values()), NO_USAGE),
        input=_input_text(_resolved(sample.get("input"), attachments)),
        expected=as_text(sample.get("target")) or None,
        fields=_short_fields(as_object(sample.get("metadata"))),
        answer=as_text(_resolved(completion, attachments)) or None,
    )
    messages = objects_in(_resolved(sample.get("messages"), attachments))
    case = with_conversation(case, map(_as_openai, messages))

    if sample.get("invalidation") is not None:
        why = as_text(as_object(sample["invalidation"]).get("reason"))
        return replace(case, mode=_INVALIDATED, reason=why or "it was invalidated")
    scores = as_object(sample.get("scores"))
    value = batch.deciding_score(
        {name: as_object(score).get("value") for name, score in scores.items()}
    )
    if value is None:
        reason = as_text(as_object(sample.get("error")).get("message")) or "it has no score"
        return replace(case, mode="harness", reason=reason)
    if isinstance(value, str):
        value = _LETTER_SCORES.get(value, value)
    scorer = (batch.import_options.scorer or "").partition(".")[0]
    score = as_object(scores.get(scorer) or next(iter(scores.values())))
    explanation = as_text(_resolved(score.get("explanation"), attachments))
    return replace(batch.scored(case, value), reason=explanation)


def _resolved(value: Any, attachments: dict[str, Any]) -> Any:
    """Put back the long texts that Inspect stores once and refers to."""
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attachments.get(value.removeprefix(_ATTACHMENT), value)
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    return value


def _input_text(sample_input: Any) -> str:
    """Return the text of a sample's input, which may be a list of messages."""
    texts = [text_of(message.get("content")) for message in objects_in(sample_input)]
    return "\n".join(texts) or as_text(sample_input)


def _short_fields(metadata: dict[str, Any]) -> dict[str, Any]:
    """Keep what can serve to filter and group tasks."""
    return {
        name: value
        for name, value in metadata.items()
        if isinstance(value, str | int | bool) and len(str(value)) <= _LONGEST_FIELD
    }


def _usage(counts: Any) -> Usage:
    counts = as_object(counts)
    parts = ("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write")
    own, *cache = (amount(counts.get(part)) or 0 for part in parts)
    # Inspect's input figure leaves the cache out. In older logs it did not, as their total shows.
    output = amount(counts.get("output_tokens")) or 0
    holds_the_cache = amount(counts.get("total_tokens")) == own + output
    renamed = {
        "input_tokens": own if holds_the_cache and own >= sum(cache) else own + sum(cache),
        "cache_write_tokens": counts.get("input_tokens_cache_write"),
        "cached_tokens": counts.get("input_tokens_cache_read"),
        "cost": counts.get("total_cost"),
    }
    return usage_from(counts | renamed)


def _as_openai(message: dict[str, Any]) -> dict[str, Any]:
    calls = [
        call | {"name": call.get("function")} for call in objects_in(message.get("tool_calls"))
    ]
    error_text = as_object(message.get("error")).get("message")
    return message | {"tool_calls": calls, "content": error_text or message.get("content")}
