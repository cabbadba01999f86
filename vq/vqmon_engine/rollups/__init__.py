"""Sums by five minutes, hour and day, so that panels never read single calls."""
