"""handful in scikit-learn. X is paths, images, Features or `numpy.asarray` of Features, with one sample an image."""

import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from handful.bundle import DEFAULT_MODEL
from handful.core.errors import TaskError
from handful.core.records import PLAIN_OUTPUTS
from handful.features.rows import FEATURE_TYPE, HeldRow, are_plausible
from handful.features.value import Features
from handful.model import Model
from handful.pipeline.pipeline import shared_pipeline

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d
except ImportError as error:
    raise ImportError("handful.sklearn needs scikit-learn: pip install scikit-learn") from error

__all__ = ["FewShotClassifier", "ImageEmbedder"]

ALL_FEATURES, VECTORS = "all", "vectors"


class _BadInput(TaskError, ValueError):
    """scikit-learn's callers catch ValueError."""


class _ReadsImages(BaseEstimator):
    """Its copies in one process share one loaded model, and so embed an image once among them."""

    model: str | os.PathLike[str] | Model
    device: str
    cache: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = True
        tags.input_tags.two_d_array = False  # As for a text vectorizer: an arbitrary table of numbers is no input.
        return tags

    def _model(self) -> Model:
        return (
            self.model if isinstance(self.model, Model) else Model(shared_pipeline(self.model, self.device, self.cache))
        )

    def _features(self, X: Any) -> Features:
        return self._model().embed(self._samples(X))

    def _samples(self, X: Any) -> Any:
        """What a model takes as its targets."""
        is_nested_list = isinstance(X, list) and X and isinstance(X[0], list)
        if is_nested_list or (hasattr(X, "__array__") and not hasattr(X, "shape")):
            X = np.asarray(X)
        dimensions = len(getattr(X, "shape", ()))
        is_lone_row = dimensions == 1 and isinstance(X, np.ndarray) and X.dtype.kind in "fiu"
        if isinstance(X, Features) or not (dimensions == 2 or is_lone_row):
            return list(X) if dimensions == 3 else X  # The first axis counts grey images too.
        if X.shape[1:] == (1,) and (table := np.asarray(X)).dtype.kind in "OU" and table.ndim == 2:
            return table[:, 0]  # As a ColumnTransformer hands over a column of paths.
        try:
            return self._table_features(check_array(X, input_name="X"))
        except ValueError as error:
            record = self._model().pipeline.embedder_record()
            raise _BadInput(
                f"the features of the embedder {record.name} are {record.width:,} finite floats a row: pass images,"
                f" Features, or numpy.asarray of Features. {error}"
            ) from error

    def _table_features(self, table: np.ndarray) -> Features:
        record = self._model().pipeline.embedder_record()
        if table.shape[1] != record.width:  # A table that an earlier release gave has no colour or level.
            record = record.narrowed(tuple(each for each in record.outputs if each not in PLAIN_OUTPUTS))
        if table.dtype.kind != "f" or table.shape[1] != record.width or not are_plausible(table):
            raise ValueError(f"X is a table of {table.dtype} {table.shape}.")
        rows = [HeldRow(values, record) for values in table.astype(FEATURE_TYPE, copy=False)]
        return Features(record, [str(number) for number in range(len(rows))], rows)


class FewShotClassifier(ClassifierMixin, _ReadsImages):
    """`fit` adapts to the examples, and `predict` labels a pile.

    Args:
        model: a name, a bundle's folder or a loaded model. `device` and `cache` are those of `handful.load`.
        transductive: whether to learn from the pile too. Without it, no answer depends on the other rows of X.

    Attributes:
        classes_: the sorted labels, in the order of the columns of `predict_proba`.
        n_features_in_: the number of columns of X or, if it was no table, of its images' features.
        classifier_: the `handful.Classifier`, to save or export. It holds the examples' features, and no images.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Model = DEFAULT_MODEL,
        *,
        transductive: bool = True,
        device: str = "auto",
        cache: bool = False,
    ) -> None:
        self.model, self.transductive, self.device, self.cache = model, transductive, device, cache

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = self.transductive  # scikit-learn's tag for answers that depend on the other rows.
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        classes, first_places = np.unique(y, return_index=True)
        labels = [label if isinstance(label, str | int) else str(label) for label in y.tolist()]
        features = self._features(X)
        if len(features) != len(y):
            raise _BadInput(f"X has {len(features):,} samples and y has {len(y):,}: give one label for each")
        classifier = self._model().adapt(features, labels=labels)
        if len(classifier.classes) != len(classes):
            raise _BadInput(f"y spells one class in several ways, among {classes.tolist()}: spell each in one way")
        # A classifier has its classes in the order in which they first appear.
        self.classes_, self.classifier_, self._columns = classes, classifier, first_places.argsort().argsort()
        self.n_features_in_ = (X if len(getattr(X, "shape", ())) == 2 else features).shape[1]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        result = self.classifier_.predict(self._samples(X), transductive=self.transductive)
        probabilities = result.probabilities[:, self._columns]
        return probabilities / probabilities.sum(axis=1, keepdims=True)  # To float64's rounding, which log_loss checks.

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class ImageEmbedder(TransformerMixin, _ReadsImages):
    """Images to a float32 array. It learns nothing, so it needs no `fit`.

    Args:
        model: a name, a bundle's folder or a loaded model. `device` and `cache` are those of `handful.load`.
        output: "all" for what FewShotClassifier reads, "vectors" for the compact `Features.vectors`, or a name in
            `Features.outputs`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Model = DEFAULT_MODEL,
        *,
        output: str = ALL_FEATURES,
        device: str = "auto",
        cache: bool = False,
    ) -> None:
        self.model, self.output, self.device, self.cache = model, output, device, cache

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.transformer_tags.preserves_dtype = False, []
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> np.ndarray:
        self.get_feature_names_out()  # Refuses a wrong `output` before the work.
        return self._array(self._features(X))

    def get_feature_names_out(self, input_features: Iterable[str] | None = None) -> np.ndarray:
        width = self._array(Features(self._model().pipeline.embedder_record(), [], [])).shape[1]
        return np.array([f"imageembedder{column}" for column in range(width)], object)

    def _array(self, features: Features) -> np.ndarray:
        if self.output in (ALL_FEATURES, VECTORS):
            return np.array(features) if self.output == ALL_FEATURES else features.vectors
        if self.output not in features.outputs:
            choices = ", ".join([ALL_FEATURES, VECTORS, *features.outputs])
            raise _BadInput(f"the embedder {features.embedder} has no output {self.output!r}: choose from {choices}")
        return features.outputs[self.output]
