import pickle

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

import handful
from handful.sklearn import FewShotClassifier, ImageEmbedder
from tests import toy

Y = ["red", "blue", "green"] * 4


@pytest.fixture
def paths(tmp_path):
    return [str(toy.write(tmp_path / f"{seed}.png", toy.png(colour, seed))) for seed, colour in enumerate(Y)]


def test_cross_validation_and_pipelines_embed_each_image_once(toy_bundle, paths, decoded):
    for estimator in (
        FewShotClassifier(toy_bundle),
        make_pipeline(ImageEmbedder(toy_bundle), FewShotClassifier(toy_bundle)),
        make_pipeline(ImageEmbedder(toy_bundle, output="vectors"), LogisticRegression()),
    ):
        assert cross_val_score(estimator, paths, Y, cv=2, error_score="raise").tolist() == [1, 1]
    assert len(decoded) == len(paths)


def test_a_grid_search_runs_in_two_processes(toy_models, paths):
    grid = {"transductive": [True, False], "model": [toy_models / "default", toy_models / "other"]}
    search = GridSearchCV(FewShotClassifier(), grid, scoring="neg_log_loss", cv=2, n_jobs=2, error_score="raise")
    search.fit(np.array(paths), Y)
    assert len(set(search.cv_results_["mean_test_score"])) == 4
    assert pickle.loads(pickle.dumps(search)).predict(paths).tolist() == Y


FORMS = {
    "column": lambda model, paths: pandas.Series(paths),
    "frame": lambda model, paths: pandas.DataFrame({"path": paths}),
    "pixels": lambda model, paths: np.array([toy.pixels(colour, seed) for seed, colour in enumerate(Y)]),
    "features": lambda model, paths: model.embed(paths),
    "array": lambda model, paths: np.asarray(model.embed(paths), float),
    "lists": lambda model, paths: np.asarray(model.embed(paths)).tolist(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_x_gives_the_models_answer_in_sorted_columns(toy_model, paths, form):
    x = FORMS[form](toy_model, paths)
    expected = toy_model.adapt_and_predict(paths[:6], paths[6:], labels=Y[:6])
    fitted = clone(FewShotClassifier(toy_model)).fit(x[:6], Y[:6])
    assert fitted.classes_.tolist() == ["blue", "green", "red"]
    assert fitted.n_features_in_ == (1 if form == "frame" else 48)
    assert_allclose(fitted.predict_proba(x[6:]), expected.probabilities[:, [1, 2, 0]], atol=1e-6)
    assert cross_val_score(fitted, x, Y, cv=2, error_score="raise").tolist() == [1, 1]


@pytest.mark.parametrize("labels", [[7, -1, 3], [2.0, 0.0, 1.0], [True, False, False]])
def test_labels_come_back_as_given(toy_model, paths, labels):
    y = np.array(labels * 4)
    assert_array_equal(FewShotClassifier(toy_model).fit(paths, y).predict(paths), y, strict=True)


def test_the_embedder_fits_a_frame(toy_model, paths):
    table = pandas.DataFrame({"path": paths, "weight": range(12)})
    columns = ColumnTransformer([("image", ImageEmbedder(toy_model), ["path"])], remainder="passthrough")
    frame = columns.set_output(transform="pandas").fit_transform(table)
    assert_array_equal(frame.iloc[:, :48], toy_model.embed(paths))
    assert frame.shape == (12, 49)


def test_mistakes_are_named(toy_model, paths):
    with pytest.raises(NotFittedError):
        FewShotClassifier(toy_model).predict(paths)
    for table in (np.ones((12, 5)), np.full((12, 48), np.nan), np.ones(48)):
        with pytest.raises(handful.TaskError, match="48 finite floats a row") as caught:
            FewShotClassifier(toy_model).fit(table, Y)
        assert isinstance(caught.value, ValueError)
    with pytest.raises(handful.TaskError, match="choose from all, vectors, features"):
        ImageEmbedder(toy_model, output="class").transform(paths)


class OnAnyTable(FewShotClassifier):
    """scikit-learn's checks bring narrow tables of numbers, which this pads to the width of the toy's features."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.one_d_array = True, False
        return tags

    def _table_features(self, table):
        return super()._table_features(np.pad(table.astype(float), [(0, 0), (0, 48 - table.shape[1])]))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("transductive", [True, False])
def test_scikit_learns_estimator_checks(toy_bundle, transductive):
    checks = check_estimator(
        OnAnyTable(toy_bundle, transductive=transductive),
        expected_failed_checks={"check_n_features_in_after_fitting": "the width must be the embedder's, not fit's"},
    )
    passed = {check["check_name"] for check in checks if check["status"] == "passed"}
    assert {"check_classifiers_train", "check_n_features_in"} <= passed
    assert ("check_methods_subset_invariance" in passed) != transductive
    assert get_tags(FewShotClassifier(transductive=transductive)).non_deterministic == transductive
