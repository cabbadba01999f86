"""`vqmon doctor`."""

import typer

from vqmon.errors import SettingsError
from vqmon_engine.cli._tables import printable
from vqmon_engine.cli.shell import Json, out, print_json
from vqmon_engine.doctor import Check, examine, with_bad_settings
from vqmon_engine.settings import load_settings

_STYLES = {"ok": "", "note": "yellow", "problem": "red"}


def command(as_json: Json = False) -> None:
    """Show what is configured, reachable, waiting, dropped and unpriced. Exits 1 on a problem."""
    try:
        settings = load_settings()
    except SettingsError as error:
        _show(list(with_bad_settings(error)), as_json)
        raise
    checks = list(examine(settings))
    _show(checks, as_json)
    raise typer.Exit(1 if any(check.level == "problem" for check in checks) else 0)


def _show(checks: list[Check], as_json: bool) -> None:
    if as_json:
        print_json({"checks": [check._asdict() for check in checks]})
    else:
        for topic, level, message, toml in checks:
            line = f"{level:8}{topic:10}{printable(message)}"
            out.print(line, style=_STYLES[level], soft_wrap=True)
            for line in toml.splitlines():
                out.print(" " * 20 + printable(line), soft_wrap=True)
