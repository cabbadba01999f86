"""Applies alert rules at chosen times."""

from tests.support.events import T0
from vqmon_engine.analysis.alerts import evaluation
from vqmon_engine.analysis.alerts.settings import AlertSettings
from vqmon_engine.jobs import Context
from vqmon_engine.settings import load_settings


def only(**rules):
    off = {name: {"enabled": False} for name in AlertSettings().rules}
    return load_settings({"alerts": {"rules": off | rules}})


def alerts_at(store, settings, now):
    evaluation.evaluate(Context(store, settings, now))
    return store.rows("SELECT * FROM alerts ORDER BY rule, app, subject, since")


def states_at(store, settings, *times):
    return [[alert["state"] for alert in alerts_at(store, settings, now)] for now in times]


def backtest(store, settings, name, end):
    rule = settings.section("alerts", AlertSettings).rules[name]
    return evaluation.backtest(Context(store, settings, end), name, rule, T0, end)
