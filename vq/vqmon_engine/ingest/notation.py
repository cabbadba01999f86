"""Reads numbers and times as people and spreadsheets write them, and refuses to guess."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Literal

from vqmon.events import to_seconds

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy"]

_PLAIN = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
OBVIOUS_NUMBER = r"\d+(\.\d\d?|\.\d{4,})?|(0|\d{4,})\.\d{3}"
_OBVIOUS = re.compile(OBVIOUS_NUMBER, re.ASCII)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_SPACED = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_GROUPED = {
    "point": re.compile(r"[+-]?[1-9]\d{0,2}((,\d{3})+|(,\d\d)+,\d{3})(\.\d*)?", re.ASCII),
    "comma": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?", re.ASCII),
}
_ENOUGH_EVIDENCE = 200

UNIX_SECONDS = r"[1-3]\d{9}(\.\d+)?"
_UNIX_SECONDS = re.compile(UNIX_SECONDS, re.ASCII)
_NUMERIC_DATE = re.compile(r"(\d{1,4})([./-]) ?(\d{1,2})\2 ?(\d{1,4})(?!\d)\.?", re.ASCII)
_NAMED_DATE = re.compile(
    r"(?:[a-z]{3,9},? )??(?:(\d\d?)[ -]([a-z]{3})[a-z]*|([a-z]{3})[a-z]*\.? (\d\d?)),?[ -](\d{4})"
)
_CLOCK = re.compile(
    r"(?:[t ,]*(\d\d?):(\d\d)(?::(\d\d)([.,]\d+)?)? ?([ap]m)?)? ?(?:utc|gmt|z)?"
    r"(?:([+-])(\d\d?):?(\d\d)?)?(?: utc)?"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


class Notation:
    """One file's way of writing. Its other cells, read only on need, settle an ambiguous one."""

    def __init__(
        self,
        numbers: Callable[[], Iterable[str]] = tuple,
        times: Callable[[], Iterable[str]] = tuple,
        *,
        decimal: DecimalMark | None = None,
        date_order: DateOrder | None = None,
        prefer_point: bool = True,
    ) -> None:
        self._numbers, self._times = numbers, times
        self._given_decimal, self._given_order = decimal, date_order
        self._prefer_point = prefer_point

    def number(self, text: str, *, whole: bool = False) -> float:
        """Raises ValueError with the reason. `whole` says that the cell holds a count."""
        if _OBVIOUS.fullmatch(text):
            return float(text)
        bare = _bare(text)
        readings = _readings(bare)
        if not readings:
            raise ValueError(f"{text[:40]!r} is not a number")
        if not _EITHER.fullmatch(bare):
            return next(iter(readings.values()))
        if len(self._decimal_marks) == 1:
            return readings[next(iter(self._decimal_marks))]
        if whole:
            return max(readings.values(), key=abs)
        if self._prefer_point and "." in bare and not self._decimal_marks:
            return readings["point"]
        low, high = sorted(readings.values(), key=abs)
        raise ValueError(f"{text!r} may mean {low:g} or {high:g}: name the decimal mark")

    def time(self, text: str) -> float:
        """Unix seconds. A time without a zone is in UTC. Raises ValueError with the reason."""
        text = text.strip()
        if _UNIX_SECONDS.fullmatch(text):
            return float(text)
        if text[4:5] == "-" or text[8:9] == "T":
            with contextlib.suppress(ValueError):
                return to_seconds(text)
        if _readings(_bare(text)):
            return self._epoch(text)
        plain = " ".join(text.lower().split())
        date = _NUMERIC_DATE.match(plain) or _NAMED_DATE.match(plain)
        clock = date and _CLOCK.fullmatch(plain, date.end())
        if not date or not clock:
            raise ValueError(f"{text[:40]!r} is not a time such as 2026-01-31T12:00:00Z")
        day = self._date(date)
        try:
            return to_seconds(_iso(day, clock))
        except ValueError:
            raise ValueError(f"{text[:40]!r} is not a valid time") from None

    def _epoch(self, text: str) -> float:
        if re.fullmatch(r"\d([.,]\d{1,7})?[eE]\+?\d+", text):
            raise ValueError(f"{text!r} has been rounded by a spreadsheet")
        number = self.number(text)
        if 20_000 <= number < 80_000 or re.fullmatch(r"(19|20)\d{6}(\d{4}|\d{6})?", text):
            raise ValueError(f"{text!r} looks like a date as a number: write it as 2026-01-31")
        return epoch_seconds(number)

    def _date(self, match: re.Match[str]) -> tuple[int, int, int]:
        if match.re is _NAMED_DATE:
            name = match[2] or match[3]
            month = _MONTHS.index(name) + 1 if name in _MONTHS else 0
            return int(match[5]), month, int(match[1] or match[4])
        first, second, last = int(match[1]), int(match[3]), int(match[4])
        if len(match[1]) == 4:
            return first, second, last
        orders = {self._given_order} if self._given_order else _orders(match) or self._date_orders
        if len(match[4]) != 4 and not self._given_order and match[2] == "-":
            raise ValueError(f"{match[0]!r} does not show which part is the year")
        if len(orders) != 1 and first != second:
            raise ValueError(f"{match[0]!r} may have the day or the month first: name the order")
        year = last + 2000 * (last < 100)
        return (year, second, first) if "dmy" in orders else (year, first, second)

    @functools.cached_property
    def _decimal_marks(self) -> set[str]:
        if self._given_decimal:
            return {self._given_decimal}
        marks: list[str] = []
        for cell in self._numbers():
            if len(readings := _readings(_bare(cell))) == 1:
                marks += readings
                if len(marks) == _ENOUGH_EVIDENCE:
                    break
        return set(marks)

    @functools.cached_property
    def _date_orders(self) -> set[str]:
        dates = filter(None, map(_NUMERIC_DATE.match, self._times()))
        return {order for date in dates if len(date[1]) <= 2 for order in _orders(date)}


def epoch_seconds(number: float) -> float:
    """Seconds from Unix seconds, milli-, micro- or nanoseconds: since 2001 they do not overlap."""
    for scale in (1e9, 1e6, 1e3):
        if 1e9 <= number / scale < 4.1e9:
            return number / scale
    return number


def _bare(text: str) -> str:
    return _SPACED.sub("", text.replace("−", "-").replace("$", "", 1).strip())


def _readings(bare: str) -> dict[str, float]:
    """The value under each decimal mark that the text allows."""
    readings = {}
    for name, mark, grouping in (("point", ".", ","), ("comma", ",", ".")):
        digits = bare.replace(grouping, "") if _GROUPED[name].fullmatch(bare) else bare
        if grouping not in digits and _PLAIN.fullmatch(digits := digits.replace(mark, ".")):
            readings[name] = float(digits)
    return readings


def _orders(date: re.Match[str]) -> set[str]:
    if int(date[3]) > 12:
        return {"mdy"}
    return {"dmy"} if int(date[1]) > 12 or date[2] == "." else set()


def _iso(day: tuple[int, int, int], clock: re.Match[str]) -> str:
    hour, minute, second, fraction, half, sign, zone_hours, zone_minutes = clock.groups("")
    hours = int(hour or 0)
    if half:
        hours = hours % 12 + 12 * (half == "pm")
    moment = datetime(*day, hours, int(minute or 0), int(second or 0))  # noqa: DTZ001
    zone = f"{sign}{zone_hours:0>2}:{zone_minutes:0>2}" if sign else ""
    return moment.isoformat() + fraction + zone
