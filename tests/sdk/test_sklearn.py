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
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_x_gives_the_models_answer_in_sorted_columns(toy_model, paths, form):
    x = FORMS[form](toy_model, paths)
    expected = toy_model.adapt_and_predict(paths[:6], paths[6:], labels=Y[:6])
    fitted = clone(FewShotClassifier(toy_model)).fit(x[:6], Y[:6])
    assert fitted.classes_.tolist() == ["blue", "green", "red"]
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
    for table in (np.ones((12, 5)), np.full((12, 48), np.nan)):
        with pytest.raises(handful.TaskError, match="48 finite floats a row"):
            FewShotClassifier(toy_model).fit(table, Y)
    with pytest.raises(handful.TaskError, match="choose from all, vectors, features"):
        ImageEmbedder(toy_model, output="class").transform(paths)
