"""Sampling inside an app. A local card must not be counted for a model that runs elsewhere."""

import contextlib
import os
import threading
from pathlib import Path
from typing import Any

from vqmon import _runtime
from vqmon._delivery import submit
from vqmon._gpu import cards
from vqmon._gpu.cards import Card, NoCardsError
from vqmon._gpu.host import HostPower
from vqmon._gpu.sampler import Sampler
from vqmon._gpu.settings import GpuSettings

_PROC = Path("/proc")
_CONTEXT_MARK = b"/dev/nvidia-uvm"  # mapped by a process that has a CUDA context


def sample_own_cards(pool: str, stop: threading.Event) -> None:
    settings = _runtime.settings()
    table = settings.section("gpu", GpuSettings)
    is_served_apart = any(endpoint.pool == pool for endpoint in settings.endpoints.values())
    if settings.disabled or table.in_app == "never" or (is_served_apart and table.in_app == "auto"):
        return
    try:
        count = len(cards.installed())
    except NoCardsError:
        return

    def find_cards() -> list[Card]:
        installed = cards.installed()
        found = cards.visible(installed) if table.in_app == "always" else _own_cards(installed)
        # A process gets one slice of such a card, and NVML cannot measure a slice.
        return [card for card in found if not card.is_sliced]

    host_power = HostPower(count, table.cpu_watts) if table.host_power else None
    if host_power:
        threading.Thread(target=host_power.load, name="vqmon host power", daemon=True).start()
    Sampler(pool, find_cards, _emit, table.interval_s, settings.zone, host_power).run(stop)


def _emit(event: dict[str, Any]) -> None:
    if not _runtime.settings().disabled:
        submit(event)


def _own_cards(installed: list[Card | None]) -> list[Card]:
    """Those on which this process, or one that it started, has a CUDA context."""
    family = _family(os.getpid())
    users = {card.uuid: card.process_ids() for card in installed if card}
    if own := [card for card in installed if card and family & (users[card.uuid] or set())]:
        return own
    # In a container, NVML lists the host's process ids, or none.
    visible = cards.visible(installed)
    if any(map(_has_context, family)):
        return [card for card in visible if users[card.uuid]] or visible
    # If neither test works, as under WSL, trust the app's `pool` and take all visible cards.
    can_tell = os.path.exists(_CONTEXT_MARK) or any(ids is not None for ids in users.values())
    return [] if can_tell else visible


def _family(pid: int) -> set[int]:
    family = {pid}
    with contextlib.suppress(OSError):
        for listing in _PROC.glob(f"{pid}/task/*/children"):
            with contextlib.suppress(OSError):
                family.update(*(_family(int(child)) for child in listing.read_text().split()))
    return family


def _has_context(pid: int) -> bool:
    try:
        return _CONTEXT_MARK in (_PROC / str(pid) / "maps").read_bytes()
    except OSError:
        return False
