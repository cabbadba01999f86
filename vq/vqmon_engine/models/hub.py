"""Where models are kept, and the one download that puts them there. Needs no extra to import."""

import contextlib
import io
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from vqmon.errors import VqmonError, missing_extra
from vqmon.settings import Settings, load
from vqmon_engine.models.settings import ModelSettings

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
# Quantised weights first: a quarter of the download and twice the speed, at about equal accuracy.
WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_HUB_NAME = re.compile(r"(?:\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)

Progress = Callable[[str, int, int], None]  # a label, the bytes done and the total


class ModelError(VqmonError):
    """A model could not be found, downloaded or loaded."""


def is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name)) and not Path(name).is_dir()


def folder_for(name: str, settings: Settings) -> Path:
    """Where `pull` puts the model. A relative `models.folder` starts at vqmon.toml."""
    chosen = settings.section("models", ModelSettings).folder
    root = settings.folder / chosen.expanduser() if chosen else settings.home / "models"
    return root / name.replace("/", "--")


def pulled(name: str, settings: Settings) -> Path | None:
    """The model's folder, if it was pulled. That is what switches a default model on."""
    folder = folder_for(name, settings)
    return folder if os.path.isdir(folder) else None


def locate(name_or_folder: str | Path, settings: Settings | None = None) -> Path:
    """The folder with a model's files. It opens no connection."""
    name = str(name_or_folder)
    if (folder := Path(name).expanduser()).is_dir():
        return folder.absolute()
    if not is_hub_name(name):
        raise ModelError(f"the model folder {name} does not exist")
    if found := pulled(name, settings or load()) or _in_hub_cache(name):
        return found
    command = "vqmon models pull" + f" {name}" * (name != DEFAULT_EMBEDDER)
    raise ModelError(f"{name} is no folder, and has not been downloaded: run `{command}`")


def is_whole(folder: Path) -> bool:
    has_weights = any((folder / file).is_file() for file in WEIGHTS)
    return has_weights and (folder / "tokenizer.json").is_file()


def pull(
    name: str, settings: Settings, progress: Progress | None = None, *, again: bool = False
) -> Path:
    """Downloads a model unless it is there. Its folder appears whole or not at all."""
    if not _HUB_NAME.fullmatch(name):
        raise ModelError(f"{name!r} is no hub name, such as {DEFAULT_EMBEDDER}")
    folder = folder_for(name, settings)
    try:
        if is_whole(folder) and not again:
            return folder
        if folder.is_relative_to(settings.home):
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".pull-", dir=folder.parent) as scratch:
            draft = Path(scratch, "new")
            for choices in (WEIGHTS, ["tokenizer.json"], ["config.json"]):
                file, source = _download(name, choices, progress, again)
                (draft / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, draft / file)
            with contextlib.suppress(FileNotFoundError):
                folder.rename(Path(scratch, "old"))
            draft.rename(folder)
    except OSError as error:
        reason = error.strerror or error
        raise ModelError(f"cannot write to {folder.parent}: {reason}. Set models.folder.") from None
    return folder


def _client(name: str) -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        import huggingface_hub
    except ImportError:
        raise missing_extra("models", f"The model {name}") from None
    return huggingface_hub


def _in_hub_cache(name: str) -> Path | None:
    """A model that the settings name may have come by the hub's own tools."""
    cached = _client(name).try_to_load_from_cache(name, "tokenizer.json")
    folder = Path(cached).parent if isinstance(cached, str) else None
    return folder if folder and is_whole(folder) else None


def _download(
    name: str, choices: Sequence[str], progress: Progress | None, again: bool
) -> tuple[str, str]:
    """The first of `choices` that the model has, and where the hub's client put it."""
    hub = _client(name)
    from huggingface_hub.errors import RemoteEntryNotFoundError

    for file in choices:
        bar = _bar(f"{name}: {file}", progress)
        try:
            return file, hub.hf_hub_download(name, file, force_download=again, tqdm_class=bar)
        except RemoteEntryNotFoundError:
            continue
        except Exception as error:  # the client passes on whatever its transport raises
            reason = str(error.__cause__ or error).strip().partition("\n")[0]
            raise ModelError(f"cannot download {name}: {reason}") from None
    raise ModelError(f"the model {name} has no {' or '.join(choices)}")


def _bar(label: str, progress: Progress | None) -> type:
    """The hub's client reports progress only to a subclass of tqdm."""
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*arguments, **options | {"file": io.StringIO(), "disable": False})

        def display(self, *_: Any, **__: Any) -> None:
            if progress and self.total:
                progress(label, int(self.n), int(self.total))

    return Bar
