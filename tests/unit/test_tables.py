import datetime
import gzip
import io
import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairjudge import InputError
from fairjudge.connectors.tables import blocks, layout, text
from fairjudge.connectors.tables.reader import Format, TableReader, read_table
from fairjudge.connectors.tables.typed import read_frame
from tests.support.loans import FORMS, arrow, table


def as_lists(grid):
    return {name: cells.to_pylist() for name, cells in grid.columns.items()}


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=("y",), **options):
        (tmp_path / "t").write_bytes(content if isinstance(content, bytes) else content.encode())
        return as_lists(read_table(tmp_path / "t", wanted, **options))

    return read


free_text = st.text("ab ,;|\t\"\n€é={}'", max_size=12).map(lambda text: f"x{text}x")
records = st.tuples(
    free_text | st.just(""),
    st.integers(0, 99999).map("{:05}".format),
    st.integers(0, 9999).map(lambda n: f"{n / 100:.2f}"),
    st.sampled_from(["Female", "Male"]),
    st.sampled_from(["yes", "no"]),
).map(list)


@settings(max_examples=10)
@given(st.lists(records, min_size=3, max_size=12))
def test_the_saved_forms_of_a_table_all_read_alike(records):
    rows = [["note", "zip", "rate", "sex", "approved"], *records]
    expected = {name: [row[i] or None for row in records] for i, name in enumerate(rows[0])}
    with tempfile.TemporaryDirectory() as folder:
        for form, save in FORMS.items():
            save(Path(folder, form), rows)
            try:
                found = read_table(Path(folder, form), ["approved", "sex"])
            except InputError:  # Text that is mostly symbols could be in any code page.
                assert form in ("cp1252", "utf-16-be")
                found = read_table(Path(folder, form), ["approved", "sex"], encoding=form)
            assert as_lists(found) == expected, form
    for frame in (arrow(rows).to_pandas(), pl.from_arrow(arrow(rows))):
        assert as_lists(read_frame(frame)) == expected


def test_values_stay_as_written(read):
    found = read("n,zip,y\n" + "1,02134,yes\n" * 40_000 + "1.7,1e5,no\n")
    assert [found[name][-2:] for name in found] == [["1", "1.7"], ["02134", "1e5"], ["yes", "no"]]
    assert read('{"a": 1.50, "y": true}\n{"y": null, "b": [1]}\n') == {
        "a": ["1.50", None],
        "y": ["true", None],
        "b": [None, '["1"]'],
    }


def test_typed_columns():
    frame = pd.DataFrame(
        {
            "whole": [3, None],
            "real": np.array([0.1, 2], np.float32),
            "day": pd.to_datetime(["2024-01-02", None]),
            "mixed": [1, "a"],
            "kind": pd.Categorical(["u", None]),
            "flag": [True, False],
        }
    )
    assert list(as_lists(read_frame(frame)).values()) == [
        ["3", None], ["0.1", "2.0"], ["2024-01-02", None], ["1", "a"], ["u", None], ["true", "false"]
    ]  # fmt: skip


def test_workbook_numbers_keep_their_formats(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(list("abcdey"))
    book.active.append([2134, 12.5, 0.07, 1.2345, datetime.datetime(2024, 1, 2), 0.1 + 0.2])
    for cell, shown in zip(book.active[2], ["00000", "0.00", "0%", "0.00"], strict=False):
        cell.number_format = shown
    book.save(tmp_path / "t.xlsx")
    found = as_lists(read_table(tmp_path / "t.xlsx", ["y"]))
    assert [v for [v] in found.values()] == ["02134", "12.50", "7%", "1.2345", "2024-01-02", "0.3"]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a;b;y\n3.000;1,5;x\n1.234,5;2;x\n", {}, ["3000", "1234.5"]),
        ("a;b;y\n1,234;1,5;x\n", {"decimal": "comma"}, ["1.234"]),
        ("a;y\n1,25;x\n,94;x\n-,5;x\n", {}, ["1.25", "0.94", "-0.5"]),
        ("a;b;y\n86 000;3,75;x\n", {}, ["86000"]),
        ("a,y\n1.125,x\n", {"comma_columns": ["a"]}, ["1.125"]),
        ('a,b,y\n"83,934","1,3",x\n', {"comma_columns": ["b"]}, ["83,934"]),
        ("a;b;y\n1,234;1.5;x\n", {}, ["1,234"]),
        ("a;y\n1,234;x\n", {"decimal": "comma"}, ["1.234"]),
        ("a;y\n1,234;x\n", {"comma_columns": ["a"]}, ["1.234"]),
        ("a;y\n1,5;x\n", {"decimal": "point"}, ["1,5"]),
        ('a,y\n"1,234",x\n', {}, ["1,234"]),
        ("a;y\n1,5;x\nNA;x\n", {}, ["1.5", "NA"]),
        ("a;b;y\n01.02.2024;1,5;x\n", {}, ["01.02.2024"]),
    ],
)
def test_decimal_marks(read, content, options, expected):
    assert read(content, **options)["a"] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;y\n1,234;x\n", "1,234 in column a could have a decimal comma.*--decimal"),
        ('a,b,y\n"1,3","83,934",x\n', "83,934 in column b could have.*--decimal"),
        ("a;b;y\n1,3;1.125;x\n", "1.125 in column b could have a decimal point"),
        ("a,b,y\n1,2,3\n1,2\n1,2,3\n", "line 3: this row has 2 cells, but the header has 3"),
        ("a,b,y\n1,2,3\n1,2,3,4\n", "line 3: this row has 4 cells"),
        ('a,y\n1,2\n3,"x\n4,5\n', "line 3: a quotation mark is never closed"),
        ("a,A ,y\n1,2,3\n", "two different columns named A"),
        ("", "is empty"),
        ("a,y\n", "a header but no rows"),
        ('{"y": 1}\n{"y":\n', "line 2: this is not a JSON object"),
        # With the time in its header, the case would have another name in each worker.
        (gzip.compress(b"a,y\n1,2\n" * 99, mtime=0)[:-12], "Cannot read"),
        (b"PAR1\0cut short", "Cannot read"),
        (b"PK\x03\x04cut short", "Cannot read"),
        (b"\xd0\xcf\x11\xe0", "old or password-protected Excel"),
        (bytes(range(256)), "is not text"),
        ("a,y\n1,2\nx\0,3\n", "line 3: it holds a NUL character"),
        ('[{"y": 1},\n\n 2]', "line 3: this is not a JSON object"),
        ("a,y\n" + "x" * 100_001 + ",1\n", "limit of 100,000 characters"),
        ("a,y\n" + "x" * 200_000 + ",1\n", "line 2: a cell is longer"),
        (",".join(map(str, range(2001))) + "\n", "2,001 columns, and the limit is 2,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_refused_by_name(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_beyond_the_size_limit(read, monkeypatch, pack):
    monkeypatch.setattr("fairjudge.connectors.tables.grid.MAX_BYTES", 1000)
    with pytest.raises(InputError, match="which is the limit"):
        read(pack(b"a,y\n" + b"1,2\n" * 1000))


def test_choosing_among_duckdb_tables(tmp_path):
    with duckdb.connect(tmp_path / "t.db") as connection:
        connection.execute('CREATE TABLE a AS SELECT 1 y; CREATE TABLE "b""; --" AS SELECT 2 y')
    with pytest.raises(InputError, match="Name one with --table: a, b"):
        read_table(tmp_path / "t.db", ["y"])
    assert as_lists(read_table(tmp_path / "t.db", ["y"], table='B"; --')) == {"y": ["2"]}


@pytest.mark.parametrize(
    ("word", "encoding"), [("хороший клиент", "cp1251"), ("良いお客様です", "shift_jis")]
)
def test_another_code_page_is_refused_until_it_is_named(read, word, encoding):
    content = ("note,y\n" + f"{word},1\n" * 30).encode(encoding)
    with pytest.raises(InputError, match="--encoding"):
        read(content)
    assert set(read(content, encoding=encoding)["note"]) == {word}
    with pytest.raises(InputError, match="not text in ascii"):
        read(content, encoding="ascii")


@pytest.mark.parametrize(("encoding", "told"), [("utf-8", 0), ("utf-8-sig", 0), ("cp1252", 1)])
def test_any_encoding_but_utf_8_is_mentioned(tmp_path, encoding, told):
    (tmp_path / "t").write_text("note,y\n" + "café owner,1\n" * 9, encoding)
    assert ["cp1252" in text for text in read_table(tmp_path / "t", ["y"]).notices] == [True] * told


def rows_of(count, separator=","):
    return "".join(f"f,{20 + n},note {n},no\n" for n in range(count)).replace(",", separator)


HEADER, TABBED = "sex,age,note,y\n", "sex\tage\tnote\ty\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            TABBED + 'f\t1\t"great\tno\n' + rows_of(9, "\t") + 'f\t2\t12" wide\tno\n',
            "line 2: a quot",
        ),
        (HEADER + 'f,1,"great,no\n' + rows_of(9) + 'f,2,about 12",no\n', "line 2: a quotation"),
        (TABBED + 'f\t1\t"Never" I said\tno\n', "line 2: a quotation"),
        (HEADER + rows_of(2) + 'f,1,"he said \\"fine\\" then",no\n', "line 4: a quotation"),
        (rows_of(9), "seems to have no header"),
        ('"a"\t"y"\n"1"\t"p"\t"no"\n"2"\t"q"\t"no"\n', "row.names = FALSE"),
        ("@relation shop\n@attribute y {no,yes}\n@data\nno\n", "ARFF"),
        ('{"y": "a"}\n{"y": "nice \\ud83d"}\n', "line 2: a text holds half of a character"),
    ],
    ids=range(8),
)
def test_a_refusal_names_the_real_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "note,sex,y\nquick,f,1\nslow,,\nlate,m,1\nkind,,\nearly,,\n",
            "quick slow late kind early",
        ),
        ('note\nquick\n""\nNote\nlate\n', "quick None Note late"),
        ("note,sex,y\nquick,f,1\n\nSource: HR export, March\n", "quick"),
        ("note,sex,y\nquick,f,1\nTotal,,\n", "quick"),
        ('note,sex,y\n"a, b\nc, d, e" ,f,1\n', "a, b\nc, d, e"),
    ],
)
def test_rows_are_told_from_closing_notes(read, content, expected):
    assert " ".join(map(str, read(content, ["note"])["note"])) == expected


def test_what_is_skipped_on_a_guess_is_mentioned(tmp_path):
    (tmp_path / "t").write_text(HEADER + rows_of(2) + ",,,\n" + rows_of(2) + "\nf,,,\n")
    empty, closing = read_table(tmp_path / "t", ["y"]).notices
    assert "1 were skipped" in empty
    assert "From line 8 on" in closing


def test_pandas_types_read_as_pandas_prints_them(tmp_path):
    frame = pd.DataFrame(
        {
            "month": pd.period_range("2021-01", periods=2, freq="M"),
            "band": pd.cut([20, 40], [17, 30, 50]),
            "span": pd.interval_range(0, 2),
        },
        index=pd.Index(["a", "b"], name="branch"),
    )
    expected = {
        "branch": ["a", "b"],
        "month": ["2021-01", "2021-02"],
        "band": ["(17, 30]", "(30, 50]"],
        "span": ["(0, 1]", "(1, 2]"],
    }
    assert as_lists(read_frame(frame)) == expected
    frame.drop(columns="band").to_parquet(tmp_path / "t")
    assert as_lists(read_table(tmp_path / "t", []))["month"] == expected["month"]


@pytest.fixture
def workbook(tmp_path):
    def workbook(rows, merged=(), edit=lambda name, content: content):
        book, saved = openpyxl.Workbook(), io.BytesIO()
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        book.save(saved)
        with zipfile.ZipFile(saved) as old, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as new:
            for name in old.namelist():
                if content := edit(name, old.read(name)):
                    new.writestr(name, content)
        return as_lists(read_table(tmp_path / "t.xlsx", ["y"]))

    return workbook


def test_merged_cells_all_have_the_value_but_titles_stay_titles(workbook):
    rows = [["Staff"], ["team", "pay", "y"], ["Sales", 1, "a"], [None, 2, "b"], ["Source: HR"]]
    assert workbook(rows, ["A1:C1", "A3:A4", "A5:C5"])["team"] == ["Sales", "Sales"]


def test_a_workbook_may_be_gzipped(read, tmp_path):
    FORMS["xlsx"](tmp_path / "t.xlsx", [["a", "y"], ["1", "no"]])
    assert read(gzip.compress((tmp_path / "t.xlsx").read_bytes())) == {"a": ["1"], "y": ["no"]}


def test_workbooks_that_cannot_be_read(workbook):
    rows = [["a", "b", "y"], [7, 8, "no"]]
    with pytest.raises(InputError, match="cell B3: this formula was saved without its value"):
        workbook([*rows, [1, "=A3/2", "no"]])
    assert workbook([*rows, ["Total", "=SUM(B2:B2)"]])["a"] == ["7"]
    main = b"schemas.openxmlformats.org/spreadsheetml/2006/main"
    for edit, message in [
        (lambda name, xml: xml.replace(b"<v>7<", b"<v>NaN<"), "not a valid workbook"),
        (lambda name, xml: None if "Content_Types" in name else xml, "not a valid workbook"),
        (lambda name, xml: xml.replace(main, b"purl.oclc.org/ooxml/spreadsheetml/main"), "Strict"),
    ]:
        with pytest.raises(InputError, match=message):
            workbook(rows, edit=edit)


def test_packing_does_not_hide_a_tables_size(read, workbook, monkeypatch, tmp_path):
    monkeypatch.setattr("fairjudge.connectors.tables.grid.MAX_BYTES", 10**6)
    frame = pd.DataFrame({"y": pd.Categorical(["x" * 1000] * 2000)})
    for source in (lambda: read_frame(frame), lambda: read(frame.to_parquet())):
        with pytest.raises(InputError, match="more than 1 MB"):
            source()
    monkeypatch.setattr("fairjudge.connectors.tables.grid.MAX_CELLS", 100)
    with pytest.raises(InputError, match="more than 100 cells"):
        read("a,y\n" + "1,2\n" * 60)


@pytest.mark.parametrize("cell", ["良好客户", "±2 ½ °C £3", "😀😀", "cafÃ©", "é\x7f"])
def test_valid_utf_8_is_never_taken_for_another_encoding(read, cell):
    assert read(f"a,y\n{cell},1\n")["a"] == [cell]


def test_the_first_accent_may_come_late_in_a_file(read):
    content = "a,y\n" + f"{'plain words ' * 100},1\n" * 1000 + "the café owner pays late,1\n"
    assert read(content.encode("cp1252"))["a"][-1] == "the café owner pays late"


@pytest.mark.parametrize(
    "content",
    [
        json.dumps([{"a": 1.5, "y": "no"}, {"a": 2, "y": "yes"}], indent=2),
        '{"a": 1.5, "y": "no"},\n{"a": 2, "y": "yes"},\n',
        '```json\n{"a": 1.5, "y": "no"}\n// checked\n{"a": 2, "y": "yes"}\n```\n',
    ],
)
def test_json_objects_read_alike_whatever_stands_between_them(read, content):
    assert read(content) == {"a": ["1.5", "2"], "y": ["no", "yes"]}


def test_lists_become_json(read):
    columns = {"vector": [[0.1, 0.2], [1.5, -2.0], None], "y": [["yes"], ["no"], []]}
    expected = {"vector": ["[0.1, 0.2]", "[1.5, -2.0]", None], "y": ['["yes"]', '["no"]', "[]"]}
    frame = pd.DataFrame(columns)
    assert as_lists(read_frame(columns)) == expected
    assert as_lists(read_frame(frame)) == expected
    assert as_lists(read_frame(pl.DataFrame(columns))) == expected
    assert read(frame.to_parquet()) == expected
    assert read(gzip.compress(frame.to_parquet())) == expected
    assert read(frame.to_json(orient="records", lines=True))["y"] == expected["y"]


@pytest.mark.parametrize("form", ["decimal commas", "typed around", "gzip", "utf-16", "cp1252"])
def test_blocks_hold_the_rows_of_the_whole_table_and_have_no_limit(tmp_path, monkeypatch, form):
    FORMS[form](tmp_path / "t", table(300))
    whole = read_table(tmp_path / "t", ["approved"])
    monkeypatch.setattr("fairjudge.connectors.tables.grid.MAX_CELLS", 100)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(layout, "_CHUNK_ROWS", 50)
    monkeypatch.setattr(text, "_STRETCH_CHARACTERS", 1000)
    parts = list(TableReader(whole.source, {"t": tmp_path / "t"}, Format(["approved"])).blocks())
    assert len(parts) > 2
    assert parts[-1].notices == whole.notices
    for name, cells in as_lists(whole).items():
        assert [cell for part in parts for cell in as_lists(part)[name]] == cells


ODD_LINES = [
    *("", ",,", " , , ", "Total,,", "Note: made up", "x,,", " A , b , Y ", "\ufeffa,b,y", "\x1a"),
    *('1,"two\nlines",3', '1,"x, ""y""",3', '1, "x",3', '1,5" disk,3', '"",,""', "1,2,3,", ",,3"),
    *("1,2,3\r4,5,6", "é,\u00a0,\u00a0", "a,b,y", "1,2,y"),
]
FAULTY_LINES = ["1,2", "1,2,3,4", '1,"open,3', '1,"x"y,3', "1,\0,3", f"1,{'x' * 140_000},3"]


@pytest.mark.parametrize("seed", range(150))
def test_lines_that_are_parsed_in_bulk_read_as_they_do_one_by_one(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    lines = ["a,b,y", *(f"{row},é {row % 7}, {row % 2}" for row in range(400))]
    for _ in range(3):
        choices = FAULTY_LINES if rng.random() < 0.1 else ODD_LINES
        lines.insert(rng.integers(190, len(lines) + 1), choices[rng.integers(len(choices))])
    content = rng.choice(["\n", "\r\n"]).join([*lines, *[""] * rng.integers(3)])
    (tmp_path / "t").write_bytes(content.replace(",", rng.choice(list(text.SEPARATORS))).encode())

    def outcome():
        try:
            grid = read_table(tmp_path / "t", ["y"])
        except InputError as error:
            return str(error)
        return as_lists(grid), grid.notices

    monkeypatch.setattr(text, "_STRETCH_CHARACTERS", int(rng.integers(20, 300)))
    in_bulk = outcome()
    monkeypatch.setattr(text, "_has_one_row_a_line", lambda text, separator: False)
    assert in_bulk == outcome()


def test_an_endless_line_is_refused_where_rows_have_no_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_CHARACTERS", 1000)
    (tmp_path / "t").write_bytes(gzip.compress(b"a,y\n" + b"1," * 5000))
    with pytest.raises(InputError, match="line 2: it has 1,000 characters or more"):
        list(TableReader("t", {"t": tmp_path / "t"}, Format(["y"])).blocks())


def test_reading_a_file_or_a_frame_loads_no_service(tmp_path):
    (tmp_path / "t.csv").write_text("a,y\n1,2\n")
    program = """
import sys
from fairjudge.connectors.sources.source import Source
from fairjudge.connectors.tables.typed import read_frame
Source(sys.argv[1]).read(["y"])
read_frame({"y": [1, 2]})
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", program, tmp_path / "t.csv"], text=True)
    assert {"prefect", "mlflow", "sqlalchemy"} & set(loaded.split()) == set()
