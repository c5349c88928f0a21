"""A command that runs a whole suite and writes its results to a file: `--results`."""

from __future__ import annotations

import os
import time
from contextlib import closing
from pathlib import Path

import anyio
import msgspec

from passgrid.core.base.errors import PassgridError
from passgrid.core.input import placeholders
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings.campaign import as_flag
from passgrid.core.input.settings.schema import Settings
from passgrid.core.reading.importers.assembly import arrange
from passgrid.core.reading.importers.discovery import Importer
from passgrid.core.running.agents.command import CommandAgent, describe_exit
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.log import PASSED, Verdict, no_verdict
from passgrid.core.vocabulary.events import NO_USAGE, Case


class SuiteAgent(CommandAgent):
    """An execution "passes" when it leaves results. Its exit code only says that a case failed."""

    def __init__(self, command: list[str], settings: Settings) -> None:
        super().__init__(command, settings)
        self._settings, self._path = settings, settings.results or ""
        for key in (
            "tasks",
            "grader",
            "check",
            "checks",
            "rubric",
            "limit",
            "only",
            "capture",
            *("flaky_in", "reflect", "regrade"),
        ):
            if getattr(settings, key):
                raise PassgridError(
                    f"{as_flag(key)} cannot go with --results",
                    "The suite has its own tasks and verdicts.",
                )
        own_file = {"dir", "attempt", "seed"} & set(placeholders.names_in([self._path]))
        if (settings.jobs or 1) > 1 and not (
            own_file or (settings.in_scratch and not os.path.isabs(self._path))
        ):
            raise PassgridError(
                "executions that run at once would all write the same results file",
                "Put {dir} in its path, as in --results '{dir}/out.xml'.",
            )

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        log, settings = sandbox.log, self._settings
        folder = sandbox.folder() if settings.in_scratch else Path(settings.folder)
        path = folder / placeholders.fill(self._path, sandbox.lookup)
        # File times can lag the clock by a tick.
        before, began = _stamp(path), time.time() - 0.02
        verdict = await super().run(sandbox)
        log.answer = None
        ending = describe_exit(log.exit_code or 0, log.stderr.ending() or log.stdout.ending())
        if verdict and verdict.mode == "harness":
            return verdict
        if _stamp(path) is None or (path.is_file() and _stamp(path) == before):
            return no_verdict("harness", f"no results were written to {self._path}; {ending}")
        try:
            log.cases, notices = await anyio.to_thread.run_sync(
                self._read, path, began if before else 0.0, sandbox.owner.secrets
            )
        except PassgridError as error:
            return no_verdict(
                "harness", f"the results cannot be read: {error.cause}. {error.remedy}"
            )
        for text in notices:
            sandbox.notice(text)
        log.usage = sum((case.usage for case in log.cases), NO_USAGE)
        return PASSED

    def _read(
        self, path: Path, newer_than: float, secrets: Secrets
    ) -> tuple[list[Case], list[str]]:
        with closing(
            Importer(self._settings.import_options, newer_than, one_attempt=True)
        ) as importer:
            batches, problems = importer.read(path)
            grid = arrange(batches, keep_skipped=True)
            first: dict[str, Case] = {}
            for place in sorted(grid.cases, key=lambda place: place.attempt):
                name = (
                    place.task if len(grid.conditions) == 1 else f"{place.task} [{place.condition}]"
                )
                if name not in first:
                    first[name] = msgspec.structs.replace(
                        importer.whole(grid.cases[place]), task=name
                    )
        notices = problems + grid.notices
        if len(first) < len(grid.cases):
            notices.append("An execution ran a case more than once; only its first attempt counts.")
        masked = secrets.mask_data(msgspec.to_builtins(list(first.values())))
        return msgspec.convert(masked, list[Case]), notices


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
