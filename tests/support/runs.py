"""Checks on a finished run's files."""

from pathlib import Path

import pandas as pd
import pytest


def own_predictions(result):
    return pd.read_parquet(Path(result["out"]) / "predictions.parquet")


def assert_own(result, found):
    own = own_predictions(result)
    found = pd.DataFrame(found).iloc[own["row_id"]]
    assert found["prediction"].tolist() == own["prediction"].tolist()
    assert found["probability"].tolist() == pytest.approx(own["probability"].tolist(), abs=1e-5)
