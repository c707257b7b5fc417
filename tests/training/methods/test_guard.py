"""The guard's corrections to the set critic."""

import pytest
import torch

from handful_training.critics.guard import Guard, TaskStatistics
from handful_training.parts.task import Prediction

TARGETS = 50


def revised(ways, shots):
    random = torch.Generator().manual_seed(0)
    before, after = 3 * torch.randn(2, TARGETS, ways, generator=random)
    prediction = Prediction(before, after, *torch.randn(2, TARGETS, generator=random))
    counts = torch.tensor([ways, ways * shots, 1 / shots])
    statistics = TaskStatistics(*counts, torch.full((TARGETS,), 0.6), torch.full((TARGETS,), 0.2))
    return prediction, Guard().revise(prediction, statistics)


@pytest.mark.parametrize(("ways", "shots"), [(2, 2), (5, 1), (20, 20), (250, 1)])
def test_sharpening_changes_no_label(ways, shots):
    given, guarded = revised(ways, shots)
    assert not torch.allclose(guarded.before, given.before)
    assert torch.equal(guarded.before.argmax(1), given.before.argmax(1))
    assert torch.equal(guarded.after.argmax(1), given.after.argmax(1))


@pytest.mark.parametrize(("ways", "shots"), [(100, 5), (250, 20)])
def test_the_critic_has_no_weight_with_many_classes_of_many_examples(ways, shots):
    _, guarded = revised(ways, shots)
    torch.testing.assert_close(guarded.after.softmax(1), guarded.before.softmax(1))
