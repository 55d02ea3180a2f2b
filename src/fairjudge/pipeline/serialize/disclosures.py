"""What the shown columns give away besides their own values: the group, or who a person is."""

import numpy as np
import polars as pl
import pyarrow.compute as pc

from fairjudge.connectors.store.workspace import TableRef, Workspace
from fairjudge.documents import Proxy
from fairjudge.pipeline.records import RowsNote
from fairjudge.report.personal_details import personal_details_warning
from fairjudge.table.column import learn_columns
from fairjudge.table.column_ranking import held_out_recall
from fairjudge.table.row_texts import Columns, every_row, feature_columns

_MOST_ROWS = 2000
_FEWEST_IN_A_GROUP = 15
_MOST_VALUES = 20
# Of the way from chance to certainty: with two groups, a balanced accuracy of 70%.
_TELLING = 0.4


def disclosures(
    workspace: Workspace, rows: TableRef, shown: list[str]
) -> tuple[list[Proxy], list[str]]:
    """The proxies, the strongest first, and the warnings of both kinds. No test row counts."""
    note = workspace.read_note(rows, RowsNote)
    if note.splits["test"]:
        table = workspace.read(rows)
        train = table.filter(pc.equal(table["split"], "train"))
    else:  # Cross-validated. Its few labelled rows would hide a proxy.
        train = every_row(workspace, rows, ["group", "features"])
    columns = feature_columns(train, note.columns)
    found = [personal_details_warning(name, columns[name]) for name in shown]
    sample = np.sort(np.random.default_rng(0).permutation(len(train))[:_MOST_ROWS])
    others = {name: columns[name].gather(sample) for name in shown if name not in note.protected}
    proxies = []
    for name in note.protected:
        is_cut = columns[name].n_unique() > _MOST_VALUES
        groups = pl.Series(train["group"]) if is_cut else columns[name]
        proxies += _proxies(name, groups.gather(sample), others)
    proxies.sort(key=lambda proxy: -proxy["balanced_accuracy"])
    found += [
        f"The column {proxy['column']} is a proxy for {proxy['protected']}: alone, it tells the group "
        f"with a balanced accuracy of {proxy['balanced_accuracy']:.0%}. --drop leaves it out."
        for proxy in proxies
    ]
    return proxies, [warning for warning in found if warning]


def _proxies(protected: str, groups: pl.Series, others: Columns) -> list[Proxy]:
    _, codes, sizes = np.unique(groups.to_numpy(), return_inverse=True, return_counts=True)
    kept = np.flatnonzero(sizes[codes] >= _FEWEST_IN_A_GROUP)
    present, codes = np.unique(codes[kept], return_inverse=True)
    if len(present) < 2:
        return []
    chance = 1 / len(present)
    read_as = learn_columns(others)
    recalls = {
        name: held_out_recall(read_as[name], cells.gather(kept).to_list(), codes)
        for name, cells in others.items()
    }
    return [
        {"column": name, "protected": protected, "balanced_accuracy": recall}
        for name, recall in recalls.items()
        if recall >= chance + _TELLING * (1 - chance)
    ]
