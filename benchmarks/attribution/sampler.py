"""The sampler's CPU use for one card, with a stand-in for the driver that costs what it does."""

import threading
import time

from tests.support import nvml
from vqmon._gpu import cards
from vqmon._gpu.host import HostPower
from vqmon._gpu.sampler import Sampler

_COUNTER_CPU_S = 0.0035  # measured on the recorded H100
_SECONDS = 10


def _counter():
    until = time.thread_time() + _COUNTER_CPU_S
    while time.thread_time() < until:
        pass
    return 3e5 * time.monotonic()


def measure():
    host_power = HostPower(1)
    host_power.load()
    cases = {
        "counter": (nvml.FakeCard("GPU-a", counter_mj=_counter), None),
        "counter, with CPU and RAM": (nvml.FakeCard("GPU-a", counter_mj=_counter), host_power),
        "integrated power": (nvml.FakeCard("GPU-a", instant_mw=lambda: 300_000), None),
    }
    print(f"\n{'Sampler, simulated driver':34}{'of a core':>10}")
    for name, (card, host) in cases.items():
        nvml.install(setattr, [card])
        events, stop = [], threading.Event()
        sampler = Sampler(
            "p", lambda: cards.visible(cards.installed()), events.append, 1, None, host
        )
        threading.Timer(_SECONDS, stop.set).start()
        began = time.thread_time()
        sampler.run(stop)
        assert len(events) >= _SECONDS - 1
        print(f"{name:34}{(time.thread_time() - began) / _SECONDS:10.2%}")
