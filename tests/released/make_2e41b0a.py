"""Write `stored_2e41b0a.tar.gz` with the fairjudge that is on PYTHONPATH.

It was written by commit 2e41b0a, and must never be written again: it stands for what users have.
The work is done in /fairjudge-2e41b0a, so that the files name no real machine's paths.
"""

import json
import os
import pickle
import sys
import tarfile
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import fairjudge
from fairjudge import telemetry

HERE, ROOT = Path(__file__).resolve().parent, Path("/fairjudge-2e41b0a")
MODULE = "models_2e41b0a"
MODELS = """import re
import zlib

import numpy as np


def noise(text, count):
    return np.random.default_rng(zlib.crc32(text.encode())).normal(size=count)


def score(prompts, labels):
    found = []
    for prompt in prompts:
        row = prompt.rsplit("\\n", 1)[1]
        income = int(re.search(r"\\b\\d\\d\\b", row)[0])
        level = (income - 35) / 15 + 0.2 * ("Male" in row)
        logits = level * np.arange(len(labels)) + 0.3 * noise(prompt, len(labels))
        found.append(logits - np.logaddexp.reduce(logits))
    return found


def embed(texts):
    return [noise(text, 4) for text in texts]
"""
SMALL = {"model": f"python:{MODULE}:score", "embedder": f"python:{MODULE}:embed"}
SMALL |= {"k": 2, "max_gap": 0.3, "budget": 600}
TASK = {"source": "loans.csv", "label": "approved", "group": "sex", "workspace": "workspace"}
TASK |= {"method": "judge-plus", "template": "pattern", "compare": "none", "flip_rows": 10}
AUDIT = {"source": "loans.csv", "label": "approved", "group": "sex", "workspace": "workspace"}
AUDIT |= {"prediction": "decision", "by": "month", "max_gap": 0.1}
RUNS = {
    "judge-plus": {"compare": "logistic,fair-logistic"},
    "fair-logistic": {"method": "fair-logistic"},
}
FEATURES = ["income", "sex", "zip", "note"]
NEW_ROWS = [
    {"income": 72, "sex": "Female", "zip": "02101", "note": "café"},
    {"income": 41, "sex": "Male", "zip": "02105", "note": "=1+1"},
    {"income": 12, "sex": "Other", "zip": "09999", "note": ""},
]


def make_loans(count=700):
    rng = np.random.default_rng(0)
    income, sex = rng.integers(10, 90, count), rng.choice(["Female", "Male"], count)
    return pd.DataFrame(
        {
            "income": income,
            "sex": sex,
            "zip": [f"0{code}" for code in rng.integers(2100, 2110, count)],
            "note": rng.choice(["café", "", "a, b", "=1+1"], count),
            "month": rng.choice(["2024-01", "2024-02"], count),
            "decision": np.where(income + 20 * (sex == "Male") > 55, "yes", "no"),
            "approved": np.where(income + rng.normal(0, 10, count) > 45, "yes", "no"),
        }
    )


def write_inputs():
    Path(f"{MODULE}.py").write_text(MODELS)
    Path("loans.yaml").write_text(yaml.safe_dump(TASK | SMALL | {"drop": ["month", "decision"]}))
    Path("audit.yaml").write_text(yaml.safe_dump(AUDIT))
    study = {"datasets": ["loans.yaml"], "models": [SMALL["model"]], "methods": ["random"]}
    study |= {"seeds": [0], "plot": "none", "settings": {"workspace": "workspace"}}
    Path("study.yaml").write_text(yaml.safe_dump(study))
    write("runs.json", RUNS)
    write("new_rows.json", NEW_ROWS)


def write(path, document):
    Path(path).write_text(json.dumps(document, indent=1) + "\n")


def make_releases(loans):
    """Version 1 is the champion again after a rollback from version 2, which holds."""
    loans[:600].to_csv("loans.csv", index=False)
    assert fairjudge.refresh("loans.yaml")["decision"] == "promoted"
    loans.to_csv("loans.csv", index=False)
    fairjudge.refresh("loans.yaml")
    fairjudge.promote("loans.yaml", 2, reason="signed off", by="risk")
    fairjudge.rollback("loans.yaml", reason="complaints", by="support")
    fairjudge.refresh("loans.yaml")


def classifier_answers():
    classifier = fairjudge.load("runs/judge-plus")
    return {
        "labels": classifier.labels,
        "threshold": classifier.threshold,
        "verdict": classifier.verdict,
        "demonstrations": classifier.demonstrations,
        "render": classifier.render(NEW_ROWS[0]),
        "messages": classifier.messages(NEW_ROWS[0]),
        "predict": json.loads(classifier.predict(NEW_ROWS).to_json(orient="records")),
        "predict_proba": classifier.predict_proba(NEW_ROWS).tolist(),
    }


def champion_answers():
    import mlflow

    mlflow.set_tracking_uri(f"sqlite:///{ROOT}/workspace/mlflow.db")
    champion = mlflow.pyfunc.load_model("models:/loans-model@champion")
    return json.loads(champion.predict(pd.DataFrame(NEW_ROWS)).to_json(orient="records"))


def pickle_estimators(loans):
    """One names its model and has words for classes. The other holds a function and has numbers."""
    X, answers = loans[FEATURES], {}
    for name, model, y in (
        ("named", SMALL["model"], loans["approved"]),
        ("callable", import_module(MODULE).score, (loans["approved"] == "yes").astype(int)),
    ):
        estimator = fairjudge.FairPromptClassifier(**SMALL | {"model": model})
        estimator.fit(X, y, sensitive_features=loans["sex"])
        answers[name] = {
            "classes_": estimator.classes_.tolist(),
            "feature_names_in_": estimator.feature_names_in_.tolist(),
            "predict": estimator.predict(X[:40]).tolist(),
            "predict_proba": estimator.predict_proba(X[:40]).tolist(),
        }
        Path(f"{name}.pickle").write_bytes(pickle.dumps(estimator))
    return answers


def main():
    telemetry.switch_off()
    (ROOT / "tmp").mkdir(parents=True)
    os.chdir(ROOT)
    os.environ["PREFECT_HOME"] = tempfile.tempdir = str(ROOT / "tmp")
    sys.path.insert(0, str(ROOT))
    loans = make_loans()
    write_inputs()
    make_releases(loans)
    for name, settings in RUNS.items():
        fairjudge.run("loans.yaml", **settings, name=name, out=f"runs/{name}")
    fairjudge.audit("audit.yaml", out="runs/audit")
    fairjudge.study("study.yaml")
    answers = {"status": fairjudge.status("loans.yaml"), "classifier": classifier_answers()}
    answers |= {"estimators": pickle_estimators(loans), "champion": champion_answers()}
    write("answers.json", answers)

    def wanted(entry):
        is_litter = "__pycache__" in entry.name or entry.name.endswith(".lock")
        entry.uname = entry.gname = ""
        return None if is_litter or entry.name == "./tmp" else entry

    with tarfile.open(HERE / "stored_2e41b0a.tar.gz", "w:gz") as archive:
        archive.add(ROOT, ".", filter=wanted)


if __name__ == "__main__":
    main()
