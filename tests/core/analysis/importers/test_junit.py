"""JUnit XML in the shapes that real test runners give it."""

import pytest

import passgrid
from passgrid.core.analysis.importers.discovery import Importer
from passgrid.core.input.settings.schema import ImportOptions

from support import outcomes, write

FAILED = "<failure/>"


def case(name, inside="", **attributes):
    written = "".join(f' {key}="{value}"' for key, value in {"time": 0.1, **attributes}.items())
    return f'<testcase name="{name}"{written}>{inside}</testcase>'


def suite(name, *inside, **attributes):
    written = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f'<testsuite name="{name}"{written}>{"".join(inside)}</testsuite>'


def read(*files, root="", **options):
    for number, suites in enumerate(files):
        write(f"reports/{number}.xml", f"<testsuites {root}>{suites}</testsuites>")
    report = passgrid.load("reports", **options).to_dict()
    return outcomes(report), " ".join(report["warnings"])


def loads(inside="", **attributes):
    return case("loads", inside, classname="page", **attributes)


@pytest.mark.parametrize(
    ("files", "root"),
    [
        ([suite("cart", loads()), suite("login", loads(FAILED))], ""),
        ([suite("a", suite("empty", loads())) + suite("b", suite("empty", loads(FAILED)))], ""),
        ([suite("s", loads(file="a/index.js"), loads(FAILED, file="b/index.js"))], ""),
        ([suite("s", loads(), file="a.js"), suite("s", loads(FAILED), file="b.js")], ""),
        ([suite("s", loads()) + suite("s", loads(FAILED))], 'name="jest tests"'),
        (
            [
                suite("a.spec.ts", loads(), hostname="chromium")
                + suite("a.spec.ts", loads(FAILED), hostname="webkit")
            ],
            'id=""',
        ),
    ],
)
def test_namesakes_are_two_tasks(files, root):
    assert list(read(*files, root=root)[0].values()) == ["P", "F"]


@pytest.mark.parametrize(
    "files",
    [
        [suite("shop@stress-0", loads()) + suite("shop@stress-1", loads(FAILED))],
        [suite("Cart-20260101100000", loads()), suite("Cart-20260102100000", loads(FAILED))],
        [suite("nightly run 1", loads()), suite("nightly run 2", loads(FAILED))],
        [
            suite("s", loads(file="/builds/1/a.py")),
            suite("s", loads(FAILED, file="/builds/2/a.py")),
        ],
        [suite("s", loads(), hostname="one"), suite("s", loads(FAILED), hostname="two")],
        [suite("pytest", loads(), loads(FAILED), tests=2)],
    ],
)
def test_runs_of_one_test_are_attempts(files):
    assert read(*files)[0] == {"page::loads": "PF"}


def test_subtests_do_not_hide_that_a_test_was_rerun():
    grid, _ = read(suite("pytest", case("a"), case("b"), case("b"), tests=9))
    assert grid == {"pytest::a": "P", "pytest::b": "FP"}


def test_a_playwright_error_is_a_fail_unless_the_browser_did_not_start():
    timed_out = case("slow", '<error message="Test timeout of 800ms exceeded." type="Error"/>')
    no_browser = case("ui", '<error message="browserType.launch: no executable" type="Error"/>')
    grid, _ = read(suite("a.spec.js", timed_out, no_browser), root='id=""')
    assert grid == {"a.spec.js::slow": "F", "a.spec.js::ui": "E"}


def test_another_runners_exception_has_no_verdict_and_is_named():
    grid, warnings = read(suite("s", case("a"), case("b", '<error type="NullPointerException"/>')))
    assert grid == {"s::a": "P", "s::b": "E"}
    assert "raised an exception: s::b" in warnings


def test_a_jest_todo_is_left_out_or_else_named():
    cases = case("done"), case("todo", time=0)
    assert read(suite("s", *cases, tests=1), root='name="jest tests"')[0] == {"s::done": "P"}
    _, warnings = read(suite("s", *cases, case("quick", time=0), tests=2), root='name="jest tests"')
    assert "1 Jest todo" in warnings


def copies(*functions, name="{function}[{number}]"):
    return suite(
        "s",
        *(
            case(name.format(function=function, number=number), FAILED * (number == 1))
            for function in functions
            for number in range(3)
        ),
    )


def test_flakefinder_copies_are_attempts_unless_a_flag_says_otherwise():
    grid, warnings = read(copies("a", "b", name="{function}[{number}-x]"))
    assert grid == {"s::a[x]": "PFP", "s::b[x]": "PFP"}
    assert "--attempt-column none" in warnings
    assert len(read(copies("a", "b"), attempt_column="none")[0]) == 6


def test_one_functions_numbers_are_parameters_unless_a_flag_says_otherwise():
    grid, warnings = read(copies("a"))
    assert (len(grid), "--attempt-column name" in warnings) == (3, True)
    assert read(copies("a"), attempt_column="name")[0] == {"s::a": "PFP"}


@pytest.mark.parametrize(
    ("first", "seconds"), [("0,5", [0.5, 1.25]), ("0.5", [0.5, 1250]), ("2", [2, None])]
)
def test_a_time_with_a_comma_is_read_as_the_earlier_times_show(first, seconds):
    cases = f'<testcase name="a" time="{first}"/><testcase name="b" time="1,250"/>'
    importer = Importer(ImportOptions())
    (batch,), _ = importer.read(write("out.xml", f"<testsuite>{cases}</testsuite>"))
    importer.close()
    assert [case.duration for case in batch.cases] == seconds
    assert any("ambiguous comma" in text for text in batch.warnings) == (None in seconds)
