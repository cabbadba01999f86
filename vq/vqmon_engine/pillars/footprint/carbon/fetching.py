"""Decides what to ask the configured providers for, and stores what they answer."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from vqmon.errors import SettingsError, VqmonError
from vqmon.settings import Settings
from vqmon_engine.jobs import Context, Windows
from vqmon_engine.pillars.footprint.carbon import grid
from vqmon_engine.pillars.footprint.carbon.settings import CarbonSettings
from vqmon_engine.pillars.footprint.energy.settings import Pools
from vqmon_engine.pillars.footprint.zones import canonical
from vqmon_engine.store import Store
from vqmon_model.durations import DAY_S

if TYPE_CHECKING:
    from vqmon_engine.pillars.footprint.carbon.providers import Provider

_RECENT_EVERY_S = 900
_OLDER_EVERY_S = 6 * 3600
_OUTSIDE_THE_PLAN = (401, 403)
_TIMEOUT_S = 15


class Feed(NamedTuple):
    provider: "Provider"
    zone: str

    def __str__(self) -> str:
        return f"{self.provider.name} {self.zone}"


def is_configured(settings: Settings) -> bool:
    table = settings.section("carbon", CarbonSettings)
    return bool(table.electricity_maps or table.watttime or table.gb.enabled)


@contextlib.contextmanager
def open_feeds(context: Context) -> Iterator[list[Feed]]:
    """The configured feeds that have figures on the basis in use."""
    import httpx2

    from vqmon_engine.pillars.footprint.carbon import providers

    table = context.settings.section("carbon", CarbonSettings)
    basis = grid.basis(context.store)
    feeds = []
    with httpx2.Client(timeout=_TIMEOUT_S) as http:
        if table.electricity_maps and basis != "marginal":
            maps = providers.ElectricityMaps(http, table.electricity_maps, basis, context.now)
            zones = table.electricity_maps.zones or _named_zones(context.settings)
            feeds += [Feed(maps, zone) for zone in sorted(set(map(canonical, zones)))]
        if table.watttime:
            watttime = providers.WattTime(http, table.watttime, basis)
            feeds += [Feed(watttime, zone) for zone in watttime.regions]
        if table.gb.enabled and basis != "marginal":
            feeds.append(Feed(providers.GreatBritain(http, table.gb), "GB"))
        yield feeds


def fetch(store: Store, feed: Feed, start: float, end: float) -> int:
    """Returns how many points were new or revised. Each page is stored as it comes."""
    pages = feed.provider.pages(feed.zone, int(start), int(end))
    try:
        return sum(grid.save(store, page) for page in pages)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise VqmonError(f"its reply is not as documented: {error!r}") from None


def keep_up(context: Context) -> None:
    if not is_configured(context.settings):
        return
    from vqmon_engine.pillars.footprint.carbon.providers import Refused

    problems = []
    unreachable = set()
    with open_feeds(context) as feeds:
        for feed in feeds:
            if feed.provider.name in unreachable:
                continue
            try:
                _keep_up(context, feed)
            except VqmonError as error:
                problems.append(f"{feed}: {error}")
                if not isinstance(error, Refused):
                    unreachable.add(feed.provider.name)
    if problems:
        raise VqmonError("; ".join(problems))


def _keep_up(context: Context, feed: Feed) -> None:
    from vqmon_engine.pillars.footprint.carbon.providers import Refused

    store, now = context.store, context.now
    key = f"grid {feed} {grid.basis(store)}"
    asked = store.load_state(key) or {"recent": 0, "older": 0, "days": []}
    yesterday = now - DAY_S + 3600
    if not 0 <= now - asked["recent"] < _RECENT_EVERY_S:
        fetch(store, feed, yesterday, now)
        asked["recent"] = now
        store.save_state(key, asked)
    lacking = _days_lacking(context, feed.zone, yesterday)
    # Ask again for an incomplete day only every few hours, but for a new day at once.
    if not 0 <= now - asked["older"] < _OLDER_EVERY_S:
        asked |= {"older": now, "days": []}
    due = Windows(set(lacking) - set(asked["days"]), DAY_S)
    if not due:
        return
    try:
        for start, end in due.ranges():
            fetch(store, feed, start, min(end, yesterday))
    except Refused as refusal:
        # The token worked for the last 24 hours. A free plan gives no more, which is no failure.
        if refusal.status not in _OUTSIDE_THE_PLAN:
            raise
    store.save_state(key, asked | {"days": [*asked["days"], *due]})


def _days_lacking(context: Context, zone: str, before: float) -> list[int]:
    """The days with traffic for which the zone has no point, or only an estimate."""
    days = context.settings.section("carbon", CarbonSettings).backfill_days
    busy = Windows(
        context.store.column(
            f"""
            SELECT DISTINCT bucket FROM ({grid.BUSY_WINDOWS})
            WHERE bucket >= {{first:Float64}} AND bucket < {{last:Float64}}""",
            first=context.now - days * DAY_S,
            last=before,
        )
    )
    settled = context.store.column(
        f"""
        SELECT toUInt32(slot) FROM ({grid.slots(busy, "zone = {zone:String}")})
        WHERE NOT endsWith(source, ':estimated')""",
        zone=zone,
    )
    return Windows(set(busy) - set(settled), DAY_S).starts


def _named_zones(settings: Settings) -> list[str]:
    places = [settings, *settings.endpoints.values(), *settings.section("pools", Pools).values()]
    if zones := [zone for place in places if (zone := getattr(place, "zone", None))]:
        return zones
    raise SettingsError("set carbon.electricity_maps.zones, or a zone for a pool or an endpoint")
