"""Simulated servers that work unlike the recorded one, with each call's energy known by design.

Every step decodes one token for each running call and takes up to `chunk` prompt tokens with it.
"""

import collections

import numpy as np

_SHAPES = ((100, 20), (200, 400), (600, 120), (2500, 60), (6000, 25))
_IDLE_W, _DECODE_W, _PREFILL_W = 60, 210, 330
_STEP_S, _PROMPT_TOKEN_S, _SEQUENCE_S = 0.012, 4e-5, 1e-4
_NETWORK_S = 0.03


def simulate(start, pool, replicas=1, chunk=512, seconds=280, calls_a_second=3):
    """Events, and the true joules of each call in the order of their ids."""
    random = np.random.default_rng(7)
    events, truth = [], []
    for replica in range(replicas):
        arrivals = np.sort(random.uniform(5, seconds - 20, round(calls_a_second * seconds)))
        shapes = np.array(_SHAPES)[random.integers(len(_SHAPES), size=len(arrivals))]
        shapes = (shapes * random.uniform(0.7, 1.3, shapes.shape)).astype(int).tolist()
        first, last, joules, counter = _serve(arrivals.tolist(), shapes, chunk)
        for number, (prompt, output) in enumerate(shapes):
            sent = arrivals[number] - _NETWORK_S
            events.append(
                {"type": "call", "id": f"{pool}-{replica}-{number:05}", "ts": start + sent}
                | {"ttft_s": first[number] - sent, "duration_s": last[number] - sent}
                | {"input_tokens": prompt, "output_tokens": output}
            )
        truth += joules
        marks = np.arange(seconds + 1)
        rises = np.diff(np.interp(marks, *zip(*counter, strict=True)) + _IDLE_W * marks)
        events += [
            {"type": "gpu", "id": f"{pool}-{replica}-{second}", "ts": start + second}
            | {"device": f"{pool}-{replica}", "duration_s": 1, "energy_j": rise}
            for second, rise in enumerate(rises.tolist())
        ]
    return [{"v": 1, "pool": pool, **event} for event in events], np.array(truth)


def _serve(arrivals, shapes, chunk):
    first, last, joules = ([0.0] * len(arrivals) for _ in range(3))
    prompts, outputs = map(list, zip(*shapes, strict=True))
    waiting, running = collections.deque(range(len(arrivals))), []
    now, counter = 0.0, [(0.0, 0.0)]  # joules above idle
    while waiting or running:
        if not running and arrivals[waiting[0]] > now:
            now = arrivals[waiting[0]]
            counter.append((now, counter[-1][1]))
        head = waiting[0] if waiting and arrivals[waiting[0]] <= now else None
        taken = 0 if head is None else min(chunk, prompts[head])
        decode_s, prefill_s = _STEP_S + _SEQUENCE_S * len(running), taken * _PROMPT_TOKEN_S
        now += decode_s + prefill_s
        extra = decode_s * (_DECODE_W - _IDLE_W) + prefill_s * (_PREFILL_W - _IDLE_W)
        counter.append((now, counter[-1][1] + extra))
        for call in running or [head]:
            joules[call] += decode_s * _DECODE_W / max(len(running), 1)
        if head is not None:
            joules[head] += prefill_s * _PREFILL_W
            prompts[head] -= taken
            if not prompts[head]:
                first[head] = now
                running.append(waiting.popleft())
        for call in running:
            outputs[call] -= 1
            last[call] = now
        running = [call for call in running if outputs[call] > 0]
    return first, last, joules, counter
