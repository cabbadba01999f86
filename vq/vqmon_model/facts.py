"""The rows that the engine derives from events. Their tables are made from these declarations.

A change here needs a migration, even an empty one: opening a store then derives it all again.
"""

from typing import Annotated

import msgspec

from vqmon_model.dimensions import Place

# Not LowCardinality, which doubles the cost of an insert and saves little after compression.
Labels = Annotated[Place, "Array(String)"]
Named = Annotated[dict[str, str], "Map(String, String)"]
Time = Annotated[int, "DateTime('UTC')"]
Vector = Annotated[list[float], "Array(Float64)"]
Histogram = Annotated[dict[int, int], "Map(UInt16, Int64)"]

# Users are dealt into groups, and intervals come from how the groups differ. That allows for one
# user's units being alike, without reading a row for each user.
USER_GROUPS = 32
UNIT_OF_FACT = "if(conversation = '', 'r:' || root_id, 'c:' || conversation)"


class Row(msgspec.Struct, array_like=True, gc=False):
    """It travels as a JSON array, in the order of its fields."""


class Fact(Row):
    """All that is known of one call, but its text: enough to take it out of the sums again."""

    ts_us: int
    id: str
    arrived: Time
    digest: int  # of the event, by which a repeat is known
    place: Labels
    variants: Labels
    experiments: Named
    # Where a call lacks one of these five, it has that of its nearest ancestor.
    tags: Named
    segment: str
    user: str
    user_group: int
    conversation: str
    parent_id: str
    kind: str
    status: str
    finish_reason: str
    is_request: bool
    has_usage: bool
    usage_gap: str
    duration_s: float | None
    ttft_s: float | None
    logprob_mean: float | None
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    sample_weight: float  # 1 over its chance of keeping its text, or 0 if it kept none
    scanned: bool
    slow: bool  # a root call that missed the latency objective
    health: Labels
    mark: str  # what was checked and found, as `pillars.safety.marks` writes it
    # Its tree. Until `resolved`, the root is the first ancestor that has not come.
    root_id: str = ""
    root_name: str = ""
    root_bucket: int = 0
    resolved: bool = True
    bare_above: str = ""  # the nearest ancestor that names a model but has no usage
    has_children: bool = False
    tags_key: str = ""  # a hash of the tags, which outlasts them if their user is forgotten
    wraps: bool = False  # it only wraps the requests beneath it
    # Cost
    token_cost_usd: float | None = None
    price_source: str = ""
    price_problem: str = ""
    cache_saving_usd: float | None = None
    gpu_cost_usd: float | None = None
    electricity_cost_usd: float | None = None
    cost_usd: float | None = None
    unpriced: bool = False
    # Footprint. Energy never includes PUE.
    energy_j: float | None = None
    energy_source: str = ""
    energy_low_j: float | None = None
    energy_high_j: float | None = None
    energy_coverage: float | None = None
    host_energy_j: float | None = None
    gpu_s: float | None = None
    site_zone: str = ""
    site_pue: float = 1.0
    embodied_g: float | None = None
    carbon_g: float | None = None
    carbon_source: str = ""
    intensity_g_per_kwh: float | None = None
    # Feedback and outcomes
    score_total: float = 0.0
    scores: int = 0
    value_total: float = 0.0
    valuations: int = 0
    passed: int | None = None  # by a person's label in review, or else by the judge's
    # What its text showed
    text_health: Labels = ()
    rules_checked: Labels = ()
    rules_failed: Labels = ()
    version: int = 0
    deleted: int = 0


class UnitState(Row):
    """What the fold keeps of a unit: its head (`bucket` 0), or its calls of one later window."""

    unit: str
    bucket: int
    ts_us: int
    app: str
    user: str
    tags: Annotated[dict[str, dict[str, str]], "Map(String, Map(String, String))"]  # by their key
    state: Annotated[bytes, "String"]
    version: int = 0
    deleted: int = 0


class UnitRow(Row):
    """What a unit adds to one window, place and set of tags. `v` holds `UNIT_SUMS`."""

    bucket: Time
    unit: str
    piece: int  # a hash of the place and the tags
    ts_us: int
    user: str
    user_group: int
    place: Labels
    tags: Named
    segment: str
    experiments: Named
    variants: Labels
    mixed_arms: bool
    priced: bool
    has_carbon: bool
    v: Vector
    version: int = 0
    deleted: int = 0


class Sum(Row):
    """`terms` counts the addends of each entry of `v`, so that removing all leaves exactly 0."""

    kind: str
    grain: int
    bucket: Time
    key: int  # a hash of all the labels
    place: Labels
    variants: Labels
    more: Labels
    v: Vector
    terms: Annotated[list[int], "Array(Int64)"]
    tallies: Annotated[dict[str, float], "Map(String, Float64)"]
    latency: Histogram  # by the upper 16 bits of the seconds as a 32-bit float
    ttft: Histogram
    longest_lag_s: float = 0.0
    version: int = 0
    deleted: int = 0


# For each kind of sum: the labels in `more`, and the entries of `v`.
CALL_LABELS = ("energy_source", "carbon_source")
CALL_COUNTS = (
    "calls", "errors", "requests", "unpriced", "with_usage", "with_energy", "with_carbon",
    "sampled", "scanned", "timely", "replies", "unhealthy", "with_logprobs",
    "timed",  # root calls of known latency
)  # fmt: skip
CALL_AMOUNTS = ("latency_s", "lag_s", "logprob_sum")
# These are null where nothing was known.
CALL_TOKENS = (
    "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"
)  # fmt: skip
CALL_FIGURES = (
    "cost_usd", "cache_saving_usd", "energy_j", "energy_low_j", "energy_high_j", "host_energy_j",
    "carbon_g", "embodied_g", "intensity_j", "intensity_by_j",
)  # fmt: skip
CALL_SUMS = (*CALL_COUNTS, *CALL_AMOUNTS, *CALL_TOKENS, *CALL_FIGURES)
PROBLEMS = ("cut_off", "empty", "errored", "repeating", "bad_json")

UNIT_LABELS = ("segment", "priced", "has_carbon", "user_group")
# Three groups of sums: of a call tree (shared among its requests), of a request, and of a unit.
TREE_SUMS = ("calls", "errors", "timed", "latency_s", "reported_usd")
SPEND_SUMS = (
    "input_tokens", "output_tokens", "token_usd", "gpu_usd", "electricity_usd", "energy_j",
    "pool_energy_j", "operational_g", "embodied_g",
)  # fmt: skip
WHOLE_SUMS = (
    "units", "failed", "rated", "successes", "score_sum", "valued", "imputable",
    "checked", "text_checked", "incidents", "refusals", "misaligned",
    # What corrects imputed value and satisfaction:
    "earning",  # its reported value is above 0
    "valued_rated", "imputable_rated", "imputable_successes",
    "unserved",  # the share of its root calls that failed or missed the latency objective
    "unserved_rated", "unserved_score",
    "labelled",  # imputable and unrated, but labelled by the judge or in review
    "label_successes",
    "label_checks",  # rated, with a label too
    "label_error",  # there, the rating's success less the label's
)  # fmt: skip
UNIT_SUMS = (*TREE_SUMS, *SPEND_SUMS, *WHOLE_SUMS)

# Here `more` lists categories and detectors, each behind its letter, and `v` has sums for each.
BY_CATEGORY, BY_DETECTOR = "c", "d"
SAFETY_COUNTS = (
    "calls", "with_text", "skipped", "checked", "model_checked", "flagged", "incidents"
)  # fmt: skip
SAFETY_WEIGHTS = ("weight", "weight_sq", "flagged_weight", "incident_weight")
SAFETY_SUMS = (*SAFETY_COUNTS, *SAFETY_WEIGHTS)
