"""One made-up project, in the columns and notations of each of Langfuse's exports."""

import csv
import io
import json
import re
from datetime import UTC, datetime

from tests.support.events import T0

ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Who is in?"}]
SAID = {"role": "assistant", "content": "Ask jo.miller@acme-corp.io"}
TRACES = [
    {
        "id": "t1", "timestamp": 0, "name": "support", "user_id": "ann", "session_id": "s1",
        "release": "v2", "environment": "prod", "tags": ["beta", "customer:acme"],
        "bookmarked": False, "metadata": {"plan": "pro"}, "input": "Who is in?", "output": "Jo.",
    },
    {
        "id": "t2", "timestamp": 60, "name": "search", "user_id": "bob", "session_id": None,
        "release": "v2", "environment": "prod", "tags": [], "bookmarked": False, "metadata": {},
        "input": None, "output": None,
    },
]  # fmt: skip


def _observation(id_, trace, parent, kind, start, end, **more):
    return {
        "id": id_, "trace_id": trace, "parent_observation_id": parent, "type": kind, "name": id_,
        "start_time": start, "end_time": end, "completion_start_time": None, "environment": "prod",
        "level": "DEFAULT", "status_message": None, "provided_model_name": None,
        "model_parameters": {}, "usage_details": {}, "cost_details": {}, "total_cost": 0,
        "input": None, "output": None, "metadata": {}, **more,
    }  # fmt: skip


OBSERVATIONS = [
    # No two keys overlap, as Langfuse asks.
    _observation(
        "plan", "t1", "agent", "GENERATION", 1, 3, completion_start_time=1.5, input=ASKED,
        output=SAID, provided_model_name="o4-mini", model_parameters={"temperature": 0.5},
        usage_details={
            "input": 600, "input_cached_tokens": 400, "output": 50, "output_reasoning_tokens": 150,
            "total": 1200,
        },
        cost_details={"input": 0.25, "output": 0.25, "total": 0.5}, total_cost=0.5,
    ),
    _observation("agent", "t1", None, "AGENT", 0.5, 8.5),
    _observation("look", "t1", "agent", "TOOL", 3, 4, input={"who": "Jo"}, output="In."),
    _observation(
        "write", "t1", "agent", "GENERATION", 4, 8, provided_model_name="claude-sonnet-4-5",
        usage_details={
            "input": 500, "cache_read_input_tokens": 400, "cache_creation_input_tokens": 100,
            "output": 20, "total": 1020,
        },
        cost_details={"total": 0.25}, total_cost=0.25,
    ),
    # Its reasoning is in `output` too, and Langfuse had no price for it.
    _observation(
        "guess", "t2", None, "GENERATION", 60, 61, provided_model_name="gpt-4o-2024-08-06",
        usage_details={
            "input": 1000, "output": 200, "completion_details.reasoning": 101, "total": 1200
        },
    ),
    _observation(
        "retry", "t2", None, "GENERATION", 61, 62, provided_model_name="gpt-4o-2024-08-06",
        level="ERROR", status_message="openai.RateLimitError: slow down",
    ),
]  # fmt: skip


def score(name, value, kind="NUMERIC", **more):
    return {
        "id": f"{name}-{value}-{more.get('trace_id')}", "timestamp": 100, "trace_id": "t1",
        "observation_id": None, "session_id": None, "name": name, "value": value, "source": "API",
        "comment": None, "data_type": kind, "string_value": None, **more,
    }  # fmt: skip


SCORES = [
    score("stars", 5),
    score("stars", 1, trace_id="t2", comment="Mail jo.miller@acme-corp.io"),
    score("right", 0, "BOOLEAN", string_value="False", observation_id="plan"),
    score("thumbs", 0, "CATEGORICAL", string_value="Thumbs up", trace_id=None, session_id="s1"),
]


def enriched(rows):
    """As in `observations_v2/`, where each has the labels of its trace."""
    traces = {trace["id"]: trace for trace in TRACES}
    shared = ("user_id", "session_id", "release", "tags")
    return [
        row
        | {name: traces[row["trace_id"]][name] for name in shared}
        | {"trace_name": traces[row["trace_id"]]["name"]}
        | {"metadata": traces[row["trace_id"]]["metadata"]}
        for row in rows
    ]


def _timed(row, form):
    def text(seconds):
        return datetime.fromtimestamp(T0 + seconds, UTC).strftime(form)

    return {k: text(v) if "time" in k and v is not None else v for k, v in row.items()}


def as_blob(rows):
    """Texts and parameters are JSON in a string, and an unset text is empty."""

    def cell(name, value):
        if name in ("input", "output", "model_parameters") and isinstance(value, dict | list):
            return json.dumps(value)
        if name == "usage_details":
            return {key: str(count) for key, count in value.items()}
        return "" if value is None and "time" not in name else value

    rows = [_timed(row, "%Y-%m-%d %H:%M:%S.%f") for row in rows]
    return "".join(json.dumps({k: cell(k, v) for k, v in row.items()}) + "\n" for row in rows)


def _camel(rows):
    def name(key):
        key = key.replace("provided_model_name", "model")
        return re.sub("_(.)", lambda found: found[1].upper(), key)

    rows = [_timed(row, "%Y-%m-%dT%H:%M:%S.%fZ") for row in rows]
    return [{name(key): value for key, value in row.items()} for row in rows]


def as_ui_json(rows):
    return json.dumps(_camel(rows))


def as_ui_csv(rows):
    """As the releases write it that encode every cell as JSON, strings too."""
    rows, text = _camel(rows), io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows([json.dumps("" if v is None else v) for v in row.values()] for row in rows)
    return text.getvalue()
