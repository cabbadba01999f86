"""Reads the examples out of the manual's pages."""

import re


def examples(page):
    """Each fenced block's language and text, in order."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)


def blocks(page, languages):
    return [text for language, text in examples(page) if re.fullmatch(languages, language)]
