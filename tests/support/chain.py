"""A simulated model whose conversations are doomed by one reply, and an agent that talks to it."""

import json
import random

from support.servers import chat

# It knows nothing of passgrid, and its results hold a time, a process id and a temporary path.
AGENT = """
import datetime, http.client, json, os, sys, urllib.parse
url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
messages = [{"role": "user", "content": sys.argv[1]}]
while True:
    connection = http.client.HTTPConnection(url.netloc)
    body = json.dumps({"model": "m", "messages": messages, "seed": int(sys.argv[2])})
    connection.request("POST", url.path + "/chat/completions", body)
    message = json.load(connection.getresponse())["choices"][0]["message"]
    if not message.get("tool_calls"):
        break
    world = open("world").read() if os.path.exists("world") else ""
    result = f"{world} {datetime.datetime.now()} pid {os.getpid()} {os.environ['PASSGRID_DIR']}"
    messages += [message, {"role": "tool", "tool_call_id": "call_work", "content": result}]
print(message["content"])
"""


def task_input(calls, fatal, before=0.7, after=0.02):
    """Without reply number `fatal` going wrong, and with it, a trial has these pass rates."""
    return json.dumps([calls, fatal, before, after]).replace(",", ";")


def model(handler):
    messages = handler.body["messages"]
    calls, fatal, before, after = json.loads(messages[0]["content"].replace(";", ","))
    number = len(messages) // 2 + 1
    chance = random.Random(f"{handler.body['seed']} {number}")
    goes_wrong = number == fatal and chance.random() > (before - after) / (1 - after)
    if number < calls:
        return chat(None, ("work", {"way": "wrong" if goes_wrong else "right", "part": number}))
    is_doomed = goes_wrong or "wrong" in json.dumps(messages)
    return chat("no" if is_doomed and chance.random() > after else "ok")
