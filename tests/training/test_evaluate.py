import hashlib
import json

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import normalize

from handful.core.errors import TaskError
from handful.core.records import TrunkOutput
from handful_training.data.episodes import Mix, episodes
from handful_training.data.piles import KINDS, PileSet
from handful_training.data.sets import find_sets
from handful_training.evaluation.baselines import tim
from handful_training.evaluation.candidates import baseline_for, load_candidate
from handful_training.evaluation.measure import evaluate, unseen_classes
from handful_training.evaluation.request import Baseline, EvaluationRequest
from handful_training.model.learner import Learner
from tests.training import tiny

BASELINE = "nearest centroid"


def test_a_run_and_its_bundle_score_alike_on_their_own_task_shape(ensemble_run, ensemble_bundle, tiny_data):
    run, bundle = str(ensemble_run.folder), str(ensemble_bundle.folder)
    report = evaluate([run, bundle], tiny_data, EvaluationRequest(tasks=10), "cpu")
    assert (report.protocol.ways, report.protocol.shots, report.protocol.targets) == (3, (1,), 6)
    assert [(each.set, each.classes, each.labels["mix"]) for each in report.conditions] == [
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
    name, options = (
        str(toy_bundle),
        ["--data", tiny_data / "north", "--tasks", 20, "--device", "cpu", "--baseline=centroid"],
    )
    printed = json.loads(handful_train("evaluate", name, *options, "--format", "json").out)
    assert [(each["shots"], each["mix"]) for each in printed["conditions"]] == [(n, mix) for n in (1, 5) for mix in Mix]
    request = EvaluationRequest(tasks=20, baselines=[Baseline.CENTROID])
    overall = evaluate([name], tiny_data / "north", request, "cpu").overall()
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


@pytest.mark.parametrize(
    ("transductive", "expected"),
    [  # From easyfsl 1.5.0's TIM with the same settings. Alone, its two entropies have no weight.
        (True, [[-0.473, -0.2541, 0.4368], [0.3387, 0.15, 0.5159], [0.503, -0.4299, -0.2157]]),
        (False, [[-0.3265, -0.2027, 0.4016], [0.3591, 0.1665, 0.4274], [0.3116, -0.4433, -0.1505]]),
    ],
)
def test_tim_is_easyfsls(transductive, expected):
    rows = np.sin(np.arange(60.0).reshape(10, 6) ** 2)
    scores = tim(rows[:6], np.array([0, 0, 1, 2, 2, 2]), rows[6:], transductive)
    np.testing.assert_allclose(scores[:3], expected, atol=1e-4)


def test_logistic_regression_reads_the_class_token_and_balances_the_classes(toy_bundle, settings):
    outputs = (TrunkOutput(name="block12.mean", width=5, in_vectors=True), TrunkOutput(name="block12.class", width=20))
    candidate = load_candidate(str(toy_bundle), settings, "cpu")
    candidate.embedder.record = candidate.embedder.record.narrowed(outputs)
    rows, labels = np.random.default_rng(0).normal(size=(12, 25)), np.array([0, 1, 1, 2, 2, 2, 2])
    _, found = baseline_for(candidate, Baseline.LOGISTIC).answer(rows[:7], labels, rows[7:], True)
    tokens = normalize(rows[:, 5:])
    fitted = LogisticRegression(C=100, class_weight="balanced").fit(tokens[:7], labels)
    np.testing.assert_allclose(found, fitted.predict_proba(tokens[7:]), atol=1e-4)


def test_the_piles_tasks_never_change():
    """Published figures depend on them."""
    pile_set = PileSet.of([range(25)] * 6)
    rows = [[task.support.tolist(), task.target.tolist()] for kind in KINDS for task in pile_set.tasks(kind, 2)]
    assert hashlib.sha256(repr(rows).encode()).hexdigest()[:16] == "2a52e13ffefefefc"


def test_real_piles_score_as_the_public_call_does(handful_train, toy_bundle, toy_model, tmp_path):
    folder = tiny.write_set(tmp_path / "set", classes=5, images=25)
    options = ["--data", folder, "--piles", "--tasks=2", "--seed=1", "--device=cpu", "--format=json"]
    printed = json.loads(handful_train("evaluate", toy_bundle, *options).out)
    assert list(printed["mean"]) == [str(toy_bundle), "logistic regression", "TIM", BASELINE]
    (image_set,) = find_sets(folder)
    pile_set = PileSet.of([[image.content for image in images] for images in image_set.classes.values()])
    features = toy_model.embed([pile_set.image(row) for row in range(len(pile_set.pictures))])

    def macro_f1(task, transductive):
        support, target, truth = features[task.support], features[task.target], task.target_labels
        result = toy_model.adapt_and_predict(support, target, labels=task.support_labels, transductive=transductive)
        labels = np.array(result.labels)
        return np.mean(
            [200 * sum((labels == n) & (truth == n)) / (sum(labels == n) + sum(truth == n)) for n in set(truth)]
        )

    for kind, condition in zip(KINDS, printed["conditions"], strict=True):
        expected = np.mean([macro_f1(task, kind != "alone") for task in pile_set.tasks(kind, 2, seed=1)])
        assert condition["kind"] == kind
        assert condition["models"][str(toy_bundle)]["macro_f1"]["mean"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--ways=3", "leave out --ways"),
        ("--pictures=pictures", "leave out either"),
        ("--seed=0", "has 5 unseen classes of 25 or more images"),
        ("RUN", "is tied to one task shape"),
    ],
)
def test_what_does_not_go_with_real_piles_is_refused(handful_train, toy_bundle, tiny_run, tiny_data, option, message):
    option = tiny_run.folder if option == "RUN" else option
    ended = handful_train("evaluate", toy_bundle, option, "--data", tiny_data, "--piles", "--device=cpu")
    assert ended.status == 1 and message in ended.err
