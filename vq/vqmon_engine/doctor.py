"""Checks what is configured, reachable, waiting, dropped and unpriced. It ingests nothing."""

import contextlib
import socket
import time
from collections.abc import Iterator
from datetime import UTC, date, datetime
from importlib.metadata import version
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from vqmon._calls.settings import KeepTextSettings
from vqmon._delivery.destinations import LOCAL, by_name, exporter_class, is_spooled, name_of
from vqmon._delivery.spool import Spool
from vqmon.errors import SettingsError, VqmonError
from vqmon.settings import Settings, load
from vqmon_engine import needed_models
from vqmon_engine.analysis.alerts.crowds import blind_rules
from vqmon_engine.analysis.rollouts import status as rollouts
from vqmon_engine.ingest.backlog import due_windows
from vqmon_engine.pillars.cost import catalogue
from vqmon_engine.pillars.footprint.energy.advice import estimated_pools, pool_advice
from vqmon_engine.store import Store, StoreError, open_store
from vqmon_engine.times import iso
from vqmon_engine.upkeep import damage, deletion
from vqmon_model import stale_settings, unmatched
from vqmon_model.dimensions import PLACE_SQL
from vqmon_model.measures import DOUBTS
from vqmon_model.price_lines import override_lines

Level = Literal["ok", "note", "problem"]
_DAYS = 7
_PRICES_LAST_DAYS = 60
_RECENT = f"arrived > now() - INTERVAL {_DAYS} DAY"
_PORTS = {"clickhouse": 8123, "clickhouses": 8443, "http": 80, "https": 443, "kafka": 9092}
_OVERRIDE = "Add [[prices.overrides]] to vqmon.toml: see docs/cost.md."
_ADD_LINES = "Add these lines to vqmon.toml with your prices, and the calls get a cost:"
_PRICE_ADVICE = {
    "no model": "Pass model= to vqmon.monitor or vqmon.record.",
    "no usage": "Pass the token counts to vqmon.record.",
    "unknown endpoint": "Under [endpoints], name its provider or, if you host it, its pool.",
    "unknown provider": "Pass provider= to vqmon.monitor.",
    "cache tokens exceed input": "input_tokens must include cache reads and writes.",
    "no counts by modality": "Send its audio and image tokens in `usage`: see docs/events.md.",
    "not priced by token": "Send its seconds, characters or pages in `usage`: see docs/events.md.",
    "unknown Bedrock profile": "Add an override for the profile's ARN.",
    "stream without usage": "Set capture.ask_stream_usage = true.",
}


class Check(NamedTuple):
    topic: str
    level: Level
    message: str
    toml: str = ""  # lines to add to the settings


def examine(settings: Settings) -> Iterator[Check]:
    yield from _configuration(settings)
    yield from _destinations(settings)
    yield price_age(datetime.now(UTC).date())
    for topic, checks in (
        ("spool", _spool(settings)),
        ("models", _models(settings)),
        ("store", _stored(settings)),
    ):
        try:
            yield from checks
        except VqmonError as error:
            yield Check(topic, "problem", str(error))


def _configuration(settings: Settings) -> Iterator[Check]:
    source = settings.file or "no vqmon.toml"
    yield Check("settings", "ok", f"vqmon {version('vqmon')}, home {settings.home}, {source}")
    users = "hashed" if settings.user_key else "stored as given"
    kept = f"{settings.sample_rate * 100:g}%"
    yield Check("settings", "ok", f"Text is kept for {kept} of conversations. Users are {users}.")
    if hours := settings.section("keep_text", KeepTextSettings).hold_hours:
        yield Check("settings", "ok", f"Other text is held {hours:g} h, and kept if it matters.")
    if settings.disabled:
        yield Check("settings", "problem", "`disabled` is on, so apps record nothing.")


def _destinations(settings: Settings) -> Iterator[Check]:
    for name, url in by_name(settings.export).items():
        try:
            if name != LOCAL:
                exporter_class(url)(url, settings).close()
            yield Check("export", "ok", f"{name} {_reach(name)}.")
        except (VqmonError, OSError, ValueError) as error:
            yield Check("export", "problem", f"{name}: {error}")
    if settings.export and not any(map(is_spooled, settings.export)):
        yield Check("export", "note", "No destination stores events. Add `local` to keep them.")


def _reach(name: str) -> str:
    parts = urlsplit(name)
    if parts.scheme not in _PORTS:
        return "is read in place by `serve`, `compute` and `report`" if name == LOCAL else "loads"
    for address in parts.netloc.split(","):
        place = urlsplit(f"//{address}")
        port = place.port or _PORTS[parts.scheme]
        with contextlib.suppress(OSError), socket.create_connection((place.hostname, port), 3):
            return "accepts connections (credentials were not tried)"
    raise VqmonError("cannot be reached. Its events wait in the spool.")


def _spool(settings: Settings) -> Iterator[Check]:
    status = Spool(settings).status()
    waiting = {name: size for name, size in status.waiting_bytes.items() if size}
    for name, size in waiting.items():
        remedy = "`vqmon serve` or `vqmon compute`" if name == LOCAL else "The app or `vqmon ship`"
        yield Check("waiting", "note", f"{size:,} bytes for {name}. {remedy} delivers them.")
    if not waiting:
        yield Check("waiting", "ok", "The spool is empty.")
    for reason, count in status.drops.items():
        yield Check("dropped", "problem", f"{count:,} on this machine in {_DAYS} days: {reason}")
    if status.unscanned:
        advice = "were recorded without their scan and text, as the app's writer was behind."
        yield Check("unscanned", "note", f"{status.unscanned:,} calls in {_DAYS} days {advice}")
    for place, count in status.internal_errors.items():
        yield Check("errors", "problem", f"{count:,} inside vqmon, in {place}. See the app's log.")


def _models(settings: Settings) -> Iterator[Check]:
    for level, message in needed_models.findings(settings):
        yield Check("models", level, message)


def _stored(settings: Settings) -> Iterator[Check]:
    with open_store(settings) as store:
        place = {
            "embedded": "Embedded, with no `vqmon serve` running",
            "shared": "Embedded, held by `vqmon serve`",
            "server": name_of(settings.store.get_secret_value()) if settings.store else "",
        }[store.kind]
        damaged = list(_damage(store))
        yield from damaged
        (calls,) = store.rows("SELECT count() AS n, max(ts) AS last, version() AS v FROM raw_calls")
        latest = f"latest call {iso(calls['last'])}" if calls["n"] else "no calls yet"
        yield Check("store", "ok", f"{place}: ClickHouse {calls['v']}, {latest}.")
        if calls["last"] > time.time() + 600:
            yield Check("store", "note", "Some calls lie in the future. Check the senders' clocks.")
        yield from _stale_settings(store)
        yield from _jobs(store)
        is_sound = all(check.level != "problem" for check in damaged)
        yield from (check for check in _losses(store) if is_sound or check.level != "ok")
        yield from _unapplied_retention(store)
        yield from _unpriced(store, settings)
        yield from _without_requests(store)
        yield from _untimed(store)
        yield from _overdue_text(store)
        yield from _unmatched(store)
        yield from (Check("energy", "note", note) for note in estimated_pools(store))
        yield from _feedback(store)
        yield from (Check("rollouts", *found) for found in rollouts.checks(store, time.time()))
        yield from (Check("alerts", "note", n) for n in blind_rules(store, settings, time.time()))


def _stale_settings(store: Store) -> Iterator[Check]:
    for row in store.rows(stale_settings.NOTICES):
        yield Check("settings", "problem" if row["is_bad"] else "note", row["notice"])


def with_bad_settings(error: SettingsError) -> Iterator[Check]:
    """The checks that still work when the settings are invalid.

    The store is opened only if the settings name one or the home already has one.
    """
    for line in str(error).splitlines():
        yield Check("settings", "problem", line)
    settings = load(on_error=lambda _: None)
    if settings.store or (settings.home / "store.json").exists():
        with contextlib.suppress(VqmonError), open_store(settings) as store:
            yield from _stale_settings(store)


def _damage(store: Store) -> Iterator[Check]:
    try:
        is_small = damage.size_of(store) < damage.SMALL_BYTES
        found = damage.check(store, time.time(), in_full=is_small)
    except StoreError as error:
        yield Check("damage", "problem", f"The store cannot be checked: {error}")
        return
    for one in found:
        yield Check("damage", "problem", f"{one.summary} Run `vqmon rebuild`.")
    if not is_small:
        last = damage.last_full_check(store)
        when = f"last read in full at {iso(last)}" if last else "yet to be read in full"
        told = f"The store is large, and was {when}. `vqmon rebuild --check` does that now."
        yield Check("damage", "ok" if last else "note", told)
    elif not found:
        yield Check("damage", "ok", "Every file is whole, and the sums agree with the events.")
    if waiting := deletion.pending(store):
        told = f"{waiting:,} events are being deleted. `vqmon serve` or `compute` finishes that."
        yield Check("deletion", "note", told)


def _jobs(store: Store) -> Iterator[Check]:
    failed = store.rows("SELECT job, error FROM job_status WHERE error != '' ORDER BY job")
    for row in failed:
        yield Check("jobs", "problem", f"{row['job']} failed: {row['error'][:300]}")
    if behind := [job for job, windows in due_windows(store).items() if windows]:
        yield Check("jobs", "note", f"Work is waiting for: {', '.join(behind)}.")
    elif not failed:
        yield Check("jobs", "ok", "All are up to date.")


def _unapplied_retention(store: Store) -> Iterator[Check]:
    """Warns if retention has not run lately, as when only `vqmon report` opens the store."""
    ran = "SELECT count() FROM job_status WHERE job = 'retention' AND last_success > now() - 86400"
    if not store.value(ran) and store.value(f"SELECT 1 FROM raw_calls WHERE NOT {_RECENT} LIMIT 1"):
        told = (
            "Old text may still be stored: only `vqmon serve` and `vqmon compute` apply retention."
        )
        yield Check("retention", "note", told)


def _losses(store: Store) -> Iterator[Check]:
    drops = store.rows(
        f"SELECT reason, sum(count) AS n FROM raw_drops FINAL WHERE {_RECENT} GROUP BY reason"
    )
    for row in drops:
        told = f"{row['n']:,} reported to the store in {_DAYS} days: {row['reason']}"
        yield Check("dropped", "problem", told)
    rejected, reason = store.rows(
        f"SELECT count(), topK(1)(reason)[1] FROM dead_letters FINAL WHERE {_RECENT}"
    )[0].values()
    if rejected:
        told = f"{rejected:,} lines were set aside: `vqmon rejected`. The commonest reason: "
        yield Check("rejected", "problem", told + reason[:200])
    elif not drops:
        yield Check("dropped", "ok", f"The store knows of nothing lost in {_DAYS} days.")


def price_age(today: date) -> Check:
    installed, checked = f"genai-prices {version('genai-prices')}", catalogue.checked_on()
    advice = "Run `pip install -U genai-prices`, then `vqmon compute --since 30d`."
    if checked is None:
        return Check("rates", "note", f"{installed} does not say how old its prices are. {advice}")
    days = (today - checked).days
    told = f"The prices of {installed} were last checked on {checked}, {days} days ago."
    if days > _PRICES_LAST_DAYS:
        return Check("rates", "note", f"{told} They may be out of date. {advice}")
    return Check("rates", "ok", told)


def _feedback(store: Store) -> Iterator[Check]:
    """Doubts about reported value, over the latest days with data, imported history included."""
    rows = store.rows(f"""
        SELECT u.app AS app, [{", ".join(map(str, DOUBTS.values()))}] AS doubts FROM unit_sums AS u
        WHERE u.grain = 86400 AND u.bucket > (
            SELECT max(bucket) FROM unit_sums WHERE grain = 86400) - INTERVAL {_DAYS} DAY
        GROUP BY u.app ORDER BY u.app""")
    for position, doubt in enumerate(DOUBTS):
        if apps := [row["app"] or "(none)" for row in rows if row["doubts"][position]]:
            yield Check("value", "note", f"{', '.join(apps[:20])}: {doubt}")


def _unpriced(store: Store, settings: Settings) -> Iterator[Check]:
    # The latest days with unpriced requests, however old, so that imported history counts too.
    days = store.column("""
        SELECT DISTINCT bucket FROM call_sums WHERE grain = 86400 AND unpriced > 0
        ORDER BY bucket DESC LIMIT 7""")
    if not days:
        yield Check("prices", "ok", "No request is known to be unpriced.")
        return
    rows = store.rows(
        f"""
        SELECT model, if(endpoint = '', provider, endpoint) AS place, count() AS n,
            if(streamed AND unpriced_reason = 'no usage', 'stream without usage', unpriced_reason)
                AS reason, max(ts) AS last, countIf(streamed AND NOT has_usage) AS silent,
            max(pool) AS its_pool, max(endpoint) AS its_endpoint,
            max(usage_gap = unpriced_reason) AS is_gap, count(cost_usd) AS bounded,
            arrayStringConcat(topK(3)(name), ', ') AS functions,
            {override_lines("model", "reason", "max(service_tier)")} AS toml
        FROM call_facts WHERE ts >= {{start:Time}} AND unpriced AND unpriced_reason != ''
        GROUP BY model, place, reason ORDER BY n DESC LIMIT 20""",
        start=days[-1],
    )
    for row in rows:
        what = " at ".join(filter(None, (row["model"] or "no named model", row["place"])))
        advice = _PRICE_ADVICE.get(row["reason"], "" if row["toml"] else _OVERRIDE)
        if row["is_gap"] and row["reason"] not in _PRICE_ADVICE:
            what += f", in {row['functions']}" * bool(row["functions"])
            advice = "Give what was billed to vqmon.record."
        if row["reason"] == "self-hosted":
            advice = pool_advice(store, settings, row["its_pool"], row["its_endpoint"])
        if row["silent"] and row["reason"] != "stream without usage":
            advice += f" Its streams report no usage. {_PRICE_ADVICE['stream without usage']}"
        state = "priced as a lower bound" if row["bounded"] == row["n"] else "unpriced"
        counted = f"{row['n']:,} {state}, last on {iso(row['last'])[:10]}"
        if row["toml"]:
            advice = f"{advice} Or, to price it by token:" if advice else _ADD_LINES
        yield Check("prices", "note", f"{what}: {row['reason']} ({counted}). {advice}", row["toml"])


def _without_requests(store: Store) -> Iterator[Check]:
    days = store.column(f"""
        SELECT DISTINCT bucket FROM unit_rollup WHERE grain = 86400 AND NOT priced
        ORDER BY bucket DESC LIMIT {_DAYS}""")
    if not days:
        return
    spends = "(is_request OR unpriced OR cost_usd IS NOT NULL OR energy_j IS NOT NULL)"
    rows = store.rows(
        f"""
        SELECT app, name, count() AS n FROM (SELECT *, {PLACE_SQL} FROM facts FINAL)
        WHERE ts >= {{start:Time}} AND kind = 'function' AND parent_id = '' AND status != 'error'
            AND id NOT IN (SELECT root_id FROM facts FINAL WHERE ts >= {{start:Time}} AND {spends})
        GROUP BY app, name ORDER BY n DESC LIMIT 20""",
        start=days[-1],
    )
    for row in rows:
        told = f"{row['name'] or 'A function'} in {row['app']} shows no model request"
        advice = "If it makes one, give its usage to vqmon.record; if it is free, cost_usd=0."
        yield Check("capture", "note", f"{told} ({row['n']:,} calls, lowering coverage). {advice}")


def _untimed(store: Store) -> Iterator[Check]:
    if count := store.value("SELECT sum(calls) - sum(timed) FROM call_sums WHERE grain = 86400"):
        told = "They are in no latency figure, miss no objective, and get no share of GPU energy."
        yield Check("latency", "note", f"Calls that came without `duration_s`: {count:,}. {told}")


def _overdue_text(store: Store) -> Iterator[Check]:
    if count := store.value("SELECT count() FROM held_text WHERE expires < now() - 3600"):
        told = f"The held text of {count:,} calls is over an hour past its time."
        yield Check("text", "problem", f"{told} `vqmon serve` or `vqmon compute` drops it.")


def _unmatched(store: Store) -> Iterator[Check]:
    if told := unmatched.describe(**store.rows(unmatched.unmatched(_RECENT))[0]):
        yield Check("feedback", "note", told)
