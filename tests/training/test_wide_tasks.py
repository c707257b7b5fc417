"""The wide prior's tasks are well formed whatever traits they mix, and each trait does what it says."""

import numpy as np
import pytest
import torch

from handful.core.records import PLAIN_OUTPUTS, TrunkOutput
from handful_training.data.episodes import NO_CLASS
from handful_training.data.pool import Pool
from handful_training.data.task_source import TaskSource
from handful_training.data.wide import WideTasks
from handful_training.similarity.points import ViewReader

OUTPUTS = (TrunkOutput(name="a", width=32, in_vectors=True), TrunkOutput(name="b", width=32), *PLAIN_OUTPUTS)
NO_TRAITS = {name: 0 for name in WideTasks.model_fields if name.endswith("_share")}


def pool(name, sizes, mark):
    """Column 0 is the set's mark, column 1 the class and column 2 the row."""
    rows = torch.randn(sum(sizes), sum(each.width for each in OUTPUTS), generator=torch.Generator().manual_seed(mark))
    classes = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    rows[:, 0], rows[:, 2], rows[:, -2:] = mark, torch.arange(len(rows)), 0
    rows[:, 1] = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    return Pool(name, rows, classes)


POOLS = [pool("tiny", [2, 2], 1), pool("many", [2, 5, 9] * 12, 2), pool("large", [120, 30, 3, 40], 3)]
CAMERAS = [pool("shots@0", [8] * 5, 4), pool("shots@1", [8] * 5, 5)]


def tasks(count, **settings):
    source = TaskSource(WideTasks(**settings), POOLS + CAMERAS, outputs=OUTPUTS)
    return [source.for_training(0, update, 0) for update in range(count)]


@pytest.mark.parametrize("shares", [{}, dict.fromkeys(NO_TRAITS, 0.5)])
def test_any_mix_of_traits_gives_a_whole_task_within_the_limits(shares):
    for task in tasks(300, max_ways=12, max_targets=60, **shares):
        ways = task.support_labels.shape[1]
        assert 2 <= ways <= 12
        assert 1 <= len(task.target) == len(task.target_labels) <= 60
        assert (task.support_labels.sum(1) == 1).all()
        assert (task.support_labels[~task.mislabelled].sum(0) >= 1).all()
        assert NO_CLASS <= task.target_labels.min() <= task.target_labels.max() < ways
        assert torch.cat([task.support, task.target]).isfinite().all()


@pytest.mark.parametrize("hard_share", [0, 1])
def test_no_image_is_used_twice_and_a_class_of_the_set_keeps_one_label(hard_share):
    for task in tasks(100, **NO_TRAITS | {"hard_share": hard_share, "stranger_share": 0.5}):
        images = torch.cat([task.support, task.target])
        labels = torch.cat([task.support_labels.argmax(1), task.target_labels])
        assert len(images[:, 2].unique()) == len(images)
        assert len(set(zip(images[:, 1].tolist(), labels.tolist(), strict=True))) == len(images[:, 1].unique())


def test_the_pile_comes_from_the_other_camera():
    shot = [task for task in tasks(40, **NO_TRAITS | {"camera_share": 1}) if task.support[0, 0] >= 4]
    assert len(shot) > 20
    assert all((task.target[:, 0] == 9 - task.support[0, 0]).all() for task in shot)


def test_a_pose_moves_the_images_along_a_few_directions_and_leaves_the_labels():
    plain, posed = tasks(40, **NO_TRAITS), tasks(40, **NO_TRAITS | {"pose_share": 1})
    for before, after in zip(plain, posed, strict=True):
        moves = torch.cat([after.support - before.support, after.target - before.target])
        assert 1 <= torch.linalg.matrix_rank(moves[:, :32], rtol=1e-4) <= 24
        assert torch.equal(before.target_labels, after.target_labels)


def test_another_encoder_may_have_few_dimensions():
    widths = {task.support.shape[-1] for task in tasks(60, **NO_TRAITS | {"foreign_share": 1})}
    assert min(widths) < 8 and max(widths) >= 64


def test_tasks_follow_from_their_seed():
    for first, second in zip(tasks(30), tasks(30), strict=True):
        torch.testing.assert_close(first, second)


def test_a_held_out_task_is_whitened_by_other_families_alone():
    own, derived, other = pool("own", [9] * 4, 1), pool("own-grey", [9] * 4, 2), pool("other", [20] * 4, 3)
    reader = ViewReader([each.width for each in OUTPUTS], embedding_size=1)
    reader.calibrate(other.inputs[rows] for rows in other.classes)

    def drawn(pools, share):
        source = TaskSource(WideTasks(**NO_TRAITS | {"held_out_share": share}), pools, outputs=OUTPUTS)
        return [source.for_training(0, update, 0) for update in range(20)]

    pairs = zip(*(drawn([own, derived, other], share) for share in (0, 1)), strict=True)
    pairs = [(plain, held_out) for plain, held_out in pairs if plain.support[0, 0] < 3]
    assert len(pairs) > 5
    for plain, held_out in pairs:
        torch.testing.assert_close((held_out.support, held_out.target), (reader(plain.support), reader(plain.target)))
    torch.testing.assert_close(drawn([own, derived], 1), drawn([own, derived], 0))
