"""Reads a browser's rating, as `fetch` or `navigator.sendBeacon` sends it."""

import contextlib
import json
import re
from typing import Any
from urllib.parse import parse_qsl

from vqmon._calls.values import MAX_LABEL_CHARS

CALL_ID_HEADER = "X-Vqmon-Call-Id"
JSON = "application/json"
_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
# A beacon's string is text/plain, and its buffer or untyped blob has no type.
MEDIA_TYPES = (JSON, "text/plain", "", _FORM, _MULTIPART)
_FIELDS = {"call_id", "conversation", "score", "comment"}
_CALL_ID = re.compile(r"[0-9a-f]{32}")


def read_rating(media_type: str, content_type: str, body: bytes) -> dict[str, Any]:
    """Arguments for `feedback`. Raises ValueError with the reason."""
    given = _read_form(content_type, body) if media_type in (_FORM, _MULTIPART) else _read(body)
    if not isinstance(given, dict) or not given.keys() <= _FIELDS:
        raise ValueError(f"send only {', '.join(sorted(_FIELDS))}: only the app reports money")
    rating = {name: value for name, value in given.items() if value not in (None, "")}
    call_id, conversation, score, comment = map(
        rating.get, ("call_id", "conversation", "score", "comment")
    )
    if call_id is None and conversation is None:
        raise ValueError("send a `call_id` or a `conversation`")
    if call_id is not None and not (isinstance(call_id, str) and _CALL_ID.fullmatch(call_id)):
        raise ValueError(f"`call_id` must be the value of the {CALL_ID_HEADER} header")
    if type(conversation) not in (str, int, type(None)) or len(str(conversation)) > MAX_LABEL_CHARS:
        raise ValueError(f"`conversation` must be an id of at most {MAX_LABEL_CHARS} characters")
    if score is not None and not (isinstance(score, int | float) and 0 <= score <= 1):
        raise ValueError("`score` must be a number from 0 to 1")
    if not isinstance(comment, str | None):
        raise ValueError("`comment` must be text")
    if score is None and not (comment or "").strip():
        raise ValueError("send a `score` or a `comment`")
    return rating


def _read(body: bytes) -> object:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise ValueError("the body is not JSON") from None


def _read_form(content_type: str, body: bytes) -> object:
    form: dict[str, Any]
    if _MULTIPART in content_type.lower():
        form = _read_multipart(content_type, body)
    elif body.lstrip().startswith(b"{"):  # curl and jQuery call any string a form
        return _read(body)
    else:
        form = dict(parse_qsl(body.decode(errors="replace")))
    with contextlib.suppress(KeyError, ValueError):
        form["score"] = float(form["score"])
    return form


def _read_multipart(content_type: str, body: bytes) -> dict[str, Any]:
    import email  # few apps ever need it

    try:
        message = email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body)
    except RecursionError:
        raise ValueError("the body is not a form") from None
    form = {}
    for part in message.walk():
        if isinstance(value := part.get_payload(decode=True), bytes):
            name = part.get_param("name", header="content-disposition")
            form[str(name)] = value.decode(errors="replace")
    return form
