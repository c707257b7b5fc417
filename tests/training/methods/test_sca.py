import pytest
import torch

from handful_training.parts.task import Stage, target_loss
from tests.training.methods import tiny


@pytest.mark.parametrize("method", ["sca-low-end", "sca-high-end", "sca-head"])
def test_the_critic_learns_in_first_order_epochs(method):
    learner = tiny.learner(method, inner={"first_order_epochs": 4})
    task = tiny.task(learner)
    assert not learner.inner.second_order(tiny.EARLY)
    before = learner.loss(task, tiny.EARLY)[0]
    before.backward()
    assert all(weight.grad.any() for weight in learner.critic.network.parameters() if weight.dim() == 3)
    torch.optim.SGD(learner.critic.parameters(), lr=1e-3).step()
    assert learner.loss(task, tiny.EARLY)[0] < before


def test_a_critic_step_descends_the_sum_of_its_values():
    learner = tiny.learner("sca-head", critic={"steps": 1, "rate": 0.5}).double().eval()
    task = tiny.task(learner)
    state = learner.adapt(task.support, task.support_labels)
    weight, bias = state["adapted.output_weight"], state["adapted.output_bias"]
    features = learner.backbone.encode(task.target)
    logits = features @ weight.T + bias
    total = learner.critic.network(torch.cat([logits, logits.abs(), logits**2, logits.sign()], 1)).sum()
    of_weight, of_bias = torch.autograd.grad(total, [weight, bias])

    prediction = learner.predict(state, task.target)
    torch.testing.assert_close(prediction.before, logits)
    torch.testing.assert_close(prediction.after, features @ (weight - 0.5 * of_weight).T + bias - 0.5 * of_bias)


def test_a_larger_pile_does_not_take_a_larger_step():
    learner = tiny.learner("sca-low-end").double().eval()
    task = tiny.task(learner)
    tripled = tiny.answer(learner, task._replace(target=task.target.repeat(3, 1, 1, 1)))
    torch.testing.assert_close(tripled.after[: len(task.target)], tiny.answer(learner, task).after)


@pytest.mark.parametrize(("epoch", "share"), [(0, 0.45), (4, 0.25), (9, 0)])
def test_the_loss_before_the_critic_fades(epoch, share):
    learner = tiny.learner("sca-head", inner={"multi_step_epochs": 0}, critic={"rate": 1.0})
    task = tiny.task(learner)
    before, after, *_ = tiny.answer(learner, task)
    expected = share * target_loss(before, task) + (1 - share) * target_loss(after, task)
    torch.testing.assert_close(learner.loss(task, Stage(epoch, 10))[0], expected)


def test_five_support_steps_and_a_critic_use_seven_sets_of_batch_norm():
    learner = tiny.learner("sca-high-end", inner={"steps": 5, "multi_step_epochs": 0})
    gradient = tiny.gradients(learner, learner.loss(tiny.task(learner), tiny.EARLY)[0])["backbone.norm.scale"]
    assert gradient.any(1).tolist() == [True] * 7
