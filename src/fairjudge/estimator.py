"""fairjudge as a scikit-learn classifier."""

import tempfile
import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)

from fairjudge.addresses import place_of
from fairjudge.api import run
from fairjudge.classifier import Classifier
from fairjudge.connectors.tables.grid import plain
from fairjudge.connectors.tables.typed import read_frame, value_text
from fairjudge.connectors.unrecorded import unrecorded
from fairjudge.core.arrays import Floats
from fairjudge.core.fairness.metrics import softmax
from fairjudge.errors import InputError, ModelError
from fairjudge.model.file import SavedClassifier
from fairjudge.model.problem import Predictions
from fairjudge.pipeline.predict.queries import queries_for
from fairjudge.progress import quiet
from fairjudge.settings.field_types import comma_separated
from fairjudge.table.labelling import OBVIOUS_POSITIVES
from fairjudge.table.spelling import category_key
from fairjudge.verdicts.judging import advises_against


class _BadData(InputError, ValueError):
    """scikit-learn expects a ValueError."""


class FairPromptClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Finds a classifier and one threshold for all groups, within `max_gap`.

    The parameters are those of `fairjudge.run`, and `settings` holds any others. Without a
    `workspace`, nothing is kept on disk. After `fit`, `result_` is what `fairjudge.run` returns,
    and `classifier_` what `fairjudge.load` does.
    """

    def __init__(
        self,
        model: Any = None,
        *,
        max_gap: float | None = 0.05,
        k: int = 8,
        method: Any = "judge-plus",
        template: str = "pattern",
        fairness: str = "demographic-parity",
        max_features: int | None = None,
        budget: int | None = None,
        label_words: Any = None,
        embedder: Any = None,
        seed: int = 0,
        workspace: str | Path | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.max_gap = max_gap
        self.k = k
        self.method = method
        self.template = template
        self.fairness = fairness
        self.max_features = max_features
        self.budget = budget
        self.label_words = label_words
        self.embedder = embedder
        self.seed = seed
        self.workspace = workspace
        self.settings = settings

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None) -> Self:
        """`sensitive_features` is one column or several. The model sees them only if `X` has them.

        A row whose `y` is None or NaN has no label. `method="blend"` learns from such rows too.
        """
        if sensitive_features is None:
            raise InputError("fit needs each row's group. Give it as sensitive_features.")
        table = _frame(_two_dimensional(X))
        check_consistent_length(table, y, sensitive_features)
        target, y = getattr(y, "name", None), _with_blanks(y)
        known = pd.Series(y[~pd.isna(y)]).infer_objects().to_numpy() if pd.isna(y).any() else y
        check_classification_targets(known)
        self.n_features_in_, self.classes_ = table.shape[1], np.unique(known)
        if len(self.classes_) < 2:
            raise _BadData("y holds only one class, or none. A classifier needs at least two.")
        self.feature_names_in_ = table.columns.to_numpy(object)
        # A class is read as any cell is, and comes back under that name.
        written = read_frame(pd.DataFrame({"y": self.classes_})).columns["y"].to_pylist()
        self._names = [category_key(text or "") for text in written]
        if len(set(self._names)) < len(self._names):
            raise InputError("Two classes differ only in letter case or spaces. Make them one.")
        cells = pd.Series(y).map(dict(zip(self.classes_, written, strict=True)))
        task = {"label": _add_column(table, str(target or "label"), cells), "missing": ()}
        task |= self._add_groups(table, sensitive_features)
        if len(self._names) == 2:
            task |= self._positive_and_words()
        self._run(table, task)
        return self

    def _positive_and_words(self) -> dict[str, Any]:
        """The positive class is the given one, or else yes, true or 1, or else `classes_[1]`."""
        given = (self.settings or {}).get("positive")
        meant = OBVIOUS_POSITIVES.get(tuple(sorted(self._names)))
        if given is not None:
            meant = category_key(value_text(given))
        words = self.label_words or (self.settings or {}).get("label_words") or ()
        words = tuple(map(category_key, comma_separated(words)))
        if meant is None and words in OBVIOUS_POSITIVES:
            warnings.warn(
                f'The word "{words[1]}" stands for {self._names[1]}, which is classes_[1]. If it '
                'should not, name the other class in settings={"positive": ...}.',
                stacklevel=3,
            )
        names = sorted(self._names, key=(meant or self._names[1]).__eq__)
        # Small models answer better in words than in digits.
        return {
            "positive": names[1],
            "label_words": ["no", "yes"] if names == ["0", "1"] else names,
        }

    def _add_groups(self, table: pd.DataFrame, sensitive_features: Any) -> dict[str, Any]:
        """The settings that name them, and that hide those which are not columns of `X`."""
        groups, hidden = [], []
        for name, cells in _frame(sensitive_features, "group").items():
            same = [
                c for c in self.feature_names_in_ if table[c].astype(str).equals(cells.astype(str))
            ]
            if not same:
                hidden.append(_add_column(table, str(name), cells))
            groups.append(same[0] if same else hidden[-1])
        return {"group": groups, "drop": hidden}

    def _run(self, table: pd.DataFrame, task: dict[str, Any]) -> None:
        given = {
            name: value for name, value in self.get_params(deep=False).items() if value is not None
        }
        others = dict(given.pop("settings", {}))
        dropped = others.pop("drop", ())
        task["drop"] += [dropped] if isinstance(dropped, str) else dropped
        is_kept = self.workspace or "workspace" in others
        recording = nullcontext() if is_kept else unrecorded()
        with tempfile.TemporaryDirectory() as temporary, quiet(), recording:
            usual: dict[str, Any] = {"workspace": temporary, "compare": "none", "flip_rows": 0}
            self.result_ = run(table, **usual | task | given | others)
            self._saved = SavedClassifier.read(place_of(self.result_["out"]))
        self._opened: Classifier | None = None
        self._opened = self.classifier_  # Now, so that predicting changes no attribute.
        verdict = self._saved.verdict
        if verdict and advises_against(verdict, verdict["limit"]):
            warnings.warn(verdict["headline"], stacklevel=3)

    @property
    def classifier_(self) -> Classifier:
        check_is_fitted(self, "result_")
        if self._opened is None:
            # After pickling, a callable is only to be had from here.
            models = {"model": self.model, "embedder": self.embedder}
            given = {role: model for role, model in models.items() if callable(model)}
            if self.workspace:
                given["workspace"] = self.workspace
            self._opened = Classifier(self._saved, **given)
        return self._opened

    def predict(self, X: Any) -> Any:
        """One of `classes_` for each row."""
        predictions, _ = self._answers(X)
        if unanswered := int((predictions == len(self.classes_)).sum()):
            raise ModelError(
                f"For {unanswered:,} rows the model's reply was no label. `classifier_.predict` "
                "gives a null for those."
            )
        return self.classes_[[self._names.index(name) for name in self._saved.labels]][predictions]

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes), moved by the threshold so that the largest is the prediction."""
        predictions, probabilities = self._answers(X)
        if self._saved.model_settings.get("scoring") == "text":
            raise InputError("A run with --scoring text has no probabilities. Use predict.")
        with np.errstate(divide="ignore"):
            moved = softmax(np.log(probabilities) + (self._saved.offsets or 0))
        # On the threshold itself, rounding must not put another class first.
        rows, largest = np.arange(len(moved)), np.sort(moved, axis=1)
        is_tied = largest[:, -2] >= moved[rows, predictions]
        moved[rows[is_tied], predictions[is_tied]] = np.nextafter(largest[is_tied, -1], 1)
        return moved[:, [self._saved.labels.index(name) for name in self._names]]

    def _answers(self, X: Any) -> Predictions:
        """Every row is answered, even an empty one: scikit-learn has no null."""
        classifier, table = self.classifier_, _frame(_two_dimensional(X))
        if not hasattr(X, "columns"):
            if table.shape[1] != self.n_features_in_:
                raise _BadData(
                    f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            table.columns = self.feature_names_in_
        queries = queries_for(self._saved, read_frame(table))
        with quiet():
            return classifier._answer(queries, skip=np.zeros(len(table), bool))

    def __getstate__(self) -> dict[str, Any]:
        """Without the open model."""
        return dict(super().__getstate__()) | {"_opened": None}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = tags.input_tags.categorical = True
        tags.input_tags.sparse = True
        return tags


def _with_blanks(y: Any) -> Any:
    """One label for each row. In a list of words, NumPy would make NaN the word "nan"."""
    if isinstance(y, list | tuple) and pd.isna(np.array(y, object)).any():
        y = np.array(y, object)
    return column_or_1d(y.to_numpy() if hasattr(y, "to_numpy") else y, warn=True)


def _two_dimensional(X: Any) -> Any:
    """An array is checked as scikit-learn does. A frame, a list or a column of texts is not."""
    if not hasattr(X, "__array__") or hasattr(X, "to_numpy"):
        return X
    values = np.asarray(X)
    is_text = values.ndim == 1 and values.dtype.kind in "OU"
    return values if is_text else check_array(values, dtype=None, ensure_all_finite=False)


def _frame(values: Any, stem: str = "x") -> pd.DataFrame:
    """A copy with text for names and no index. Columns without names become x0, x1 and so on."""
    if hasattr(values, "to_pandas"):
        values = values.to_pandas()
    frame = pd.DataFrame(values.toarray() if sparse.issparse(values) else values)
    names = [name if isinstance(name, str) else f"{stem}{name}" for name in frame.columns]
    return frame.set_axis(names, axis=1).reset_index(drop=True)


def _add_column(table: pd.DataFrame, name: str, values: Any) -> str:
    """Returns the name, which is changed if the table has it already."""
    while plain(name) in map(plain, table.columns):
        name += "_"
    table[name] = values
    return name
