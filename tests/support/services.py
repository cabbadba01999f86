"""What a test does when something it needs is missing."""

import os
import shutil
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def unavailable(reason):
    """Skip, saying why. In CI, fail."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def third_party_data(name):
    """A folder of data that may not be copied into the project."""
    folder = Path(os.environ.get("VQMON_TEST_DATA") or ROOT.parent / "shared" / "data") / name
    if not folder.is_dir():
        pytest.skip(f"{folder} is missing: set VQMON_TEST_DATA to the folder that holds {name}/")
    return folder


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")
