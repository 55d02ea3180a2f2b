"""Refuse a job that could not finish, before any weights are loaded or any server is asked."""

from dataclasses import replace
from inspect import signature

import numpy as np

from fairjudge.connectors.models.local import LocalModel
from fairjudge.connectors.models.sources import PYTHON_PREFIX
from fairjudge.core.fairness.limits import NO_GAP_LIMIT
from fairjudge.core.prompts import Example, Template
from fairjudge.core.rows import Rows
from fairjudge.errors import InputError
from fairjudge.fitting.job import Job
from fairjudge.fitting.rivals import outside_rivals
from fairjudge.fitting.serializing import held_back_rows
from fairjudge.judge.sizes import jury_sizes_to_try
from fairjudge.model.blend.budget import spare_rows
from fairjudge.model.blend.prompting import prompt_format
from fairjudge.model.problem import Method, Setup, Work
from fairjudge.settings import Settings
from fairjudge.settings.declaring import flag_of
from fairjudge.table.table import Table


def check_job(job: Job, table: Table, setup: Setup, *, with_model: bool = True) -> dict[str, Work]:
    """Return what each method's search will take. Only `with_model` is the window checked."""
    settings, train = job.settings, setup.train
    if len(train.group_names) < 2 and settings.max_gap != NO_GAP_LIMIT:
        raise InputError(
            f"Every row is in the group {train.group_names[0]}, so there is no gap to measure. "
            "Use data with at least two groups."
        )
    if setup.is_cross_validated:
        _require_foldable(job)
    if not setup.has_labels_to_judge:
        _require_no_need_of_labels(settings, setup)
    if settings.miss_cost and "miss_cost" not in job.method.own_settings.model_fields:
        raise InputError("--miss-cost is for --method blend. Use that, or leave it out.")
    test = held_back_rows(table)
    outside_rivals(job, table)
    work = {settings.method: _work_of_tuning(job, setup)} if settings.tune else {}
    work |= {name: _checked_work(job, name, setup) for name in job.methods if name not in work}
    shots = settings.k if any(method.shots for method in job.methods.values()) else 0
    if with_model and setup.has_labels_to_judge and (model := job.local_model):
        prompted = as_prompted(job.method, setup)
        asked = (setup.spare or test).written_as(prompted.row_format)
        _check_window(model, prompted.template, prompted.train, asked, shots)
    return work


def as_prompted(method: Method, setup: Setup) -> Setup:
    """Write the training rows as the method's prompts do. A blend's show fewer columns."""
    if not method.is_blend:
        return setup
    setup = setup.as_read()
    shown = prompt_format(setup)
    rows = setup.train or spare_rows(setup)
    return replace(setup, row_format=shown, train=rows.written_as(shown))


def _checked_work(job: Job, name: str, setup: Setup) -> Work:
    settings, method = job.settings, job.methods[name]
    if name.startswith(PYTHON_PREFIX):
        try:
            signature(job.user_method(name).function).bind(train=None, k=1, seed=0, score=None)
        except TypeError:
            raise InputError(
                f"{name} must take the keywords train, k, seed and score, and need no others."
            ) from None
    if method.weights_setting:
        _require_weights(settings, name, method.weights_setting)
    needs_threshold = method.fits_threshold or settings.calibrate
    if settings.scoring == "text" and method.uses_model and needs_threshold:
        raise InputError(
            f"{name if method.fits_threshold else '--calibrate'} needs a threshold, and cannot have "
            "one under --scoring text, which gives no probabilities. Use judge or a baseline, "
            "without --calibrate, or a model that gives log-probabilities."
        )
    shows_rows = method.shots and not method.takes_omega and setup.has_labels_to_judge
    if shows_rows and settings.k > len(setup.train):
        raise InputError(
            f"-k is {settings.k}, but there are only {len(setup.train)} training rows. Lower -k."
        )
    work = method.plan(setup)
    return Work() if method.is_blend and not settings.model else work


def _require_foldable(job: Job) -> None:
    """Refuse a rival that cannot be fitted once for each fold."""
    methods = job.methods.items()
    names = [name for name, method in methods if method.takes_omega or method.uses_validation_rows]
    names += ["--tune"] if job.settings.tune else []
    names += job.outside_rivals
    if names:
        raise InputError(
            f"{names[0]} needs a fixed split, and {job.settings.method} is cross-validated. Add "
            "--split stable, or leave it out."
        )


def _require_no_need_of_labels(settings: Settings, setup: Setup) -> None:
    """Where definitions stand in for labels, some other rows must teach and some be answered."""
    fix = "label at least 10 random rows, and go on until two labels have 2 each."
    for name in ("compare", "max_features"):
        if getattr(settings, name):
            raise InputError(f"{flag_of(name)} needs labels. Leave it out, or {fix}")
    if not (setup.spare and setup.unlabelled):
        raise InputError(
            f"{settings.source_name} has too few labels to check a classifier, and too few rows "
            f"without one to try the definitions on. Add more texts (--unlabelled), or {fix}"
        )


def _require_weights(settings: Settings, method: str, setting: str) -> None:
    given: str | None = getattr(settings, setting)
    if (given or settings.model or "").startswith(PYTHON_PREFIX) or (
        settings.base_url and not given
    ):
        raise InputError(
            f"{method} trains on a model's weights, which a server or a python: model does not "
            f"expose. Name a hub model or a folder with {flag_of(setting)}."
        )
    if settings.dtype == "int8":
        raise InputError(
            f"{method} trains through the model, which int8 rules out. Change --dtype."
        )


def _work_of_tuning(job: Job, setup: Setup) -> Work:
    """Count a search for each setting that `--tune` tries, each checked on the validation rows."""
    settings = job.settings
    if not job.method.takes_omega:
        raise InputError(
            f"--tune chooses ω and the jury size, which {settings.method} does not use."
        )
    sizes = jury_sizes_to_try(setup)
    trials = len(sizes) + len(settings.tune_omegas) - 1
    typical = replace(setup, settings=job.changed(jury_size=sizes[:2][-1]).settings)
    search = _checked_work(job, settings.method, typical)
    most = (search.at_most or search.prompts) * max(settings.tune_jury_sizes)
    most //= min(settings.tune_jury_sizes)
    return replace(
        search,
        prompts=trials * (search.prompts + len(setup.validation)),
        at_most=trials * (most + len(setup.validation)),
        other_rows=trials * search.other_rows,
    )


def _check_window(model: LocalModel, template: Template, train: Rows, test: Rows, k: int) -> None:
    """Any training row may become a demonstration, so the longest possible prompt must fit."""
    texts, row_ids = train.texts + test.texts, np.concatenate([train.row_ids, test.row_ids])
    label = max(range(len(template.labels)), key=lambda index: len(template.labels[index]))

    def longest_prompt(lengths: list[int]) -> tuple[str, int]:
        order = np.argsort(lengths, kind="stable")[::-1]
        shown = order[order < len(train.texts)][:k]
        query = next((row for row in order if row not in shown), order[0])
        prompt = template.prompt([Example(texts[row], label) for row in shown]).fill(texts[query])
        return prompt, int(order[0])

    # No token is shorter than a byte, which usually settles it without tokenizing every row.
    prompt, _ = longest_prompt([len(text.encode()) for text in texts])
    if model.window is None or len(f"{prompt} {template.labels[label]}\n".encode()) < model.window:
        return
    lengths = model.checkpoint.encoder.count(texts)
    prompt, row = longest_prompt(lengths)
    [encoded] = model.checkpoint.encoder.encode([prompt], template.labels)
    tokens = len(encoded.ids) + max(map(len, encoded.tails)) - 1
    if tokens > model.window:
        raise InputError(
            f"With {k} demonstrations a prompt can reach {tokens:,} tokens, but the context window "
            f"of {model.checkpoint.name} holds {model.window:,}. The longest row, row "
            f"{row_ids[row]}, has {lengths[row]:,} tokens. Lower -k, use --template compact, "
            "shorten that row, or choose a model with a longer window."
        )
