"""The set head and the pile critic, against brute force, finite differences and their own symmetries."""

import numpy as np
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge

from handful.heads.views import view_columns
from handful_training.model.learner import LearnerConfig
from handful_training.parts.component import Layout
from handful_training.parts.task import Stage, TaskTensors
from handful_training.similarity import regression
from handful_training.similarity.anchors import SPARE_ANCHORS, anchor_members
from handful_training.similarity.copies import Copies
from handful_training.similarity.offsets import choose_origins, shares_of
from handful_training.similarity.points import ViewReader

WIDTHS = (6, 12, 2)


@pytest.fixture
def learner():
    """With every weight disturbed, so that no layer is still zero."""
    torch.manual_seed(0)
    config = LearnerConfig(backbone={"kind": "set-head", "width": 8}, inner="none", critic={"kind": "pile", "steps": 2})
    learner = config.build(Layout((sum(WIDTHS),), 3, 3, 9, WIDTHS)).double().eval()
    with torch.no_grad():
        for weight in learner.parameters():
            weight += 0.05 * torch.randn_like(weight)
    return learner


def task(shots=(1, 3, 2), targets=9):
    random = torch.Generator().manual_seed(1)
    labels = torch.arange(len(shots)).repeat_interleave(torch.tensor(shots))
    truth = torch.arange(targets) % len(shots)
    centres = torch.randn(len(shots), sum(WIDTHS), generator=random, dtype=torch.double)
    support, target = (
        centres[each] + torch.randn(len(each), sum(WIDTHS), generator=random) for each in (labels, truth)
    )
    return TaskTensors(support, torch.eye(len(shots))[labels].double(), target, truth, labels < 0)


def answer(learner, task):
    return learner.predict(learner.adapt(task.support, task.support_labels), task.target)


def fit_of(points, labels, noise):
    settings = regression.settings_from(torch.zeros(regression.SETTINGS, dtype=torch.double))
    return regression.regress(points @ points.T, points.square().sum(1), labels, labels.sum(1), noise, settings)


@pytest.mark.parametrize("runs", [[0, 1, 2, 3, 4, 5, 6, 7], [0, 0, 0, 1, 3, 4, 4, 6, 7, 7, 7, 7]])
def test_evidence_on_a_labelled_point_is_that_of_a_fit_without_it_and_its_copies(runs):
    points, labels, *_ = task((3, 3, 2))
    runs = torch.tensor(runs)
    points, labels, noise = points[runs] / 6, labels[runs], torch.linspace(0.1, 0.5, 8).double()[runs]
    fit, alike = fit_of(points, labels, noise)
    same = (runs[:, None] == runs).double()
    held_out = regression.evidence_on_own(fit, alike, Copies(same, 0 * same))
    for row in range(len(points)):
        others = runs != runs[row]
        without, _ = fit_of(points[others], labels[others], noise[others])
        lengths = points[[row]].square().sum(1)
        new = regression.likeness(points[[row]] @ points[others].T, lengths, without.lengths, without.settings)
        expected = regression.evidence_on_new(without, new)
        exact = [regression.SCORE, 1, 3, 4, 10, 12, 16, 17]  # The others read class statistics that include the point.
        torch.testing.assert_close(held_out.pairs[row][:, exact], expected.pairs[0][:, exact], atol=1e-4, rtol=0)


def test_the_reader_evens_out_the_strongest_directions_within_a_class():
    random = torch.Generator().manual_seed(0)
    turn = torch.linalg.qr(torch.randn(40, 40, generator=random))[0]
    spreads = torch.tensor([30.0] * 3 + [1] * 37)
    classes = [(torch.randn(200, 40, generator=random) * spreads) @ turn for _ in range(5)]
    reader = ViewReader([40], 4)
    reader.calibrate(classes)
    views = reader(torch.cat(classes))[:, 0]
    torch.testing.assert_close(views.norm(dim=1), torch.ones(1000))
    before, after = (np.linalg.eigvalsh(np.cov(each.T)) for each in (torch.cat(classes), views))
    assert after[-1] / np.median(after) < before[-1] / np.median(before) / 10


def test_the_scores_are_those_of_scikit_learns_kernel_ridge():
    points, labels, target, *_ = task()
    fit, alike = fit_of(points / 6, labels, torch.full([len(points)], 0.3).double())
    new = regression.likeness(target @ points.T / 36, target.square().sum(1) / 36, fit.lengths, fit.settings)

    def kernel(each):
        return each.cosines + fit.settings[1] * each.wide + fit.settings[3] * each.narrow + regression.KERNEL_BIAS

    reference = KernelRidge(alpha=0.3 + regression.MIN_NOISE, kernel="precomputed").fit(kernel(alike), labels)
    scores = regression.evidence_on_new(fit, new).smoother @ labels
    np.testing.assert_allclose(scores, reference.predict(kernel(new)), atol=1e-6)


def test_moved_origins_give_the_inner_products_of_moved_points():
    support, labels, target, truth, _, *_ = task()
    points, in_pile = torch.cat([support, target]), (torch.arange(15) >= 6).double()
    shares = shares_of(torch.cat([labels, torch.eye(3)[truth]]), torch.ones(15).double(), in_pile)
    origins = choose_origins(points @ points.T, shares, in_pile, torch.tensor([0.3, 1, -0.2]).double())
    moved = points - origins.sides @ origins.weights @ points
    products, lengths = origins.of_own(points @ points.T, points.square().sum(1))
    torch.testing.assert_close((products, lengths), (moved @ moved.T, moved.square().sum(1)))
    torch.testing.assert_close(origins.of_new(target @ points.T, target.square().sum(1))[0], products[6:])


def test_the_order_of_classes_examples_and_targets_only_reorders_the_answer(learner):
    given = task()
    flipped = given._replace(
        support=given.support.flip(0), support_labels=given.support_labels.flip(0, 1), target=given.target.flip(0)
    )
    first, second = answer(learner, given), answer(learner, flipped)
    torch.testing.assert_close(second.after.flip(0, 1), first.after)
    torch.testing.assert_close(second.unknown.flip(0), first.unknown)


def test_only_similarities_count_so_turning_and_scaling_a_view_changes_nothing(learner):
    given, turn = task(), torch.eye(sum(WIDTHS)).double()
    turn[:6, :6] = 40 * torch.linalg.qr(torch.randn(6, 6).double())[0]
    turned = given._replace(support=given.support @ turn, target=given.target @ turn)
    torch.testing.assert_close(answer(learner, turned).after, answer(learner, given).after)


def test_a_view_in_which_the_examples_do_not_differ_gets_no_weight(learner):
    given = task()
    given.support[:, -2:] = 7
    weights = learner.adapt(given.support, given.support_labels)["context.views.weights"]
    assert weights[-1] < 1e-9 < weights[:-1].min()


def test_a_recalled_image_does_not_depend_on_those_beside_it(learner):
    given = task(targets=14)
    state = learner.adapt(given.support, given.support_labels)
    kept, late = learner.predict(state, given.target[:9]).kept, given.target[9:]
    together = learner.predict(state, late, kept).after
    torch.testing.assert_close(torch.cat([learner.predict(state, one[None], kept).after for one in late]), together)
    assert not torch.allclose(together, learner.predict(state, late).before)


def test_an_image_of_the_pile_is_recalled_as_it_was_answered(learner):
    given = task(targets=14)
    state = learner.adapt(given.support, given.support_labels)
    first = learner.predict(state, given.target)
    torch.testing.assert_close(learner.predict(state, given.target, first.kept).after, first.after)


def test_a_pile_of_runs_is_answered_nearly_as_its_distinct_images_are(learner):
    given = task(targets=9)
    rows = torch.arange(9).repeat_interleave(torch.tensor([20, 1, 1, 1, 1, 1, 1, 1, 12]))
    in_runs, distinct = answer(learner, given._replace(target=given.target[rows])), answer(learner, given)
    effect = (distinct.after.exp() - distinct.before.exp()).abs().max()
    assert (in_runs.after.exp() - distinct.after.exp()[rows]).abs().max() < effect / 4


@pytest.mark.parametrize("name", ["critic.step.answer.of_state.weight", "critic.last_step.read_pair.bias"])
def test_gradients_match_finite_differences(learner, name, monkeypatch):
    # The gates read their measures as constants, which finite differences cannot.
    monkeypatch.setattr("handful_training.critics.pile.label_measures", lambda each, *_: each.new_zeros(len(each), 9))
    monkeypatch.setattr("handful_training.critics.pile.offset_measures", lambda each, *_: each.new_zeros(len(each), 6))
    weight, given = learner.get_parameter(name), task()
    (gradient,) = torch.autograd.grad(learner.loss(given, Stage(0, 1))[0], weight)
    direction, losses = torch.randn_like(weight), []
    with torch.no_grad():
        for step in (1e-6, -2e-6):
            weight += step * direction
            losses.append(learner.loss(given, Stage(0, 1))[0])
    assert float(losses[0] - losses[1]) / 2e-6 == pytest.approx(float((gradient * direction).sum()), rel=1e-4)


def test_anchors_hold_every_example_and_every_class_and_mix_no_classes():
    labels = torch.eye(4)[torch.tensor([0] * 300 + [1] * 40 + [2, 3])]
    points = torch.randn(len(labels), 5).tanh() / 3
    members = anchor_members(labels, torch.cdist(points, points), torch.zeros(len(labels)))
    assert members.shape == (4 + SPARE_ANCHORS, len(labels))
    assert (members.sum(0) == 1).all()
    assert ((members @ labels > 0).sum(1) == 1).all()


@pytest.mark.parametrize("widths", [(5,), (6, 6, 2), (4, 8, 4, 3, 4)])
def test_views_hold_each_column_once(widths):
    columns, is_real = view_columns(widths)
    assert columns[is_real].tolist() == list(range(sum(widths)))
