import signal
import subprocess

from tests.support.delivery import (
    VQMON,
    Sink,
    finish,
    ids,
    killed_at_end,
    numbers,
    run_app,
    spooled,
    until,
)


def refuse(events):
    return 500, {}


def test_what_an_app_left_behind_is_sent(cli, monkeypatch):
    with Sink() as sink:
        monkeypatch.setenv("VQMON_EXPORT", sink.url)
        sink.answer = refuse
        run_app("for n in range(5): emit(n)")
        failed = cli("ship", "--once", "--timeout", 0.5, code=1)
        assert "bytes left" in failed.stderr
        assert "HTTP 500" in failed.stderr
        sink.answer = lambda events: None
        assert "sent 5 events" in cli("ship", "--once").stderr
    assert ids(sink.events) == numbers(5)
    assert spooled(sink.url) == []


def test_a_sidecar_sends_as_it_goes_and_drains_on_sigterm():
    with Sink() as sink:
        command = [VQMON, "ship", sink.url, "--from", "local"]
        with killed_at_end(subprocess.Popen(command, stderr=subprocess.PIPE, text=True)) as ship:
            run_app("emit(0)")
            until(lambda: sink.events)
            sink.answer = refuse
            run_app("emit(1); emit(2)")
            ship.send_signal(signal.SIGTERM)
            tries = len(sink.requests)
            until(lambda: len(sink.requests) > tries + 1)
            sink.answer = lambda events: None
            finish(ship)
    assert ids(sink.events) == numbers(3)


def test_events_for_a_mistyped_url_can_be_rescued(cli):
    run_app("emit(0)", export="htp://typo")
    with Sink() as sink:
        assert "--from htp://typo" in cli("ship", sink.url, "--once").stderr
        assert sink.events == []
        assert "did you mean" in cli("ship", sink.url, "--from", "htp://typ", code=2).stderr
        cli("ship", sink.url, "--once", "--from", "htp://typo")
    assert ids(sink.events) == ["0"]


def test_mistakes_stop_the_command(cli):
    assert "nowhere to ship" in cli("ship", code=2).stderr
    assert "did you mean 'kafka'" in cli("ship", "kafak://broker", code=2).stderr
