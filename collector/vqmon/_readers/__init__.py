"""Reads what providers answer and are asked, as SDK objects or as dicts of the wire shape."""
