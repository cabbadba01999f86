"""Puts a wrapper in the place of another package's function."""

import functools
from collections.abc import Callable
from typing import Any

_patched: dict[tuple[object, str], object] = {}


def replace(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Patches only once. `_patched` keeps track, since another tool may wrap our wrapper."""
    functools.update_wrapper(wrapper, getattr(owner, name))
    if _patched.setdefault((owner, name), wrapper) is wrapper:  # of two threads, one wins
        setattr(owner, name, wrapper)
