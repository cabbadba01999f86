"""Runs the `vqmon` command: in this process, which saves seconds, or in one of its own."""

import contextlib
import csv
import io
import logging
import subprocess
import sys
from pathlib import Path
from unittest import mock

from vqmon import _runtime
from vqmon_engine import cli

VQMON = Path(sys.executable).with_name("vqmon")
# They count on the process's end to stop their threads, or to undo their settings.
LEAVE_TRACES = {"agent", "demo", "ingest", "serve", "ship"}


def csv_rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def in_own_process(arguments, **options):
    command = [VQMON, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def in_this_process(arguments, input=""):
    stdin = io.TextIOWrapper(io.BufferedReader(io.BytesIO(input.encode())), "utf-8")
    stdout, stderr = (
        io.TextIOWrapper(io.BytesIO(), "utf-8", errors, write_through=True)
        for errors in ("strict", "backslashreplace")
    )
    code = 0
    with (
        mock.patch.multiple(
            sys, argv=["vqmon", *arguments], stdin=stdin, stdout=stdout, stderr=stderr
        ),
        mock.patch.object(_runtime, "_last_logged", {}),
        _logging_as_at_start(),
    ):
        try:
            cli.main()
        except SystemExit as exit_:
            code = exit_.code or 0
    printed = (
        stream.buffer.getvalue().decode().replace("\r\n", "\n") for stream in (stdout, stderr)
    )
    return subprocess.CompletedProcess(arguments, code, *printed)


@contextlib.contextmanager
def _logging_as_at_start():
    """Without pytest's handlers, the command sets up its own, on its standard error."""
    ours = logging.getLogger("vqmon")
    level = ours.level
    try:
        with mock.patch.object(logging.root, "handlers", []):
            yield
    finally:
        ours.setLevel(level)
