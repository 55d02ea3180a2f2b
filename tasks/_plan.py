"""Check that a job can run, and work out its size. No weights are loaded and no server is asked."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairjudge.connectors._models import LocalModel, open_model
from fairjudge.connectors._workspace import Workspace
from fairjudge.core._methods import METHODS
from fairjudge.core._prompts import Example, Template
from fairjudge.errors import InputError
from fairjudge.settings import Settings
from fairjudge.tasks._estimate import estimate_cost
from fairjudge.tasks._evaluate import rows_to_flip
from fairjudge.tasks._sizes import Sizes, choose_sizes
from fairjudge.tasks._stage import Data, Split, load_split, methods_of, stage, uses_jury
from fairjudge.tasks._wording import template_for


@dataclass(frozen=True)
class Plan:
    sizes: Sizes
    estimate: dict[str, Any]


@stage
def plan(settings: Settings, data: Data) -> Plan:
    workspace = Workspace(settings.workspace)
    train, test = (load_split(workspace, data, name) for name in ("train", "test"))
    template = template_for(settings, data.rows)
    if len(train.group_names) < 2:
        raise InputError(
            f"Every row is in the group {train.group_names[0]}, so there is no gap to measure. "
            "Use data with at least two groups."
        )
    if not test.texts or not train.texts:
        raise InputError("There are too few rows for a training and a test split. Use more data.")
    sizes = Sizes()
    if uses_jury(settings):
        sizes = choose_sizes(settings, train, workspace.read_note(data.rows)["labels"])
    shown = settings.k * any(METHODS[name].uses_demonstrations for name in methods_of(settings))
    if shown > len(train.texts):
        raise InputError(
            f"-k is {settings.k}, but there are only {len(train.texts)} training rows. Lower -k."
        )
    model = open_model(settings) if settings.model and not settings.base_url else None
    local = model if isinstance(model, LocalModel) else None
    if local:
        _check_window(local, template, shown, train, test)
    flips = len(rows_to_flip(settings, workspace, data)[0])
    return Plan(
        sizes, estimate_cost(settings, local, template, train, len(test.texts), flips, sizes)
    )


def _check_window(model: LocalModel, template: Template, k: int, train: Split, test: Split) -> None:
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
