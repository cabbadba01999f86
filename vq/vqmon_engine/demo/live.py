"""The four simulated apps, running now behind the real decorator."""

import contextlib
import random
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import vqmon
from vqmon._delivery import submit
from vqmon_engine.demo import story
from vqmon_engine.demo.story import App, Turn

_PAUSE_S = 2  # between conversations: busier than the history, so that there is something to watch


@contextlib.contextmanager
def live_traffic() -> Iterator[None]:
    stop = threading.Event()
    thread = threading.Thread(target=_keep_talking, args=(stop,), name="demo-traffic")
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        vqmon.flush()


def _keep_talking(stop: threading.Event) -> None:
    rng = random.Random()
    weights = [app.conversations_a_day for app in story.APPS]
    spans: list[tuple[float, float]] = []  # when the simulated GPU works
    sampled_to = time.time()
    with ThreadPoolExecutor(8) as users:
        while not stop.is_set():
            app = rng.choices(story.APPS, weights)[0]
            users.submit(_converse, random.Random(rng.random()), app, spans)
            stop.wait(_PAUSE_S)
            start, sampled_to = sampled_to, time.time()
            busy_s = sum(max(0, min(end, sampled_to) - max(begin, start)) for begin, end in spans)
            del spans[:-20]
            submit(story.gpu_interval(start, sampled_to - start, busy_s))


def _converse(rng: random.Random, app: App, spans: list[tuple[float, float]]) -> None:
    @vqmon.monitor(app=app.name, name=app.function, provider=app.provider, pool=app.pool)
    def ask(prompt: str, *, model: str, turn: Turn) -> Iterator[dict[str, Any]]:
        if app.pool:
            spans.append((time.time(), time.time() + turn.duration_s))
        yield from _stream(turn)

    who = story.person(rng, app)
    with vqmon.context(
        user=who.user,
        segment=who.segment,
        conversation=uuid.uuid4().hex,
        tags={"customer": who.customer},
    ):
        arm = story.arm(app)
        while True:
            turn = story.turn(rng, app, who, 0, arm)
            try:
                list(ask(turn.prompt, model=turn.model, turn=turn))
            except TimeoutError:
                return
            if rng.random() >= app.follow_up:
                break
        if verdict := story.verdict(rng, app, who):
            vqmon.feedback(
                vqmon.last_call_id(), score=verdict["score"], value_usd=verdict.get("value_usd")
            )


def _stream(turn: Turn) -> Iterator[dict[str, Any]]:
    """What an OpenAI-compatible server would send, and as slowly."""
    chunk = {"object": "chat.completion.chunk", "model": turn.model}
    time.sleep(turn.ttft_s)
    if turn.failed:
        raise TimeoutError
    yield {**chunk, "choices": [{"index": 0, "delta": {"content": turn.reply}}]}
    time.sleep(turn.duration_s - turn.ttft_s)
    yield {
        **chunk,
        "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": turn.input_tokens,
            "prompt_tokens_details": {"cached_tokens": turn.cached_tokens},
            "completion_tokens": turn.output_tokens,
        },
    }
