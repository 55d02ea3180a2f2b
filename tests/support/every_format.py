"""Applications with a column of each kind and format, and new values for each column."""

from functools import cache

import numpy as np
import pandas as pd

from tests.support.in_memory import fit, run

AWKWARD = 'it\'s "a" \\ name; -- $1 %s'
HOMES = ["Rent", "rent", "Own home", "Café", "O'Brien's", "Ост", "x'); DROP TABLE t; --", "a\\"]
BLANKS = [None, "", "  ", "NA", "n/a", "NULL", "missing", "nan", "unknown", "UNKNOWN", "?"]
NEW_VALUES = {
    "age": ["41", " 41 ", "+41", "41.0", "041", "4.1e1", "41.5", "0.041", "-3", "900", "1e99", "x"],
    "pay": ["40100", "$40100.50", "$ 40,100", "40,100$", "40.100", "€40,100", "-$5", "$9,000,000"],
    "debt": ["41.5%", "41.5 %", "41%", "41.5", "-41%", "900%", "high"],
    "balance": ["(1,200)", "-1200", "1.2k", "$-1,200.5", "USD 1,200", "1200-", "9M", "1200 kg"],
    "weight": ["71 kg", "71kg", "71.5 KG", "71 kgs", "71", "71 lb", "7100 kg"],
    "fee": ["1.250", "1.250,5 €", "1250,50", "1 250,5 €", "1250.5", "12,5", "9.000.000"],
    "rate": ["1,5", "1.5", "1,250", "1.234,5", "2"],
    "joined": ["05/01/2020", "5/1/2020", "2020-01-05", "29/02/2020", "29/02/2021", "01/01/1700"],
    "seen": ["2020-03-05", "2020-03-05T09:30", "2020-03-05 9:30 PM", "2020-03-05 09:30:15.5-05:30"],
    "born": ["05-Jan-69", "05-JAN-70", "1985-06-01", "31-Apr-85"],
    "quarter": ["Q3 2019", "q1 2021", "2020-05-05", "Q5 2020"],
    "hour": ["9:05", "12:00 am", "12:30 pm", "23:59:59"],
    "home": [
        "RENT",
        "own  HOME",
        "CAFÉ",
        "O’Brien’s",
        "ОСТ",
        "boat",
        "Zürich",
        "東京",
        "a\\\\",
        "'",
    ],
    "zip": ["2103", "2103.0", "02103", "99999", "abc"],
    "plan": ["1", "01", "2.0", "-9.0", "basic", "Basic", "7"],
    "household": ["wife", "HUSBAND", "Daughter", "son", "Spouse", "lodger"],
    "code": ["1", "2.0", "3", "4"],
    "tags": ['["a", "b"]', '["A"]', '["z"]'],
    "insured": ["true", "FALSE", "yes"],
    AWKWARD: ["A", "b", "c"],
}
"""Values that the exported query must treat just as `predict` does."""


def table(count, seed):
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=(12, count))
    age, pay, debt, balance, weight, fee, rate, joined, seen, born, quarter, hour = normal
    is_man = rng.random(count) < 0.5
    merit = normal.sum(axis=0) + rng.normal(size=count)

    def dates(start, days, form):
        return (pd.Timestamp(start) + pd.to_timedelta(days, "D")).strftime(form)

    def with_commas(text):
        return text.translate(str.maketrans(",.", ".,"))

    rows = {
        "age": (45 + 8 * age).astype(int).astype(str),
        "pay": [f"${n:,.0f}" if n < 62_000 else None for n in 50_000 + 9000 * pay],
        "debt": [f"{n:.1f}%" if n > 30 else "unknown" for n in 40 + 8 * debt],
        "balance": [f"${n:,.2f}" if n > 0 else f"(${-n:,.2f})" for n in 1000 * balance],
        "weight": [f"{n:.1f} kg" for n in 75 + 9 * weight],
        "fee": [with_commas(f"{n:,.2f} €") for n in 1500 + 300 * fee],
        "rate": [f"{n:.3f}" for n in 3 + rate / 2],
        "joined": dates("2020-01-01", 400 * joined, "%d/%m/%Y"),
        "seen": dates("2020-03-05", seen, "%Y-%m-%d %H:%M:%S"),
        "born": dates("1985-01-01", 1500 * born, "%d-%b-%y"),
        "quarter": [f"Q{n % 4 + 1} {n // 4}" for n in (8080 + 5 * quarter).astype(int)],
        "hour": dates("2020-01-01 12:00", hour / 10, "%H:%M"),
        "home": rng.choice([*HOMES, None], count),
        "zip": [f"0{n}" for n in rng.integers(2100, 2110, count)],
        "plan": rng.choice(["1", "2", "-9"], count),
        "household": np.where(age > 0, np.where(is_man, "Husband", "Wife"), "Son"),
        "code": np.where(pay > 0, np.where(is_man, "1", "2"), "3"),
        "tags": rng.choice(['["a"]', '["b"]', '["c"]'], count),
        "insured": rng.choice(["true", "false"], count),
        AWKWARD: rng.choice(["a", "b", "NA"], count),
        "sex": np.where(is_man, "M", "F"),
        "repaid": np.where(merit > 0, "it's repaid", "not \\ repaid"),
        "grade": np.array(["c", "b", "a"])[np.digitize(merit, [-2, 1])],
    }
    return pd.DataFrame(rows).astype(object)


@cache
def fitted(kind):
    """Fit a `blend`, a `logistic`, or a blend of `three labels`."""
    rows = table(400, 0).drop(columns="repaid" if kind == "three labels" else "grade")
    settings = {"label": rows.columns[-1], "group": "sex", "max_gap": 0.2}
    settings |= {"decode": ["plan=1:basic,2:plus,-9:refused"], "type": ["zip=category"]}
    if kind != "three labels":
        settings["positive"] = "it's repaid"
    if kind == "logistic":
        return run(rows, **settings, method=kind, model=None).saved
    return fit(rows, **settings).saved


def with_each(values_by_column):
    """Make a row for each of these values, whose other cells are usual."""
    cells = [(name, value) for name, values in values_by_column.items() for value in values]
    rows = table(len(cells), 1).replace({"unknown": "40.0%"}).drop(columns=["repaid", "grade"])
    for row, (name, value) in enumerate(cells):
        rows.loc[row, name] = value
    return rows


def new_rows():
    """Usual rows, the new values and the blanks in each column, and a row that is all empty."""
    rows = with_each({name: [*values, *BLANKS] for name, values in NEW_VALUES.items()})
    return pd.concat([rows, pd.DataFrame([dict.fromkeys(rows)])], ignore_index=True)


def mistyped_rows(seed, count):
    """For each column, `count` values that each had a few characters added, lost or changed."""
    rng = np.random.default_rng(seed)
    characters = list("0011259..,,--+ /:'’()$€%kMeETtsS\t\xa0\u200b\u0301éÉß１Σ[{")
    usual = table(20, seed)

    def mistyped(text):
        for _ in range(rng.integers(1, 3)):
            at = rng.integers(len(text) + 1)
            added = rng.choice(characters) if rng.random() < 0.7 else ""
            text = text[:at] + added + text[at + rng.integers(2) :]
        return text

    return with_each(
        {
            name: [mistyped(str(v)) for v in rng.choice([*values, *usual[name].dropna()], count)]
            for name, values in NEW_VALUES.items()
        }
    )
