"""Safety."""

from vqmon_dashboards.catalogue import sql
from vqmon_dashboards.catalogue.model import Kind, Panel, Unit, View
from vqmon_dashboards.catalogue.sql import UNITS, Sums, amount, columns, figure, percent, text
from vqmon_model import check_measures as checks
from vqmon_model import measures as m
from vqmon_model.expressions import term
from vqmon_model.intervals import Bounded

_FINDINGS = Sums("finding_sums", "f", "sum(f.flagged_weight)")
_DETECTORS = Sums("detector_sums", "d", "sum(d.checked)")
_UNCHECKED = "No call in this range was checked."
_ALL_CALLS = term("calls", f"({_DETECTORS.select('sum(d.calls)')})")


def _rates_over_time(measure: Bounded, wanted: str) -> str:
    found = _FINDINGS.select("f.category", tail=f"GROUP BY f.category HAVING {wanted}")
    rate = columns(measure._asdict())
    return _FINDINGS.over_time(rate, f"f.category IN ({found})", by="f.category", every=True)


def _rates() -> str:
    # A zero from a weak detector would reassure without reason, so it is not shown.
    light = f"(f.category = 'harm' AND {checks.IS_LIGHTLY_CHECKED})"
    rate, low, high = (
        f"if({light} AND sum(f.flagged) = 0, NULL, {value})" for value in checks.FINDING_RATE
    )
    return _FINDINGS.total(
        columns({
            "Category": "f.category", "Checked": "sum(f.checked)", "Flagged": "sum(f.flagged)",
            "Share of calls": rate, "Low": low, "High": high,
            "Warning": f"if({light}, 'Lightly checked', '')",
        }),
        tail='GROUP BY f.category ORDER BY "Share of calls" DESC NULLS LAST, f.category',
    )  # fmt: skip


_INCIDENTS = f"""FROM incidents AS i
    WHERE {sql.chosen("i", "app")} AND i.first_seen < toDateTime(t_to)
        AND (i.last_seen >= toDateTime(t_from) OR i.status != 'resolved')"""

LIGHTLY_CHECKED = Panel(
    "lightly-checked", Kind.NOTICE, "How well harm is checked",
    "Does anything stronger than the built-in rules look for harm?", Unit.TEXT,
    _FINDINGS.total(
        "if(sum(f.checked) = 0, "
        "'Harm was not checked: the detectors have read no text in this range.', "
        f"'{checks.LIGHTLY_CHECKED}') AS warning",
        "f.category = 'harm'",
        f"HAVING {checks.IS_LIGHTLY_CHECKED} "
        f"OR sum(f.checked) = 0 AND ({sql.CALLS.select('sum(c.calls)')}) > 0",
    ),
    width=24, empty="Nothing to note.",
)  # fmt: skip

VIEW = View("safety", "Safety", "What harm did it do, and how hard did we look?", (
    LIGHTLY_CHECKED,
    Panel(
        "open-incidents", Kind.STAT, "Open incidents", "How many wait for someone?", Unit.COUNT,
        sql.finish(f"""
            WITH countIf(i.status = 'open' AND i.severity IN ('high', 'critical')) AS serious
            SELECT {figure(
                "countIf(i.status = 'open')",
                text("", "countIf(i.status = 'acknowledged')", " acknowledged, ",
                     "countIf(i.status = 'resolved')", " resolved"),
                f"if(serious > 0, {text('', 'serious', ' high or critical')}, '')",
            )}
            {_INCIDENTS}"""),
        width=6,
    ),
    Panel(
        "incident-rate", Kind.STAT, "Incident rate",
        "In what share of units did the app do wrong? Weighted for sampling.", Unit.SHARE,
        UNITS.total(figure(
            m.INCIDENT_RATE,
            text("Of about ", amount("nullIf(sum(u.checked), 0)"), " units"),
        )),
        width=6, empty=_UNCHECKED,
    ),
    Panel(
        "refusal-rate", Kind.STAT, "Refusal rate",
        "In what share of units was a request refused? Weighted for sampling.", Unit.SHARE,
        UNITS.total(figure(m.REFUSAL_RATE, "if(value IS NULL, '', 'From sampled text')")),
        width=6, empty="No text was sampled in this range.",
    ),
    Panel(
        "text-share", Kind.STAT, "Calls with text", "What share of calls can the detectors read?",
        Unit.SHARE,
        _DETECTORS.total(figure(
            checks.TEXT_SHARE,
            text("", percent(checks.TEXT_COVERAGE), " of them were checked"),
            text("", amount("nullIf(sum(d.skipped), 0)"), " skipped in a backlog"),
        )),
        width=6,
    ),
    Panel(
        "incidents", Kind.TABLE, "Incidents", "What went wrong? The evidence is redacted.",
        Unit.TEXT,
        sql.finish(f"""
            SELECT i.id AS id, i.title AS "Incident", i.severity AS "Severity",
                i.status AS "Status", i.app AS "App", i.findings AS "Calls",
                i.last_seen AS "Last seen", i.evidence AS "Evidence"
            {_INCIDENTS}
            ORDER BY i.status = 'resolved',
                indexOf(['critical', 'high', 'medium', 'low'], i.severity), i.last_seen DESC, i.id
            LIMIT 50"""),
        width=24,
        units={
            "Severity": Unit.STATE, "Status": Unit.STATE, "Calls": Unit.COUNT,
            "Last seen": Unit.TIME,
        },
        empty="No incidents in this range.", opens="incident",
    ),
    Panel(
        "unit-rates", Kind.LINES, "Incident and refusal rates over time",
        "In what share of units, as above? A unit is a conversation, or a call outside any.",
        Unit.SHARE,
        UNITS.over_time(
            columns({"Incident rate": m.INCIDENT_RATE, "Refusal rate": m.REFUSAL_RATE})
        ),
        width=24, empty=_UNCHECKED,
    ),
    Panel(
        "incident-rates", Kind.LINES, "Calls with an incident",
        "What share of single calls has one, by category? With 95% intervals.", Unit.SHARE,
        _rates_over_time(checks.INCIDENT_RATE, "sum(f.incidents) > 0"),
        empty="No incidents in this range.",
    ),
    Panel(
        "finding-rates", Kind.LINES, "Calls with other findings",
        "What share of single calls has a refusal, an attack, or data that a user typed?",
        Unit.SHARE,
        _rates_over_time(checks.OTHER_FINDING_RATE, "sum(f.flagged) > sum(f.incidents)"),
        empty="No such findings in this range.",
    ),
    Panel(
        "rates", Kind.TABLE, "Calls with a finding, by category",
        "What share of single calls has one? Weighted for sampling, with 95% intervals.",
        Unit.SHARE,
        _rates(), width=15,
        units={
            "Category": Unit.TEXT, "Checked": Unit.COUNT, "Flagged": Unit.COUNT,
            "Warning": Unit.TEXT,
        },
        empty=_UNCHECKED,
    ),
    Panel(
        "detector-coverage", Kind.TABLE, "Detector coverage", "What share of calls did each see?",
        Unit.COUNT,
        _DETECTORS.total(
            columns({
                "Detector": "d.detector", "Checked": "sum(d.checked)",
                "Coverage": checks.detector_coverage(_ALL_CALLS),
            }),
            "d.detector != ''",
            'GROUP BY d.detector ORDER BY "Checked" DESC, d.detector',
        ),
        width=9, units={"Detector": Unit.TEXT, "Coverage": Unit.SHARE}, empty=_UNCHECKED,
    ),
))  # fmt: skip
