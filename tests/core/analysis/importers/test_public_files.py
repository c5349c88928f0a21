"""Real files of other tools against their published figures. Skipped where the files are absent."""

import pytest
from pytest import approx

import passgrid

from support import outcomes, public_data


def figures(*names):
    report = passgrid.load(*map(public_data, names)).to_dict()
    curves = {
        f"{kind} {k}": each["value"]
        for kind in ("all", "any")
        for k, each in report[f"pass_{kind}"].items()
    }
    counts = {name: len(report[name]) for name in ("flaky", "flips")}
    down = sum(flip["to"] == "fail" for flip in report["flips"])
    rows = " ".join(outcomes(report).values())
    return (
        report["trials"]
        | curves
        | counts
        | {"rate": report["pass_rate"]["value"], "down": down, "rows": rows}
    )


RIGHT = {
    "tau-bench/gpt-4o-airline.json": {
        "rate": 0.42,
        "all 2": 0.2733,
        "all 3": 0.22,
        "all 4": 0.2,
        "any 4": 0.72,
        "flaky": 26,
        "flips": 46,
    },
    "tau2/airline-50x1.json": {"rate": 0.56},
    "tau2/airline-1x4.json": {"all 1": 0.75, "all 2": 0.5, "all 3": 0.25, "all 4": 0},
    "terminal-bench-2/capy.csv": {"rate": 0.8315, "any 5": 0.9213, "all 5": 0.6966, "flaky": 20},
    "terminal-bench-2/mini-swe-agent.csv": {
        "rate": 0.7865,
        "any 5": 0.9663,
        "all 5": 0.5618,
        "flaky": 36,
    },
    "two-runs/run1.csv": {"rate": 0.706},
    "two-runs/run2.csv": {"rate": 0.728},
    "two-runs/run1.csv two-runs/run2.csv": {"flips": 53, "down": 21, "all 2": 0.664, "any 2": 0.77},
    "inspect/6x5.eval": {
        "rows": "PPPPP PPPPP PPPPE FPFFF FFEFF PEPPP",
        "rate": 0.7,
        "any 3": 0.7667,
        "all 3": 0.6667,
    },
    "inspect/3x3.json": {"errors": 1, "rate": 0.4444, "any 2": 0.5556, "all 2": 0.3333},
    "inspect/killed.eval": {"passed": 197, "failed": 76, "errors": 0},
    "promptfoo/repeat5.json": {"passed": 24, "failed": 8, "errors": 3},
    "harbor/job": {"rows": "PPPPP PPPPP PPPPE FPFFF FFEFF"},
    "junit/repeat.xml": {"passed": 19, "failed": 9, "errors": 2, "skipped": 5},
    "junit/rerunfailures.xml": {"rows": "FFFF FP P FFP", "rate": 0.25},
}


@pytest.mark.parametrize("names", RIGHT)
def test_the_published_figures(names):
    found = figures(*names.split())
    assert {key: found[key] for key in RIGHT[names]} == approx(RIGHT[names], abs=5e-5)
