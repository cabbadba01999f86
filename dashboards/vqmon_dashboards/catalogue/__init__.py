"""Every panel, defined once for Grafana and the built-in page."""

from vqmon_dashboards.catalogue import (
    calls,
    drift,
    energy,
    experiments,
    overview,
    performance,
    pipeline,
    safety,
    value,
)

_MODULES = (overview, value, calls, performance, energy, safety, drift, experiments, pipeline)
VIEWS = tuple(module.VIEW for module in _MODULES)
PANELS = {panel.id: panel for view in VIEWS for panel in view.panels}
