import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from itertools import pairwise

import pynvml
import pytest

from benchmarks.attribution import recording
from tests.support import nvml
from tests.support.events import T0, run_jobs, write
from tests.support.nvml import FakeCard
from tests.support.services import ROOT
from vqmon._gpu import cards, in_app, sampler
from vqmon._gpu.host import HostPower


@pytest.fixture(autouse=True)
def no_cuda_settings(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)


@pytest.fixture
def clock(monkeypatch):
    clock = nvml.Clock(T0)
    monkeypatch.setattr(sampler, "time", clock)
    return clock


@pytest.fixture
def sample(monkeypatch, clock):
    def run(fakes, seconds, **options):
        nvml.install(monkeypatch.setattr, fakes)
        events = []
        clock.drive(sampler.Sampler("h100", visible, events.append, 1.0, **options), seconds)
        return events

    return run


def visible():
    return cards.visible(cards.installed())


def joules(events):
    return sum(event["energy_j"] for event in events)


@pytest.mark.parametrize(
    ("reading", "column", "method"),
    [
        ("counter_mj", "energy_mj", "nvml_counter"),
        ("instant_mw", "power_instant_mw", "nvml_power"),
        ("average_mw", "power_avg_mw", "nvml_power"),
    ],
)
def test_replayed_readings_give_the_calls_their_energy(
    sample, clock, store, settings, reading, column, method
):
    def read():
        position = recording.POWER["t_s"].searchsorted(clock.now, side="right")
        return recording.POWER[column][max(position - 1, 0)]

    events = sample([FakeCard("GPU-a", **{reading: read})], 119.5)
    assert {event["method"] for event in events} == {method}
    assert joules(events) == pytest.approx(recording.DEVICE_J, rel=0.01)
    write(store, events + recording.call_events(T0))
    run_jobs(store, settings, "energy")
    found = store.column("SELECT energy_j FROM calls ORDER BY id")
    assert recording.error(found, "batched_mixed") < (0.1 if reading == "average_mw" else 0.05)


def test_the_counter_is_read_once_an_interval(sample, clock):
    reads = []
    events = sample([FakeCard("GPU-a", counter_mj=lambda: reads.append(1) or 1e5 * clock.now)], 100)
    assert len(reads) == pytest.approx(100, abs=1)
    assert all(
        a["ts"] + a["duration_s"] == pytest.approx(b["ts"], abs=1e-6) for a, b in pairwise(events)
    )


@pytest.mark.parametrize("jump", [-4e5, 1e15])
def test_a_counter_that_is_reset_leaves_a_gap(sample, clock, jump):
    card = FakeCard("GPU-a", counter_mj=lambda: 1e5 * clock.now + jump * (clock.now > 4.5))
    events = sample([card], 10.5)
    assert [event["energy_j"] for event in events] == pytest.approx([100] * 9, abs=0.01)


@pytest.mark.parametrize("error", [pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST), OSError()])
def test_a_failing_card_loses_no_energy_and_stops_no_other(sample, clock, error):
    def flaky():
        if 2.5 < clock.now < 6.5:
            raise error
        return 1e5 * clock.now

    fakes = [
        FakeCard("GPU-a", counter_mj=flaky),
        None,
        FakeCard("GPU-b", counter_mj=lambda: 2e5 * clock.now),
    ]
    events = sample([*fakes, FakeCard("GPU-mute")], 10.5)
    totals = {
        d: joules(e for e in events if e["device"] == d) for d in {e["device"] for e in events}
    }
    assert totals == pytest.approx({"GPU-a": 1000, "GPU-b": 2000}, abs=0.1)


def test_power_is_not_integrated_across_an_outage(sample, clock):
    def power():
        if 3.5 < clock.now < 7.5:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_UNKNOWN)
        return 100_000

    events = sample([FakeCard("GPU-a", average_mw=power)], 12)
    assert not [e for e in events if e["ts"] < T0 + 6 < e["ts"] + e["duration_s"]]
    assert joules(events) == pytest.approx(100 * sum(e["duration_s"] for e in events))


def test_setting_the_wall_clock_changes_no_length(sample, clock):
    def counter():
        clock.wall = T0 - 3600 * (clock.now > 4.5)
        return 1e5 * clock.now

    events = sample([FakeCard("GPU-a", counter_mj=counter)], 10.5)
    assert [event["duration_s"] for event in events] == pytest.approx([1] * 10, abs=1e-3)


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        (None, ["GPU-aa1", "GPU-aa2", "GPU-b"]),
        ("2,0", ["GPU-b", "GPU-aa1"]),
        (" 1 , 1", ["GPU-aa2"]),
        ("GPU-b,GPU-aa2", ["GPU-b", "GPU-aa2"]),
        ("0,-1,2", ["GPU-aa1"]),
        ("2,7,0", ["GPU-b"]),
        ("", "names none"),
        ("-1", "names none"),
        ("GPU-aa", "names none"),
        ("MIG-5c89852c-d268-c3f3-1b07-005d5ae1dc3f", "MIG slice"),
        ("MIG-GPU-b/1/0", "MIG slice"),
    ],
)
def test_cuda_visible_devices(monkeypatch, listed, expected):
    nvml.install(monkeypatch.setattr, [FakeCard(uuid) for uuid in ("GPU-aa1", "GPU-aa2", "GPU-b")])
    if listed is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    if isinstance(expected, str):
        with pytest.raises(cards.NoCardsError, match=expected):
            visible()
    else:
        assert [card.uuid for card in visible()] == expected


def test_an_index_among_unlike_cards_is_not_guessed(monkeypatch):
    nvml.install(monkeypatch.setattr, [FakeCard("GPU-a", "T4"), FakeCard("GPU-b")])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with pytest.raises(cards.NoCardsError, match="PCI_BUS_ID"):
        visible()
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert [card.uuid for card in visible()] == ["GPU-a"]


def test_a_container_is_told_by_its_own_or_a_childs_cuda_context(monkeypatch, tmp_path):
    nvml.install(monkeypatch.setattr, [FakeCard("GPU-a"), FakeCard("GPU-b", pids=[2**30])])
    monkeypatch.setattr(in_app, "_PROC", tmp_path)
    task = tmp_path / f"{os.getpid()}/task/1"
    task.mkdir(parents=True)
    (task / "children").write_text("77 ")
    (tmp_path / "77").mkdir()
    assert in_app._own_cards(cards.installed()) == []
    (tmp_path / "77/maps").write_text("200000000-200200000 rw-s 0 00:05 9 /dev/nvidia-uvm\n")
    assert [card.uuid for card in in_app._own_cards(cards.installed())] == ["GPU-b"]


def test_host_power_comes_from_codecarbon_without_a_connection(monkeypatch, sample, clock, capfd):
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda *address: attempts.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address))
    host = HostPower(cards_on_host=2)
    host.load()
    (event, *_) = sample(
        [FakeCard("GPU-a", counter_mj=lambda: 1e5 * clock.now)], 3, host_power=host
    )
    assert 1 < event["host_energy_j"] < 2000
    assert event["host_method"] in ("cpu_rapl+ram_estimate", "cpu_load_estimate+ram_estimate")
    assert attempts == []
    assert capfd.readouterr().err == ""


def script(fakes, body):
    return [
        sys.executable,
        "-c",
        f"import os, sys, time\nsys.path.insert(0, {str(ROOT)!r})\n"
        "from tests.support.nvml import FakeCard, install\n"
        "watts = lambda w: lambda: w * 1000 * time.monotonic()\n"
        + (f"install(setattr, {fakes})\n" if fakes else "")
        + textwrap.dedent(body),
    ]


APP = """
    import vqmon

    @vqmon.monitor(pool=sys.argv[1] or None)
    def answer(seconds):
        time.sleep(seconds)
        vqmon.record(model="llama", input_tokens=10, output_tokens=20)

    answer(1.0)
    answer(0.3)
"""
OWN = "FakeCard('GPU-own', counter_mj=watts(200), pids=[os.getpid()])"
OTHER = "FakeCard('GPU-other', counter_mj=watts(500), pids=[2**30])"


def test_an_app_samples_its_own_card_up_to_its_last_call(cli):
    subprocess.run([*script(f"[{OTHER}, {OWN}]", APP), "local"], check=True, timeout=60)
    cli("compute")
    select = (
        "SELECT energy_j / duration_s AS watts, energy_source FROM calls ORDER BY ts DESC LIMIT 1"
    )
    last = json.loads(cli("query", select, "--json").stdout)
    assert last == {"watts": pytest.approx(200, rel=0.1), "energy_source": "measured"}


@pytest.mark.parametrize(
    ("fakes", "pool", "variables"),
    [
        pytest.param(None, "local", {"CUDA_VISIBLE_DEVICES": ""}, id="no GPU"),
        pytest.param(f"[{OWN}]", "", {}, id="hosted model"),
        pytest.param(f"[{OTHER}]", "remote", {}, id="card of another process"),
        pytest.param(
            f"[{OWN}]",
            "remote",
            {"VQMON_ENDPOINTS": '{"llm:8000": {"pool": "remote"}}'},
            id="listed",
        ),
        pytest.param(f"[{OWN}]", "local", {"VQMON_GPU__IN_APP": "never"}, id="turned off"),
        pytest.param(f"[{OWN[:-1]}, sliced=True)]", "local", {}, id="MIG"),
    ],
)
def test_an_app_is_not_charged_for_a_card(fakes, pool, variables):
    body = f"""
    from vqmon._delivery import intercept
    from vqmon._gpu import _finish
    kinds = []
    with intercept(lambda event: kinds.append(event["type"])):
{textwrap.indent(APP, "    ")}
        _finish()
    print(*kinds)
    """
    run = subprocess.run(
        [*script(fakes, body), pool], capture_output=True, text=True, env=os.environ | variables
    )
    assert (run.stdout, run.stderr) == ("call call\n", "")


def test_the_agent_samples_until_it_is_stopped(cli):
    command = script(f"[{OTHER}]", "from vqmon_engine.cli import main; main()")
    variables = os.environ | {"VQMON_GPU__HOST_POWER": "false", "VQMON_GPU__INTERVAL_S": "0.2"}
    arguments = ["agent", "--pool", "vllm", "--zone", "de"]
    with subprocess.Popen(
        [*command, *arguments], stderr=subprocess.PIPE, text=True, env=variables
    ) as agent:
        try:
            assert "GPU-other" in agent.stderr.readline()
            time.sleep(1)
        finally:
            agent.send_signal(signal.SIGTERM)
        assert agent.wait(20) == 0
    cli("compute")
    select = "SELECT pool, zone, sum(idle_j) / sum(idle_s) AS watts FROM pool_energy GROUP BY ALL"
    row = json.loads(cli("query", select, "--json").stdout)
    assert row == {"pool": "vllm", "zone": "DE", "watts": pytest.approx(500, rel=0.05)}


def test_the_agent_says_why_it_cannot_sample(cli, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "GPU" in cli("agent", "--pool", "vllm", code=2).stderr
