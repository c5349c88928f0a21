"""Hold a conversation, in which the agent runs once for each of the user's messages."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Collection
from typing import TYPE_CHECKING

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import one_line
from passgrid.core.input.chat.messages import as_object, text_of
from passgrid.core.input.settings.schema import Settings
from passgrid.core.input.tasks import field_of
from passgrid.core.records.events import NO_USAGE, Outcome, Task
from passgrid.core.records.values import as_text, structure_in
from passgrid.core.running.agents.base import Agent
from passgrid.core.running.context.log import Conversation
from passgrid.core.running.context.messages import Cause, Verdict, no_verdict
from passgrid.core.running.context.output import OutputBuffer
from passgrid.core.running.sandbox.sandbox import Sandbox

if TYPE_CHECKING:
    from passgrid.core.running.execution.played_user import PlayedUser


class User:
    """The user in a conversation follows the task's script, and is then played by a model."""

    def __init__(self, settings: Settings, agents: Collection[Agent]) -> None:
        # An agent that is handed {turns} holds the conversation by itself.
        is_left_to_the_agent = any("turns" in agent.fields for agent in agents)
        self._reads_turns = not is_left_to_the_agent
        self._max_turns = settings.max_turns
        self._model: PlayedUser | None = None
        if settings.user.model and agents:
            # httpx is loaded only for the campaigns that need it.
            from passgrid.core.running.execution.played_user import PlayedUser

            self._model = PlayedUser(settings)

    def script_of(self, task: Task) -> list[str]:
        """Return the task's `turns`. Raise `PassgridError` if they are not messages."""
        turns = field_of(task, "turns") if self._reads_turns else None
        if isinstance(turns, str):
            turns = structure_in(turns.strip())
        if isinstance(turns, list):
            script = [_message_in(turn) for turn in turns]
        elif isinstance(turns, str) and turns.startswith("["):
            script = [""]  # The list cannot be read, and is refused below.
        elif isinstance(turns, str) and turns and not (task.input or turns.isdecimal()):
            script = [turns]
        else:
            return []  # A column of that name may also hold a count, or a label.
        if not all(text.strip() for text in script):
            raise PassgridError(
                f"the turns of the task '{one_line(task.id)}' are no list of the user's messages",
                'Write them like ["I want a refund.", "It is order 12."].',
            )
        return script

    def role_in(self, task: Task) -> str:
        """Return the role that the model plays, or "" if it has no part in this task."""
        return as_text(field_of(task, "user")).strip() if self._model else ""

    def with_opening(self, task: Task) -> Task:
        """Return the task with its first turn as its input, unless it has an input of its own."""
        if not task.input and (script := self.script_of(task)):
            return replace(task, input=script[0])
        return task

    async def converse(
        self, agent: Agent, task: Task, sandbox: Sandbox, is_reflection: bool
    ) -> Verdict | None:
        """Run the agent for each turn. `task` is as it was written, and `log.task` is reworded."""
        log = sandbox.log
        script = self.script_of(task)
        role = self.role_in(task)
        if not (script or role):
            return await agent.run(sandbox)
        # A reflection's input is the first turn with some feedback around it.
        opens_with_feedback = is_reflection and bool(script) and script[0] in task.input
        if script and (task.input in ("", script[0]) or opens_with_feedback):
            script = script[1:]
        if self.with_opening(task).input:
            script = [log.task.input, *script]

        conversation = log.conversation = Conversation()
        verdict = None
        while True:
            message = await self._next_message(script, role, conversation, sandbox)
            if isinstance(message, Verdict):
                return message
            if message is None and not conversation.messages:
                return no_verdict(Cause.USER, "the user's model left before it had said anything")
            if message is None:
                return verdict
            verdict = await _take_turn(agent, message, conversation, sandbox)
            if verdict and verdict.outcome is not Outcome.PASS:
                return verdict

    async def _next_message(
        self, script: list[str], role: str, conversation: Conversation, sandbox: Sandbox
    ) -> str | Verdict | None:
        if conversation.turns < len(script):
            return script[conversation.turns]
        if not (self._model and role) or conversation.user_has_left:
            return None
        if conversation.turns >= self._max_turns:
            sandbox.notice("Some conversations reached --max-turns, and were graded as they stood.")
            return None
        return await self._model.next_message(role, conversation, sandbox)


def _message_in(turn: object) -> str:
    """Return the text of a turn, or "" if it is not a message of the user's."""
    if isinstance(turn, str | int | float):
        return as_text(turn)
    message = as_object(turn)
    return text_of(message.get("content")) if message.get("role", "user") == "user" else ""


async def _take_turn(
    agent: Agent, message: str, conversation: Conversation, sandbox: Sandbox
) -> Verdict | None:
    """Run the agent as if for a trial of its own, so that what it reports covers only this turn."""
    log = sandbox.log
    conversation.add("user", message)
    log.report({"role": "user", "text": message})
    steps_before = len(log.steps)
    task, usage_before = log.task, log.usage
    if agent.takes_whole_conversation:
        message = json.dumps(conversation.messages, ensure_ascii=False)
    log.task = replace(task, input=message)
    log.usage, log.answer, log.stdout = NO_USAGE, None, OutputBuffer()
    try:
        verdict = await agent.run(sandbox)
    finally:
        log.task = task
        log.usage += usage_before
    with contextlib.suppress(OSError):
        os.unlink(sandbox.steps_file)  # It has been read.

    reply = (log.answer or "").strip()
    conversation.add("assistant", reply)
    if reply and not any(step.text.strip() == reply for step in log.steps[steps_before:]):
        log.report({"role": "assistant", "text": reply})
    return verdict
