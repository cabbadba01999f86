"""Pieces of the panels' SQL.

It is written as Grafana's ClickHouse plugin reads it, with two macros for the range, which the page
fills in too. `filters` says how the filters get in.
"""

import re
import textwrap
from collections.abc import Mapping, Sequence
from itertools import zip_longest

from vqmon_dashboards.catalogue import filters
from vqmon_dashboards.catalogue.filters import choice as choice
from vqmon_dashboards.catalogue.filters import unless_all as unless_all
from vqmon_model.dimension_days import tiles
from vqmon_model.encoding import before
from vqmon_model.expressions import Expr, staged
from vqmon_model.measures import MIN_COVERAGE
from vqmon_model.where import DIMENSIONS, Source, Where, quoted

Value = str | Expr

PLACED = ("app", "model", "variant", "provider", "environment", "release")  # for `chosen`
_MOST_SERIES = 7
# These views hold each call's own name, but the `name` filter means the root call's name.
_BY_OWN_NAME = ("call_sums", "health_sums", "rule_sums")
# Ranges up to so many hours are drawn in steps of so many seconds; longer ones by the day.
_STEPS = {8: 300, 26: 1800, 74: 3600, 194: 10_800, 386: 21_600}


def _up(time: str, size: int) -> str:
    return f"intDiv({time} + {size - 1}, {size}) * {size}"


def _down(time: str, size: int | str) -> str:
    return f"intDiv({time}, {size}) * {size}"


# Each may use those before it.
_CONSTANTS = {
    "t_from": _down("toUInt32($__fromTime)", 300),
    "t_to": _up("toUInt32($__toTime)", 300),
    "t_step": "multiIf({}, 86400)".format(
        ", ".join(f"t_to - t_from <= {hours} * 3600, {step}" for hours, step in _STEPS.items())
    ),
    "t_grain": "multiIf(t_step < 3600, 300, t_step < 86400, 3600, 86400)",
    "step_from": _down("t_from", "t_step"),
}


def finish(body: str) -> str:
    """Tidy a query and put the constants that it uses before it."""
    text = textwrap.dedent(body).strip()
    used: list[str] = []
    for name, value in reversed(_CONSTANTS.items()):
        if re.search(rf"\b{name}\b", " ".join([text, *used])):
            used.insert(0, f"{value} AS {name}")
    if not used:
        return text
    rest = f",{text.removeprefix('WITH')}" if text.startswith("WITH") else f"\n{text}"
    return "WITH " + ",\n    ".join(used) + rest


def fill(
    sql: str, start: int, end: int, labels: Mapping[str, str | Sequence[str]], by: str = "app"
) -> str:
    """As the page runs it. `labels` has a value or several for each filtered dimension."""
    sql = sql.replace("$__fromTime", f"toDateTime({start:d})")
    sql = sql.replace("$__toTime", f"toDateTime({end:d})")
    values = {n: (own,) if isinstance(own, str) else tuple(own) for n, own in labels.items() if own}
    return filters.for_page(sql, Where(values), by)


def chosen(alias: str, *names: str) -> str:
    """Applies the filters on the named columns, or else on app, model and variant."""
    return filters.only(alias, names or ("app", "model", "variant"))


def between(column: str, start: str = "t_from", end: str = "t_to") -> str:
    return f"({column} >= toDateTime({start}) AND {before(column, end)})"


def steps(alias: str) -> str:
    """The rollup rows that a chart's steps are summed from."""
    return f"{alias}.grain = t_grain AND {between(f'{alias}.bucket', 'step_from')}"


def time_of(column: str, step: str = "t_step") -> str:
    return f"toDateTime({_down(f'toUInt32({column})', step)}, 'UTC') AS time"


def named(column: str, absent: str = "(none)") -> str:
    return f"if({column} = '', '{absent}', toString({column}))"


def text(*parts: Value) -> str:
    """Joins literal text and SQL values, which alternate. It is '' if a value is null."""
    pairs = zip_longest(parts[::2], parts[1::2])
    terms = [
        str(term)
        for words, value in pairs
        for term in (f"'{words}'", value)
        if term not in (None, "''")
    ]
    return f"coalesce(concat({', '.join(terms)}), '')"


def clock(time: str) -> str:
    return f"formatDateTime({time}, '%b %d, %H:%i', 'UTC')"


def decimal(value: Value, places: int = 2) -> str:
    return f"toDecimalString(toFloat64({value}), {places})"


def amount(value: Value) -> str:
    """A number to three digits, such as 0.00421, 17.5 or 1.23M."""
    power = "toInt32(floor(log10(abs(ifNotFinite(assumeNotNull(x), 0)) + 1e-12)))"
    thousands = f"least(3, greatest(0, intDiv({power}, 3)))"
    digits = f"round(x / pow(1000, {thousands}), 2 - {power} + 3 * {thousands})"
    words = f"concat({digits}, ['', 'k', 'M', 'B'][1 + {thousands}])"
    return f"arrayMap(x -> {words}, [toFloat64({value})])[1]"


def written(value: Value, pattern: str, plus: str = "") -> str:
    """To three digits and with its unit, as commands print it. `notation` has the patterns."""
    size = f"abs(assumeNotNull(toFloat64({value}))) * if(endsWith({pattern}, '%'), 100, 1)"
    groups = "extractAll(reverse(toDecimalString(x, 0)), '.{1,3}')"
    rounded = "toDecimalString(round(x, 2 - toInt32(floor(log10(x + 1e-12)))), 10)"
    digits = (
        f"if(x >= 1000, reverse(arrayStringConcat({groups}, ',')), "
        f"toString(toDecimal128OrZero({rounded}, 10)))"
    )
    number = f"arrayMap(x -> replaceOne({pattern}, '{{}}', {digits}), [{size}])[1]"
    return f"if({value} IS NULL, NULL, concat(if({value} < 0, '-', '{plus}'), {number}))"


def translated(column: str, words: Mapping[str, str], otherwise: str = "") -> str:
    # A dollar sign before a brace would be a variable to Grafana.
    given = ", ".join(map(quoted, words.values()))
    return f"transform(toString({column}), {list(words)}, [{given}], {quoted(otherwise)})"


def percent(share: Value) -> str:
    return f"concat({amount(f'100 * {share}')}, '%')"


def coverage(share: Value) -> str:
    """A percentage rounded down, so that 89.96% is not flagged as "90%"."""
    return f"concat(floor(100 * {share} + 1e-9, 1), '%')"


def partly_known(share: Value, of: str) -> str:
    """A warning for a figure that rests on too few of its units or requests."""
    words = text("Known for only ", coverage(share), f" of {of}")
    return f"if({share} > 0 AND {share} < {MIN_COVERAGE}, {words}, '')"


def figure(value: Value, note: str = "''", warning: str = "''") -> str:
    """The columns of a stat."""
    return f"{value} AS value,\n    {note} AS note,\n    {warning} AS warning"


def columns(named_values: Mapping[str, Value]) -> str:
    return ",\n    ".join(f'{value} AS "{name}"' for name, value in named_values.items())


class Sums:
    """Queries over a rollup view, within the range and the filters."""

    def __init__(self, view: str, alias: str, size: str, detail: Source = "sums") -> None:
        """`detail` has the dimensions that the sums lack. Without it, those are not obeyed."""
        self._view, self._alias, self._detail = view, alias, detail
        self._size = size  # ranks the series of a chart

    def _from(self, is_chart: bool) -> str:
        alias, start = self._alias, "step_from" if is_chart else "t_from"
        kept = [name for name in DIMENSIONS if Where({name: ()}).fits_sums(self._detail == "units")]
        if self._view in _BY_OWN_NAME:
            kept.remove("name")
        views = [(self._view, steps(alias) if is_chart else tiles("t_from", "t_to", of=alias))]
        if self._detail == "facts":
            views.append(("facts", between(f"{alias}.ts", start)))
        elif self._detail == "units":
            by_step = ("unit_figures", between(f"{alias}.bucket", start))
            views.append(by_step if is_chart else (filters.FEWEST_UNITS, "1"))
        return f"FROM {filters.rows(alias, kept, self._detail, *views)}"

    def select(self, what: str, where: str = "1", tail: str = "") -> str:
        """A subquery over the whole range."""
        return f"SELECT {what}\n{self._from(is_chart=False)} AND {where}\n{tail}".rstrip()

    def total(self, what: str, where: str = "1", tail: str = "") -> str:
        return finish(self.select(what, where, tail))

    def using(
        self, measures: Mapping[str, Value], what: str, group: str = "", tail: str = ""
    ) -> str:
        """Selects `what` from the measures by name, so that a long formula is written out once."""
        formulas = {name: one for name, one in measures.items() if isinstance(one, Expr)}
        labels = {name: one for name, one in measures.items() if name not in formulas}

        def summed(terms: str) -> str:
            both = ", ".join(filter(None, [columns(labels), terms]))
            return self.select(both, tail=group and f"GROUP BY {group}")

        rows = staged(formulas, summed, *labels)
        return finish(f"SELECT {what}\nFROM ({rows}) AS m\n{tail}")

    def over_time(self, what: str, where: str = "1", by: str = "", every: bool = False) -> str:
        """With `by`, a series for `every` value, or for the commonest and one for the rest."""
        keys, series = "time", ""
        if by:
            label = named(by)
            if not every:
                ranked = f"GROUP BY {by} ORDER BY {self._size} DESC, {by} LIMIT {_MOST_SERIES}"
                label = f"if({by} IN ({self.select(by, where, ranked)}), {label}, '(others)')"
            keys, series = "time, series", f" {label} AS series,"
        return finish(
            f"SELECT {time_of(f'{self._alias}.bucket')},{series}\n    {what}\n"
            f"{self._from(is_chart=True)} AND {where}\n"
            f"GROUP BY {keys}\nORDER BY {keys}"
        )


UNITS = Sums("unit_sums", "u", "sum(u.units)", "units")
CALLS = Sums("call_sums", "c", "sum(c.calls + c.requests)", "facts")
