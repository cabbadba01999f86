"""Keeps unreadable and implausible events, redacted, and tries them again on request."""

import contextlib
import itertools
import re
import string
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from vqmon.events import MAX_EVENT_BYTES
from vqmon.settings import Settings
from vqmon_engine.ingest.coercion import FIELD_NAMES, Coercion, field_name
from vqmon_engine.ingest.json_text import load_json
from vqmon_engine.ingest.notation import Notation
from vqmon_engine.ingest.privacy import PROSE_FIELDS, flags, protect, redacted, stored_user, unnamed
from vqmon_engine.store import Row, Store
from vqmon_model.writing import Rejected, write_events, write_rejected

# A long id or time can look like a card number, and would be useless redacted.
_LEFT_ALONE = FIELD_NAMES - {*PROSE_FIELDS, "tags", "params"}
_KEY_FIELDS = {
    "user": "",
    "id": "call:",
    "parent_id": "call:",
    "call_id": "call:",
    "conversation": "conversation:",
}
_KEY_IN_TEXT = re.compile(
    rf"""(["']({"|".join(_KEY_FIELDS)})["']\s*:\s*)("(?:[^"\\]|\\.)*"?|'[^']*'?|-?\d+)"""
)
_OF_ORIGIN = "startsWith(origin, {origin:String})"
_IN_A_WORD = string.ascii_letters + string.digits + "@.+-_/="
_PAGE = 1000


def set_aside(store: Store, settings: Settings, rejected: Sequence[Rejected]) -> None:
    if not rejected:
        return
    cleaned = [_clean(letter, settings) for letter in rejected]
    barred = _are_barred(store, [letter.payload for letter in cleaned])
    kept = (letter for letter, is_barred in zip(cleaned, barred, strict=True) if not is_barred)
    write_rejected(store.backend.insert, kept)


def discard_forgotten(store: Store, origin: str) -> None:
    """Deletes dead letters of forgotten users and deleted events that bypassed `set_aside`."""
    is_any = "SELECT (SELECT count() FROM forgotten) + (SELECT count() FROM deleted_events)"
    for page in pages(store, origin) if store.value(is_any) else ():
        barred = _are_barred(store, [(letter["payload"] or "").encode() for letter in page])
        discard(store, [letter["id"] for letter in itertools.compress(page, barred)])


def _are_barred(store: Store, payloads: Sequence[bytes]) -> list[bool]:
    keys = [owner_keys(payload) for payload in payloads]
    barred = set(
        store.column(
            """SELECT arrayJoin({keys:Array(String)}) AS key
            WHERE SHA256(key) IN (SELECT user_hash FROM forgotten)
            UNION ALL SELECT key FROM deleted_events WHERE key IN {keys:Array(String)}""",
            keys=set().union(*keys),
        )
    )
    return [bool(its & barred) for its in keys]


def owner_keys(payload: bytes) -> set[str]:
    """The user, call and conversation that a payload names, as the table `forgotten` has them."""
    with contextlib.suppress(ValueError):
        if isinstance(row := load_json(payload), dict):
            named = ((field_name(title), value) for title, value in row.items())
            return {f"{_KEY_FIELDS[n]}{v}" for n, v in named if n in _KEY_FIELDS and v != ""}
    found = _KEY_IN_TEXT.findall(payload.decode(errors="replace"))
    return {_KEY_FIELDS[name] + _unquoted(value) for _, name, value in found}


def newest(store: Store, origin: str, limit: int) -> tuple[list[Row], int]:
    """Some of the dead letters whose origin starts with `origin`, and how many there are."""
    letters = store.rows(
        f"""
        SELECT arrived, origin, reason, payload FROM dead_letters FINAL WHERE {_OF_ORIGIN}
        ORDER BY arrived DESC, length(origin), origin LIMIT {limit}""",
        origin=origin,
    )
    return letters, _count(store, origin)


def clear(store: Store, origin: str) -> int:
    count = _count(store, origin)
    store.execute(f"ALTER TABLE dead_letters DELETE WHERE {_OF_ORIGIN}", origin=origin)
    return count


def _count(store: Store, origin: str) -> int:
    sql = f"SELECT count() FROM dead_letters FINAL WHERE {_OF_ORIGIN}"
    return int(store.value(sql, origin=origin))


def pages(store: Store, origin: str = "") -> Iterator[list[Row]]:
    last = ""
    while page := store.rows(
        f"""
        SELECT id, origin, payload FROM dead_letters FINAL
        WHERE id > {{last:String}} AND {_OF_ORIGIN}
        ORDER BY id LIMIT {_PAGE}""",
        last=last,
        origin=origin,
    ):
        yield page
        last = page[-1]["id"]


def find(store: Store, is_wanted: Callable[[str], bool]) -> list[str]:
    """The ids of the dead letters whose payload `is_wanted` accepts."""
    letters = (letter for page in pages(store) for letter in page)
    return [one["id"] for one in letters if one["payload"] and is_wanted(one["payload"])]


def discard(store: Store, ids: Sequence[str]) -> None:
    if ids:
        store.execute("ALTER TABLE dead_letters DELETE WHERE id IN {ids:Array(String)}", ids=ids)


def replay(store: Store, settings: Settings, origin: str = "") -> tuple[int, int]:
    """Read dead letters as leniently as a file. Returns how many loaded, and how many are left."""
    # The file that could settle an ambiguous number is not at hand.
    coercion = Coercion(Notation(prefer_point=False))
    loaded: list[str] = []
    seen = 0
    for page in pages(store, origin):
        seen += len(page)
        events = []
        for letter in page:
            with contextlib.suppress(ValueError):
                row = load_json(letter["payload"] or "")
                events.append(coercion.event(row, letter["id"].__str__))
                loaded.append(letter["id"])
        protect(events, settings)
        write_events(store.backend.insert, events)
    discard(store, loaded)
    return len(loaded), seen - len(loaded)


def _clean(letter: Rejected, settings: Settings) -> Rejected:
    payload = letter.payload.strip()
    try:
        row = load_json(payload) if len(payload) <= MAX_EVENT_BYTES else None
        if not isinstance(row, dict):
            raise ValueError
        payload = msgspec.json.encode(_clean_row(row, settings))
    except (ValueError, RecursionError):
        text = payload[: MAX_EVENT_BYTES + 10_000].decode(errors="replace")
        # Redaction would miss a value that is cut in half.
        if text.startswith("{"):
            text = text.rstrip(_IN_A_WORD)
        payload = _clean_text(text, settings).encode(errors="replace")
    return Rejected(letter.origin, redacted(letter.reason, settings), payload)


def _clean_row(row: dict[str, Any], settings: Settings) -> dict[str, Any]:
    cleaned = {}
    for title, value in row.items():
        name = field_name(title)
        if name == "held":
            continue  # as a dead letter, held text would be kept past its expiry
        if name == "user" and value not in (None, "") and settings.user_key:
            value = stored_user(str(value), settings)
        elif name not in _LEFT_ALONE or isinstance(value, dict | list) or _is_prose(name, value):
            value = _clean_value(value, settings)
            if name in PROSE_FIELDS:
                value = _without_names(value, settings)
        cleaned[title] = value
    texts = [row.get("output_text"), row.get("input_text")]
    if any(texts) and row.get("flags") is None and all(isinstance(t, str | None) for t in texts):
        # Compute the flags now: a replay would see only redacted text, and find nothing.
        sources = row.get("system_text"), row.get("context_text")
        cleaned |= {
            "flags": flags(texts[0], texts[1], settings, row.get("kind"), *sources),
            "scan_rate": row.get("sample_rate"),
        }
    return cleaned


def _is_prose(name: str, value: object) -> bool:
    return name not in _KEY_FIELDS and isinstance(value, str) and not value.isdigit()


def _clean_value(value: Any, settings: Settings) -> Any:
    if isinstance(value, dict):
        return {key: _clean_value(inner, settings) for key, inner in value.items()}
    if isinstance(value, list):
        return [_clean_value(inner, settings) for inner in value]
    return _clean_text(value, settings) if isinstance(value, str) else value


def _without_names(value: Any, settings: Settings) -> Any:
    if isinstance(value, dict):
        return {key: _without_names(part, settings) for key, part in value.items()}
    if isinstance(value, list):
        return [_without_names(part, settings) for part in value]
    return unnamed(value, settings) if isinstance(value, str) else value


def _clean_text(text: str, settings: Settings) -> str:
    """Redacts the text, except for the ids by which `forget` finds the dead letter."""

    def clean(piece: str) -> str:
        return unnamed(redacted(piece, settings), settings)

    pieces, end = [], 0
    for match in _KEY_IN_TEXT.finditer(text):
        value = match[3]
        if match[2] == "user" and settings.user_key:
            value = f'"{stored_user(_unquoted(value), settings)}"'
        if len(value) <= 300:
            pieces += [clean(text[end : match.start()]), match[1], value]
            end = match.end()
    return "".join([*pieces, clean(text[end:])])


def _unquoted(value: str) -> str:
    try:
        return str(load_json(value))
    except ValueError:
        return value.strip("\"'")
