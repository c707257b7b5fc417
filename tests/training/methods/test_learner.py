"""What every method of the papers must do."""

import json
from copy import deepcopy
from pathlib import Path

import pytest
import torch

from handful.core.errors import SettingsError
from handful_training.contracts import LearnerContract
from handful_training.model.learner import LearnerConfig
from handful_training.parts.task import TaskTensors, target_accuracy, target_loss
from tests.training.methods import tiny

STORED_NAMES = Path(__file__).parents[2] / "fixtures" / "stored-names.json"
each_method = pytest.mark.parametrize("method", tiny.METHODS)


class TestEachMethod(LearnerContract):
    @pytest.fixture(params=tiny.METHODS)
    def learner(self, request):
        return tiny.learner(request.param)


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
def test_after_update_moves_all_that_gradients_do_not(method):
    learner = tiny.learner(method)
    task = tiny.task(learner)
    before = deepcopy(learner.state_dict())
    learner.after_update([task])
    moved = {name for name, value in learner.state_dict().items() if not torch.equal(value, before[name])}
    assert moved == before.keys() - dict(learner.named_parameters()).keys()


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
