"""`vqmon models pull`, with the hub's real client against a hub on loopback."""

import hashlib
import os
from http.server import BaseHTTPRequestHandler

import pytest

from tests.support.loopback import on_loopback
from tests.support.tiny_models import write_model
from vqmon.errors import VqmonError
from vqmon_engine.analysis.drift.features import Embeddings, with_pulled_model
from vqmon_engine.analysis.drift.settings import DriftSettings
from vqmon_engine.models import hub
from vqmon_engine.models.embeddings import load_embedder
from vqmon_engine.models.loading import TextModel
from vqmon_engine.settings import load_settings

WORDS = {"good": [2, 0], "bad": [0, 2]}


@pytest.fixture
def local_hub(tmp_path):
    """Serves one tiny model under any name. `env` points a command at it."""
    model = write_model(tmp_path / "served", WORDS)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.paths.append(self.path)
            name, _, rest = self.path[1:].partition("/resolve/")
            file = model / rest.partition("/")[2]
            is_there = file.is_file() and (name, file.name) not in server.missing
            body = file.read_bytes() if is_there else b""
            self.send_response(200 if is_there else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            if not is_there:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with on_loopback(Handler) as server:
        server.paths, server.missing = [], set()
        server.env = os.environ | {
            "HF_ENDPOINT": server.url,
            "HF_HUB_CACHE": str(tmp_path / "hub-cache"),
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        yield server


def test_only_pull_downloads_and_only_once(cli, local_hub, tmp_path, settings):
    rows = (f'{{"text": "{word} {n}", "label": "{word}"}}' for n in range(20) for word in WORDS)
    (tmp_path / "rows").write_text("\n".join(rows))
    train = ("incidents", "train", "rows", "--label", "bad", "--out", "head")
    assert "run `vqmon models pull`" in cli(*train, code=2, env=local_hub.env).stderr
    assert not local_hub.paths

    (tmp_path / "vqmon.toml").write_text("[[safety.classifiers]]\nmodel = 'acme/tiny'")
    assert cli("models", "pull", env=local_hub.env).stdout.count("is now in") == 2
    asked = len(local_hub.paths)
    folder = hub.pulled("acme/tiny", settings)
    assert load_embedder("acme/tiny") is load_embedder(folder)

    (folder / "model.onnx").write_text("damaged")
    second = cli("models", "pull", code=2, env=local_hub.env)
    assert "is already in" in second.stdout
    assert "`vqmon models pull --again` replaces acme/tiny" in second.stderr
    assert len(local_hub.paths) == asked
    cli("models", "pull", "--again", env=local_hub.env)


def test_a_failed_pull_leaves_nothing_and_stops_no_other(cli, local_hub, home):
    local_hub.missing.add((hub.DEFAULT_EMBEDDER, "tokenizer.json"))
    result = cli("models", "pull", "../up", "acme/tiny", code=2, env=local_hub.env)
    assert "has no tokenizer.json" in result.stderr
    assert "'../up' is no hub name" in result.stderr
    assert os.listdir(home / "models") == ["acme--tiny"]


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(VqmonError, match=r"cannot write to .*file/models.*models\.folder"):
        hub.pull("acme/tiny", load_settings({"models": {"folder": "file/models"}}))


def test_topics_use_the_pulled_model_and_its_vectors(settings, monkeypatch):
    assert with_pulled_model(DriftSettings(), settings).embeddings is None
    folder = hub.folder_for(hub.DEFAULT_EMBEDDER, settings)
    folder.parent.mkdir(parents=True)
    write_model(folder, WORDS)
    assert with_pulled_model(DriftSettings(embeddings=False), settings).embeddings is False
    texts = [f"good {'bad ' * n}" for n in range(12)]
    load_embedder()(texts)
    monkeypatch.setattr(TextModel, "run", lambda *_: pytest.fail("embedded a second time"))
    assert Embeddings(with_pulled_model(DriftSettings(), settings).embeddings)(texts)
