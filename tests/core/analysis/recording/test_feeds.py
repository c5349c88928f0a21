import random
from pathlib import Path

from pytest import approx

from passgrid.core.analysis.recording import feeds
from passgrid.core.analysis.recording.feeds import Follow, Replay
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.recording.writer import Writer, encode
from passgrid.core.analysis.stats.figures import Tracker
from passgrid.core.records import events
from passgrid.core.records.events import Slot
from passgrid.core.records.state import UNFINISHED

from support.recordings import campaign, fold, record

ROWS = {"a": "PFP", "b": "PPE", "c": "FFF"}


def test_a_seek_in_either_direction_shows_what_was_known_then(monkeypatch):
    monkeypatch.setattr(feeds, "_CHECKPOINT_EVENTS", 37)
    chance = random.Random(0)
    stream = list(campaign({f"t{n}": "".join(chance.choices("PPFE", k=6)) for n in range(20)}))
    replay = Replay(Recording(record(stream)))
    for at in [chance.uniform(0, replay.length) for _ in range(40)]:
        replay.seek(at)
        then = fold([e for e in stream if e.t <= at and not isinstance(e, events.TrialDetail)])
        assert replay.state.status.tolist() == then.status.tolist()
        assert (replay.state.running, replay.state.cost) == (then.running, then.cost)
        assert replay.trackers[0].figures().interval == Tracker(then).figures().interval


def test_a_running_trial_shows_only_the_steps_it_had_taken():
    replay = Replay(Recording(record(campaign(ROWS))))
    replay.seek(1.2)
    detail = replay.detail(Slot(0, 1, 0))
    assert ([step.name for step in detail.steps], detail.answer) == (["look"], None)
    assert replay.detail(Slot(0, 2, 0)) is None


def test_steps_and_flips():
    replay = Replay(Recording(record(campaign(ROWS))))
    assert [replay.step(True) for _ in range(2)] == [(0, 0, 0), (0, 1, 0)]
    assert [replay.jump_to_flip(True) for _ in range(3)] == [(0, 0, 1), (0, 0, 2), None]
    assert (replay.jump_to_flip(False), replay.step(False)) == ((0, 0, 1), (0, 2, 0))
    assert replay.flip_marks == [3.5, 6.5]


def test_speed_and_idle_gaps():
    now = [0.0]
    stream = [*campaign(ROWS, stop=None), events.Stopped("attempts", t=3600)]
    replay = Replay(Recording(record(stream)), speed=4, clock=lambda: now[0])
    assert (replay.length, replay.duration) == (10.5, 3600)
    now[0] = 1.0
    replay.advance()
    assert replay.now == approx(4)
    now[0] = 3.0
    replay.advance()
    assert replay.over and not replay.playing


def test_follow_waits_for_a_half_written_line_and_notices_the_writer_dying():
    head, plan, start, detail, result, next_start, *_ = campaign(ROWS)
    writer = Writer.create(Path("live.jsonl"), head)
    writer.append(plan, start)
    feed = Follow(Recording(writer.path))
    data = encode(detail) + encode(result) + encode(next_start)
    with writer.path.open("ab", buffering=0) as file:
        for at in range(0, len(data), 7):
            file.write(data[at : at + 7])
            feed.advance()
            assert not feed.over
    assert feed.detail(Slot(0, 0, 0)).answer == "right"
    writer.close()
    feed.advance()
    assert feed.writer_died and not feed.recording.damaged
    assert feed.state.status_of(Slot(0, 1, 0)) == UNFINISHED
