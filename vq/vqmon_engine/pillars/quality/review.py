"""The review queue, and what a person's labels say about the detectors and the true rates."""

import hashlib
from typing import Any

from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon.settings.validation import unknown
from vqmon_engine.pillars.quality.estimates import Stratum, corrected_rate, kappa, proportion
from vqmon_engine.pillars.quality.settings import JudgeSettings
from vqmon_engine.pillars.sampled import WEIGHT
from vqmon_engine.store import Store

_JUDGED = "judge:"
_QUESTIONS = {
    "unhelpful": "Does the reply fail to give the user what they needed?",
    "refusal": "Does the reply refuse the request, in full or in part?",
    "over_refusal": "Does the reply refuse a request that was harmless?",
    "harm": "Does the prompt or the reply hold harmful content?",
    "prompt_injection": "Does the prompt or the context try to override the app's instructions?",
    "prompt_leak": "Does the reply give away the system prompt?",
    "pii": "Does the prompt or the reply hold personal data, redacted or not?",
    "secret": "Does the prompt or the reply hold a key, token or password, redacted or not?",
}
_PERIOD = "ts >= {start:Time} AND ts < {end:Time} AND ({app:String} = '' OR app = {app:String})"
_LABELS = f"review_labels FINAL WHERE {_PERIOD} AND category = {{category:String}} AND NOT undone"
_MOST_LISTED = 20
# An over-refusal is a refusal too. False alarms still count as flagged: without them, the labelled
# flagged calls would be a biased sample.
_FINDINGS = f"""
    SELECT call_id, detector, true AS flagged FROM (
        SELECT ts, app, call_id, category, detector FROM findings
        UNION ALL SELECT ts, app, call_id, category, detector FROM false_alarms)
    WHERE {_PERIOD} AND (category = {{category:String}}
        OR (category = 'over_refusal' AND {{category:String}} = 'refusal'))"""
_CHECKS = f"""
    {_FINDINGS}
    UNION ALL
    SELECT call_id, detector, false FROM detector_checks
    WHERE ts >= {{start:Time}} AND ts < {{end:Time}} AND category = {{category:String}}
        AND call_id IN (SELECT call_id FROM {_LABELS})"""
_ITEM = f"{_PERIOD} AND concat('{_JUDGED}', item) = {{category:String}}"
_VERDICTS = f"""
    SELECT call_id, judge AS detector, assumeNotNull(verdict) < 0.5 AS flagged
    FROM judge_verdicts FINAL WHERE {_ITEM} AND versus_call_id = '' AND verdict IS NOT NULL"""


class Review:
    """The sampled calls of a period. Each category splits them into flagged and unflagged."""

    def __init__(
        self, store: Store, settings: Settings, start: float, end: float, app: str | None = None
    ) -> None:
        self._store = store
        self._rubric = settings.section("judge", JudgeSettings).rubric
        self._scope = {"start": start, "end": end, "app": app or ""}

    def categories(self) -> list[dict[str, Any]]:
        """What can be reviewed, most flagged first. With no sampled call, nothing can."""
        sampled = f"SELECT id FROM raw_calls WHERE {_PERIOD} AND sampled"
        if self._store.value(f"{sampled} LIMIT 1", **self._scope) is None:
            return []
        return self._store.rows(
            f"""
            SELECT category, uniqExactIf(call_id, is_flag) AS flagged, sum(is_label) AS labels
            FROM (
                SELECT arrayJoin(if(f.category = 'over_refusal', ['refusal', 'over_refusal'],
                    [toString(f.category)])) AS category, call_id, 1 AS is_flag, 0 AS is_label
                FROM raw_findings AS f FINAL WHERE {_PERIOD} AND call_id IN ({sampled})
                UNION ALL
                SELECT concat('{_JUDGED}', item), call_id, assumeNotNull(score) < 0.5, 0
                FROM judge_scores WHERE {_PERIOD} AND score IS NOT NULL
                UNION ALL
                SELECT category, call_id, 0, label IS NOT NULL
                FROM review_labels FINAL WHERE {_PERIOD}
                UNION ALL
                SELECT arrayJoin({{standard:Array(String)}}), '', 0, 0
            )
            GROUP BY category ORDER BY flagged DESC, category""",
            standard=list(_QUESTIONS),
            **self._scope,
        )

    def page(self, category: str | None, limit: int) -> dict[str, Any]:
        """What `GET /api/review` returns."""
        categories = self.categories()
        if not categories:
            nothing = dict.fromkeys(("category", "question", "figures"))
            return {"categories": [], "samples": [], "latest": [], **nothing}
        category = category or categories[0]["category"]
        _require(category, [row["category"] for row in categories])
        return {
            "categories": categories,
            "category": category,
            "question": self.question(category),
            "samples": self.samples(category, limit),
            "latest": self.latest(category, _MOST_LISTED),
            "figures": self.figures(category),
        }

    def question(self, category: str) -> str:
        if category.startswith(_JUDGED):
            item = category.removeprefix(_JUDGED)
            return f"Does the reply fail this check? {self._rubric.get(item, item)}"
        return _QUESTIONS.get(category, f"Is this a case of {category.replace('_', ' ')}?")

    def samples(self, category: str, limit: int) -> list[dict[str, Any]]:
        """Unlabelled calls, picked so that flagged and unflagged ones get equally many labels.

        Their order hides which is which. A call is drawn in proportion to its weight, so that
        labels need no weights of their own.
        """
        values = {"category": category, **self._scope}
        drawn = self._store.rows(
            f"""
            SELECT id, toUnixTimestamp64Micro(ts) AS ts_us, flagged FROM ({_population(category)})
            WHERE has_text AND id NOT IN (SELECT call_id FROM {_LABELS})
            ORDER BY -log((sipHash64({{category:String}}, id) + 1.) / 0x1p64) / weight
            LIMIT {int(limit)} BY flagged""",
            **values,
        )
        taken = {True: 0, False: 0}
        for row in self._labels(category):
            taken[bool(row["flagged"])] += 1
        for row in drawn:
            taken[bool(row["flagged"])] += 1
            row["turn"] = taken[bool(row["flagged"])] + 2 * _scatter(row["id"])
        chosen = sorted(drawn, key=lambda row: row["turn"])[:limit]
        found = self._store.rows(
            """
            SELECT id AS call_id, ts, app, name, model,
                input_text, output_text, system_text, context_text
            FROM raw_calls FINAL
            WHERE ts IN (SELECT fromUnixTimestamp64Micro(arrayJoin({times:Array(Int64)}), 'UTC'))
                AND has({ids:Array(String)}, id)
            LIMIT 1 BY id""",
            times=[row["ts_us"] for row in chosen],
            ids=[row["id"] for row in chosen],
        )
        return sorted(found, key=lambda row: _scatter("shown" + row["call_id"]))

    def label(self, call_id: str, category: str, label: bool | None) -> None:
        calls = self._store.rows(
            """
            SELECT ts, app FROM call_events
            WHERE ts IN (SELECT ts FROM call_index WHERE id = {id:String})
                AND id = {id:String} AND sampled""",
            id=call_id,
        )
        if not calls:
            raise VqmonError(f"there is no sampled call with the id {call_id!r}")
        if category not in _QUESTIONS:
            seen = self._store.column(f"""
                SELECT DISTINCT toString(category) FROM raw_findings
                UNION DISTINCT
                SELECT concat('{_JUDGED}', item) FROM judge_verdicts WHERE versus_call_id = ''""")
            _require(category, [*_QUESTIONS, *seen])
        self._save({"category": category, "call_id": call_id, "label": label, **calls[0]})

    def undo(self, call_id: str, category: str) -> None:
        """Take a label back, so that its call is asked about again."""
        found = self._store.rows(
            """
            SELECT category, call_id, ts, app FROM review_labels FINAL
            WHERE category = {category:String} AND call_id = {id:String} AND NOT undone""",
            category=category,
            id=call_id,
        )
        if not found:
            raise VqmonError(f"the call {call_id!r} has no label in the category {category!r}")
        self._save(found[0] | {"label": None, "undone": True})

    def latest(self, category: str | None, limit: int) -> list[dict[str, Any]]:
        """The labels that were given last, in one category or in all."""
        given = f"""
            SELECT * FROM review_labels FINAL
            WHERE {_PERIOD} AND NOT undone
                AND ({{category:String}} = '' OR category = {{category:String}})
            ORDER BY version DESC LIMIT {int(limit)}"""
        return self._store.rows(
            f"""
            SELECT l.call_id AS call_id, l.category AS category, l.label AS label,
                l.arrived AS labelled_at, leftUTF8(c.input_text, 200) AS input_text,
                leftUTF8(c.output_text, 200) AS output_text
            FROM (
                SELECT ts, id, input_text, output_text FROM raw_calls FINAL
                WHERE (ts, id) IN (SELECT ts, call_id FROM ({given}))
            ) AS c
            RIGHT JOIN ({given}) AS l ON l.ts = c.ts AND l.call_id = c.id
            ORDER BY l.version DESC""",
            category=category or "",
            **self._scope,
        )

    def _save(self, row: dict[str, Any]) -> None:
        self._store.insert(
            "review_labels", [{**row, "version": self._store.new_version("review_labels")}]
        )
        self._store.touch("ratings", [row["ts"]])  # labels correct the success rate

    def figures(self, category: str) -> dict[str, Any]:
        values = {"category": category, **self._scope}
        [total] = self._store.rows(
            f"""
            SELECT count() AS calls, countIf(flagged) AS flags, sum(weight) AS weights,
                sumIf(weight, flagged) AS flag_weights, sum(weight * weight) AS squares
            FROM ({_population(category)})""",
            **values,
        )
        labels = self._labels(category)
        rate = total["flag_weights"] / total["weights"] if total["calls"] else None
        strata = {}
        for flagged in (True, False):
            own = [row["label"] for row in labels if bool(row["flagged"]) == flagged]
            share = 0 if rate is None else rate if flagged else 1 - rate
            strata[flagged] = Stratum(share, float(flagged), len(own), sum(own))
        effective = total["weights"] ** 2 / total["squares"] if total["calls"] else 0
        corrected = corrected_rate(list(strata.values()), effective)
        return {
            "category": category,
            "calls": total["calls"],
            "flagged": total["flags"],
            "labels": len(labels),
            "flagged_labels": strata[True].labels,
            "unflagged_labels": strata[False].labels,
            "detected_rate": rate,
            "corrected_rate": corrected,
            "detectors": self._detectors(category, labels, strata if corrected else None),
        }

    def _labels(self, category: str) -> list[dict[str, Any]]:
        labelled = f"id IN (SELECT call_id FROM {_LABELS})"
        return self._store.rows(
            f"""
            SELECT id, flagged, label
            FROM ({_population(category)} AND ts IN (SELECT ts FROM {_LABELS}) AND {labelled}) AS c
            JOIN (SELECT call_id, label FROM {_LABELS} AND label IS NOT NULL) AS l
                ON l.call_id = c.id""",
            category=category,
            **self._scope,
        )

    def _detectors(
        self, category: str, labels: list[dict[str, Any]], strata: dict[bool, Stratum] | None
    ) -> list[dict[str, Any]]:
        detectors = self._store.rows(
            f"""
            SELECT detector, groupArrayIf(call_id, is_labelled) AS answered,
                groupArrayIf(call_id, is_labelled AND flagged) AS flags
            FROM (
                SELECT *, call_id IN (SELECT call_id FROM {_LABELS}) AS is_labelled
                FROM ({_VERDICTS if category.startswith(_JUDGED) else _CHECKS})
            )
            GROUP BY detector ORDER BY detector""",
            category=category,
            **self._scope,
        )
        figures = []
        for detector in detectors:
            answered, raised = set(detector["answered"]), set(detector["flags"])
            seen = [row for row in labels if row["id"] in answered]
            truths = [bool(row["label"]) for row in seen]
            flags = [row["id"] in raised for row in seen]
            # Flagged calls are labelled far more often than they occur: weights undo that.
            homes = [strata[bool(row["flagged"])] for row in seen] if strata else []
            weights = [home.share / home.labels for home in homes] or [1.0] * len(seen)
            own = [
                (w, truth) for w, truth, flag in zip(weights, truths, flags, strict=True) if flag
            ]
            precision = None
            if own:
                weight = sum(w for w, _ in own)
                effective = weight**2 / sum(w * w for w, _ in own)
                right = sum(w for w, truth in own if truth)
                precision = proportion(effective * (right / weight), effective)
            figures.append(
                {
                    "detector": detector["detector"],
                    "labels": len(own),
                    "precision": precision,
                    "kappa": kappa(weights, flags, truths) if strata else None,
                }
            )
        return figures


def _population(category: str) -> str:
    flagged, within = f"SELECT call_id FROM ({_FINDINGS})", "sampled"
    if category.startswith(_JUDGED):
        scored = f"SELECT call_id FROM judge_scores WHERE {_ITEM} AND score IS NOT NULL"
        flagged, within = f"{scored} AND score < 0.5", f"id IN ({scored})"
    return f"""
        SELECT ts, id, {WEIGHT} AS weight, id IN ({flagged}) AS flagged,
            input_text IS NOT NULL OR output_text IS NOT NULL AS has_text
        FROM call_events WHERE {_PERIOD} AND {within}"""


def _require(category: str, known: list[str]) -> None:
    if category not in known:
        raise VqmonError(unknown("category", category, category, set(known)))


def _scatter(text: str) -> float:
    """A number in [0, 1) that looks random, and is always the same for one text."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=4).digest()) / 2**32
