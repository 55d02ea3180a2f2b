"""Check that a job can run, and work out its size. No weights are loaded and no server is asked."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairjudge.connectors.models.language_models import LocalModel, open_model
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.prompts import Example, Template
from fairjudge.core.rows import Rows
from fairjudge.errors import InputError
from fairjudge.methods.problem import Setup, Work
from fairjudge.methods.registry import METHODS
from fairjudge.pipeline.cost import estimate_cost
from fairjudge.pipeline.problem import setup_for
from fairjudge.pipeline.sizes import Sizes, choose_sizes
from fairjudge.settings import Settings
from fairjudge.tasks.evaluate import is_confirmed, rows_to_flip
from fairjudge.tasks.stage import Data, load_split, methods_of, stage, uses_jury
from fairjudge.tasks.tune import sizes_to_try


@dataclass(frozen=True)
class Plan:
    sizes: Sizes
    estimate: dict[str, Any]


@stage
def plan(settings: Settings, data: Data, *, with_model: bool = True) -> Plan:
    """Without the model, tokens are judged by the text's length and no window is checked."""
    workspace = Workspace(settings.workspace)
    setup, test = setup_for(settings, data), load_split(workspace, data, "test")
    train, labels = setup.train, workspace.read_note(data.rows)["labels"]
    sizes, tuning = Sizes(), 0
    if settings.tune:
        tried = sizes_to_try(setup, labels)
        sizes, tuning = tried[min(1, len(tried) - 1)], len(tried) + len(settings.tune_omegas) - 1
    elif uses_jury(settings):
        sizes = choose_sizes(settings, train, labels)
    setup = replace(setup, juror_count=sizes.jurors, candidate_count=sizes.candidates)
    shown = settings.k * any(METHODS[name].shots for name in methods_of(settings))
    if shown > len(train):
        raise InputError(
            f"-k is {settings.k}, but there are only {len(train)} training rows. Lower -k."
        )
    work = {name: METHODS[name].plan(setup) for name in methods_of(settings)}
    if tuning:
        work[settings.method] = _repeated(work[settings.method], setup, tuning)

    model = (
        open_model(settings) if with_model and settings.model and not settings.base_url else None
    )
    local = model if isinstance(model, LocalModel) else None
    if local:
        _check_window(local, setup.template, shown, train, test)
    extra = len(rows_to_flip(settings, workspace, data)[0])
    extra += len(setup.validation) * is_confirmed(settings)
    return Plan(sizes, estimate_cost(setup, work, local, len(test), extra))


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


def _check_window(model: LocalModel, template: Template, k: int, train: Rows, test: Rows) -> None:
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
