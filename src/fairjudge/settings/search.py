"""Settings that any method may read, and the names of the methods."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, FiniteFloat, field_validator

from fairjudge.addresses import is_bucket
from fairjudge.settings.declaring import Role, Section, setting
from fairjudge.settings.field_types import Counts, Shares, Text, comma_separated

METHOD_HOMES = {
    "judge": "judge.judge.JUDGE",
    "judge-plus": "judge.judge_plus.JUDGE_PLUS",
    "blend": "model.blend.BLEND",
    "random": "judge.baselines.RANDOM",
    "balanced": "judge.baselines.BALANCED",
    "counterfactual": "judge.baselines.COUNTERFACTUAL",
    "instruct": "judge.baselines.INSTRUCT",
    "fcg": "judge.clustered.FCG",
    "fairicl": "judge.fairicl.FAIRICL",
    "fads": "judge.clustered.FADS",
    "top-k": "judge.judge.TOP_K",
    "top-k-balanced": "judge.judge.TOP_K_BALANCED",
    "zero-shot": "judge.baselines.ZERO_SHOT",
    "random-threshold": "judge.baselines.RANDOM_THRESHOLD",
    "threshold-optimizer": "judge.baselines.THRESHOLD_OPTIMIZER",
    "logistic": "model.logistic.LOGISTIC",
    "fair-logistic": "model.logistic.FAIR_LOGISTIC",
}
"""Where in `fairjudge` each lies. As text, so that `--help` need not load NumPy."""


def is_method(entry: str) -> bool:
    """Whether an entry of `--compare` is a method, and not a prompt file or an earlier run."""
    return entry in METHOD_HOMES or entry.startswith("python:")


def _known_method(name: str) -> str:
    if not is_method(name):
        raise ValueError(
            f"should be {', '.join(map(repr, METHOD_HOMES))} or python:module:function"
        )
    return name


def _method_or_path(entry: str) -> str:
    if is_method(entry) or is_bucket(entry):
        return entry
    # An absolute path may be one of the machine that sent the job.
    if not entry or not ((path := Path(entry).expanduser()).exists() or path.is_absolute()):
        raise ValueError(
            f"should be a prompt file, a run's folder, or one of {', '.join(METHOD_HOMES)}"
        )
    return str(path.resolve())


MethodName = Annotated[Text, AfterValidator(_known_method)]
Rival = Annotated[Text, AfterValidator(_method_or_path)]
Fairness = Literal[
    "demographic-parity", "equalized-odds", "equal-opportunity", "false-positive-rate"
]


class GapSetting(Section):
    """The gap."""

    fairness: Fairness = setting(
        "demographic-parity",
        "the gap that is narrowed and limited",
        Role.LIMIT | Role.IN_FIT_HELP,
    )


class SearchSettings(GapSetting):
    """Choosing the demonstrations."""

    method: MethodName = setting(
        "judge",
        f"how the classifier is made: {', '.join(METHOD_HOMES)}, or python:module:function",
        Role.IN_RUN_HELP,
        value="NAME",
    )
    search: Literal["exhaustive", "exact", "fast"] = setting(
        "exact",
        "exhaustive is Algorithm 1 to the letter; exact makes the same picks with fewer calls; "
        "fast screens candidates and needs far fewer",
        Role.IN_RUN_HELP,
    )
    k: int = setting(5, "how many demonstrations to choose", Role.IN_RUN_HELP, ge=1)
    omega: float = setting(
        0.7, "weight of fairness against accuracy, from 0 to 1", value="X", ge=0, le=1
    )
    jury_size: int | None = setting(
        None,
        "jurors in each group-label cell",
        unset="25; 50 for law_school and acs_income; fewer if your table's cells are smaller",
        ge=1,
    )
    jury_sampling: Literal["diverse", "random-balanced", "random"] = setting(
        "diverse", "how jurors are drawn"
    )
    candidates: int | str | None = setting(
        None,
        "a count, or a share of the training rows outside the jury",
        unset="3%, and for your own table at least 50",
    )
    seed: int = setting(0, "the selection seed; splits and caps do not use it", ge=0)
    calibrate: bool = setting(
        False,
        "centre each prompt's votes, in the search and in the classifier, so that a model that "
        "leans towards one label does not answer all rows alike",
        Role.IN_RUN_HELP,
    )
    tune: bool = setting(False, "choose --jury-size and --omega on the validation rows")
    tune_omegas: Shares = setting(
        (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9), "the values of ω that --tune tries", value="A,B"
    )
    tune_jury_sizes: Counts = setting(
        (15, 20, 25, 50), "the jury sizes that --tune tries", value="A,B"
    )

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


class LimitSettings(Section):
    """A limit on the gap."""

    max_gap: float | None = setting(
        None,
        "the largest acceptable gap; judge-plus and blend keep within it, and any method is "
        "checked against it on rows that did not choose it; 1 is no limit",
        Role.LIMIT | Role.IN_SHORT_HELP,
        value="X",
        unset="0.05 for those two",
        gt=0,
        le=1,
    )
    min_ratio: float | None = setting(
        None,
        "a second limit: the lowest acceptable ratio between two groups' rates of the positive "
        "answer, as in 0.8",
        Role.LIMIT | Role.IN_FIT_HELP,
        value="X",
        gt=0,
        lt=1,
    )
    answer_rate: Annotated[tuple[FiniteFloat, ...] | None, BeforeValidator(comma_separated)] = (
        setting(
            None,
            "how often the rarest label may be the answer, under a limit: shares of all rows, as in "
            "0.1,0.3, or if HIGH is over 1 multiples of that label's own share",
            Role.LIMIT,
            value="LOW,HIGH",
            unset="half to twice, for every label",
        )
    )
    confidence: float = setting(
        0.95,
        "how sure a verdict on a limit must be",
        Role.LIMIT,
        value="X",
        ge=0.5,
        lt=1,
    )

    @field_validator("answer_rate")
    @classmethod
    def _low_then_high(cls, ends: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if ends is not None and not (len(ends) == 2 and 0 <= ends[0] < ends[1]):
            raise ValueError("should be a low and a higher number, as in 0.1,0.3")
        return ends
