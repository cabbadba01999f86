"""Measures of calls and GPU pools, over `call_sums AS c` and `pool_energy AS p`."""

from vqmon_model.expressions import Expr, first_known, known_total, term, total

PERCENTILES = ("p50", "p95", "p99")

CALLS = total("c.calls")
ERRORS = total("c.errors")
REQUESTS = total("c.requests")
ERROR_RATE = ERRORS / CALLS
MEAN_LATENCY = total("c.latency_s") / total("c.timed")
LATENCY_COVERAGE = total("c.timed") / CALLS
UNTIMED = "Latency is unknown for {} of calls. VQ counts them as within the latency objective."
REQUESTS_PER_CALL = REQUESTS / CALLS
SAMPLED_SHARE = total("c.sampled") / CALLS
SCANNED_SHARE = total("c.scanned") / CALLS
UNPRICED_SHARE = total("c.unpriced") / REQUESTS
LAG = total("c.lag_s") / total("c.timely")

INPUT_TOKENS = total("c.input_tokens")
OUTPUT_TOKENS = total("c.output_tokens")
TOKENS = known_total(INPUT_TOKENS, OUTPUT_TOKENS)
UNCACHED_TOKENS = INPUT_TOKENS - first_known(total("c.cache_read_tokens"), 0)
VISIBLE_TOKENS = OUTPUT_TOKENS - first_known(total("c.reasoning_tokens"), 0)
CACHED_SHARE = total("c.cache_read_tokens") / INPUT_TOKENS
USAGE_COVERAGE = total("c.with_usage") / REQUESTS
INPUT_PER_REQUEST = INPUT_TOKENS / total("c.with_usage")
OUTPUT_PER_REQUEST = OUTPUT_TOKENS / total("c.with_usage")

ENERGY = total("c.energy_j")
ENERGY_COVERAGE = total("c.with_energy") / REQUESTS
CARBON_COVERAGE = total("c.with_carbon") / REQUESTS
ENERGY_PER_TOKEN = term("token_energy_j", "sumIf(c.energy_j, c.output_tokens > 0)") / term(
    "energy_tokens", "sumIf(c.output_tokens, c.with_energy > 0)"
)
GRID_INTENSITY = total("c.intensity_by_j") / total("c.intensity_j")

IDLE_SHARE = total("p.idle_j") / total("p.device_j")
METERED_SHARE = total("p.sampled_request_s") / total("p.request_s")

# Over `with_idle`.
IDLE_ENERGY = total("c.idle_j")
TOTAL_ENERGY = known_total(ENERGY, IDLE_ENERGY)
MEASURED_SHARE = total("c.measured_j") / TOTAL_ENERGY
ENERGY_BY_POOL = f"""c.pool AS its_pool, {ENERGY} AS its_j, {REQUESTS} AS its_requests,
    sum(c.with_energy) AS its_known,
    sumIf(coalesce(c.energy_j, 0), c.energy_source = 'measured') AS its_measured_j"""


def with_idle(by_pool: str, period: str) -> str:
    """Gives the chosen calls their pools' idle energy, by their share of what those pools served.

    `by_pool` selects ENERGY_BY_POOL for each pool, and `period` is a condition on `bucket`.
    """
    return f"""(
        SELECT its_j AS energy_j, its_requests AS requests, its_known AS with_energy,
            all_idle_j * if(served_j > 0, least(coalesce(its_j, 0) / served_j, 1), 1) AS idle_j,
            its_measured_j + coalesce(idle_j * metered_j / nullIf(all_idle_j, 0), 0) AS measured_j
        FROM ({by_pool}) AS e
        LEFT JOIN (
            SELECT pool AS its_pool, sum(p.idle_j) AS all_idle_j, sum(p.attributed_j) AS served_j,
                sumIf(p.idle_j, NOT arrayExists(m -> startsWith(m, 'cpu_load_estimate'), methods))
                    AS metered_j
            FROM pool_energy AS p WHERE {period} GROUP BY its_pool
        ) AS p USING (its_pool)
    ) AS c"""


def status_share(status: str) -> Expr:
    return term(status, f"sum(c.statuses['{status}'])") / CALLS


def unbinned(histogram: str) -> str:
    """Two arrays: the seconds of a `facts.Histogram`'s bins, and their counts."""
    seconds = "toFloat64(reinterpretAsFloat32(bitShiftLeft(toUInt32(k), 16)))"
    counts = f"CAST(mapValues({histogram}) AS Array(UInt64))"
    return f"arrayMap(k -> {seconds}, mapKeys({histogram})), {counts}"


def binned(seconds: str, condition: str) -> str:
    """The aggregate that makes such a histogram of the known seconds."""
    key = f"toUInt16(bitShiftRight(reinterpretAsUInt32(toFloat32(assumeNotNull({seconds}))), 16))"
    return f"sumMapIf(map({key}, toInt64(1)), {condition} AND {seconds} IS NOT NULL)"


def percentile(column: str, name: str) -> Expr:
    """One of PERCENTILES, of `latency` or `ttft`."""
    found = f"quantilesBFloat16WeightedArray(0.5, 0.95, 0.99)({unbinned(f'c.{column}_bins')})"
    value = f"{found}[{PERCENTILES.index(name) + 1}]"
    return term(f"{column}_{name}_s", f"if(isNaN({value}), NULL, toFloat64({value}))")
