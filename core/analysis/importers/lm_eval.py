"""Say how to read the samples that lm-evaluation-harness logs, which are a table."""

from __future__ import annotations

from typing import Any

from passgrid.core.analysis.importers.base import Batch
from passgrid.core.analysis.importers.conditions import describe
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.chat.messages import as_object
from passgrid.core.input.files.json_stream import whole_if_readable
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.records.values import as_text

_FILE_NAME = lazy_regex(r"samples_(?P<suite>.+?)(_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+))?")


def recognises(row: dict[str, Any]) -> bool:
    return row.keys() >= {"doc_id", "resps"}


def prepare(batch: Batch, row: dict[str, Any]) -> ImportOptions:
    """Describe the run, and return the options that read its samples. `row` is the first one."""
    batch.tool = "lm-eval"
    name = _FILE_NAME.fullmatch(batch.path.stem)
    if name:
        batch.suite = name["suite"]
        _describe_model(batch, name["time"] or "", name["suite"])
    options = batch.import_options
    metrics = row.get("metrics")
    if not (options.outcome_column or options.scorer) and isinstance(metrics, list):
        names = [as_text(metric) for metric in metrics]
        options = options._replace(scorer=batch.deciding_score({name: name for name in names}))
    return options._replace(task_column=options.task_column or "doc_id")


def _describe_model(batch: Batch, time: str, suite: str) -> None:
    """Name the model from the summary beside the samples, which do not name it themselves."""
    folder = batch.path.absolute().parent
    files = folder.glob(f"*_{time}.json") if time else ()
    summary = next((whole_if_readable(file, batch.warn) for file in files), {})
    batch.agent = as_text(summary.get("model_name"))
    if not batch.agent and "__" in folder.name:
        batch.agent = folder.name.replace("__", "/")  # The harness names the folder after it.
    config = as_object(summary.get("config"))
    batch.condition = describe(
        batch.agent,
        shots=as_object(summary.get("n-shot")).get(suite),
        generation=_settings(config, "gen_kwargs"),
        model=_settings(config, "model_args"),
    )


def _settings(config: dict[str, Any], name: str) -> dict[str, Any] | None:
    """Read settings that are an object, or text such as `temperature=1,top_p=0.9`."""
    if not config:
        return None
    value = config.get(name)
    if not isinstance(value, str):
        return as_object(value)
    pairs = (pair.partition("=") for pair in value.split(",") if pair)
    return {key: setting for key, _, setting in pairs}
