"""What the flags make of a user's own table."""

import pytest

from fairjudge import InputError
from tests.support import in_memory, loans
from tests.support.loans import TASK, with_column


def look(rows=None, **changes):
    return in_memory.inspect(loans.frame(rows or loans.table()), **TASK | changes)


def groups(found):
    return sorted({cell["group"] for cell in found["cells"]})


def test_a_table_needs_three_flags():
    found, first = look(), loans.table()[1]
    assert look(split="stratified")["splits"] == {"train": 280, "validation": 40, "test": 80}
    assert found["splits"] == pytest.approx({"train": 280, "validation": 40, "test": 80}, abs=20)
    assert found["labels"] == ["no", "yes"]
    assert groups(found) == ["Female", "Male"]
    assert found["warnings"] == []
    assert found["example"].startswith(
        "Record: age: {}, sex: {}, zip: {}, income: {},".format(*first)
    )
    assert found["prompt"].endswith(". approved prediction:")
    assert "must be 1 (yes) or 0 (no)." in found["prompt"]


def test_stray_case_and_spaces_change_nothing():
    messy = with_column("sex", lambda n, row: row[1] if n % 3 else f" {row[1].upper()}")
    messy = with_column("approved", lambda n, row: row[7] if n % 2 else f"{row[7].title()} ", messy)
    clean, found = look(), look(messy, label=" Approved", positive="YES", group="SEX")
    assert found | {"digest": ""} == clean | {"digest": ""}


def test_shaping_the_prompt():
    found = look(
        feature=["Region", "income", "sex"],
        hide_group=True,
        rename={"income": "Yearly Income", "approved": "Decision"},
        decode={"region": {"north": "N", "south": "S"}},
        instruction="Decide {this}.",
        label_words="refuse,grant",
    )
    _, shown, _, instruction, query = found["prompt"].split("\n")
    assert shown.startswith("Record: region: ")
    assert shown.endswith(("000. Decision: refuse", "000. Decision: grant"))
    assert instruction == "Decide {this}."
    assert query.count(":") == 4
    assert not any(word in found["prompt"] for word in ("north", "south", "ale,"))
    assert "no words for west in region" in found["warnings"][0]


def test_a_built_in_prompt_can_be_shaped_too():
    options = {
        "hide_group": True,
        "drop": "race",
        "label_words": "low,high",
        "max_train_rows": 1000,
    }
    prompt = in_memory.inspect("adult", **options)["prompt"]
    assert not any(word in prompt for word in ("Gender", "Race"))
    assert "either [high, low]" in prompt


def test_bins_make_groups_and_leave_the_value_in_the_prompt():
    found = look(group="age", bins={"age": [30, 50]})
    assert groups(found) == ["30 to under 50", "50 or over", "under 30"]
    young = sum(int(row[0]) < 30 for row in loans.table()[1:])
    assert sum(c["rows"] for c in found["cells"] if c["group"] == "under 30") == young
    assert found["example"] == look()["example"].replace("sex: Male, ", "")


@pytest.mark.parametrize("mark", [",", " & "])
def test_intersections_that_would_spell_alike_stay_apart(mark):
    rows = with_column("sex", lambda n, row: [f"a{mark}b", "a"][n % 2])
    rows = with_column("region", lambda n, row: ["c", f"b{mark}c"][n % 2], rows)
    assert len(groups(look(rows, group=["sex", "region"]))) == 2


def test_rows_without_a_group_or_label_are_dropped_and_counted():
    rows = with_column("sex", lambda n, row: {0: "", 1: "N/A", 2: "?"}.get(n, row[1]))
    found = look(with_column("approved", lambda n, row: "" if n == 9 else row[7], rows))
    assert found["dropped_by_reason"] == [
        {"reason": "no group", "rows": 3},
        {"reason": "no label", "rows": 1},
    ]


def test_an_empty_code_is_missing_not_zero():
    rows = with_column("region", lambda n, row: str(n % 2) if n else "")
    assert "region: missing," in look(rows, decode={"region": {0: "rural", 1: "urban"}})["example"]


def test_small_and_one_label_groups_sit_out_of_the_jury():
    rows = with_column(
        "sex", lambda n, row: "X" if n < 2 else "Y" if n < 60 and row[7] == "no" else row[1]
    )
    found = look(rows)
    assert found["estimate"]["jurors"] == 100
    assert ["group X" in w or "group Y with label yes has 0" in w for w in found["warnings"]] == [
        True
    ] * 2


def test_the_jury_shrinks_to_fit_a_small_table():
    found = look(loans.table(120))
    assert 20 <= found["estimate"]["jurors"] < 84
    assert "instead of 25" in found["warnings"][-1]


def test_groups_of_500_and_2_name_the_shortfall():
    rows = with_column("sex", lambda n, row: "b" if n < 2 else "a", loans.table(502))
    with pytest.raises(InputError, match=r"The jury needs 5 .* group b with label"):
        look(rows)


def test_their_own_split():
    found = look(
        with_column("part", lambda n, row: ["Train", "train", "val", "TEST"][n % 4]),
        split_column="part",
    )
    assert found["splits"] == {"train": 200, "validation": 100, "test": 100}
    assert "part" not in found["example"]


def test_more_than_two_labels():
    found = look(label="region", positive=None)
    assert found["labels"] == found["label_words"] == ["north", "south", "west"]
    one = look(label="region", positive="west")
    assert one["labels"] == ["not west", "west"]
    assert "all count as negative" in one["warnings"][0]


@pytest.mark.parametrize(
    ("column", "make", "is_read"),
    [
        ("row", lambda n, row: str(n + 1), False),
        ("code", lambda n, row: f"L-{n * 7919}", False),
        ("assets", lambda n, row: str(n * 7919), True),
        ("essay", lambda n, row: f"I have {n} hens", True),
    ],
)
def test_identifiers_are_left_out_and_other_columns_that_all_differ_are_read(column, make, is_read):
    found = look(with_column(column, make))
    assert (column in found["shown_columns"]) == is_read
    assert found["warnings"] == []


def test_a_date_that_only_approved_loans_have_stops_the_run():
    rows = with_column("paid on", lambda n, row: f"day {n}" * (row[7] == "yes"))
    with pytest.raises(InputError, match="paid on all but decides approved"):
        look(rows)


def test_copies_of_a_row_are_one_person():
    rows = loans.table()
    assert "copies or near copies of 400 cases" in look(rows + rows[1:])["warnings"][-1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"label": "aproved"}, r"no column aproved \(--label\). Did you mean approved\?"),
        ({"drop": "zzz"}, "Its columns are: age, sex"),
        ({"label": None}, "Name the column to predict with --label"),
        ({"positive": "maybe"}, "Set --positive to one of no, yes"),
        ({"label": "sex", "group": "region", "positive": None}, "--positive female or male"),
        ({"label": "income"}, "the limit is 20"),
        ({"group": ["age", "zip"]}, "--bins age=30,50"),
        ({"group": "approved"}, "different columns"),
        ({"group": "region", "bins": "region=1"}, "data row 1: region is .* needs a number"),
        ({"bins": "age=50,30"}, "rising edges"),
        ({"feature": "approved"}, "would show the model its answer"),
        ({"feature": "sex", "hide_group": True}, "No column is left"),
        ({"label_words": "a,b,c"}, "in this order: no, yes"),
        ({"split_column": "region"}, "must say train, validation or test"),
        ({"rename": "income"}, "NAME=VALUE"),
        ({"lable": "x"}, "Did you mean label"),
    ],
)
def test_a_task_that_makes_no_sense(changes, message):
    with pytest.raises(InputError, match=message):
        look(**changes)
