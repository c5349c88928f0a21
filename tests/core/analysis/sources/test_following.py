import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from passgrid.core.analysis.importers.inspect_log import zipfile
from passgrid.core.analysis.sources import following
from passgrid.core.analysis.sources.following import follow
from passgrid.core.analysis.sources.naming import Source
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.tui.app import CampaignApp

from support import foreign, outcomes, report_of, start, write
from support.foreign import ROWS, TRIALS
from support.screens import driving
from support.servers import Scripted, chat


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr(following, "_LOOK_SECONDS", 0)


@pytest.mark.anyio
async def test_a_harbor_job_fills_the_grid_as_it_gains_tasks_and_half_written_files_are_waited_for():
    job = Source.named(str(foreign.harbor_job(False, TRIALS[2:3])))
    feed = follow(job, ImportOptions(), 600, print)
    async with driving(CampaignApp(feed)) as screen:
        await screen.press("down")
        result = foreign.harbor_trial(*TRIALS[0])
        whole = result.read_bytes()
        result.write_bytes(whole[:40])
        foreign.harbor_trial(*TRIALS[3])
        await screen.until("2 trials")
        assert "WATCHING" in screen.text and not feed.recording.warnings()
        result.write_bytes(whole)
        await screen.until("2 tasks")
        assert "▌10 " in screen.text
        assert feed.trackers[0].figures().rounds == 1
        foreign.harbor_job()
        await screen.until(lambda: "ENDED" in screen.text and "4 trials" in screen.text)


def test_an_inspect_log_is_waited_for_and_followed_to_its_end():
    Path("logs").mkdir()
    watcher = start("watch", "logs", "--format", "json")
    assert "Waiting" in watcher.stderr.readline()
    samples = [foreign.inspect_sample(*trial) for trial in TRIALS]
    foreign.inspect_archive("logs/a.eval", samples[:1], foreign.inspect_header("started"))
    assert "Following" in watcher.stderr.readline()
    foreign.inspect_archive("logs/a.eval", samples)
    assert outcomes(json.loads(watcher.communicate(timeout=60)[0])) == ROWS


def test_a_folder_of_files_ends_once_it_has_been_idle():
    for run in (1, 2):
        write(f"runs/{run}.csv", "task,passed\na,1\nb,0\n")
    assert outcomes(report_of("watch", "runs", "--idle", "1s")) == {"a": "PP", "b": "FF"}


@pytest.mark.skipif(
    "INSPECT" not in os.environ, reason="`make test-inspect` installs the real Inspect"
)
def test_the_real_inspect():
    def model(handler):
        time.sleep(0.3)
        number = int(handler.body["messages"][-1]["content"])
        reply = chat("right" if number < 4 or hash((number, len(server.requests))) % 2 else "wrong")
        return reply | {
            "id": "1",
            "created": 1,
            "object": "chat.completion",
            "usage": reply["usage"] | {"total_tokens": 12},
        }

    server = Scripted(model)
    write(
        "quiz.py",
        """
        from inspect_ai import Task, task
        from inspect_ai.dataset import Sample
        from inspect_ai.scorer import includes

        @task
        def quiz():
            return Task([Sample(str(n), target="right") for n in range(10)], scorer=includes(), epochs=5)
        """,
    )
    Path("logs").mkdir()
    watcher = start("watch", "logs", "--format", "json")
    flags = [
        "--model",
        "openai-api/mock/m",
        "--max-connections",
        "1",
        "--log-buffer",
        "2",
        "--display",
        "none",
    ]
    env = os.environ | {"MOCK_BASE_URL": server.url, "MOCK_API_KEY": "none"}
    subprocess.run([os.environ["INSPECT"], "eval", "quiz.py", *flags], env=env, check=True)
    report, progress = watcher.communicate(timeout=60)
    server.close()
    with zipfile.ZipFile(next(Path("logs").glob("*.eval"))) as log:
        accuracy = json.loads(log.read("header.json"))["results"]["scores"][0]["metrics"][
            "accuracy"
        ]["value"]
    assert json.loads(report)["pass_rate"]["value"] == pytest.approx(accuracy)
    assert 0.4 < accuracy < 1 and progress.count("of 5 rounds") >= 3
