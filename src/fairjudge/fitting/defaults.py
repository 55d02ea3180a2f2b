"""The settings that `fairjudge fit` chooses for a table and a machine. A release may change them.

`settings.FIT_DEFAULTS` has those that depend on neither. Ingesting the table chooses the positive
label and the columns to leave out.
"""

from collections.abc import Callable
from typing import Any

from fairjudge.fitting.job import Job
from fairjudge.model.blend.budget import USUAL_BUDGET
from fairjudge.settings import Settings
from fairjudge.table.label_values import OBVIOUS_POSITIVES
from fairjudge.table.table import TableFacts

_SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M"
_LARGE_MODEL = "HuggingFaceTB/SmolLM3-3B"
_EMBEDDER = "intfloat/e5-small-v2"
_BYTES_FOR_THE_LARGE_MODEL = 12 * 10**9  # A card of 12 GB reports less than 12 GiB.
_GPU_BUDGET = 20_000
# A table's head seldom keeps the model, and a few hundred rows teach it what the model knows.
_TABLE_BUDGET = 800
# In characters. With its demonstrations, a longer text may not fit in the small model's window.
_LONGEST_IN_PROMPT = 4000
# Those that the budget allows for a row: a short review, read with each of two definitions.
_USUAL_CHARACTERS = 700
_FOR_ANY_LANGUAGE = {
    "embedder": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "entailment_model": "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli",
}


def choose_for_machine(job: Job) -> dict[str, Any]:
    """Choose the model, its precision and, on a GPU, the budget. Call it where the model will run."""
    from fairjudge.engine.devices import gpu_memory, pick_device, pick_dtype

    device = pick_device(job.settings.device)
    chosen: dict[str, Any] = {"model": _SMALL_MODEL, "dtype": pick_dtype(device, "fastest")}
    if device == "cuda":
        chosen["budget"] = _GPU_BUDGET
        if gpu_memory() >= _BYTES_FOR_THE_LARGE_MODEL:
            chosen["model"] = _LARGE_MODEL
    return chosen


def for_any_machine(job: Job) -> dict[str, Any]:
    """Choose enough to check a job whose machine is not known yet."""
    return {"model": _SMALL_MODEL}


def with_fit_defaults(
    job: Job, facts: TableFacts, for_machine: Callable[[Job], dict[str, Any]] = choose_for_machine
) -> Job:
    """Fill in what the user did not give. The job of a `run` stays as it is."""
    settings = job.settings
    if settings.defaults != "fit":
        return job
    chosen: dict[str, Any] = {"k": max(4, len(facts.labels)), "embedder": _EMBEDDER}
    if facts.is_own_table and not settings.prompt:
        is_obvious = tuple(facts.labels) in OBVIOUS_POSITIVES
        chosen["label_words"] = ("no", "yes") if is_obvious else tuple(facts.labels)
    if job.method.uses_model:
        has_prose = any(facts.columns[name].is_prose for name in facts.shown)
        chosen["budget"] = USUAL_BUDGET if has_prose else _TABLE_BUDGET
        if _depends_on_machine(settings):
            chosen |= for_machine(job.changed(prompt=None))  # A worker may not see that file.
    if job.method.is_blend:
        chosen |= _for_texts(job, facts)
        if facts.definitions:
            chosen["budget"] = round(chosen["budget"] / _cost_of_entailment(facts))
    given = settings.model_fields_set
    return job.changed(**{name: value for name, value in chosen.items() if name not in given})


def _for_texts(job: Job, facts: TableFacts) -> dict[str, Any]:
    """Choose readers that know the texts' language, and no language model that cannot help."""
    chosen: dict[str, Any] = {} if facts.texts.is_english else dict(_FOR_ANY_LANGUAGE)
    fits_in_prompt = facts.texts.longest <= _LONGEST_IN_PROMPT
    can_help = facts.texts.is_english and fits_in_prompt and facts.has_labels_to_judge
    has_rival_prompt = any(method.needs_model for method in job.methods.values())
    if not (can_help or has_rival_prompt or job.settings.base_url or job.settings.prompt):
        chosen["model"] = None
    return chosen


def _cost_of_entailment(facts: TableFacts) -> float:
    """The model reads each text once for each label. Say how many usual rows that is worth."""
    return max(len(facts.labels) * facts.texts.mean_length / _USUAL_CHARACTERS, 1)


def spelled_out(settings: Settings, facts: TableFacts) -> Settings:
    """Return the settings with which `run` does the same as `fit` did."""
    if settings.defaults != "fit":
        return settings
    chosen = {
        "defaults": "run",
        "drop": (*settings.drop, *facts.left_out),
        "positive": settings.positive or facts.guessed_positive,
    }
    return settings.model_copy(update=chosen)


def _depends_on_machine(settings: Settings) -> bool:
    """Nothing does if all is given, if the model runs elsewhere, or if `model=None` asks for none."""
    given = settings.model_fields_set
    if {"model", "dtype", "budget"} <= given or ("model" in given and settings.model is None):
        return False
    return not (settings.base_url or (settings.model or "").startswith("python:"))
