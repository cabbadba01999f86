"""The panel catalogue, drawn by Grafana and the built-in page. Nothing here is public API."""
