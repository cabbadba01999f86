"""Experiments."""

from vqmon_dashboards.catalogue import changes, sql
from vqmon_dashboards.catalogue.model import Kind, Panel, Unit, View
from vqmon_model.notation import METRICS

_NONE = "No experiment ran in this range. Assign arms with vqmon.variant(name, arms)."
# Choosing a variant chooses its experiment, since an arm means nothing without its control.
_CHOSEN = sql.unless_all(
    "variant", f"startsWith({sql.choice('variant')}, concat(x.experiment, ': '))"
)
_RUNNING = f"""FROM experiments AS x
    WHERE x.started < toDateTime(t_to) AND x.ts >= toDateTime(t_from) AND {_CHOSEN}"""
_IN_SCOPE = f"r.experiment IN (SELECT x.experiment {_RUNNING})"
_NAMES = {name: label[0].upper() + label[1:] for name, (label, *_) in METRICS.items()}
_METRIC = sql.translated("r.metric", _NAMES)
# A chart cannot give each line its unit, so the line's name does.
_UNITS = {"${}": " in USD", "{} s": " in s", "{} g": " in g", "{}%": " from 0 to 1", "{}": ""}
_METRIC_IN_UNIT = sql.translated(
    "r.metric", {name: of.label + _UNITS[of.pattern] for name, of in METRICS.items()}
)
_PATTERN = sql.translated("r.metric", {name: of.pattern for name, of in METRICS.items()})
_RISING = [name for name, of in METRICS.items() if of.better > 0]
_ARM = "concat(r.experiment, ': ', r.arm)"
_INTERVAL = sql.columns({
    name: sql.written(f"r.{name.lower()}", "pattern", plus="+")
    for name in ("Difference", "Low", "High")
})  # fmt: skip
_WORDS = dict.fromkeys(("Arm", "Metric", "Role", "Board", "Name"), Unit.TEXT)
_NO_ROLLOUT = "No rollout yet. `vqmon rollout start` gives an arm to more users as it proves safe."

VIEW = View("experiments", "Experiments", "Which arm should ship?", (
    Panel(
        "rollouts", Kind.TABLE, "Rollouts",
        "Which share of users has each arm now, whatever the range?", Unit.TEXT,
        sql.finish(f"""
            SELECT x.experiment AS "Experiment", x.arm AS "Arm", x.state AS "State",
                x.percent / 100 AS "Share", toDateTime(x.ts) AS "Since",
                if(x.state = 'running', if(x.waiting = '', 'It has only just begun this step.',
                    x.waiting), x.reason) AS "Why"
            FROM rollouts AS x WHERE {_CHOSEN}
            ORDER BY x.state = 'running' DESC, x.ts DESC LIMIT 50"""),
        width=24, units={"State": Unit.STATE, "Share": Unit.SHARE, "Since": Unit.TIME},
        empty=_NO_ROLLOUT,
    ),
    Panel(
        "rollout_steps", Kind.TABLE, "Rollout steps", "Who took each step, and why?", Unit.TEXT,
        sql.finish(f"""
            SELECT toDateTime(x.ts) AS "Time", concat(x.experiment, ': ', x.arm) AS "Arm",
                toString(x.action) AS "Step", x.percent / 100 AS "Share", x.actor AS "By",
                x.reason AS "Why"
            FROM rollout_steps AS x
            WHERE {_CHOSEN} AND (x.experiment, x.started) IN (
                SELECT experiment, started FROM rollout_steps
                WHERE {sql.between("ts", "t_from", "t_to + 1")}
                UNION ALL SELECT experiment, started FROM rollouts WHERE state = 'running'
            )
            ORDER BY x.ts DESC LIMIT 100"""),
        width=24, units={"Time": Unit.TIME, "Step": Unit.STATE, "Share": Unit.SHARE},
        empty="No rollout took a step in this range.",
    ),
    Panel(
        "verdicts", Kind.TABLE, "Verdicts", "What does all data so far say? Look at any time.",
        Unit.TEXT,
        sql.finish(f"""
            SELECT x.experiment AS "Experiment", x.verdict AS "Verdict", x.users AS "Users",
                x.started AS "Started", x.summary AS "Why",
                arrayStringConcat(x.warnings, ' ') AS "Warning"
            {_RUNNING} ORDER BY x.started DESC, x.experiment LIMIT 50"""),
        width=24, units={"Verdict": Unit.STATE, "Users": Unit.COUNT, "Started": Unit.TIME},
        empty=_NONE,
    ),
    Panel(
        "intervals", Kind.LINES, "Primary metric, arm minus control",
        "Has the anytime-valid interval narrowed enough to leave out zero?", Unit.NUMBER,
        sql.finish(f"""
            SELECT {sql.time_of("r.ts")}, concat({_ARM}, ' (', {_METRIC_IN_UNIT}, ')')
                AS series,
                argMax(r.difference, r.ts) AS value, argMax(r.low, r.ts) AS low,
                argMax(r.high, r.ts) AS high
            FROM experiment_intervals AS r
            WHERE {_IN_SCOPE} AND r.role = 'primary' AND r.low IS NOT NULL AND r.high IS NOT NULL
                AND {sql.between("r.ts", "step_from", "t_to + 1")}
            GROUP BY time, series ORDER BY time, series"""),
        width=24, empty="No interval yet: an experiment needs enough users in each arm.",
        finest_s=86_400,
    ),
    Panel(
        "guardrails", Kind.TABLE, "Guardrails", "Is each arm no worse than its margin allows?",
        Unit.WRITTEN,
        sql.finish(f"""
            WITH {_PATTERN} AS pattern
            SELECT {_ARM} AS "Arm", {_METRIC} AS "Metric", r.guardrail AS "State", {_INTERVAL},
                {sql.written("r.margin", "pattern")} AS "Margin"
            FROM experiment_results AS r WHERE {_IN_SCOPE} AND r.guardrail != ''
            ORDER BY "Arm", "Metric" LIMIT 100"""),
        width=24, units={**_WORDS, "State": Unit.STATE}, empty=_NONE,
    ),
    Panel(
        "arms", Kind.TABLE, "Every metric", "How does each arm differ from its control?",
        Unit.WRITTEN,
        sql.finish(f"""
            WITH {_PATTERN} AS pattern
            SELECT {_ARM} AS "Arm", {_METRIC} AS "Metric",
                if(r.role = 'other', '', toString(r.role)) AS "Role",
                {sql.written("r.control_value", "pattern")} AS "Control",
                {sql.written("r.value", "pattern")} AS "This arm", {_INTERVAL},
                multiIf(r.withheld != '', 'withheld', r.low IS NULL, 'too little data',
                    NOT r.significant, 'no clear change',
                    (r.difference > 0) = has({_RISING}, r.metric),
                    'better', 'worse') AS "Result"
            FROM experiment_results AS r WHERE {_IN_SCOPE}
            ORDER BY "Arm", r.role = 'primary' DESC, "Metric" LIMIT 200"""),
        width=24, units={**_WORDS, "Result": Unit.STATE}, empty=_NONE,
    ),
    changes.REPLAYS,
    Panel(
        "leaderboard", Kind.TABLE, "Leaderboard",
        "Which wins head to head? Elo ratings with 95% intervals, whatever the range. "
        "Compare only within a board.",
        Unit.COUNT,
        sql.finish("""
            SELECT concat(l.board, if(l.league > 1, concat(', league ', l.league), '')) AS "Board",
                l.name AS "Name", l.rating AS "Rating", l.low AS "Low", l.high AS "High",
                l.comparisons AS "Comparisons", l.win_rate AS "Wins"
            FROM leaderboard AS l ORDER BY l.board, l.league, l.rating DESC LIMIT 100"""),
        width=24, units={**_WORDS, "Wins": Unit.SHARE},
        empty="No preferences yet. Send feedback with versus_call_id, or let the judge compare.",
    ),
))  # fmt: skip
