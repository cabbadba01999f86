"""Finds damage, rebuilds, backs up, restores and deletes."""
