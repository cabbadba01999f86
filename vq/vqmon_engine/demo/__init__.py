"""Simulated traffic, with planted changes for the user to find."""
