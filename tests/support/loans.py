"""A made-up table of loan applications, a model for it, and the ways that people save tables."""

import csv
import gzip
import io
import json
import os
import re
import zlib

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

TASK = {"label": "approved", "positive": "yes", "group": "sex"}
SMALL = {
    "model": "python:tests.support.loans:model",
    "embedder": "python:tests.support.models:embed",
    "jury_size": 5,
    "candidates": 12,
    "k": 2,
}


def table(count=400):
    rng = np.random.default_rng(0)
    rows = [["age", "sex", "zip", "income", "rate", "region", "note", "approved"]]
    for _ in range(count):
        income = int(rng.integers(10, 100))
        rows.append(
            [
                str(rng.integers(18, 80)),
                str(rng.choice(["Female", "Male"])),
                f"{rng.integers(2100, 2110):05}",
                str(income * 1000),
                f"{rng.integers(4, 40) / 4:.2f}",
                str(rng.choice(["north", "south", "west"])),
                str(rng.choice(["pays late, often", "café owner", 'says "soon"', "", "=1+1"])),
                "yes" if income + rng.normal(0, 20) > 55 else "no",
            ]
        )
    return rows


def model(prompts, labels):
    """Favours high incomes and, a little, men. Any change to a prompt moves its scores."""
    scores = []
    for prompt in prompts:
        row = prompt.rsplit("\n", 1)[1]
        income = int(re.search(r"\b(\d+)000\b", row)[1])
        level = (income - 55) / 25 + 0.6 * ("Male" in row) - 0.3
        noise = np.random.default_rng(zlib.crc32(prompt.encode())).normal(0, 0.1, len(labels))
        scores.append(level * np.arange(len(labels)) + noise)
    return scores


asked = []


def mortal(prompts, labels):
    """Fails once it has been asked $LIFE prompts."""
    if len(asked) >= int(os.environ.get("LIFE", 10**9)):
        raise RuntimeError("power cut")
    asked.extend(prompts)
    return model(prompts, labels)


def reluctant(prompts, labels):
    """Ranks as well, but never says yes."""
    return np.array(model(prompts, labels)) - [0, 4]


def _with_noise(prompts, labels, width):
    noise = [zlib.crc32(prompt.encode()) / 2**32 - 0.5 for prompt in prompts]
    return np.array(model(prompts, labels)) + np.outer(noise, [0, width])


def steady(prompts, labels):
    """Between `model` and `hasty`."""
    return _with_noise(prompts, labels, 3)


def hasty(prompts, labels):
    """Worse than `model`, and still clearly better than chance."""
    return _with_noise(prompts, labels, 5)


def careless(prompts, labels):
    return _with_noise(prompts, labels, 12)


def agrees_with_run(answers, result):
    """Whether `answers`, for every row of the table, repeat the run's on its test rows."""
    tested = pq.read_table(f"{result['out']}/predictions.parquet").to_pydict()
    return answers["prediction"][tested["row_id"]].tolist() == tested["prediction"]


def delimited(rows, separator=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **options).writerows(rows)
    return text.getvalue()


def write_csv(path, rows):
    path.write_bytes(delimited(rows).encode())
    return path


def frame(rows):
    return pd.DataFrame(rows[1:], columns=rows[0])


def arrow(rows):
    return pa.table(dict(zip(rows[0], zip(*rows[1:], strict=True), strict=True)))


def _xlsx(path, rows):
    book = openpyxl.Workbook()
    book.active["A1"] = "Read me first"
    sheet = book.create_sheet("Data")
    for row in [["Loans"], [], *rows]:
        sheet.append(row)
    for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
        cell.data_type = "s"
    book.save(path)


def _duckdb(path, rows):
    with duckdb.connect(path) as connection:
        connection.from_arrow(arrow(rows)).create("loans")


def _json_lines(rows):
    return "".join(json.dumps(dict(zip(rows[0], row, strict=True))) + "\n" for row in rows[1:])


def _typed_around(rows):
    blank = [""] * len(rows[0])
    return [["Loans", *blank[1:]], [], *rows[:3], blank, rows[0], [], *rows[3:], ["Source: bank"]]


def _decimal_commas(rows):
    return [[re.sub(r"^(\d+)\.(\d+)$", r"\1,\2", cell) for cell in row] for row in rows]


def _bytes(make):
    return lambda path, rows: path.write_bytes(make(rows))


FORMS = {
    "semicolons": _bytes(lambda rows: delimited(rows, ";").encode()),
    "tabs": _bytes(lambda rows: delimited(rows, "\t").encode()),
    "declared separator": _bytes(lambda rows: ("sep=|\n" + delimited(rows, "|")).encode()),
    "all quoted": _bytes(lambda rows: delimited(rows, quoting=csv.QUOTE_ALL).encode()),
    "decimal commas": _bytes(lambda rows: delimited(_decimal_commas(rows), ";").encode()),
    "typed around": _bytes(lambda rows: delimited(_typed_around(rows)).encode()),
    "spaces": _bytes(lambda rows: delimited([[f" {c} " for c in row] for row in rows]).encode()),
    "capital names": _bytes(lambda r: delimited([[*map(str.upper, r[0])], *r[1:]]).encode()),
    "gzip": _bytes(lambda rows: gzip.compress(delimited(rows).encode())),
    "json lines": _bytes(lambda rows: _json_lines(rows).encode()),
    "gzipped json lines": _bytes(lambda rows: gzip.compress(_json_lines(rows).encode())),
    **{
        encoding: _bytes(lambda rows, encoding=encoding: delimited(rows).encode(encoding))
        for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")
    },
    "parquet": lambda path, rows: pq.write_table(arrow(rows), path),
    "xlsx": _xlsx,
    "duckdb": _duckdb,
}


def with_column(name, make, rows=None):
    header, *rows = rows or table()
    if name not in header:
        return [[*header, name], *([*row, make(n, row)] for n, row in enumerate(rows))]
    at = header.index(name)
    return [header, *([*row[:at], make(n, row), *row[at + 1 :]] for n, row in enumerate(rows))]


def lending(count=6000):
    """Men earn more, and nearly all live in the east. `id` and `race` should not be read."""
    rows = table(count)
    rows = with_column("income", lambda n, r: str(int(r[3]) + 20_000 * (r[1] == "Male")), rows)
    rows = with_column("region", lambda n, r: "east" if r[1] == "Male" and n % 9 else r[5], rows)
    return [["id", "race", *rows[0]], *([f"A{n}", "ab"[n % 2], *r] for n, r in enumerate(rows[1:]))]
