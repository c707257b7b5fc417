import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import numpy as np
import pytest

from handful import ImageError
from handful.images.pixels import reading
from handful.images.pixels.budget import reserve
from tests.sdk.images.pixels.pictures import COLOUR, shown, tiff
from tests.toy import encode

MIB = 1 << 20
LARGE = np.zeros((600, 600), np.uint8)
PATIENCE = 30


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as pool:
        yield pool


@pytest.mark.parametrize(
    "content", [LARGE, encode(LARGE), encode(LARGE, "JPEG"), encode(LARGE, "BMP"), tiff(LARGE)], ids=range(5)
)
def test_a_large_image_waits_for_room_and_a_small_one_passes_it(pool, content):
    with reserve(10 * MIB, 16 * MIB):
        large = pool.submit(shown, content, decode_memory_mib=16)
        assert pool.submit(shown, encode(COLOUR), decode_memory_mib=16).result(PATIENCE).shape == COLOUR.shape
        assert not wait([large], 0.1).done
    assert large.result(PATIENCE).shape == (600, 600, 3)


def test_images_that_fit_are_decoded_side_by_side(pool):
    together = threading.Barrier(3)

    def hold():
        with reserve(4 * MIB, 16 * MIB):
            return together.wait(PATIENCE)

    assert sorted(task.result() for task in [pool.submit(hold) for _ in range(3)]) == [0, 1, 2]


def test_the_bytes_in_flight_stay_within_the_budget(pool, monkeypatch):
    held, totals = [], []

    @contextmanager
    def counted(cost, budget, image):
        with reserve(cost, budget, image):
            held.append(cost)
            totals.append(sum(held))
            yield
            held.remove(cost)

    monkeypatch.setattr(reading, "reserve", counted)
    files = [encode(LARGE[:rows]) for rows in (20, 100, 300, 600)] * 10
    list(pool.map(lambda file: shown(file, decode_memory_mib=8), files))
    assert len(totals) == len(files) and 4 * MIB < max(totals) <= 8 * MIB


def test_an_image_larger_than_the_budget_is_read_and_a_failure_gives_its_room_back(pool):
    with pytest.raises(ImageError):
        shown(encode(LARGE)[:-100], decode_memory_mib=1)
    assert pool.submit(shown, encode(LARGE), decode_memory_mib=1).result(PATIENCE).shape == (600, 600, 3)
