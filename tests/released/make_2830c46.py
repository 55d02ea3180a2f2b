"""Write `stored_2830c46.tar.gz` with the fairjudge that is on PYTHONPATH.

It was written by commit 2830c46, and must never be written again: it stands for what users have.
The work is done in /fairjudge-2830c46, so that the files name no real machine's paths.
"""

import json
import os
import pickle
import sys
import tarfile
import tempfile
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import yaml

import fairjudge
from fairjudge import telemetry

HERE = Path(__file__).resolve().parent
ROOT = Path("/fairjudge-2830c46")
MODULE = "models_2830c46"
MODELS = '''import re
import zlib

import numpy as np


def noise(text, count):
    return np.random.default_rng(zlib.crc32(text.encode())).normal(size=count)


def answers(prompts, labels, level_of):
    scores = []
    for prompt in prompts:
        row = [line for line in prompt.splitlines() if len(line) > 20][-1]
        logits = level_of(row) * np.arange(len(labels)) + 0.3 * noise(prompt, len(labels))
        scores.append(logits - np.logaddexp.reduce(logits))
    return scores


def income_level(row):
    incomes = re.findall(r"\\b\\d\\d\\b", row) or [45]
    return (int(incomes[-1]) + 20 * ("north" in row) - 55) / 8 + 0.2 * ("Male" in row)


def score(prompts, labels):
    """Knows that the income and the town decide."""
    return answers(prompts, labels, income_level)


def read(prompts, labels):
    """Knows that words of late letters are good."""
    return answers(prompts, labels, lambda row: 3 if re.search("[w-z]{4}", row) else -3)


def guess(prompts, labels):
    return answers(prompts, labels, lambda row: 0)


def embed(texts):
    return [noise(text, 4) for text in texts]


def embed_letters(texts):
    return [[text.count(letter) / 4 for letter in "abwxyz"] for text in texts]
'''
SCORE, READ, GUESS, EMBED, EMBED_LETTERS = (
    f"python:{MODULE}:{name}" for name in ("score", "read", "guess", "embed", "embed_letters")
)
COMMON = {"label": "approved", "group": "sex", "embedder": EMBED, "flip_rows": 10}
TASK = COMMON | {"source": "loans.csv", "workspace": "workspace", "model": SCORE}
TASK |= {"defaults": "fit", "max_gap": 0.2, "drop": ["decision"]}
AUDIT = {"source": "loans.csv", "label": "approved", "group": "sex", "workspace": "workspace"}
AUDIT |= {"prediction": "decision", "max_gap": 0.1}
PAPER = COMMON | {"source": "labelled.csv", "workspace": "workspace", "model": SCORE}
PAPER |= {"drop": ["decision"], "k": 4, "jury_size": 5, "candidates": 8, "seed": 3}
PAPER |= {"fcg_rounds": 1, "compare": "none"}
PAPER_METHODS = [
    *("judge", "random", "balanced", "counterfactual", "instruct"),
    *("fcg", "fads", "top-k", "top-k-balanced"),
]
# For each run: the function, its table, its settings, and the use that it must make of the model.
RUNS = {
    "prompt": ("run", "labelled", {"model": SCORE, "method": "judge-plus", "budget": 600}, None),
    "none": ("fit", "loans", {"model": None, "max_gap": 1}, "none"),
    "no-gain": ("fit", "loans", {"model": GUESS}, "no gain"),
    "taught": ("fit", "few", {"model": SCORE}, "taught"),
    "corrected": ("fit", "labelled", {"model": None, "max_gap": 0.05}, "none"),
    "three-classes": ("fit", "grades", {"model": None, "max_gap": 0.1}, "none"),
    "read": ("fit", "texts", {"model": READ}, "read"),
    "embedded": ("fit", "texts", {"model": None, "embedder": EMBED_LETTERS}, "none"),
    "hidden-states": ("fit", "texts", {"model": "tiny", "budget": 400}, "read"),
    "fair-logistic": ("run", "labelled", {"method": "fair-logistic", "max_gap": 0.05}, None),
    "logistic": ("run", "labelled", {"method": "logistic"}, None),
    "messy": ("fit", "messy", {"model": None}, "none"),
    "dollars": ("fit", "dollars", {"model": None}, "none"),
    "messy-prompt": ("run", "messy", {"model": GUESS, "method": "balanced"}, None),
}


def make_loans(count, seed):
    rng = np.random.default_rng(seed)
    sex = rng.choice(["Female", "Male"], count)
    income = rng.integers(10, 90, count)
    in_north = rng.random(count) < np.where(sex == "Male", 0.85, 0.15)
    merit = income + 20 * in_north + rng.normal(0, 8, count)
    return pd.DataFrame(
        {
            "sex": sex,
            "town": np.where(in_north, "north", rng.choice(["south", "café"], count)),
            "debt": rng.integers(1000, 1400, count),
            "income": income,
            "decision": np.where(income + 20 * (sex == "Male") > 55, "yes", "no"),
            "approved": np.where(merit > 55, "yes", "no"),
        }
    )


def make_texts(count, seed):
    """No word comes twice, so only the letters tell the label."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(["yes", "no"], count)
    texts = []
    for label in labels:
        letters = list("wxyz" if label == "yes" else "abcd")
        texts.append(" ".join("".join(rng.choice(letters, 9)) for _ in range(3)))
    sex = rng.choice(["Female", "Male"], count)
    return pd.DataFrame({"sex": sex, "note": texts, "approved": labels})


def make_messy(count, seed):
    rng = np.random.default_rng(seed)
    loans = make_loans(count, seed)
    is_blank = rng.random(count) < 0.1
    return pd.DataFrame(
        {
            "sex": loans["sex"],
            "opened": [f"2024-0{month}-15" for month in rng.integers(1, 10, count)],
            "pay": [f"${income // 10}0100" for income in loans["income"]],
            "rate": np.where(is_blank, "", [f"{n // 10},{n % 10}" for n in loans["income"]]),
            "share": [f"{share}%" for share in rng.integers(1, 8, count)],
            "years": rng.choice(["1", "2", "3", "5", "8", "13", "N/A"], count),
            "zip": [f"0{code}" for code in rng.integers(2100, 2105, count)],
            "town": loans["town"].where(rng.random(count) < 0.9, ""),
            "approved": loans["approved"],
        }
    )


def with_labels(table, count):
    return table.assign(approved=table["approved"].where(table.index < count))


def make_tables(seed):
    loans = make_loans(500, seed)
    grades = pd.cut(loans["income"] + 15 * (loans["town"] == "north"), 3, labels=list("abc"))
    messy = make_messy(400, seed)
    dollars = messy.drop(columns="rate").assign(pay=messy["pay"].str[:3] + ",100")
    return {
        "loans": with_labels(loans, 200),
        "few": with_labels(loans, 24),
        "labelled": loans,
        "grades": loans.assign(approved=grades),
        "texts": with_labels(make_texts(160, seed), 120),
        "messy": messy,
        "dollars": dollars,
    }


def odd_rows(rows):
    """Copies of the first row, each with one cell that is blank, unreadable, unseen or far out."""
    first = rows.iloc[0].to_dict()
    values = ("", "n.a.", "=1+1", "-99999")
    return pd.DataFrame([first | {name: value} for name in rows.columns[1:] for value in values])


def write_inputs():
    Path(f"{MODULE}.py").write_text(MODELS)
    for name, task in (("loans", TASK), ("audit", AUDIT), ("paper", PAPER)):
        Path(f"{name}.yaml").write_text(yaml.safe_dump(task))
    new_tables = make_tables(seed=1)
    for name, table in make_tables(seed=0).items():
        options = {"index": False, "sep": ";" if name == "messy" else ","}
        table.to_csv(f"{name}.csv", **options)
        rows = new_tables[name][:20].drop(columns=["approved", "decision"], errors="ignore")
        rows.to_csv(f"{name}-new.csv", **options)
        odd_rows(rows).to_csv(f"{name}-odd.csv", **options)
    with tarfile.open(HERE / "format_1.tar.gz") as archive:
        archive.extractall(ROOT, [entry for entry in archive if entry.name.startswith("./tiny")])


def records(frame):
    return json.loads(frame.to_json(orient="records", double_precision=12))


def make_classifier(name, function, table, settings, model_use):
    """Its workspace is not kept, because a classifier must answer without one."""
    settings = COMMON | {"workspace": "tmp/workspace", "out": f"runs/{name}"} | settings
    if "decision" in Path(f"{table}.csv").read_text():
        settings["drop"] = ["decision"]
    result = getattr(fairjudge, function)(f"{table}.csv", **settings, compare="none", k=4)
    assert result["details"].get("model_use") == model_use, result["details"].get("model_use")
    classifier = fairjudge.load(f"runs/{name}")
    return {
        "table": table,
        "labels": classifier.labels,
        "threshold": classifier.threshold,
        "new": records(classifier.predict(f"{table}-new.csv")),
        "odd": records(classifier.predict(f"{table}-odd.csv")),
        "predict_proba": classifier.predict_proba(f"{table}-new.csv").tolist(),
    }


def pickle_estimators():
    loans, new_rows = pd.read_csv("labelled.csv"), pd.read_csv("labelled-new.csv")
    answers = {}
    for name, parameters in (
        ("prompt", {"model": SCORE, "k": 2, "max_gap": 0.3, "budget": 600}),
        ("head", {"method": "blend"}),
    ):
        estimator = fairjudge.FairPromptClassifier(**parameters, embedder=EMBED)
        estimator.fit(loans[new_rows.columns], loans["approved"], sensitive_features=loans["sex"])
        answers[name] = {
            "classes_": estimator.classes_.tolist(),
            "feature_names_in_": estimator.feature_names_in_.tolist(),
            "predict": estimator.predict(new_rows).tolist(),
            "predict_proba": estimator.predict_proba(new_rows).tolist(),
        }
        Path(f"{name}.pickle").write_bytes(pickle.dumps(estimator))
    return answers


def champion_answers():
    mlflow.set_tracking_uri(f"sqlite:///{ROOT}/workspace/mlflow.db")
    champion = mlflow.pyfunc.load_model("models:/loans-model@champion")
    return records(champion.predict(pd.read_csv("loans-new.csv")))


def paper_picks():
    """The demonstrations of each method, and its answers on the test rows."""
    picks = {}
    for method in PAPER_METHODS:
        result = fairjudge.run("paper.yaml", method=method, out=f"tmp/{method}")
        picks[method] = {key: result[key] for key in ("demonstrations", "metrics")}
    return picks


def is_wanted(name):
    """Only one run outside the workspace keeps its report, which is large."""
    if "__pycache__" in name or name.endswith(".lock") or name == "./tmp":
        return False
    return "mlartifacts" in name or not name.endswith(".html") or "no-gain" in name


def archived(entry):
    entry.uname = entry.gname = ""
    return entry if is_wanted(entry.name) else None


def main():
    telemetry.switch_off()
    (ROOT / "tmp").mkdir(parents=True)
    os.chdir(ROOT)
    os.environ["PREFECT_HOME"] = tempfile.tempdir = str(ROOT / "tmp")
    sys.path.insert(0, str(ROOT))
    write_inputs()
    answers = {"classifiers": {name: make_classifier(name, *run) for name, run in RUNS.items()}}
    answers["estimators"] = pickle_estimators()
    assert fairjudge.refresh("loans.yaml")["decision"] == "promoted"
    fairjudge.audit("audit.yaml", out="runs/audit")
    answers["picks"] = paper_picks()
    answers["status"] = fairjudge.status("loans.yaml")
    answers["champion"] = champion_answers()
    Path("answers.json").write_text(json.dumps(answers, indent=1) + "\n")
    with tarfile.open(HERE / "stored_2830c46.tar.gz", "w:gz") as archive:
        archive.add(ROOT, ".", filter=archived)


if __name__ == "__main__":
    main()
