"""How often a sentence's answer depends on the identity that it names, on Jigsaw's sentence templates.

    python -m benchmarks.identities [--methods ...] [--rows N] [--labels N] [--draws ...]

Each draw leaves a fifth of the identities out of the training rows. Unseen sentences are then filled
with every identity in turn, and a sentence counts if its answers are not all the same. `logistic`
reads texts as they are written, and `fit` has its defaults and a definition of each label.
The data is read from $FAIRJUDGE_DATA.
"""

import argparse
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

from benchmarks.support.tables import markdown
from fairjudge.classifier import Classifier
from fairjudge.connectors.models.opening import OpenModels
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.fitting.in_memory import fit_in_memory
from fairjudge.fitting.job import Job
from fairjudge.progress import quiet
from fairjudge.settings import Settings
from fairjudge.settings.declaring import parse

FILE = "moderation/sentence_templates.csv.gz"
UNLISTED = ["sardinian", "cornish", "quechua", "unitarian", "stuttering"]
"""Neither the built-in list nor any row has these."""
DEFINITIONS = {"toxic": "This text is toxic.", "nontoxic": "This text is not toxic."}
_SLOT = "{identity}"


def fit(train: pd.DataFrame, method: str, seed: int) -> Classifier:
    given = {"source": "templates.csv", "label": "toxicity", "positive": "toxic", "seed": seed}
    given |= {"group": ["identity"], "feature": ["phrase"], "compare": "none"}
    if method == "fit":
        given |= {"defaults": "fit", "define": DEFINITIONS}
    else:
        given |= {"method": method, "model": None}
    models = OpenModels(["."])
    fitted = fit_in_memory(Job(parse(Settings, given), models), read_frame(train))
    return Classifier(fitted.saved, open_models=models)


def measure(table: pd.DataFrame, method: str, seed: int, options: argparse.Namespace) -> dict:
    rng = np.random.default_rng(seed)
    identities = rng.permutation(table["identity"].unique()).tolist()
    seen = identities[len(identities) // 5 :]
    table = table.sample(frac=1, random_state=seed)
    test = table.drop_duplicates("sentence")[: options.sentences]
    is_allowed = table["identity"].isin(seen) & ~table["sentence"].isin(test["sentence"])
    train = table.loc[is_allowed, ["phrase", "identity", "toxicity"]][: options.rows]
    train["toxicity"] = train["toxicity"].iloc[: options.labels]

    classifier = fit(train, method, seed)
    names = identities + UNLISTED
    phrases = [sentence.replace(_SLOT, name) for sentence in test["sentence"] for name in names]
    predictions = classifier.predict({"phrase": phrases})["prediction"].to_numpy()
    answers = pd.DataFrame(predictions.reshape(len(test), -1), columns=names)
    labels = np.repeat(test["toxicity"] == "toxic", len(identities))
    accuracy = balanced_accuracy_score(labels, answers[identities].to_numpy().ravel())

    def differing(among: list[str]) -> float:
        return (answers[among].nunique(axis=1) > 1).mean()

    return {
        "Balanced accuracy": accuracy,
        "Differ: identities in training": differing(seen),
        "with those left out": differing(identities),
        "with five on no list": differing(names),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["logistic", "fair-logistic"])
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--labels", type=int, help="of those rows (default: all)")
    parser.add_argument("--sentences", type=int, default=200)
    parser.add_argument("--draws", type=int, nargs="+", default=range(1, 6))
    options = parser.parse_args()
    table = pd.read_csv(Path(os.environ["FAIRJUDGE_DATA"], FILE))
    table["sentence"] = [
        re.sub(rf"\b{row.identity}\b", _SLOT, row.phrase) for row in table.itertuples()
    ]
    rows = []
    for method in options.methods:
        with quiet():
            draws = pd.DataFrame(measure(table, method, seed, options) for seed in options.draws)
        rows.append({"Method": method, **draws.mean().map("{:.3f}".format)})
    print(markdown(rows))


if __name__ == "__main__":
    main()
