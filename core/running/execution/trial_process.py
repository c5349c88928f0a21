"""A process that runs the trials that it is sent, one after another.

Unlike a thread, it can be killed. It leaves when its input closes, which covers both a stop and
the death of its parent. Its own guardian then ends whatever a trial started.
"""

from __future__ import annotations

import asyncio
import os
import sys
import threading
import time
from typing import BinaryIO

import anyio
import msgspec

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.secrets import Secrets
from passgrid.core.reading.recording.writer import encode
from passgrid.core.running.execution.assignments import Assignment, AssignmentDone, without_secrets
from passgrid.core.running.execution.harness import Harness
from passgrid.core.running.execution.local import LocalExecutor
from passgrid.core.running.execution.trial import GRADER_OUT_OF_TIME, THREAD_ABANDONED
from passgrid.core.running.trial.messages import (
    Concluded,
    GradingRetried,
    Noticed,
    Probed,
    TrialResult,
    TrialUpdate,
)
from passgrid.core.running.trial.verdict import no_verdict

IDLE_SECONDS = 30.0
_SECONDS_TO_CLEAR_UP = 8.0


class _Replies:
    def __init__(self, pipe: BinaryIO, secrets: Secrets) -> None:
        self._pipe = pipe
        self._secrets = secrets
        self.timed_out = False  # Then a thread may still be running the user's code.

    def emit(self, update: TrialUpdate) -> None:
        if update == Noticed(THREAD_ABANDONED):
            return  # Here the thread does end, with this process.
        if isinstance(update, Concluded | GradingRetried | Probed):
            verdict = update.result.verdict
            if verdict.mode == "timeout" or verdict == GRADER_OUT_OF_TIME:
                self.timed_out = True
        self._pipe.write(encode(without_secrets(update, self._secrets)))


async def _serve(lines: asyncio.Queue[bytes], pipe: BinaryIO) -> None:
    assignment = msgspec.json.decode(await lines.get(), type=Assignment)
    try:
        os.chdir(assignment.settings.folder)
        harness = Harness.build(assignment.settings, assignment.field_keys, {})
    except (PassgridError, OSError) as error:
        verdict = no_verdict("set-up", str(error), halt=f"A worker cannot run the agent: {error}")
        pipe.write(encode(Concluded(TrialResult(verdict))))
        pipe.write(encode(AssignmentDone(process_is_leaving=True)))
        return
    executor = LocalExecutor(harness)
    replies = _Replies(pipe, harness.secrets)
    async with executor.running():
        while True:
            await executor.execute(assignment.request, replies.emit)
            pipe.write(encode(AssignmentDone(process_is_leaving=replies.timed_out)))
            if replies.timed_out:
                return
            with anyio.move_on_after(IDLE_SECONDS) as idle:
                assignment = msgspec.json.decode(await lines.get(), type=Assignment)
            if idle.cancelled_caught:
                return


async def _main(assignments: BinaryIO, replies: BinaryIO) -> None:
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[bytes] = asyncio.Queue()
    until_input_closes = anyio.CancelScope()

    def listen() -> None:
        for line in assignments:
            loop.call_soon_threadsafe(lines.put_nowait, line)
        loop.call_soon_threadsafe(until_input_closes.cancel)
        time.sleep(_SECONDS_TO_CLEAR_UP)  # An agent may be blocking the loop.
        os._exit(1)

    with until_input_closes:
        threading.Thread(target=listen, daemon=True).start()
        await _serve(lines, replies)
    sys.stdout.flush()
    os._exit(0)  # Without waiting for a thread that passed its deadline.


if __name__ == "__main__":
    # The agent must neither read the assignments nor write among the replies.
    with open(os.dup(0), "rb") as pipe_in, open(os.dup(1), "wb", buffering=0) as pipe_out:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        anyio.run(_main, pipe_in, pipe_out)
