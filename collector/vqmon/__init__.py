"""Observability for LLM calls: value, cost, carbon and safety."""
