"""Simulated traffic with four things in it to find."""
