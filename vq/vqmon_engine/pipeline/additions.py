"""Adds to facts the data that is stored apart from calls: ratings, energy, findings and more."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from vqmon_engine.jobs import Windows
from vqmon_engine.pillars.safety import marks
from vqmon_engine.pipeline import reading
from vqmon_engine.store import Store
from vqmon_model.facts import Fact

_SHARE = {
    **{
        name: name
        for name in (
            "energy_j", "energy_source", "energy_coverage", "host_energy_j", "gpu_s",
            "gpu_cost_usd", "electricity_cost_usd", "site_zone", "site_pue",
        )
    },
    "embodied_g": "hardware_g",
}  # fmt: skip
_PRICE = {
    "token_cost_usd": "price_usd",
    **{name: name for name in ("price_source", "price_problem", "cache_saving_usd")},
}


def _rows(
    store: Store,
    facts: Collection[Fact],
    table: str,
    id_column: str,
    columns: str,
    where: str = "1",
) -> Iterator[tuple[Fact, list[Any]]]:
    if not facts:
        return
    by_key = {(fact.ts_us, fact.id): fact for fact in facts}
    lines = store.execute(f"""
        SELECT toUnixTimestamp64Micro(ts), {id_column}, {columns} FROM {table} FINAL
        WHERE {Windows.of_calls(by_key).calls(id_column)} AND {where} FORMAT JSONCompactEachRow""")
    for ts_us, id_, *row in msgspec.json.Decoder().decode_lines(lines):
        if fact := by_key.get((ts_us, id_)):
            yield fact, row


def _copy(
    store: Store, facts: Collection[Fact], table: str, fields: dict[str, str], where: str
) -> None:
    for fact, row in _rows(store, facts, table, "id", ", ".join(fields.values()), where):
        for name, value in zip(fields, row, strict=True):
            setattr(fact, name, value)


def add_ratings(store: Store, facts: Collection[Fact]) -> None:
    found = reading.ratings(store, [fact.id for fact in facts], of_calls=True)
    for fact in facts:
        rating = found.get(fact.id) or reading.Rating()
        fact.score_total, fact.scores, fact.value_total, fact.valuations = rating


def add_verdicts(store: Store, facts: Collection[Fact]) -> None:
    """Whether a call succeeded: by its review label, or else by the judge's whole rubric."""
    if not facts:
        return
    scope = Windows.of_calls([(fact.ts_us, fact.id) for fact in facts]).calls("call_id")
    found = store.columns(f"""
        SELECT call_id, argMax(verdict, by_person) FROM (
            SELECT call_id, toUInt8(NOT assumeNotNull(label)) AS verdict, 1 AS by_person
            FROM review_labels FINAL WHERE {scope} AND category = 'unhelpful' AND label IS NOT NULL
            UNION ALL
            SELECT call_id, min(assumeNotNull(score)) >= 0.5, 0
            FROM judge_scores WHERE {scope} AND score IS NOT NULL GROUP BY call_id
        ) GROUP BY call_id""")
    verdicts = dict(zip(*found.values(), strict=True))
    for fact in facts:
        fact.passed = verdicts.get(fact.id)


def add_shares(store: Store, facts: Collection[Fact]) -> None:
    """Copies in each call's share of its pool's energy, as the energy job worked it out."""
    _copy(store, facts, "call_energy", _SHARE, "energy_coverage IS NOT NULL")


def add_kept(store: Store, facts: Collection[Fact]) -> None:
    """The prices and sites that calls had before the derived tables were made again."""
    was_settled = "(price_usd IS NOT NULL OR price_problem = 'self-hosted')"
    _copy(store, facts, "call_costs", _PRICE, was_settled)
    site = {name: name for name in ("site_zone", "site_pue")}
    _copy(store, facts, "call_energy", site, "energy_j IS NOT NULL")


def add_checks(store: Store, facts: Collection[Fact]) -> None:
    """The findings, and what the safety and quality jobs made of the text."""
    found = defaultdict(set)
    for fact, (category, detector, weight, is_incident) in _rows(
        store, facts, "raw_findings", "call_id", "category, detector, weight, is_incident"
    ):
        found[fact.id].add(marks.Found(category, detector, float(weight), is_incident))
    with_text = [fact for fact in facts if fact.sample_weight]
    checks = {
        fact.id: _checked(*row)
        for fact, row in _rows(
            store, with_text, "text_checks", "call_id", "weight, detectors, categories"
        )
    }
    for fact in facts:
        sent = marks.parse(fact.mark)
        fact.mark = marks.as_text(
            marks.Mark(
                sent.sample_weight,
                sent.scan_weight,
                sent.watched,
                found=tuple(sorted(found.get(fact.id, ()))),
                **checks.get(fact.id, {}),
            )
        )
    for fact, row in _rows(
        store, with_text, "call_checks", "id", "text_health, rules_checked, rules_failed"
    ):
        fact.text_health, fact.rules_checked, fact.rules_failed = map(tuple, row)


def _checked(weight: float, detectors: list[str], categories: list[str]) -> dict[str, Any]:
    from vqmon_engine.pillars.safety.builtin.detectors import BUILT_IN

    rules = (*BUILT_IN, "conversation_rules")
    modelled = {what for by, what in zip(detectors, categories, strict=True) if by not in rules}
    return {
        "seen": True,
        "text_weight": float(weight),
        "detectors": tuple(sorted(set(detectors))),
        "categories": tuple(sorted(set(categories))),
        "modelled": tuple(sorted(modelled)),
    }
