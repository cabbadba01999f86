"""What the lines of each kind of export say."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from vqmon.errors import VqmonError
from vqmon_engine.analysis.reconcile.naming import Models
from vqmon_engine.analysis.reconcile.records import Options, Record, records
from vqmon_model.durations import DAY_S

# What bills list apart from the model, by its unit in a call's `usage`.
FEES = {"web search": "web_searches", "file search": "storage_searches"}
_CLOUDS = {
    "aws": r"aws|amazon|bedrock",
    "azure": r"azure|microsoft|foundry",
    "google": r"google|gcp|vertex|gemini",
    "openai": r"openai",
    "anthropic": r"anthropic|claude",
}
_MODEL_SERVICES = re.compile(
    r"bedrock|openai|foundry|cognitive services|azure ai|vertex|gemini|generative ?language"
    r"|agent platform|anthropic|claude",
    re.IGNORECASE,
)
# Where a FOCUS file may name the model, the most telling first.
_DESCRIBING = (
    "x_sku_meter_name", "x_usage_type", "sku_meter", "charge_description", "x_sku_description",
    "service_name", "resource_id", "resource_name", "sku_id",
)  # fmt: skip
_TELLING_COLUMNS = (
    ("charge_period_start", "billed_cost"),  # FOCUS
    ("start_time", "amount_value"),  # OpenAI
    ("start_time", "num_model_requests"),
    ("start_time", "end_time", "object"),
    ("usage_date_utc", "cost_usd"),  # Anthropic
    ("usage_date_utc", "usage_output_tokens"),
    ("starting_at", "ending_at"),
)
_MOST_PROBLEMS = 20
_LONGEST_PERIOD_DAYS = 400


class Line(NamedTuple):
    provider: str
    start: int  # in days since 1970
    end: int
    model: str = ""  # or a fee, or whatever else was charged; empty for a total
    usd: float | None = None
    list_usd: float | None = None
    rounding_usd: float = 0.0
    counts: dict[str, float] = {}  # noqa: RUF012  # `requests`, and as an event has them
    usage: dict[str, float] = {}  # noqa: RUF012
    tier: str = ""
    billing: dict[str, str] = {}  # noqa: RUF012
    is_long: bool = False  # in the dearer tier of context


@dataclass
class Bill:
    lines: list[Line] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # the first few
    unread: int = 0


class _Row:
    """Its methods raise ValueError with the column and the reason."""

    def __init__(self, record: Record, usd_per_unit: float | None) -> None:
        self.record, self._usd_per_unit = record, usd_per_unit

    def text(self, *names: str) -> str:
        return next(filter(None, map(self.record.cells.get, names)), "")

    def number(self, *names: str, whole: bool = False) -> float | None:
        value: float | None = self._read(
            names, lambda t: self.record.notation.number(t, whole=whole)
        )
        if value is not None and not math.isfinite(value):
            raise ValueError(f"`{names[0]}` is not a finite number")
        return value

    def counts(self, **columns: str | tuple[str, ...]) -> dict[str, float]:
        found = {
            name: self.number(*([names] if isinstance(names, str) else names), whole=True)
            for name, names in columns.items()
        }
        return {name: count for name, count in found.items() if count is not None}

    def days(self, starts: tuple[str, ...], ends: tuple[str, ...] = ()) -> tuple[int, int]:
        start, end = (self._read(names, self.record.notation.time) for names in (starts, ends))
        if start is None:
            raise ValueError(f"`{starts[0]}` is empty")
        first, length = int(start // DAY_S), round(((end or start) - start) / DAY_S)
        if not 0 <= length <= _LONGEST_PERIOD_DAYS:
            raise ValueError(f"its period is {length:,} days long")
        return first, first + max(length, 1)

    def in_dollars(self, amount: float | None, currency: str) -> float | None:
        if amount is None or currency.upper() in ("", "USD"):
            return amount
        if self._usd_per_unit is None:
            raise VqmonError(
                f"{self.record.place} is in {currency[:10]!r}: give --exchange-rate, the dollars "
                "for one"
            )
        return amount * self._usd_per_unit

    def _read(self, names: Iterable[str], convert: Callable[[str], float]) -> Any:
        for name in names:
            if name in self.record.cells:
                try:
                    return convert(self.record.cells[name])
                except ValueError as error:
                    raise ValueError(f"`{name}`: {error}") from None
        return None


def read_bill(
    paths: Iterable[Path], models: Models, options: Options, usd_per_unit: float | None = None
) -> Bill:
    bill = Bill()
    left_out: dict[str, list[float]] = defaultdict(lambda: [0, 0.0])
    for path in dict.fromkeys(paths):
        for record in records(path, _is_export, options, bill.notes):
            try:
                line = _line(_Row(record, usd_per_unit), models)
            except ValueError as error:
                bill.unread += 1
                if bill.unread <= _MOST_PROBLEMS:
                    bill.problems.append(f"{record.place}: {error}")
                continue
            if line.provider in _CLOUDS:
                bill.lines.append(line)
            else:
                left_out[line.model][0] += 1
                left_out[line.model][1] += line.usd or 0
    for what, (rows, usd) in sorted(left_out.items()):
        bill.notes.append(f"Left out: {what}, ${usd:,.2f} in {rows:,} of the rows.")
    return bill


def _is_export(columns: frozenset[str]) -> bool:
    return any(map(columns.issuperset, _TELLING_COLUMNS))


def _line(row: _Row, models: Models) -> Line:
    columns = row.record.columns
    if row.record.problem:
        raise ValueError(row.record.problem)
    if "charge_period_start" in columns:
        return _focus(row, models)
    if "start_time" in columns:
        line = Line("openai", *row.days(("start_time",), ("end_time",)))
        return _openai_cost(row, line) if "amount_value" in columns else _openai_usage(row, line)
    line = Line("anthropic", *row.days(("usage_date_utc", "starting_at"), ("ending_at",)))
    is_cost = not columns.isdisjoint(("cost_usd", "amount"))
    return _anthropic_cost(row, line) if is_cost else _anthropic_usage(row, line)


def _fee_in(text: str) -> str:
    return next((fee for fee in FEES if fee in text.lower().replace("_", " ")), "")


def _openai_cost(row: _Row, line: Line) -> Line:
    item = row.text("line_item")  # such as `batch api | gpt-4o, cached input`
    if item and not row.text("amount_value"):  # a day without charges has neither
        raise ValueError("`amount_value` is empty")
    model, _, side = item.rpartition("| ")[2].partition(", ")
    model = re.sub(r" (audio|image|text)$", "", model)
    tokens = row.number("quantity", whole=True) if row.text("quantity_unit") == "tokens" else None
    counts = {}
    if tokens is not None and side:
        counts["output_tokens" if "output" in side else "input_tokens"] = tokens
        counts["cache_read_tokens"] = tokens if "cached" in side else 0
    return line._replace(
        model=_fee_in(item) or row.text("model") or model,
        usd=row.in_dollars(row.number("amount_value"), row.text("amount_currency")),
        counts=counts,
    )


def _openai_usage(row: _Row, line: Line) -> Line:
    counts = row.counts(
        requests="num_model_requests",
        input_tokens="input_tokens",
        cache_read_tokens="input_cached_tokens",
        cache_write_tokens="input_cache_write_tokens",
        output_tokens="output_tokens",
    )
    usage = row.counts(
        input_audio_tokens="input_audio_tokens",
        cache_audio_read_tokens="input_cached_audio_tokens",
        output_audio_tokens="output_audio_tokens",
        input_image_tokens="input_image_tokens",
        cache_image_read_tokens="input_cached_image_tokens",
        output_image_tokens="output_image_tokens",
        input_characters="characters",
        input_audio_seconds="seconds",
        images="images",
    )
    is_batch = row.text("batch").lower() in ("true", "1")
    tier = "batch" if is_batch else row.text("service_tier").removesuffix("-tier")
    return line._replace(model=row.text("model"), counts=counts, usage=usage, tier=tier)


def _anthropic_cost(row: _Row, line: Line) -> Line:
    kind = row.text("cost_type")
    other = "" if kind.startswith("token") else kind.replace("_", " ")
    line = line._replace(model=_fee_in(kind) or other or row.text("model"))
    if "cost_usd" in row.record.columns:  # the Console rounds each row to a cent
        usd = row.number("cost_usd")
        is_rounded = usd is not None and round(usd, 2) == usd
        return line._replace(
            usd=usd, list_usd=row.number("list_price_usd"), rounding_usd=0.005 * is_rounded
        )
    cents = (row.number(name) for name in ("amount", "list_amount"))
    usd, listed = (row.in_dollars(n and n / 100, row.text("currency")) for n in cents)
    return line._replace(usd=usd, list_usd=listed)


def _anthropic_usage(row: _Row, line: Line) -> Line:
    found = row.counts(
        uncached=("usage_input_tokens_no_cache", "uncached_input_tokens"),
        short=("usage_input_tokens_cache_write_5m", "cache_creation_ephemeral_5m_input_tokens"),
        long=("usage_input_tokens_cache_write_1h", "cache_creation_ephemeral_1h_input_tokens"),
        reads=("usage_input_tokens_cache_read", "cache_read_input_tokens"),
        output=("usage_output_tokens", "output_tokens"),
    )
    if not found:
        return line
    reads, long = found.get("reads", 0), found.get("long", 0)
    writes = found.get("short", 0) + long
    billing = {"speed": row.text("speed"), "region": row.text("inference_geo")}
    return line._replace(
        model=row.text("model_version", "model"),
        counts={
            "input_tokens": found.get("uncached", 0) + reads + writes,
            "cache_read_tokens": reads,
            "cache_write_tokens": writes,
            "cache_write_1h_tokens": long,
            "output_tokens": found.get("output", 0),
        },
        usage=row.counts(web_searches=("web_search_count", "server_tool_use_web_search_requests")),
        tier="batch" if "batch" in row.text("service_tier", "usage_type").lower() else "",
        billing={name: term for name, term in billing.items() if term in ("fast", "us")},
        is_long=re.match(r">|[1-9]", row.text("context_window")) is not None,
    )


def _focus(row: _Row, models: Models) -> Line:
    service = row.text("service_name")
    seller = row.text("service_provider_name", "provider_name", "provider") + " | " + service
    start, end = row.days(("charge_period_start",), ("charge_period_end",))
    usd, listed = row.number("x_billed_cost_in_usd"), row.number("x_list_cost_in_usd")  # Azure
    if usd is None:
        currency = row.text("billing_currency")
        usd, listed = (
            row.in_dollars(row.number(n), currency) for n in ("billed_cost", "list_cost")
        )
    if usd is None:
        raise ValueError("`BilledCost` is empty")
    line = Line("", start, end, usd=usd, list_usd=listed or None)
    description = row.text("x_sku_meter_name", "charge_description", "x_usage_type")
    if not _MODEL_SERVICES.search(f"{seller} {row.text('charge_description')}"):
        return line._replace(model="services other than models")
    if (category := row.text("charge_category").lower()) not in ("usage", ""):
        return line._replace(model=f"charges of the category {category[:20]}")
    model = next(filter(None, (models.named_in(row.text(name)) for name in _DESCRIBING)), None)
    is_other = description and not re.search(r"(?i)token|bedrock|gemini", description + service)
    if model is None and is_other:
        return line._replace(model=f"charges of {service[:40]} that name no model")
    for part in seller.lower().split(" | "):
        for cloud, names in _CLOUDS.items():
            if re.search(names, part):
                return line._replace(provider=cloud, model=model or description)
    return line._replace(model="charges of other providers")
