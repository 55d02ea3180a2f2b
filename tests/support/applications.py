"""Made-up loan applications of any number of days, and a task that scores them."""

import os

import numpy as np
import pandas as pd

TASK = """\
defaults: fit
source: loans.csv
workspace: w
label: repaid
positive: yes
group: sex
max_gap: 0.1
method: fair-logistic
predict:
  rows: {rows}
  out: {out}
  schedule: 0 6 * * *
"""


def table(count, seed=0, lead_of_men=0.0):
    rng = np.random.default_rng(seed)
    is_man = rng.random(count) < 0.5
    level = rng.normal(size=count) + lead_of_men * is_man
    debt = rng.lognormal(8, 1, count) * (rng.random(count) < 0.3)
    region = rng.choice(["north", "south", "west"], count)
    merit = level - 0.8 * (debt > 0) + 0.6 * (region == "west") + rng.normal(0, 0.6, count)
    return pd.DataFrame(
        {
            "id": [f"A{seed}-{number}" for number in range(count)],
            "sex": np.where(is_man, "Male", "Female"),
            "income": (40_000 * np.exp(0.4 * level)).round(-2).astype(int),
            "debt": debt.astype(int),
            "region": region,
            "repaid": np.where(merit > 0, "yes", "no"),
        }
    )


def write_source(folder, rows):
    """The file looks old, so that a refresh need not wait to see whether it still grows."""
    rows.to_csv(folder / "loans.csv", index=False)
    os.utime(folder / "loans.csv", (0, 0))


def write_task(folder, rows="new.csv", out="sqlite:///bank.sqlite?table=decisions"):
    write_source(folder, table(4000))
    (folder / "loans.yaml").write_text(TASK.format(rows=rows, out=out))
    return folder / "loans.yaml"
