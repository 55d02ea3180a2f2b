"""Label columns as people and tools write them."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from fairjudge import FairPromptClassifier, InputError, Settings
from fairjudge.connectors.tables.typed import read_frame
from fairjudge.fitting.ingesting import read_labelled
from tests.support import in_memory


def table_of(counts):
    labels = np.random.default_rng(0).permutation(np.repeat(list(counts), list(counts.values())))
    rows = np.arange(len(labels))
    return pd.DataFrame({"x": rows % 7, "sex": np.where(rows % 2, "F", "M"), "ok": labels})


def read(counts, **settings):
    """Returns the classes, and how many rows have no label. `counts` has each cell's rows."""
    given = Settings(source="t.csv", defaults="fit", label="ok", group="sex", **settings)
    source = read_labelled(given, read_frame(table_of(counts)))
    return source.facts.labels, len(source.without_label)


def advice(counts, flag, **settings):
    """The values that the refusal of this table suggests for a flag."""
    with pytest.raises(InputError, match=flag) as refusal:
        read(counts, **settings)
    values = re.findall(rf"{flag}[= ]('[^']*'|\S+?)[.,]?(?: |$)", str(refusal.value))
    return [shlex.split(value)[0] for value in values]


@pytest.mark.parametrize(
    "classes",
    [
        "-1 1",
        "-1 0",
        "-2 -1 0 1 2",
        "0 1 2",
        "a b ab o",
        "a+ a- ab+ ab- b+ b- o+ o-",
        "i ii iii iv",
        "a aa aaa b bb bbb",
        "s m l xl xxl",
        "+ - 0",
        "no yes maybe",
        "none mild severe",
        "known unknown",
        "approved pending",
        "c c++ c# go java javascript python r rust sql",
        "[0,10] (10,20] (20,30]",
    ],
)
def test_honest_classes_stay_as_they_are(classes):
    positive = classes.split()[0] if len(classes.split()) == 2 else None
    labels, without_label = read(dict.fromkeys(classes.split(), 10), positive=positive)
    assert sorted(labels) == sorted(classes.split())
    assert without_label == 0


def test_minus_one_is_a_class_where_blanks_mark_the_rows_without_a_label():
    assert read({"-1": 30, "0": 20, "1": 10, "": 200}) == (["-1", "0", "1"], 200)


@pytest.mark.parametrize(
    "placeholders",
    [
        ["-1"],
        ["-1.0"],
        ["TBD"],
        ["to do"],
        ["Not labelled"],
        ["unlabeled"],
        ["-"],
        ["99"],
        ["None"],
        ["later"],
        ["-1", ""],
        ["TBD", "pending", "N/A"],
    ],
    ids=str,
)
@pytest.mark.parametrize("classes", [["no", "yes"], ["0", "1"]], ids=str)
def test_a_placeholder_is_refused_with_advice_that_works(classes, placeholders):
    counts = dict.fromkeys(placeholders, 20) | dict.fromkeys(classes, 20) | {placeholders[0]: 200}
    if_missing, if_a_class = advice(counts, "--missing", positive=classes[1])
    assert read(counts, missing=if_missing) == (classes, sum(counts.values()) - 40)
    assert len(read(counts, missing=if_a_class)[0]) > 2


@pytest.mark.parametrize(
    "counts",
    [
        {"yes": 30, "TBD": 200},
        {"cat": 30, "dog": 30, "bird": 30, "todo": 3},
        {"0": 30, "1": 30, "2": 30, "-1": 10},
        {"yes": 9, "Y": 9, "no": 9, "N": 9, "TBD": 100},
    ],
    ids=str,
)
def test_a_placeholder_is_refused_among_any_classes(counts):
    assert advice(counts, "--missing")[0] == list(counts)[-1].lower()


def test_the_estimator_takes_minus_one_for_no_label_only_when_told():
    table = table_of({0: 20, 1: 20, -1: 100})
    data = {"X": table[["x"]], "y": table["ok"], "sensitive_features": table["sex"]}
    with pytest.raises(InputError, match="--missing"):
        FairPromptClassifier().fit(**data)
    fitted = FairPromptClassifier(settings={"missing": [-1]}).fit(**data)
    assert list(fitted.classes_) == [0, 1]
    assert fitted.result_["cross_validation"]["judged"] == 40


@pytest.mark.parametrize(
    "cells",
    [
        ['["yes"]', '["no"]', "[]"],
        ["['yes']", "['no']", "[None]"],
        ["[yes]", "no", '[""]'],
        ['["yes", "yes"]', '["no"]', "[null]"],
        ['{"choices": ["Yes"]}', '{"choices": ["No"]}', '{"choices": []}'],
    ],
)
def test_a_label_is_taken_out_of_its_list(cells):
    assert read(dict(zip(cells, [10, 20, 100], strict=True))) == (["no", "yes"], 100)


def test_a_row_with_two_labels_is_refused():
    with pytest.raises(InputError, match="several labels in ok"):
        read({'["yes"]': 10, '["no"]': 10, '["yes", "no"]': 2})


@pytest.mark.parametrize(
    ("positives", "negatives"),
    [
        (["yes", "Y"], ["no", "N"]),
        (["yes", "y"], ["no"]),
        (["Yes.", "yes", "TRUE", "1.0"], ["no", "FALSE", "0"]),
        (["T", "true"], ["F", "false"]),
        (["spam", "Spam."], ["not spam", "not-spam", "not_spam"]),
    ],
)
def test_spellings_of_one_label_are_joined(positives, negatives):
    counts = dict.fromkeys(positives + negatives, 10)
    settings = {"defaults": "fit", "label": "ok", "group": "sex", "positive": positives[1]}
    table = in_memory.ingest(table_of(counts), **settings)
    assert len(table.facts.labels) == 2
    assert list(table.rows["label"] == 1) == list(table_of(counts)["ok"].isin(positives))


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        ("pos positive neg negative", "negative positive"),
        ("pos positive negative", "negative positive"),
        ("ja j nein n", "nein ja"),
        ("yes y no n maybe", "maybe no yes"),
        ("yes no 1", "no yes"),
    ],
)
def test_likely_short_forms_are_refused_with_advice_that_works(cells, classes):
    counts = dict.fromkeys(cells.split(), 10)
    [decode] = advice(counts, "--decode")
    assert read(counts, decode=decode) == (classes.split(), 0)
