"""What a study file may hold. A run's own settings are checked later, cell by cell."""

import difflib
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from fairjudge.errors import InputError


def _distinct_values(value: Any) -> list[Any]:
    values = value if isinstance(value, list) else [value]
    if not values or None in values:
        raise ValueError("is empty. List at least one, or leave the line out")
    return [one for place, one in enumerate(values) if one not in values[:place]]


def _without_blanks(lines: Any) -> Any:
    if not isinstance(lines, dict):
        return lines
    return {key: value for key, value in lines.items() if value is not None}


Listed = Annotated[list[Any], BeforeValidator(_distinct_values)]
Lines = Annotated[dict[str, Any], BeforeValidator(_without_blanks)]
Entries = Annotated[list[str | Lines], BeforeValidator(_distinct_values)]
"""Each is a name, or settings that hold one and may have a `title`."""


class GridOwner(BaseModel):
    """A part, or an entry of `methods`."""

    grid: Annotated[dict[str, Listed], BeforeValidator(_without_blanks)] = {}


class PartSpec(GridOwner):
    """One entry of `parts`. Its keys replace the file's."""

    model_config = ConfigDict(extra="forbid")

    title: str | None = None
    datasets: Entries | None = None
    models: Entries | None = None
    methods: Entries | None = None
    seeds: Listed = ["0"]
    settings: Lines = {}
    baseline: str = "random"
    plot: Literal["bars", "lines", "tradeoff", "none"] = "bars"


class StudySpec(PartSpec):
    """The whole file."""

    name: str | None = None
    parts: Annotated[
        list[Annotated[PartSpec, BeforeValidator(_without_blanks)]],
        BeforeValidator(_distinct_values),
    ] = []


Spec = TypeVar("Spec", bound=GridOwner)


def checked(kind: type[Spec], document: Any) -> Spec:
    """Turns pydantic's report into one message."""
    try:
        return kind.model_validate(_without_blanks(document))
    except ValidationError as error:
        fault = error.errors()[-1]
    keys = [key for key in fault["loc"] if isinstance(key, str) and "[" not in key]
    name = keys[-1] if keys else "The file"
    if fault["type"] == "extra_forbidden":
        near = difflib.get_close_matches(name, kind.model_fields, n=1)
        fix = f"Did you mean {near[0]}?" if near else "A run's settings go under `settings`."
        raise InputError(f"There is no key {name}. {fix}")
    if fault["type"] in ("dict_type", "model_type"):
        raise InputError(f"{name} should hold lines of the form `name: value`.")
    rule = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    raise InputError(f"{name} {rule}.")
