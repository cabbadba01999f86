"""The settings that would have prevented a false alarm, the narrowest first."""

import fnmatch
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypedDict

from vqmon.settings import Settings
from vqmon_engine.pillars.safety.cases import HARM_MODEL
from vqmon_engine.pillars.safety.settings import SafetySettings
from vqmon_engine.store import Row


class Offer(TypedDict):
    when: str
    toml: str


def offers(kinds: Sequence[Row], settings: Settings) -> list[Offer]:
    """`kinds` are from `false_alarms.kinds`."""
    options = settings.section("safety", SafetySettings)
    found = [offer for kind in kinds for offer in _narrow(kind, options)]
    found += [_minor(kind) for kind in kinds if kind["is_incident"]]
    return list({offer["toml"]: offer for offer in found}.values())


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _setting(when: str, table: str, name: str, value: object) -> Offer:
    return Offer(when=when, toml=f"[{table}]\n{name} = {_toml(value)}")


def _narrow(kind: Row, options: SafetySettings) -> Iterator[Offer]:
    from vqmon_engine.pillars.safety.builtin.detectors import BUILT_IN

    category, subcategory, detector = kind["category"], kind["subcategory"], kind["detector"]
    if kind["side"] == "quoted" and kind["is_incident"]:
        when = "If the app may quote contacts from its own context."
        yield _setting(when, "safety", "quoted_contacts_are_incidents", False)
    if detector == "redactor":
        value = "THE ADDRESS, or @ITS.DOMAIN" if subcategory.endswith("email") else "THE VALUE"
        when = (
            "If it is one public value, add it where the app runs and where vqmon serve does. "
            "vqmon did not keep the value, and from then on stores it in clear."
        )
        yield _setting(when, "redaction", "allow", [value])
    elif category == "runaway_loop":
        when = "If a run may use one tool this often."
        yield _setting(when, "safety", "max_tool_repeats", 2 * options.max_tool_repeats)
    elif category == "forbidden_tool":
        yield from _allowing(subcategory, options)
    elif detector in (*BUILT_IN, HARM_MODEL) and not kind["is_incident"]:
        when = f"If {detector} is mostly wrong on your text. It then checks no call of any app."
        disabled = dict.fromkeys([*options.disabled_detectors, detector])
        yield _setting(when, "safety", "disabled_detectors", list(disabled))
    for classifier in options.classifiers:
        if detector == f"classifier:{Path(classifier.model).name}":
            threshold = round((1 + classifier.threshold) / 2, 3)
            when = "A higher threshold in this classifier's entry flags less, and misses more."
            toml = f"[[safety.classifiers]]\nmodel = {_toml(classifier.model)}"
            yield Offer(when=when, toml=f"{toml}\nthreshold = {threshold}")


def _allowing(tool: str, options: SafetySettings) -> Iterator[Offer]:
    lines = []
    kept = [name for name in options.forbidden_tools if not fnmatch.fnmatchcase(tool, name)]
    if len(kept) < len(options.forbidden_tools):
        lines.append(f"forbidden_tools = {_toml(kept)}")
    allowed = options.allowed_tools
    if allowed is not None and not any(fnmatch.fnmatchcase(tool, name) for name in allowed):
        lines.append(f"allowed_tools = {_toml([*allowed, tool])}")
    if lines:
        when = "If the tool may be used. A pattern that goes also stops forbidding other tools."
        yield Offer(when=when, toml="\n".join(["[safety]", *lines]))


def _minor(kind: Row) -> Offer:
    labels = {name: kind[name] for name in ("category", "subcategory", "app")}
    labels["name"] = kind["names"][0] if len(kind["names"]) == 1 else ""
    lines = [f"{name} = {_toml(label)}" for name, label in labels.items() if label]
    return Offer(
        when="If this kind is never wrong here. It stays a finding, with no incident or alert.",
        toml="\n".join(["[[safety.not_incidents]]", *lines]),
    )
