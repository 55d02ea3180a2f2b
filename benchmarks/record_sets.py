"""Score many whole prompts on the same training rows with a real model, and save the margins.

    python -m benchmarks.record_sets adult --out benchmarks/recorded/sets/adult_135m

Prompts are cell-balanced sets of eight in the pattern template, with six columns. After `--sets` of
them come `--swaps` prompts that each differ from one of the best in a single demonstration. The
files are rewritten after each prompt, and scores are stored, so a stopped job resumes.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.support.jobs import cell_balanced_set, setup_of
from fairjudge.connectors.models.opening import make_model
from fairjudge.connectors.models.stored_scores import stored_scorer
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.rows import Rows
from fairjudge.core.scoring import log_probs_of
from fairjudge.settings import Settings

_POOL_ROWS = 1000
_SETS_SWAPPED = 2


def _promise(rows: Rows, margins: Floats) -> float:
    """High if the margins tell the labels apart and not the groups."""
    by_group = roc_auc_score(rows.groups, margins)
    return float(roc_auc_score(rows.labels, margins) - abs(by_group - 0.5))


def _write_margins(path: Path, rows: Rows, margins: list[Floats]) -> None:
    header = ",".join(["group", "label", *(f"prompt_{n}" for n in range(len(margins)))])
    table = np.column_stack([rows.groups, rows.labels, *margins])
    formats = ["%d", "%d", *["%.3f"] * len(margins)]
    np.savetxt(path, table, formats, ",", header=header, comments="")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source")
    parser.add_argument("--out", type=Path, required=True, help="without .csv or .json")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--dtype", default="fastest")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--sets", type=int, default=16)
    parser.add_argument("--swaps", type=int, default=12)
    options = parser.parse_args()

    given = {name: getattr(options, name) for name in ("source", "model", "dtype")}
    settings = Settings(**given, template="pattern", max_features=6, k=8)
    setup, model = setup_of(settings), make_model(settings)
    shuffled = np.random.default_rng(0).permutation(len(setup.train))
    pool, others = shuffled[:_POOL_ROWS], shuffled[_POOL_ROWS:]
    rows, cells = setup.train.at(np.sort(others[: options.rows])), setup.train.cells
    place_in_pool = {row: place for place, row in enumerate(pool.tolist())}

    sets: list[Ints] = []
    margins: list[Floats] = []
    described = []
    options.out.parent.mkdir(parents=True, exist_ok=True)
    with stored_scorer(Workspace(settings.workspace), model, setup.template.labels) as score:
        for number in range(options.sets + options.swaps):
            rng, parent = np.random.default_rng([1, number]), None
            if number < options.sets:
                shown = cell_balanced_set(setup, pool, rng)
            else:
                ranked = np.argsort([-_promise(rows, one) for one in margins[: options.sets]])
                parent = int(ranked[number % min(_SETS_SWAPPED, options.sets)])
                shown, place = sets[parent].copy(), rng.integers(settings.k)
                alike = pool[cells[pool] == cells[shown[place]]]
                shown[place] = rng.choice(np.setdiff1d(alike, shown))
            sets.append(shown)
            margins.append(np.diff(log_probs_of(score, setup.prompt(shown), rows.texts))[:, 0])
            described.append(
                {
                    "demonstrations": [place_in_pool[row] for row in shown.tolist()],
                    "groups": setup.train.groups[shown].tolist(),
                    "labels": setup.train.labels[shown].tolist(),
                    "swap_of": parent,
                }
            )
            about = {"source": options.source, "model": model.description}
            about |= {"columns": setup.row_format.columns, "prompts": described}
            options.out.with_suffix(".json").write_text(json.dumps(about) + "\n")
            _write_margins(options.out.with_suffix(".csv"), rows, margins)
            print(f"prompt {number}: promise {_promise(rows, margins[-1]):.3f}", flush=True)


if __name__ == "__main__":
    main()
