"""A changed vqmon.toml takes effect, or it is said why not."""

import json
import re
from pathlib import Path

import pytest

from tests.support.delivery import until
from tests.support.energy import intervals
from tests.support.events import GPT4O, T0, call, run_jobs, write
from tests.support.serving import client_for, serving
from vqmon_engine import reloading
from vqmon_engine.doctor import examine
from vqmon_engine.pipeline.registry import jobs_in, load_jobs
from vqmon_engine.pipeline.runner import Runner
from vqmon_engine.reloading import LiveSettings
from vqmon_engine.settings import load_settings

FILE = Path("vqmon.toml")
MILLION = {"input_tokens": 1_000_000, "output_tokens": 0}
OURS = {"provider": "openai", "model": "house-1", **MILLION}


def price(usd, model="*"):
    return f'[[prices.overrides]]\nmodel = "{model}"\ninput_mtok = {usd}\noutput_mtok = 0\n'


def costs(store):
    return store.column("SELECT cost_usd FROM calls ORDER BY id")


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    monkeypatch.setattr(reloading, "_SETTLE_S", 0)


def test_serve_takes_up_a_price_keeps_it_over_a_bad_file_and_names_a_restart(cli):
    def cost():
        return json.loads(cli("query", "SELECT sum(cost_usd) AS usd FROM calls", "--json").stdout)

    def notices():
        return " ".join(client.get("/page/pulse").json()["notices"])

    with serving() as client:
        client.post("/v1/events", content=json.dumps(call(**OURS)))
        until(lambda: "1" in cli("query", "SELECT sum(unpriced) FROM call_facts").stdout.split())
        FILE.write_text(price(3))
        until(lambda: cost() == {"usd": 3})

        FILE.write_text(price(-4))
        assert "input_mtok = -4" in until(notices)
        assert "keeps its earlier settings" in cli("doctor", code=2).stdout
        assert "vqmon_stale_settings 1.0" in client.get("/metrics").text
        client.post("/v1/events", content=json.dumps(call(**OURS)))

        FILE.write_text(f'user_key = "k"\n{price(3)}[serve]\nport = 1')
        until(lambda: "needs a restart to take up serve.port." in notices())
        assert "serve.port" in cli("doctor").stdout
        client.post("/v1/events", content=json.dumps(call(user="ada")))
        assert "ada" not in cli("query", "SELECT user FROM calls").stdout
        until(lambda: cost() == {"usd": 6})

        FILE.write_text(price(5))
        assert "All jobs are up to date" in cli("compute", "--since", T0).stderr
        assert cost() == {"usd": 10}
        until(lambda: not notices())


def test_only_a_real_change_makes_new_settings_and_a_vanished_file_changes_none(store, home):
    FILE.write_text('user_key = "k"')
    live = LiveSettings(first := load_settings(), "ingest")
    FILE.write_text('user_key = "k"  # a remark')
    assert live.look() is first
    FILE.write_text(
        'user_key = "k"\nstore = "clickhouse://127.0.0.1:1/x"\npue = 2\nkafka.group = "g"'
    )
    assert (live.look().pue, live.current.store) == (2, None)
    live.tell(lambda: store)
    live.tell(lambda: pytest.fail("there is no news"))
    [notice] = client_for(store).get("/page/pulse").json()["notices"]
    assert re.fullmatch(r"`vqmon ingest` on .* restart to take up store, kafka.group\.", notice)
    FILE.unlink()
    assert live.look().user_key is not None
    live.tell(lambda: store)
    assert ("problem", True) in [(c.level, "is gone" in c.message) for c in examine(first)]
    live.withdraw(lambda: store)
    assert client_for(store).get("/page/pulse").json()["notices"] == []


def test_a_file_that_is_being_written_is_not_taken_up(monkeypatch):
    FILE.write_text('user_key = "k"')
    live = LiveSettings(load_settings(), "serve")
    live.look()
    FILE.write_text("")
    monkeypatch.setattr(reloading.time, "sleep", lambda s: s and FILE.write_text('user_key = "l"'))
    monkeypatch.setattr(reloading, "_SETTLE_S", 1)
    assert live.look().user_key.get_secret_value() == "l"


def test_the_advised_lines_price_the_unpriced_and_leave_the_priced(store, settings):
    odd = OURS | {"model": 'h"ou\\se/[1]*'}
    searches = GPT4O | MILLION | {"usage": {"teleports": 2}}
    write(store, [call(id="a", **odd), call(id="b", ts=T0 - 90 * 86_400, **odd)])
    write(store, [call(id="c", **GPT4O, **MILLION), call(id="d", **searches)])
    run_jobs(store, settings, "repricing")
    assert costs(store) == [None, None, 2.5, 2.5]
    lines = [check.toml for check in examine(settings) if check.toml]
    panel = f"/page/panels/unpriced-models?start={T0}&end={T0 + 300}"
    assert {row["Lines to add"] for row in client_for(store).get(panel).json()} == set(lines)
    FILE.write_text(re.sub(r"USD_\w+", "7", "\n".join(lines)) + "\n" + price(9, "gpt-4o*"))
    run_jobs(store, load_settings(), "repricing")
    assert costs(store) == [7, 7, 2.5, 9 + 14]
    assert store.value("SELECT sum(unpriced) FROM call_sums") == 0
    run_jobs(store, settings, "repricing")  # as a command that runs without the file
    assert costs(store) == [7, 7, 2.5, 23]


def test_a_pools_new_price_reaches_its_earlier_calls(store, settings):
    write(store, [call(pool="p", ts=T0 + 10, duration_s=6, **MILLION), *intervals(0, 30, watts=40)])
    run_jobs(store, settings, "repricing", "energy")
    assert costs(store) == [None]
    FILE.write_text("[pools.p]\ngpu_usd_per_hour = 0.6")
    run_jobs(store, load_settings(), "repricing", "energy")
    assert costs(store) == pytest.approx([0.001], rel=0.02)


def test_compute_since_beside_an_engine_with_other_settings_uses_its_own(store, settings, cli):
    write(store, [call(**GPT4O, **MILLION)])
    LiveSettings(settings, "serve").tell(lambda: store)
    if store.kind == "server":
        pytest.skip("only an engine on the same home can be made to wait")
    with Runner(store, settings, load_jobs(jobs_in("fold"))).in_background():
        FILE.write_text(price(5))
        told = cli("compute", "--since", T0).stderr
    assert costs(store) == [5]
    assert "has other settings for prices (it reads no vqmon.toml)" in told
    assert "none was redone" in cli("compute", "--since", T0 + 999).stderr
