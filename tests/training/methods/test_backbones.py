import math

import pytest
import torch
from torch import nn

from handful_training.backbones.conv4 import Conv4Config
from handful_training.backbones.high_end import HighEndConfig
from handful_training.backbones.norm import BatchNorm, NormConfig, tracking_statistics
from handful_training.parts.component import Layout
from tests.training.methods import tiny

MINI_IMAGENET = Layout((84, 84, 3), ways=5, shots=1, targets=75)


@pytest.mark.parametrize(("filters", "count"), [(48, 69_701), (32, 32_645)])
def test_conv4_adapts_as_many_weights_as_in_the_papers(filters, count):
    assert sum(map(math.prod, Conv4Config(filters=filters).build(MINI_IMAGENET, 5).adapted.values())) == count


def test_the_high_end_trunk_has_the_papers_shape():
    backbone = HighEndConfig().build(MINI_IMAGENET, 5)
    assert backbone.encode(torch.zeros(1, 84, 84, 3, dtype=torch.uint8)).shape == (1, 320, 20, 20)


def test_the_high_end_pooling_is_an_adaptive_average():
    pooling = tiny.learner("sca-high-end").backbone.pooling
    maps = torch.randn(2, 3, 4, 4)
    torch.testing.assert_close(pooling.T @ maps @ pooling, nn.functional.adaptive_avg_pool2d(maps, 3))


def test_each_step_tracks_its_own_statistics_as_torch_would():
    norm = BatchNorm(3, NormConfig(per_step=True, running_statistics=True), steps=2)
    reference = nn.BatchNorm1d(3)
    values = 2 * torch.randn(4000, 3) + 1  # so many that the two estimates of variance agree
    with tracking_statistics([norm]):
        torch.testing.assert_close(norm(values, step=1), reference(values))
    norm.eval()
    torch.testing.assert_close(norm(values, step=1), reference.eval()(values), rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(norm(values, step=0), values, rtol=1e-3, atol=1e-4)
