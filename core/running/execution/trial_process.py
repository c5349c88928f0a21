"""The process that runs a worker's trials, one after another.

It leaves when its input closes, which covers both a stop and the death of its worker. Its own
guardian then ends whatever the trial started.
"""

from __future__ import annotations

import asyncio
import os
import sys
import threading
import time
from functools import partial
from typing import BinaryIO

import anyio
import msgspec

from passgrid.core.base.errors import PassgridError
from passgrid.core.reading.recording.writer import encode
from passgrid.core.running.agents import build_agent
from passgrid.core.running.execution.local import ABANDONED, LocalExecutor, share_environment
from passgrid.core.running.execution.messages import TrialRequest, TrialUpdate
from passgrid.core.running.graders import build_grader
from passgrid.core.running.trial.detail import detail_of
from passgrid.core.running.trial.log import Reporter, TrialLog, Verdict, no_verdict
from passgrid.core.vocabulary.events import NO_USAGE

IDLE_SECONDS = 30.0
_SECONDS_TO_CLEAR_UP = 8.0


def _executor_for(order: TrialRequest) -> LocalExecutor:
    settings = order.settings
    os.chdir(settings.folder)
    share_environment(settings)
    agents = {name: build_agent(agent, settings, {}) for name, agent in settings.agents().items()}
    # One task with checks of its own makes a grader that also serves the tasks without.
    sample = msgspec.structs.replace(order.task, fields={"checks": "checks" in order.field_keys})
    executor = LocalExecutor(settings, [], agents, build_grader(settings, [sample], {}))
    executor.owner.field_keys = order.field_keys
    executor.owner.adopt_own_children()
    return executor


async def _run(order: TrialRequest, executor: LocalExecutor, replies: BinaryIO) -> bool:
    """Whether this process is fit for another trial."""
    log = TrialLog(
        order.task, order.attempt, order.condition, order.seed, order.retry, order.answer
    )
    spent = False

    def tell(kind: str, verdict: Verdict, about: TrialLog = log) -> None:
        nonlocal spent
        spent = spent or verdict.mode == "timeout" or "out of time" in verdict.reason
        secrets = executor.owner.secrets
        masked = msgspec.convert(secrets.mask_data(msgspec.to_builtins(verdict)), Verdict)
        facts = about.duration, about.usage, about.grading, about.retry
        replies.write(encode(TrialUpdate(kind, masked, "", detail_of(about, secrets), *facts)))
        about.usage = about.grading = NO_USAGE

    def notice(text: str) -> None:
        if text != ABANDONED:
            replies.write(encode(TrialUpdate("notice", text=executor.owner.secrets.mask(text))))

    executor.check([order.task])
    report = Reporter(partial(tell, "verdict"), partial(tell, "regrading"), notice, probed=tell)
    await executor.execute(log, report)
    replies.write(encode(TrialUpdate("end", spent=spent)))
    return not spent


async def _serve(orders: BinaryIO, replies: BinaryIO) -> None:
    loop, waiting = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def listen() -> None:
        for line in orders:
            loop.call_soon_threadsafe(waiting.put_nowait, line)
        loop.call_soon_threadsafe(scope.cancel)
        time.sleep(_SECONDS_TO_CLEAR_UP)  # An agent may be blocking the loop.
        os._exit(1)

    with anyio.CancelScope() as scope:
        threading.Thread(target=listen, daemon=True).start()
        order = msgspec.json.decode(await waiting.get(), type=TrialRequest)
        try:
            executor = _executor_for(order)
        except (PassgridError, OSError) as error:
            verdict = no_verdict(
                "set-up", str(error), halt=f"A worker cannot run the agent: {error}"
            )
            replies.write(
                encode(TrialUpdate("verdict", verdict)) + encode(TrialUpdate("end", spent=True))
            )
            return
        async with executor.running():
            while await _run(order, executor, replies):
                with anyio.move_on_after(IDLE_SECONDS) as idle:
                    order = msgspec.json.decode(await waiting.get(), type=TrialRequest)
                if idle.cancelled_caught:
                    return


if __name__ == "__main__":
    # The agent must neither read the orders nor write among the replies.
    with open(os.dup(0), "rb") as given, open(os.dup(1), "wb", buffering=0) as answered:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

        async def main() -> None:
            await _serve(given, answered)
            sys.stdout.flush()
            os._exit(0)  # Without waiting for a thread that passed its deadline.

        anyio.run(main)
