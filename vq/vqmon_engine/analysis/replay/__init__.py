"""Sends real, redacted prompts to a candidate, and compares its answers with a baseline's."""
