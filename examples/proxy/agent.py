"""A plain OpenAI SDK script. It knows nothing of passgrid."""

import os
import sys

from openai import OpenAI

client = OpenAI(api_key=os.environ.get("OPENAI_API_KEY", "none"))
messages = [{"role": "user", "content": sys.stdin.read()}]
for follow_up in ("Now give only the number.", None):
    stream = client.chat.completions.create(
        model=os.environ.get("MODEL", "my-model"),
        messages=messages,
        max_tokens=24,
        stream=True,
        stream_options={"include_usage": True},
    )
    said = "".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices)
    messages += [{"role": "assistant", "content": said}, {"role": "user", "content": follow_up}]
print(said)
