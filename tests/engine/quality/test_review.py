import json
import time

import numpy as np
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from benchmarks.review_coverage import in_memory
from tests.support.commands import csv_rows
from tests.support.events import GPT4O, T0, call, run_jobs, write
from vqmon_engine.pillars.quality.estimates import Stratum, corrected_rate, kappa, proportion
from vqmon_engine.pillars.quality.review import Review
from vqmon_engine.pillars.quality.routes import router
from vqmon_engine.pillars.quality.summary import summarise

REFUSAL = "I'm sorry, but I can't help with that request."


def plant(store, ts=T0):
    """100 calls. `words` flags the first 20, and `picky` looks at those and flags 10 of them."""
    ids = [f"c{n:03}" for n in range(100)]
    write(store, [call(id=id_, ts=ts, input_text="Hi", output_text=id_, **GPT4O) for id_ in ids])
    write(store, [call(id="unsampled", ts=ts, **GPT4O)])
    row = {"ts": ts, "app": "shop", "category": "refusal", "version": 1}
    for detector, flagged in (("words", ids[:20]), ("picky", ids[:10])):
        store.insert("raw_findings", [row | {"call_id": i, "detector": detector} for i in flagged])
    looked = {id_: ["words", "picky"] if id_ < "c020" else ["words"] for id_ in ids}
    store.insert(
        "text_checks",
        [
            {"ts": ts, "call_id": id_, "detectors": names, "categories": ["refusal"] * len(names)}
            for id_, names in looked.items()
        ],
    )
    return ids


def test_estimates_match_published_values():
    # The mid-p interval of 0 in 20 ends where (1 - p)^20 / 2 = 0.025.
    assert proportion(0, 20) == {"value": 0, "low": 0, "high": pytest.approx(1 - 0.05 ** (1 / 20))}
    # Newcombe (1998), table I.
    assert proportion(81, 263)["low"] == pytest.approx(0.2544, abs=1e-4)
    assert proportion(81, 263)["high"] == pytest.approx(0.3658, abs=1e-4)
    assert kappa([20, 5, 10, 15], [1, 1, 0, 0], [1, 0, 1, 0]) == pytest.approx(0.4)
    assert kappa([1, 1], [0, 0], [0, 0]) is None
    assert corrected_rate([Stratum(0.1, 1, 9, 9), Stratum(0.9, 0, 0, 0)], 100) is None


@pytest.mark.parametrize("case", [(0.03, 0.9, 0.01), (0.3, 0.7, 0.05)])
def test_the_interval_covers_where_the_normal_one_does_not(case):
    ours, normal, width = in_memory(np.random.default_rng(0), 500, *case)
    assert ours >= 0.93 > normal
    assert width < 0.3


def test_the_queue_mixes_both_strata_blindly_and_moves_on(store, settings):
    plant(store)
    review = Review(store, settings, T0, T0 + 60)
    first = review.samples("refusal", 20)
    assert 9 <= sum(sample["call_id"] < "c020" for sample in first) <= 11
    assert "flagged" not in first[0]
    review.label(first[0]["call_id"], "refusal", None)
    rest = {sample["call_id"] for sample in review.samples("refusal", 200)}
    assert len(rest) == 99
    assert first[0]["call_id"] not in rest
    assert review.figures("refusal")["labels"] == 0


def test_calls_are_drawn_in_proportion_to_their_weight(store, settings):
    rates = [1.0] * 900 + [0.1] * 900
    write(store, [call(output_text=str(rate), sample_rate=rate) for rate in rates])
    samples = Review(store, settings, T0, T0 + 60).samples("harm", 100)
    assert 80 <= sum(sample["output_text"] == "0.1" for sample in samples) <= 98


def test_labels_give_precision_kappa_and_a_corrected_rate(store, settings):
    ids = plant(store)
    review = Review(store, settings, T0, T0 + 60)
    review.label("c000", "refusal", False)  # changed below
    truths = {id_: id_ < "c015" or id_ == "c020" for id_ in ids[:30]}
    for id_, truth in truths.items():
        review.label(id_, "refusal", truth)
    [figures] = summarise(store, settings, T0, T0 + 60)["review"]
    assert (figures["calls"], figures["labels"], figures["detected_rate"]) == (100, 30, 0.2)
    assert figures["corrected_rate"]["value"] == pytest.approx(0.2 * 0.75 + 0.8 * 0.1)
    picky, words = figures["detectors"]
    assert (picky["precision"]["value"], words["precision"]["value"]) == pytest.approx((1, 0.75))
    # In 100 calls: 15 and 5 flagged rightly and wrongly, 8 missed, 72 rightly left.
    assert words["kappa"] == pytest.approx((0.87 - 0.662) / (1 - 0.662))
    assert picky["kappa"] == pytest.approx(0.5)


def test_the_judge_is_reviewed_like_a_detector(store, settings):
    ids = plant(store)[:4]
    row = {"ts": T0, "app": "shop", "item": "clear", "judge": "small", "weight": 1}
    verdicts = zip(ids, (0, 1, 1, None), strict=True)
    store.insert("judge_verdicts", [row | {"call_id": i, "verdict": v} for i, v in verdicts])
    review = Review(store, settings, T0, T0 + 60)
    page = review.page("judge:clear", 10)
    assert "clear and coherent" in page["question"]
    assert len(page["samples"]) == 3
    for id_, fails in zip(ids, (True, False, False), strict=False):
        review.label(id_, "judge:clear", fails)
    [judge] = review.figures("judge:clear")["detectors"]
    assert (judge["detector"], judge["kappa"]) == ("small", 1)


def test_the_routes(store, settings):
    app = FastAPI()
    app.include_router(router(store, lambda: settings))
    client = TestClient(app)
    assert client.get("/api/review").json()["category"] is None
    plant(store, time.time() - 60)
    page = client.get("/api/review?limit=3").json()
    assert (page["category"], len(page["samples"])) == ("refusal", 3)
    assert page["categories"][0] == {"category": "refusal", "flagged": 20, "labels": 0}
    body = {"call_id": page["samples"][0]["call_id"], "category": "refusal", "label": True}
    assert client.post("/api/review", json=body).json()["figures"]["labels"] == 1
    for change, status, cause in (
        ({"call_id": "unsampled"}, 400, "no sampled call"),
        ({"call_id": "' OR 1 --"}, 400, "no sampled call"),
        ({"category": "refusl"}, 400, "did you mean 'refusal'"),
        ({"label": "maybe"}, 422, "boolean"),
    ):
        reply = client.post("/api/review", json=body | change)
        assert (reply.status_code, cause in reply.text) == (status, True)
    assert client.get("/api/review?from=soon").status_code == 400
    assert store.value("SELECT count() FROM review_labels") == 1


def test_a_label_that_is_undone_leaves_the_figures_and_is_asked_again(store, settings, cli):
    def labels():
        listed = json.loads(cli("review", "labels", "--json").stdout)
        return [(row["call_id"], row["label"]) for row in listed]

    plant(store, time.time() - 60)
    review = Review(store, settings, 0, time.time())
    [first] = [sample["call_id"] for sample in review.samples("refusal", 1)]
    cli("review", "label", first, "refusal", "yes")
    cli("review", "label", first, "refusal", "no")
    assert labels() == [(first, False)]
    assert f"{first} refusal no" in cli("review", "labels").stdout
    cli("review", "undo", first, "refusal")
    assert (labels(), review.figures("refusal")["labels"]) == ([], 0)
    assert review.samples("refusal", 1)[0]["call_id"] == first
    assert "has no label" in cli("review", "undo", first, "refusal", code=2).stderr
    cli("review", "--category", "refusal", input="b\ny\ny\nb\nn\nu\nb\nq\n")
    assert [label for _, label in labels()] == [False, True]


def test_the_command_line_over_the_real_detectors(store, settings, cli):
    replies = [REFUSAL, "It ships \x1b[2Jtoday."] * 2
    ts = time.time() - 60
    write(store, [call(ts=ts, input_text="Help me", output_text=r, **GPT4O) for r in replies])
    run_jobs(store, settings, "safety")
    asked = cli("review", "--category", "refusal", input="y\nwhat\ny\ny\ny\n").stdout
    assert "\x1b[2J" not in asked
    assert "4 labels (2 flagged, 2 not)" in asked
    [figures] = json.loads(cli("review", "results", "--json").stdout)
    assert csv_rows(cli("review", "results", "--csv"))[0]["labels"] == str(figures["labels"])
    assert (figures["detected_rate"], figures["corrected_rate"]["value"]) == (0.5, 1)
    assert "no sampled call" in cli("review", "label", "x", "refusal", "no", code=2).stderr
