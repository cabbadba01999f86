"""A home for the demo that shares neither data nor settings with the user's own."""

import contextlib
import os
import shutil
from collections.abc import Iterator

from filelock import FileLock, Timeout

import vqmon
from vqmon.errors import VqmonError
from vqmon.settings import Settings, load
from vqmon_engine.demo.story import SETTINGS_TEXT
from vqmon_engine.settings import load_settings


@contextlib.contextmanager
def sandbox() -> Iterator[Settings]:
    """Empties the folder `demo` in the user's home, and points this whole process at it."""
    parent = load(on_error=lambda _: None).home
    home, file = parent / "demo", parent / "demo" / "vqmon.toml"
    with contextlib.ExitStack() as stack:
        try:
            parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(parent / "demo.lock", timeout=0, mode=0o600))
            if home.exists():
                if any(home.iterdir()) and not (home / "simulated").exists():
                    raise VqmonError(f"{home} was not made by the demo: move it, or set VQMON_HOME")
                shutil.rmtree(home)
            home.mkdir(mode=0o700)
            (home / "simulated").touch()
            file.write_text(SETTINGS_TEXT, encoding="utf-8")
        except Timeout:
            raise VqmonError("the demo is already running") from None
        except OSError as error:
            raise VqmonError(f"cannot prepare {home}: {error.strerror}") from None
        # Drop the user's settings, or simulated calls and alerts would reach their real systems.
        for name in [name for name in os.environ if name.startswith("VQMON_")]:
            del os.environ[name]
        os.environ.update(VQMON_HOME=str(home), VQMON_CONFIG=str(file))
        vqmon.configure()
        yield load_settings()
