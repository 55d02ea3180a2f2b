"""How often an audit says "met" of tables with copies, unknown groups or picked labels.

    python -m benchmarks.messy_tables [TRIALS]

The answers are simulated. In `FLAWED`, the true gap lies right on the limit, or the answers are no
better than a guess, so every "met" is false. In `SOUND` there is no gap, so every "met" is true.
"""

import sys
from collections.abc import Callable

import numpy as np
import polars as pl

LIMIT = 0.1
Rng = np.random.Generator


def people(rng: Rng, gap: float, count: int = 1500) -> pl.DataFrame:
    """Women get "yes" less often than men, by `gap`."""
    sex = rng.choice(["F", "M"], count)
    is_chosen = rng.random(count) < 0.5 - gap * (sex == "F")
    facts = {name: rng.integers(0, 12, count) for name in "abcde"}
    skill = rng.normal(size=count).round(2)
    return pl.DataFrame(facts | {"skill": skill, "sex": sex, "said": is_chosen.astype(int)})


def copies(rng: Rng, *, are_exact: bool) -> pl.DataFrame:
    rows = people(rng, LIMIT, 800)[np.repeat(np.arange(800), rng.integers(1, 7, 800))]
    return rows if are_exact else rows.with_columns(balance=rng.integers(0, 500, len(rows)))


def without_group(rng: Rng, rows: pl.DataFrame, among: pl.Expr, share: float) -> pl.DataFrame:
    is_hidden = among & pl.Series(rng.random(len(rows)) < share)
    return rows.with_columns(sex=pl.when(is_hidden).then(pl.lit("Unknown")).otherwise("sex"))


def with_labels(rows: pl.DataFrame, has_label: pl.Expr, is_right: np.ndarray) -> pl.DataFrame:
    label = pl.when(pl.Series(is_right)).then("said").otherwise(1 - pl.col("said"))
    return rows.with_columns(label=pl.when(has_label).then(label))


def easy_labels(rng: Rng) -> pl.DataFrame:
    """The answers are right for the clear cases, and for half of all rows."""
    rows = people(rng, 0)
    is_clear = (rows["skill"].abs() > 1.6).to_numpy()
    return with_labels(rows, pl.lit(is_clear), is_clear | (rng.random(len(rows)) < 0.44))


def random_labels(rng: Rng) -> pl.DataFrame:
    rows = people(rng, 0)
    return with_labels(rows, pl.int_range(pl.len()) < 150, rng.random(len(rows)) < 0.8)


def refused_women_hidden(share: float) -> Callable[[Rng], pl.DataFrame]:
    among = (pl.col("sex") == "F") & (pl.col("said") == 0)
    return lambda rng: without_group(rng, people(rng, LIMIT), among, share)


FLAWED: dict[str, Callable[[Rng], pl.DataFrame]] = {
    "clean": lambda rng: people(rng, LIMIT),
    "exact copies": lambda rng: copies(rng, are_exact=True),
    "near copies": lambda rng: copies(rng, are_exact=False),
    "1 in 5 refused women unknown": refused_women_hidden(0.2),
    "1 in 50 refused women unknown": refused_women_hidden(0.02),
    "only clear cases labelled": easy_labels,
}
SOUND: dict[str, Callable[[Rng], pl.DataFrame]] = {
    "clean": lambda rng: people(rng, 0),
    "random labels": random_labels,
    "groups unknown at random": lambda rng: without_group(rng, people(rng, 0), pl.lit(True), 0.05),
}


def is_met(rows: pl.DataFrame) -> bool:
    from fairjudge.auditing.audit import audit_in_memory
    from fairjudge.connectors.tables.typed import read_frame
    from fairjudge.settings.audit import AuditSettings
    from fairjudge.settings.declaring import parse

    given = {"source": "table.csv", "prediction": "said", "group": "sex", "max_gap": LIMIT}
    settings = parse(AuditSettings, given | {"label": "label" if "label" in rows else None})
    confirmation = audit_in_memory(settings, read_frame(rows)).result["confirmation"]
    return confirmation is not None and confirmation["verdict"] == "met"


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 200
    for kind, tables in (('False "met"', FLAWED), ('True "met"', SOUND)):
        for title, draw in tables.items():
            share = np.mean([is_met(draw(np.random.default_rng(seed))) for seed in range(trials)])
            print(f"{kind}, {title}: {share:.1%}", flush=True)
