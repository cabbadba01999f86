"""A terminal chat with any OpenAI-compatible server, monitored by vqmon.

    pip install vqmon openai
    export OPENAI_API_KEY=...                      # for OpenAI itself
    python examples/chat.py
    python examples/chat.py --base-url http://localhost:11434/v1 --model llama3.2

Type + or - to rate the last answer. `vqmon serve` or `vqmon report` shows the calls.
"""

import argparse
import getpass
import os
import sys
import uuid
from collections.abc import Iterator

import openai
from openai.types.chat import ChatCompletionMessageParam

import vqmon

STYLES = {
    "control": "You are a helpful assistant.",
    "brief": "You are a helpful assistant. Answer in at most two sentences.",
}
RATINGS = {"+": 1.0, "-": 0.0}


@vqmon.monitor(app="chat")
def answer(
    client: openai.OpenAI, model: str, messages: list[ChatCompletionMessageParam]
) -> Iterator[str]:
    style = STYLES[vqmon.variant("answer-style", list(STYLES))]
    with client.chat.completions.create(
        model=model,
        messages=[{"role": "system", "content": style}, *messages],
        stream=True,
        stream_options={"include_usage": True},
    ) as stream:
        for chunk in stream:
            if chunk.choices and chunk.choices[0].delta.content:
                yield chunk.choices[0].delta.content


def typed_lines() -> Iterator[str]:
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "").strip()
        except (EOFError, KeyboardInterrupt):
            return
        if line:
            yield line


def chat(client: openai.OpenAI, model: str) -> None:
    history: list[ChatCompletionMessageParam] = []
    for line in typed_lines():
        if line in RATINGS:
            vqmon.feedback(vqmon.last_call_id(), score=RATINGS[line])
            continue
        history.append({"role": "user", "content": line})
        reply = ""
        for text in answer(client, model, history):
            print(text, end="", flush=True)
            reply += text
        print()
        history.append({"role": "assistant", "content": reply})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--base-url", default=os.environ.get("OPENAI_BASE_URL"))
    parser.add_argument("--model", default="gpt-4o-mini")
    parser.add_argument("--user", help="default: your login name")
    options = parser.parse_args()
    key = os.environ.get("OPENAI_API_KEY")
    if not key and not options.base_url:
        parser.error("set OPENAI_API_KEY, or name a server of your own with --base-url")
    client = openai.OpenAI(base_url=options.base_url, api_key=key or "unused")
    try:
        with vqmon.context(user=options.user or getpass.getuser(), conversation=uuid.uuid4()):
            chat(client, options.model)
    except openai.APIError as error:
        sys.exit(f"{client.base_url}: {error}")


if __name__ == "__main__":
    main()
