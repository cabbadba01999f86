"""Ids, hashed users, and which process this is."""

import hashlib
import hmac
import os
import random
import time

_HASHED = "hmac:"
_HEX = frozenset("0123456789abcdef")

# Our own generator: the app may seed the shared one, and count on its sequence.
_random = random.Random()
random_bits = _random.getrandbits

# Replaced in a forked child, which must leave the calls that it inherits to its parent.
process = object()


def new_key() -> int:
    """An id as a number, which is cheaper to make than its text."""
    return time.time_ns() << 64 | random_bits(64)


def to_id(key: int) -> str:
    """Nanoseconds since 1970, then 64 random bits: ids sort by time."""
    return key.to_bytes(16).hex()


def hash_user(user: str, key: str) -> str:
    """The user id as an HMAC. An id that is already hashed is returned unchanged."""
    digest = user.removeprefix(_HASHED)
    if user.startswith(_HASHED) and len(digest) == 32 and _HEX.issuperset(digest):
        return user
    return _HASHED + hmac.digest(_bytes(key), _bytes(user), "sha256")[:16].hex()


def fraction(*words: str) -> float:
    """A number in [0, 1) that is the same for the same words, in any process and release."""
    digest = hashlib.sha256(_bytes("\0".join(words))).digest()
    return (int.from_bytes(digest[:8]) >> 11) / 2**53


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _after_fork() -> None:
    global process
    process = object()
    _random.seed()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
