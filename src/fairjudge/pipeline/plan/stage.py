"""Check that a job can run, and work out its size. No weights are loaded and no server is asked."""

from dataclasses import dataclass, replace
from inspect import signature

import numpy as np

from fairjudge.connectors.models.local import LocalModel
from fairjudge.connectors.models.sources import PYTHON_PREFIX, UserFunction
from fairjudge.core.prompts import Example, Template
from fairjudge.core.rows import Rows
from fairjudge.documents import Confirmable, Estimate
from fairjudge.errors import InputError
from fairjudge.fitting.estimate import estimate_cost
from fairjudge.judge.sizes import Sizes, choose_sizes, sizes_to_try
from fairjudge.methods import METHODS, has_limit, limits_to_check, methods_of
from fairjudge.model.blend.jury import prompt_format
from fairjudge.model.confirming import available_rows, expected_cells
from fairjudge.model.problem import Method, Setup, Work
from fairjudge.pipeline.evaluate.held_out import extra_prompts
from fairjudge.pipeline.evaluate.stage import outside_rivals
from fairjudge.pipeline.records import Data
from fairjudge.pipeline.select.problem import setup_for
from fairjudge.pipeline.serialize.splits import load_split
from fairjudge.report.advice import too_few_to_confirm
from fairjudge.settings import Settings
from fairjudge.settings.parsing import flag_of
from fairjudge.swaps.swapper import Swapper
from fairjudge.tasks.job import Job


@dataclass(frozen=True)
class Plan:
    sizes: Sizes
    estimate: Estimate
    confirmable: Confirmable
    warnings: list[str]


def make_plan(job: Job, data: Data, *, with_model: bool = True) -> Plan:
    """Without the model, tokens are judged by the text's length and no window is checked."""
    settings, workspace = job.settings, job.workspace
    if job.is_cross_validated:
        _require_foldable(settings, list(job.outside_rivals))
    if settings.miss_cost and "miss_cost" not in job.method.own_settings.model_fields:
        raise InputError("--miss-cost is for --method blend. Use that, or leave it out.")
    setup, test = setup_for(job, data), load_split(workspace, data, "test")
    Swapper(test, setup.stand_ins, settings.swap)  # Refuses a bad file of swaps.
    train, labels = setup.train, list(setup.label_names)
    sizes, tuning = Sizes(), 0
    if settings.tune:
        tried = sizes_to_try(settings, setup, labels)
        sizes, tuning = tried[min(1, len(tried) - 1)], len(tried) + len(settings.tune_omegas) - 1
    elif job.uses_jury:
        sizes = choose_sizes(settings, train, labels)
    setup = replace(setup, juror_count=sizes.jurors, candidate_count=sizes.candidates)
    shown = settings.k if any(method.shots for method in job.methods.values()) else 0
    if shown > len(train):
        raise InputError(
            f"-k is {settings.k}, but there are only {len(train)} training rows. Lower -k."
        )
    work = {}
    for name, method in job.methods.items():
        if method.is_users:
            _require_keywords(job.user_method(name))
        if method.weights_setting:
            _require_weights(settings, name, method.weights_setting)
        if settings.scoring == "text" and method.uses_model:
            _refuse_threshold(settings, name, method)
        work[name] = method.plan(setup)
    if tuning:
        work[settings.method] = _repeated(work[settings.method], setup, tuning)

    model = job.model if with_model and settings.model and not settings.base_url else None
    local = model if isinstance(model, LocalModel) else None
    if local:
        _check_window(local, *_as_prompted(job.method, setup, test), shown)
    extra = extra_prompts(setup, test, settings.flip_rows)
    extra += sum(rival.prompts for rival in outside_rivals(job, data, test).values())
    if not settings.model:
        work = {
            name: Work(embedded=own.embedded) if job.methods[name].model_is_optional else own
            for name, own in work.items()
        }
    if job.method.select_on_parts:
        setup = replace(setup, row_format=prompt_format(setup))
        setup = replace(setup, train=train.written_as(setup.row_format))
    estimate = estimate_cost(setup, work, local, len(test), extra)
    return Plan(sizes, estimate, *_confirmable(job.settings, setup, len(test)))


def _confirmable(settings: Settings, setup: Setup, test_rows: int) -> tuple[Confirmable, list[str]]:
    """With a warning if the job's own limit is out of reach."""
    method = METHODS[settings.method]
    limits, rows = limits_to_check(setup), available_rows(setup, method)
    cells, total = expected_cells(setup, rows, test_rows), rows.total + test_rows
    smallest, warnings = limits.smallest_confirmable(cells), []
    if has_limit(settings) and limits.max_gap < smallest:
        held_out_share = (total - rows.unlabelled) / (
            len(setup.train) + len(setup.validation) + test_rows
        )
        warnings.append(
            too_few_to_confirm(total, smallest, limits, cells.sum(axis=0), held_out_share)
        )
    if method.model_is_optional and not settings.model:
        warnings.append(f"No --model was given, so {settings.method} reads only the table.")
    if settings.unlabelled and not has_limit(settings):
        warnings.append("--unlabelled only helps to confirm a limit. Set one with --max-gap.")
    return {"rows": total, "smallest_gap": smallest}, warnings


def _require_foldable(settings: Settings, outside_rivals: list[str]) -> None:
    """Refuse a rival that cannot be fitted once for each fold."""
    names = [n for n, m in methods_of(settings).items() if m.uses_jury or m.uses_validation_rows]
    if names := [*names, *(["--tune"] if settings.tune else []), *outside_rivals]:
        raise InputError(
            f"{names[0]} needs a fixed split, and {settings.method} is cross-validated. Add "
            "--split stable, or leave it out."
        )


def _require_keywords(method: UserFunction) -> None:
    try:
        signature(method.function).bind(train=None, k=None, seed=None, score=None)
    except TypeError:
        raise InputError(
            f"{method.name} must take the keywords train, k, seed and score, and need no others."
        ) from None


def _refuse_threshold(settings: Settings, name: str, method: Method) -> None:
    if method.fits_threshold or settings.calibrate:
        raise InputError(
            f"{name if method.fits_threshold else '--calibrate'} needs a threshold, and cannot have "
            "one under --scoring text, which gives no probabilities. Use judge or a baseline, "
            "without --calibrate, or a model that gives log-probabilities."
        )


def _require_weights(settings: Settings, method: str, setting: str) -> None:
    own: str | None = getattr(settings, setting)
    if (own or settings.model or "").startswith(PYTHON_PREFIX) or (settings.base_url and not own):
        raise InputError(
            f"{method} trains on a model's weights, which a server or a python: model does not "
            f"expose. Name a hub model or a folder with {flag_of(setting)}."
        )
    if settings.dtype == "int8":
        raise InputError(
            f"{method} trains through the model, which int8 rules out. Change --dtype."
        )


def _repeated(one: Work, setup: Setup, times: int) -> Work:
    """A search for each setting that tuning tries, each checked on the validation rows."""
    checks = len(setup.validation)
    most = (one.at_most or one.prompts) * max(setup.settings.tune_jury_sizes)
    most //= min(setup.settings.tune_jury_sizes)
    return Work(
        times * (one.prompts + checks),
        times * (most + checks),
        times * one.other_rows,
        together=one.together,
    )


def _as_prompted(method: Method, setup: Setup, test: Rows) -> tuple[Template, Rows, Rows]:
    """The wording, the rows that may be demonstrations, and other rows that are asked about."""
    if not method.select_on_parts:
        return setup.template, setup.train, test
    shown = prompt_format(setup)
    return shown.template, setup.train.written_as(shown), (setup.spare or test).written_as(shown)


def _check_window(model: LocalModel, template: Template, train: Rows, test: Rows, k: int) -> None:
    """Any training row may become a demonstration, so the longest possible prompt must fit."""
    texts, row_ids = train.texts + test.texts, np.concatenate([train.row_ids, test.row_ids])
    label = max(range(len(template.labels)), key=lambda index: len(template.labels[index]))

    def longest_prompt(lengths: list[int]) -> tuple[str, int]:
        order = np.argsort(lengths, kind="stable")[::-1]
        shown = order[order < len(train.texts)][:k]
        query = next(row for row in order if row not in shown)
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
