"""Classifiers for the loans, written by hand as `classifier.json`, so that no run is needed."""

import json

import numpy as np

from tests.support import loans, models

PROMPT = {"before": "Approve the loan?\n", "after": " Prediction:"}
OFFSETS = [0.0, -0.25]
WEIGHTS = np.random.default_rng(0).normal(size=(2, 33))
_COLUMNS = ["sex", "income", "note"]


def with_prompt(folder, **model_settings):
    """Write a classifier that is a prompt and a threshold, and return its folder."""
    content = {
        "format": 1,
        "source": "./loans.csv",
        "prompt": PROMPT,
        "row": {"columns": _COLUMNS, "names": _COLUMNS, "subject": "Record", "legend": ""},
        "labels": ["no", "yes"],
        "offsets": [] if model_settings.get("scoring") == "text" else OFFSETS,
        "label_words": ["no", "yes"],
        "reading": {},
        "model_settings": {"model": loans.SMALL["model"]} | model_settings,
        "model_revision": "",
        "columns": {
            "sex": {"blanks": [], "has_only_numbers": False, "groups": ["Female", "Male"]},
            "income": {"blanks": [], "has_only_numbers": True, "groups": None},
            "note": {"blanks": [""], "has_only_numbers": False, "groups": None},
        },
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "classifier.json").write_text(json.dumps(content))
    return folder


def with_head(folder):
    """Write a classifier whose head reads the note's embedding and the model's margin."""
    file = with_prompt(folder, embedder=loans.SMALL["embedder"]) / "classifier.json"
    head = {
        "encodings": [],
        "label": {"weights": WEIGHTS.tolist(), "intercepts": [0.0, 0.0]},
        "embedded": ["note"],
        "reads_margins": True,
    }
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 2, "head": head}))
    return folder


def rows(count):
    """Loans that have a note, as dictionaries of text."""
    header, *table = loans.table(2 * count)
    records = [dict(zip(header, row, strict=True)) for row in table]
    return [{name: row[name] for name in _COLUMNS} for row in records if row["note"]][:count]


def prompt_for(row):
    text = f"Record: sex: {row['sex']}, income: {row['income']}, note: {row['note']}."
    return PROMPT["before"] + text + PROMPT["after"]


def prompt_margins(rows):
    """The model's own log-odds for each row, worked out without fairjudge."""
    scores = np.array(loans.model([prompt_for(row) for row in rows], ["no", "yes"]))
    return scores[:, 1] - scores[:, 0]


def head_margins(rows):
    vectors = models.embed([row["note"] for row in rows])
    return np.column_stack([vectors, prompt_margins(rows)]) @ (WEIGHTS[1] - WEIGHTS[0])
