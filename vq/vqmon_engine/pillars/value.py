"""The `[value]` table."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from vqmon.settings import Section


class AppValue(Section):
    success_usd: NonNegativeFloat | None = None
    reported: Literal["complete", "sample"] | None = None
    latency_objective_s: PositiveFloat | None = None
    incident_usd: NonNegativeFloat | None = None
    fixed_usd_per_day: NonNegativeFloat = 0


class ValueSettings(AppValue):
    carbon_usd_per_tonne: NonNegativeFloat = 0
    outcome_window_days: float = Field(default=7, gt=0, le=400)
    apps: dict[str, AppValue] = Field(default_factory=dict)

    def valuation(self, app: str) -> tuple[str, float | None]:
        """How a success that reports no value is valued, and the amount if that is a fixed one.

        'success' is at `success_usd`, 'sample' at the mean of those that report one, 'complete'
        at nothing, and '' where the settings do not say. An app's own settings come first.
        """
        for given in (self.apps.get(app, AppValue()), self):
            if given.reported == "complete":
                return "complete", None
            if given.success_usd is not None:
                return "success", given.success_usd
            if given.reported:
                return "sample", None
        return "", None

    def latency_objective(self, app: str) -> float | None:
        return self.apps.get(app, AppValue()).latency_objective_s or self.latency_objective_s
