"""Predictions as the columns of a table."""

import numpy as np
import pyarrow as pa

from fairjudge.core.scoring import reported_probability
from fairjudge.methods.problem import Predictions


def answer_columns(answers: Predictions, *, has_probabilities: bool) -> dict[str, pa.Array]:
    """`prediction` and `probability`. Both are null for an answer that is no label."""
    predictions, probabilities = answers
    is_no_label = predictions == probabilities.shape[1]
    is_unknown = is_no_label | np.bool_(not has_probabilities)
    return {
        "prediction": pa.array(predictions, mask=is_no_label),
        "probability": pa.array(reported_probability(*answers), mask=is_unknown),
    }
