"""The app's metrics, as promtool and Prometheus see them."""

import contextlib
import json
import shutil
import subprocess
import urllib.parse
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.delivery import killed_at_end, run_app, start_app, until
from tests.support.servers import Server
from tests.support.services import free_port, unavailable

TRAFFIC = """
def traffic():
    shop = {"app": "shop", "name": 'ans"wer\\n', "model": "m"}
    emit("a", **shop, input_tokens=10, output_tokens=3, ttft_s=0.2, flags=["output:pii:email"])
    emit("b", **shop, kind="function", status="error", ttft_s=float("nan"))
    emit("c", **shop, parent_id="b", input_tokens=5, cache_read_tokens=2)
    submit({"type": "feedback", "id": "f", "call_id": "a", "score": 1.0})
    submit({"type": "gpu", "id": "g", "pool": "p", "energy_j": 2.5})
"""
PRINT_METRICS = """
assert flush(30)
import prometheus_client
print(prometheus_client.generate_latest().decode(), end="")
"""
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


def samples(text, name):
    families = text_string_to_metric_families(text)
    return [s for family in families for s in family.samples if s.name == f"vqmon_app_{name}"]


def total(text, name, /, **labels):
    return sum(s.value for s in samples(text, name) if labels.items() <= s.labels.items())


def fetch(port, path="/metrics"):
    with contextlib.suppress(OSError), _direct.open(f"http://127.0.0.1:{port}{path}") as reply:
        return reply.read().decode()
    return ""


def test_the_apps_own_registry_gets_metrics_that_promtool_accepts():
    code = f"{TRAFFIC}\ntraffic()\nconfigure()\ntraffic()\n{PRINT_METRICS}"
    text = run_app(code, export="prometheus").stdout
    assert total(text, "calls_total") == total(text, "call_duration_seconds_count") == 4
    assert total(text, "calls_total", status="error", name='ans"wer\n') == 2
    assert total(text, "input_tokens_total") == 30
    assert total(text, "cache_read_tokens_total") == 4
    assert total(text, "ttft_seconds_sum") == 0.4
    assert total(text, "flagged_calls_total", flag="output:pii") == 2
    assert total(text, "ratings_total", outcome="success") == 2
    assert total(text, "gpu_energy_joules_total") == 5
    command = [program("promtool"), "check", "metrics"]
    check = subprocess.run(command, input=text, capture_output=True, text=True)
    assert check.returncode == 0, check.stderr


def test_labels_are_bounded_and_totals_stay_right():
    code = f"for n in range(500): emit(n, model=f'm{{n}}', user=str(n))\n{PRINT_METRICS}"
    text = run_app(code, export="prometheus", prometheus__max_label_sets=5).stdout
    assert len(samples(text, "calls_total")) == 6
    assert total(text, "calls_total") == 500
    assert total(text, "calls_total", model="other") == 495


def test_a_child_does_not_report_its_parents_calls():
    code = (
        f"emit(0); emit(1); flush(30)\nif os.fork(): sys.exit(os.wait()[1])\nemit(2){PRINT_METRICS}"
    )
    assert total(run_app(code, export="prometheus").stdout, "calls_total") == 1


@pytest.fixture
def multiprocess(tmp_path, monkeypatch):
    (tmp_path / "metrics").mkdir()
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path / "metrics"))


def test_prometheus_scrapes_the_sum_over_workers_dead_or_alive(tmp_path, multiprocess):
    port, web = free_port(), free_port()
    config = tmp_path / "prometheus.yml"
    job = {"job_name": "app", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    command = [program("prometheus"), f"--config.file={config}"]
    command += [f"--web.listen-address=127.0.0.1:{web}", f"--storage.tsdb.path={tmp_path}/tsdb"]
    code = f"""{TRAFFIC}
traffic()
for _ in range(3):
    if not os.fork():
        traffic()
        sys.exit()
input()
"""

    def value(expression):
        reply = fetch(web, "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        return [float(row["value"][1]) for row in json.loads(reply or "{}")["data"]["result"]]

    with (
        killed_at_end(start_app(code, export=f"prometheus://127.0.0.1:{port}")),
        Server(command, web, tmp_path / "prometheus.log"),
    ):
        until(lambda: fetch(web, "/-/ready"))
        until(lambda: value("sum(vqmon_app_gpu_energy_joules_total)") == [10])
        assert value("sum(vqmon_app_calls_total)") == [8]
        assert value("sum(vqmon_app_input_tokens_total)") == [60]
        assert value("histogram_quantile(1, vqmon_app_ttft_seconds_bucket)") == [0.25]


def test_another_worker_takes_over_the_port(multiprocess):
    port = free_port()
    variables = {"export": f"prometheus://127.0.0.1:{port}"}
    with killed_at_end(start_app("emit(0); input()", **variables)) as first:
        until(lambda: total(fetch(port), "calls_total") == 1)
        with killed_at_end(start_app("emit(1); input()", **variables)):
            until(lambda: total(fetch(port), "calls_total") == 2)
            first.kill()
            first.wait()
            until(lambda: total(fetch(port), "calls_total") == 2)


def test_workers_that_cannot_be_summed_say_so():
    port = free_port()
    variables = {"export": f"prometheus://127.0.0.1:{port}"}
    with killed_at_end(start_app("emit(0); input()", **variables)):
        until(lambda: fetch(port))
        with killed_at_end(start_app("emit(1); time.sleep(60)", **variables)) as second:
            assert "set PROMETHEUS_MULTIPROC_DIR" in second.stderr.readline()
