"""Prints the spend logs that LiteLLM's proxy makes of canned replies, as JSON Lines.

Run as `python record_litellm.py`, with litellm, backoff and orjson. Requests stay on loopback.
The rows come from the proxy's own function, but no proxy runs and no database.
"""

import asyncio
import contextlib
import json
import os
import sys
import threading
import types
from http.server import BaseHTTPRequestHandler, HTTPServer

os.environ |= {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "STORE_PROMPTS_IN_SPEND_LOGS": "true",
    "HF_HUB_OFFLINE": "1",
    "NO_PROXY": "127.0.0.1",
}

import litellm
from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy.spend_tracking.spend_tracking_utils import get_logging_payload

sys.modules["litellm.proxy.proxy_server"] = types.SimpleNamespace(
    general_settings={}, general_settings_view=dict
)
REPLY = "Write to jo.miller@acme-corp.io."
USAGE = {"prompt_tokens": 1000, "completion_tokens": 200, "total_tokens": 1200}
USAGE["prompt_tokens_details"] = {"cached_tokens": 400}
USAGE["completion_tokens_details"] = {"reasoning_tokens": 150}


class Provider(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = {"id": f"reply-{os.urandom(8).hex()}", "created": 1, "model": asked["model"]}
        if self.path.endswith("/messages"):
            usage = {"input_tokens": 500, "output_tokens": 200}
            usage |= {"cache_read_input_tokens": 400, "cache_creation_input_tokens": 100}
            body |= {"type": "message", "role": "assistant", "stop_reason": "end_turn"}
            body |= {"content": [{"type": "text", "text": REPLY}], "usage": usage}
        else:
            choice = {"index": 0, "finish_reason": "stop"}
            choice["message"] = {"role": "assistant", "content": REPLY}
            body |= {"object": "chat.completion", "choices": [choice], "usage": USAGE}
        self.send_response(429 if asked["model"] == "gpt-4o" else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


class Printer(CustomLogger):
    async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
        row = get_logging_payload(kwargs, response_obj, start_time, end_time)
        metadata = json.loads(row["metadata"]) | {"model_map_information": None}  # a price list
        row["metadata"] = json.dumps({k: v for k, v in metadata.items() if v is not None})
        print(json.dumps(row, default=str))

    async def async_log_failure_event(self, kwargs, response_obj, start_time, end_time):
        # As the proxy's failure hook does.
        error = kwargs["standard_logging_object"]["error_information"]
        error = {name: error[name] for name in ("error_class", "error_code")}
        kwargs["litellm_params"]["metadata"] |= {"status": "failure", "error_information": error}
        await self.async_log_success_event(kwargs, None, start_time, end_time)


async def main(url):
    litellm.callbacks, litellm.cache, litellm.suppress_debug_info = (
        [Printer()],
        litellm.Cache(),
        True,
    )
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Whom do I write to?"},
    ]
    # The second comes from LiteLLM's cache, and the last is refused.
    for model in (
        "openai/o4-mini", "openai/o4-mini", "anthropic/claude-sonnet-4-5", "openai/house-blend",
        "openai/gpt-4o",
    ):  # fmt: skip
        metadata = {"user_api_key_user_id": "dev", "user_api_key_team_id": "t1"}
        metadata |= {"user_api_key_team_alias": "support", "user_api_key_alias": "shop-key"}
        metadata |= {"tags": ["customer:acme", "beta"], "spend_logs_metadata": {"plan": "pro"}}
        with contextlib.suppress(litellm.RateLimitError):
            await litellm.acompletion(
                model, messages, api_base=url, api_key="none", user="u1", max_retries=0,
                metadata=metadata, litellm_session_id="s1",
                proxy_server_request={"body": {"model": model, "messages": messages}},
            )  # fmt: skip
        await asyncio.sleep(2)


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        asyncio.run(main(f"http://127.0.0.1:{server.server_port}"))
