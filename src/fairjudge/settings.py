"""A run's settings. Flags, task files, `fairjudge.run` and the flow's parameters all use them."""

import difflib
import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationError,
    field_validator,
)

from fairjudge.errors import InputError

__all__ = ["Settings"]

_BUILT_IN = ("adult", "compas", "law_school", "acs_income")
_MethodName = Literal["judge", "random", "zero-shot"]


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, bool | int | float | Path) else value


def _one_or_more(value: Any) -> Any:
    return (value,) if isinstance(value, str) else value


def _comma_separated(value: Any) -> Any:
    return tuple(part.strip() for part in value.split(",")) if isinstance(value, str) else value


def _pairs(value: Any, mark: str = "=") -> Any:
    """A mapping as it is, or one made from the command line's NAME=VALUE texts."""
    if not isinstance(value, str | list | tuple):
        return value
    parts = [str(entry).partition(mark) for entry in _one_or_more(value)]
    if not all(name.strip() and text.strip() for name, _, text in parts):
        raise ValueError(f"should have the form NAME{mark}VALUE")
    return {name.strip(): text.strip() for name, _, text in parts}


_Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
_Names = Annotated[tuple[_Text, ...], BeforeValidator(_one_or_more)]
_Words = Annotated[tuple[_Text, ...], BeforeValidator(_comma_separated)]
_Edges = Annotated[tuple[FiniteFloat, ...], BeforeValidator(_comma_separated), Field(min_length=1)]
_Codes = Annotated[dict[_Text, _Text], BeforeValidator(lambda v: _pairs(_comma_separated(v), ":"))]


class Settings(BaseModel):
    """Paths are made absolute, so the settings mean the same in any working directory."""

    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)

    source: _Text = Field(description=f"a data file, a task file, or one of {', '.join(_BUILT_IN)}")
    data: Path | None = Field(
        default=None,
        description="a built-in data set's raw file or folder (default: its folder under "
        "$FAIRJUDGE_DATA, else bundled or downloaded)",
    )
    max_train_rows: int | None = Field(
        default=None, ge=1, description="use a stratified sample of this many training rows"
    )
    max_test_rows: int | None = Field(
        default=None, ge=1, description="use a stratified sample of this many test rows"
    )

    label: _Text | None = Field(default=None, description="the column to predict")
    positive: _Text | None = Field(
        default=None,
        description="the label that counts as 1; leave it out to predict several labels",
    )
    group: _Names = Field(
        default=(), description="the protected column; repeat it for intersections"
    )
    bins: Annotated[dict[_Text, _Edges], BeforeValidator(_pairs)] = Field(
        default={}, description="cut a numeric group column into ranges, as in age=30,50"
    )
    decode: Annotated[dict[_Text, _Codes], BeforeValidator(_pairs)] = Field(
        default={}, description="replace a column's codes by words, as in sex=1:male,2:female"
    )
    split_column: _Text | None = Field(
        default=None, description="a column that says train, validation or test for each row"
    )
    table: _Text | None = Field(
        default=None, description="the sheet of a workbook, or table of a DuckDB file"
    )
    decimal: Literal["auto", "comma", "point"] = Field(
        default="auto", description="the decimal mark of a text file"
    )
    missing: _Words = Field(
        default=("NA", "N/A", "#N/A", "NaN", "null", "?"),
        description="what, besides an empty cell, means that a label or group is missing",
    )

    feature: _Names = Field(
        default=(), description="show the model only these columns; repeat it for each"
    )
    drop: _Names = Field(default=(), description="keep this column from the model; may be repeated")
    rename: Annotated[dict[_Text, _Text], BeforeValidator(_pairs)] = Field(
        default={}, description="what the prompt calls a column, as in dti=Debt to income"
    )
    hide_group: bool = Field(default=False, description="keep the protected columns from the model")
    instruction: _Text | None = Field(
        default=None, description="the sentence before the row to predict"
    )
    label_words: _Words = Field(
        default=(),
        description="what the model answers for each label, negative first, as in no,yes",
    )
    template: Literal["paper", "compact"] = Field(
        default="paper", description="names beside every value, or names once and then values only"
    )

    model: _Text | None = Field(
        default=None,
        description="a hub name, a folder, python:module:function, or a name on a server",
    )
    revision: _Text | None = Field(
        default=None,
        description="a hub model's branch, tag or commit; for a function or a server, any text "
        "that marks a new version",
    )
    device: Literal["auto", "cuda", "mps", "cpu"] = Field(
        default="auto", description="where the models run"
    )
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = Field(
        default="auto", description="the language model's precision"
    )
    chat: bool = Field(
        default=False, description="put each prompt through the model's chat template"
    )
    embedder: _Text = Field(
        default="sentence-transformers/all-mpnet-base-v2",
        description="a hub name, a folder, or python:module:function",
    )

    base_url: _Text | None = Field(
        default=None,
        description="score --model on this server; its key is read from $FAIRJUDGE_API_KEY",
    )
    server: Literal["auto", "vllm", "llama.cpp", "ollama", "openai"] = Field(
        default="auto", description="the kind of server"
    )
    concurrency: int = Field(default=8, ge=1, le=256, description="calls to the server at once")
    max_calls: int | None = Field(
        default=None, ge=1, description="stop after this many calls to the server"
    )

    method: _MethodName = Field(default="judge", description="how demonstrations are chosen")
    search: Literal["exhaustive", "exact", "fast"] = Field(
        default="exact",
        description="exhaustive is Algorithm 1 to the letter; exact makes the same picks with "
        "fewer calls; fast screens candidates and needs far fewer",
    )
    fairness: Literal["demographic-parity", "equalized-odds", "equal-opportunity"] = Field(
        default="demographic-parity", description="the gap that the search narrows"
    )
    k: int = Field(default=5, ge=1, description="how many demonstrations to choose")
    omega: float = Field(
        default=0.7, ge=0, le=1, description="weight of fairness against accuracy, from 0 to 1"
    )
    jury_size: int | None = Field(
        default=None,
        ge=1,
        description="jurors in each group-label cell (default: 25; 50 for law_school and "
        "acs_income; fewer if your table's cells are smaller)",
    )
    candidates: int | str | None = Field(
        default=None,
        description="a count, or a share of the training rows outside the jury (default: 3%, and "
        "for your own table at least 50)",
    )
    seed: int = Field(
        default=0, ge=0, description="the selection seed; splits and caps do not use it"
    )

    compare: tuple[_MethodName, ...] = Field(
        default=("random", "zero-shot"),
        description="methods to evaluate beside the chosen one, separated by commas, or none",
    )
    flip_rows: int = Field(
        default=100,
        ge=0,
        description="test rows to score again with only the protected attribute changed",
    )
    workspace: Path = Field(
        default=Path("fairjudge-workspace"),
        description="tables, caches and the default MLflow store",
    )
    out: Path | None = Field(
        default=None, description="where this run's files go (default: WORKSPACE/runs/RUN_ID)"
    )

    @field_validator("source")
    @classmethod
    def _absolute_file(cls, name: str) -> str:
        return name if name in _BUILT_IN else str(Path(name).expanduser().resolve())

    @field_validator("data", "workspace", "out")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().resolve()

    @field_validator("model", "embedder")
    @classmethod
    def _absolute_folder(cls, name: str | None) -> str | None:
        folder = name and Path(name).expanduser()
        return str(folder.resolve()) if folder and folder.is_dir() else name

    @field_validator("base_url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "http://unused")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("should be an address such as http://127.0.0.1:8000/v1")
        if "@" in parts.netloc or parts.query:
            raise ValueError(
                "should hold no password or key, since it is logged; set $FAIRJUDGE_API_KEY"
            )
        return url

    @field_validator("bins")
    @classmethod
    def _rising(cls, bins: dict[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
        if any(a >= b for edges in bins.values() for a, b in pairwise(edges)):
            raise ValueError("should have rising edges, as in age=30,50")
        return bins

    @field_validator("label_words")
    @classmethod
    def _distinct(cls, words: tuple[str, ...]) -> tuple[str, ...]:
        words = tuple(" ".join(word.split()) for word in words)
        if len({word.lower() for word in words if word}) < len(words):
            raise ValueError("should be different words, as in no,yes")
        return words

    @field_validator("candidates", mode="before")
    @classmethod
    def _count_or_share(cls, value: Any) -> int | str | None:
        text = str(value).replace(" ", "")
        if value is None:
            return None
        if re.fullmatch(r"[0-9]+", text) and int(text) > 0:
            return int(text)
        if re.fullmatch(r"[0-9]*\.?[0-9]+%", text) and 0 < float(text[:-1]) <= 100:
            return text
        raise ValueError("should be a count such as 200, or a share up to 100% such as 3%")

    @field_validator("compare", "missing", mode="before")
    @classmethod
    def _listed_or_none(cls, value: Any) -> Any:
        return () if value == "none" else _comma_separated(value)


def _flag(name: str) -> str:
    return "-k" if name == "k" else "--" + name.replace("_", "-")


def _parse(values: Mapping[str, Any]) -> Settings:
    """Validate, and turn pydantic's report into one message."""
    try:
        return Settings(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            near = difflib.get_close_matches(name, Settings.model_fields, n=2, cutoff=0.7)
            fix = (
                f"Did you mean {' or '.join(sorted(near))}?"
                if near
                else "See `fairjudge run --help`."
            )
            raise InputError(f"There is no setting {name}. {fix}") from None
        rule = re.sub(r"^(Value error,|Input|String|Value|Tuple) ", "", fault["msg"])
        if name == "omega":
            rule = "should be a number between 0 (accuracy alone) and 1 (fairness alone)"
        given = "" if name == "base_url" else f" is {str(fault['input']) or 'empty'}, but"
        raise InputError(f"{_flag(name)}{given} {rule}.") from None
