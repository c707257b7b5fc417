import numpy as np
import pytest
from numpy.testing import assert_allclose

from handful.bundle.manifest import Condensing
from handful.features.rows import row_digest
from handful.heads.condensing import condense
from handful.heads.nearest import NOBODY

WIDTH = 1600


def points(random, count, spread=1.0):
    return (spread * random.normal(size=(count, WIDTH))).astype(np.float32)


def grouped(rows, numbers, **rule):
    groups = condense(rows, numbers, [row_digest(row) for row in rows], np.ones(WIDTH, np.float32), Condensing(**rule))
    assert np.array_equal(np.asarray(numbers)[groups.faces][groups.of_row], numbers)
    assert np.array_equal(groups.of_row[groups.faces], np.arange(len(groups.faces)))
    return groups


def test_distinct_examples_stay_as_they_are():
    rows = points(np.random.default_rng(0), 12)
    groups = grouped(rows, [0, 1, 2] * 4)
    assert groups.means(rows) is rows
    assert groups.named(np.array([7, NOBODY])).tolist() == [7, NOBODY]


@pytest.mark.parametrize("spread", [0, 0.3])
def test_each_burst_becomes_its_mean(spread):
    random, photo = np.random.default_rng(0), np.repeat(np.arange(4), [15, 1, 4, 2])
    rows = points(random, 4)[photo] + points(random, len(photo), spread)
    groups = grouped(rows, photo // 2)
    assert groups.of_row.tolist() == photo.tolist()
    assert_allclose(groups.means(rows), [rows[photo == each].mean(0) for each in range(4)])


def test_close_examples_are_no_copies_where_the_classes_are_as_close():
    assert len(grouped(points(np.random.default_rng(0), 10, spread=0.1), [0, 1] * 5).faces) == 10


def test_a_slow_pan_is_not_one_burst():
    start, end, other = points(np.random.default_rng(0), 3, spread=2)
    frames = np.linspace(start, end, 100, dtype=np.float32)
    groups = grouped(np.vstack([frames, other]), [0] * 100 + [1])
    assert 2 <= len(set(groups.of_row[:100])) <= 6


@pytest.mark.parametrize("seed", range(3))
def test_a_large_support_is_cut_to_size_whatever_its_order_and_a_wrong_label_stands_alone(seed):
    random, truth = np.random.default_rng(seed), np.arange(300) % 3
    rows, numbers = points(random, 3, spread=2)[truth] + points(random, 300), np.r_[1, truth[1:]]
    groups = grouped(rows, numbers, most_examples=60)
    assert len(groups.faces) == 60
    assert (groups.of_row == groups.of_row[0]).sum() == 1
    order = random.permutation(300)
    shuffled = grouped(rows[order], numbers[order], most_examples=60)
    assert np.array_equal(order[shuffled.faces[shuffled.of_row]], groups.faces[groups.of_row][order])


def test_identical_images_in_every_class_and_more_classes_than_room_keep_each_class():
    assert len(grouped(np.zeros((40, WIDTH), np.float32), np.arange(40) % 8, most_examples=4).faces) == 8
