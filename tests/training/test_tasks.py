import hashlib
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from handful_training.data.any_shape import AnyShapeTasks
from handful_training.data.blending import blend
from handful_training.data.episodes import NO_CLASS, SHOTS, Mix, episodes
from handful_training.data.fixed_shape import FixedTasks
from handful_training.data.pool import Pool


def make_classes(sizes):
    """The rows of each class, and the class of each row."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return [np.flatnonzero(owners == number) for number in range(len(sizes))], owners


def assert_sound(episode, owners):
    rows = [*episode.support, *episode.target]
    assert len(set(rows)) == len(rows) and len(episode.target) > 0
    right = np.arange(len(episode.support)) != episode.mislabelled
    known = episode.target_labels != NO_CLASS
    label_of = dict(zip(owners[episode.support[right]], episode.support_labels[right], strict=True))
    assert sorted(label_of.values()) == list(range(episode.ways)) and episode.ways >= 2 and known.any()
    assert [label_of.get(owner, NO_CLASS) for owner in owners[episode.target]] == episode.target_labels.tolist()
    assert ([label_of[owner] for owner in owners[episode.support]] == episode.support_labels).tolist() == right.tolist()


def test_the_benchmarks_tasks_never_change():
    classes, _ = make_classes([45, 12, 60, 45, 33, 20, 45, 50, 45])
    digest = hashlib.sha256()
    for shots, mix in product(SHOTS, Mix):
        for task in episodes(classes, shots, mix):
            for rows in (task.support, task.support_labels, task.target, task.target_labels):
                digest.update(rows.astype("<i8").tobytes())
    assert digest.hexdigest()[:16] == "b0c5df8556c4ae00"


@pytest.mark.parametrize(("ways", "shots", "targets"), [(2, 1, 1), (2, 20, 30), (7, 3, 5), (20, 1, 41)])
@pytest.mark.parametrize("mix", Mix)
def test_benchmark_tasks_take_other_shapes(ways, shots, targets, mix):
    classes, owners = make_classes([60] * 20)
    for task in episodes(classes, shots, mix, ways=ways, targets=targets, count=20):
        assert_sound(task, owners)
        counts = np.bincount(task.target_labels, minlength=ways)
        assert np.bincount(task.support_labels).tolist() == [shots] * ways
        assert counts.min() == 0 if mix is Mix.ABSENT else counts.sum() == targets
        assert mix is not Mix.EVEN or np.ptp(counts) <= 1


@given(st.lists(st.integers(2, 9), min_size=2, max_size=6), st.integers(0, 999))
def test_any_shape_tasks_are_sound_on_the_smallest_sets(sizes, seed):
    classes, owners = make_classes(sizes)
    sampler, random = AnyShapeTasks(stranger_share=0.5, mislabel_share=0.5), np.random.default_rng(seed)
    for _ in range(5):
        assert_sound(sampler.draw(classes, random, training=True), owners)


def test_any_shape_tasks_cover_what_users_bring():
    classes, _ = make_classes([99] * 30)
    random = np.random.default_rng(0)
    tasks = [AnyShapeTasks().draw(classes, random, training=True) for _ in range(1000)]
    shots = [np.bincount(task.support_labels) for task in tasks if task.mislabelled is None]
    piles = [np.bincount(task.target_labels + 1, minlength=task.ways + 1) for task in tasks]
    large = [pile[1:] for pile in piles if pile[1:].sum() >= 60]
    assert {task.ways for task in tasks} == set(range(2, 21))
    assert set(np.concatenate(shots)) == set(range(1, 21))
    assert min(map(sum, piles)) == 1 and max(map(sum, piles)) > 250
    for share in (
        np.mean([each.max() == 1 for each in shots]),
        np.mean([np.ptp(each) > 0 for each in shots]),
        np.mean([np.ptp(pile) <= 1 for pile in large]),
        np.mean([np.count_nonzero(pile) == 1 for pile in large]),
        np.mean([pile[0] > 0 for pile in piles]),
        np.mean([task.mislabelled is not None for task in tasks]),
    ):
        assert 0.03 < share < 0.6


def test_a_large_class_floods_the_pile_but_leaves_room_for_every_other():
    classes, owners = make_classes([300] * 6)
    sampler, random = AnyShapeTasks(flooded_share=1, stranger_share=0, max_targets=200), np.random.default_rng(0)
    for _ in range(50):
        task = sampler.draw(classes, random, training=True)
        assert_sound(task, owners)
        counts = np.bincount(task.target_labels, minlength=task.ways)
        assert counts.sum() == 200 and counts[0] >= 170 and counts.min() >= 1


@pytest.mark.parametrize("training", [True, False])
def test_merged_classes_share_no_member_and_occur_only_in_training(training):
    classes, owners = make_classes([8] * 12)
    sampler, random = AnyShapeTasks(merged_share=1, stranger_share=0, mislabel_share=0), np.random.default_rng(0)
    merged = False
    for _ in range(30):
        task = sampler.draw(classes, random, training=training)
        rows, labels = np.r_[task.support, task.target], np.r_[task.support_labels, task.target_labels]
        pairs = set(zip(owners[rows], labels, strict=True))
        assert len(pairs) == len(set(owners[rows]))
        merged |= len(pairs) > task.ways
    assert merged == training


def test_blending_blurs_the_classes_and_keeps_each_views_mean_and_spread():
    classes, owners = make_classes([40] * 5)
    torch.manual_seed(0)
    own, other = (scale * (torch.randn(5, 96)[owners] + 0.3 * torch.randn(200, 96)) for scale in (1, 50))
    task = Pool("own", own + 7, classes).task(next(episodes(classes, 5, Mix.EVEN)))
    blended = blend(task, Pool("other", other, classes), 3, np.random.default_rng(0))

    before, after = (torch.cat([each.support, each.target]).view(100, 3, 32) for each in (task, blended))
    torch.testing.assert_close(after.mean(0), before.mean(0))
    torch.testing.assert_close(after.var(0).sum(1), before.var(0).sum(1), rtol=0.15, atol=0)
    within_before, within_after = (each.target[task.target_labels == 0].var(0).sum() for each in (task, blended))
    assert within_after > 2 * within_before


def test_rotation_turns_each_class_as_one_and_only_in_training():
    classes, owners = make_classes([6] * 8)
    pixels = torch.zeros(48, 2, 2, 3, dtype=torch.uint8)
    pixels[:, 0, 0] = 1
    sampler, random = (
        FixedTasks(ways=8, shots=2, targets=3, validation_targets=1, rotate=True),
        np.random.default_rng(0),
    )

    def corners(training):
        episode = sampler.draw(classes, random, training=training)
        assert_sound(episode, owners)
        task = Pool("set", pixels, classes).task(episode)
        labels = torch.cat([task.support_labels.argmax(1), task.target_labels])
        lit = torch.cat([task.support, task.target])[..., 0].flatten(1).argmax(1)
        assert len(task.target) == (24 if training else 8)
        return [lit[labels == label].unique().item() for label in range(8)]

    assert len(set(corners(training=True))) > 1
    assert set(corners(training=False)) == {0}
