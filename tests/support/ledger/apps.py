"""Small apps as people write them. Each runs under one decorator and nothing else."""

import json
import os
import subprocess
import sys
from functools import cache, partial
from importlib import import_module as load

import vqmon

APPS = {}  # by client and use, as the manual's table gives them
URLS = {}
ASK = [{"role": "user", "content": "When do you open?"}]
GPT, CLAUDE, GEMINI, LLAMA = "gpt-4o", "claude-haiku-4-5", "gemini-2.5-flash", "llama3.2"
NOVA, HAIKU = "amazon.nova-pro-v1:0", "anthropic.claude-3-haiku-20240307-v1:0"
MISTRAL, COMMAND, GROQ = "mistral-medium-2505", "command-r-08-2024", "llama-3.3-70b-versatile"
CHAT = {"model": GPT, "messages": ASK}
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
MESSAGE = {"model": CLAUDE, "messages": ASK, "max_tokens": 500}
CONVERSE = {"modelId": NOVA, "messages": [{"role": "user", "content": [{"text": "Hello?"}]}]}
INVOKE = {"anthropic_version": "bedrock-2023-05-31", "messages": ASK, "max_tokens": 500}


def app(client, use, function=None):
    """An app may make many requests. What it returns is read to its end, outside the function."""
    if function is None:
        return partial(app, client, use)
    assert APPS.setdefault((client, use), function) is function
    return function


@cache
def openai():
    return load("openai").OpenAI(base_url=f"{URLS['openai']}/v1")


app("openai", "chat", lambda: openai().chat.completions.create(**CHAT))
app("openai", "chat +stream", lambda: openai().chat.completions.create(**CHAT, **STREAM))
app("openai", "Responses", lambda: openai().responses.create(model=GPT, input="Hi").output_text)
app(
    "openai",
    "Responses +stream",
    lambda: openai().responses.create(model=GPT, input="Hi", stream=True),
)
app(
    "openai",
    "raw responses",
    lambda: openai().chat.completions.with_raw_response.create(**CHAT).parse(),
)
app(
    "openai",
    "embeddings",
    lambda: openai().embeddings.create(model="text-embedding-3-small", input="Hi"),
)
app("openai", "images", lambda: openai().images.generate(model="gpt-image-1", prompt="A shop"))
app(
    "openai",
    "transcription",
    lambda: openai().audio.transcriptions.create(model="whisper-1", file=("a.mp3", b"sound")),
)
app(
    "openai",
    "speech",
    lambda: openai().audio.speech.create(model="tts-1", voice="ash", input="Hello!" * 99),
)


@app("openai", "Realtime")
def _():
    client = load("openai").OpenAI(
        websocket_base_url=URLS["realtime"].replace("http", "ws") + "/v1"
    )
    with client.realtime.connect(model="gpt-realtime") as session:
        for _ in range(2):
            session.response.create()
            next(event for event in session if event.type == "response.done")


@app("openai", "Realtime +async")
async def _():
    address = URLS["realtime"].replace("http", "ws") + "/v1"
    client = load("openai").AsyncOpenAI(websocket_base_url=address)
    async with client.realtime.connect(model="gpt-realtime") as session:
        await session.response.create()
        while (await session.recv()).type != "response.done":
            pass


@app("openai", "background responses")
def _():
    queued = openai().responses.create(model=GPT, input="Hi", background=True)
    openai().responses.retrieve(queued.id)
    return openai().responses.retrieve(queued.id)


POLLER = """
import sys, urllib.request, vqmon
with vqmon.monitor("poll", app=sys.argv[1]):
    for url in sys.argv[2:]:
        urllib.request.urlopen(url).read()
"""


def _poll_elsewhere(name, *urls):
    vqmon.flush()
    subprocess.run([sys.executable, "-c", POLLER, name, *urls], check=True, env=os.environ)


@app("openai", "background responses +polled by two processes")
def _():
    with vqmon.monitor("submit"):
        queued = openai().responses.create(model=GPT, input="Hi", background=True)
    url = f"{URLS['openai']}/v1/responses/{queued.id}"
    _poll_elsewhere("openai: background responses +polled by two processes", url)
    openai().responses.retrieve(queued.id)


@app("openai", "Batch results")
def _():
    job = openai().batches.create(
        input_file_id="file-1", endpoint="/v1/chat/completions", completion_window="24h"
    )
    for _ in range(2):
        assert (
            "batch_req"
            in openai().files.content(openai().batches.retrieve(job.id).output_file_id).text
        )


@cache
def anthropic():
    return load("anthropic").Anthropic(base_url=URLS["anthropic"])


app("anthropic", "Messages", lambda: anthropic().messages.create(**MESSAGE).content[0].text)
app("anthropic", "Messages +stream", lambda: anthropic().messages.create(**MESSAGE, stream=True))


@app("anthropic", "Batch results")
def _():
    job = anthropic().messages.batches.create(requests=[{"custom_id": "a", "params": MESSAGE}])
    assert len(list(anthropic().messages.batches.results(job.id))) == 3


@app("anthropic", "Batch results +polled by two processes")
def _():
    with vqmon.monitor("submit"):
        job = anthropic().messages.batches.create(requests=[{"custom_id": "a", "params": MESSAGE}])
    name = "anthropic: Batch results +polled by two processes"
    _poll_elsewhere(name, job.results_url.removesuffix("/results"), job.results_url)
    assert len(list(anthropic().messages.batches.results(job.id))) == 3


@cache
def gemini():
    return load("google.genai").Client(api_key="x", http_options={"base_url": URLS["google"]})


app(
    "google-genai", "content", lambda: gemini().models.generate_content(model=GEMINI, contents="Hi")
)
app(
    "google-genai",
    "content +stream",
    lambda: gemini().models.generate_content_stream(model=GEMINI, contents="Hi"),
)


@app("google-genai", "content +async stream")
async def _():
    async for _ in await gemini().aio.models.generate_content_stream(model=GEMINI, contents="Hi"):
        pass
    await gemini().aio.aclose()


@cache
def bedrock():
    return load("boto3").client("bedrock-runtime", endpoint_url=URLS["aws"])


app("botocore", "Converse", lambda: bedrock().converse(**CONVERSE))
app("botocore", "Converse +stream", lambda: bedrock().converse_stream(**CONVERSE)["stream"])
app(
    "botocore",
    "InvokeModel",
    lambda: json.load(bedrock().invoke_model(modelId=HAIKU, body=json.dumps(INVOKE))["body"]),
)
app(
    "botocore",
    "InvokeModel +stream",
    lambda: bedrock().invoke_model_with_response_stream(modelId=HAIKU, body=json.dumps(INVOKE))[
        "body"
    ],
)
app(
    "botocore",
    "embeddings",
    lambda: (
        bedrock()
        .invoke_model(modelId="amazon.titan-embed-text-v2:0", body='{"inputText": "Hi"}')["body"]
        .read()
    ),
)


@cache
def ollama():
    return load("ollama").Client(URLS["ollama"])


@cache
def mistral():
    return load("mistralai.client").Mistral(api_key="x", server_url=URLS["mistral"])


@cache
def cohere():
    return load("cohere").ClientV2(api_key="x", base_url=URLS["cohere"])


@cache
def groq():
    return load("groq").Groq(api_key="x", base_url=URLS["groq"])


app("ollama", "chat", lambda: ollama().chat(LLAMA, ASK))
app("ollama", "chat +stream", lambda: ollama().chat(LLAMA, ASK, stream=True))
app("mistralai", "chat", lambda: mistral().chat.complete(model=MISTRAL, messages=ASK))
app("mistralai", "chat +stream", lambda: mistral().chat.stream(model=MISTRAL, messages=ASK))
app("cohere", "chat", lambda: cohere().chat(model=COMMAND, messages=ASK))
app("cohere", "chat +stream", lambda: cohere().chat_stream(model=COMMAND, messages=ASK))
app("groq", "chat", lambda: groq().chat.completions.create(model=GROQ, messages=ASK))
app(
    "groq",
    "chat +stream",
    lambda: groq().chat.completions.create(model=GROQ, messages=ASK, stream=True),
)
