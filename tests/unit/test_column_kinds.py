"""A column's kind is learned from ordinary messy values, and its numbers are the ones meant."""

import json
import uuid
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from fairjudge import InputError
from fairjudge.model.blend.table import encode_table
from fairjudge.table.column import Column, learn_columns
from fairjudge.table.sensitive import looks_like_age, looks_sensitive
from tests.support.models import embed

ROWS = 300
PAY = np.random.default_rng(0).choice(np.arange(200, 2_000_000), ROWS, replace=False).tolist()
START = datetime(2019, 1, 1)


def learned(values, name="x", **options):
    column = learn_columns({name: pl.Series(values, dtype=pl.String)}, **options)[name]
    return Column.model_validate_json(column.model_dump_json())


def continental(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "write",
    [
        *(form.format for form in ["{}", "${:,}", "{:,.2f}", "£ {:,}", "{} €", "USD {:,}"]),
        *(form.format for form in ["{:,} USD", "{}%", "{} kg", "{}km/h", "{}元", "R$ {}"]),
        lambda n: f"{n:,}".replace(",", "\u202f"),
        lambda n: f"CHF {n:,}".replace(",", "'"),
        lambda n: f"{continental(n)} EUR",
        lambda n: f"${n / 1000}k",
        lambda n: f"${n}" if n % 3 == 0 else str(n),
        lambda n: f"{n} days" if n % 3 else f"{n} day",
    ],
)
def test_amounts_are_read_as_the_numbers_that_were_written(write):
    cells = [write(number) for number in PAY]
    column = learned(cells[:200])
    assert column.kind == "number"
    assert column.numbers(cells) == pytest.approx(PAY)
    assert not any(read.doubt for read in column.read(cells[200:]).values())


@pytest.mark.parametrize(
    "form", ["({:,})", "(${:,})", "$({:,})", "-${:,}", "$-{:,}", "{:,}-", "−{}"]
)
def test_negative_amounts_keep_their_sign(form):
    cells = [form.format(n) if n % 4 == 0 else f"{n:,}" for n in PAY]
    column = learned(cells[:200])
    assert column.numbers(cells).tolist() == [-n if n % 4 == 0 else n for n in PAY]
    assert not any(read.doubt for read in column.read(cells[200:]).values())


@pytest.mark.parametrize("numbers", [PAY, [1, 2, 3] * 40])
def test_blanks_and_errors_among_numbers_are_no_numbers(numbers):
    odd = [None, "missing", "n/a", "inf", "-inf", "#DIV/0!", "#VALUE!", "-", "?", "pending"]
    cells = [*map(str, numbers), *odd]
    column = learned(cells)
    assert column.kind == "number"
    np.testing.assert_array_equal(column.numbers(cells), [*numbers, *[np.nan] * len(odd)])


def test_one_mistyped_cell_does_not_change_the_others():
    cells = ["1.250", "3.125", "17.500", "1e3", "12,5"]
    assert learned(cells).numbers(cells[:4]).tolist() == [1.25, 3.125, 17.5, 1000]


def test_a_placeholder_that_the_run_had_is_no_surprise():
    column = learned([*(f"{n} kg" for n in PAY), "-"])
    assert column.read(["-"])["-"] == ("-", None)


@pytest.mark.parametrize(
    "write",
    ["${:,}".format, "{}%".format, lambda n: f"{START + timedelta(minutes=n):%d %b %Y %H:%M}"],
)
def test_a_head_gets_the_same_features_however_the_numbers_are_written(write):
    def features(cells):
        table = encode_table([{"x": cell} for cell in cells], [learned(cells)], embed)
        return table.blocks[0].features

    written = features([*map(write, PAY), "missing"])
    assert np.array_equal(written, features([*map(str, PAY), "missing"]))


def test_an_amount_in_another_unit_is_not_read():
    column = learned([f"{n} kg" for n in PAY])
    assert np.isnan(column.numbers(["12 lb"])).all()
    assert column.read(["12 lb"])["12 lb"].doubt


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %B %Y", "%b %d, %Y", "%d-%b-%y"),
        *("%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S.%f", "%m/%d/%Y %I:%M %p", "%Y年%m月%d日"),
        *("%A, %B %d, %Y", "%a %b %d %H:%M:%S %Y", "%Y-%m", "%B %Y", "%d%b%Y", "%Y-%m-%dT%H:%MZ"),
    ],
)
def test_dates_are_read_as_strptime_reads_them(form):
    cells = [(START + timedelta(minutes=number)).strftime(form) for number in PAY]
    days = [(datetime.strptime(c, form) - datetime(1970, 1, 1)) / timedelta(1) for c in cells]
    column = learned([*cells[:200], None, "n/a"])
    assert column.kind == "date"
    assert column.numbers(cells) == pytest.approx(days, abs=1e-6)
    assert not any(read.doubt for read in column.read(cells[200:]).values())


@pytest.mark.parametrize(
    "rising",
    [
        ["2024-01-05T10:00+02:00", "2024-01-05T09:00Z", "2024-01-05 05:00:00-0500"],
        ["Q4 2023", "Q1 2024", "2024-Q2"],
        ["12:05 AM", "9:30 am", "12:10 PM", "17:00"],
        ["31st December 2023", "2024-01-02", "Jan 3, 2024", "13/01/2024", "01/02/2024"],
    ],
)
def test_zones_quarters_times_and_mixed_formats_keep_their_order(rising):
    assert (np.diff(learned(rising).numbers(rising)) > 0).all()


def notes(words, gap, count=ROWS, length=9):
    rng = np.random.default_rng(0)
    return [gap.join(rng.choice(words.split(), length)) for _ in range(count)]


ENGLISH = "kind rude slow quick the staff office was today again"
UNSPACED = [
    "满意 热情 糟糕 冷淡 今天 我们 柜台 服务",
    "とても 親切 でした 遅い 窓口 スタッフ は また",
    "บริการ ดีมาก ช้า พนักงาน วันนี้ สุภาพ ไม่ดี อีกครั้ง",
]


@pytest.mark.parametrize(
    "cells",
    [
        notes(ENGLISH, " "),
        *(notes(words, "") for words in UNSPACED),
        notes(ENGLISH, " ", 50, 4) + [None] * 900,
        notes(ENGLISH, " ", 50, 4) + ["No comment"] * 900,
        notes(ENGLISH, " ", 50, 4) * 6,
        notes(ENGLISH, " ", 30) * 50,
    ],
)
def test_notes_are_prose_in_any_script_however_sparse_or_repeated(cells):
    column = learned(cells)
    assert column.kind == "text"
    assert column.is_prose


@pytest.mark.parametrize("words", UNSPACED)
def test_a_word_is_a_feature_without_spaces_around_it(words):
    cells = notes(words, "")
    column = learned(cells)
    [encoding] = encode_table([{"x": cell} for cell in cells], [column], embed).encodings
    word = words.split()[0][:3]
    has_feature = encoding.encode(cells)[:, encoding.words.index(word)].toarray().ravel() > 0
    assert has_feature.tolist() == [word in cell for cell in cells]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", [*map(str, range(ROWS)), None], "identifier"),
        ("x", [f"A-{n}" for n in PAY], "identifier"),
        ("x", [f"{n:08}" for n in PAY], "identifier"),
        ("x", [str(uuid.UUID(int=n**5)) for n in PAY] * 3, "identifier"),
        ("x", [f"p{n}@example.org" for n in PAY] * 3, "identifier"),
        ("x", [json.dumps([n / 7, -n / 1e12, 1]) for n in PAY], "identifier"),
        ("customerid", [*map(str, PAY)], "identifier"),
        ("full name", [f"Ann Lee{n}" for n in PAY], "identifier"),
        ("x", [*map(str, PAY)], "number"),
        ("x", [f"{n}.00" for n in range(ROWS)], "number"),
        ("amount paid", [*map(str, range(ROWS))], "number"),
        ("x", ["9th", "10th", "Masters", "Some college", "Doctorate"] * 40, "category"),
        ("x", ["18-25", "26-35", "36-50", "50+"] * 40, "category"),
        ("x", ["12A", "12B", "14C", "15D"] * 40, "category"),
        ("x", ["1.2.3", "1.2.4", "2.1.1"] * 40, "category"),
        ("x", ["北京市", "上海市", "乌鲁木齐市"] * 40, "category"),
        ("x", [None] * 40, "category"),
        ("x", [], "category"),
    ],
)
def test_identifiers_are_told_from_amounts_and_categories(name, cells, kind):
    assert learned(cells, name).kind == kind


def test_a_given_kind_overrules_the_values():
    column = learned(["02134", "90210"] * 20, kinds={"x": "category"})
    assert column.kind == "category"
    assert np.isnan(column.numbers(["02134"])).all()
    assert column.read(["2134"])["2134"].text == "02134"
    assert learned([*map(str, range(ROWS))], kinds={"x": "number"}).numbers(["7"]) == [7]


@pytest.mark.parametrize("kind", ["number", "date"])
def test_a_kind_that_cannot_hold_is_refused(kind):
    with pytest.raises(InputError, match=f"--type x={kind}: .* such as Leeds. Write them"):
        learned(["Leeds", "Leeds", "York"], kinds={"x": kind})


@pytest.mark.parametrize("kind", [None, "number", "date", "category", "text", "identifier"])
def test_any_cells_give_a_column_that_reads_them_as_written_or_a_refusal(kind):
    rng = np.random.default_rng(0)
    pieces = [*"0123456789" * 3, *"+-.,e:/ (%$", "kg", "Jan", "2024-", "満", "n/a"]
    for count in (0, 1, 2, 5, 5, 30):
        cells = ["".join(rng.choice(pieces, rng.integers(1, 5))) for _ in range(count)]
        try:
            column = learned([*cells, None], kinds={"x": kind} if kind else {})
        except InputError:
            assert kind in ("number", "date")
            continue
        assert not np.isinf(column.numbers(cells)).any()
        assert [column.read([cell])[cell].text for cell in cells] == cells


def test_the_description_gives_the_format_and_no_value():
    assert learned(["$40,100", "$50,900", "-"]).describe().startswith("like $12,345; 1 unreadable")
    assert learned(["13/01/2024", "01/02/2024"]).describe() == "day-month-year"


@pytest.mark.parametrize(
    "name",
    [
        *("native_country", "date_of_birth", "birthplace", "applicantGender", "applicantrace"),
        *("Race", "race/ethnicity", "sex2", "is_disabled", "Place of Birth", "dateofbirth"),
    ],
)
def test_a_sensitive_name(name):
    assert looks_sensitive(name)


@pytest.mark.parametrize(
    "name",
    ["alternative score", "birth_weight", "race_time", "essex", "grace", "account_disabled"],
)
def test_a_harmless_name(name):
    assert not looks_sensitive(name)


def test_only_a_persons_age_is_an_age():
    of_people = ["age", "Age Group", "applicant_age", "customerAge", "dob", "age of the driver"]
    of_things = ["car_age", "account age", "age_of_building", "mileage", "page", "agent"]
    assert [*filter(looks_like_age, of_people + of_things)] == of_people
