import multiprocessing
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor

import pytest
from numpy.testing import assert_array_equal

import handful
from tests import toy

SUPPORT, (TARGETS, TRUTH) = toy.support(), toy.targets()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"spawn", "fork"} & set(multiprocessing.get_all_start_methods())))
def test_models_classifiers_features_and_results_go_to_other_processes_and_back(toy_model, method):
    classifier, expected = toy_model.adapt(SUPPORT), toy_model.adapt_and_predict(SUPPORT, TARGETS)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        features = pool.submit(toy_model.embed, TARGETS).result(120)
        results = [
            pool.submit(toy_model.adapt_and_predict, SUPPORT, TARGETS).result(120),
            pool.submit(classifier.predict, features).result(120),
            pool.submit(toy_model.adapt, SUPPORT).result(120).predict(TARGETS),
        ]
    for result in results:
        assert_array_equal(result.probabilities, expected.probabilities)
        assert (result.labels, result.nearest) == (TRUTH, expected.nearest)


def test_a_process_loads_a_pickled_model_once(toy_model):
    pickled = pickle.dumps(toy_model)
    assert pickle.loads(pickled).pipeline is pickle.loads(pickled).pipeline


def test_where_its_folder_is_gone_a_model_is_found_by_name(tmp_path, monkeypatch, caplog):
    pickled = pickle.dumps(handful.load(toy.write_bundle(tmp_path / "old" / "colours")).adapt(SUPPORT))
    shutil.rmtree(tmp_path / "old")
    with pytest.raises(handful.UnknownModelError, match="colours"):
        pickle.loads(pickled)
    monkeypatch.setenv("HANDFUL_MODELS", str(toy.write_bundle(tmp_path / "new" / "colours", sharpness=3)))
    assert pickle.loads(pickled).predict(TARGETS).labels == TRUTH
    assert "when it was pickled" in caplog.text
