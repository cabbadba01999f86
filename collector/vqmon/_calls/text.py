"""Makes text fit for the disk: no binary data, no personal data or secrets, and not too long."""

import re

from vqmon._calls.values import encodable
from vqmon._readers.prompts import MAX_HELD_CHARS
from vqmon._redaction import redact

CUT_MARK = "…"

# Redaction looks this far past the cut, or it might not know a secret by its first half.
_LOOK_AHEAD = 4000
_LEAST_BLOB = 1024  # longer than any key or token, so the redactor still sees those
_DATA_URL = re.compile(r"data:([\w.+-]{1,40}/[\w.+-]{1,80});base64,([A-Za-z0-9+/]*+)=*")
_BLOB = re.compile(rf"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{{{_LEAST_BLOB},}}+=*")


def storable(text: str, limit: int) -> str:
    text = without_binary(text)
    is_cut = len(text) > limit + _LOOK_AHEAD
    text = redact(encodable(text[: limit + _LOOK_AHEAD]))[0]
    if is_cut:
        # Redaction shortens the text, which could pull a half-cut secret within the limit.
        text = text[: min(limit - 1, max(len(text) - _LOOK_AHEAD // 4, 0))] + CUT_MARK
    return text if len(text) <= limit else text[: limit - 1] + CUT_MARK


def without_binary(text: str) -> str:
    if ";base64," in text:
        text = _DATA_URL.sub(lambda found: _note(found[1], found, 2), text)
    step = _LEAST_BLOB // 2
    if len(text) >= _LEAST_BLOB and any(
        text.find(" ", at, at + step) < 0 for at in range(0, len(text) - step, step)
    ):
        text = _BLOB.sub(_blob_note, text)
    return text


def _blob_note(found: re.Match[str]) -> str:
    sample = found[0][:_LEAST_BLOB]
    is_mixed = sample != sample.lower() and sample != sample.upper()
    return _note("base64", found, 0) if is_mixed else found[0]


def _note(kind: str, found: re.Match[str], group: int) -> str:
    size = (found.end(group) - found.start(group)) * 3 // 4
    return f"[{kind}, {'over ' if found.end() >= MAX_HELD_CHARS else ''}{size:,} bytes]"
