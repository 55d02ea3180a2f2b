"""The settings of a run. The flags, `fairjudge.run` and the flow's parameters all come from here."""

import difflib
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from fairjudge.errors import InputError

__all__ = ["Settings"]

_MethodName = Literal["judge", "random", "zero-shot"]


class Settings(BaseModel):
    """Paths are made absolute, so the settings mean the same in any working directory."""

    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)

    source: str = Field(description="adult, compas, law_school or acs_income")
    data: Path | None = Field(
        None,
        description="the data set's raw file or folder (default: its folder under "
        "$FAIRJUDGE_DATA, else bundled or downloaded)",
    )
    max_train_rows: int | None = Field(
        None, ge=1, description="use a stratified sample of this many training rows"
    )
    max_test_rows: int | None = Field(
        None, ge=1, description="use a stratified sample of this many test rows"
    )

    model: str | None = Field(
        None, min_length=1, description="a hub name, a folder, or python:module:function"
    )
    revision: str | None = Field(
        None,
        description="a hub model's branch, tag or commit; for a python: model, any text that "
        "marks a new version",
    )
    device: Literal["auto", "cuda", "mps", "cpu"] = Field(
        "auto", description="where the models run"
    )
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = Field(
        "auto", description="the language model's precision"
    )
    chat: bool = Field(False, description="wrap each prompt in the model's chat template")
    embedder: str = Field(
        "sentence-transformers/all-mpnet-base-v2",
        min_length=1,
        description="a hub name, a folder, or python:module:function",
    )

    method: _MethodName = Field("judge", description="how demonstrations are chosen")
    search: Literal["exhaustive", "exact", "fast"] = Field(
        "exact",
        description="exhaustive is Algorithm 1 to the letter; exact makes the same picks with "
        "fewer calls; fast screens candidates and needs far fewer",
    )
    template: Literal["paper", "compact"] = Field(
        "paper", description="the paper's wording, or column names once and then values only"
    )
    k: int = Field(5, ge=1, description="how many demonstrations to choose")
    omega: float = Field(
        0.7, ge=0, le=1, description="weight of fairness against accuracy, from 0 to 1"
    )
    jury_size: int | None = Field(
        None,
        ge=1,
        description="jurors in each group-label cell (default: 25; 50 for law_school and "
        "acs_income)",
    )
    candidates: int | str = Field(
        "3%", description="a count, or a share of the training rows outside the jury"
    )
    seed: int = Field(0, ge=0, description="the selection seed; splits and caps do not use it")
    compare: tuple[_MethodName, ...] = Field(
        ("random", "zero-shot"),
        description="methods to evaluate beside the chosen one, separated by commas, or none",
    )

    workspace: Path = Field(
        Path("fairjudge-workspace"), description="tables, caches and the default MLflow store"
    )
    out: Path | None = Field(
        None, description="where this run's files go (default: WORKSPACE/runs/RUN_ID)"
    )

    @field_validator("source", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Path) else value

    @field_validator("data", "workspace", "out")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().resolve()

    @field_validator("model", "embedder", mode="before")
    @classmethod
    def _absolute_folder(cls, name: Any) -> Any:
        if name and isinstance(name, str | Path) and Path(name).expanduser().is_dir():
            return str(Path(name).expanduser().resolve())
        return str(name) if isinstance(name, Path) else name

    @field_validator("candidates", mode="before")
    @classmethod
    def _count_or_share(cls, value: Any) -> int | str:
        text = str(value).replace(" ", "")
        if re.fullmatch(r"[0-9]+", text) and int(text) > 0:
            return int(text)
        if re.fullmatch(r"[0-9]*\.?[0-9]+%", text) and 0 < float(text[:-1]) <= 100:
            return text
        raise ValueError("should be a count such as 200, or a share up to 100% such as 3%")

    @field_validator("compare", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        if isinstance(value, str):
            return () if value == "none" else tuple(name.strip() for name in value.split(","))
        return value


def _flag(name: str) -> str:
    return "-k" if name == "k" else "--" + name.replace("_", "-")


def _parse(values: dict[str, Any]) -> Settings:
    """Validate, and turn pydantic's report into one message."""
    try:
        return Settings(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            near = difflib.get_close_matches(name, Settings.model_fields, n=1)
            fix = f"Did you mean {near[0]}?" if near else "See `fairjudge run --help`."
            raise InputError(f"There is no setting {name}. {fix}") from None
        rule = re.sub(r"^(Value error,|Input|String) ", "", fault["msg"])
        if name == "omega":
            rule = "should be a number between 0 (accuracy alone) and 1 (fairness alone)"
        raise InputError(f"{_flag(name)} is {fault['input']}, but {rule}.") from None
