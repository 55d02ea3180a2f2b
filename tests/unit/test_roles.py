"""A row keeps its role as its table grows or is shuffled, and no picked label judges."""

import numpy as np
import pandas as pd
import pytest

from fairjudge.fitting.ingesting import History
from fairjudge.fitting.label_next import Request
from tests.support import in_memory, messy

TASK = {"label": "approved", "group": "sex"}


def roles_of(rows, history=None, **settings):
    """By the frame's index."""
    table = in_memory.ingest(rows, history, **TASK, **settings)
    return {rows.index[row_id]: role for row_id, role in table.rows.select("row_id", "role").rows()}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("settings", "roles"),
    [
        ({"defaults": "fit"}, {"fold", "teach", "confirm"}),
        ({"defaults": "fit", "person": "who"}, {"fold", "teach", "confirm"}),
        ({"defaults": "run"}, {"train", "validation", "test", "confirm"}),
    ],
)
def test_a_role_holds_as_the_table_grows_and_is_shuffled(settings, roles, seed):
    rows = messy.with_labels(messy.clean(400, seed), 200)
    if "person" in settings:
        rows["who"] = rows.index // 2
    before = roles_of(rows.sample(200, random_state=seed), **settings)
    after = roles_of(rows.sample(frac=1, random_state=seed + 1), **settings)
    assert set(before.values()) == roles
    assert before == {row: after[row] for row in before}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("has_annotator", [False, True])
def test_a_picked_label_only_teaches_wherever_its_row_later_stands(seed, has_annotator):
    rows, rng = messy.clean(500, seed), np.random.default_rng(seed)

    def labelled_at(places):
        table = rows.assign(approved=rows["approved"].where(rows.index.isin(places)))
        if has_annotator:
            table["annotator"] = np.where(table["approved"].notna(), "Ann", None)
        return table

    first = in_memory.ingest(labelled_at(range(40))[:400], defaults="fit", **TASK)
    picked, at_random = rng.choice(range(40, 400), (2, 20), replace=False).tolist()
    content = dict(first.rows.select("row_id", "content").rows())
    stored_earlier = Request(
        picked={content[row]: 0 for row in picked},
        at_random={content[row]: 0 for row in at_random},
        labelled=40,
        unlabelled=360,
    )

    grown = labelled_at([*range(40), *picked, *at_random]).sample(frac=1, random_state=seed)
    roles = roles_of(grown, History([stored_earlier]), defaults="fit")
    assert {roles[row] for row in picked} == {"teach"}
    assert {row for row in roles if roles[row] == "fold"} == {*range(40), *at_random}


def test_the_hashes_behind_the_roles_never_change():
    """If they did, rows that taught a user's champion would come to test it."""
    rows = pd.DataFrame({"x": range(30), "sex": ["F", "M", "M"] * 10, "approved": [0, 1] * 15})
    rows["approved"] = rows["approved"].where(rows.index < 20)
    in_folds = in_memory.ingest(rows, defaults="fit", feature="x", **TASK).rows.sort("row_id")
    assert "".join(map(str, in_folds["fold"][:20])) == "44033321120132204014"
    assert "".join(role[0] for role in in_folds["role"][20:]) == "ccccttccct"
    assert in_folds["content"][0] == "aba9cbd4d20c0024e6acbbc45d8b1d1b"
    for person, expected in ((None, [12, 13, 17, 18]), ("x", [1, 3, 9])):
        roles = roles_of(rows, person=person, feature="x")
        assert [row for row in range(20) if roles[row] == "test"] == expected
