import json

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import normalize

from handful.core.errors import TaskError
from handful_training.data.episodes import Mix, episodes
from handful_training.data.sets import find_sets
from handful_training.evaluation.candidates import BASELINE, load_candidate
from handful_training.evaluation.measure import EvaluationRequest, evaluate, unseen_classes
from handful_training.model.learner import Learner


def test_a_run_and_its_bundle_score_alike_on_their_own_task_shape(ensemble_run, ensemble_bundle, tiny_data):
    run, bundle = str(ensemble_run.folder), str(ensemble_bundle.folder)
    report = evaluate([run, bundle], tiny_data, EvaluationRequest(tasks=10), "cpu")
    assert (report.protocol.ways, report.protocol.shots, report.protocol.targets) == (3, (1,), 6)
    assert [(each.set, each.classes, each.mix) for each in report.conditions] == [
        ("north", 3, "even"),
        ("south", 3, "even"),
    ]
    for each in report.conditions:
        np.testing.assert_array_equal(each.accuracies[run], each.accuracies[bundle])


def test_a_run_is_scored_without_tf32_as_its_bundle_is(tiny_run, tiny_data, monkeypatch):
    predict, allowed = Learner.predict, set()

    def noting(*arguments):
        allowed.update([torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32])
        return predict(*arguments)

    monkeypatch.setattr(Learner, "predict", noting)
    evaluate([str(tiny_run.folder)], tiny_data, EvaluationRequest(tasks=2), "cpu")
    assert allowed == {False} and torch.backends.cudnn.allow_tf32


def test_training_classes_are_never_scored(tiny_run, tiny_data, settings, capsys):
    candidate, (north, _) = load_candidate(str(tiny_run.folder), settings, "cpu"), find_sets(tiny_data)
    validation, test = (set(tiny_run.record.data[part]["north"]["classes"]) for part in ("validation", "test"))
    assert set(unseen_classes(north, [candidate], ways=3).classes) == test
    assert "no test score" not in capsys.readouterr().err
    assert set(unseen_classes(north, [candidate], ways=4).classes) == test | validation
    assert "no test score" in capsys.readouterr().err


def test_accuracies_are_those_of_the_public_call_and_of_scikit_learn(toy_bundle, toy_model, tiny_data, settings):
    request = EvaluationRequest(ways=4, shots=[2], mixes=[Mix.SKEWED], targets=9, tasks=8, seed=3, sets=["south"])
    (condition,) = evaluate([str(toy_bundle)], tiny_data, request, "cpu").conditions
    (south,) = find_sets(tiny_data / "south")
    files = np.array([image.content for image in south.images])
    features = normalize(toy_model.pipeline.encoder.embed(south.images))
    for number, task in enumerate(episodes(south.class_rows, 2, "skewed", ways=4, targets=9, count=8, seed=3)):
        support = list(zip(files[task.support], task.support_labels.tolist(), strict=True))
        result = toy_model.adapt_and_predict(support, list(files[task.target]))
        centroids = NearestCentroid().fit(features[task.support], task.support_labels).centroids_
        for labels, accuracies in [
            (result.labels, condition.accuracies[str(toy_bundle)].after),
            (result.labels_before_critic, condition.accuracies[str(toy_bundle)].before),
            (cosine_similarity(features[task.target], centroids).argmax(1), condition.accuracies[BASELINE].after),
        ]:
            assert accuracies[number] == pytest.approx(100 * np.mean(task.target_labels == labels))


def test_the_table_and_the_json_give_paired_intervals(handful_train, toy_bundle, tiny_data):
    name, options = str(toy_bundle), ["--data", tiny_data / "north", "--tasks", 20, "--device", "cpu"]
    printed = json.loads(handful_train("evaluate", name, *options, "--format", "json").out)
    assert [(each["shots"], each["mix"]) for each in printed["conditions"]] == [(n, mix) for n in (1, 5) for mix in Mix]
    overall = evaluate([name], tiny_data / "north", EvaluationRequest(tasks=20), "cpu").overall()
    gaps = overall[name].after - overall[BASELINE].after
    lead = printed["mean"][name]["against"][BASELINE]
    assert lead == pytest.approx({"mean": gaps.mean(), "interval": stats.norm.ppf(0.975) * stats.sem(gaps)}, rel=1e-3)
    assert f"{lead['mean']:+.2f} ± {lead['interval']:.2f}" in handful_train("evaluate", name, *options).out


@pytest.mark.parametrize(
    ("request_", "message"),
    [(EvaluationRequest(ways=4), "use --ways 3"), (EvaluationRequest(shots=[1, 2]), "use --shots 1")],
)
def test_a_tied_model_refuses_another_shape(tiny_run, tiny_data, request_, message):
    with pytest.raises(TaskError, match=message):
        evaluate([str(tiny_run.folder)], tiny_data, request_, "cpu")


def test_too_few_classes_are_refused(toy_bundle, tiny_data):
    with pytest.raises(TaskError, match="has 13 unseen classes"):
        evaluate([str(toy_bundle)], tiny_data, EvaluationRequest(ways=13), "cpu")


def test_a_bundle_without_modulator_or_critic_has_no_pictures(ensemble_bundle, tiny_data, tmp_path, handful_train):
    ended = handful_train("evaluate", ensemble_bundle.folder, "--data", tiny_data, "--tasks=2", "--pictures", tmp_path)
    assert ended.status == 0 and "no modulator and no critic to draw" in ended.err
    assert not list(tmp_path.glob("*.png"))
