"""The report of a period, as JSON, text and a self-contained page."""
