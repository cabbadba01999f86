"""Replays real calls between two quantisations of one small model under llama.cpp.

    python benchmarks/replay_real_model.py SmolLM2-135M-Instruct-F16.gguf

It needs `llama-server` and `llama-quantize` on the PATH, and the `openai` package. A monitored
function asks the first quantisation, and `vqmon replay` then asks the second. The prompts are
model-written. Both servers listen on loopback, with one thread each.
"""

import argparse
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import openai

import vqmon

SYSTEM = "Answer in one short sentence."
COUNTRIES = ("France", "Japan", "Egypt", "Canada", "Brazil", "Kenya", "Norway", "Peru")
ANIMALS = ("penguins", "camels", "dolphins", "pandas", "beavers", "parrots")
WORDS = ("ancient", "gentle", "narrow", "honest", "silent", "bitter")
GOODS = ("kettle", "blanket", "jacket", "printer", "candle")
PROMPTS = [
    *(f"What is the capital of {name}?" for name in COUNTRIES),
    *(f"My daughter loves animals. Where do {name} live?" for name in ANIMALS),
    *(f"What is the opposite of {word}?" for word in WORDS),
    *(f"How many is {n} plus {n + 3}?" for n in range(2, 7)),
    *(f"My {name} arrived broken. How do I get a refund?" for name in GOODS),
]
SETTINGS = """
sample_rate = 1
[quality.rules.brief]
max_words = 12
"""


@contextlib.contextmanager
def serving(source, quantisation):
    file = f"{quantisation}.gguf"
    subprocess.run(
        ["llama-quantize", source, file, quantisation, "1"], check=True, capture_output=True
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --offline -t 1 -tb 1 -np 1 -c 512 --log-disable"
    with subprocess.Popen(["llama-server", "-m", file, *options.split()]) as server:
        try:
            client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none")
            while server.poll() is None:
                with contextlib.suppress(openai.APIError):
                    client.with_options(max_retries=0).get("/health", cast_to=object)
                    break
                time.sleep(0.5)
            yield client
        finally:
            server.terminate()


@vqmon.monitor(app="quiz")
def answer(client, model, prompt):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}]
    reply = client.chat.completions.create(
        model=model, messages=messages, temperature=0, max_tokens=20
    )
    return reply.choices[0].message.content


def main(options):
    source = options.gguf.resolve()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("vqmon.toml").write_text(SETTINGS)
        for name in [name for name in os.environ if name.startswith("VQMON_")]:
            del os.environ[name]
        os.environ["VQMON_HOME"] = str(options.home or Path(folder, "home"))
        with serving(source, options.baseline) as client:
            for prompt in PROMPTS[: options.size]:
                answer(client, options.baseline, prompt)
            vqmon.flush(30)
        with serving(source, options.candidate) as client:
            command = [Path(sys.executable).with_name("vqmon"), "replay", "--yes"]
            target = ["--url", str(client.base_url), "--model", options.candidate]
            more = ["--size", str(options.size), *["--perturb"] * options.perturb]
            subprocess.run([*command, *target, *more], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=Path)
    parser.add_argument("--baseline", default="Q8_0")
    parser.add_argument("--candidate", default="Q4_0")
    parser.add_argument("--size", type=int, default=len(PROMPTS))
    parser.add_argument("--perturb", action="store_true", help="five times as many requests")
    parser.add_argument("--home", type=os.path.abspath, help="keep the store here, for the page")
    main(parser.parse_args())
