"""The built-in data sets, from their publishers' files to the rows of a run."""

import gzip
import os
import zipfile
from collections import Counter
from dataclasses import replace

import pytest

from fairjudge import InputError
from fairjudge.connectors.datasets.built_in import BUNDLED, DATASETS
from fairjudge.connectors.store.files import file_sha256
from tests.support import in_memory, published


@pytest.fixture
def read(tmp_path):
    def read(source, content=None, **options):
        if content is not None:
            options["data"] = tmp_path / "data.csv"
            options["data"].write_bytes(content if isinstance(content, bytes) else content.encode())
        table = in_memory.serialize(source, **options)
        return table.rows.rename({"role": "split"}).to_dicts(), table.summary()

    return read


def reasons(note):
    return {entry["reason"]: entry["rows"] for entry in note["dropped_by_reason"]}


def cells(rows, split):
    return Counter((row["group"], row["label"]) for row in rows if row["split"] == split)


def test_bundled_adult_is_as_published():
    assert file_sha256(BUNDLED / "adult/adult.data.gz").startswith("5b00264637dbfec3")
    assert file_sha256(BUNDLED / "adult/adult.test.gz").startswith("a2a9044bc167a35b")


def test_adult(read):
    rows, note = read("adult")
    assert note["splits"] == {"train": 29_305, "validation": 3_256, "test": 16_281}
    assert [row["row_id"] for row in rows] == list(range(48_842))
    assert all((row["split"] == "test") == (row["row_id"] >= 32_561) for row in rows)
    assert [n for _, n in sorted(cells(rows, "test").items())] == [4831, 590, 7604, 3256]
    assert [n for _, n in sorted(cells(rows, "validation").items())] == [959, 118, 1513, 666]
    assert rows[0]["text"] == (
        "Person: Age: 39, Workclass: State-gov, Education: Bachelors, Number of Years of Education: "
        "13, Marital Status: Never-married, Occupation: Adm-clerical, Relationship: Not-in-family, "
        "Race: White, Gender: Male, Capital Gain: 2174, Capital Loss: 0, Hours Per Week: 40, "
        "Native Country: United-States."
    )
    assert sum("?" in row["text"] for row in rows) == 2_399 + 1_221


def test_caps_are_exact_stratified_and_nested(read):
    small, note = read("adult", max_train_rows=100, max_test_rows=200)
    large, _ = read("adult", max_train_rows=300, max_test_rows=201, seed=9)
    assert note["splits"] == {"train": 100, "validation": 3_256, "test": 200}
    assert note["rows"] + note["dropped"] == 48_842
    assert [n for _, n in sorted(cells(small, "test").items())] == pytest.approx(
        [59.3, 7.2, 93.4, 40], abs=1
    )
    assert {(r["row_id"], r["split"]) for r in small} < {(r["row_id"], r["split"]) for r in large}


def test_compas(read):
    rows, note = read("compas", published.compas())
    assert reasons(note) == {
        "race is neither African-American nor Caucasian": 30,
        "no value for Days Between Screening and Arrest": 6,
    }
    assert note["splits"] == {"train": 185, "validation": 26, "test": 53}
    assert rows[4]["row_id"] == 5
    assert rows[1]["text"] == (
        "Person: Age: 21, Charge Degree: F, Priors Count: 1, Days Between Screening and Arrest: "
        "-1.0, Decile Score: 3, Juvenile Felony Count: 0, Juvenile Misdemeanor Count: 1, Juvenile "
        "Other Count: 2, Sex: Male, Race: African-American."
    )


def test_law_school(read):
    rows, note = read("law_school", published.law_school())
    assert reasons(note) == {"no value for Law School GPA": 1}
    assert [row["group"] for row in rows[:3]] == ["white", "non-white", "white"]
    assert rows[1]["text"] == (
        "Student: LSAT Score: 39.0, Undergraduate GPA: 3.6, Law School GPA: 0.82, Decile Rank: 9.0, "
        "Family Income: 3.0, Full-time Status: 1.0, Part-time Status: 0.0, School Tier: 4.0, "
        "Cluster: 1.0, Index 60/40: 817.894717, Year of Birth: 68.0, Gender: female, Race: black."
    )


def test_splits_do_not_depend_on_the_order_of_the_file(read):
    header, *lines = published.compas().splitlines(keepends=True)
    forward, _ = read("compas", header + "".join(lines))
    backward, _ = read("compas", header + "".join(reversed(lines)))
    assert {r["text"]: r["split"] for r in forward} == {r["text"]: r["split"] for r in backward}


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(",", ";").encode(),
        lambda text: ("Exported table\n\n" + text + ",,,\n\n").encode(),
        lambda text: text.replace("race1", " RACE1 ").replace("white", "White ").encode(),
    ],
)
def test_a_file_saved_another_way_reads_alike(read, save):
    assert (
        read("law_school", save(published.law_school()))[0]
        == read("law_school", published.law_school())[0]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text[:-30], "line 201: this row has"),
        (lambda text: text.replace("pass_bar", "passed"), "has no column pass_bar"),
        (lambda text: text.replace("3.6", "high", 1), 'data row 1: ugpa is "high"'),
        (
            lambda text: text.replace("white,0", "white,2", 1),
            'pass_bar is "2", but should be one of',
        ),
        (lambda text: text.splitlines()[0] + "\n", "a header but no rows"),
    ],
)
def test_a_damaged_file_is_refused_by_name(read, change, message):
    with pytest.raises(InputError, match=message):
        read("law_school", change(published.law_school()))


def test_census_rows_are_filtered_labelled_and_decoded(read):
    kept = [{}, {"PINCP": 50000}, {"PINCP": 50001}, {"AGEP": 17, "PINCP": 101}, {"COW": ""}]
    out = [{"AGEP": 16}, {"PINCP": 100}, {"PINCP": ""}, {"WKHP": ""}, {"PWGTP": 0}, {"SEX": ""}]
    rows, note = read("acs_income", published.census(*out, *kept))
    assert [(row["row_id"], row["label"]) for row in rows] == [
        (6, 1),
        (7, 0),
        (8, 1),
        (9, 0),
        (10, 1),
    ]
    assert reasons(note) == {
        "aged 16 or under": 1,
        "income of $100 or less": 2,
        "no hours worked": 1,
        "survey weight below 1": 1,
        "no group": 1,
    }
    assert rows[0]["text"] == (
        "Person: Age: 49.0, Workclass: employee of a private for-profit company, Education: "
        "bachelor's degree, Marital Status: married, Occupation: Chief Executives And Legislators, "
        "Place of Birth: Texas, Relationship: reference person, Hours Worked Per Week: 40.0, "
        "Gender: Male, Race: White alone."
    )
    assert "Workclass: missing," in rows[-1]["text"]


@pytest.mark.parametrize("zipped", [False, True])
def test_a_folder_of_state_files(read, tmp_path, zipped):
    for area, fips, age in [("ak", "02", 30), ("ca", "06", 40)]:
        content = published.census({"AGEP": age}, {"AGEP": age + 1})
        if zipped:
            with zipfile.ZipFile(tmp_path / f"csv_p{area}.zip", "w") as archive:
                archive.writestr("README.pdf", "x")
                archive.writestr(f"psam_p{fips}.csv", content)
        else:
            (tmp_path / f"psam_p{fips}.csv").write_text(content)
    rows, _ = read("acs_income", data=tmp_path)
    assert [row["text"][13:15] for row in rows] == ["30", "31", "40", "41"]


def test_the_prepared_table_is_sampled_at_random_and_repeatably(read, tmp_path, monkeypatch):
    monkeypatch.setitem(DATASETS, "acs_income", replace(DATASETS["acs_income"], sample_size=300))
    header = "row AGEP COW SCHL MAR OCCP POBP RELP WKHP SEX RAC1P PINCP_GT_50000"
    lines = [
        [n * 2, 20 + n // 50, 1, 21, 1, 10, 48, 0, 1 + n % 50, 1, 1, n % 2] for n in range(3000)
    ]
    (tmp_path / "acs").mkdir()
    with gzip.open(tmp_path / "acs" / "table.csv.gz", "wt") as file:
        file.write(published.csv_text(header, lines))
    (tmp_path / "acs" / "codes.csv").write_text("variable,code,label\n")
    monkeypatch.setenv("FAIRJUDGE_DATA", str(tmp_path))
    rows, note = read("acs_income")
    assert reasons(note) == {"outside the random sample": 2700}
    assert all(75 < n < 125 for n in Counter(row["row_id"] // 1000 for row in rows).values())
    assert all(row["label"] == row["row_id"] % 2 for row in rows)
    assert read("acs_income", max_train_rows=10**6)[0] == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (published.census({}).replace("RELP", "RELSHIPP"), "no column RELP.*from 2019 on"),
        (published.census({"OCCP": 7}), 'OCCP is "7", but should be a code of the 2018'),
        (published.census({}).replace("PINCP", "WAGP"), "no column PINCP"),
    ],
    ids=["year", "code", "income"],
)
def test_other_census_files_are_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read("acs_income", content)


@pytest.mark.skipif(not os.environ["PUBLISHED_DATA"], reason="set FAIRJUDGE_DATA to the real files")
@pytest.mark.parametrize(
    ("source", "count"), [("compas", 5_915), ("law_school", 20_466), ("acs_income", 48_842)]
)
@pytest.mark.slow
def test_rows_kept_from_the_real_files(read, source, count):
    _, note = read(source, data=os.environ["PUBLISHED_DATA"])
    assert note["rows"] == count
    assert note["splits"]["test"] == round(0.2 * count)
