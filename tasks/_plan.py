"""Check that a job can run, and say what it will cost. No weights are loaded."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairjudge._progress import duration
from fairjudge.connectors._datasets import DATASETS
from fairjudge.connectors._models import LocalModel, open_model
from fairjudge.connectors._workspace import Workspace
from fairjudge.core._diversity import candidate_count
from fairjudge.core._greedy import expected_prompts
from fairjudge.core._methods import METHODS
from fairjudge.core._prompts import Example, Template
from fairjudge.errors import InputError
from fairjudge.settings import Settings
from fairjudge.tasks._serialize import template_for
from fairjudge.tasks._stage import Data, Split, load_split, stage

# Between what GPT-2's and SmolLM2's tokenizers give on the four data sets.
_CHARACTERS_A_TOKEN = 3.4
# The engine's share of the peak rate of matrix products, on a CPU.
_EFFICIENCY = 0.6


@dataclass(frozen=True)
class Plan:
    jury_size: int
    candidates: int
    estimate: dict[str, Any]


def methods_of(settings: Settings) -> list[str]:
    """The chosen method, then those it is compared with."""
    return list(dict.fromkeys([settings.method, *settings.compare]))


def uses_jury(settings: Settings) -> bool:
    return any(METHODS[name].uses_jury for name in methods_of(settings))


@stage
def plan(settings: Settings, data: Data) -> Plan:
    workspace = Workspace(settings.workspace)
    train, test = (load_split(workspace, data, name) for name in ("train", "test"))
    template = template_for(settings, data)
    jury_size = settings.jury_size or DATASETS[settings.source].jury_size
    if len(train.group_names) < 2:
        raise InputError(
            f"Every row is in the group {train.group_names[0]}, so there is no gap to measure. "
            "Use data with at least two groups."
        )
    if not test.texts or not train.texts:
        raise InputError("There are too few rows for a training and a test split. Check --data.")
    jurors = candidates = 0
    if uses_jury(settings):
        jurors = _check_jury(settings, train, len(template.labels), jury_size)
        candidates = _check_candidates(settings, len(train.texts) - jurors)
    elif _demonstrations(settings) > len(train.texts):
        raise InputError(
            f"-k is {settings.k}, but there are only {len(train.texts)} training rows. Lower -k."
        )
    model = open_model(settings) if settings.model else None
    local = model if isinstance(model, LocalModel) else None
    if local:
        _check_window(local, template, _demonstrations(settings), train, test)
    estimate = _estimate(settings, local, template, train, len(test.texts), candidates, jurors)
    return Plan(jury_size, candidates, estimate)


def _demonstrations(settings: Settings) -> int:
    return settings.k * any(METHODS[name].uses_demonstrations for name in methods_of(settings))


def _check_jury(settings: Settings, train: Split, label_count: int, jury_size: int) -> int:
    cells = np.zeros((len(train.group_names), label_count), np.int64)
    np.add.at(cells, (train.groups, train.labels), 1)
    group, label = np.unravel_index(cells.argmin(), cells.shape)
    if (rows := int(cells.min())) < jury_size:
        fixes = [f"lower --jury-size to {rows}"] if rows else []
        if settings.max_train_rows == len(train.texts):
            needed = math.ceil(len(train.texts) * jury_size / max(rows - 0.5, 0.25))
            fixes.append(f"raise --max-train-rows to about {needed}")
        fix = ", or ".join(fixes or ["use data with rows in every cell"])
        raise InputError(
            f"The jury needs {jury_size} training rows from each cell, but group "
            f"{train.group_names[group]} with label {label} has {rows}. {fix[0].upper()}{fix[1:]}."
        )
    return jury_size * cells.size


def _check_candidates(settings: Settings, available: int) -> int:
    count = candidate_count(settings.candidates, available)
    if count > available:
        raise InputError(
            f"--candidates is {count}, but only {available} training rows lie outside the jury. "
            "Lower --candidates or --jury-size, or use more training rows."
        )
    if settings.k > count:
        raise InputError(
            f"-k is {settings.k}, but there are only {count} candidates (--candidates "
            f"{settings.candidates}, of {available:,} rows). Lower -k or raise --candidates."
        )
    return count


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


def _estimate(
    settings: Settings,
    model: LocalModel | None,
    template: Template,
    train: Split,
    test_rows: int,
    candidates: int,
    jurors: int,
) -> dict[str, Any]:
    """Counts all the work, including any that the workspace has already stored."""
    bare = template.prompt([])
    sample = [text + bare.after + " " for text in train.texts[:: -(-len(train.texts) // 200)]]
    texts = [bare.before, template.lead_in, *sample]
    if model:
        lengths = np.array(model.checkpoint.encoder.count(texts), float)
    else:
        lengths = np.array([len(text) for text in texts]) / _CHARACTERS_A_TOKEN
    wording, row, k = lengths[:2].sum(), lengths[2:].mean(), settings.k

    search = most = 0
    if candidates:
        search = expected_prompts(settings.search, candidates, jurors, k)
        most = expected_prompts("exhaustive", candidates, jurors, k)
    shots = [k * METHODS[name].uses_demonstrations for name in methods_of(settings)]
    evaluation = test_rows * len(shots)
    shared = (search + evaluation) * row + candidates * k * (row + lengths[0])
    plain = most * (wording + row * (k + 3) / 2)
    plain += sum(test_rows * (wording + row * (count + 1)) for count in shots)
    seconds = None
    if model:
        from fairjudge.engine._devices import matmul_rate

        operations = 2 * model.checkpoint.parameters[1] * shared
        seconds = round(operations / (_EFFICIENCY * matmul_rate(model.device, model.dtype)))
    return {
        "jurors": jurors,
        "candidates": candidates,
        "rows_to_embed": len(train.texts) if candidates else 0,
        "prompts": search + evaluation,
        "prompts_at_most": most + evaluation,
        "search_prompts": search,
        "evaluation_prompts": evaluation,
        "tokens": round(shared),
        "plain_loop_tokens": round(plain),
        "tokenizer_used": model is not None,
        "device": model.device if model else None,
        "seconds": seconds,
    }


def describe_data(note: dict[str, Any]) -> list[str]:
    splits = ", ".join(f"{rows:,} {split}" for split, rows in note["splits"].items())
    lines = [f"{note['name']}: {note['rows']:,} rows kept ({splits}), {note['dropped']:,} dropped"]
    return lines + [f"  {e['rows']:>9,}  {e['reason']}" for e in note["dropped_by_reason"]]


def describe_estimate(estimate: dict[str, Any]) -> list[str]:
    certain = estimate["prompts"] == estimate["prompts_at_most"]
    prompts = f"{estimate['prompts']:,} prompts"
    prompts = prompts if certain else f"about {prompts} (at most {estimate['prompts_at_most']:,})"
    guess = "" if estimate["tokenizer_used"] else ", judging by the text's length"
    lines = [f"The job needs {prompts} and about {estimate['tokens']:,} tokens{guess}."]
    if estimate["candidates"]:
        lines.append(
            f"  Embedding: {estimate['rows_to_embed']:,} rows. Search: "
            f"{estimate['search_prompts']:,} prompts, for {estimate['candidates']:,} candidates and "
            f"{estimate['jurors']:,} jurors. Evaluation: {estimate['evaluation_prompts']:,} prompts."
        )
    if (seconds := estimate["seconds"]) is not None:
        lines.append(
            f"  Scoring takes roughly {duration(seconds)} on this {estimate['device'].upper()}, "
            "less whatever the workspace already holds."
        )
        if seconds > 3600:
            lines.append(
                "  To cut that: --search fast, --template compact, --candidates, --max-test-rows, "
                "--compare none."
            )
    return lines
