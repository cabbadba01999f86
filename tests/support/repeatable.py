"""A repeatable stream of events, and the figures to compare between two runs of it."""

import pytest

T0 = 1_780_272_000
FIGURES = {
    "calls": "SELECT id, cost_usd, input_tokens, output_tokens FROM calls ORDER BY id",
    "feedback": "SELECT id, score, value_usd FROM feedback ORDER BY id",
    "units": "SELECT * FROM unit_figures ORDER BY bucket, unit",
    "unit_sums": "SELECT * FROM unit_sums ORDER BY grain, bucket, app, name, model, priced",
    "call_sums": """
        SELECT grain, bucket, app, name, model, calls, errors, requests, latency_s, unpriced,
            input_tokens, output_tokens, cost_usd
        FROM call_sums ORDER BY ALL""",
}


def nth_event(n, other_model="gpt-4o-mini"):
    common = {"v": 1, "id": f"e{n:07}", "ts": T0 + n}
    if n % 5 == 4:
        rating = {"call_id": f"e{n - 2:07}", "score": float(n % 3 > 0), "value_usd": n % 7 / 4}
        return {**common, "type": "feedback", **rating}
    return {
        **common,
        "type": "call",
        "app": ("shop", "help")[n // 10 % 2],
        "name": "answer",
        "conversation": f"c{n // 10}",
        "provider": "openai",
        "model": ("gpt-4o-2024-08-06", other_model)[n // 20 % 2],
        "status": "error" if n % 31 == 0 else "ok",
        "duration_s": 0.25 + n % 8 / 4,
        "input_tokens": 100 + n % 900,
        "output_tokens": 1 + n % 200,
    }


def figures(store):
    return {name: store.columns(sql) for name, sql in FIGURES.items()}


def assert_same_figures(found, expected):
    for name, columns in expected.items():
        for column, cells in columns.items():
            assert cells, name
            if found[name][column] != cells:  # sums of floats depend on their order
                assert found[name][column] == pytest.approx(cells, rel=1e-9), f"{name}.{column}"
