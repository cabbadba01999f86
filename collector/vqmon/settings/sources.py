"""Reads settings from arguments, the environment and vqmon.toml."""

import codecs
import json
import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from vqmon.errors import SettingsError
from vqmon.settings.model import OTHER_SECTIONS, SDK_SECTIONS, Settings
from vqmon.settings.validation import nearest, unknown, validate

_PREFIX = "VQMON_"
_TABLES = {*SDK_SECTIONS, *OTHER_SECTIONS}
_NAMES = {*Settings.model_fields, *_TABLES}
_Report = Callable[[str], None]


def load(arguments: Mapping[str, Any] | None = None, on_error: _Report | None = None) -> Settings:
    """Read the settings. A bad one raises, or with `on_error` is reported and left at default."""
    report = on_error or _raise
    given = _merge(_from_environment(report), arguments or {})
    file = _find_file(given.pop("config", None), given.get("home"))
    merged = _merge(_from_file(file, report) if file else {}, given)
    for name in sorted(merged.keys() - _NAMES):
        report(unknown("setting", name, name, _NAMES))
    top = {name: merged[name] for name in merged.keys() & Settings.model_fields.keys()}
    settings = validate(Settings, top, (), on_error)
    settings._tables = {name: merged[name] for name in merged.keys() & _TABLES}
    settings._file = file
    settings._on_error = on_error
    return settings


def current_file() -> Path | None:
    """The file that `load()` would read now."""
    given = _from_environment(lambda _: None)
    return _find_file(given.get("config"), given.get("home"))


def _raise(message: str) -> None:
    raise SettingsError(message)


def _merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        if isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            value = _merge(merged[key], value)
        merged[key] = value
    return merged


def _from_environment(report: _Report) -> dict[str, Any]:
    """VQMON_SAMPLE_RATE is `sample_rate`; VQMON_SPOOL__MAX_BYTES is `max_bytes` in `[spool]`."""
    found: dict[str, Any] = {}
    for variable, text in sorted(os.environ.items()):
        if not variable.startswith(_PREFIX) or not text.strip():
            continue
        path = variable.removeprefix(_PREFIX).lower().split("__")
        if path[0] not in _NAMES and path[0] != "config":
            if guess := _meant(path):
                report(f"unknown variable {variable}: did you mean {_PREFIX}{guess.upper()}?")
            continue
        value = _parse(text)
        for key in reversed(path):
            value = {key: value}
        found = _merge(found, value)
    return found


def _meant(path: list[str]) -> str | None:
    # Only near misses count: Kubernetes sets VQMON_PORT and the like for a service of that name.
    table, _, key = path[0].partition("_")
    if table in _TABLES and key and not key.startswith(("port", "service_")):
        return f"{table}__{key}"
    guess = nearest(path[0], _NAMES, cutoff=0.82)
    return guess and "__".join([guess, *path[1:]])


def _parse(text: str) -> Any:
    if text.startswith(("[", "{")):
        try:
            return json.loads(text)
        except ValueError:
            pass
    return text.strip()


def _find_file(named: str | Path | None, home: object) -> Path | None:
    if named:
        return Path(os.path.expanduser(named))
    folder = home if isinstance(home, str | Path) else Settings().home
    for candidate in ("vqmon.toml", os.path.join(os.path.expanduser(folder), "vqmon.toml")):
        if os.path.isfile(candidate):
            return Path(candidate).absolute()
    return None


def _from_file(file: Path, report: _Report) -> dict[str, Any]:
    try:
        raw = file.read_bytes()
        is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return tomllib.loads(raw.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except UnicodeDecodeError as error:
        report(f"cannot read {file}: save it as UTF-8 ({error})")
    except (OSError, tomllib.TOMLDecodeError) as error:
        report(f"cannot read {file}: {error}")
    return {}
