"""The baselines that the papers quote, each against a library or a result that owes nothing to our code."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from torch import nn

from handful.core.errors import SettingsError
from handful_training.data.fixed_shape import FixedTasks
from handful_training.data.pool import Pool
from handful_training.data.task_source import TaskSource
from handful_training.fitting.distributed import World
from handful_training.fitting.trainer import Trainer
from handful_training.recipes.config import load_config
from tests.training.methods import tiny


def embedded(method, **changes):
    """A learner, a task, and the embeddings of its support and its targets."""
    learner = tiny.learner(method, **changes).double()
    task = tiny.task(learner)
    for _ in range(30):  # Without running statistics, all embeddings would look alike.
        learner.after_update([task])
    with torch.no_grad():
        return learner.eval(), task, learner.backbone.encode(task.support), learner.backbone.encode(task.target)


def descend(network, inputs, labels, steps, rate):
    optimizer = torch.optim.SGD(network.parameters(), rate)
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(inputs), labels).backward()
        optimizer.step()


def test_matching_networks_are_scikit_learns_weighted_neighbours():
    learner, task, support, target = embedded("matching")
    voters = KNeighborsClassifier(len(support), metric="cosine", weights=lambda distances: np.exp(-10 * distances))
    expected = voters.fit(support, task.support_labels.argmax(1)).predict_proba(target)
    np.testing.assert_allclose(tiny.answer(learner, task).after.softmax(1).detach(), expected, atol=1e-9)


def test_baseline_converges_to_scikit_learns_logistic_regression():
    learner = tiny.learner("baseline", inner={"steps": 300, "rate": 1.0}).double().eval()
    learner.backbone.encode = lambda points: points
    points, labels = torch.randn(90, 3, dtype=torch.double), torch.arange(90) % 3
    expected = LogisticRegression(C=1e9, tol=1e-9).fit(points, labels).predict_proba(points)
    with torch.no_grad():
        answer = learner.predict(learner.adapt(points, torch.eye(3).double()[labels]), points)
    np.testing.assert_allclose(answer.after.softmax(1), expected, atol=1e-4)


def test_baseline_plus_plus_is_sgd_on_a_weight_normed_layer():
    learner, task, support, target = embedded("baseline++")
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(support.shape[1], 3, bias=False).double())
    lengths, directions = layer.parameters()
    lengths.requires_grad_(False).fill_(10)
    directions.data = support.view(3, 2, -1).mean(1)
    descend(layer, nn.functional.normalize(support), task.support_labels.argmax(1), steps=2, rate=0.1)
    torch.testing.assert_close(tiny.answer(learner, task).after, layer(nn.functional.normalize(target)))


def test_identities_name_each_turn_of_each_class_of_each_set_once():
    def pool(name, first):
        pixels = torch.zeros(12, 2, 2, 3, dtype=torch.uint8)
        pixels[:, 0, 0] = first + torch.arange(12)[:, None, None].squeeze(1) // 3
        return Pool(name, pixels, list(np.arange(12).reshape(4, 3)))

    often, seldom = pool("often", 1), pool("seldom", 11)
    supply = TaskSource(FixedTasks(ways=3, targets=2, rotate=True), [often, often, seldom], with_class_ids=True)
    pairs = set()
    for number in range(150):
        task = supply.for_training(0, 0, number)
        looks = (image.numpy().tobytes() for image in torch.cat([task.support, task.target]))
        pairs |= set(zip(looks, task.class_ids.tolist(), strict=True))
    assert sorted(identity for _, identity in pairs) == list(range(supply.classes))
    assert len(dict(pairs)) == supply.classes == 32


def test_too_small_a_classifier_is_refused():
    config = load_config("baseline-omniglot-5w1s-cpu", ["objective.most_classes=19"])
    pool = Pool("five", torch.zeros(20, 16, 16, 3, dtype=torch.uint8), list(np.arange(20).reshape(5, 4)))
    with pytest.raises(SettingsError, match=r"set objective\.most_classes = 20"):
        Trainer(config, config.new_learner((16, 16, 3)), [pool], [], World(torch.device("cpu")))


def test_reptiles_gradient_is_the_way_back_from_torchs_sgd():
    learner = tiny.learner({"backbone": tiny.HEAD, "inner": tiny.MAML, "objective": {"kind": "reptile"}}).double()
    task, initial = tiny.task(learner), learner.backbone.initial
    layer = nn.Linear(7, 3).double()
    layer.load_state_dict({"weight": initial["output_weight"], "bias": initial["output_bias"]})
    inputs = 3 * nn.functional.normalize(torch.cat([task.support, task.target]))
    descend(layer, inputs, torch.cat([task.support_labels.argmax(1), task.target_labels]), steps=2, rate=0.1)

    learner.loss(task, tiny.EARLY)[0].backward()
    for name, trained in layer.named_parameters():
        torch.testing.assert_close(initial[f"output_{name}"].grad, initial[f"output_{name}"] - trained)


def test_mt_net_steps_in_the_metric_of_its_transform():
    """The paper's identity: with A = TW and masks M, a step moves A by -rate T M T' times A's own gradient."""
    learner = tiny.learner("mt-net", backbone={"trunk_blocks": 3}, inner={"steps": 1}).double().eval()
    task, backbone = tiny.task(learner), learner.backbone
    transform = nn.init.normal_(backbone.transforms["output"]).detach()
    masks = nn.init.normal_(learner.inner.mask_logits).detach().sigmoid()[-3:]
    start, (adapted, _) = dict(backbone.initial), learner.adapt_for_training(task, second_order=True)

    features = backbone.describe(start, adapted.context, backbone.encode(task.support)).detach()
    effective = (transform @ start["output_weight"]).detach().requires_grad_()
    logits = features @ effective.T + transform @ start["output_bias"]
    (gradient,) = torch.autograd.grad(nn.functional.cross_entropy(logits, task.support_labels), effective)
    expected = effective - 0.1 * transform @ masks.diag() @ transform.T @ gradient
    torch.testing.assert_close(transform @ adapted.path[-1]["output_weight"], expected)


def test_mt_nets_cold_masks_are_coin_tosses():
    inner = tiny.learner("mt-net", inner={"temperature": 1e-4}).inner
    nn.init.constant_(inner.mask_logits, 1)
    masks = torch.cat([inner.rates(0, noise)["conv0_bias"] for noise in torch.rand(1000, inner.noise_size)]) / 0.1
    assert ((masks < 0.01) | (masks > 0.99)).float().mean() > 0.99
    assert masks.mean().item() == pytest.approx(1 / (1 + np.exp(-1)), abs=0.03)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"backbone": tiny.CONV4, "objective": {"kind": "reptile"}}, "only weights that adapt"),
        ({"backbone": tiny.CONV4, "objective": {"kind": "classes"}}, 'backbone.kind = "transfer"'),
        ({"backbone": {"kind": "transfer"}, "inner": {"kind": "mt-net"}}, "masks the units of layers"),
    ],
)
def test_parts_that_do_not_fit_say_so(sections, message):
    with pytest.raises(SettingsError, match=message):
        tiny.learner({"inner": tiny.MAML} | sections)
