"""Asks an OpenAI-compatible server the question on standard input, and prints its answer."""

import json
import os
import sys
import time
import urllib.request

base_url = os.environ.get("OPENAI_BASE_URL", "http://127.0.0.1:8080/v1")
model = os.environ.get("MODEL", "SmolLM2-135M-Instruct")
body = {
    "model": model,
    "messages": [{"role": "user", "content": f"{sys.stdin.read()} Answer in one sentence."}],
    "temperature": 0.7,
    "max_tokens": 24,
    "seed": int(os.environ["PASSGRID_SEED"]),
}
request = urllib.request.Request(
    f"{base_url}/chat/completions",
    json.dumps(body).encode(),
    {
        "Content-Type": "application/json",
        "Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY', 'none')}",
    },
)

began = time.monotonic()
try:
    with urllib.request.urlopen(request) as response:
        reply = json.load(response)
except OSError as error:
    print(f"no answer from the server: {error}", file=sys.stderr)
    sys.exit(125)  # No verdict: an outage is not the agent's failure.

answer = reply["choices"][0]["message"]["content"]
step = {
    "model": model,
    "text": answer,
    "usage": reply["usage"],
    "duration": time.monotonic() - began,
}
with open(os.environ["PASSGRID_STEPS"], "a") as steps:
    print(json.dumps(step), file=steps)
print(answer)
