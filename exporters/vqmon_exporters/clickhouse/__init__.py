"""Writes events straight to a ClickHouse server."""
