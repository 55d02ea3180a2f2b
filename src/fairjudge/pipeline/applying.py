"""From new rows to the texts that a saved classifier puts in its prompt."""

from dataclasses import dataclass

import numpy as np

from fairjudge.connectors.store.classifier_file import SavedClassifier
from fairjudge.connectors.tables.grid import Grid
from fairjudge.core.arrays import Bools
from fairjudge.pipeline.column_facts import is_empty, unlike_the_run, with_blanks_as_in_run
from fairjudge.pipeline.new_rows import NewRows
from fairjudge.pipeline.row_texts import row_texts


@dataclass(frozen=True)
class Queries:
    texts: list[str]
    is_empty: Bools
    """Whether all of a row's shown columns are."""
    oddities: dict[str, Bools]
    """For each way in which values are unlike the run's, the rows that have it."""


def new_rows_of(saved: SavedClassifier) -> NewRows:
    return NewRows(saved.source, saved.reading, saved.row.columns)


def queries_for(saved: SavedClassifier, grid: Grid) -> Queries:
    facts, shown = saved.columns, saved.row.columns
    values = new_rows_of(saved).values(grid, list(facts))
    filled = {name: with_blanks_as_in_run(values[name], facts.get(name)) for name in shown}
    return Queries(
        row_texts(filled, saved.row_format).to_list(),
        np.all([is_empty(values[name], facts.get(name)).to_numpy() for name in shown], axis=0),
        {text: rows.to_numpy() for text, rows in unlike_the_run(values, facts).items()},
    )
