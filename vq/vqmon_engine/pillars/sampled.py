"""How to read sampled calls and their stored text."""

# What stands in stored text for a redacted value, and for an image or a file.
PLACEHOLDER = r"\[[A-Z][A-Z0-9_]+\]"
MEDIA_NOTE = r"\[(?:image|audio|video|file)\]|\[[\w.+/-]+, (?:over )?[\d,]+ bytes\]"
# How many calls a sampled one stands for.
WEIGHT = "1 / coalesce(nullIf(sample_rate, 0), 1)"
CHARS_A_TOKEN = 4  # about, in English
