"""A limit on the false positive rate, on posts of which one topic truly draws more attacks."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference, false_positive_rate_difference

from fairjudge import FairPromptClassifier, InputError
from fairjudge.report.page import render_audit
from tests.support import in_memory
from tests.support.audits import audited

LIMIT = {"fairness": "false-positive-rate", "max_gap": 0.05}


def posts(count, seed=0):
    """Harmless posts on one topic have more capitals, so a plain classifier flags more of them."""
    rng = np.random.default_rng(seed)
    is_heated = rng.random(count) < 0.5
    is_attack = rng.random(count) < np.where(is_heated, 0.6, 0.15)
    columns = {
        "insults": rng.normal(2 * is_attack).round(2),
        "capitals": rng.normal(is_attack + 1.5 * is_heated).round(2),
        "topic": np.where(is_heated, "politics", "cooking"),
        "attack": is_attack.astype(int),
    }
    return pd.DataFrame(columns)


def test_the_estimator_closes_that_gap_and_leaves_the_selection_rates_apart():
    known, new = posts(3000), posts(20_000, seed=1)
    columns = ["insults", "capitals"]
    model = FairPromptClassifier(**LIMIT)
    model.fit(known[columns], known["attack"], sensitive_features=known["topic"])
    pair = new["attack"], model.predict(new[columns])
    assert false_positive_rate_difference(*pair, sensitive_features=new["topic"]) < 0.05
    assert demographic_parity_difference(*pair, sensitive_features=new["topic"]) > 0.2


def test_a_fit_reports_that_gap_and_its_difference_from_the_rivals():
    fitted = in_memory.fit(posts(1500), label="attack", group="topic", **LIMIT)
    assert "False positive rate gap" in in_memory.report(fitted)
    assert "their false positive rates" in " ".join(fitted.result["verdict"]["reasons"])
    assert "fpr_gap" in fitted.result["differences"]["no limit"]["metrics"]


@pytest.mark.parametrize(("column", "verdict"), [("insults", "met"), ("capitals", "not met")])
def test_an_audit_judges_fairlearns_gap(column, verdict):
    rows = posts(8000)
    rows["flagged"] = (rows[column] > 1).astype(int)
    result = audited(rows, prediction="flagged", label="attack", group="topic", **LIMIT).result
    expected = false_positive_rate_difference(
        rows["attack"], rows["flagged"], sensitive_features=rows["topic"]
    )
    assert result["confirmation"]["gap"] == pytest.approx(expected)
    assert result["confirmation"]["verdict"] == verdict
    assert "False positive rate gap" in render_audit(result)


def test_it_needs_labels():
    with pytest.raises(InputError, match="false-positive-rate needs labels"):
        audited(posts(100), prediction="attack", group="topic", **LIMIT)
