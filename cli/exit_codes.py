"""What the exit status means. Scripts rely on these."""

DONE = 0
GATE_FAILED = 1
BAD_INPUT = 2
UNDECIDED = 3
CUT_SHORT = 4
INTERRUPTED = 130


def of(gate_verdicts: list[str], cut_short: bool = False) -> int:
    if "fail" in gate_verdicts:
        return GATE_FAILED
    if cut_short:
        return CUT_SHORT
    return UNDECIDED if "undecided" in gate_verdicts else DONE
