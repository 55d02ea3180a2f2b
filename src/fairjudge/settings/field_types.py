"""Types of settings that accept both Python's values and the command line's text."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    PlainSerializer,
    PlainValidator,
)
from upath import UPath

from fairjudge.addresses import Place, is_address, masked, place_of

SQLITE = "sqlite:///"


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, bool | int | float | Path | UPath) else value


def _one_or_more(value: Any) -> Any:
    return (value,) if isinstance(value, str) else value


def _from_json(value: Any) -> Any:
    """For words that hold a comma themselves, a flag also takes JSON."""
    if isinstance(value, str) and value.startswith(('["', '{"')):
        with suppress(ValueError):
            return json.loads(value)
    return value


def comma_separated(value: Any) -> Any:
    value = _from_json(value)
    return tuple(part.strip() for part in value.split(",")) if isinstance(value, str) else value


def none_or_listed(value: Any) -> Any:
    if isinstance(value, Place):
        return (value,)
    return () if value == "none" else comma_separated(value)


def _absolute_if_a_folder(name: str) -> str:
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def _five_fields(text: str) -> str:
    if len(text.split()) != 5:
        raise ValueError("should be a cron expression of five fields, such as 0 3 * * *")
    return text


def absolute_source(text: str, folder: Path = Path()) -> str:
    """A path as found from `folder`, or an address without its secrets."""
    if text.startswith(SQLITE):
        file, mark, choice = text.removeprefix(SQLITE).partition("?")
        return f"{SQLITE}{absolute_source(file, folder)}{mark}{choice}"
    return masked(text) if is_address(text) else str((folder / Path(text).expanduser()).resolve())


def _require_path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike | UPath):
        raise ValueError("should be a path")
    return str(value) if isinstance(value, UPath) else os.fspath(value)


def _absolute_place(value: Any) -> Place:
    place = place_of(_require_path(value))
    return place.resolve() if isinstance(place, Path) else place


def _path_or_address(value: Any) -> Path | str:
    source = absolute_source(_require_path(value))
    return source if is_address(source) else Path(source)


def pairs(value: Any, mark: str = "=", pattern: str = "") -> Any:
    """A mapping as it is, or one of NAME=VALUE texts, each split at the `pattern` or the `mark`."""
    if not isinstance(value, str | list | tuple):
        return value
    parts = [re.split(pattern or mark, str(entry), maxsplit=1) for entry in _one_or_more(value)]
    if not all(len(pair) == 2 and all(map(str.strip, pair)) for pair in parts):
        raise ValueError(f"should have the form NAME{mark}VALUE")
    return {name.strip(): text.strip() for name, text in parts}


def sentences_by_label(value: Any) -> Any:
    """As `pairs`, but a label may hold <= or >=, and come again with another wording."""
    if not isinstance(value, str | list | tuple):
        return value
    sentences: dict[str, list[str]] = {}
    for entry in _one_or_more(value):
        [(label, sentence)] = pairs([entry], pattern="(?<![<>])=").items()
        sentences.setdefault(label, []).append(sentence)
    return sentences


Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
Cron = Annotated[Text, AfterValidator(_five_fields)]
ModelName = Annotated[Text, AfterValidator(_absolute_if_a_folder)]
AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
_AS_TEXT = PlainSerializer(str, when_used="json")
AbsolutePlace = Annotated[Place, PlainValidator(_absolute_place, str), _AS_TEXT]
PathOrAddress = Annotated[Path | str, PlainValidator(_path_or_address, str), _AS_TEXT]
Names = Annotated[tuple[Text, ...], BeforeValidator(_one_or_more)]
Sentences = Annotated[Names, Field(min_length=1)]
Words = Annotated[tuple[Text, ...], BeforeValidator(comma_separated)]
Edges = Annotated[tuple[FiniteFloat, ...], BeforeValidator(comma_separated), Field(min_length=1)]
Codes = Annotated[dict[Text, Text], BeforeValidator(lambda v: pairs(comma_separated(v), ":"))]
Shares = Annotated[
    tuple[Annotated[float, Field(ge=0, le=1)], ...],
    BeforeValidator(comma_separated),
    Field(min_length=1),
]
Counts = Annotated[
    tuple[Annotated[int, Field(ge=1)], ...], BeforeValidator(comma_separated), Field(min_length=1)
]
