"""How filters get into the panels' SQL: macros, which the page and Grafana each expand.

The page knows its filters, so it reads the sums whenever they keep those dimensions apart. Grafana
gets one text for all values of its variables. A variable holds `all` or a label in hex, since none
of Grafana's formats escapes a backslash.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple, cast

from vqmon_model.breakdown import key_of
from vqmon_model.dimension_days import listed, unit_figures
from vqmon_model.dimensions import PLACE, PLACE_SQL
from vqmon_model.fact_sums import OF_FACTS
from vqmon_model.facts import CALL_LABELS
from vqmon_model.where import DIMENSIONS, TAG, Source, Where, key_sql

ALL = "all"
# Grafana's variables, with the dimension that each is about. The label of a tag is KEY=VALUE.
VARIABLES = {name: name for name in ("app", "model", "variant", "environment", "release")} | {
    "tag": TAG
}
EVERY = (*DIMENSIONS, TAG)
BY = "$__by"  # the value in `units AS u` of the dimension to break down by
USED = "$__used"  # an array of the dimensions that are filtered or broken down by
# The units of the range, from the fewest rows that keep the dimensions in use apart.
FEWEST_UNITS = "$__units"
_OF_CALLS = ("bucket", *PLACE, "variants", *CALL_LABELS)  # the labels of `call_sums`

_MACRO = re.compile(r"\$__(?:only|rows)\[(.*?)\]", re.DOTALL)


class _Macro(NamedTuple):
    alias: str
    dimensions: list[str]  # those that the table, or the sums, keep apart
    source: Source  # of the table, or of the detail
    sums: str = ""
    sums_in_range: str = ""
    detail: str = ""  # `facts`, or a view with the columns of `sums` and every dimension
    detail_in_range: str = ""

    @classmethod
    def read(cls, match: re.Match[str]) -> "_Macro":
        alias, dimensions, source, *views = match[1].split("|")
        return cls(alias, dimensions.split(), cast(Source, source), *views)

    def of_sums(self, condition: str) -> str:
        return f"{self.sums} AS {self.alias}\nWHERE {self.sums_in_range} AND {condition}"

    def of_detail(self, condition: str, sql: str) -> str:
        """`sql` is the whole query."""
        rows = f"{self.detail} AS {self.alias}"
        if self.source != "facts":
            return f"{rows}\nWHERE {self.detail_in_range} AND {condition}"
        sums = "".join(
            f", {OF_FACTS[name]} AS {name}" for name in self.used(sql) if name in OF_FACTS
        )
        return f"""(
            SELECT {", ".join(_OF_CALLS)}{sums} FROM (
                SELECT *, toStartOfFiveMinutes(ts) AS bucket, {PLACE_SQL} FROM {rows} FINAL
                WHERE {self.detail_in_range} AND {condition}
            ) AS f GROUP BY {", ".join(_OF_CALLS)}
        ) AS {self.alias} WHERE 1"""

    def used(self, sql: str) -> list[str]:
        """The columns that the query reads of its rows."""
        names = set(re.findall(rf"\b{self.alias}\.(\w+)", _MACRO.sub("", sql)))
        return sorted(names & {*_OF_CALLS, *OF_FACTS} if self.source == "facts" else names)


def only(alias: str, dimensions: Iterable[str] = EVERY, source: Source = "sums") -> str:
    """A condition that applies the filters on these dimensions of a table."""
    return f"$__only[{alias}|{' '.join(dimensions)}|{source}]"


def rows(alias: str, dimensions: Iterable[str], source: Source, *views: tuple[str, str]) -> str:
    """What follows FROM, with a WHERE. Each view, of sums and then of detail, has its range."""
    parts = (alias, " ".join(dimensions), source, *(part for view in views for part in view))
    return f"$__rows[{'|'.join(parts)}]"


def to_hex(text: str) -> str:
    return text.encode(errors="replace").hex()


def choice(name: str) -> str:
    """The chosen label, or '' for all. It serves only while a single one is chosen."""
    return f"unhex(replaceOne('${{{name}}}', '{ALL}', ''))"


def unless_all(name: str, condition: str) -> str:
    return f"('${{{name}}}' = '{ALL}' OR {condition})"


def _kept_apart(sql: str) -> set[str]:
    """The dimensions that every part of the query can filter by, so all parts filter alike."""
    macros = map(_Macro.read, _MACRO.finditer(sql))
    each = [set(EVERY if macro.detail else macro.dimensions) for macro in macros]
    return set.intersection(*each) if each else set()


def obeyed(sql: str, where: Where) -> Where:
    kept = _kept_apart(sql)
    return Where({
        name: values
        for name, values in where.values.items()
        if (
            len(values) == 1 and values != ("",)
            if f"${{{name}}}" in sql
            else (TAG if name.startswith(TAG) else name) in kept
        )
    })  # fmt: skip


def obeyed_variables(sql: str) -> list[str]:
    kept = _kept_apart(sql)
    return [name for name, about in VARIABLES.items() if about in kept or f"${{{name}}}" in sql]


def for_page(sql: str, where: Where, by: str) -> str:
    where = obeyed(sql, where)

    def expand(match: re.Match[str]) -> str:
        macro = _Macro.read(match)
        if not macro.sums:
            return where.sql(macro.source, macro.alias)
        if where.values.keys() <= set(macro.dimensions):
            return macro.of_sums(where.sql("sums", macro.alias))
        return macro.of_detail(where.sql(macro.source, macro.alias), sql)

    used = listed([*where.values, *[by] * (BY in sql)])
    for name in VARIABLES:
        sql = sql.replace(f"${{{name}}}", to_hex(where.values.get(name, ("",))[0]) or ALL)
    return _finish(_MACRO.sub(expand, sql), used, key_sql(by, "units", "u"))


def for_grafana(sql: str) -> str:
    variables = obeyed_variables(sql)

    def chosen(alias: str, source: Source) -> str:
        names = [name for name in variables if name != "tag" or source != "sums"]
        return " AND ".join(_variable_test(name, source, alias) for name in names) or "1"

    def expand(match: re.Match[str]) -> str:
        macro = _Macro.read(match)
        alias = macro.alias
        if not macro.sums:
            return chosen(alias, macro.source)
        summed, detail = macro.of_sums(chosen(alias, "sums")), chosen(alias, macro.source)
        if "tag" not in variables:
            return summed
        if macro.detail == FEWEST_UNITS:
            return macro.of_detail(detail, sql)
        read = ", ".join(f"{alias}.{name}" for name in macro.used(sql))
        detail += f" AND '${{tag}}' != '{ALL}'"
        # The tag variable makes one side of the UNION false, so ClickHouse reads only the other.
        return (
            f"(\nSELECT {read} FROM {summed} AND '${{tag}}' = '{ALL}'\nUNION ALL\n"
            f"SELECT {read} FROM {macro.of_detail(detail, sql)}\n"
            f") AS {alias} WHERE 1"
        )

    of_tag = f"concat('{TAG}', splitByChar('=', {choice('tag')})[1])"
    used = [
        f"if('${{{name}}}' = '{ALL}', '', {of_tag if name == 'tag' else repr(name)})"
        for name in variables
    ]
    array = f"arrayFilter(d -> d != '', [{', '.join(used + [choice('by')] * (BY in sql))}])"
    return _finish(_MACRO.sub(expand, sql), array, key_of(choice("by")))


def _finish(sql: str, used: str, key: str) -> str:
    sql = sql.replace(FEWEST_UNITS, unit_figures("t_from", "t_to", USED))
    return sql.replace(USED, used).replace(BY, key)


def _variable_test(name: str, source: Source, alias: str) -> str:
    if name == "tag":
        pairs = f"mapKeys({alias}.tags), mapValues({alias}.tags)"
        test = f"arrayExists((k, v) -> concat(k, '=', v) = {choice(name)}, {pairs})"
    elif name == "variant":
        test = f"has({alias}.variants, {choice(name)})"
    else:
        test = f"{key_sql(name, source, alias)} = {choice(name)}"
    return unless_all(name, test)
