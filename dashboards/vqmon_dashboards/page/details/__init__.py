"""The drill-downs, by the name that they have in the page's URL."""

from vqmon_dashboards.page.details.alert import alert, drift
from vqmon_dashboards.page.details.call import call
from vqmon_dashboards.page.details.incident import incident
from vqmon_dashboards.page.details.replay import replay
from vqmon_dashboards.page.details.transcript import transcript

DETAILS = {
    "call": call, "transcript": transcript, "incident": incident, "alert": alert, "drift": drift,
    "replay": replay,
}  # fmt: skip
