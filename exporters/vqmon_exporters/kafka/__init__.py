"""Produces events to a Kafka topic."""

from vqmon_exporters.kafka.exporter import KafkaExporter

__all__ = ["KafkaExporter"]
