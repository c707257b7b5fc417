import io
import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import diskcache
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from handful import ImageError
from handful.bundle.manifest import Trunk
from handful.core.shared_memory import shared_memory
from handful.encoders import cache
from handful.encoders import image as embedder
from handful.encoders.disk_store import DiskStore
from handful.encoders.image import ImageEncoder
from handful.images import source
from handful.inputs import Source
from tests import toy


@pytest.fixture
def start(toy_bundle, settings, tmp_path):
    """An embedder as a new process would have it, with nothing in memory."""

    def start(folder=toy_bundle, size=toy.SIZE, disk_cache=False, **changes):
        shared_memory.cache_clear()
        source._hash_settled_file.cache_clear()
        changed = settings.model_copy(update={"cache": tmp_path / "cache", "threads": 2} | changes)
        return ImageEncoder(folder, Trunk(), size, changed, device="cpu", disk_cache=disk_cache)

    return start


def images(count):
    return [Source(str(seed), toy.png("red", seed)) for seed in range(count)]


def test_an_image_is_decoded_once_even_by_calls_that_overlap(start, decoded):
    shared = start()
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: shared.embed(images(10)), range(4))
    assert_array_equal(others, [first] * 3)
    assert sorted(decoded) == list("0123456789")


def test_memory_is_bounded(start, decoded, monkeypatch):
    monkeypatch.setattr(cache, "ENTRY_OVERHEAD_BYTES", 300_000)
    small = start(memory_cache_mib=1)
    for image in images(4) + images(4)[3:] + images(1):
        small.embed([image])
    assert decoded == list("01230")


def test_the_disk_serves_the_next_process_but_not_another_trunk(start, decoded, tmp_path):
    first = start(disk_cache=True).embed(images(3))
    assert_array_equal(start(disk_cache=True).embed(images(3)), first)
    assert len(decoded) == 3
    start(toy.write_bundle(tmp_path / "larger", size=32), 32, disk_cache=True).embed(images(3))
    assert len(decoded) == 6


def test_a_settled_file_is_not_read_again_until_it_changes(start, tmp_path, monkeypatch):
    photo = Source("a", toy.write(tmp_path / "a.bmp", toy.encode(toy.pixels("red"), "BMP")))
    assert photo.stamp() is None
    monkeypatch.setattr(source, "SETTLING_SECONDS", -1)
    red = start(disk_cache=True).embed([photo])
    with monkeypatch.context() as patch:
        patch.setattr(source, "_hash_file", None)
        assert_array_equal(start(disk_cache=True).embed([photo]), red)

    photo.content.write_bytes(toy.encode(toy.pixels("blue"), "BMP"))
    os.utime(photo.content, (1, 1))
    assert_array_equal(start(disk_cache=True).embed([photo]), start().embed([Source("b", toy.pixels("blue"))]))


def test_an_array_that_was_changed_in_place_is_a_new_image(start):
    frame, camera = toy.pixels("red"), start()
    red = camera.embed([Source("frame", frame)])
    frame[:] = toy.pixels("blue")
    assert np.abs(camera.embed([Source("frame", frame)]) - red).max() > 0.3


def test_a_broken_cache_costs_no_answer(start, tmp_path, caplog):
    toy.write(tmp_path / "cache" / "features" / "cache.db", b"not a database" * 100)
    assert_array_equal(start(disk_cache=True).embed(images(2)), start().embed(images(2)))
    assert "going on without the cache" in caplog.text


@pytest.mark.parametrize("damage", ["value = zeroblob(12)", "mode = 4, value = x'636f730a6e6f70650a2e'"])
def test_a_damaged_or_pickled_entry_is_a_miss(tmp_path, damage):
    store = DiskStore(tmp_path, 1 << 20)
    store.put(b"key", b"features")
    assert store.get(b"key") == b"features"
    with closing(sqlite3.connect(tmp_path / "cache.db")) as database, database:
        database.execute(f"UPDATE Cache SET {damage}")
    assert store.get(b"key") is None


@pytest.mark.parametrize("was_logged", [False, True])
def test_the_disk_needs_no_shared_memory_which_a_network_home_lacks(tmp_path, was_logged):
    if was_logged:  # As earlier releases left it.
        diskcache.Cache(tmp_path, sqlite_journal_mode="wal").close()
    store = DiskStore(tmp_path, 1 << 20)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: DiskStore(tmp_path, 1 << 20).put(key, key), [bytes([n]) for n in range(20)]))
    assert all(store.get(bytes([n])) == bytes([n]) for n in range(20))
    assert not list(tmp_path.glob("*-shm")) and not list(tmp_path.glob("*-wal"))


def test_the_disk_is_bounded(tmp_path):
    store = DiskStore(tmp_path, 1 << 20)
    for number in range(100):
        store.put(bytes([number]), bytes(50_000))
    assert 5 < sum(store.get(bytes([number])) is not None for number in range(100)) <= 21
    assert store.get(bytes([99])) == bytes(50_000)


def test_a_gpus_padded_batches_give_the_same_rows_in_order(start, monkeypatch):
    sources = [*images(6), Source("bad", b"?"), *images(11)]
    expected = list(start().stream(sources))
    monkeypatch.setitem(embedder.BATCH_SIZES, "cpu", 4)
    batched = list(start().stream(sources))
    assert isinstance(batched.pop(6), ImageError) and isinstance(expected.pop(6), ImageError)
    assert_array_equal(batched, expected)


def test_progress_can_stop_the_work_with_few_images_read_ahead(start, decoded):
    def stop(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        start().embed(images(50), stop)
    assert 1 <= len(decoded) <= 5


def test_one_image_does_not_wait_for_a_large_call(start):
    shared, busy, release = start(), threading.Semaphore(0), threading.Event()

    def slow_file():
        busy.release()
        assert release.wait(30)
        return io.BytesIO(toy.png("blue"))

    with ThreadPoolExecutor(1) as pool:
        large = pool.submit(shared.embed, [Source("slow", slow_file)] * 20)
        assert busy.acquire(timeout=30) and busy.acquire(timeout=30)
        assert len(shared.embed(images(1))) == 1 and not large.done()
        release.set()
        assert len(large.result()) == 20


def test_features_that_the_first_release_cached_are_not_served(start, settings):
    """It did not check its trunk."""
    own, (image,) = start(disk_cache=True), images(1)
    own._cache.put(f"{own.fingerprint} {settings.max_pixels} ".encode() + image.digest(), bytes(4 * 48))
    assert own.embed([image]).any()
