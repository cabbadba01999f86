"""Writes events straight to a ClickHouse server."""

from vqmon_exporters.clickhouse.exporter import ClickHouseExporter

__all__ = ["ClickHouseExporter"]
