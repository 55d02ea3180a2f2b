"""What each template costs in tokens, and how well a real model ranks rows under it.

    python -m benchmarks.template                  all four data sets
    python -m benchmarks.template adult --tokens   what sharing saves as more rows are scored together

Every template gets the same cell-balanced sets of eight demonstrations, and the same validation
rows, as many of each label. Scores are stored as they are made, so a stopped job resumes.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.support.jobs import cell_balanced_set, setup_of
from fairjudge.connectors.datasets.built_in import DATASETS
from fairjudge.connectors.models.opening import make_model
from fairjudge.connectors.models.stored_models import stored_scorer
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.arrays import Floats
from fairjudge.core.rows import round_robin
from fairjudge.core.scoring import log_probs_of
from fairjudge.fitting.estimate import TokenCount
from fairjudge.settings import Settings


def _aucs(settings: Settings, set_count: int, row_count: int) -> Floats:
    setup, found = setup_of(settings), []
    shuffled = np.random.default_rng(0).permutation(len(setup.validation))
    rows = setup.validation.at(np.sort(round_robin(shuffled, setup.validation.labels)[:row_count]))
    workspace, model = Workspace(settings.workspace), make_model(settings)
    with stored_scorer(workspace, model, setup.template.labels) as score:
        for seed in range(set_count):
            shown = cell_balanced_set(
                setup, np.arange(len(setup.train)), np.random.default_rng(seed)
            )
            margins = np.diff(log_probs_of(score, setup.prompt(shown), rows.texts))[:, 0]
            found.append(roc_auc_score(rows.labels, margins))
    return np.array(found)


def _tokens_a_row(settings: Settings, row_count: int) -> tuple[float, float]:
    """As computed for one prompt on this many training rows, and as estimated beforehand."""
    setup, model = setup_of(settings), make_model(settings)
    rng = np.random.default_rng(1)
    prompt = setup.prompt(cell_balanced_set(setup, np.arange(len(setup.train)), rng))
    texts = setup.train.texts_at(rng.permutation(len(setup.train))[:row_count])
    with (
        tempfile.TemporaryDirectory() as empty,
        stored_scorer(Workspace(Path(empty)), model, setup.template.labels) as score,
    ):
        log_probs_of(score, prompt, texts)
    estimated = TokenCount(setup.template, setup.train.texts, model).one_prompt(
        len(texts), settings.k
    )
    return model.tokens_computed / len(texts), estimated / len(texts)


def _with_error(values: Floats, sign: str = "") -> str:
    return f"{values.mean():{sign}.3f} ± {2 * values.std(ddof=1) / np.sqrt(len(values)):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", nargs="*", default=list(DATASETS))
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--max-features", type=int, default=6)
    parser.add_argument("--sets", type=int, default=8)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--tokens", action="store_true")
    options = parser.parse_args()

    def settings(source: str, template: str) -> Settings:
        shared = {"model": options.model, "max_features": options.max_features}
        return Settings(source=source, template=template, k=8, dtype="fastest", **shared)

    if options.tokens:
        print("| Data set | Rows | Tokens a row | Estimated |\n|---|---|---|---|")
        for source in options.sources:
            for rows in (500, 5000):
                computed, estimated = _tokens_a_row(settings(source, "pattern"), rows)
                print(f"| {source} | {rows:,} | {computed:.1f} | {estimated:.1f} |", flush=True)
        return
    print("| AUC ± 2 standard errors | `compact` | `pattern` | Difference |\n|---|---|---|---|")
    for source in options.sources:
        compact, pattern = (
            _aucs(settings(source, template), options.sets, options.rows)
            for template in ("compact", "pattern")
        )
        cells = _with_error(compact), _with_error(pattern), _with_error(pattern - compact, "+")
        print(f"| {source} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
