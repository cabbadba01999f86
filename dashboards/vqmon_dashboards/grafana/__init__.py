"""The catalogue as Grafana dashboards, with a data source and alert rules."""
