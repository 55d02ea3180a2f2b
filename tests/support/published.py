"""Made-up rows in the publishers' formats."""

import numpy as np


def csv_text(header, rows):
    return "".join(",".join(map(str, row)) + "\r\n" for row in [header.split(), *rows])


def compas(count=300):
    rng = np.random.default_rng(0)
    header = (
        "id sex age race juv_fel_count decile_score juv_misd_count juv_other_count priors_count "
        "days_b_screening_arrest c_charge_degree c_charge_desc decile_score priors_count "
        "two_year_recid"
    )
    rows = []
    for n in range(count):
        race = "Hispanic" if n % 10 == 9 else ["Caucasian", "African-American"][n % 2]
        days, label = "" if n % 50 == 4 else -1, rng.integers(2)
        rows.append([n, "Male", 20 + n % 47, race, 0, 3, 1, 2, n, days, "F", '"a, b"', 3, n, label])
    return csv_text(header, rows)


def law_school(count=200):
    header = (
        "decile1b decile1 cluster lsat ugpa zfygpa DOB_yr zgpa fulltime fam_inc gender parttime "
        "race1 pass_bar tier index6040"
    )
    races = ["white", "black", "white", "asian"]
    rows = [
        [2, 9, 1, 39, 3.6, 7, 68, "" if n == 3 else 0.82, 1, 3, "female", 0, races[n % 4],
         int(n % 3 > 0), 4, 817.894717 + (n > 1) * n]
        for n in range(count)
    ]  # fmt: skip
    return csv_text(header, rows)


def census(*changes):
    person = {"RT": "P", "PWGTP": 5, "AGEP": 49, "COW": 1, "MAR": 1, "RELP": "00", "SCHL": 21}
    person |= {"SEX": 1, "WKHP": 40, "OCCP": "0010", "PINCP": 60000, "POBP": "048", "RAC1P": 1}
    return csv_text(" ".join(person), [(person | change).values() for change in changes])
