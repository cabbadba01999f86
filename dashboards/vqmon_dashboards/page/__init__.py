"""The built-in page."""

from vqmon_dashboards.page.routes import router

__all__ = ["router"]
