"""From a decorated function in one process to VCR in another, through nothing but public parts."""

import json

import pytest

from tests.support.chat_server import chat_server
from tests.support.delivery import until
from tests.support.serving import run_python, serving

APP = """
import sys
import openai
import vqmon

client = openai.OpenAI(base_url=sys.argv[1], api_key="none")

@vqmon.monitor
def answer(question):
    messages = [{"role": "user", "content": question}]
    reply = client.chat.completions.create(model="gpt-4o", messages=messages)
    return reply.choices[0].message.content

for _ in range(int(sys.argv[2])):
    assert answer("What is the capital of France?") == "Paris."
    print(vqmon.last_call_id())
"""
RATER = """
import sys
import vqmon

for call_id, score, value_usd in zip(sys.argv[1:], (1.0, 1.0, 0.0), (0.05, 0.03, 0.0)):
    vqmon.feedback(call_id, score=score, value_usd=value_usd)
"""
REPLY = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "created": 1,
    "model": "gpt-4o-2024-08-06",
    "choices": [
        {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Paris."}}
    ],
    "usage": {
        "prompt_tokens": 1000,
        "completion_tokens": 200,
        "total_tokens": 1200,
        "prompt_tokens_details": {"cached_tokens": 400},
    },
}
CALL_USD = (600 * 2.50 + 400 * 1.25 + 200 * 10.00) / 1e6


@pytest.fixture
def base_url(tmp_path):
    with chat_server(REPLY) as address:
        (tmp_path / "vqmon.toml").write_text(
            f'[endpoints."{address}"]\nprovider = "openai"\n\n[value]\nsuccess_usd = 0.03\n'
        )
        yield f"http://{address}/v1"


def test_tokens_cost_and_vcr(cli, base_url, home):
    assert pytest.approx(0.004) == CALL_USD
    # Three ratings report $0.08. The fourth call gets $0.03 times the success rate of 2 in 3.
    value_usd = 0.08 + 0.03 * 2 / 3
    vcr = value_usd / (4 * CALL_USD)

    early = run_python("-c", APP, base_url, 2).stdout.split()
    assert "spool" in cli("query", "SELECT 1").stderr
    with serving() as client:
        ids = early + run_python("-c", APP, base_url, 2).stdout.split()
        run_python("-c", RATER, *ids)

        def scraped_vcr():
            lines = client.get("/metrics").text.splitlines()
            return [float(n.split()[1]) for n in lines if n.startswith('vqmon_vcr{app="(all)"}')]

        until(lambda: scraped_vcr() == [pytest.approx(vcr)])
        assert client.get("/page/pulse").json()["has_calls"]
        columns = "id, input_tokens, cache_read_tokens, output_tokens, cost_usd"
        sql = f"SELECT {columns} FROM calls ORDER BY ts"
        rows = map(json.loads, cli("query", "--json", sql).stdout.splitlines())
        assert [list(row.values()) for row in rows] == [
            [id_, 1000, 400, 200, pytest.approx(CALL_USD)] for id_ in ids
        ]
        while_serving = json.loads(cli("report", "--json").stdout)

    # The server was killed, and the report opens the store by itself.
    for report in (while_serving, json.loads(cli("report", "--json").stdout)):
        figures = [report[key] for key in ("calls", "cost_usd", "value_usd", "vcr")]
        assert figures == pytest.approx([4, 4 * CALL_USD, value_usd, vcr])
    for private in (home, home / "spool", home / "store", home / "token"):
        assert private.stat().st_mode & 0o077 == 0
