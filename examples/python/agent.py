"""A function as the agent. It is simulated: it slips on one trial in five."""

import random
import re

import passgrid


async def answer(input: str, trial: passgrid.Trial) -> str:
    left, sign, right = re.findall(r"\d+|[-+*]", input)
    a, b = int(left), int(right)
    result = {"+": a + b, "-": a - b, "*": a * b}[sign]
    trial.step(tool="calculate", arguments={"a": a, "b": b, "sign": sign}, result=result)
    return f"It is {result + (random.Random(trial.seed).random() < 0.2)}."
