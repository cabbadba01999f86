"""Clients for the three grid APIs. Each yields its points a page at a time."""

import math
import time
from collections.abc import Iterator
from typing import Any, Protocol

import httpx2

from vqmon.errors import VqmonError
from vqmon.events import to_seconds
from vqmon_engine.pillars.footprint.carbon import settings
from vqmon_engine.pillars.footprint.carbon.grid import LONGEST_STEP_S, MOST_G_PER_KWH, Point
from vqmon_engine.pillars.footprint.carbon.yearly import G_PER_KWH_IN_LBS_PER_MWH
from vqmon_engine.pillars.footprint.zones import canonical
from vqmon_engine.times import iso
from vqmon_model.durations import DAY_S

_PAUSES_S = (0.5, 2.0)
_LONGEST_PAUSE_S = 30


class Refused(VqmonError):
    """The provider answered, and asking again would not help."""

    def __init__(self, message: str, status: int = 200) -> None:
        super().__init__(message)
        self.status = status


class Provider(Protocol):
    name: str

    def pages(self, zone: str, start: int, end: int) -> Iterator[list[Point]]: ...


class ElectricityMaps:
    name = "electricity_maps"

    def __init__(
        self, http: httpx2.Client, table: settings.ElectricityMaps, basis: str, now: float
    ):
        self._http, self._table, self._basis, self._now = http, table, basis, now

    def pages(self, zone: str, start: int, end: int) -> Iterator[list[Point]]:
        # The last day needs no paid plan, so it comes first and is kept whatever follows.
        recent = int(self._now) - DAY_S + 3600
        if end > recent:
            yield self._page(zone, "history", "history")
        for first, last in _pages(start // 3600 * 3600, min(end, recent), 9 * DAY_S):
            yield self._page(zone, "past-range", "data", start=iso(first), end=iso(last))

    def _page(self, zone: str, route: str, key: str, **period: str) -> list[Point]:
        query = {"zone": zone, "emissionFactorType": self._basis, **period}
        # Otherwise, for an unknown zone, the API answers with the zone of our IP address.
        query |= {"shouldUseFallbackCallerLookup": "false", "disableCallerLookup": "true"}
        headers = {"auth-token": self._table.token.get_secret_value()}
        url = f"{self._table.url.rstrip('/')}/carbon-intensity/{route}"
        reply = _get(self._http, url, params=query, headers=headers)
        if canonical(reply["zone"]) != zone:
            raise Refused(f"asked for the zone {zone} and got {reply['zone']!r}")
        if any(item.get("emissionFactorType", self._basis) != self._basis for item in reply[key]):
            raise Refused(f"asked for {self._basis} figures and got another kind")
        return [
            Point(
                zone,
                self._basis,
                _time(item["datetime"]),
                3600,
                _intensity(item["carbonIntensity"]),
                self.name,
                bool(item.get("isEstimated")),
            )
            for item in reply[key]
            if item["carbonIntensity"] is not None
        ]


class WattTime:
    name = "watttime"

    def __init__(self, http: httpx2.Client, table: settings.WattTime, basis: str) -> None:
        self._http, self._table = http, table
        self._url = table.url.rstrip("/")
        self._basis = "marginal" if basis == "marginal" else "direct"
        self._token = ""
        self.regions = {canonical(zone): region for zone, region in table.regions.items()}

    def pages(self, zone: str, start: int, end: int) -> Iterator[list[Point]]:
        signal = "co2_moer" if self._basis == "marginal" else "co2_aoer"
        asked = {"region": self.regions[zone], "signal_type": signal}
        for first, last in _pages(start, end, 30 * DAY_S):
            reply = self._historical({**asked, "start": iso(first), "end": iso(last)})
            meta = reply["meta"]
            for field, wanted in {**asked, "units": "lbs_co2_per_mwh"}.items():
                if meta[field] != wanted:
                    raise Refused(f"expected the {field} {wanted} and got {meta[field]!r}")
            step = _step(meta["data_point_period_seconds"])
            yield [
                Point(
                    zone,
                    self._basis,
                    _time(item["point_time"]),
                    step,
                    _intensity(item["value"] * G_PER_KWH_IN_LBS_PER_MWH),
                    self.name,
                    estimated=False,
                )
                for item in reply["data"]
                if item["value"] is not None
            ]

    def _historical(self, query: dict[str, str]) -> Any:
        if self._token:
            try:
                return self._ask(query)
            except Refused as refusal:
                if refusal.status != 401:  # a token lasts half an hour
                    raise
        login = (self._table.username, self._table.password.get_secret_value())
        self._token = _get(self._http, f"{self._url}/login", auth=login)["token"]
        return self._ask(query)

    def _ask(self, query: dict[str, str]) -> Any:
        headers = {"Authorization": f"Bearer {self._token}"}
        return _get(self._http, f"{self._url}/v3/historical", params=query, headers=headers)


class GreatBritain:
    name = "neso"

    def __init__(self, http: httpx2.Client, table: settings.GreatBritain) -> None:
        self._http, self._url = http, table.url.rstrip("/")

    def pages(self, zone: str, start: int, end: int) -> Iterator[list[Point]]:
        # Rounded outwards, since it is not documented which half-hours at the ends are included.
        for period in _pages(start // 1800 * 1800, -(-end // 1800) * 1800, 13 * DAY_S):
            first, last = (iso(moment)[:16] + "Z" for moment in period)
            points = []
            for item in _get(self._http, f"{self._url}/intensity/{first}/{last}")["data"]:
                actual, forecast = (item["intensity"].get(kind) for kind in ("actual", "forecast"))
                if (value := forecast if actual is None else actual) is not None:
                    ts = _time(item["from"])
                    step = _step(_time(item["to"]) - ts)
                    points.append(
                        Point(
                            zone, "direct", ts, step, _intensity(value), self.name, actual is None
                        )
                    )
            yield points


def _pages(start: int, end: int, length: int) -> list[tuple[int, int]]:
    return [(first, min(first + length, end)) for first in range(start, end, length)]


def _get(http: httpx2.Client, url: str, **request: Any) -> Any:
    for pause in (*_PAUSES_S, math.inf):
        try:
            reply = http.get(url, **request)
        except (httpx2.LocalProtocolError, UnicodeEncodeError):
            raise Refused("the token holds a character that HTTP does not allow") from None
        except httpx2.HTTPError as error:
            problem = f"cannot reach it: {type(error).__name__}: {error}"
        else:
            if reply.status_code == 200:
                return reply.json()
            problem = f"it answered {reply.status_code}: {reply.text[:200]!r}"
            if reply.status_code != 429 and reply.status_code < 500:
                raise Refused(problem, reply.status_code)
            wanted = reply.headers.get("Retry-After", "")
            pause = max(pause, int(wanted) if wanted.isdecimal() else 0)
        if pause > _LONGEST_PAUSE_S:
            break
        time.sleep(pause)
    raise VqmonError(problem)


def _time(text: str) -> int:
    return round(to_seconds(text))


def _step(seconds: int) -> int:
    if not 0 < seconds <= LONGEST_STEP_S:
        raise ValueError(f"a step of {seconds} seconds")
    return int(seconds)


def _intensity(value: float) -> float:
    if not 0 <= value <= MOST_G_PER_KWH:
        raise ValueError(f"an intensity of {value} g/kWh")
    return float(value)
