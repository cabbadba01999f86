"""Follows the tutorial and then the recipes, as a reader would.

A block that starts with a file's name is saved under it. `sh` blocks are run, and a `text` block
must be in the output before it, with … for anything. `console` blocks install or never end.
"""

import os
import re
import shlex
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from tests.support.chat_server import chat_server
from tests.support.manual import examples
from tests.support.services import ROOT


def follow(page, cli):
    printed = ""
    for language, text in examples(ROOT / "docs" / page):
        if language == "sh":
            printed = "".join(run(os.path.expandvars(line), cli) for line in text.splitlines())
        elif language == "text":
            for line in text.splitlines():
                wanted = ".*".join(map(re.escape, " ".join(line.split()).split("…")))
                assert re.search(wanted, " ".join(printed.split())), f"{line}\n{printed}"
        elif language != "console":
            adds, name = re.match(r"# (Add to )?(\S+)\n", text).groups()
            with open(name, "a" if adds else "w") as file:
                file.write(text)


def run(line, cli):
    program, *arguments = shlex.split(line, comments=True)
    if program == "vqmon":
        done = cli(*arguments, code=int("# exits with 1" in line), input="y\n")
    else:
        assert program == "python"
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
    return done.stdout + done.stderr


def test_the_tutorial_and_the_recipes_give_what_they_show(cli, monkeypatch):
    follow("tutorial.md", cli)
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    Path("costs.csv").write_text(
        "start_time,end_time,amount_value,amount_currency,line_item\n"
        f'{midnight:.0f},{midnight + 86_400:.0f},20.00,usd,"gpt-4.1, output"\n'
    )
    with chat_server() as address:
        monkeypatch.setenv("ENDPOINT", f"http://{address}/v1")
        follow("recipes.md", cli)
