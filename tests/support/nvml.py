"""A stand-in for the NVML driver, behind the real `pynvml` names, and a clock to go with it."""

import types
from dataclasses import dataclass, field

import pynvml


@dataclass
class FakeCard:
    uuid: str
    name: str = "NVIDIA H100"
    counter_mj: object = None  # functions of no arguments
    instant_mw: object = None
    average_mw: object = None
    sliced: bool = False
    pids: list | None = field(default_factory=list)


def install(patch, cards):
    """`patch` has the signature of `setattr`."""

    def unless_missing(value):
        if value is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return value

    def fields(card, ids):
        assert ids == [pynvml.NVML_FI_DEV_POWER_INSTANT]
        value = pynvml.c_nvmlFieldValue_t()
        if card.instant_mw:
            value.value.uiVal = int(card.instant_mw())
        else:
            value.nvmlReturn = pynvml.NVML_ERROR_NOT_SUPPORTED
        return [value]

    for name, function in {
        "Init": lambda: None,
        "DeviceGetCount": lambda: len(cards),
        "DeviceGetHandleByIndex": lambda index: unless_missing(cards[index]),
        "DeviceGetUUID": lambda card: card.uuid,
        "DeviceGetName": lambda card: card.name,
        "DeviceGetMigMode": lambda card: [int(card.sliced)] * 2,
        "DeviceGetTotalEnergyConsumption": lambda card: unless_missing(card.counter_mj)(),
        "DeviceGetPowerUsage": lambda card: unless_missing(card.average_mw)(),
        "DeviceGetFieldValues": fields,
        "DeviceGetComputeRunningProcesses": lambda card: [
            types.SimpleNamespace(pid=pid) for pid in unless_missing(card.pids)
        ],
    }.items():
        getattr(pynvml, f"nvml{name}")  # only what the library really has
        patch(pynvml, f"nvml{name}", function)


class Clock:
    def __init__(self, wall):
        self.now, self.wall = 0.0, wall

    def monotonic(self):
        return self.now

    def time(self):
        return self.wall + self.now

    def drive(self, sampler, until):
        while self.now < until:
            self.now += max(sampler.step(), 1e-6)
