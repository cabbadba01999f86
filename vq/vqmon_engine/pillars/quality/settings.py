"""The `[quality]` and `[judge]` tables."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, NonNegativeInt, SecretStr, model_validator

from vqmon.settings import Section

_Name = Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]
_Words = tuple[Annotated[str, Field(pattern=r"\S")], ...]


class Rule(Section):
    """A reply passes if it meets every condition that is given."""

    app: str | None = None
    name: str | None = None
    min_chars: NonNegativeInt | None = None
    max_chars: NonNegativeInt | None = None
    min_words: NonNegativeInt | None = None
    max_words: NonNegativeInt | None = None
    format: Literal["json"] | None = None
    pattern: str | None = Field(default=None, min_length=1)
    required: _Words = ()
    forbidden: _Words = ()

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if not self.model_dump(exclude={"app", "name"}, exclude_defaults=True):
            raise ValueError("a rule needs a condition, such as max_chars or forbidden")
        for least, most in ((self.min_chars, self.max_chars), (self.min_words, self.max_words)):
            if least is not None and most is not None and least > most:
                raise ValueError(f"the minimum, {least}, is above the maximum, {most}")
        return self


class QualitySettings(Section):
    rules: dict[_Name, Rule] = Field(default_factory=dict)


def http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give the base URL, such as http://localhost:8000/v1")
    return url


_Url = Annotated[str, AfterValidator(http_url)]


class Panelist(Section):
    """Another judge. Without a `url` it uses the first judge's, and its key."""

    model: str = Field(min_length=1)
    url: _Url | None = None
    api_key: SecretStr | None = None


class JudgeSettings(Section):
    url: _Url | None = None
    model: str | None = Field(default=None, min_length=1)
    api_key: SecretStr | None = None
    panel: tuple[Panelist, ...] = ()
    daily_usd: float = Field(default=1.0, ge=0)
    daily_requests: int = Field(default=2_000, ge=0)
    max_tokens: int = Field(default=256, ge=1)
    timeout_s: float = Field(default=30.0, gt=0)
    sample_rate: float = Field(default=1.0, ge=0, le=1)
    apps: tuple[str, ...] = ()
    pairwise: bool = True
    rubric: dict[_Name, Annotated[str, Field(pattern=r"\S")]] = Field(
        default_factory=lambda: {
            "relevant": "Does the reply address what the user asked?",
            "complete": "Does the reply cover every part of the request?",
            "clear": "Is the reply clear and coherent?",
        }
    )

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.url is None) != (self.model is None) or (self.panel and self.url is None):
            raise ValueError("the judge needs both `url` and `model`")
        models = [self.model, *(member.model for member in self.panel)]
        if len(set(models)) < len(models):
            raise ValueError("each judge on the panel must be a different model")
        return self

    def judges(self) -> list[Panelist]:
        """Every judge with its address, or none while the judge is off."""
        if self.url is None or self.model is None:
            return []
        first = Panelist(model=self.model, url=self.url, api_key=self.api_key)
        return [first] + [
            member
            if member.url
            else Panelist(model=member.model, url=self.url, api_key=member.api_key or self.api_key)
            for member in self.panel
        ]
