"""Checks only the arguments of `configure`, so a bad file or variable never makes it raise."""

import os
import pkgutil
from collections.abc import Mapping
from typing import Any

from vqmon._delivery.destinations import check_url
from vqmon.errors import SettingsError
from vqmon.settings.model import OTHER_SECTIONS, SDK_SECTIONS, Settings
from vqmon.settings.validation import unknown, validate

_TABLES = {
    **SDK_SECTIONS,
    "kafka": "vqmon_exporters.settings:KafkaSettings",
    "otel": "vqmon_exporters.settings:OtelSettings",
    "prometheus": "vqmon_exporters.settings:PrometheusSettings",
}
_NAMES = {"config", *Settings.model_fields, *_TABLES, *OTHER_SECTIONS}


def check_arguments(given: Mapping[str, Any]) -> None:
    for name in sorted(given.keys() - _NAMES):
        raise SettingsError(unknown("setting", name, name, _NAMES))
    top = {name: given[name] for name in given.keys() & Settings.model_fields.keys()}
    if top:
        for url in validate(Settings, top, (), None).export:
            check_url(url)
    for name in sorted(given.keys() & _TABLES.keys()):
        validate(pkgutil.resolve_name(_TABLES[name]), given[name], (name,), None)
    if "config" in given:
        file = given["config"]
        if not isinstance(file, str | os.PathLike) or not os.path.isfile(os.path.expanduser(file)):
            raise SettingsError(f"bad setting config = {file!r}: no such file")
