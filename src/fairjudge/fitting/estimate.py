"""The prompts, tokens and texts to embed that each stage of a job will need."""

from collections.abc import Mapping

import numpy as np

from fairjudge.connectors.models.local import LocalModel
from fairjudge.core.cost import StageEstimate
from fairjudge.documents import Estimate
from fairjudge.fitting.token_count import TEXTS_COUNTED, TokenCount
from fairjudge.judge.calibration import calibration_prompts
from fairjudge.methods import METHODS
from fairjudge.model.blend.budget import budget_of
from fairjudge.model.problem import Method, Setup, Work

# The engine also computes about this many whole, to check itself.
_CHECKED_PROMPTS = 2


def estimate_cost(
    setup: Setup,
    work: Mapping[str, Work],
    model: LocalModel | None,
    test_rows: int,
    extra_rows: int,
) -> Estimate:
    """Counts all the work, including any that the workspace has already stored.

    `work` has each method's search. The chosen method also answers `extra_rows`.
    """
    all_columns, k = TokenCount(setup.template, setup.train.texts, model), setup.settings.k
    stages = [_stage("embed", texts=len(setup.train))] if setup.candidate_count else []
    evaluation = _stage("evaluate")
    most = plain = 0.0
    for name, own in work.items():
        method = METHODS[name]
        drops_columns = method.chooses_columns and setup.may_drop_columns
        count = _half_the_columns(setup, model) if drops_columns else all_columns
        choosing = _stage(f"select {name}", texts=own.embedded)
        stages.append(choosing)
        # A greedy search's prompts grow from one demonstration to k.
        shown = (k + 1) / 2 if method.uses_jury else k
        _add(choosing, own.prompts, count.search(own.prompts, own.together, shown, own.other_rows))
        _add(evaluation, own.in_evaluation, count.search(own.in_evaluation, own.together, shown))
        evaluation["texts"] += own.embedded_in_evaluation
        at_most = own.at_most or own.prompts + own.in_evaluation
        most, plain = most + at_most, plain + at_most * count.whole(shown)
        if not method.uses_model:
            continue
        shown, centring = k if method.shots else 0, calibration_prompts(method, setup)
        own_rows = extra_rows if name == setup.settings.method else 0
        likely = min(test_rows, own.test_rows_asked or test_rows)
        for stage, rows in ((choosing, centring), (evaluation, likely), (evaluation, own_rows)):
            _add(stage, rows, _answering(count, method, setup, rows, shown))
        if method.uses_embedder and method.per_query:
            evaluation["texts"] += test_rows + own_rows
        if method.select_on_parts:
            evaluation["texts"] += test_rows * len(budget_of(setup).prose)
        most += centring + test_rows + own_rows
        plain += (centring + test_rows + own_rows) * count.whole(shown)
    stages.append(evaluation)
    if model and (first := next((stage for stage in stages if stage["tokens"]), None)):
        _add(first, 0, _CHECKED_PROMPTS * all_columns.whole(k))

    search = sum(own.prompts for own in work.values())
    prompts, texts = sum(s["prompts"] for s in stages), sum(s["texts"] for s in stages)
    return {
        "jurors": setup.juror_count,
        "candidates": setup.candidate_count,
        "rows_to_embed": texts,
        "prompts": prompts,
        "prompts_at_most": round(most),
        "search_prompts": search,
        "evaluation_prompts": prompts - search,
        "tokens": sum(stage["tokens"] for stage in stages),
        "plain_loop_tokens": round(plain),
        "tokenizer_used": model is not None,
        "tokens_to_embed": texts and round(texts * all_columns.mean(_texts_to_embed(setup))),
        "stages": stages,
        "device": None,
        "seconds": None,
        "scoring_seconds": None,
        "embedding_seconds": None,
    }


def _half_the_columns(setup: Setup, model: LocalModel | None) -> TokenCount:
    """What a method that chooses columns is likely to show. Which it keeps is known only later."""
    shown = setup.row_format.showing(setup.row_format.columns[::2])
    return TokenCount(shown.template, setup.train.written_as(shown).texts, model)


def _stage(name: str, texts: int = 0) -> StageEstimate:
    return {"name": name, "prompts": 0, "tokens": 0, "texts": texts}


def _add(stage: StageEstimate, prompts: int, tokens: float) -> None:
    stage["prompts"] += prompts
    stage["tokens"] += round(tokens)


def _answering(count: TokenCount, method: Method, setup: Setup, rows: int, shown: int) -> float:
    if method.per_query and not method.has_predictor(setup.settings):
        return rows * count.whole(shown)
    return count.one_prompt(rows, shown)


def _texts_to_embed(setup: Setup) -> list[str]:
    """A sample. A blend embeds its cells of prose, and the other methods whole rows."""
    rows = setup.train.at(np.arange(min(len(setup.train), TEXTS_COUNTED)))
    prose = budget_of(setup).prose if METHODS[setup.settings.method].select_on_parts else []
    return [row[column] for row in rows.features() for column in prose] or setup.descriptions(rows)
