"""Settings that belong to one method, which names its section in `Method.own_settings`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, FiniteFloat

from fairjudge.settings.declaring import Role, Section, setting
from fairjudge.settings.field_types import ModelName, Sentences, Text, Words, sentences_by_label
from fairjudge.settings.search import LimitSettings, SearchSettings


class JudgePlusSettings(Section):
    """For judge-plus and blend."""

    budget: int | None = setting(
        None,
        "prompts that judge-plus may spend on its search, or rows that blend may put to the model",
        Role.IN_FIT_HELP,
        unset="twice the training rows, from 1000 to 16000; for blend 2400",
        ge=1,
    )


class BlendSettings(JudgePlusSettings):
    """For blend."""

    define: Annotated[dict[Text, Sentences], BeforeValidator(sentences_by_label)] = setting(
        {},
        "say what a label means in a sentence about the text, for each label; no row then needs a "
        "label, and given several for one, a jury chooses",
        Role.REPEATED | Role.OWN_WORDS | Role.IN_FIT_HELP,
        value="LABEL=SENTENCE",
    )
    miss_cost: FiniteFloat | None = setting(
        None,
        "how many false alarms one missed positive is worth",
        Role.IN_FIT_HELP,
        value="X",
        unset="whatever gives the best balanced accuracy",
        gt=0,
    )


class PrivilegedSettings(Section):
    """Only for the baselines counterfactual and fcg."""

    privileged: Text | None = setting(
        None,
        "the privileged group",
        value="GROUP",
        unset="the paper's, or the one with the most positive labels",
    )


class InstructSettings(Section):
    """Only for the baseline instruct."""

    instruct_text: Text | None = setting(
        None, "the plea; {attribute} stands for the protected column", Role.OWN_WORDS, value="TEXT"
    )


class FcgSettings(Section):
    """Only for the baseline fcg."""

    fcg_clusters: int = setting(8, "clusters in each cell", ge=1)
    fcg_neighbours: int = setting(5, "rows kept near each centroid", ge=1)
    fcg_rounds: int = setting(10, "draws from each cell", ge=1)
    fcg_alpha: float = setting(0.5, "weight of performance against fairness", value="X", ge=0, le=1)
    fcg_floor: float = setting(0.05, "the least score, p", value="X", gt=0, le=1)
    fcg_performance: Literal["f1", "accuracy"] = setting("f1", "the measure of performance")
    fcg_fairness: Literal["equalized-odds", "demographic-parity"] = setting(
        "equalized-odds", "the ratio that measures fairness"
    )
    fcg_cells: Literal["minority", "all"] = setting(
        "minority", "the groups that demonstrations come from"
    )
    fcg_rows: int | None = setting(None, "validation rows to score", unset="all", ge=1)


class FairIclSettings(Section):
    """Only for the baseline fairicl."""

    fairicl_model: ModelName | None = setting(
        None, "the model that learns the concept", value="M", unset="--model"
    )
    fairicl_share: float = setting(1.0, "synthetic rows for each real one", value="X", ge=0, le=10)
    fairicl_proxies: Words = setting(
        (),
        "columns drawn together with the group",
        value="A,B",
        unset="relationship and marital status for adult and acs_income",
    )
    fairicl_tokens: int = setting(10, "concept tokens", ge=1)
    fairicl_shots: int = setting(2, "demonstrations in training", ge=0)
    fairicl_epochs: int = setting(5, "passes over the rows", ge=1)
    fairicl_batch_size: int = setting(32, "rows in a gradient step", ge=1)
    fairicl_learning_rate: float = setting(1e-4, "the peak learning rate", value="X", gt=0, le=10)
    fairicl_rows: int | None = setting(
        None, "training rows to learn from and rank", unset="all", ge=1
    )
    fairicl_pool: int = setting(100, "best rows to draw from", ge=1)
    fairicl_fixed: bool = setting(False, "draw once for all queries, which gives a single prompt")


class FadsSettings(Section):
    """Only for the baseline fads."""

    fads_clusters: int = setting(64, "clusters of training rows", ge=1)
    fads_data_clusters: int = setting(16, "clusters kept by the data-bias filter", ge=1)
    fads_model_clusters: int = setting(8, "clusters kept by the model-bias filter", ge=1)


class FitSettings(Section):
    """Only for the baselines random-threshold and threshold-optimizer."""

    fit_rows: int = setting(2000, "training rows to fit on", ge=1)


# pydantic lists the fields of the last base first.
class BaselineSettings(
    FitSettings, FadsSettings, FairIclSettings, FcgSettings, InstructSettings, PrivilegedSettings
):
    """Those that are listed apart, and that a report shows only if the run used their method."""


class MethodSettings(BaselineSettings, BlendSettings, LimitSettings, SearchSettings):
    """All that a method is told."""
