"""`vqmon doctor`."""

import typer

from vqmon_engine.cli._tables import printable
from vqmon_engine.cli.shell import Json, out, print_json
from vqmon_engine.doctor import examine
from vqmon_engine.settings import load_settings

_STYLES = {"ok": "", "note": "yellow", "problem": "red"}


def command(as_json: Json = False) -> None:
    """Show what is configured, reachable, waiting, dropped and unpriced. Exits 1 on a problem."""
    checks = list(examine(load_settings()))
    if as_json:
        print_json({"checks": [check._asdict() for check in checks]})
    else:
        for topic, level, message in checks:
            line = f"{level:8}{topic:10}{printable(message)}"
            out.print(line, style=_STYLES[level], soft_wrap=True)
    raise typer.Exit(1 if any(check.level == "problem" for check in checks) else 0)
