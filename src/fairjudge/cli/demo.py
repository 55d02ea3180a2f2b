"""`fairjudge demo`: the tables of the README and the guides, and the `fit` that the README shows.

The tables hold records of the Adult census data (Becker and Kohavi, 1996; CC BY 4.0).

    people.csv     12,000 people, of whom 120 have a label
    incomes.csv    the labels of all of them, to stand in for whoever would label more
    new.csv        1,000 others, without a label
    decisions.csv  6,000 others, with the decision of a made-up rule and a made-up month
"""

from importlib.resources import files
from pathlib import Path

from fairjudge.errors import InputError

FOLDER = Path("demo")
SETTINGS = {
    "label": "income",
    "positive": "high",
    "group": "sex",
    "out": FOLDER / "results",
    "workspace": FOLDER / "fairjudge-workspace",
}
_COLUMNS = {
    0: "Age",
    3: "Education",
    5: "Marital status",
    6: "Job",
    7: "Household",
    8: "Race",
    9: "Sex",
    10: "Capital gain",
    12: "Hours a week",
    14: "Income",
}


def write_tables(folder: Path) -> None:
    """Write the four tables into `folder`. Nothing is written if one would replace another file."""
    tables = {folder / name: content for name, content in _tables().items()}
    for path, content in tables.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(
                f"{path} exists, and differs from the demo's table of that name. Move it away, or "
                "start from another folder."
            )
    folder.mkdir(exist_ok=True)
    for path, content in tables.items():
        path.write_bytes(content)


def _tables() -> dict[str, bytes]:
    import pandas as pd

    adult = files("fairjudge") / "connectors/datasets/data/adult/adult.data.gz"
    census = pd.read_csv(adult, header=None, skipinitialspace=True, usecols=list(_COLUMNS))
    census = census.rename(columns=_COLUMNS)
    census["Income"] = census["Income"].map({">50K": "high", "<=50K": "low"})
    census.insert(0, "Person ID", census.index + 1)
    people = census[:12_000]
    past = census[13_000:19_000]
    is_chosen = (past["Hours a week"] > 45) | (past["Capital gain"] > 5000)
    frames = {
        "people.csv": people.assign(Income=people["Income"][::100]),
        "incomes.csv": people[["Person ID", "Income"]],
        "new.csv": census[12_000:13_000].drop(columns="Income"),
        "decisions.csv": past.assign(
            Decision=is_chosen.map({True: "high", False: "low"}),
            Month=["2026-01", "2026-02", "2026-03"] * 2000,
        ),
    }
    return {name: frame.to_csv(index=False).encode() for name, frame in frames.items()}
