"""Have a model play the user. Whatever goes wrong with it is an error, and not a fail."""

from __future__ import annotations

from msgspec.structs import replace

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.chat.messages import Reply, after_thinking
from passgrid.core.input.prices import priced
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running import verdicts
from passgrid.core.running.context.log import Conversation
from passgrid.core.running.context.messages import Cause, Verdict, no_verdict
from passgrid.core.running.providers.client import client_beside
from passgrid.core.running.providers.errors import ProviderError
from passgrid.core.running.providers.replies import shortfall_of
from passgrid.core.running.sandbox.sandbox import Sandbox

_INSTRUCTIONS = """\
You play a person who is talking to an assistant. This is who you are and what you want:

{role}

Write only that person's next message, briefly and in their own words. Never act as the assistant, \
and invent no facts. Once you have what you came for, or it is clear that you will not get it, \
reply with ###STOP### and nothing else."""
_GREETING = "Hello. How can I help you?"
_STOP = lazy_regex(r"#+ ?STOP ?#+|\A\W*(?:DONE|STOP)\W*\Z")


class PlayedUser:
    def __init__(self, settings: Settings) -> None:
        agent = settings.agent
        user = settings.user
        if not (user.base_url or agent.model):  # Under the proxy, --base-url is still a provider.
            user = replace(user, base_url=agent.base_url)
        self._client = client_beside(agent, user, "--user-base-url")

    async def next_message(
        self, role: str, conversation: Conversation, sandbox: Sandbox
    ) -> str | Verdict | None:
        """Return the user's next message, an error, or None once the user is done."""
        agents_error = sandbox.providers.error
        try:
            with sandbox.clock.paused():
                reply = await self._ask(role, sandbox)
            if shortfall := shortfall_of(reply):
                raise shortfall
        except ProviderError as error:
            halt = verdicts.of_provider_error(error).halt
            return no_verdict(Cause.USER, f"the user's model failed: {error}", halt=halt)
        finally:
            sandbox.providers.error = agents_error
        text = after_thinking(reply.message.text).strip()
        if not text:
            return no_verdict(Cause.USER, "the user's model said nothing")
        if not _STOP.search(text):
            return text
        last_words = _STOP.sub("", text).strip()
        if any(map(str.isalnum, last_words)):  # They may be the yes that the agent asked for.
            conversation.user_has_left = True
            return last_words
        sandbox.log.report({"role": "user", "text": "(The user ends the conversation.)"})
        return None

    async def _ask(self, role: str, sandbox: Sandbox) -> Reply:
        log = sandbox.log
        # To this model, it is the agent who is the user.
        chat = [{"role": "user", "content": _GREETING}]
        for message in log.messages:
            other_role = "assistant" if message["role"] == "user" else "user"
            chat.append({"role": other_role, "content": message["content"] or "(no reply)"})

        def record(reply: Reply) -> None:
            if not (log.cassette and log.cassette.last_was_played):
                prices = sandbox.shared.settings.prices
                model = self._client.settings.model
                log.user_usage += priced(reply.usage, prices, reply.model, model)

        system, messages = self._client.dialect.opening(_INSTRUCTIONS.format(role=role), chat)
        seed = (log.seed + len(chat)) % 2**31
        return await self._client.ask(
            sandbox.providers, system, messages, seed, record=record, cassette=log.cassette
        )
