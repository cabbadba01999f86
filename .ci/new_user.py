"""A first use of an installed vqmon: one decorated call, then the report and the page."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import httpx2
import openai

os.environ["VQMON_HOME"] = tempfile.mkdtemp(dir=".")
import vqmon

COMMAND = Path(sys.executable).with_name("vqmon")
REPLY = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "created": 0,
    "model": "gpt-4o-2024-08-06",
    "choices": [
        {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Hi"}}
    ],
    "usage": {
        "prompt_tokens": 1000,
        "completion_tokens": 200,
        "total_tokens": 1200,
        "prompt_tokens_details": {"cached_tokens": 400},
    },
}
transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=REPLY))
client = openai.OpenAI(
    api_key="unused",
    base_url="https://api.openai.com/v1",
    http_client=httpx2.Client(transport=transport),
)


@vqmon.monitor
def answer(question):
    messages = [{"role": "user", "content": question}]
    return (
        client.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message.content
    )


def run(*arguments):
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True, timeout=120)


def check_page():
    with subprocess.Popen(
        [COMMAND, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            url = re.search(r"http://\S+", server.stderr.readline())[0]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            page = opener.open(url).read().decode()
            assets = re.findall(r'(?:src|href)="([^"]+\.(?:js|css))', page)
            assert assets, page
            for asset in assets:
                assert opener.open(f"{url}/{asset.lstrip('/')}").read()
            assert json.loads(run("query", "--json", "SELECT count() AS n FROM calls").stdout) == {
                "n": 1
            }
        finally:
            server.terminate()


assert Path(vqmon.__file__).is_relative_to(sys.prefix), vqmon.__file__
assert answer("Hello") == "Hi"
vqmon.feedback(vqmon.last_call_id(), score=1, value_usd=0.1)
assert vqmon.flush()
if "sdk-only" in sys.argv:
    refusal = run("report")
    assert refusal.returncode == 2, refusal
    assert refusal.stderr.count("\n") == 1, refusal
    assert "vqmon[server]" in refusal.stderr, refusal
else:
    result = run("report", "--json", "--html", "--to", str(time.time() + 60))
    assert result.returncode == 0, result
    report = json.loads(result.stdout)
    assert (report["calls"], round(report["cost_usd"], 9), round(report["vcr"], 6)) == (
        1,
        0.004,
        25,
    )
    assert run("doctor").returncode == 0, run("doctor")
    check_page()
print(f"Installed in {Path(sys.prefix).name} and used: {' '.join(sys.argv[1:]) or 'all'}")
