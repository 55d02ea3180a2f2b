"""What a job will cost, and saying so."""

from typing import Any

import numpy as np

from fairjudge._progress import duration
from fairjudge.connectors._models import LocalModel
from fairjudge.core._greedy import expected_prompts
from fairjudge.core._methods import METHODS
from fairjudge.core._prompts import Template
from fairjudge.settings import Settings
from fairjudge.tasks._sizes import Sizes
from fairjudge.tasks._stage import Split, methods_of

# Between what GPT-2's and SmolLM2's tokenizers give on the four data sets.
_CHARACTERS_A_TOKEN = 3.4
# The engine's share of the peak rate of matrix products, on a CPU.
_EFFICIENCY = 0.6


def estimate_cost(
    settings: Settings,
    model: LocalModel | None,
    template: Template,
    train: Split,
    test_rows: int,
    flip_rows: int,
    sizes: Sizes,
) -> dict[str, Any]:
    """Counts all the work, including any that the workspace has already stored."""
    candidates, jurors = sizes.candidates, sizes.jurors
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
    evaluation = test_rows * len(shots) + flip_rows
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
