"""Run a command that runs a whole suite and writes its results to the `--results` file."""

from __future__ import annotations

import os
import time
from contextlib import closing
from pathlib import Path

import anyio
import msgspec

from passgrid.core.analysis.importers.assembly import arrange
from passgrid.core.analysis.importers.discovery import Importer
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.units import duration
from passgrid.core.input import placeholders
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings.campaign import check_fits_results
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.records.events import NO_USAGE, Case
from passgrid.core.running.agents.base import Provided
from passgrid.core.running.agents.command import CommandAgent
from passgrid.core.running.context.messages import PASSED, Cause, Verdict, no_verdict
from passgrid.core.running.context.output import describe_exit
from passgrid.core.running.sandbox.sandbox import Sandbox

_FILE_TIME_LAG_SECONDS = 0.02  # A file's time can be behind the clock by a tick.


class SuiteAgent(CommandAgent):
    """An execution "passes" when it leaves results. Its exit code only says that a case failed."""

    def __init__(self, agent: AgentSettings, settings: Settings, provided: Provided) -> None:
        if not agent.command:
            raise PassgridError("--results needs a command that writes them", "Put it after --.")
        super().__init__(agent, settings, provided)
        self._settings = settings
        self._path = settings.results or ""
        check_fits_results(settings)
        for path in (self._answer_path, self._cost_path):
            if path:
                raise PassgridError(
                    f"{path.option} cannot go with --results",
                    "A suite's answers and costs come from its results file.",
                )
        if (settings.jobs or 1) > 1 and not self._has_a_file_for_each_execution():
            raise PassgridError(
                "executions that run at once would all write the same results file",
                "Put {dir} in its path, as in --results '{dir}/out.xml'.",
            )

    def timed_out(self, seconds: float, silent_server: str) -> Verdict:
        # No one case is to blame.
        return no_verdict(Cause.HARNESS, f"the suite had not ended after {duration(seconds)}")

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        log = sandbox.log
        path = Path(sandbox.working_folder(), placeholders.fill(self._path, sandbox.lookup))
        stamp_before = _stamp(path)
        newer_than = time.time() - _FILE_TIME_LAG_SECONDS if stamp_before else 0.0

        verdict = await super().run(sandbox)
        log.answer = None
        if verdict and verdict.mode == Cause.HARNESS:
            return verdict
        stamp = _stamp(path)
        if stamp is None or (path.is_file() and stamp == stamp_before):
            ending = describe_exit(log.exit_code or 0, log.stderr.ending() or log.stdout.ending())
            return no_verdict(Cause.HARNESS, f"no results were written to {self._path}; {ending}")

        try:
            log.cases, notices = await anyio.to_thread.run_sync(
                self._read, path, newer_than, sandbox.shared.secrets
            )
        except PassgridError as error:
            reason = f"the results cannot be read: {error.cause}. {error.remedy}"
            return no_verdict(Cause.HARNESS, reason)
        for text in notices:
            sandbox.notice(text)
        log.usage = sum((case.usage for case in log.cases), NO_USAGE)
        return PASSED

    def _has_a_file_for_each_execution(self) -> bool:
        if self._settings.works_in_scratch and not os.path.isabs(self._path):
            return True
        return not {"dir", "attempt", "seed"}.isdisjoint(placeholders.names_in([self._path]))

    def _read(
        self, path: Path, newer_than: float, secrets: Secrets
    ) -> tuple[list[Case], list[str]]:
        """Return the first attempt of each case, and notices about the file."""
        importer = Importer(self._settings.import_options, newer_than, one_attempt=True)
        with closing(importer):
            batches, problems = importer.read(path)
            grid = arrange(batches, keep_skipped=True)
            cases: dict[str, Case] = {}
            for place in sorted(grid.cases, key=lambda place: place.attempt):
                name = place.task
                if len(grid.conditions) > 1:
                    name += f" [{place.condition}]"
                if name not in cases:
                    whole_case = importer.whole(grid.cases[place])
                    cases[name] = msgspec.structs.replace(whole_case, task=name)
        notices = problems + grid.notices
        if len(cases) < len(grid.cases):
            notices.append("An execution ran a case more than once; only its first attempt counts.")
        masked = secrets.mask_data(msgspec.to_builtins(list(cases.values())))
        return msgspec.convert(masked, list[Case]), notices


AGENT = SuiteAgent


def _stamp(path: Path) -> tuple[int, int] | None:
    """Return a value that changes when the file does, or None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
