"""What a job will cost, and saying so."""

import math
import operator
from collections.abc import Mapping
from functools import cache
from itertools import pairwise, takewhile
from typing import Any

import numpy as np

from fairjudge.connectors.models.language_models import LocalModel
from fairjudge.methods.calibration import calibration_prompts
from fairjudge.methods.problem import Setup, Work
from fairjudge.methods.registry import METHODS
from fairjudge.progress import duration

# Between what GPT-2's and SmolLM2's tokenizers give on the four data sets.
_CHARACTERS_A_TOKEN = 3.4
# The engine's share of the peak rate of matrix products, on a CPU.
_EFFICIENCY = 0.6
_TEXTS_COUNTED = 500


def estimate_cost(
    setup: Setup,
    work: Mapping[str, Work],
    model: LocalModel | None,
    test_rows: int,
    extra_rows: int,
) -> dict[str, Any]:
    """Counts all the work, including any that the workspace has already stored.

    `work` has each method's search. The chosen method also answers `extra_rows`.
    """
    template, train, k = setup.template, setup.train, setup.settings.k
    bare = template.prompt([])

    def mean_tokens(texts: list[str]) -> float:
        sample = texts[:: math.ceil(len(texts) / _TEXTS_COUNTED)]
        if model:
            return float(np.mean(model.checkpoint.encoder.count(sample)))
        return float(np.mean([len(text) for text in sample])) / _CHARACTERS_A_TOKEN

    @cache
    def query_tokens(together: int) -> float:
        return mean_tokens(_unshared_ends(train.texts, together, bare.after + " "))

    wording, row = mean_tokens([bare.before + template.lead_in]), query_tokens(1)
    search = sum(one.prompts for one in work.values())
    most = sum(one.at_most or one.prompts for one in work.values())
    shared = sum(
        one.prompts * query_tokens(one.together) + one.other_rows * row for one in work.values()
    )
    plain, evaluation = most * (wording + row * (k + 3) / 2), 0
    for name in work:
        method = METHODS[name]
        if not method.uses_model:
            continue
        whole = wording + row * (k * method.shots + 1)
        own_rows = extra_rows if name == setup.settings.method else 0
        for rows in (test_rows, own_rows, calibration_prompts(method, setup)):
            evaluation += rows
            plain += rows * whole
            if method.per_query and not method.has_prompt(setup.settings):
                shared += rows * whole
            elif rows:
                shared += whole - row + rows * query_tokens(rows)
    embedded = max(one.embedded for one in work.values())
    return {
        "jurors": setup.juror_count,
        "candidates": setup.candidate_count,
        "rows_to_embed": len(train) if setup.candidate_count else embedded,
        "prompts": search + evaluation,
        "prompts_at_most": most + evaluation,
        "search_prompts": search,
        "evaluation_prompts": evaluation,
        "tokens": round(shared),
        "plain_loop_tokens": round(plain),
        "tokenizer_used": model is not None,
        "device": None,
        "seconds": None,
    }


def _unshared_ends(texts: list[str], together: int, cue: str) -> list[str]:
    """What is left to compute of each query, if random rows are scored in sorted groups this large."""
    drawn = np.random.default_rng(0).permutation(len(texts))[: max(together, _TEXTS_COUNTED)]
    ends = []
    for group in np.array_split(drawn, max(1, len(drawn) // together)):
        for earlier, text in pairwise(["", *sorted(texts[row] for row in group)]):
            shared = len(list(takewhile(bool, map(operator.eq, earlier, text))))
            # A repeated row is read from the store.
            ends.append("" if text == earlier else text[shared:] + cue)
    return ends


def time_here(model: LocalModel, tokens: int) -> dict[str, Any]:
    """The device that this machine would use, and about how long it would take."""
    from fairjudge.engine.devices import offload_seconds
    from fairjudge.engine.linear import matmul_rate

    device, dtype, checkpoint = model.device, model.dtype, model.checkpoint
    seconds = 2 * checkpoint.parameters[1] * tokens / (_EFFICIENCY * matmul_rate(device, dtype))
    seconds += offload_seconds(device, checkpoint.weight_bytes(dtype), tokens)
    return {"device": device, "seconds": round(seconds)}


def describe_data(note: dict[str, Any]) -> list[str]:
    splits = ", ".join(f"{rows:,} {split}" for split, rows in note["splits"].items())
    lines = [f"{note['name']}: {note['rows']:,} rows kept ({splits}), {note['dropped']:,} dropped"]
    lines += [f"  {e['rows']:>9,}  {e['reason']}" for e in note["dropped_by_reason"]]
    return lines + describe_columns(note["shown_columns"], note["columns"])


def describe_columns(shown: list[str], available: list[str]) -> list[str]:
    """No line, if the model sees them all."""
    if len(shown) == len(available):
        return []
    return [f"The model sees {len(shown)} of the {len(available)} columns: {', '.join(shown)}."]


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
                "  To cut that: --dtype fastest, --search fast, --template pattern, --max-features, "
                "--candidates, --max-test-rows, --compare none."
            )
    return lines
