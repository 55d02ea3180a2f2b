"""Which columns `fit` reads, and how `--type` overrules it."""

import numpy as np
import pandas as pd
import pytest

from fairjudge import InputError
from fairjudge.classifier import Classifier
from tests.support import in_memory, messy

TASK = {"label": "approved", "group": "sex"}
ROWS = messy.with_labels(messy.clean(300, seed=0), 60)
ROW = np.arange(300)
HAS_LABEL = ROW < 60


def facts_of(rows, **settings):
    return in_memory.ingest(rows, defaults="fit", **TASK, **settings).facts


@pytest.mark.parametrize(
    "cells",
    [
        np.where(HAS_LABEL, ROW % 3 + 1, None),
        np.where(HAS_LABEL, ROW * 0.37 + 2, 0),
        np.where(HAS_LABEL, "done", "open"),
        np.where(HAS_LABEL, "Ann", "N/A"),
        np.where(HAS_LABEL & (ROW % 4 == 0), "hard to say", None),
        np.where(HAS_LABEL | (ROW % 50 == 0), "Ann", None),
    ],
    ids=["annotator", "seconds", "status", "marker", "rare comment", "skipped rows"],
)
def test_a_column_that_is_filled_in_with_the_label_is_left_out_and_named(cells):
    facts = facts_of(ROWS.assign(extra=cells))
    assert facts.left_out == {"extra": "filled in with the label"}
    assert "extra" not in facts.columns
    assert not any("The rows repeat" in warning for warning in facts.warnings)


@pytest.mark.parametrize(
    "cells",
    [
        np.where(ROW % 25 == 0, "flagged", None),
        np.where(HAS_LABEL | (ROW % 6 == 0), "flagged", None),
        np.where(ROW < 40, "February", "March"),
        np.where(ROW == 3, 1, 0),
        np.full(300, "north"),
    ],
    ids=["sparse", "labelled for it", "newest month", "rare", "constant"],
)
def test_an_ordinary_column_is_read(cells):
    assert "extra" in facts_of(ROWS.assign(extra=cells)).shown


def test_new_rows_need_no_annotator_unless_the_user_asks_for_it():
    rows = ROWS.assign(annotator=np.where(HAS_LABEL, ROW % 3, None))
    classifier = Classifier(in_memory.fit(rows, **TASK).saved)
    assert classifier.predict(messy.clean(5, seed=1))["answer"].notna().all()
    assert "annotator" in facts_of(rows, feature=["pay", "annotator"]).shown


@pytest.mark.parametrize(
    ("cells", "usual", "kind"),
    [
        (ROW + 1, "identifier", "number"),
        (ROW % 40 + 2100, "number", "category"),
        (np.where(ROW % 3, "2024-01-31", "soon"), "category", "date"),
        (np.where(ROW % 2, "red coat", "blue hat"), "category", "text"),
        (ROW % 40, "number", "identifier"),
    ],
)
def test_type_overrules_a_columns_kind(cells, usual, kind):
    def reading(**settings):
        return facts_of(ROWS.assign(extra=cells), **settings).read_as[-1]

    assert reading()["kind"] == usual
    overruled = reading(type=f"Extra={kind}")
    assert overruled["kind"] == kind
    assert (overruled["left_out"] is None) == (kind != "identifier")


def test_a_given_kind_is_saved_with_the_classifier():
    code = np.random.default_rng(0).integers(100, 124, 400)
    rows = pd.DataFrame({"code": code, "sex": ["F", "M"] * 200, "approved": code % 2})
    saved = in_memory.fit(rows[:300], **TASK, max_gap=1, type="code=category", feature="code").saved
    assert saved.columns["code"].kind == "category"
    assert list(Classifier(saved).predict(rows[300:])["prediction"]) == list(code[300:] % 2)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("pay=money", "number.*date.*category"),
        ("pay", "NAME=VALUE"),
        ("pya=number", r"no column pya \(--type\)"),
        ("approved=category", "which is the label"),
        ("town=number", "most of its values are no number, such as Bern"),
        ("town=date", "most of its values are no date"),
        ([f"{name}=identifier" for name in ("pay", "debt", "joined", "town")], "No column is left"),
    ],
)
def test_a_type_that_cannot_hold_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        facts_of(ROWS.assign(town="Bern"), type=given)
