"""Score one greedy step in full with a real model, and save the margins for replay.

    python -m benchmarks.record_step compas --step 2 --out benchmarks/recorded/compas_step2.csv

The jury and the candidates are chosen by diversity, as in a run. The earlier demonstrations are
drawn at random from the pruned pool. Scores are stored as they are made, so a stopped job resumes.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from benchmarks.support.rows import load_split
from fairjudge.connectors.models.embedders import Embedder
from fairjudge.connectors.models.opening import make_model
from fairjudge.connectors.models.stored_models import stored_scorer
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.judge.search.diversity import choose_candidates, choose_jurors
from fairjudge.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--step", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--candidates", type=int, default=48)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    options = parser.parse_args()

    settings = Settings(source=options.source, model=options.model)
    rows = load_split(options.source, "train", 1500)
    embeddings = Embedder("all-MiniLM-L6-v2", "auto")([e.text for e in rows.examples])
    jury = choose_jurors(embeddings, groups=rows.groups, labels=rows.labels, per_cell=25, seed=0)
    pool = choose_candidates(
        embeddings, jury=jury, count=options.candidates + options.step - 1, seed=0
    )
    earlier = np.random.default_rng(0).choice(pool, options.step - 1, replace=False)

    lines = [("candidate", "juror", "juror_group", "juror_label", "margin")]
    workspace, model = Workspace(settings.workspace), make_model(settings)
    with stored_scorer(workspace, model, rows.template.labels) as score:
        for number, candidate in enumerate(row for row in pool if row not in earlier):
            prompt = rows.template.prompt([rows.examples[row] for row in (*earlier, candidate)])
            scores = score([prompt.fill(rows.examples[row].text) for row in jury])
            for juror, (row, (no, yes)) in enumerate(zip(jury, scores, strict=True)):
                lines.append((number, juror, rows.groups[row], rows.labels[row], f"{yes - no:.5f}"))
            print(f"{number + 1} of {options.candidates} candidates", flush=True)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    with options.out.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(lines)


if __name__ == "__main__":
    main()
