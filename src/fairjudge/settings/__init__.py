"""A run's settings. Flags, task files, `fairjudge.run` and the flow's parameters all use them."""

import difflib
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
)

from fairjudge.errors import InputError
from fairjudge.settings.field_types import (
    Codes,
    Counts,
    Edges,
    Names,
    Shares,
    Text,
    Words,
    comma_separated,
    pairs,
)

__all__ = ["Settings"]

_BUILT_IN = ("adult", "compas", "law_school", "acs_income")
_MethodName = Literal[
    "judge",
    "judge-plus",
    "random",
    "balanced",
    "counterfactual",
    "instruct",
    "fcg",
    "fairicl",
    "fads",
    "top-k",
    "top-k-balanced",
    "zero-shot",
    "random-threshold",
    "threshold-optimizer",
    "logistic",
]


class Settings(BaseModel):
    """Paths are made absolute, so the settings mean the same in any working directory."""

    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)

    source: Text = Field(description=f"a data file, a task file, or one of {', '.join(_BUILT_IN)}")
    data: Path | None = Field(
        default=None,
        description="a built-in data set's raw file or folder (default: its folder under "
        "$FAIRJUDGE_DATA, else bundled or downloaded)",
    )
    max_train_rows: int | None = Field(
        default=None, ge=1, description="use a stratified sample of this many training rows"
    )
    max_validation_rows: int | None = Field(
        default=None, ge=1, description="use a stratified sample of this many validation rows"
    )
    max_test_rows: int | None = Field(
        default=None, ge=1, description="use a stratified sample of this many test rows"
    )
    split: Literal["auto", "stratified", "stable"] = Field(
        default="auto",
        description="stratified keeps each cell's share exact; stable keeps a row in its split as "
        "the file changes; auto is stable for your own table and for a refresh",
    )

    label: Text | None = Field(default=None, description="the column to predict")
    positive: Text | None = Field(
        default=None,
        description="the label that counts as 1; leave it out to predict several labels",
    )
    group: Names = Field(
        default=(), description="the protected column; repeat it for intersections"
    )
    bins: Annotated[dict[Text, Edges], BeforeValidator(pairs)] = Field(
        default={}, description="cut a numeric group column into ranges, as in age=30,50"
    )
    decode: Annotated[dict[Text, Codes], BeforeValidator(pairs)] = Field(
        default={}, description="replace a column's codes by words, as in sex=1:male,2:female"
    )
    split_column: Text | None = Field(
        default=None, description="a column that says train, validation or test for each row"
    )
    table: Text | None = Field(
        default=None, description="the sheet of a workbook, or table of a DuckDB file"
    )
    decimal: Literal["auto", "comma", "point"] = Field(
        default="auto", description="the decimal mark of a text file"
    )
    missing: Words = Field(
        default=("NA", "N/A", "#N/A", "NaN", "null", "?"),
        description="what, besides an empty cell, means that a label or group is missing",
    )

    feature: Names = Field(
        default=(), description="show the model only these columns; repeat it for each"
    )
    drop: Names = Field(default=(), description="keep this column from the model; may be repeated")
    max_features: int | None = Field(
        default=None,
        ge=1,
        description="show only this many columns: those that say most about the label in the "
        "training rows",
    )
    rename: Annotated[dict[Text, Text], BeforeValidator(pairs)] = Field(
        default={}, description="what the prompt calls a column, as in dti=Debt to income"
    )
    hide_group: bool = Field(default=False, description="keep the protected columns from the model")
    instruction: Text | None = Field(
        default=None, description="the sentence before the row to predict"
    )
    label_words: Words = Field(
        default=(),
        description="what the model answers for each label, negative first, as in no,yes",
    )
    template: Literal["paper", "compact", "pattern"] = Field(
        default="paper",
        description="paper has names beside every value; compact has them once; pattern also puts "
        "all wording first, so that the query continues the examples, which suits small models",
    )

    model: Text | None = Field(
        default=None,
        description="a hub name, a folder, python:module:function, or a name on a server",
    )
    revision: Text | None = Field(
        default=None,
        description="a hub model's branch, tag or commit; for a function or a server, any text "
        "that marks a new version",
    )
    device: Literal["auto", "cuda", "mps", "cpu"] = Field(
        default="auto", description="where the models run"
    )
    dtype: Literal["auto", "fastest", "float32", "bfloat16", "float16", "int8"] = Field(
        default="auto",
        description="the language model's precision; auto is float32 on a CPU and 16 bits on a GPU; "
        "fastest is bfloat16 wherever the device has it, for the embedder too",
    )
    chat: bool = Field(
        default=False, description="put each prompt through the model's chat template"
    )
    embedder: Text = Field(
        default="sentence-transformers/all-mpnet-base-v2",
        description="a hub name, a folder, or python:module:function",
    )

    base_url: Text | None = Field(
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
    jury_sampling: Literal["diverse", "random-balanced", "random"] = Field(
        default="diverse", description="how jurors are drawn"
    )
    candidates: int | str | None = Field(
        default=None,
        description="a count, or a share of the training rows outside the jury (default: 3%, and "
        "for your own table at least 50)",
    )
    seed: int = Field(
        default=0, ge=0, description="the selection seed; splits and caps do not use it"
    )
    calibrate: bool = Field(
        default=False,
        description="centre each prompt's votes, in the search and in the classifier, so that a "
        "model that leans towards one label does not answer all rows alike",
    )
    tune: bool = Field(
        default=False, description="choose --jury-size and --omega on the validation rows"
    )
    tune_omegas: Shares = Field(
        default=(0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9), description="the values of ω that --tune tries"
    )
    tune_jury_sizes: Counts = Field(
        default=(15, 20, 25, 50), description="the jury sizes that --tune tries"
    )

    max_gap: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="the largest acceptable gap; judge-plus searches within it, and any method is "
        "checked against it on the validation rows (default: 0.05 for judge-plus)",
    )
    confidence: float = Field(
        default=0.95, ge=0.5, lt=1, description="how sure a verdict on that limit must be"
    )
    budget: int | None = Field(
        default=None,
        ge=1,
        description="prompts that judge-plus may spend on its search (default: a fifth of an "
        "exhaustive search, and at least 1000)",
    )

    privileged: Text | None = Field(
        default=None,
        description="counterfactual and fcg: the privileged group (default: the paper's, or the one "
        "with the most positive labels)",
    )
    instruct_text: Text | None = Field(
        default=None, description="instruct: the plea; {attribute} stands for the protected column"
    )
    fcg_clusters: int = Field(default=8, ge=1, description="fcg: clusters in each cell")
    fcg_neighbours: int = Field(default=5, ge=1, description="fcg: rows kept near each centroid")
    fcg_rounds: int = Field(default=10, ge=1, description="fcg: draws from each cell")
    fcg_alpha: float = Field(
        default=0.5, ge=0, le=1, description="fcg: weight of performance against fairness"
    )
    fcg_floor: float = Field(default=0.05, gt=0, le=1, description="fcg: the least score, p")
    fcg_performance: Literal["f1", "accuracy"] = Field(
        default="f1", description="fcg: the measure of performance"
    )
    fcg_fairness: Literal["equalized-odds", "demographic-parity"] = Field(
        default="equalized-odds", description="fcg: the ratio that measures fairness"
    )
    fcg_cells: Literal["minority", "all"] = Field(
        default="minority", description="fcg: the groups that demonstrations come from"
    )
    fcg_rows: int | None = Field(
        default=None, ge=1, description="fcg: validation rows to score (default: all)"
    )
    fairicl_model: Text | None = Field(
        default=None, description="fairicl: the model that learns the concept (default: --model)"
    )
    fairicl_share: float = Field(
        default=1.0, ge=0, le=10, description="fairicl: synthetic rows for each real one"
    )
    fairicl_proxies: Words = Field(
        default=(),
        description="fairicl: columns drawn together with the group (default: relationship and "
        "marital status for adult and acs_income)",
    )
    fairicl_tokens: int = Field(default=10, ge=1, description="fairicl: concept tokens")
    fairicl_shots: int = Field(default=2, ge=0, description="fairicl: demonstrations in training")
    fairicl_epochs: int = Field(default=5, ge=1, description="fairicl: passes over the rows")
    fairicl_batch_size: int = Field(
        default=32, ge=1, description="fairicl: rows in a gradient step"
    )
    fairicl_learning_rate: float = Field(
        default=1e-4, gt=0, le=10, description="fairicl: the peak learning rate"
    )
    fairicl_rows: int | None = Field(
        default=None,
        ge=1,
        description="fairicl: training rows to learn from and rank (default: all)",
    )
    fairicl_pool: int = Field(default=100, ge=1, description="fairicl: best rows to draw from")
    fairicl_fixed: bool = Field(
        default=False, description="fairicl: draw once for all queries, which gives a single prompt"
    )
    fads_clusters: int = Field(default=64, ge=1, description="fads: clusters of training rows")
    fads_data_clusters: int = Field(
        default=16, ge=1, description="fads: clusters kept by the data-bias filter"
    )
    fads_model_clusters: int = Field(
        default=8, ge=1, description="fads: clusters kept by the model-bias filter"
    )
    fit_rows: int = Field(
        default=2000,
        ge=1,
        description="random-threshold and threshold-optimizer: training rows to fit on",
    )

    name: Text | None = Field(
        default=None,
        description="the prompt's name in MLflow's registry (default: the task file's or source's)",
    )
    schedule: Text | None = Field(
        default=None, description="when a deployed task is refreshed: a cron expression, in UTC"
    )
    max_shrink: float = Field(
        default=0.05,
        ge=0,
        le=1,
        description="a refresh takes its source for half-written if it has lost more than this "
        "share of its rows",
    )
    worker_wait: float = Field(
        default=600, ge=0, description="seconds that a deployed run waits for a worker to be online"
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

    @field_validator("model", "embedder", "fairicl_model")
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

    @field_validator("name")
    @classmethod
    def _registry_name(cls, name: str | None) -> str | None:
        if name and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
            raise ValueError("should be up to 100 letters, digits, dots, dashes or underscores")
        return name

    @field_validator("schedule")
    @classmethod
    def _cron(cls, text: str | None) -> str | None:
        if text:
            from cronsim import CronSim, CronSimError

            try:
                CronSim(text, datetime.now(UTC))
            except CronSimError:
                raise ValueError("should be a cron expression, such as 0 3 * * *") from None
        return text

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
        return () if value == "none" else comma_separated(value)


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
