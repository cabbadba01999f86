"""The findings of a period with their examples, and where each series stands."""

from collections import Counter
from typing import Any

from vqmon_engine.analysis.drift.features import WORD
from vqmon_engine.analysis.drift.series import TOPICS
from vqmon_engine.store import Store

_APP = "({app:String} = '' OR app = {app:String})"
_KEYWORDS = 5
_Row = dict[str, Any]


def findings(store: Store, start: float, end: float, app: str | None = None) -> list[_Row]:
    """Those that lasted into the period, open ones first."""
    found = store.rows(
        f"""
        SELECT * FROM drift_findings
        WHERE since < {{end:Time}} AND (ended IS NULL OR ended >= {{start:Time}}) AND {_APP}
        ORDER BY ended IS NULL DESC, ts DESC, app, series""",
        start=start,
        end=end,
        app=app or "",
    )
    examples = store.rows(
        """
        SELECT finding_id, call_id, input_text, output_text FROM drift_examples
        WHERE has({ids:Array(String)}, finding_id) ORDER BY rank""",
        ids=[finding["id"] for finding in found],
    )
    for finding in found:
        finding["examples"] = [
            {name: row[name] for name in ("call_id", "input_text", "output_text")}
            for row in examples
            if row["finding_id"] == finding["id"]
        ]
        finding["keywords"] = _keywords(store, finding) if finding["series"] in TOPICS else []
    return found


def standing(store: Store, start: float, end: float, app: str | None = None) -> list[_Row]:
    """The last check of each series in the period."""
    return store.rows(
        f"""
        SELECT * FROM drift_scores WHERE ts >= {{start:Time}} AND ts < {{end:Time}} AND {_APP}
        ORDER BY app, series, ts DESC LIMIT 1 BY app, series""",
        start=start,
        end=end,
        app=app or "",
    )


def unjudged(series: list[_Row]) -> dict[str, str]:
    """The apps in `standing` that cannot be fully checked for drift yet, each with the reason."""
    states: dict[str, set[str]] = {}
    for row in series:
        states.setdefault(row["app"], set()).add(row["state"])
    return {
        app: "is still learning" if "learning" in own else "has too few users"
        for app, own in states.items()
        if "learning" in own or own == {"too few users"}
    }


def _keywords(store: Store, finding: _Row) -> list[str]:
    """Words that the examples share and other texts do not. They are users' text: never stored."""
    others = store.column(
        """
        SELECT text FROM drift_texts
        WHERE app = {app:String} AND series = {series:String} AND text IS NOT NULL
            AND hour < {since:Time} AND hour >= {since:Time} - INTERVAL 7 DAY
        ORDER BY draw LIMIT 1000""",
        **finding,
    )
    texts = [text for row in finding["examples"] if (text := row[TOPICS[finding["series"]]])]
    own, usual = _counts(texts), _counts(others)
    lift = {
        word: count / len(texts) - 2 * usual[word] / max(len(others), 1)
        for word, count in own.items()
        if count > 1
    }
    return sorted((w for w in lift if lift[w] > 0), key=lambda w: (-lift[w], w))[:_KEYWORDS]


def _counts(texts: list[str]) -> Counter[str]:
    return Counter(word for text in texts for word in set(WORD.findall(text[:500].casefold())))
