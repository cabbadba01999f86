"""Runs the apps whose names hold any of the arguments, or all, and writes ledger.json."""

import asyncio
import inspect
import json
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

import vqmon
from tests.support.ledger import apps, frameworks, plain_http, provider, wrappers  # noqa: F401
from tests.support.manual import blocks
from tests.support.services import ROOT
from vqmon._runtime import internal_errors

MANUAL = "manual"
OFFLINE = {
    "OPENAI_API_KEY": "x",
    "ANTHROPIC_API_KEY": "x",
    "AWS_ACCESS_KEY_ID": "x",
    "AWS_SECRET_ACCESS_KEY": "x",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "MISTRAL_SDK_TELEMETRY": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "HF_HUB_OFFLINE": "1",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}


def stay_on_loopback(event, arguments):
    """Also off the ports of any service of this machine's own, such as Ollama's."""
    if event in ("socket.getaddrinfo", "socket.connect"):
        address = arguments[1] if event == "socket.connect" else arguments
        if f"http://{address[0]}:{address[1]}" not in apps.URLS.values():
            raise OSError(f"the ledger's apps may not reach {address[:2]}")


def run(name, function):
    result = vqmon.monitor(function, app=name, name="app")()
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    result = getattr(result, "response_gen", result)  # LlamaIndex's
    if isinstance(result, Iterator) or type(result).__name__.endswith("EventStream"):
        assert list(result)


def run_the_manual():
    os.environ["OPENAI_BASE_URL"] = os.environ["OPENAI_API_BASE"] = f"{apps.URLS['openai']}/v1"
    exec("\n".join(blocks(ROOT / "docs" / "frameworks.md", "python")), {"__name__": __name__})


def main():
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ |= OFFLINE | {"DSPY_CACHEDIR": str(Path("dspy").absolute())}
    ledger = provider.Ledger()
    addresses = provider.start(ledger)
    apps.URLS |= {name: f"http://{address}" for name, address in addresses.items()}
    sys.addaudithook(stay_on_loopback)
    Path("vqmon.toml").write_text(
        f'app = "{MANUAL}"\n'
        + "sample_rate = 1\n[capture]\nask_stream_usage = true\n"
        + "".join(
            f'[endpoints."{address}"]\nprovider = "{name.replace("realtime", "openai")}"\n'
            for name, address in addresses.items()
        )
    )
    failures = {}
    for (client, use), function in apps.APPS.items():
        ledger.app = name = f"{client}: {use}"
        if len(sys.argv) == 1 or any(word in name for word in sys.argv[1:]):
            try:
                run(name, function)
            except Exception:
                failures[name] = traceback.format_exc()[-1500:]
    if len(sys.argv) == 1 or MANUAL in sys.argv:
        ledger.app = MANUAL
        try:
            run_the_manual()
        except Exception:
            failures[MANUAL] = traceback.format_exc()[-1500:]
    assert vqmon.flush(60)
    report = {"bills": ledger.bills, "failures": failures, "errors": internal_errors()}
    report["steps"] = frameworks.STEPS  # importing it also adds its apps
    Path("ledger.json").write_text(json.dumps(report))


main()
