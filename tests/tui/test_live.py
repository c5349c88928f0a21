"""The screen on a real engine, whose trials finish only when the test lets them."""

from contextlib import asynccontextmanager

import anyio
import pytest

from passgrid import NoVerdict
from passgrid.core.analysis.recording.feeds import Follow
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.recording.writer import Writer
from passgrid.core.input.datasets.reading import suite_from
from passgrid.core.input.settings.schema import AgentSettings, Condition, Settings
from passgrid.core.running.engine.controls import Peek, Stop
from passgrid.core.running.engine.plan import prepare
from passgrid.core.running.engine.session import Session
from passgrid.tui.app import CampaignApp

from support.recordings import campaign, record
from support.screens import driving

pytestmark = pytest.mark.anyio


class Agent:
    def __init__(self):
        self.allowed, self.said, self.outage = 0, [], False

    async def __call__(self, input, trial):
        printed = 0
        while not self.allowed:
            for line in self.said[printed:]:
                trial.step(text=line)
                printed += 1
            await anyio.sleep(0.01)
        self.allowed -= 1
        if self.outage:
            raise NoVerdict("outage")
        return True


@asynccontextmanager
async def live(is_guest=False, **options):
    agent = Agent()
    settings = Settings(
        agent=AgentSettings(python="agent"), attempts=3, jobs=2, retries=0, seed=0, **options
    )
    session = Session.create(prepare(settings, suite_from("abcd", settings), {"agent": agent}))
    with Recording(session.path) as recording, session.held_open():
        session.start()
        try:
            async with driving(
                CampaignApp(
                    Follow(recording, lambda slot: session.send(Peek(slot)).detail),
                    session,
                    is_guest=is_guest,
                )
            ) as screen:
                await screen.until("2/2 running")
                yield screen, agent, session
        finally:
            session.send(Stop(kill=True))
            session.wait()
            session.close()


async def test_running_trials_show_their_age_and_stream_their_output():
    async with live() as (screen, agent, _):
        await screen.press("a")
        agent.said.append("first thought")
        await screen.until("first thought")
        await screen.press("enter")
        agent.said.append("second thought")
        await screen.until(
            lambda: "first thought" in screen.text and "second thought" in screen.text
        )
        agent.allowed = 2
        await screen.until("✓ pass")


async def test_pause_and_concurrency():
    async with live() as (screen, agent, _):
        for key, jobs in (("plus", 3), ("equals_sign", 4)):
            await screen.press(key)
            await screen.until(f"{jobs}/{jobs} running")
        await screen.press("minus")
        await screen.until("4/3 running")
        await screen.press("p")
        await screen.until("WORK PAUSED")
        agent.allowed = 4
        await screen.until("4 trials · 0/3 running")
        await screen.press("space")
        await screen.until("3/3 running")


@pytest.mark.parametrize(("keys", "finished"), [("s n", 2), ("s down enter", 4), ("s k", 0)])
async def test_a_stop_leaves_the_screen_up_until_q(keys, finished):
    async with live() as (screen, agent, session):
        assert "Stop?" not in await screen.press("s", "escape")
        await screen.press(*keys.split())
        await screen.until(lambda: session.state.pace.stopping or session.state.stop)
        agent.allowed = 99
        await screen.until("STOPPED")
        assert (session.state.settled, session.state.stop.interrupted) == (finished, False)
        await screen.until(lambda: session.wait(0))
        await screen.pilot.press("q")
        assert screen.app.return_code == 0


@pytest.mark.parametrize(
    ("keys", "finished", "interrupted"),
    [("q f", 2, False), ("q k", 0, False), ("ctrl+c", 2, True), ("ctrl+c ctrl+c", 0, True)],
)
async def test_quitting_during_a_campaign(keys, finished, interrupted):
    async with live() as (screen, agent, session):
        await screen.pilot.press(*keys.split())
        if finished:
            await screen.until("Letting 2 running trials finish")
            agent.allowed = 99
        with anyio.fail_after(30):
            while screen.app.return_code is None:
                await anyio.sleep(0.02)
        assert (session.state.settled, session.state.stop.interrupted) == (finished, interrupted)


async def test_errors_can_be_retried_and_rounds_added_after_the_end():
    async with live() as (screen, agent, session):
        agent.outage, agent.allowed = True, 99
        await screen.until(lambda: "12 errors" in screen.text and "DONE" in screen.text)
        agent.outage = False
        await screen.press("e")
        await screen.until(lambda: "12 passed" in screen.text and "DONE" in screen.text)
        assert "2 rounds: 8 trials, to 5 rounds in all" in await screen.press("m")
        await screen.press("2")
        await screen.until(lambda: "20 passed" in screen.text and "DONE" in screen.text)
        assert session.state.stop.reason == "attempts"


async def test_the_stop_dialog_sets_the_choices_side_by_side():
    async with live() as (screen, agent, _):
        agent.allowed = 5
        await screen.until("5 trials")
        lines = (await screen.press("s")).split("\n")
        assert "interval  trials  time" in lines[screen.line_with("Let running trials finish") - 1]
        assert " 2 " in lines[screen.line_with("Let running trials finish")]
        assert " 3 " in lines[screen.line_with("Stop at the end of round 2")]
        assert " 7 " in lines[screen.line_with("Carry on")]


@pytest.mark.parametrize(("letter", "by_hand"), [("f", (1, 0)), ("r", (0, 1))])
async def test_one_key_ends_one_trial(letter, by_hand):
    async with live() as (screen, _, session):
        assert "Point at a running trial" in await screen.press("K")
        await screen.press("a", "K", letter)
        await screen.until(lambda: session.state.ended_by_hand == by_hand)
        await screen.until("2/2 running")
        assert session.state.settled == by_hand[0]


@pytest.mark.parametrize("is_guest", [False, True])
async def test_a_key_drops_a_condition_after_a_question(is_guest):
    conditions = {"old": Condition(), "new": Condition()}
    async with live(is_guest, conditions=conditions) as (screen, agent, session):
        assert "Drop old?" in await screen.press("d") and "up to 11 trials" in screen.text
        await screen.press("n")
        assert not session.state.dropped
        await screen.press("d", "y")
        await screen.until("dropped in round 1")
        assert "Pass rate new" in await screen.press("r")
        assert "last condition" in await screen.press("escape", "d", "y")
        assert "dropped already" in await screen.press("c", "d")
        assert "1 round: 4 trials" in await screen.press("m")
        await screen.press("escape")
        agent.allowed = 99
        await screen.until(lambda: "DONE" in screen.text and "round 3/3" in screen.text)
        assert list(session.state.dropped) == [0] and session.state.settled == 13


async def test_a_setting_is_changed_and_a_bad_value_is_explained():
    async with live() as (screen, _, session):
        assert "Precision" in await screen.press("S", "p", "x", "enter")
        assert session.state.rule.precision is None and "'x'" in screen.text
        await screen.press("backspace", "9", "%", "enter")
        assert session.state.rule.precision == 0.09


async def test_a_rate_limit_shows_on_screen():
    async with live() as (screen, _, session):

        def refused_and_shown():
            session._loop.call_soon_threadsafe(session.engine._rate_limited)
            return "THROTTLED" in screen.text and "Down to 1 at once" in screen.text

        await screen.until(refused_and_shown)
        await screen.until("LIVE")


async def test_watching_says_when_the_writer_has_died():
    path = record(campaign({"a": "P-"}, stop=None))
    writer = Writer.reopen(path)
    with Recording(path) as recording:
        async with driving(CampaignApp(Follow(recording))) as screen:
            assert "WATCHING" in screen.text and "pause" not in screen.text
            writer.close()
            await screen.until(
                lambda: "WRITER DIED" in screen.text and "passgrid resume" in screen.text
            )
