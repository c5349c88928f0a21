"""Settings that cannot go together."""

import pytest

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.identity import lasting_settings
from passgrid.core.input.settings import campaign


def refusal_of(check, /, **flags):
    try:
        check(campaign.load(None, flags))
    except PassgridError as error:
        return str(error)
    return None


def check_agent(settings):
    campaign.check_agent_kind(settings.agent, settings)


@pytest.mark.parametrize(
    ("name", "value", "needs"),
    [
        ("system", "Be brief.", "--model"),
        ("tools", "m:Tools", "--model"),
        ("json_actions", True, "--model"),
        ("max_steps", 3, "--model"),
        ("extra", {"a": 1}, "--model"),
        ("api_key_env", "KEY", "--model"),
        ("temperature", 0, "--model"),
        ("top_p", 0.5, "--model"),
        ("max_output_tokens", 5, "--model"),
        ("body", {}, "--url"),
        ("idempotent", True, "--url"),
        ("header", "A: 1", "--model or --url or --a2a"),
    ],
)
def test_a_setting_that_the_agent_would_ignore_is_refused(name, value, needs):
    flag = "--" + name.replace("_", "-")
    message = f"{flag} has no effect without {needs}. Leave it out."
    assert refusal_of(check_agent, command="true", **{name: value}) == message
    for kind in needs.replace("--", "").split(" or "):
        assert refusal_of(check_agent, **{kind: "x", name: value}) is None


def test_an_answer_path_is_for_a_url_or_a_command():
    message = "--answer-path has no effect without --url or a command. Leave it out."
    assert refusal_of(check_agent, python="m:f", answer_path="a") == message
    assert refusal_of(check_agent, url="x", answer_path="a") is None
    assert refusal_of(check_agent, command="true", answer_path="a") is None


def test_the_proxy_sets_the_temperature_of_any_agent_and_nothing_else():
    assert refusal_of(check_agent, command="true", capture="proxy", temperature=0) is None
    assert refusal_of(check_agent, command="true", capture="proxy", top_p=0.5)
    assert refusal_of(check_agent, command="true", capture="otel", temperature=0)


def test_an_agent_is_of_one_kind():
    message = "the agent is given as command and as python. Keep one."
    assert refusal_of(check_agent, command="true", python="m:f") == message
    # A missing agent has its own message, where the agent is built.
    assert refusal_of(check_agent, system="Be brief.") is None


@pytest.mark.parametrize(
    ("flags", "flag", "reason"),
    [
        ({"capture": "proxy"}, "--capture", "its server listens on this machine"),
        ({"keep": "failed"}, "--keep", "the scratch folders are on the workers"),
        ({"results": "out.xml"}, "--results", "the results file is on a worker"),
        ({"variance": True}, "--variance", "frozen results are kept in one process"),
    ],
)
def test_what_cannot_go_with_dask(flags, flag, reason):
    message = f"{flag} cannot go with --dask, since {reason}. Leave one out."
    assert refusal_of(campaign.check_fits_dask, **flags) == message


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tasks", "t.csv"),
        ("grader", "exact"),
        ("check", "true"),
        ("checks", [{"grader": "exact"}]),
        ("rubric", "Kind."),
        ("limit", 3),
        ("only", "a"),
        ("capture", "otel"),
        ("flaky_in", "latest"),
        ("reflect", True),
        ("regrade", True),
    ],
)
def test_what_cannot_go_with_results(name, value):
    flag = "--" + name.replace("_", "-")
    message = f"{flag} cannot go with --results. The suite has its own tasks and verdicts."
    assert refusal_of(campaign.check_fits_results, **{name: value}) == message


def test_other_settings_go_with_both():
    flags = {"command": "true", "template": "repo", "timeout": 5, "jobs": 2}
    assert refusal_of(campaign.check_fits_dask, dask="local", **flags) is None
    assert refusal_of(campaign.check_fits_results, results="out.xml", **flags) is None


def test_only_how_one_run_is_shown_does_not_last():
    values = {"display": "none", "format": "json", "dry_run": True, "jobs": 2, "misspelt": 1}
    assert lasting_settings(values) == {"jobs": 2, "misspelt": 1}
