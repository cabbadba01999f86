"""Simulated calls as JSON lines, made cheaply enough to share a machine with the engine.

Three apps, four functions, three models, two arms and four segments, with 50,000 users of 10,000
customers. Half of the calls stand alone, and half are in conversations of three. One in ten is
rated.
"""

import random

_MODELS = (b"gpt-4o", b"gpt-4o-mini", b"gpt-4.1")
_SEGMENTS = (b"en", b"de", b"es", b"fr")
_WORDS = (
    b"the order will arrive soon please check your account for a refund of this item we sent new "
    b"label today and it should help with delivery plan team price"
).split()
_CALL = (
    b'{"type":"call","id":"%b","ts":%.6f,"app":"app-%d","name":"function-%d","user":"user-%d",%b'
    b'"tags":{"customer":"customer-%d"},'
    b'"segment":"%b","experiments":{"prompt":"%b"},"provider":"openai","model":"%b",'
    b'"response_id":"chatcmpl-%016x","duration_s":%.4f,"ttft_s":%.4f,"finish_reason":"stop",'
    b'"input_tokens":%d,"cache_read_tokens":%d,"output_tokens":%d,"flags":[]%b}'
)
_TEXT = b',"sample_rate":%g,"input_text":"%b","output_text":"%b"'
_FEEDBACK = b'{"type":"feedback","id":"f%b","ts":%.6f,"call_id":"%b","score":%d}'


def _mixed(number):
    return (number * 0x9E3779B97F4A7C15 + 0x632BE59BD9B4E019) % 2**64 >> 20


def lines(first, count, start, seconds, text_share):
    """The calls numbered from `first`, spread evenly over `seconds` from `start`."""
    rng, made = random.Random(first), []
    for number in range(first, first + count):
        ts = start + (number - first) * seconds / count
        talks = number % 6 < 3
        unit = number - number % 3 if talks else number
        luck, noise = _mixed(unit), rng.getrandbits(64)
        person = luck % 50_000
        id_ = b"%016x%016x" % (int(ts * 1e9), noise)  # like the SDK's
        text = b""
        if luck // 50_000 % 10_000 < text_share * 10_000:
            asked, answered = (b" ".join(rng.choices(_WORDS, k=size)) for size in (20, 80))
            text = _TEXT % (text_share, asked, answered)
        made.append(_CALL % (
            id_, ts, person % 3, luck // 7 % 4, person,
            b'"conversation":"%016x",' % unit if talks else b"", person % 10_000,
            _SEGMENTS[person // 3 % 4], (b"control", b"short")[person // 12 % 2],
            _MODELS[luck // 31 % 3], noise, 0.4 + noise % 30_000 / 1e4, 0.1 + noise % 3001 / 1e4,
            500 + noise % 2999, 256 * (number % 2), 20 + noise % 499, text,
        ))  # fmt: skip
        if noise >> 40 < 2**24 // 10:
            made.append(_FEEDBACK % (id_, ts + 1, id_, noise % 5 > 0))
    return made
