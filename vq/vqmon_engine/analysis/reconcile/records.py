"""Reads an export as flat records, whether it is CSV, JSON or Parquet."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vqmon.errors import VqmonError
from vqmon_engine.ingest import parquet
from vqmon_engine.ingest.notation import DateOrder, DecimalMark, Notation
from vqmon_engine.ingest.spreadsheets import NoHeaderError, Table, column_name
from vqmon_engine.ingest.textfiles import TextFile, open_text

MAX_JSON_BYTES = 256 << 20
_NULLS = frozenset(("", "--", "null", "NULL", "None", "\\N"))
_FIGURE = re.compile(r"cost$|cost_usd|price_usd|amount|tokens|quantity")
_TIME = re.compile(r"date|time|period")
_BETWEEN = re.compile(r"[\s\ufeff]*")
# Athena and other warehouses write FOCUS's `BilledCost` as `billedcost`.
_FOCUS_COLUMNS = {
    name.replace("_", ""): name
    for name in (
        "billed_cost", "billing_currency", "charge_category", "charge_description",
        "charge_period_end", "charge_period_start", "list_cost", "provider_name", "resource_id",
        "resource_name", "service_name", "service_provider_name", "sku_id", "sku_meter",
        "x_billed_cost_in_usd", "x_list_cost_in_usd", "x_sku_description", "x_sku_meter_name",
        "x_usage_type",
    )
}  # fmt: skip
_NOT_AN_EXPORT = "is not a cost or usage export of OpenAI or Anthropic, nor a FOCUS file"


class Options(NamedTuple):
    encoding: str | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None


class Record(NamedTuple):
    place: str
    columns: frozenset[str]  # those without a value too
    cells: dict[str, str]
    notation: Notation
    problem: str = ""


def records(
    path: Path, is_export: Callable[[frozenset[str]], bool], options: Options, notes: list[str]
) -> Iterator[Record]:
    """Raises VqmonError if the file cannot be read, or has no columns that `is_export` knows."""
    if _is_parquet(path):
        yield from _known(_parquet(path), is_export, str(path))
        return
    with open_text(path, options.encoding) as file:
        if file.head().lstrip().startswith((b"{", b"[")):
            yield from _known(_json(file), is_export, file.name)
        else:
            yield from _table(file, is_export, options)
        notes += (f"{file.name}: {note}" for note in file.notes)


def _name(column: str) -> str:
    return _FOCUS_COLUMNS.get(column.replace("_", ""), column)


def _known(
    found: Iterator[Record], is_export: Callable[[frozenset[str]], bool], name: str
) -> Iterator[Record]:
    for number, record in enumerate(found):
        if not number and not record.problem and not is_export(record.columns):
            raise VqmonError(f"{name} {_NOT_AN_EXPORT}")
        yield record


def _table(
    file: TextFile, is_export: Callable[[frozenset[str]], bool], options: Options
) -> Iterator[Record]:
    try:
        table = Table(
            file,
            lambda names: is_export(frozenset(map(_name, names))),
            is_number=lambda name: _FIGURE.search(name) is not None,
            is_time=lambda name: _TIME.search(name) is not None,
            decimal=options.decimal,
            date_order=options.date_order,
        )
    except NoHeaderError:
        raise VqmonError(f"{file.name} {_NOT_AN_EXPORT}") from None
    columns = frozenset(map(_name, table.names))
    for row in table:
        cells = {_name(name): cell for name, cell in row.cells.items() if cell not in _NULLS}
        yield Record(f"{file.name}:{row.line}", columns, cells, table.notation, row.problem)


def _json(file: TextFile) -> Iterator[Record]:
    """Pages of an API, one after another or in a list, or an object for each row."""
    content = bytearray()
    for chunk in file.chunks():
        content += chunk
        if len(content) > MAX_JSON_BYTES:
            raise VqmonError(f"{file.name} has over {MAX_JSON_BYTES >> 20} MiB of JSON: use CSV")
    text, position, notation = content.decode(errors="replace"), 0, Notation(decimal="point")
    values: list[Any] = []
    while (gap := _BETWEEN.match(text, position)) and gap.end() < len(text):
        try:
            value, position = json.JSONDecoder().raw_decode(text, gap.end())
        except (ValueError, RecursionError) as error:
            raise VqmonError(f"{file.name} is not valid JSON: {error}") from None
        values += value if isinstance(value, list) else [value]
    for number, row in enumerate((row for value in values for row in _rows(value)), 1):
        yield _record(f"{file.name}, row {number}", row, notation)
    if values and isinstance(values[-1], dict) and values[-1].get("has_more") is True:
        yield Record(file.name, frozenset(), {}, notation, "the export's next page is missing")


def _rows(value: Any) -> Iterator[Any]:
    match value:
        case {"data": list(buckets)}:
            yield from (row for bucket in buckets for row in _rows(bucket))
        case {"results": list(results), **bucket}:
            # An empty bucket still says that its day is covered.
            yield from ({**bucket, **r} if isinstance(r, dict) else r for r in results or [{}])
        case _:
            yield value


def _record(place: str, row: Any, notation: Notation) -> Record:
    if not isinstance(row, dict):
        return Record(place, frozenset(), {}, notation, "not a JSON object")
    flat = {}
    for title, value in row.items():
        inner = value.items() if isinstance(value, dict) else [("", value)]
        flat.update({_name(column_name(f"{title} {key}")): cell for key, cell in inner})
    texts = ((name, str(cell).strip()) for name, cell in flat.items())
    return Record(place, frozenset(flat), {n: t for n, t in texts if t not in _NULLS}, notation)


def _is_parquet(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with open(path, "rb") as file:
            return file.read(4) == parquet.MARK
    except OSError:
        return False  # `open_text` says why


def _parquet(path: Path) -> Iterator[Record]:
    notation = Notation(decimal="point")
    for number, row in enumerate(parquet.rows(path, str(path)), 1):
        yield _record(f"{path}, row {number}", row, notation)
