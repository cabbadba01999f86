"""Finds the cards that CUDA would give this process, and reads them through NVML."""

import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import pynvml

from vqmon.errors import VqmonError

T = TypeVar("T")


class NoCardsError(VqmonError):
    """There is nothing that can be measured, for the reason given."""


class Card(NamedTuple):
    handle: Any
    uuid: str
    name: str
    is_sliced: bool  # into MIG instances

    @property
    def counter_method(self) -> str:
        return "nvml_counter"

    def counter_j(self) -> float | None:
        """None if the card has no counter. A read costs milliseconds."""
        try:
            return float(pynvml.nvmlDeviceGetTotalEnergyConsumption(self.handle)) / 1000
        except pynvml.NVMLError as error:
            lacking = (pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
            if error.value in lacking:
                return None
            raise

    def power_w(self) -> float:
        # The older call gives a one-second average on recent cards, which lags.
        milliwatts = _or_none(self._instant_mw) or pynvml.nvmlDeviceGetPowerUsage(self.handle)
        return float(milliwatts) / 1000

    def process_ids(self) -> set[int] | None:
        found = _or_none(lambda: pynvml.nvmlDeviceGetComputeRunningProcesses(self.handle))
        return None if found is None else {process.pid for process in found}

    def _instant_mw(self) -> int | None:
        (field,) = pynvml.nvmlDeviceGetFieldValues(self.handle, [pynvml.NVML_FI_DEV_POWER_INSTANT])
        return None if field.nvmlReturn else int(field.value.uiVal)


def installed() -> list[Card | None]:
    """By NVML's index, with None for a card that does not answer."""
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except Exception as error:
        raise NoCardsError(f"no NVIDIA GPU can be read: {error}") from None
    return [_or_none(functools.partial(_open, index)) for index in range(count)]


def visible(cards: list[Card | None]) -> list[Card]:
    """Those that CUDA_VISIBLE_DEVICES leaves. As in CUDA, a bad entry ends the list."""
    present = [card for card in cards if card]
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    chosen: dict[str, Card | None] = {card.uuid: card for card in present if listed is None}
    for entry in (part.strip() for part in (listed or "").split(",")):
        if entry.startswith("MIG-"):
            raise NoCardsError(
                "CUDA_VISIBLE_DEVICES names a MIG slice, and NVML only measures whole cards. "
                "Run one agent for the whole card, and give its slices' calls that pool."
            )
        if entry.isdecimal() and int(entry) < len(cards):
            _check_order(present)
            card = cards[int(entry)]
            chosen[card.uuid if card else entry] = card
            continue
        named = [card for card in present if card.uuid.lower().startswith(entry.lower())]
        if not entry.startswith("GPU-") or len(named) != 1:
            break
        chosen[named[0].uuid] = named[0]
    if found := [card for card in chosen.values() if card]:
        return found
    if present:
        raise NoCardsError(f"CUDA_VISIBLE_DEVICES={listed!r} names none of this host's GPUs")
    raise NoCardsError("no NVIDIA GPU can be read")


def _check_order(cards: list[Card]) -> None:
    """NVML counts by PCI address, but CUDA puts the fastest card first unless told not to."""
    if len({card.name for card in cards}) > 1 and os.getenv("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        raise NoCardsError(
            "this host mixes GPU models, so an index in CUDA_VISIBLE_DEVICES is ambiguous: "
            "use GPU UUIDs there, or set CUDA_DEVICE_ORDER=PCI_BUS_ID"
        )


def _open(index: int) -> Card:
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    return Card(
        handle,
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        name=_or_none(lambda: pynvml.nvmlDeviceGetName(handle)) or "",
        is_sliced=bool(_or_none(lambda: pynvml.nvmlDeviceGetMigMode(handle)[0])),
    )


def _or_none(read: Callable[[], T]) -> T | None:
    """None if `read` fails, as some NVML calls do on old drivers, in containers or on bad cards."""
    try:
        return read()
    except Exception:
        return None
