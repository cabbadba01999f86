"""Reads what the browser asks for: a range and filters, or a search."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated

import msgspec
from fastapi import HTTPException, Query
from pydantic import Field

from vqmon.errors import VqmonError
from vqmon.events import MAX_LABEL_CHARS
from vqmon_dashboards.catalogue.sql import fill
from vqmon_model.exploring.search import Search
from vqmon_model.where import Where, checked

_MOST_CHARS = 2 * MAX_LABEL_CHARS + 2  # a variant is two labels
_Time = Annotated[int, Query(ge=0, lt=4_200_000_000)]
Label = Annotated[str, Query(max_length=_MOST_CHARS)]
_Filters = Annotated[list[Annotated[str, Field(max_length=2 * _MOST_CHARS)]], Query(max_length=50)]


@dataclasses.dataclass(frozen=True)
class Scope:
    start: int
    end: int
    where: Where
    by: str

    def fill(self, sql: str) -> str:
        return fill(sql, self.start, self.end, self.where.values, self.by)

    def search(self, asked: Mapping[str, str]) -> Search:
        """`asked` names the other fields of a `Search`."""
        given = {name: text for name, text in asked.items() if text and name != "where"}
        try:
            search = msgspec.convert(given, Search, strict=False)
        except (msgspec.ValidationError, VqmonError) as error:
            raise refusal(error) from None
        return dataclasses.replace(search, where=self.where)


def refusal(error: Exception) -> HTTPException:
    words = str(error).replace(" - at `$.", " for `").removesuffix(".")
    return HTTPException(422, f"{words[0].upper()}{words[1:]}.")


def dimension(name: str) -> str:
    try:
        return checked(name)
    except VqmonError as error:
        raise refusal(error) from None


def read_scope(
    start: _Time,
    end: _Time,
    app: Label = "",
    model: Label = "",
    variant: Label = "",
    where: _Filters = [],  # noqa: B006  FastAPI copies it
    by: Label = "",
) -> Scope:
    if start >= end:
        raise HTTPException(422, "The range must start before it ends.")
    labels = {"app": app, "model": model, "variant": variant}
    try:
        filters = Where.parse([*(f"{name}={one}" for name, one in labels.items() if one), *where])
    except VqmonError as error:
        raise refusal(error) from None
    return Scope(start, end, filters, dimension(by or "app"))
