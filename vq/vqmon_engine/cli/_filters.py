"""Parses `--where`, and warns when the filter matches nothing."""

from vqmon.settings import Settings
from vqmon_engine.cli._tables import printable
from vqmon_engine.cli.shell import err
from vqmon_engine.ingest.privacy import as_stored
from vqmon_engine.store import Store, matching
from vqmon_model.where import Where


def parse_where(
    texts: list[str] | None, app: str | None, settings: Settings, ids: bool = False
) -> Where:
    return as_stored(Where.parse(texts, app, ids), settings)


def warn_if_none(store: Store, where: Where, start: float, end: float) -> None:
    if problem := matching.why_none(store, where, start, end):
        err.print(printable(problem), style="yellow", soft_wrap=True)
