"""Inspect's logs, as `.eval` archives and as JSON."""

from __future__ import annotations

import json
import sys
import zlib
from functools import partial
from typing import Any

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count
from passgrid.core.input.chat.messages import objects, table, text_of
from passgrid.core.input.files.json_stream import Broken, pieces
from passgrid.core.reading.importers.base import Batch, moment, with_conversation
from passgrid.core.vocabulary.events import NO_USAGE, Case, Outcome, Usage
from passgrid.core.vocabulary.steps import amount, usage_from
from passgrid.core.vocabulary.values import as_text

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

MOST_MEMBER_BYTES = 256 * 2**20
MOST_ARCHIVE_BYTES = 64 * 2**30
MOST_EXPANSION = 1_000
_LETTERS = {"C": 1, "I": 0, "P": 0.5, "N": 0}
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
    return "task" in table(top.get("eval"))


def read(batch: Batch) -> None:
    batch.tool, header = "Inspect", {}
    for name, value in pieces(batch.path):
        if name == "samples[]":
            batch.add(_case(batch, table(value)))
        elif name in ("eval", "status"):
            header[name] = value
            _describe(batch, header)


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
        allowed = min(
            MOST_ARCHIVE_BYTES, max(MOST_EXPANSION * batch.path.stat().st_size, MOST_MEMBER_BYTES)
        )
        if max(sizes, default=0) > MOST_MEMBER_BYTES or sum(sizes) > allowed:
            raise PassgridError(
                f"it expands to {sum(sizes) >> 20:,} MB, past the limits of "
                f"{MOST_MEMBER_BYTES >> 20} MB a sample and {MOST_EXPANSION:,} times its size",
                "If it is a real log, convert it with `inspect log convert --to json`.",
            )

        def load(name: str) -> dict[str, Any]:
            with archive.open(members[name]) as member:
                return table(json.loads(member.read(MOST_MEMBER_BYTES)))

        first = next(
            (name for name in ("header.json", "_journal/start.json") if name in members), None
        )
        if first is None:
            raise PassgridError(
                "it is a zip archive or a workbook, not an Inspect log",
                "Unpack it, or save the sheet as CSV.",
            )
        try:
            _describe(batch, load(first))
        except _UNREADABLE:
            raise Broken(f"its {first} is damaged", "Copy it again.") from None
        lost = 0
        for name in (
            name for name in members if name.startswith("samples/") and name.endswith(".json")
        ):
            try:
                key = (batch.path, name, members[name].CRC)
                batch.cases.append(
                    batch.keep(partial(lambda name: _case(batch, load(name)), name), key)
                )
            except _UNREADABLE:
                lost += 1
        if lost:
            batch.warnings.append(
                f"{batch.path.name} has {count(lost, 'damaged sample')}, left out."
            )


def _describe(batch: Batch, header: dict[str, Any]) -> None:
    spec = table(header.get("eval"))
    batch.name, batch.agent = as_text(spec.get("task")), as_text(spec.get("model"))
    batch.identity = as_text(spec.get("task_id"))
    batch.finished = header.get("status", "started") != "started"
    ids = table(spec.get("dataset")).get("sample_ids")
    batch.planned_tasks = [as_text(each) for each in ids] if isinstance(ids, list) else []
    batch.planned_rounds = int(amount(table(spec.get("config")).get("epochs"), 10_000) or 1)


def _case(batch: Batch, sample: dict[str, Any]) -> Case:
    def resolved(value: Any) -> Any:
        """Long texts are stored once, and referred to."""
        if isinstance(value, str) and value.startswith("attachment://"):
            return table(sample.get("attachments")).get(value.removeprefix("attachment://"), value)
        if isinstance(value, dict):
            return {key: resolved(item) for key, item in value.items()}
        return [resolved(item) for item in value] if isinstance(value, list) else value

    given, scores = resolved(sample.get("input")), table(sample.get("scores"))
    metadata = table(sample.get("metadata")).items()
    case = Case(
        as_text(sample.get("id")),
        Outcome.ERROR,
        attempt=amount(sample.get("epoch")),
        started=moment(sample.get("started_at")),
        duration=amount(sample.get("total_time")),
        usage=sum(map(_usage, table(sample.get("model_usage")).values()), NO_USAGE),
        input="\n".join(text_of(m.get("content")) for m in objects(given)) or as_text(given),
        expected=as_text(sample.get("target")) or None,
        fields={
            key: value
            for key, value in metadata
            if isinstance(value, str | int | bool) and len(str(value)) < 200
        },
        answer=as_text(resolved(table(sample.get("output")).get("completion"))) or None,
    )
    case = with_conversation(case, map(_as_openai, objects(resolved(sample.get("messages")))))
    value = batch.choose({name: table(score).get("value") for name, score in scores.items()})
    if value is None:
        why = as_text(table(sample.get("error")).get("message")) or "it has no score"
        return replace(case, mode="harness", reason=why)
    case = batch.scored(case, _LETTERS.get(value, value) if isinstance(value, str) else value)
    chosen = scores.get((batch.import_options.scorer or "").partition(".")[0]) or next(
        iter(scores.values())
    )
    return replace(case, reason=as_text(resolved(table(chosen).get("explanation"))))


def _usage(counts: Any) -> Usage:
    counts = table(counts)
    # Inspect's input figure leaves the cache out.
    parts = ("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write")
    total = sum(amount(counts.get(part)) or 0 for part in parts)
    named = {"cached_tokens": counts.get(parts[1]), "cost": counts.get("total_cost")}
    return usage_from({**counts, **named, "input_tokens": total})


def _as_openai(message: dict[str, Any]) -> dict[str, Any]:
    calls = [call | {"name": call.get("function")} for call in objects(message.get("tool_calls"))]
    problem = table(message.get("error")).get("message")
    return message | {"tool_calls": calls, "content": problem or message.get("content")}
