import pytest
import torch
from torch import nn

from handful_training.parts.task import Stage, target_loss
from tests.training.methods import tiny


def test_maml_adapts_as_sgd_does_on_the_same_network():
    learner = tiny.learner({"backbone": tiny.CONV4, "inner": tiny.MAML | {"test_steps": 3}}).double().eval()
    task = tiny.task(learner)
    adapted = nn.ModuleDict({f"conv{block}": nn.Conv2d(3, 3, 3, padding=1) for block in range(4)})
    adapted["output"] = nn.Linear(3, 3)
    adapted.double().load_state_dict(
        {name.replace("_", "."): value for name, value in learner.backbone.initial.items()}
    )
    *convs, output = adapted.values()
    blocks = [nn.Sequential(conv, nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2)) for conv in convs]
    network = nn.Sequential(*blocks, nn.Flatten(), output).double()
    support, target = (images.permute(0, 3, 1, 2).double() / 255 for images in (task.support, task.target))
    optimizer = torch.optim.SGD(adapted.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(support), task.support_labels).backward()
        optimizer.step()

    torch.testing.assert_close(tiny.answer(learner, task).after, network(target))
    assert learner.train().inner.steps == 2


def test_first_order_maml_applies_the_last_gradient_to_the_start():
    learner = tiny.learner("maml", inner={"first_order": True}).double()
    task = tiny.task(learner)
    meta = tiny.gradients(learner, learner.loss(task, tiny.EARLY)[0])
    state = learner.adapt(task.support, task.support_labels)
    last = torch.func.grad(lambda state: target_loss(learner.predict(state, task.target).after, task))(state)
    for name in learner.backbone.adapted:
        torch.testing.assert_close(meta[f"backbone.initial.{name}"], last[f"adapted.{name}"])


def test_derivative_order_is_annealed():
    def gradient(first_order_epochs, epoch):
        learner = tiny.learner("maml++", inner={"first_order_epochs": first_order_epochs})
        return tiny.gradients(learner, learner.loss(tiny.task(learner), Stage(epoch, 9))[0])

    name = "backbone.initial.conv0_weight"
    assert not torch.allclose(gradient(3, epoch=2)[name], gradient(0, epoch=2)[name])
    assert torch.equal(gradient(3, epoch=3)[name], gradient(0, epoch=3)[name])


@pytest.mark.parametrize(
    ("epoch", "expected"),
    [(0, [0.2] * 5), (50, [0.1] * 4 + [0.6]), (99, [0.006] * 4 + [0.976]), (100, [0] * 4 + [1])],
)
def test_the_multi_step_loss_fades(epoch, expected):
    inner = tiny.learner("maml++", inner={"steps": 5, "multi_step_epochs": 100}).inner
    assert inner.step_importance(Stage(epoch, 150)) == pytest.approx(expected)


def test_the_multi_step_loss_weighs_the_targets_after_each_step():
    def loss(**inner):
        learner = tiny.learner("maml++", inner=inner)
        return learner.loss(tiny.task(learner), tiny.EARLY)[0]

    torch.testing.assert_close(loss(), (loss(steps=1) + loss(multi_step_epochs=0)) / 2)


def test_maml_plus_plus_with_every_switch_off_is_maml():
    plain = tiny.learner({"backbone": tiny.CONV4, "inner": tiny.MAML})
    off = tiny.learner({"backbone": tiny.CONV4, "inner": tiny.MAML | {"kind": "maml++", "learned_rates": False}})
    task = tiny.task(plain)
    torch.testing.assert_close(*(tiny.gradients(each, each.loss(task, tiny.EARLY)[0]) for each in (plain, off)))


def test_meta_sgd_has_a_rate_for_each_element():
    learner = tiny.learner("meta-sgd")
    assert {name: rate.shape for name, rate in learner.inner.rates(0).items()} == learner.backbone.adapted
