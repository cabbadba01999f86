"""Changes to try: what `vqmon advise` suggests, and what `vqmon replay` found."""

from vqmon_dashboards.catalogue import sql
from vqmon_dashboards.catalogue.model import Kind, Panel, Unit

ADVICE = Panel(
    "advice", Kind.TABLE, "What to change",
    "What would save the most in a month, by the last 7 days, whatever the range? Savings overlap, "
    "and none says that quality will hold. vqmon advise lists all.",
    Unit.TEXT,
    sql.finish(f"""
        SELECT concat(a.target, ': ', a.change) AS "Change",
            a.saving_usd AS "Dollars a month", a.saving_g AS "Carbon a month",
            a.assumption AS "Assumes", a.test AS "Test"
        FROM advice AS a FINAL WHERE {sql.chosen("a", "app", "model")} ORDER BY a.rank LIMIT 5"""),
    width=24, units={"Dollars a month": Unit.USD, "Carbon a month": Unit.GRAMS},
    empty="No change worth making was found in the last 7 days. vqmon advise says what it lacks.",
)  # fmt: skip

ADVICE_NOTES = Panel(
    "advice-notes", Kind.NOTICE, "What the advice leaves out",
    "What could the savings not take into account?", Unit.TEXT,
    sql.finish("""
        SELECT concat('Advice of ', formatDateTime(a.ts, '%F %R'), ' UTC. ',
            arrayStringConcat(a.notes, ' ')) AS warning
        FROM advice AS a FINAL
        WHERE a.rank = 1 AND (notEmpty(a.notes) OR a.ts < now() - 86400)"""),
    width=24, empty="Nothing to note.",
)  # fmt: skip

REPLAYS = Panel(
    "replays", Kind.TABLE, "Replays",
    "How did a candidate answer real prompts? On the built-in page, a row opens its answers.",
    Unit.TEXT,
    sql.finish(f"""
        SELECT r.id AS id, r.candidate AS "Candidate", r.baseline AS "Baseline",
            r.filters AS "Only", r.started AS "Started", r.state AS "State", r.calls AS "Calls",
            r.spent_usd AS "Spent", r.summary AS "Found"
        FROM replays AS r FINAL WHERE {sql.between("r.started")}
        ORDER BY r.started DESC, r.id LIMIT 20"""),
    width=24, opens="replay",
    units={"Started": Unit.TIME, "State": Unit.STATE, "Calls": Unit.COUNT, "Spent": Unit.USD},
    empty="No replay began in this range. vqmon replay tries a model on stored prompts.",
)  # fmt: skip
