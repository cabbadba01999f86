"""The drill-downs, by the name that they have in the page's URL."""

from vqmon_dashboards.page.details.alert import alert, drift
from vqmon_dashboards.page.details.call import call
from vqmon_dashboards.page.details.incident import incident

DETAILS = {"call": call, "incident": incident, "alert": alert, "drift": drift}
