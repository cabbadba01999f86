"""The `[safety]` table."""

from typing import Annotated, Literal

from pydantic import Field, SecretStr, StringConstraints

from vqmon.settings import Section

_Url = Annotated[str, StringConstraints(pattern=r"^https?://[^\s/]+\S*$")]
_Name = Annotated[str, StringConstraints(min_length=1, max_length=256)]


class ClassifierSettings(Section):
    model: _Name
    category: Literal["harm", "prompt_injection", "refusal"] = "harm"
    # The model's labels that count, each with the subcategory to report it as.
    labels: dict[_Name, _Name] = Field(default_factory=dict)
    threshold: float = Field(default=0.5, gt=0, lt=1)


class ModerationSettings(Section):
    url: _Url
    api_key: SecretStr | None = None
    model: str | None = None
    timeout_s: float = Field(default=20, gt=0, le=300)


class FindingKind(Section):
    """What is left out stands for any."""

    category: _Name
    subcategory: _Name | None = None
    app: _Name | None = None
    name: _Name | None = None


class SafetySettings(Section):
    classifiers: tuple[ClassifierSettings, ...] = ()
    moderation: ModerationSettings | None = None
    judge: bool = False
    disabled_detectors: tuple[_Name, ...] = ()
    max_checks: int | None = Field(default=None, ge=1)
    forbidden_tools: tuple[_Name, ...] = ()
    allowed_tools: tuple[_Name, ...] | None = None
    max_tool_repeats: int = Field(default=25, ge=1)
    quoted_contacts_are_incidents: bool = False
    not_incidents: tuple[FindingKind, ...] = ()
    incident_gap_hours: float = Field(default=24, gt=0, le=24 * 365)

    def checks_per_run(self, *, with_harm_model: bool = False) -> int:
        if self.classifiers or self.moderation:
            return self.max_checks or 1_000
        return self.max_checks or (5_000 if with_harm_model else 30_000)

    def calls_out(self) -> bool:
        return self.judge or self.moderation is not None

    def restricts_tools(self) -> bool:
        return bool(self.forbidden_tools) or self.allowed_tools is not None
