"""Makes events of rows that are only roughly in the event format."""

import ast
import difflib
import functools
import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, get_args

import msgspec
import msgspec.inspect as types

from vqmon.events import Call, Event, decode
from vqmon.fields import TEXT_FIELDS
from vqmon_engine.ingest.json_text import as_text, load_json
from vqmon_engine.ingest.notation import OBVIOUS_NUMBER, UNIX_SECONDS, Notation, epoch_seconds
from vqmon_engine.ingest.privacy import PROSE_FIELDS
from vqmon_engine.ingest.spreadsheets import column_name

_ALIASES = {
    "completion_tokens": "output_tokens",
    "conversation_id": "conversation",
    "prompt_tokens": "input_tokens",
    "timestamp": "ts",
    "user_id": "user",
}
_IDS = {"id", "call_id", "versus_call_id", "parent_id", "response_id", "user", "conversation"}
_MAPS = ("tags", "params", "experiments", "arm_shares", "usage", "billing")
# "NA" or "none" may well be a segment's name, but is never a number or a parent.
NULL_ANYWHERE = {"", "NULL", "null", "\\N", "#N/A"}
NULL_IN_FIGURES = {"null", "none", "nan", "na", "n/a", "<na>", "nil", "-", "–", "—"}
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "wahr", "vrai"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "falsch", "faux"), False),
}
_SIGNS_OF_A_CALL = {"model", "request_model", "kind", "status", "usage", "energy_j", *TEXT_FIELDS}
_MOST_IGNORED = 50


def _plain(kind: types.Type) -> types.Type:
    if isinstance(kind, types.Metadata):
        return _plain(kind.type)
    if isinstance(kind, types.UnionType) and len(kind.types) == 2:
        return _plain(kind.types[0])
    return kind


_FIELDS = {
    str(struct.tag): {field.name: _plain(field.type) for field in struct.fields}
    for struct in types.multi_type_info(get_args(Event))
    if isinstance(struct, types.StructType)
}
FIELD_NAMES = {"type", *(name for fields in _FIELDS.values() for name in fields)}
NUMBER_FIELDS = {
    name
    for fields in _FIELDS.values()
    for name, kind in fields.items()
    if isinstance(kind, types.IntType | types.FloatType)
}


def field_name(title: str) -> str:
    name = title if title in FIELD_NAMES else column_name(title)
    return _ALIASES.get(name, name)


class Coercion:
    def __init__(self, notation: Notation) -> None:
        self._notation = notation
        self.ignored: set[str] = set()  # the titles of values that had no place in their event

    def event(self, row: object, new_id: Callable[[], str]) -> Event:
        """Raises ValueError with the reason."""
        if not isinstance(row, dict):
            raise ValueError("not a JSON object")
        given, titles = _by_field(row)
        kind = str(given.pop("type", "")).strip().lower() or _infer_type(given)
        fields = _FIELDS.get(kind)
        if fields is None:
            raise ValueError(f"`type` is not one of {', '.join(_FIELDS)}: {kind[:40]!r}")
        event: dict[str, Any] = {"type": kind}
        for name, value in given.items():
            if name in fields:
                try:
                    value = self._convert(name, fields[name], value)
                except (ValueError, OverflowError) as error:
                    raise ValueError(f"`{name}`: {error}") from None
                if value is not None:
                    event[name] = value
            elif len(self.ignored) < _MOST_IGNORED and str(value).lower() not in NULL_IN_FIGURES:
                self.ignored.add(titles[name])
        if "id" not in event:
            event["id"] = new_id()
        return decode(msgspec.json.encode(event))

    def _convert(self, name: str, kind: types.Type, value: Any) -> Any:
        if isinstance(value, float) and math.isnan(value):
            return None
        if name in PROSE_FIELDS:
            return as_text(value)
        if isinstance(value, str):
            value = value.strip()
            is_label = isinstance(kind, types.StrType) and name not in _IDS
            if not value or (not is_label and value.lower() in NULL_IN_FIGURES):
                return None
        if name == "ts":
            if isinstance(value, str):
                return self._notation.time(value)
            return epoch_seconds(value) if type(value) in (int, float) else value
        if name == "v":
            return self._number(value, whole=True)
        return identifier(value) if name in _IDS else self._as(kind, value)

    def _as(self, kind: types.Type, value: Any) -> Any:
        match kind:
            case types.IntType() | types.FloatType():
                return self._number(value, whole=isinstance(kind, types.IntType))
            case types.StrType():
                return value if isinstance(value, dict | list) else as_text(value)
            case types.LiteralType():
                return str(value).lower().replace("canceled", "cancelled")
            case types.BoolType():
                return _TRUTHS.get(str(value).lower(), value)
            case types.ListType() if isinstance(value, str):
                if value.startswith("["):
                    return _literal(value)
                return [item.strip() for item in re.split("[,;|]", value)]
            case types.DictType():
                value = _literal(value) if isinstance(value, str) else value
                if isinstance(value, dict):
                    inner = _plain(kind.value_type)
                    return {str(k): self._as(inner, v) for k, v in value.items() if v is not None}
            case types.UnionType() if isinstance(value, dict | list):
                return as_text(value)
        return value

    def _number(self, value: Any, *, whole: bool) -> Any:
        if isinstance(value, str):
            value = self._notation.number(value, whole=whole)
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"{value} is not a finite number")
        return int(value) if whole and isinstance(value, float) and value.is_integer() else value

    def describe_ignored(self) -> str:
        def describe(title: str) -> str:
            name = field_name(title)
            if name in FIELD_NAMES:
                return f"{title} (belongs to another type of event)"
            guess = difflib.get_close_matches(name, FIELD_NAMES, 1, 0.75)
            return title[:60] + (f" (did you mean {guess[0]}?)" if guess else "")

        return ", ".join(map(describe, sorted(self.ignored)))


def plain_call(cells: dict[str, str]) -> Call | None:
    """The fast path: the call in a table's row, or None if the row needs full coercion."""
    plan = _plan(tuple(cells))
    if plan is None or cells.get("type", "call") != "call":
        return None
    if not plan.fullmatch("\0".join(cells.values())):
        return None
    try:
        return msgspec.convert(cells, Call, strict=False)
    except ValueError:
        return None


@functools.lru_cache(maxsize=1024)
def _plan(keys: tuple[str, ...]) -> re.Pattern[str] | None:
    """A pattern for a call's cells under `keys`, joined by NUL, when none is ambiguous."""
    fields = _FIELDS["call"]
    if not {"id", "duration_s"} <= set(keys) <= {"type", *fields} - {"held"}:
        return None
    nulls = "|".join(map(re.escape, NULL_IN_FIGURES | NULL_ANYWHERE))
    patterns = []
    for key in keys:
        if key == "ts":
            patterns.append(rf"{UNIX_SECONDS}|\d{{4}}-[^\0]+")
        elif key in NUMBER_FIELDS:
            patterns.append(OBVIOUS_NUMBER)
        else:
            is_odd_id = r"|\d+\.0|\d[\d.,]*e\+\d+" if key in _IDS else ""
            patterns.append(rf"(?!(?i:{nulls}{is_odd_id})(?:\0|\Z))[^\0]{{1,40000}}")
    return re.compile("\0".join(f"(?:{pattern})" for pattern in patterns), re.ASCII)


def _by_field(row: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The values that are there, and their titles, under the names of the event format."""
    given: dict[str, Any] = {}
    titles: dict[str, str] = {}
    for title, value in row.items():
        if value is None or (isinstance(value, str) and value in NULL_ANYWHERE):
            continue
        head, _, key = title.partition(".")
        name = field_name(head if key and head.lower() in _MAPS else title)
        if key and name in _MAPS and isinstance(given.get(name, {}), dict):
            given[name] = {**given.get(name, {}), key: value}
        elif name not in given or title == name:
            given[name] = value
        elif given[name] != value and name in FIELD_NAMES and titles[name] != name:
            raise ValueError(f"`{titles[name]}` and `{title}` disagree")
        titles[name] = name if titles.get(name) == name else title
    return given, titles


def _infer_type(values: Mapping[str, Any]) -> str:
    given = {name for name, value in values.items() if str(value).lower() not in NULL_IN_FIGURES}
    if "device" in given and "energy_j" in given and not given & {"model", "app", "name"}:
        return "gpu"
    if given & {"duration_s", "input_tokens", "output_tokens", "cost_usd"}:
        return "call"
    if given >= {"user", "value_usd"} and not given & {"call_id", "conversation", "score"}:
        return "outcome"
    if given & {"call_id", "score", "value_usd"}:
        return "feedback"
    if "comment" in given and given <= _FIELDS["feedback"].keys():
        return "feedback"
    if given >= {"reason", "count"}:
        return "drop"
    if "ts" in given and not given & _SIGNS_OF_A_CALL:
        raise ValueError("`type` is missing, and no duration, model, usage or text shows a call")
    return "call"


def identifier(value: Any) -> Any:
    if isinstance(value, bool | dict | list):
        return value
    text = str(value)
    if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", text):
        raise ValueError(f"{text!r} has been rounded by a spreadsheet")
    # A column of numbers with gaps comes out of a data frame as 17.0.
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def _literal(text: str) -> Any:
    """A JSON value in a cell, or Python's way of printing one."""
    try:
        return load_json(text)
    except ValueError:
        try:
            return load_json(json.dumps(ast.literal_eval(text)))
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            raise ValueError("not valid JSON") from None
