"""Cost, value and carbon for each value of one dimension. Its keys are public, as `groups`."""

from dataclasses import dataclass

from vqmon_engine.store import Row, Store, matching
from vqmon_engine.wording import usd
from vqmon_model import breakdown
from vqmon_model.where import Where

MOST_GROUPS = 100_000
COLUMNS = ("key", *breakdown.COLUMNS)
_ADDING_UP = ("calls", "units", "cost_usd", "value_usd", "net_value_usd", "total_carbon_g")


@dataclass(frozen=True)
class Groups:
    by: str
    rows: list[Row]  # those that lose money first
    total: Row
    notes: list[str]

    @property
    def rest(self) -> Row:
        """What the total has beyond the rows. The notes say why, if it is anything."""
        return _rest(self.total, self.rows)


def read(
    store: Store, by: str, where: Where, start: float, end: float, limit: int = MOST_GROUPS
) -> Groups:
    sql = breakdown.table(by, where, start, end, with_total=True)
    order = f"key IS NOT NULL, {breakdown.LOSERS_FIRST}"
    found = store.rows(f"SELECT * FROM ({sql}) ORDER BY {order} LIMIT {limit + 2}")
    whole, *rows = map(_plain, found or [dict.fromkeys(COLUMNS)])
    is_cut, rows = len(rows) > limit, rows[:limit]
    notes = []
    if is_cut:
        notes.append(f"There are more groups than these {limit:,}: raise --limit.")
    elif amount := _rest(whole, rows)["value_usd"]:
        notes.append(
            f"The groups' values add up to {usd(abs(amount))} {'less' if amount > 0 else 'more'} "
            "than the total, as each one's imputed value rests on its own ratings alone."
        )
    unknown = [row["cost_usd"] for row in rows if row["value_usd"] is None and row["cost_usd"]]
    if unknown and whole["value_usd"] is not None:
        notes.append(
            f"Groups of unknown value: {len(unknown):,}. They have no net value, but that of the "
            f"total counts their cost of {usd(sum(unknown))}."
        )
    if [row["key"] for row in rows] == [None]:
        notes += filter(None, [matching.why_no_values(store, by, start, end)])
    return Groups(by, rows, whole, notes)


def total(store: Store, where: Where, start: float, end: float) -> Row:
    found = store.rows(breakdown.table(None, where, start, end))
    return _plain(found[0] if found else dict.fromkeys(COLUMNS))


def _rest(whole: Row, rows: list[Row]) -> Row:
    rest: Row = {}
    for name in _ADDING_UP:
        amounts = [whole[name] or 0, *(-row[name] for row in rows if row[name] is not None)]
        is_rounding = abs(sum(amounts)) <= 1e-6 * sum(map(abs, amounts))
        rest[name] = None if is_rounding else sum(amounts)
    return rest


def _plain(row: Row) -> Row:
    counts = {n: int(row[n]) for n in breakdown.COUNTS if row[n] is not None and row[n] % 1 == 0}
    return row | counts | {"key": row["key"] or None}
