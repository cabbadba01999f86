"""The page, Grafana's SQL, the report, alerts and `ab` give one number for one question."""

import random
from typing import get_args

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from tests.support.events import T0, call, feedback, run_jobs, write
from tests.support.grafana_queries import ALL, boards, run
from tests.support.traffic import DAY, LEAK
from vqmon_dashboards.catalogue import PANELS
from vqmon_dashboards.catalogue.filters import to_hex
from vqmon_dashboards.page import router
from vqmon_engine.analysis.alerts.limits import thresholds
from vqmon_engine.analysis.alerts.settings import Threshold, Watched
from vqmon_engine.analysis.experiments.analysis import analyse
from vqmon_engine.analysis.experiments.metrics import metric
from vqmon_engine.jobs import Context
from vqmon_engine.report.build import build_report
from vqmon_engine.settings import load_settings
from vqmon_model.measures import MEASURES

END = T0 + DAY
SHOWN_IN = {
    "vq": "vq", "vcr": "vcr", "value_usd": "value", "net_value_usd": "net-value",
    "cost_usd": "cost", "cost_per_success_usd": "cost-per-success", "satisfaction": "feedback",
    "error_rate": "error-rate", "incident_rate": "incident-rate", "refusal_rate": "refusal-rate",
    "carbon_g_per_1k_tokens": "carbon-per-1k-tokens", "carbon_g_per_call": "carbon-per-call",
    "carbon_g_per_usd": "carbon-per-dollar",
}  # fmt: skip


def awkward_traffic(app):
    """Simulated conversations with failures, gaps in prices and carbon, and partial feedback."""
    rng, events = random.Random(app), []
    for n in range(200):
        unit = {"conversation": f"{app}-{n}"}
        model = rng.choice(["gpt-4o-2024-08-06"] * 8 + ["gpt-4o-mini"] * 3 + ["unheard-of"])
        for _ in range(rng.randint(1, 3)):
            made = call(
                ts=T0 + n * 400, app=app, user=f"{app}-{n // 2}", experiments={"test": app},
                provider="openai", model=model, input_tokens=rng.randrange(9000),
                output_tokens=rng.randrange(900), duration_s=rng.expovariate(0.5),
                status="error" if rng.random() < 0.1 else "ok",
                flags=LEAK if rng.random() < 0.02 else [], sample_rate=1, input_text="Why?",
                output_text="I'm sorry, but I can't help with that." if n % 9 == 0 else "Because.",
                **unit,
            )  # fmt: skip
            events.append(made)
        if rng.random() < 0.4:
            events.append(feedback(score=rng.random() ** 0.4, **unit))
        if rng.random() < 0.1:
            events.append(feedback(name="sale", value_usd=rng.uniform(-0.2, 2), **unit))
    return events


def test_every_face_agrees_on_every_measure(store):
    value = {"success_usd": 0.5, "incident_usd": 0.3, "latency_objective_s": 5}
    settings = load_settings({"value": value | {"fixed_usd_per_day": 1}})
    write(store, awkward_traffic("new") + awkward_traffic("control"))
    run_jobs(store, settings, "energy", "carbon", "safety", "score", now=END)
    select = ", ".join(f"{measure} AS m_{name}" for name, measure in MEASURES.items())
    [row] = store.rows(f"SELECT {select} FROM unit_sums AS u WHERE grain = 300 AND app = 'new'")
    report = build_report(store, settings, T0, END, "new")
    expected = {name: row[f"m_{name}"] for name in MEASURES} | {"vq": report["vq"]}
    assert all(expected.values())
    reported = {name: report[name] for name in expected.keys() & report.keys() | SHOWN_IN.keys()}
    reported |= {one["indicator"]: one["indicator_value"] for one in report["pillars"].values()}
    assert reported == pytest.approx({name: expected[name] for name in reported})

    app = FastAPI()
    app.include_router(router(store.rows))
    page = TestClient(app)
    grafana = {p["title"]: p["targets"][0]["rawSql"] for board in boards() for p in board["panels"]}
    for name, panel in SHOWN_IN.items():
        chosen = {"start": T0, "end": END, "app": "new"}
        [on_page] = page.get(f"/page/panels/{panel}", params=chosen).json()
        query = grafana[PANELS[panel].title]
        _, [in_grafana] = run(store, query, T0, END, ALL | {"app": to_hex("new")})
        assert [on_page["value"], in_grafana["value"]] == pytest.approx([expected[name]] * 2), name

    tested = analyse(store, settings, "test")
    compared = tested.arms["new"]
    per_user = expected["net_value_per_unit_usd"] * report["units"] / tested.users()["new"]
    assert compared["net_value"].value == pytest.approx(per_user)
    for name in get_args(Watched):
        rule = Threshold(type="threshold", metric=name, app="new", above=-1e9, window=DAY)
        [alert] = thresholds(Context(store, settings, END), rule, END, END)
        truth = expected[metric(name).indicator]
        assert [compared[name].value, alert.value] == pytest.approx([truth] * 2), name
