"""The hub models that these settings use, for `vqmon models pull` and `vqmon doctor`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from vqmon._redaction import RedactionSettings
from vqmon.errors import VqmonError
from vqmon.settings import Settings
from vqmon_engine.analysis.drift.settings import DriftSettings
from vqmon_engine.models import hub
from vqmon_engine.models.classifier import HEAD_FILE, read_head
from vqmon_engine.pillars.safety.settings import SafetySettings


def needed(settings: Settings) -> list[str]:
    """The default embedder first. Folders are left out."""
    base = settings.folder
    names = [hub.DEFAULT_EMBEDDER, settings.section("drift", DriftSettings).embeddings]
    for classifier in settings.section("safety", SafetySettings).classifiers:
        folder = base / Path(classifier.model).expanduser()
        if (folder / HEAD_FILE).is_file():
            names.append(read_head(folder / HEAD_FILE).embedder)
        elif not folder.is_dir():
            names.append(classifier.model)
    redaction = settings.section("redaction", RedactionSettings)
    if redaction.names and not (base / Path(redaction.names_model).expanduser()).is_dir():
        names.append(redaction.names_model)
    return [name for name in dict.fromkeys(names) if name and hub.is_hub_name(name)]


def findings(settings: Settings) -> Iterator[tuple[Literal["ok", "note", "problem"], str]]:
    for name in needed(settings):
        if name == hub.DEFAULT_EMBEDDER and not hub.pulled(name, settings):
            yield "note", "Harm is only lightly checked. Run `vqmon models pull` to classify it."
            continue
        try:
            folder = hub.locate(name, settings)
        except VqmonError as error:
            yield "problem", str(error)
        else:
            if hub.is_whole(folder):
                yield "ok", f"{name} is in {folder}."
            else:
                yield "problem", f"{folder} lacks some of its files: run `vqmon models pull`."
