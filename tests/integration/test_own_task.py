import json

import pytest

import fairjudge
from fairjudge import InputError
from fairjudge.cli import main
from tests.support import loans
from tests.support.loans import TASK, with_column


@pytest.fixture
def look(tmp_path):
    def look(rows=None, **changes):
        source = loans.write_csv(tmp_path / "loans.csv", rows or loans.table())
        return fairjudge.inspect(source, **TASK | changes, workspace=tmp_path / "workspace")

    return look


def groups(found):
    return sorted({cell["group"] for cell in found["cells"]})


def test_a_table_needs_three_flags(look):
    found, first = look(), loans.table()[1]
    assert look(split="stratified")["splits"] == {"train": 280, "validation": 40, "test": 80}
    assert found["splits"] == pytest.approx({"train": 280, "validation": 40, "test": 80}, abs=20)
    assert (found["labels"], groups(found), found["warnings"]) == (
        ["no", "yes"],
        ["Female", "Male"],
        [],
    )
    assert found["example"].startswith(
        "Record: age: {}, sex: {}, zip: {}, income: {},".format(*first)
    )
    assert found["prompt"].endswith(". approved prediction:")
    assert "must be 1 (yes) or 0 (no)." in found["prompt"]


def test_stray_case_and_spaces_change_nothing(look):
    messy = with_column("sex", lambda n, row: row[1] if n % 3 else f" {row[1].upper()}")
    messy = with_column("approved", lambda n, row: row[7] if n % 2 else f"{row[7].title()} ", messy)
    clean, found = look(), look(messy, label=" Approved", positive="YES", group="SEX")
    assert found | {"digest": ""} == clean | {"digest": ""}


def test_shaping_the_prompt(look):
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
    assert (instruction, query.count(":")) == ("Decide {this}.", 4)
    assert not any(word in found["prompt"] for word in ("north", "south", "ale,"))
    assert "no words for west in region" in found["warnings"][0]


def test_a_built_in_prompt_can_be_shaped_too(tmp_path):
    options = {
        "hide_group": True,
        "drop": "race",
        "label_words": "low,high",
        "max_train_rows": 1000,
    }
    prompt = fairjudge.inspect("adult", **options, workspace=tmp_path)["prompt"]
    assert not any(word in prompt for word in ("Gender", "Race"))
    assert "either [high, low]" in prompt


def test_bins_make_groups_and_leave_the_value_in_the_prompt(look):
    found = look(group="age", bins={"age": [30, 50]})
    assert groups(found) == ["30 to under 50", "50 or over", "under 30"]
    young = sum(int(row[0]) < 30 for row in loans.table()[1:])
    assert sum(c["rows"] for c in found["cells"] if c["group"] == "under 30") == young
    assert found["example"] == look()["example"]


@pytest.mark.parametrize("mark", [",", " & "])
def test_intersections_that_would_spell_alike_stay_apart(look, mark):
    rows = with_column("sex", lambda n, row: [f"a{mark}b", "a"][n % 2])
    rows = with_column("region", lambda n, row: ["c", f"b{mark}c"][n % 2], rows)
    assert len(groups(look(rows, group=["sex", "region"]))) == 2


def test_rows_without_a_group_or_label_are_dropped_and_counted(look):
    rows = with_column("sex", lambda n, row: {0: "", 1: "N/A", 2: "?"}.get(n, row[1]))
    found = look(with_column("approved", lambda n, row: "" if n == 9 else row[7], rows))
    assert found["dropped_by_reason"] == [
        {"reason": "no group", "rows": 3},
        {"reason": "no label", "rows": 1},
    ]


def test_an_empty_code_is_missing_not_zero(look):
    rows = with_column("region", lambda n, row: str(n % 2) if n else "")
    assert "region: missing," in look(rows, decode={"region": {0: "rural", 1: "urban"}})["example"]


def test_small_and_one_label_groups_sit_out_of_the_jury(look):
    rows = with_column(
        "sex", lambda n, row: "X" if n < 2 else "Y" if n < 60 and row[7] == "no" else row[1]
    )
    found = look(rows)
    assert found["estimate"]["jurors"] == 100
    assert ["group X" in w or "group Y with label yes has 0" in w for w in found["warnings"]] == [
        True
    ] * 2


def test_the_jury_shrinks_to_fit_a_small_table(look):
    found = look(loans.table(120))
    assert 20 <= found["estimate"]["jurors"] < 84
    assert "instead of 25" in found["warnings"][-1]


def test_groups_of_500_and_2_name_the_shortfall(look):
    rows = with_column("sex", lambda n, row: "b" if n < 2 else "a", loans.table(502))
    with pytest.raises(InputError, match=r"The jury needs 5 .* group b with label"):
        look(rows)


def test_their_own_split(look):
    found = look(
        with_column("part", lambda n, row: ["Train", "train", "val", "TEST"][n % 4]),
        split_column="part",
    )
    assert found["splits"] == {"train": 200, "validation": 100, "test": 100}
    assert "part" not in found["example"]


def test_more_than_two_labels(look):
    found = look(label="region", positive=None)
    assert found["labels"] == found["label_words"] == ["north", "south", "west"]
    one = look(label="region", positive="west")
    assert (one["labels"], "all count as negative" in one["warnings"][0]) == (
        ["not west", "west"],
        True,
    )


@pytest.mark.parametrize(
    ("column", "make", "warning"),
    [
        ("row", lambda n, row: str(n + 1), "row looks like an identifier"),
        ("code", lambda n, row: f"L-{n * 7919}", "code looks like an identifier"),
        (
            "status",
            lambda n, row: "paid" if row[7] == "yes" else "void",
            "status all but gives away",
        ),
        ("score", lambda n, row: str(n / 999 + (row[7] == "yes")), "score all but gives away"),
        ("paid on", lambda n, row: f"day {n}" * (row[7] == "yes"), "paid on all but gives away"),
        ("assets", lambda n, row: str(n * 7919), None),
        ("essay", lambda n, row: f"I have {n} hens", None),
    ],
)
def test_doubtful_columns(look, column, make, warning):
    rows = with_column(column, make)
    found = look(rows)["warnings"]
    assert [warning in text for text in found] == [True] * bool(warning)
    assert look(rows, drop=column)["warnings"] == []


def test_duplicates_across_splits(look):
    rows = loans.table()
    assert "test rows are duplicates of a training row" in look(rows + rows[1:])["warnings"][-1]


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
def test_a_task_that_makes_no_sense(look, changes, message):
    with pytest.raises(InputError, match=message):
        look(**changes)


def test_a_written_task_file_gives_the_same_job_from_anywhere(tmp_path, monkeypatch, capsys):
    def look(*arguments):
        assert main(["inspect", *arguments, "--json", "--workspace", str(tmp_path / "w")]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    loans.write_csv(tmp_path / "loans.csv", loans.table())
    flags = "--label approved --positive yes --group sex --group age --bins age=50 --drop note"
    flags += " --decode zip=02100:centre,02101:docks --rename rate=APR --label-words no,yes"
    direct = look("loans.csv", *flags.split(), "--write-task", "task.yaml")
    assert main(["inspect", "loans.csv", *flags.split(), "--write-task", "task.yaml"]) == 2
    monkeypatch.chdir("/")
    assert look(str(tmp_path / "task.yaml")) == direct
    assert look(str(tmp_path / "task.yaml"), "--label-words", "0,1")["label_words"] == ["0", "1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source: loans.csv\nlabel: approved\npositive: yes\ngroup: sex\nmodel:\n", None),
        ("label: approved", "names no data"),
        ("source: adult\nk: 1\nk: 2", "k is given twice"),
        ("source: [", "Cannot read the task file"),
        ("source: adult\nomgea: 1", "Did you mean omega"),
    ],
)
def test_task_files_typed_by_a_person(tmp_path, text, message):
    loans.write_csv(tmp_path / "loans.csv", loans.table())
    (tmp_path / "task.yaml").write_text(text)
    if message is None:
        assert fairjudge.inspect(tmp_path / "task.yaml", workspace=tmp_path)["labels"] == [
            "no",
            "yes",
        ]
    else:
        with pytest.raises(InputError, match=message):
            fairjudge.inspect(tmp_path / "task.yaml", workspace=tmp_path)
