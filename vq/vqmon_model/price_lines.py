"""The lines of vqmon.toml that would give an unpriced request its price, as SQL."""

_UNLISTED = (
    "unknown model", "unknown provider", "unknown endpoint", "unknown Bedrock profile",
    "self-hosted", "no rate for tokens",
)  # fmt: skip
_OF_A_TIER = "^(prepaid capacity|unknown tier|no rate for the .* tier)$"
# Not numbers, so that lines which are pasted and left as they are price nothing at zero.
_BY_TOKEN = r"'input_mtok = USD_PER_MILLION\noutput_mtok = USD_PER_MILLION'"


def override_lines(model: str, reason: str, tier: str = "''") -> str:
    """'' where an override is not the remedy. The arguments are SQL."""
    # What would end the string, or match other models, becomes the wildcard for one character.
    pattern = rf"""replaceRegexpAll(toString({model}), '[[:cntrl:]"\\\\[*]', '?')"""
    # Two brackets before a word would be a variable to Grafana.
    head = rf"""'[\x5bprices.overrides]]\nmodel = "', {pattern}, '"\n'"""
    unit = rf"extract({reason}, '^no rate for (\\w+)$')"
    return rf"""multiIf(
        {model} = '', '',
        {reason} IN {_UNLISTED}, concat({head}, {_BY_TOKEN}),
        match({reason}, '{_OF_A_TIER}') AND match({tier}, '^[\\w -]+$'),
            concat({head}, 'service_tier = "', {tier}, '"\n', {_BY_TOKEN}),
        {unit} != '', concat({head}, 'units.', {unit}, ' = USD_FOR_ONE'),
        '')"""
