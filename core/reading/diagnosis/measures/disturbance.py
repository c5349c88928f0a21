"""What conditions that disturb or steady the agent's surroundings show."""

from __future__ import annotations

from statistics import fmean

from passgrid.core.base.text import count
from passgrid.core.base.units import percent, signed_points
from passgrid.core.input.settings.schema import VARIANCE_CONDITIONS
from passgrid.core.reading.diagnosis.measures.base import Finding, Measure, Subject, pointers
from passgrid.core.reading.stats.decisions import comparisons


def faults(subject: Subject) -> Measure:
    measure = Measure("faults", "Under faults", "None was injected. Run with --disturb or --fault.")
    rows = []
    for name, _, condition, found in comparisons(subject.state):
        other = Subject(subject.diagnosis, condition)
        if condition and found.value is not None and (met := sum(f.faults for f in other.trials)):
            rows.append((found.value, name, found, met, other))
    if not rows:
        return measure
    rows.sort(key=lambda row: row[:2])
    measure.data, measure.table = {}, [["Condition", "Faults", "Pass rate", "Change", "Interval"]]
    for change, name, found, met, other in rows:
        low, high = found.interval
        measure.data[name] = {
            "faults": met,
            "difference": {"value": change, "low": low, "high": high},
        }
        span = f"{signed_points(low)} to {signed_points(high)}"
        measure.table.append(
            [name, f"{met:,}", percent(found.rates()[1]), signed_points(change), span]
        )
        if high < 0:
            text = f"The fault `{name}` costs {-100 * change:.0f} points of pass rate "
            text += f"({-100 * high:.0f} to {-100 * low:.0f})."
            struck = [facts for facts in other.failing if facts.faults]
            evidence = (
                f"{count(met, 'call')} met one, and {count(len(struck), 'such trial')} failed."
            )
            lost = round(-change * found.a.size)
            measure.findings.append(Finding(text, evidence, pointers(struck), lost))
    clear = len(measure.findings)
    measure.summary = (
        f"{clear} of {count(len(rows), 'kind')} clearly lower the pass rate, paired by task."
    )
    return measure


def variance(subject: Subject) -> Measure:
    measure = Measure("variance", "Where the flips come from", "Run with --variance.")
    if tuple(subject.state.conditions) != VARIANCE_CONDITIONS:
        return measure
    sides = [Subject(subject.diagnosis, condition) for condition in range(3)]
    if len(rates := [rate for rate in map(_flip_rate, sides) if rate is not None]) < 3:
        measure.summary = "It needs two rounds of every condition."
        return measure
    regraded = [differs for _, differs in sides[2].regraded]
    grader = fmean(regraded) if regraded else None
    parts = {
        "sampling": rates[0] - rates[1],
        "environment": rates[1] - rates[2],
        "serving": rates[2] - (grader or 0),
        "grader": grader,
    }
    measure.data = {"flip_rates": dict(zip(VARIANCE_CONDITIONS, rates, strict=True)), **parts}
    measure.summary = (
        f"Two trials of a task disagree {percent(rates[0])} of the time, {percent(rates[1])} at "
        f"temperature 0, and {percent(rates[2])} with the tools frozen too. A share near 0 may "
        "come out negative by chance."
    )
    measure.table = [["Source", "Points of the flip rate"]] + [
        [name, "inside serving; --regrade parts them" if part is None else signed_points(part)]
        for name, part in parts.items()
    ]
    if rates[0]:
        most = max(parts, key=lambda name: parts[name] or 0)
        text = f"The largest source of flips is {'the ' * (most != 'sampling')}{most}"
        text += " stack." if most == "serving" else "."
        measure.findings = [Finding(text, measure.summary, pointers(subject.failing), urgent=True)]
    return measure


def _flip_rate(subject: Subject) -> float | None:
    counts = [(sum(f.passed for f in s.trials), len(s.trials)) for s in subject.tasks.values()]
    chances = [2 * passes * (n - passes) / (n * (n - 1)) for passes, n in counts if n > 1]
    return fmean(chances) if chances else None
