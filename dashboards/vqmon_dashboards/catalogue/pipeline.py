"""Pipeline."""

from vqmon_dashboards.catalogue import sql
from vqmon_dashboards.catalogue.model import Kind, Panel, Unit, View
from vqmon_dashboards.catalogue.sql import CALLS, amount, columns, figure, text
from vqmon_model import set_aside
from vqmon_model.call_measures import LAG, UNPRICED_SHARE
from vqmon_model.price_lines import override_lines
from vqmon_model.rejections import QUOTED_VALUES
from vqmon_model.unmatched import unmatched

DROPS = f"FROM raw_drops AS d FINAL WHERE {sql.between('d.ts')}"
REJECTED = f"FROM dead_letters AS r FINAL WHERE {sql.between('r.arrived')}"

_APP_DROPS = f"{DROPS} AND " + sql.unless_all("app", f"d.app IN ('', {sql.choice('app')})")
_WHY = "mapKeys(sumMap(c.unpriced_reasons))"
_LINES = f"arrayMax(arrayMap(why -> {override_lines('c.model', 'why')}, {_WHY}))"
_FILE_ORDER = "(length(r.origin), r.origin, r.reason)"  # so that line 9 comes before line 10
_AGE = "greatest(0, dateDiff('second', j.last_success, now()))"
_SET_ASIDE = set_aside.counted(sql.between("r.ts"), sql.chosen("r", "app"))

SET_ASIDE = Panel(
    "set-aside", Kind.NOTICE, "Events in no figure",
    "Were events of this range set aside?", Unit.TEXT,
    sql.finish(f"""
        SELECT replaceOne('{set_aside.SENTENCE.replace("`", "")}', '{{}}', toString(n)) AS warning
        FROM ({_SET_ASIDE}) WHERE n > 0"""),
    width=24, empty="Nothing to note.",
)  # fmt: skip

VIEW = View("pipeline", "Pipeline", "Can these numbers be trusted right now?", (
    Panel(
        "lag", Kind.STAT, "Delivery lag",
        "How long after its end was a call stored, in the last five minutes with any?",
        Unit.SECONDS,
        sql.finish(f"""
            SELECT {figure("anyOrNull(lag)", text("Mean at ", "anyOrNull(clock)"))}
            FROM (
                SELECT {LAG} AS lag, formatDateTime(c.bucket, '%b %d, %H:%i', 'UTC') AS clock
                FROM call_sums AS c
                WHERE c.grain = 300 AND c.timely > 0 AND {sql.chosen("c", *sql.PLACED)}
                    AND {sql.between("c.bucket", "greatest(t_from + 86400, t_to) - 86400")}
                GROUP BY c.bucket ORDER BY c.bucket DESC LIMIT 1
            )"""),
        width=4, empty="No call of the range's last day was stored within an hour.",
    ),
    Panel(
        "dropped", Kind.STAT, "Dropped events", "How many did senders have to give up?", Unit.COUNT,
        sql.finish(f"""
            SELECT {figure("sum(d.count)", warning="if(value > 0, 'Totals are too low', '')")}
            {_APP_DROPS}"""),
        width=4,
    ),
    Panel(
        "rejected", Kind.STAT, "Rejected events", "How many were unreadable or implausible?",
        Unit.COUNT,
        sql.finish(f"""
            SELECT {figure("count()", warning="if(value > 0, 'See vqmon rejected', '')")}
            {REJECTED}"""),
        width=4,
    ),
    Panel(
        "unpriced", Kind.STAT, "Unpriced requests", "What share has no cost?", Unit.SHARE,
        CALLS.total(figure(
            UNPRICED_SHARE,
            text("", amount("sum(c.unpriced)"), " of ", amount("nullIf(sum(c.requests), 0)")),
        )),
        width=4,
    ),
    Panel(
        "unmatched", Kind.STAT, "Unmatched feedback",
        "How much feedback, and how many outcomes, of the range's last day name no stored call?",
        Unit.COUNT,
        sql.finish(f"""
            SELECT {figure(
                "feedback + outcomes", "'In the last day of the range'",
                f"if(value_usd != 0, {text('$', amount('value_usd'), ' is in no figure')}, '')",
            )}
            FROM ({unmatched(sql.between("ts", "greatest(t_from + 86400, t_to) - 86400"))})"""),
        width=4,
    ),
    Panel(
        "failing-jobs", Kind.STAT, "Failing jobs", "How many jobs failed when they last ran?",
        Unit.COUNT,
        sql.finish(f"""
            WITH dateDiff('second', maxOrNull(j.last_run), now()) AS quiet_s
            SELECT {figure(
                "countIf(j.error != '')", text("Of ", "count()", " jobs"),
                f"if(quiet_s > 300, {text('None ran for ', 'intDiv(quiet_s, 60)', ' min')}, '')",
            )}
            FROM job_status AS j"""),
        width=4,
    ),
    Panel(
        "damage", Kind.TABLE, "Damage",
        "Is a file of the store broken, or do sums disagree with their events? Run vqmon rebuild.",
        Unit.TEXT,
        sql.finish("""
            SELECT d.subject AS "Where", 'failing' AS "State", d.summary AS "What",
                d.since AS "Found"
            FROM damage AS d ORDER BY d.since, d.kind, d.subject"""),
        width=24, units={"State": Unit.STATE, "Found": Unit.TIME},
        empty="No damage has been found.",
    ),
    Panel(
        "lag-over-time", Kind.LINES, "Delivery lag over time",
        "Do calls arrive late? Those over an hour late, such as imports, are left out.",
        Unit.SECONDS,
        sql.Sums("call_sums", "c", "sum(c.timely)").over_time(
            columns({"Mean": LAG, "Longest": "max(c.longest_lag_s)"}), "c.timely > 0"
        ),
        empty="No call in this range was stored within an hour.",
    ),
    Panel(
        "losses", Kind.COLUMNS, "Dropped and rejected events", "When were events lost, and why?",
        Unit.COUNT,
        sql.finish(f"""
            SELECT {sql.time_of("at")}, series, sum(n) AS value
            FROM (
                SELECT toUInt32(d.ts) AS at, concat('dropped: ', d.reason) AS series, d.count AS n
                {_APP_DROPS}
                UNION ALL
                SELECT toUInt32(r.arrived), 'rejected', toUInt64(1) {REJECTED}
            )
            GROUP BY time, series ORDER BY time, series"""),
        empty="Nothing was dropped or rejected in this range.",
    ),
    Panel(
        "drops", Kind.TABLE, "Drops by reason", "Who gave up events, and why?", Unit.TEXT,
        sql.finish(f"""
            SELECT d.reason AS "Reason", d.app AS "App", d.destination AS "Destination",
                sum(d.count) AS "Events", max(d.ts) AS "Last"
            {_APP_DROPS}
            GROUP BY d.reason, d.app, d.destination ORDER BY "Events" DESC, d.reason LIMIT 50"""),
        units={"Events": Unit.COUNT, "Last": Unit.TIME}, empty="Nothing was dropped in this range.",
    ),
    Panel(
        "rejections", Kind.TABLE, "Rejections by reason", "What was wrong with them?", Unit.TEXT,
        sql.finish(f"""
            SELECT if(max(place) > 20, 'Other reasons', any(reason)) AS "Reason",
                sum(n) AS "Events", argMin(origin, place) AS "First at", max(last) AS "Last"
            FROM (
                SELECT leftUTF8(argMin(r.reason, {_FILE_ORDER}), 200) AS reason, count() AS n,
                    argMin(r.origin, {_FILE_ORDER}) AS origin, max(r.arrived) AS last,
                    row_number() OVER (ORDER BY n DESC, reason) AS place
                {REJECTED}
                GROUP BY replaceRegexpAll(r.reason, unhex('{QUOTED_VALUES.encode().hex()}'), '')
            )
            GROUP BY least(place, 21) ORDER BY min(place)"""),
        units={"Events": Unit.COUNT, "Last": Unit.TIME},
        empty="Nothing was rejected in this range.",
    ),
    Panel(
        "unpriced-models", Kind.TABLE, "Unpriced requests by model",
        "Which need a price or an endpoint in vqmon.toml? They get a cost once it is saved.",
        Unit.TEXT,
        CALLS.total(
            columns({
                "Model": sql.named("c.model"),
                "Provider": sql.named("c.provider"),
                "Why": f"arrayStringConcat({_WHY}, ', ')",
                "Requests": "sum(c.unpriced)",
                "Lines to add": _LINES,
            }),
            "c.unpriced > 0",
            'GROUP BY c.model, c.provider ORDER BY "Requests" DESC, c.model LIMIT 50',
        ),
        width=24, units={"Requests": Unit.COUNT}, empty="No request in this range lacks a price.",
    ),
    Panel(
        "jobs", Kind.TABLE, "Jobs", "How long ago did each last succeed?", Unit.TEXT,
        sql.finish(f"""
            SELECT j.job AS "Job", if(j.error = '', 'ok', 'failing') AS "State",
                if(j.last_success IS NULL, NULL, {_AGE}) AS "Age", j.duration_s AS "Took",
                leftUTF8(j.error, 200) AS "Error"
            FROM job_status AS j ORDER BY j.error = '', j.job"""),
        width=24, units={"State": Unit.STATE, "Age": Unit.SECONDS, "Took": Unit.SECONDS},
        empty="No job has run yet. Start vqmon serve.",
    ),
))  # fmt: skip
