"""The shares of rollouts, as the engine publishes them and apps read them."""

import os
import stat
from pathlib import Path
from typing import Annotated

import msgspec

ROUTE = "/v1/rollouts"
FILE = "rollouts.json"  # in `home`
MAX_BYTES = 4 << 20


class Share(msgspec.Struct, frozen=True):
    arm: str
    share: Annotated[float, msgspec.Meta(ge=0, le=1)] | None  # None leaves it to the app's weights
    at: float  # the time of the latest decision, which never goes back

    def replaces(self, other: "Share") -> bool:
        """The later decision wins. A stop wins a tie: it may keep the time of a rise it undid."""
        return (self.at, self.share == 0) > (other.at, other.share == 0)


Shares = dict[str, Share]  # by experiment


class _Document(msgspec.Struct):
    rollouts: Shares


def encode(shares: Shares) -> bytes:
    return msgspec.json.encode(_Document(shares))


def decode(data: bytes) -> Shares:
    """Raises ValueError."""
    return msgspec.json.decode(data, type=_Document).rollouts


def read(file: Path) -> Shares | None:
    """None if there is no such file. Raises OSError or ValueError."""
    try:
        found = os.stat(file)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not stat.S_ISREG(found.st_mode) or found.st_size > MAX_BYTES:
        raise ValueError(f"it is not a file of at most {MAX_BYTES >> 20} MiB")
    return decode(file.read_bytes())


def newest(known: Shares, heard: Shares) -> Shares:
    older = {name for name, one in heard.items() if name in known and known[name].replaces(one)}
    return known | {name: one for name, one in heard.items() if name not in older}
