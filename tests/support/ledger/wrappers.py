"""Apps on LiteLLM, DSPy and LangChain, which each stand before many providers."""

from importlib import import_module as load

import vqmon
from tests.support.ledger.apps import (
    ASK,
    CLAUDE,
    GEMINI,
    GPT,
    LLAMA,
    MISTRAL,
    NOVA,
    URLS,
    app,
    bedrock,
    openai,
)


def _litellm(model, provider, path="", **more):
    return {"model": model, "messages": ASK, "api_base": URLS[provider] + path, **more}


def _add_litellm(use, *where, **options):
    async def streaming():
        async for _ in await load("litellm").acompletion(
            **_litellm(*where, **options), stream=True
        ):
            pass

    app("litellm", use, lambda: load("litellm").completion(**_litellm(*where, **options)))
    app(
        "litellm",
        f"{use} +stream",
        lambda: load("litellm").completion(**_litellm(*where, **options), stream=True),
    )
    app("litellm", f"{use} +async stream", streaming)


_add_litellm("OpenAI", f"openai/{GPT}", "openai", "/v1")
_add_litellm("Anthropic", f"anthropic/{CLAUDE}", "anthropic")
_add_litellm("Gemini", f"gemini/{GEMINI}", "google", "/v1beta", api_key="x")
_add_litellm("Bedrock", f"bedrock/converse/{NOVA}", "aws")
_add_litellm("Mistral", f"mistral/{MISTRAL}", "mistral", "/v1", api_key="x")
_add_litellm("Ollama", f"ollama_chat/{LLAMA}", "ollama")
_add_litellm("vLLM", f"hosted_vllm/{GPT}", "openai", "/v1")
app(
    "litellm",
    "`responses`",
    lambda: load("litellm").responses(
        model=f"openai/{GPT}", input="Hi", api_base=f"{URLS['openai']}/v1"
    ),
)


@app("litellm", "its cache")
def _():
    litellm = load("litellm")
    litellm.cache = litellm.Cache()
    ask = vqmon.monitor(lambda: litellm.completion(**_litellm(f"anthropic/{CLAUDE}", "anthropic")))
    try:
        assert ask().id == ask().id
    finally:
        litellm.cache = None


@app("litellm", "Anthropic +after an embedding")
def _():
    openai().embeddings.create(model="text-embedding-3-small", input="Hi")
    reply = load("litellm").completion(**_litellm(f"anthropic/{CLAUDE}", "anthropic"))
    return reply.choices[0].message.content


def _predict(model, base, **options):
    dspy = load("dspy")
    dspy.configure_cache(enable_disk_cache=False)
    predict = dspy.Predict("question -> answer")
    predict.set_lm(dspy.LM(model, api_base=base, api_key="x", **{"cache": False} | options))
    return predict


app(
    "dspy",
    "OpenAI",
    lambda: _predict(f"openai/{GPT}", f"{URLS['openai']}/v1")(question="Hi").answer,
)


@app("dspy", "OpenAI +async")
async def _():
    return (await _predict(f"openai/{GPT}", f"{URLS['openai']}/v1").acall(question="Hi")).answer


@app("dspy", "its cache")
def _():
    predict = _predict(f"openai/{GPT}", f"{URLS['openai']}/v1", cache=True)
    for _ in range(2):
        vqmon.monitor(lambda: predict(question="Hi").answer, model=GPT)()


def _add_langchain(use, make):
    app("langchain-core", use, lambda: make().invoke("Hi"))
    app("langchain-core", f"{use} +stream", lambda: make().stream("Hi"))


def _chat_openai(**options):
    return load("langchain_openai").ChatOpenAI(
        model=GPT, base_url=f"{URLS['openai']}/v1", **options
    )


_add_langchain("OpenAI", _chat_openai)
_add_langchain(
    "Anthropic",
    lambda: load("langchain_anthropic").ChatAnthropic(model=CLAUDE, base_url=URLS["anthropic"]),
)
_add_langchain(
    "Bedrock",
    lambda: load("langchain_aws").ChatBedrockConverse(
        model=NOVA, client=bedrock(), bedrock_client=bedrock()
    ),
)
_add_langchain(
    "Ollama", lambda: load("langchain_ollama").ChatOllama(model=LLAMA, base_url=URLS["ollama"])
)


@app("langchain-core", "its cache")
def _():
    model = _chat_openai(cache=load("langchain_core.caches").InMemoryCache())
    vqmon.monitor(model.invoke)("Hi")
    vqmon.monitor(model.invoke)("Hi")
    vqmon.monitor(lambda: model.invoke("Hi").content, model=GPT)()
