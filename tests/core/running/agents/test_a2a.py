"""Against the A2A SDK's own server."""

import asyncio
import threading
from collections import Counter

import pytest
import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, AgentInterface
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

import passgrid

from support import clock, events_in, outcomes, wait_until
from support.recordings import steps_in
from support.servers import free_port


class Agent(AgentExecutor):
    def __init__(self):
        self.contexts = []
        self.cancelled = []
        self.hanging = []
        self.polls_while_thinking = Counter()  # By task id.

    def client_has_seen_two_hang(self):
        """A second poll shows that the client has taken in the answer to the first."""
        polls = [self.polls_while_thinking[task_id] for task_id in self.hanging]
        return len(polls) == 2 and min(polls) >= 2

    async def execute(self, context, event_queue):
        self.contexts.append(context.context_id)
        if (wish := context.get_user_input()) == "message":
            return await event_queue.enqueue_event(new_text_message("ok"))
        task = context.current_task
        if task is None:
            await event_queue.enqueue_event(task := new_task_from_user_message(context.message))
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.start_work(updater.new_agent_message([new_text_part("thinking")]))
        if wish == "hang":
            self.hanging.append(task.id)
            await asyncio.Event().wait()
        await asyncio.sleep(0.1)
        if wish == "artifact":
            await updater.add_artifact([new_text_part("ok")])
        ending = {"fail": updater.failed, "ask": updater.requires_input}.get(wish, updater.complete)
        await ending(
            updater.new_agent_message([new_text_part("ok" if wish == "status" else "bye")])
        )

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


class CountingHandler(DefaultRequestHandler):
    async def on_get_task(self, params, context):
        task = await super().on_get_task(params, context)
        if "thinking" in str(task):
            self.agent_executor.polls_while_thinking[task.id] += 1
        return task


@pytest.fixture(params=["1.0", "rest", "0.3"])
def server(request):
    agent, url = Agent(), f"http://127.0.0.1:{(port := free_port())}"
    binding, path = ("HTTP+JSON", "") if request.param == "rest" else ("JSONRPC", "/rpc")
    card = AgentCard(
        name="a",
        supported_interfaces=[
            AgentInterface(url=url + path, protocol_binding=binding, protocol_version="1.0")
        ],
    )
    handler = CountingHandler(agent, InMemoryTaskStore(), card)
    old_card = Route(
        "/.well-known/agent.json",
        lambda _: JSONResponse({"url": url + path, "protocolVersion": "0.3.0"}),
    )
    routes = [old_card] if request.param == "0.3" else create_agent_card_routes(card)
    routes += create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=request.param == "0.3")
    routes += create_rest_routes(handler) if request.param == "rest" else []
    running = uvicorn.Server(uvicorn.Config(Starlette(routes=routes), port=port, log_config=None))
    thread = threading.Thread(target=running.run, daemon=True)
    thread.start()
    wait_until(lambda: running.started)
    yield url, agent
    running.should_exit = True
    thread.join(30)


def test_each_ending_a_new_context_for_each_trial_and_a_cancel_at_the_deadline(server):
    url, agent = server
    wanted = {
        "message": "PP",
        "artifact": "PP",
        "status": "PP",
        "fail": "FF",
        "ask": "FF",
        "hang": "FF",
    }
    tasks = [{"id": wish, "input": wish, "expected": "ok"} for wish in wanted]

    def only_the_hanging_are_left():
        return len(events_in("r.jsonl", "result")) == 10 and agent.client_has_seen_two_hang()

    with clock.skipping(90, when=only_the_hanging_are_left):
        run = passgrid.run({"a2a": url}, tasks, 2, timeout=90, jobs=12, record="r.jsonl")
    report = run.to_dict()
    assert outcomes(report) == wanted
    assert len(set(agent.contexts)) == 12
    assert len(agent.cancelled) >= 2
    assert steps_in(report)[-1] == ("message", "agent", None, "thinking")


def test_a_conversation_keeps_its_context_and_answers_a_waiting_task(server):
    url, agent = server
    task = {"id": "t", "turns": ["artifact", "ask", "status"], "expected": "ok"}
    report = passgrid.run({"a2a": url}, [task], 1).to_dict()
    assert outcomes(report) == {"t": "P"}
    assert len(agent.contexts) == 3 and len(set(agent.contexts)) == 1 and not agent.cancelled
    said = [step[3] for step in steps_in(report) if step[1] == "user"]
    assert said == task["turns"]


def test_a_card_cannot_send_the_tasks_to_another_host(serve):
    card = {"url": "http://localhost:1/rpc", "protocolVersion": "0.3.0"}
    server = serve(card, {"result": {"kind": "message", "parts": [{"kind": "text", "text": "ok"}]}})
    report = passgrid.run({"a2a": server.url}, [("q", "ok")], 1).to_dict()
    assert (outcomes(report), server.requests[1].path) == ({"1": "P"}, "/rpc")
    assert "points at localhost" in report["warnings"][0]


@pytest.mark.parametrize(
    "replies", [[(404, {})], [{"url": "/rpc"}, {"error": {"code": -32009, "message": "version"}}]]
)
def test_no_card_or_the_wrong_protocol_halts(serve, replies):
    assert (
        passgrid.run({"a2a": serve(*replies).url}, [("q", "ok")], jobs=1).to_dict()["stop_reason"]
        == "errors"
    )


REST_CARD = {
    "supportedInterfaces": [
        {"url": "/a2a", "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0"}
    ]
}


def test_a_task_that_the_agent_has_lost_is_one_error_and_halts_nothing(serve):
    working = {"task": {"id": "t", "status": {"state": "TASK_STATE_WORKING"}}}
    answer = {"message": {"parts": [{"text": "ok"}]}}
    server = serve(REST_CARD, working, (404, {}), (404, {}), answer)
    report = passgrid.run({"a2a": server.url}, [("q", "ok")], 2, jobs=1, retries=0).to_dict()
    assert (outcomes(report), report["stop_reason"]) == ({"1": "EP"}, "attempts")
    assert "contextId" not in server.requests[1].body["message"]


def test_thoughts_and_tool_calls_are_not_the_answer(serve):
    call = {"data": {"name": "look", "args": {"a": 1}}, "metadata": {"adk_type": "function_call"}}
    thought = {"text": "Perhaps not.", "metadata": {"adk_thought": True}}
    task = {
        "id": "t",
        "status": {"state": "TASK_STATE_COMPLETED"},
        "history": [{"role": "ROLE_AGENT", "parts": [call]}],
        "artifacts": [{"parts": [thought]}, {"parts": [call, {"text": "ok"}]}],
    }
    report = passgrid.run({"a2a": serve(REST_CARD, {"task": task}).url}, [("q", "ok")], 1).to_dict()
    assert outcomes(report) == {"1": "P"}
    assert steps_in(report) == [("tool", "look", {"a": 1}, "")]
