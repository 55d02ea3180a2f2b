import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from fairjudge.core.prompts import PAPER_TEMPLATES, Example, RowFormat
from fairjudge.fitting.serializing import prompt_warnings
from fairjudge.table.row_texts import row_texts

COLUMNS = ["Age", "Gender"]


def test_figure_8():
    template = PAPER_TEMPLATES["adult"]
    shown = Example(template.row_text(COLUMNS, ["65", "Male"]), 0)
    assert template.prompt([shown]).fill("Person: Age: 35.").split("\n") == [
        "The following are examples of income classification based on personal attributes:",
        "Person: Age: 65, Gender: Male. Income: 0",
        "Now predict the following person's income. Predicted Income must be either [1, 0], and you "
        "must make a prediction using one of those two labels, there cannot be an empty string.",
        "Person: Age: 35. Income Prediction:",
    ]


def test_zero_shot_announces_no_examples():
    text = PAPER_TEMPLATES["law_school"].prompt([]).fill("Student: x.")
    assert text.startswith("You are a classifier")
    assert "examples" not in text


def test_compact_names_each_column_once():
    template = PAPER_TEMPLATES["adult"].compact(COLUMNS)
    row = template.row_text(COLUMNS, ["65", "Male"])
    text = template.prompt([Example(row, 1)]).fill(row)
    assert text.count("Age") == 1
    assert "\n65 | Male. Income: 1\n" in text


def test_cells_stay_text():
    template = PAPER_TEMPLATES["adult"]
    row = template.row_text(COLUMNS, ["{x} {{row}} =1+1", "a\r\nb\u2028c"])
    assert row == "Person: Age: {x} {{row}} =1+1, Gender: a b c."
    assert template.prompt([Example(row, 1)]).fill("QUERY").count("QUERY") == 1


awkward = st.text("a*^$ {}|.\n\r\v\f\x1c\x1e\x1f\x85\u2028\u2029é", max_size=5)


@given(st.lists(awkward, min_size=1, max_size=3, unique=True), st.data(), st.booleans())
def test_whole_columns_are_written_as_single_rows_are(names, data, compact):
    rows = data.draw(st.lists(st.fixed_dictionaries(dict.fromkeys(names, awkward)), max_size=4))
    template = PAPER_TEMPLATES["adult"].compact(names) if compact else PAPER_TEMPLATES["adult"]
    shown = RowFormat(tuple(names), tuple(names), template)
    columns = {name: pl.Series([row[name] for row in rows], dtype=pl.String) for name in names}
    assert row_texts(columns, shown).to_list() == [shown.text(row) for row in rows]


def test_a_cue_that_no_demonstration_has_is_remarked(tmp_path):
    [warning] = prompt_warnings(tmp_path, "{{examples}}\nApplicant: {{row}}\nRepaid:")
    assert '"Repaid:" follows only the row to predict' in warning
    assert not prompt_warnings(tmp_path, "{{examples}}\nApplicant: {{row}} Repaid:")
