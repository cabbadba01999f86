"""What can be checked of deploy/ without a container engine."""

import json
import os
import re
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml

from tests.support.events import call, run_jobs, write
from tests.support.services import ROOT, program
from vqmon_engine.service import metrics
from vqmon_engine.settings import load_settings
from vqmon_exporters.settings import KafkaSettings

DEPLOY = ROOT / "deploy"
MANIFESTS = [
    document
    for file in sorted((DEPLOY / "kubernetes").glob("*.yaml"))
    for document in yaml.safe_load_all(file.read_text())
    if document["kind"] != "Kustomization"
]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))


def test_compose_needs_its_secrets_and_is_then_valid(copy):
    compose = (program("docker-compose"), "-f", "compose.yaml", "config")
    assert "run make-secrets" in run(*compose, cwd=copy).stderr
    assert run(copy / "make-secrets").returncode == 0
    secrets = (copy / ".env").read_text()
    assert run(copy / "make-secrets").returncode != 0
    assert (copy / ".env").read_text() == secrets
    result = run(*compose, cwd=copy)
    assert result.returncode == 0, result.stderr
    for secret in re.findall("=(.*)", secrets):
        assert len(secret) == 48
        assert secret in result.stdout


def test_compose_is_pinned_stays_on_loopback_and_mounts_what_exists():
    for name, service in yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].items():
        assert re.search(r":v?\d+\.\d+\.\d+", service["image"]), name
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ())), name
        assert "healthcheck" in service, name
        for source in (volume.partition(":")[0] for volume in service["volumes"]):
            assert not source.startswith(".") or (DEPLOY / source).exists(), source


def test_the_engines_settings_files_are_valid(tmp_path):
    (config_map,) = [manifest for manifest in MANIFESTS if manifest["kind"] == "ConfigMap"]
    (tmp_path / "mounted.toml").write_text(config_map["data"]["vqmon.toml"])
    for file in (DEPLOY / "vqmon.toml", tmp_path / "mounted.toml"):
        assert load_settings({"config": file}).file == file


def test_prometheus_and_alertmanager_accept_their_files(copy):
    config = copy / "prometheus" / "prometheus.yaml"
    (copy / "token").write_text("token")
    config.write_text(config.read_text().replace("/tmp/vqmon-token", str(copy / "token")))
    checked = run(program("promtool"), "check", "config", config)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    assert "5 rules found" in checked.stdout
    checked = run(program("amtool"), "check-config", copy / "prometheus" / "alertmanager.yaml")
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_the_rules_use_metrics_that_exist(store, settings):
    write(store, [call()])
    run_jobs(store, settings)
    exposed = re.findall(r"# TYPE (\w+)", metrics.render(store, settings).decode())
    used = re.findall(r"vqmon_\w+", (DEPLOY / "prometheus" / "rules.yaml").read_text())
    assert used
    assert set(used) <= set(exposed)


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda manifest: manifest["metadata"]["name"])
def test_manifests_fit_the_kubernetes_schema_and_call_real_commands(manifest, cli):
    kubernetes_validate.validate(json.loads(json.dumps(manifest)), "1.33", strict=True)
    pod = manifest.get("spec", {}).get("template", {}).get("spec", {})
    for container in (*pod.get("containers", ()), *pod.get("initContainers", ())):
        if container["image"].startswith("vqmon:"):
            assert pod["securityContext"]["runAsNonRoot"]
            assert "Usage" in cli(*container["args"], "--help").stdout


def test_the_image_is_built_once_and_the_workers_check_tells_fresh_from_stale(home):
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    assert [name for name, service in services.items() if "build" in service] == ["vqmon"]
    check = "sh", "-c", services["ingest"]["healthcheck"]["test"][1].replace("$$", "$")
    assert run(*check).returncode == 1
    home.mkdir()
    (home / "ingest.alive").touch()
    assert run(*check).returncode == 0
    os.utime(home / "ingest.alive", (0, 0))
    assert run(*check).returncode == 1


def test_whatever_sends_to_kafka_gets_its_credentials_but_not_the_stores():
    pods = [m["spec"]["template"]["spec"] for m in MANIFESTS if "template" in m.get("spec", {})]
    containers = [c for pod in pods for c in (*pod["containers"], *pod.get("initContainers", ()))]
    senders = {c["name"]: {v["name"] for v in c["env"]} for c in containers if "envFrom" not in c}
    assert senders.keys() == {"agent", "app", "vqmon-ship"}
    for names in senders.values():
        kafka = {name.partition("VQMON_KAFKA__")[2].lower() for name in names} - {""}
        assert {"username", "password"} <= kafka <= KafkaSettings.model_fields.keys()
        assert "VQMON_STORE" not in names
