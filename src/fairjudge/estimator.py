"""fairjudge as a scikit-learn classifier."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)

from fairjudge.classifier import Classifier
from fairjudge.connectors.models.opening import READERS, OpenModels
from fairjudge.connectors.models.sources import with_callables_named
from fairjudge.connectors.sources.snapshots import opening_once
from fairjudge.connectors.store.workspace import Workspace
from fairjudge.connectors.tables.grid import plain
from fairjudge.connectors.tables.typed import read_frame, value_text
from fairjudge.core.arrays import Floats
from fairjudge.core.fairness.limits import NO_GAP_LIMIT
from fairjudge.core.fairness.metrics import softmax
from fairjudge.errors import InputError, ModelError
from fairjudge.fitting.in_memory import fit_in_memory
from fairjudge.fitting.job import Job
from fairjudge.model.file import SavedClassifier
from fairjudge.model.predictor import Predictions
from fairjudge.progress import quiet
from fairjudge.report.notebook import ShownResult
from fairjudge.settings import Settings
from fairjudge.settings.declaring import parse
from fairjudge.settings.field_types import comma_separated, none_or_listed, sentences_by_label
from fairjudge.table.label_values import (
    OBVIOUS_POSITIVES,
    placeholders_in,
    plain_positive,
    usual_spellings,
)
from fairjudge.table.spelling import category_key
from fairjudge.upgrade import accept_earlier_pickles, upgraded_classifier
from fairjudge.verdicts.judging import advises_against

accept_earlier_pickles()

_MOST_STRAY_ROWS = 0.02


class _BadData(InputError, ValueError):
    """scikit-learn expects a ValueError."""


class FairPromptClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The classifier that `fairjudge.fit` makes, fitted in memory.

    The parameters are that function's, and `settings` holds any others. One that is None gets the
    default of `fit`, except that no language model is asked unless `model` names one. Nothing is
    written to disk, unless a `workspace` is given to keep the models' answers in.

    After `fit`, `result_` is what `fairjudge.fit` returns, and `classifier_` what `fairjudge.load`
    does.
    """

    def __init__(
        self,
        model: Any = None,
        *,
        max_gap: float | None = None,
        k: int | None = None,
        method: Any = "blend",
        template: str = "pattern",
        fairness: str | None = None,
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
        """`sensitive_features` is each row's group, in one column or several.

        A row whose `y` is None or NaN has no label, and helps to keep the limit. Without groups
        there is no limit to keep.
        """
        table = _frame(_two_dimensional(X))
        label_name, y = str(getattr(y, "name", None) or "label"), self._labels(y)
        check_consistent_length(table, y, sensitive_features)
        self.n_features_in_ = table.shape[1]
        self.feature_names_in_ = table.columns.to_numpy(object)

        given = self._given_settings()
        if sensitive_features is None:
            given["max_gap"], sensitive_features = _no_limit(given), ["everyone"] * len(table)
        given["group"], hidden = _add_groups(table, sensitive_features)
        cells = pd.Series(y).map(dict(zip(self.classes_, self._names, strict=True)))
        if "missing" not in given and (doubtful := placeholders_in(pl.Series(cells))):
            raise InputError(
                f"y has the class {doubtful[0]}, which may mean that a row has no label. If so, make "
                f'it NaN, or give settings={{"missing": "{doubtful[0]}"}}. If it is a class, give '
                'settings={"missing": "none"}, which stands for --missing none.'
            )
        given.setdefault("missing", ())
        given["label"] = _add_column(table, label_name, cells)
        given["drop"] = [*comma_separated(given.get("drop", ())), *hidden]
        if len(self._names) == 2:
            given["positive"] = self._positive(given)
        settings = parse(Settings, with_callables_named(given))

        models = OpenModels([str(Path.cwd())])
        cache = Workspace(settings.workspace) if "workspace" in given else None
        with quiet(), opening_once():
            fitted = fit_in_memory(Job(settings, models, cache), read_frame(table))
        models.close_language_models()
        self.result_, self._saved = ShownResult(fitted.result), fitted.saved
        self._opened: Classifier | None = self._open()
        verdict = self._saved.verdict
        if verdict and advises_against(verdict, verdict["limit"]):
            warnings.warn(verdict["headline"], stacklevel=2)
        return self

    def _labels(self, y: Any) -> Any:
        """One for each row, None where it has none. Sets the classes and their names."""
        if isinstance(y, list | tuple) and pd.isna(np.array(y, object)).any():
            y = np.array(y, object)  # Or NumPy would make NaN the word "nan".
        y = column_or_1d(y.to_numpy() if hasattr(y, "to_numpy") else y, warn=True)
        absent = none_or_listed((self.settings or {}).get("missing", ()))
        absent = {category_key(value_text(value)) for value in absent}
        is_known = [not pd.isna(v) and category_key(value_text(v)) not in absent for v in y]
        known = y if all(is_known) else pd.Series(y[is_known]).infer_objects().to_numpy()
        if len(known):
            check_classification_targets(known)
        seen = {category_key(value_text(value)) for value in known}
        defined = sentences_by_label((self.settings or {}).get("define", {}))
        unseen = [label for label in defined if category_key(value_text(label)) not in seen]
        if len({isinstance(label, str) for label in [*known[:1], *unseen]}) > 1:
            raise _BadData("define must be a dict whose keys are of the same type as y's labels.")
        classes = np.unique([*known, *unseen] if unseen else known)
        # A class is read as any cell is, and comes back under that name.
        written = read_frame(pd.DataFrame({"y": classes})).columns["y"].to_pylist()
        names = [category_key(text or "") for text in written]
        if len(names) < 2:
            raise _BadData("y holds only one class, or none. A classifier needs at least two.")
        if len(set(usual_spellings(set(names)).values())) < len(names):
            raise InputError("Two classes are spellings of one word. Make them one.")
        self.classes_, self._names = classes, names
        return y

    def _given_settings(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False)
        others = parameters.pop("settings") or {}
        usual = {"source": "X", "defaults": "fit", "model": None, "flip_rows": 0}
        return usual | {n: value for n, value in parameters.items() if value is not None} | others

    def _positive(self, given: Mapping[str, Any]) -> str:
        """The positive class is the given one, or else the plain one, or else `classes_[1]`."""
        meant = plain_positive(self._names)
        if given.get("positive") is not None:
            meant = category_key(value_text(given["positive"]))
        words = tuple(map(category_key, comma_separated(given.get("label_words", ()))))
        if meant is None and words in OBVIOUS_POSITIVES:
            warnings.warn(
                f'The word "{words[1]}" stands for {self._names[1]}, which is classes_[1]. If it '
                'should not, name the other class in settings={"positive": ...}.',
                stacklevel=3,
            )
        return meant or self._names[1]

    @property
    def classifier_(self) -> Classifier:
        check_is_fitted(self, "result_")
        if self._opened is None:
            self._opened = self._open()
        return self._opened

    def _open(self) -> Classifier:
        # After pickling, a callable is only to be had from here.
        settings = self._given_settings()
        given = {
            role: settings[role] for role in ("model", *READERS) if callable(settings.get(role))
        }
        if self.workspace:
            given["workspace"] = self.workspace
        return Classifier(self._saved, anyway=False, **given)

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
        """(rows, classes): the scores, moved by the threshold so that the largest is the prediction."""
        predictions, scores = self._answers(X)
        if self._saved.model_settings.get("scoring") == "text":
            raise InputError("A run with --scoring text has no probabilities. Use predict.")
        with np.errstate(divide="ignore"):
            moved = softmax(np.log(scores) + (self._saved.offsets or 0))
        # On the threshold itself, rounding must not put another class first.
        rows, largest = np.arange(len(moved)), np.sort(moved, axis=1)
        is_tied = largest[:, -2] >= moved[rows, predictions]
        moved[rows[is_tied], predictions[is_tied]] = np.nextafter(largest[is_tied, -1], 1)
        return moved[:, [self._saved.labels.index(name) for name in self._names]]

    def save(self, folder: str | Path) -> None:
        """Write `classifier.json`, for `fairjudge.load` and `fairjudge predict`."""
        self.classifier_.save(folder)

    def _answers(self, X: Any) -> Predictions:
        """scikit-learn has no null, so rows that `fairjudge.load` would not answer are an error.

        A stray one in a large table is only warned of, or it would end a cross-validation.
        """
        classifier, table = self.classifier_, _frame(_two_dimensional(X))
        if not hasattr(X, "columns"):
            if table.shape[1] != self.n_features_in_:
                raise _BadData(
                    f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input."
                )
            table.columns = self.feature_names_in_
        with quiet():
            answers, queries = classifier.predict_every_row(table)
        rows = np.union1d(np.flatnonzero(queries.is_unanswerable), answers.too_long).astype(int)
        if len(rows):
            notes = [note for note, has_note in queries.oddities.items() if has_note[rows[0]]]
            message = (
                f"{len(rows):,} of {len(table):,} rows have no sound answer. In the first, at "
                f"position {rows[0]}, {'; '.join(notes) or 'the text is empty or too long'}. Mend "
                "them, or use `classifier_.predict`, which gives each a null and the reason."
            )
            if answers.too_long or len(rows) > _MOST_STRAY_ROWS * len(table):
                raise _BadData(message)
            warnings.warn(message, stacklevel=3)
        return answers.predictions, answers.scores

    def __getstate__(self) -> dict[str, Any]:
        """Without the open model."""
        return dict(super().__getstate__()) | {"_opened": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("_saved"), dict):
            state["_saved"] = SavedClassifier.model_validate(upgraded_classifier(state["_saved"]))
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = tags.input_tags.categorical = True
        tags.input_tags.sparse = True
        return tags


def _no_limit(given: Mapping[str, Any]) -> float:
    """The limit of a fit without groups. Refuses one that was asked to keep a limit."""
    if given.get("min_ratio") or given.get("max_gap", NO_GAP_LIMIT) != NO_GAP_LIMIT:
        raise InputError("A limit needs each row's group. Give it to fit as sensitive_features.")
    warnings.warn("fit got no sensitive_features, so no gap is limited or measured.", stacklevel=3)
    return NO_GAP_LIMIT


def _add_groups(table: pd.DataFrame, sensitive_features: Any) -> tuple[list[str], list[str]]:
    """Returns the groups' columns, and those of them that had to be added to the table."""
    groups, added = [], []
    for name, cells in _frame(sensitive_features, "group").items():
        same = [own for own in table if table[own].astype(str).equals(cells.astype(str))]
        if not same:
            added.append(_add_column(table, str(name), cells))
        groups.append(same[0] if same else added[-1])
    return groups, added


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
