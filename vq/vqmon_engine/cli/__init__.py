"""The `vqmon` command. Each module here is one subcommand, named `command`.

Exit codes: 0 for success, 1 for a result that needs attention (bad rows, a failed job, a
regression), 2 when the command could not run.
"""

import atexit
import gc
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from vqmon.errors import VqmonError, missing_extra

if TYPE_CHECKING:
    import typer

# Commands by task, as `vqmon --help` lists them. Their summaries are here so that the help need not
# import any command.
_TASKS = {
    "Start": {
        "demo": "Show the page over two weeks of simulated traffic.",
        "serve": "Take in events, keep the figures up to date, and serve the page.",
        "doctor": "Show what is set up, waiting, dropped and unpriced.",
        "models": "Download the local models.",
    },
    "See what it costs and earns": {
        "report": "Show calls, cost, value, carbon and safety for a period.",
        "calls": "Find single calls and conversations.",
        "explain": "Say why VQ or VCR moved.",
        "carbon": "Show carbon, and what another zone or hour would emit.",
        "reconcile": "Show our cost beside a provider's bill.",
        "query": "Run read-only SQL.",
    },
    "Watch for harm and change": {
        "alerts": "List, silence and try out alerts.",
        "incidents": "List, acknowledge and resolve safety incidents.",
        "drift": "Show what has drifted, with examples.",
        "review": "Label samples, to measure the detectors.",
    },
    "Decide on a change": {
        "advise": "Rank changes by the dollars and carbon that they would save.",
        "replay": "Send real prompts to a candidate, and compare the answers.",
        "ab": "Compare an experiment's arms, and say whether to ship.",
        "rollout": "Give an arm to more users as its guardrails pass.",
        "leaderboard": "Rank models and variants by preference.",
        "check": "Exit with 1 on a regression, to gate a release.",
        "golden": "Export real, redacted calls for offline tests.",
    },
    "Move and remove data": {
        "import": "Load events from JSON Lines, JSON or CSV.",
        "export": "Write the stored events as JSON Lines.",
        "grid": "Load and list grid carbon intensity.",
        "rejected": "List and replay unreadable or implausible events.",
        "forget": "Erase one person's text and identifiers.",
        "delete": "Take events out of the store and of every figure.",
    },
    "Back up and repair": {
        "backup": "Copy all of the embedded store, even while it is in use.",
        "restore": "Bring a backup back.",
        "rebuild": "After damage, derive the figures again and say what is lost.",
    },
    "Run in production": {
        "compute": "Bring every figure up to date once, and exit.",
        "ingest": "Move events from Kafka into the store.",
        "ship": "Send this machine's spool to its destinations.",
        "agent": "Sample this host's GPUs beside a model server.",
        "grafana": "Install the dashboards in a Grafana.",
    },
}
_COMMANDS = tuple(name for commands in _TASKS.values() for name in commands)


def main() -> None:
    # Spare the garbage collector: imports make many objects and no garbage, and at exit the
    # operating system frees everything anyway.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("vqmon").setLevel("DEBUG" if os.environ.get("VQMON_DEBUG") else "INFO")
    asked = [word for word in sys.argv[1:] if not word.startswith("-")][:1]
    try:
        application([name for name in asked if name in _COMMANDS])(prog_name="vqmon")
    except VqmonError as error:
        print(f"vqmon: {error}", file=sys.stderr)
        sys.exit(2)


def application(names: Sequence[str] = _COMMANDS) -> "typer.Typer":
    """All commands are listed, but only those in `names` are imported and can run."""
    try:
        from vqmon_engine.cli.shell import build

        modules = {name: name + "_" * (name == "import") for name in names}
        commands = {
            name: importlib.import_module(f"{__name__}.{module}").command
            for name, module in modules.items()
        }
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("vqmon"):
            raise
        raise missing_extra("server", "The command line") from None
    return build(_TASKS, commands)
