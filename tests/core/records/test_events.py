import msgspec
import pytest

from passgrid.core.records import events
from passgrid.core.records.origin import Origin

from support.recordings import header

TRIAL = '"task":"a","attempt":1,"condition":"default"'


@pytest.mark.parametrize(
    "line",
    [
        '{"type":"stop","reason":"weather"}',
        '{"type":"pace","jobs":1,"stopping":"slowly"}',
        f'{{"type":"probe",{TRIAL},"kind":"audit","outcome":"pass"}}',
        f'{{"type":"detail",{TRIAL},"steps":[{{"kind":"thought"}}]}}',
    ],
)
def test_a_word_from_a_later_release_is_read_and_written_as_it_is(line):
    event = msgspec.json.decode(line, type=events.AnyEvent)
    assert msgspec.json.encode(event).decode() == line


def test_an_unknown_stop_reason_is_not_taken_for_a_complete_campaign():
    assert not events.StopReason("weather").is_complete


@pytest.mark.parametrize(
    ("fields", "settings", "has_clock", "can_resume", "has_own_trials"),
    [
        ({}, {}, True, True, True),
        ({"imported_from": "Inspect", "unshuffled": True}, {}, False, False, False),
        ({"unshuffled": True}, {"results": "out.xml"}, True, True, False),
        ({"watch": events.MonitorSettings()}, {}, True, False, False),
    ],
)
def test_what_follows_from_an_origin(fields, settings, has_clock, can_resume, has_own_trials):
    plain = header([events.Task("a")], events.StopRule(1), ["default"])
    origin = Origin.of(msgspec.structs.replace(plain, **fields), settings)
    assert origin.has_clock == has_clock
    assert origin.can_resume == can_resume
    assert origin.has_own_trials == has_own_trials
    assert origin.wraps_suite == bool(settings)
