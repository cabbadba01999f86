"""The plausible range of each field of an event. The engine sets aside what lies beyond.

They leave room for the largest real request, and for a row that sums up a batch. Within them no
sum overflows, and no one event makes a job work for long. A change needs a migration, even an
empty one, so that stored events are checked again.
"""

LAST_TS = 4_102_444_800  # the year 2100; a larger number is probably in milliseconds
CALL_S = 31 * 86_400  # a batch job, or a workflow that waits for a person
INPUT_TOKENS = 100_000_000
OUTPUT_TOKENS = 20_000_000
OUTPUT_CHARS = 1_000_000_000
LEAST_LOGPROB = -10_000  # APIs write -9999 for a token that is out of the question
COST_USD = 100_000
VALUE_USD = 1_000_000_000
ENERGY_J = 10_000_000_000  # a hundred GPUs for a day
# The lowest sampling rate. A sampled call has the weight 1 / rate, so this bounds every weight.
LEAST_CHANCE = 1e-6

SAMPLE_S = 86_400
DEVICE_WATTS = 200_000  # a rack that is metered as one device
DROPS = 10**12

ENTRIES = 1_000  # of `tags`, `params`, `tool_calls` and `flags`
FEW_ENTRIES = 100  # of the other lists and maps, whose entries each cost the jobs work

# For an amount in `usage`, the first of these patterns that its name matches.
USAGE = {
    "(tokens|characters)(@|$)": INPUT_TOKENS,
    "seconds(@|$)": 1_000_000,
    "(searches|fetches|executions|calls|checks|images|pages|classifications|sources)(@|$)": 100_000,
}
OTHER_USAGE = 10**12  # a unit of the user's own, such as bytes
