"""What every method of the papers must do."""

import itertools
import json
from copy import deepcopy
from pathlib import Path

import pytest
import torch

from handful.core.errors import SettingsError
from handful_training.model.learner import LearnerConfig
from handful_training.parts.task import TaskTensors, target_accuracy, target_loss
from tests.training.methods import tiny

STORED_NAMES = Path(__file__).parents[2] / "fixtures" / "stored-names.json"
each_method = pytest.mark.parametrize("method", tiny.METHODS)


@each_method
def test_meta_gradients_match_finite_differences(method):
    learner = tiny.learner(method).double()
    task = tiny.task(learner)
    gradients = tiny.gradients(learner, learner.loss(task, tiny.EARLY)[0])
    nudge = 1e-8  # so small that no ReLU or max-pool changes sides, which makes an inner gradient jump

    # A random direction in each child of each part, so that a large gradient cannot hide a small, wrong one.
    def child(item):
        return item[0].split(".")[:2]

    for name, group in itertools.groupby(learner.named_parameters(), child):
        direction = {key: torch.randn_like(weight) for key, weight in group}
        losses = []
        for sign in (1, -1):
            with tiny.nudged(learner, {key: sign * nudge * change for key, change in direction.items()}):
                losses.append(learner.loss(task, tiny.EARLY)[0].item())
        expected = sum((gradients[key] * change).sum().item() for key, change in direction.items())
        assert abs(expected) > 1e-6, f"{name} does not learn"
        assert (losses[0] - losses[1]) / (2 * nudge) == pytest.approx(expected, rel=1e-4, abs=5e-7), name


@each_method
def test_target_labels_cannot_reach_adaptation(method):
    """Training scores the very prediction that is made without labels, whatever the labels are."""
    learner = tiny.learner(method).double().eval()
    task = tiny.task(learner)
    unlabelled = tiny.answer(learner, task)
    scored = []
    learner.critic.register_forward_hook(lambda _, __, prediction: scored.append(prediction.after))
    relabelled = task._replace(target_labels=task.target_labels.roll(1))

    assert learner.loss(task, tiny.EARLY)[0] != learner.loss(relabelled, tiny.EARLY)[0]
    learner.train()
    assert learner.loss(task, tiny.EARLY)[0] != learner.loss(relabelled, tiny.EARLY)[0]
    torch.testing.assert_close(scored[0], unlabelled.after)
    assert torch.equal(scored[0], scored[1])
    assert torch.equal(scored[2], scored[3])


@each_method
def test_vmap_gives_the_gradients_of_a_loop(method):
    learner = tiny.learner(method).double()
    tasks = [tiny.task(learner, seed) for seed in range(2)]

    def loss(task):
        return learner.loss(task, tiny.EARLY)[0]

    mapped = torch.func.vmap(loss)(TaskTensors(*map(torch.stack, zip(*tasks, strict=True)))).sum()
    torch.testing.assert_close(tiny.gradients(learner, mapped), tiny.gradients(learner, sum(map(loss, tasks))))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@each_method
def test_trains_under_vmap_in_bfloat16(method, device):
    learner = tiny.learner(method)
    tasks = [TaskTensors(*(part.to(device) for part in tiny.task(learner, seed))) for seed in range(2)]
    learner.to(device)
    with torch.autocast(device, torch.bfloat16):
        losses, _ = torch.func.vmap(learner.loss, (0, None))(
            TaskTensors(*map(torch.stack, zip(*tasks, strict=True))), tiny.EARLY
        )
    learner.after_update(tasks)
    assert all(gradient.isfinite().all() for gradient in tiny.gradients(learner, losses.sum()).values())


@each_method
def test_only_after_update_changes_the_learner(method):
    learner = tiny.learner(method)
    task = tiny.task(learner)
    before = deepcopy(learner.state_dict())
    learner.loss(task, tiny.EARLY)[0].backward()
    tiny.answer(learner.eval(), task)
    torch.testing.assert_close(learner.state_dict(), before, rtol=0, atol=0)

    learner.train().after_update([task])
    moved = {name for name, value in learner.state_dict().items() if not torch.equal(value, before[name])}
    assert moved == before.keys() - dict(learner.named_parameters()).keys()


@each_method
def test_the_order_of_images_only_orders_the_answer(method):
    learner = tiny.learner(method).double().eval()
    task = tiny.task(learner)
    interleaved = torch.tensor(
        [4, 0, 2, 5, 1, 3]
    )  # keeps the order within a class, which HSML and SCA's embedding read
    shuffled = task._replace(
        support=task.support[interleaved], support_labels=task.support_labels[interleaved], target=task.target.flip(0)
    )
    torch.testing.assert_close(tiny.answer(learner, shuffled).after.flip(0), tiny.answer(learner, task).after)


@each_method
def test_independent_targets_is_declared_truly(method):
    learner = tiny.learner(method).double().eval()
    task = tiny.task(learner)
    alone = tiny.answer(learner, task._replace(target=task.target[:1])).before
    assert torch.allclose(alone, tiny.answer(learner, task).before[:1]) == learner.accepts.independent_targets


@pytest.mark.parametrize("method", tiny.METHODS | tiny.OTHER_METHODS)
def test_stored_names_never_change(method):
    """Old checkpoints and bundles hold these. After renaming an attribute, list it in its module's `stored_as`."""
    assert sorted(tiny.learner(method).stored_names().values()) == json.loads(STORED_NAMES.read_text())[method].split()


@pytest.mark.parametrize("backbone", [tiny.CONV4, tiny.HIGH_END, tiny.HEAD], ids=lambda section: section["kind"])
@pytest.mark.parametrize("modulator", [tiny.CAML, tiny.ARML, tiny.HSML, tiny.MUMO], ids=lambda section: section["kind"])
def test_any_backbone_modulator_and_critic_compose(backbone, modulator):
    critic = tiny.SCA | {"task_embedding": True}
    learner = tiny.learner({"backbone": backbone, "modulator": modulator, "inner": tiny.MAML_PP, "critic": critic})
    loss = target_loss(tiny.answer(learner, task := tiny.task(learner)).after, task)
    learning = {name.split(".")[0] for name, gradient in tiny.gradients(learner, loss).items() if gradient.any()}
    assert learning == {"backbone", "modulator", "inner", "critic"}


@pytest.mark.parametrize(
    ("backbone", "layout", "message"),
    [
        (tiny.CONV4, tiny.FEATURES, "Conv4 reads pixels"),
        (tiny.HEAD, tiny.PIXELS, r"add a \[trunk\]"),
        (tiny.CONV4, tiny.PIXELS._replace(input_shape=(15, 15, 3)), "at least 16 px, not 15"),
        ({"kind": "high-end"}, tiny.PIXELS, "at least 80 px, not 16"),
    ],
)
def test_a_backbone_names_the_inputs_that_it_needs(backbone, layout, message):
    with pytest.raises(SettingsError, match=message):
        LearnerConfig(backbone=backbone, inner=tiny.MAML).build(layout)


def test_targets_from_no_class_are_not_scored():
    logits = torch.tensor([[2.0, 0.0], [5.0, 1.0], [1.0, 0.5]])
    task = TaskTensors(*[torch.empty(0)] * 3, torch.tensor([0, -1, 1]), torch.empty(0))
    expected = torch.nn.functional.cross_entropy(logits, task.target_labels, ignore_index=-1)
    torch.testing.assert_close(target_loss(logits, task), expected)
    assert target_accuracy(logits, task) == 0.5
