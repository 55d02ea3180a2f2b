"""One table of loans twice: as a program would write it, and as an office does."""

import zlib

import numpy as np
import pandas as pd


def clean(count, seed):
    """The pay, the debt and the day of joining each tell a part of the label."""
    rng = np.random.default_rng(seed)
    pay, debt, joined = rng.normal(size=(3, count))
    merit = pay - debt + joined + rng.normal(0, 0.3, count)
    return pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], count),
            "pay": (50_000 + 9000 * pay).astype(int),
            "debt": (40 + 8 * debt).round(1),
            "joined": (2000 + 400 * joined).astype(int),
            "approved": np.where(merit > 0, "yes", "no"),
        }
    )


def messy(count, seed):
    """The rows of `clean`, with a few blanks, an id and a sparse note that tells nothing."""
    rows, rng = clean(count, seed), np.random.default_rng(seed)
    words = ["café", "owner", "called", "about", "the", "façade", "again", "déjà", "paid"]
    notes = [" ".join(rng.choice(words, 8)) if row % 6 == 0 else None for row in range(count)]
    days = pd.Timestamp("2015-01-01") + pd.to_timedelta(rows["joined"], "D")
    rows = rows.assign(
        pay=rows["pay"].map("${:,}".format).where(rows.index % 50 != 7),
        debt=rows["debt"].map("{:.1f}%".format).where(rows.index % 70 != 9, "n/a"),
        joined=days.dt.strftime("%d/%m/%Y"),
        note=notes,
    )
    rows.insert(0, "ref", [f"LN-{seed}{row:05}" for row in range(count)])
    return rows


def with_labels(rows, count):
    return rows.assign(approved=rows["approved"].where(rows.index < count))


def write_export(path, rows):
    """Save it from a spreadsheet, after two people have labelled some rows in their own ways."""
    is_ann = rows.index % 3 == 0
    rows = rows.assign(
        approved=rows["approved"].mask(is_ann, rows["approved"].str[0].str.upper()),
        annotator=pd.Series(np.where(is_ann, "Ann", "Bo")).where(rows["approved"].notna()),
    )
    path.write_bytes((rows.to_csv(index=False) + "\nChecked in Zürich\n").encode("cp1252"))
    return path


def clueless(prompts, labels):
    """A model that knows nothing. Any change to a prompt moves its scores."""
    return [[-1 - zlib.crc32((word + one).encode()) / 2**32 for word in labels] for one in prompts]
