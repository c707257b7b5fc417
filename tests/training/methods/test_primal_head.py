"""SCA's and CAML's own parts on tasks of any shape."""

import pytest
import torch

from handful.core.errors import SettingsError
from handful_training.parts.task import target_loss
from tests.training.methods import tiny


@pytest.fixture
def learner():
    return tiny.learner("any-shape").double().eval()


@pytest.mark.parametrize(("ways", "targets"), [(2, 1), (3, 6), (9, 20)])
def test_the_critic_moves_the_answer_and_the_order_of_classes_does_not(learner, ways, targets):
    support, target = torch.randn(ways + 3, 7).double(), torch.randn(targets, 7).double()
    labels, order = torch.eye(ways).double()[torch.arange(ways + 3) % ways], torch.arange(ways).roll(1)
    answer, reordered = (learner.predict(learner.adapt(support, each), target) for each in (labels, labels[:, order]))
    assert not torch.allclose(answer.after, answer.before)
    torch.testing.assert_close(reordered.after, answer.after[:, order])
    torch.testing.assert_close(reordered.unknown, answer.unknown)


@pytest.mark.parametrize("reads_pile", [True, False])
def test_the_critic_is_told_of_the_pile_only_if_it_reads_it(reads_pile):
    critic, shown = tiny.learner("any-shape", critic={"reads_pile": reads_pile}).critic, []
    critic.network.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[0][0]))
    for count in (3, 9):
        critic.values(torch.randn(9, 4, generator=torch.Generator().manual_seed(0))[:count], {}, None)
    assert torch.allclose(*shown) != reads_pile


def test_before_the_critic_each_target_is_alone():
    learner = tiny.learner(tiny.OTHER_METHODS["any-shape"] | {"inner": tiny.MAML}).double().eval()
    task = tiny.task(learner)
    alone, crowd = tiny.answer(learner, task._replace(target=task.target[:1])), tiny.answer(learner, task)
    torch.testing.assert_close(alone.before, crowd.before[:1])
    torch.testing.assert_close(alone.unknown_before, crowd.unknown_before[:1])


@pytest.mark.parametrize(
    "name",
    ["modulator.gates.weight", "backbone.initial.channels", "backbone.growth", "critic.network.convs.0.weight"],
)
def test_gradients_match_finite_differences(learner, name):
    task, direction = tiny.task(learner), torch.randn_like(learner.get_parameter(name))
    expected = (tiny.gradients(learner, target_loss(tiny.answer(learner, task).after, task))[name] * direction).sum()
    losses = []
    for nudge in (1e-7, -1e-7):
        with tiny.nudged(learner, {name: nudge * direction}):
            losses.append(target_loss(tiny.answer(learner, task).after, task).item())
    assert abs(expected) > 1e-5
    assert (losses[0] - losses[1]) / 2e-7 == pytest.approx(expected.item(), rel=1e-3)


def test_gates_need_weights_to_gate():
    with pytest.raises(SettingsError, match="channel_weights = true"):
        tiny.learner("any-shape", backbone={"channel_weights": False})
