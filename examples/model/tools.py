"""Tools for the model. passgrid makes a new Calculator for each trial."""

from typing import Literal


class Calculator:
    def calculate(self, a: int, sign: Literal["+", "-", "*"], b: int) -> int:
        """Work out a sign b."""
        return {"+": a + b, "-": a - b, "*": a * b}[sign]
