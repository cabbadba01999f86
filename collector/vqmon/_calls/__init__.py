"""Turns what the app does into events: the decorator, and all that works inside it."""
