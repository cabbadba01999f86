"""Warns of an unknown `--app`, whose empty result would otherwise look like good news."""

from vqmon.settings.validation import unknown
from vqmon_engine.cli._tables import printable
from vqmon_engine.cli.shell import err
from vqmon_engine.store import Store

_APPS = """
    SELECT DISTINCT toString(app) FROM call_sums WHERE grain = 86400
    UNION DISTINCT SELECT DISTINCT toString(app) FROM alert_episodes WHERE app != ''"""


def why_unknown(store: Store, app: str | None) -> str:
    """Why `app` is unknown, or '' if the store knows it or no app was asked for."""
    if not app or app in (apps := store.column(_APPS)):
        return ""
    return unknown("app", app, app, apps) if apps else f"unknown app '{app}': none has sent calls"


def warn_if_unknown(store: Store, app: str | None) -> bool:
    if problem := why_unknown(store, app):
        err.print(printable(f"Nothing matches the {problem}"), style="yellow", soft_wrap=True)
    return bool(problem)
