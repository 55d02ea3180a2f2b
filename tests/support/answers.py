"""Checks on the held-out answers of a fit in memory."""

import numpy as np
import polars as pl
import pytest

from fairjudge.classifier import Classifier


def answers_to_test_rows(fitted):
    """The chosen method's, as a pandas frame with `row_id`, `label`, `prediction`, `probabilities`."""
    is_chosen = pl.col("classifier") == fitted.result["settings"]["method"]
    return fitted.answers.filter(is_chosen, role="test").to_pandas()


def assert_classifier_repeats_the_run(fitted, every_row):
    """The saved classifier, given the whole table, answers the test rows as the run did."""
    expected = answers_to_test_rows(fitted)
    classifier = Classifier(fitted.saved)
    predictions = classifier.predict(every_row)["prediction"].to_numpy()
    assert predictions[expected["row_id"]].tolist() == expected["prediction"].tolist()
    probabilities = classifier.predict_proba(every_row)[expected["row_id"]]
    assert probabilities == pytest.approx(np.stack(expected["probabilities"]), abs=1e-5)
