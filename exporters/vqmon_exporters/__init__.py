"""Destinations for vqmon events. The SDK finds them by entry point."""
