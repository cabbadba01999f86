route:
  receiver: on-call
  group_by: [alertname, app]

receivers:
  # Until you add an integration here, alerts only show on Alertmanager's own page.
  - name: on-call
