"""A simulated agent that books a table over several turns. It sometimes misses a correction."""

import json
import random
import re

from passgrid import Result, Trial


def reply(input: str, messages: list[dict[str, str]], trial: Trial) -> str:
    """It is called once for each turn. `input` is the latest message of `messages`."""

    def book(people: int, time: str) -> str:
        (trial.dir / "booking.json").write_text(json.dumps({"people": people, "time": time}))
        return "booked"

    said = " ".join(message["content"] for message in messages if message["role"] == "user")
    sizes = re.findall(r"for (\d+)\b", said)
    times = re.findall(r"\d\d:\d\d", said)
    if not sizes:
        return "For how many?"
    if not times:
        return "At what time?"
    is_inattentive = random.Random(trial.seed).random() < 0.3
    people = int(sizes[0] if is_inattentive else sizes[-1])
    if "yes" not in input.lower():
        return f"Shall I book for {times[-1]}?"
    trial.tool(book, writes=True)(people=people, time=times[-1])
    return "Your table is booked."


def grade(expected: str, trial: Trial) -> Result:
    """Only the final state counts, whatever the agent says that it did."""
    file = trial.dir / "booking.json"
    booking = json.loads(file.read_text()) if file.exists() else None
    if booking == json.loads(expected):
        return Result(passed=True)
    return Result(passed=False, reason=f"the booking is {booking}", mode="wrong final state")
