"""Finds calls and conversations, for the page, Grafana and `vqmon calls` alike."""
