import csv
import io
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from support import outcomes, passgrid, report_of
from support.recordings import campaign, record

ATTACK = "=1+1 <script>document.title='owned'</script><img src=http://127.0.0.1:1/x> `` | @team [a](b) \x00\x1b\ufffe]]>\n# x"
ROWS = {ATTACK: "PFP", "plain": "PEP", "-2": "FFF"}


def report(form, *flags, **options):
    record(campaign(ROWS, answer=ATTACK, name=ATTACK))
    return passgrid("report", "sample.jsonl", "--format", form, *flags, **options).stdout


def test_markdown_keeps_agent_text_in_code_spans():
    tokens = (
        MarkdownIt("commonmark")
        .enable("table")
        .parse(report("markdown", "--min-task-rate=90%", code=1))
    )
    inline = [child for token in tokens for child in token.children or ()]
    assert any("<script>" in child.content for child in inline if child.type == "code_inline")
    outside = [
        token.content
        for token in (*tokens, *inline)
        if token.type in ("text", "html_inline", "html_block")
    ]
    assert not any("script" in text or "@team" in text for text in outside)
    assert [token.type for token in tokens].count("heading_open") == 1


def test_markdown_fits_a_comment():
    record(
        campaign(
            {f"task-{n}-" + "x" * 200: "PF" if n % 2 else "FF" for n in range(600)},
            answer="y" * 500,
        )
    )
    assert len(passgrid("report", "sample.jsonl", "--format", "markdown").stdout) < 65_536


def test_csv_holds_no_formula_and_reads_back():
    rows = list(csv.reader(io.StringIO(report("csv"))))
    assert len(rows) == 10 and rows[5][:5] == ["plain", "2", "default", "error", "0.5"]
    assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))]
    report("csv", "-o", "out.csv")
    assert sorted(outcomes(report_of("report", "out.csv")).values()) == sorted(ROWS.values())


def test_junit_is_well_formed_and_reads_back():
    root = ElementTree.fromstring(report("junit", "--min-rate=99.9%", code=3))
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["10", "4", "2"]
    report("junit", "-o", "out.xml")
    assert sorted(outcomes(report_of("report", "out.xml")).values()) == sorted(ROWS.values())


def test_a_report_never_overwrites_its_source():
    report("csv", "-o", "out.csv")
    for source in ("out.csv", "sample.jsonl"):
        before = Path(source).read_bytes()
        passgrid("report", source, "-o", source, code=2)
        assert Path(source).read_bytes() == before


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_in_a_real_browser():
    from playwright.sync_api import sync_playwright

    report("html", "-o", "report.html")
    requests = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("report.html").absolute().as_uri())
        assert [
            page.locator(part).count() for part in ("td a", "svg", ".flips a", "script, img")
        ] == [9, 2, 2, 0]
        assert page.locator(".trial:visible").count() == 0
        page.locator("td a.fail").first.click()
        trial = page.locator(".trial:visible").inner_text()
        assert "<script>" in trial and 'look(at="shelf")' in trial and "thinking" in trial
        page.locator(".trial:visible .close").click()
        assert page.locator(".trial:visible").count() == 0 and page.title() != "owned"
    assert len(requests) == 1
