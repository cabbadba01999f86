"""How the metrics of experiments and the series of drift are written, by commands and panels.

In a pattern, {} stands for the number. One that ends in % takes a share.
"""

from typing import NamedTuple


class Written(NamedTuple):
    label: str
    better: int  # 1 if more is better, -1 if less is
    pattern: str


METRICS = {
    "net_value": Written("net value per user", 1, "${}"),
    "vcr": Written("VCR", 1, "{}"),
    "vq": Written("VQ", 1, "{}"),
    "score": Written("score", 1, "{}"),
    "cost": Written("cost per unit", -1, "${}"),
    "latency": Written("latency", -1, "{} s"),
    "carbon": Written("carbon per unit", -1, "{} g"),
    "incident_rate": Written("incident rate", -1, "{}%"),
    "error_rate": Written("error rate", -1, "{}%"),
}
# The other series of drift are shares.
DRIFT_PATTERNS = {
    "input_tokens": "{} tokens", "output_tokens": "{} tokens", "latency": "{} s", "ttft": "{} s",
    "cost": "${}", "feedback": "{}",
}  # fmt: skip
