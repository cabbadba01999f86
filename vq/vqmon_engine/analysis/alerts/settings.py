"""The `[alerts]` table."""

import base64
import binascii
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    SecretStr,
    field_validator,
    model_validator,
)

from vqmon.errors import VqmonError
from vqmon.settings import Section
from vqmon_engine.analysis.experiments.settings import Margin
from vqmon_engine.times import parse_duration
from vqmon_model.where import Where, checked

Severity = Literal["warning", "critical"]
Watched = Literal["vq", "vcr", "incident_rate", "score", "cost", "latency", "carbon", "error_rate"]
_MIN_CHANGES: dict[str, float | str] = {
    "vq": 0.03,
    "vcr": "10%",
    "net_value": "10%",
    "score": 0.03,
    "incident_rate": "25%",
    "error_rate": "25%",
}


def _seconds(given: object) -> object:
    if not isinstance(given, str) or given.strip().isdigit():
        return given
    try:
        return parse_duration(given)
    except VqmonError as error:
        raise ValueError(str(error)) from None


def _web_address(url: SecretStr) -> SecretStr:
    parts = urlsplit(url.get_secret_value())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must start with http:// or https:// and name a host")
    return url


def _filters(given: object) -> object:
    return [given] if isinstance(given, str) else given


def _as_dimensions(check: Callable[[Any], object]) -> AfterValidator:
    def validate(given: object) -> object:
        try:
            check(given)
        except VqmonError as error:
            raise ValueError(str(error)) from None
        return given

    return AfterValidator(validate)


Filters = Annotated[tuple[str, ...], BeforeValidator(_filters), _as_dimensions(Where.parse)]
Dimension = Annotated[str, _as_dimensions(checked)]
Duration = Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=31 * 86_400)]
Url = Annotated[SecretStr, AfterValidator(_web_address)]


class _Rule(Section):
    enabled: bool = True
    severity: Severity = "warning"
    hold: Duration = Field(default=0, alias="for")


class _AppRule(_Rule):
    app: str | None = None


class _Limit(_AppRule):
    where: Filters = ()
    by: Dimension | None = None
    max_alerts: int = Field(default=10, ge=1, le=1000)


class Regression(_AppRule):
    type: Literal["regression"]
    metric: Literal[Watched, "net_value"]
    min_change: Margin | None = None

    @property
    def least_change(self) -> float | str:
        return _MIN_CHANGES.get(self.metric, "20%") if self.min_change is None else self.min_change


class Threshold(_Limit):
    type: Literal["threshold"]
    metric: Literal[Watched, "net_value", "latency_p95", "calls"]
    above: float | None = None
    below: float | None = None
    window: Duration = Field(default=3600, ge=300)
    min_count: int = Field(default=20, ge=1)
    hold: Duration = Field(default=600, alias="for")

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("a threshold needs `above` or `below`")
        if self.above is not None and self.below is not None and self.below > self.above:
            raise ValueError("`below` is greater than `above`, so the rule would always hold")
        return self


class Budget(_Limit):
    type: Literal["budget"]
    metric: Literal["cost_usd", "carbon_g", "energy_j"] = "cost_usd"
    limit: PositiveFloat
    period: Literal["day", "week", "month"] = "month"
    at: float = Field(default=1, gt=0, le=1)
    forecast: bool = False


class Finding(_AppRule):
    type: Literal["finding"]
    where: Filters = ()
    level: Literal["low", "medium", "high", "critical"] = "critical"
    window: Duration = Field(default=86_400, ge=300)


class Drift(_AppRule):
    type: Literal["drift"]


class Guardrail(_Rule):
    type: Literal["guardrail"]


class Rollback(_Rule):
    type: Literal["rollback"]


class Shipped(_Rule):
    type: Literal["shipped"]


class NoData(_AppRule):
    type: Literal["no_data"]
    after: Duration = Field(default=1200, ge=1)
    hold: Duration = Field(default=600, alias="for")


class StalledJob(_Rule):
    type: Literal["job"]
    after: Duration = Field(default=600, ge=1)
    hold: Duration = Field(default=300, alias="for")


class Damage(_Rule):
    type: Literal["damage"]


Rule = Annotated[
    Regression
    | Threshold
    | Budget
    | Finding
    | Drift
    | Guardrail
    | Rollback
    | Shipped
    | NoData
    | StalledJob
    | Damage,
    Field(discriminator="type"),
]
_DEFAULT_RULES: dict[str, dict[str, Any]] = {
    "vq": {"type": "regression", "metric": "vq"},
    "vcr": {"type": "regression", "metric": "vcr"},
    "incident_rate": {"type": "regression", "metric": "incident_rate", "severity": "critical"},
    "critical_finding": {"type": "finding", "severity": "critical"},
    "drift": {"type": "drift"},
    "guardrail": {"type": "guardrail", "severity": "critical"},
    "rollback": {"type": "rollback", "severity": "critical"},
    "no_data": {"type": "no_data"},
    "stalled_job": {"type": "job"},
    "damage": {"type": "damage", "severity": "critical"},
}


class Receiver(Section):
    type: Literal["alertmanager", "slack", "pagerduty", "webhook"]
    url: Url | None = None
    key: SecretStr | None = None
    min_severity: Severity = "warning"
    apps: tuple[str, ...] | None = None
    group: bool = True

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.url is None and self.type != "pagerduty":
            raise ValueError(f"a receiver of type {self.type} needs `url`")
        if self.key is None and self.type in ("pagerduty", "webhook"):
            meaning = "integration key" if self.type == "pagerduty" else "secret to sign with"
            raise ValueError(f"a receiver of type {self.type} needs `key`, the {meaning}")
        if self.key and not re.fullmatch(r"[!-~]+", self.key.get_secret_value()):
            raise ValueError("`key` must be ASCII without spaces")
        if self.type == "webhook":
            self.signing_key()
        return self

    def signing_key(self) -> bytes:
        secret = self.key.get_secret_value() if self.key else ""
        if not secret.startswith("whsec_"):
            return secret.encode()
        try:
            return base64.b64decode(secret.removeprefix("whsec_") + "==")
        except binascii.Error:
            raise ValueError("a `key` that starts with whsec_ must go on in base64") from None


class AlertSettings(Section):
    false_alarms_per_month: float = Field(default=1, ge=1e-3, le=100)
    settle: Duration = 900
    rules: dict[str, Rule] = Field(default_factory=dict, validate_default=True)
    receivers: dict[str, Receiver] = Field(default_factory=dict)

    @field_validator("rules", mode="before")
    @classmethod
    def _over_defaults(cls, given: Any) -> Any:
        """A table named after a default rule changes that rule, unless it has another type."""
        if not isinstance(given, dict):
            return given
        rules = dict(_DEFAULT_RULES)
        for name, table in given.items():
            if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
                raise ValueError(f"the rule name {name!r} must be letters, digits, _ and -")
            if isinstance(table, dict) and name in rules:
                is_same_type = table.get("type") in (None, rules[name]["type"])
                table = rules[name] | table if is_same_type else table
            if isinstance(table, dict) and "type" not in table:
                raise ValueError(
                    f"the rule {name!r} needs a `type` (regression, threshold or budget), "
                    f"as it is none of the default rules: {', '.join(_DEFAULT_RULES)}"
                )
            rules[name] = table
        return rules

    @property
    def enabled(self) -> dict[str, Rule]:
        return {name: rule for name, rule in self.rules.items() if rule.enabled}
