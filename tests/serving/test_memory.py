"""What keeps a worker's memory bounded. benchmarks/worst_cases.py measures it, with the shipped models."""

import asyncio
import gc
import io
import json
import random
import shutil
import weakref
from contextlib import AsyncExitStack, nullcontext
from functools import partial
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

import handful
from handful.bundle import read_bundle
from handful.bundle.manifest import Trunk
from handful.core.shared_memory import shared_memory
from handful.features.file import open_rows
from handful.images.pixels import budget
from handful.inputs import Source, read_support
from handful.onnx.graph import close_idle_sessions
from handful.wire.protocol import reply_json, to_reply
from handful.wire.spool import Spool
from handful_serving import memory
from handful_serving.memory import MemoryPool, working_memory
from handful_serving.settings import ServerSettings
from handful_serving.shelf import Shelf
from handful_serving.traffic import Traffic
from tests import toy
from tests.live_server import live_server
from tests.serving.forms import fault, file, support_parts, text, zipped


def test_a_reply_written_in_pieces_is_the_whole_reply(toy_model):
    result = toy_model.adapt_and_predict(toy.support(), [b"junk", *toy.targets()[0]], on_error="skip")
    assert json.loads("".join(reply_json(result))) == to_reply(result)


def test_a_large_reply_arrives_whole_and_one_past_the_limit_is_refused(strict_http):
    def ask(count):
        names = [f"{number}{'x' * 1500}.png" for number in range(count)]
        pile = file("target", "pile.zip", zipped(dict.fromkeys(names, toy.png("red", 9, (4, 4)))))
        return names, strict_http.post("/adapt_and_predict", files=[*support_parts(), pile])

    names, response = ask(800)
    assert len(response.content) == int(response.headers["Content-Length"]) > 1 << 20
    assert sorted(row["name"] for row in response.json()["predictions"]) == sorted(names)
    status, code, message = fault(ask(1500)[1])
    assert (status, code) == (413, "too_large")
    assert "2 MiB, the server's limit (HANDFUL_MAX_REPLY_MIB)" in message


def test_features_past_the_reply_limit_are_refused_before_any_work_and_the_client_splits(tmp_path):
    """One image's features take 1.5 MB, so the model's limit of images is one."""
    variables = {"HANDFUL_MODEL": "detail", "HANDFUL_MAX_REPLY_MIB": 2, "HANDFUL_DEVICE": "cpu"}
    with live_server(tmp_path, **variables) as server, handful.Client(server.url) as client:
        parts = [file("target", "a.png", b"junk"), file("target", "b.png", b"junk"), text("on_error", "skip")]
        assert fault(client._http.post("embed", files=parts))[:2] == (413, "too_large")
        assert client.models()[0].embed_images == 1
        features = client.embed([toy.png("red"), toy.png("blue"), toy.png("red")])
    first, second, third = np.asarray(features)
    assert (first == third).all() and (first != second).any()


@pytest.mark.parametrize("seed", range(20))
def test_a_pool_admits_in_order_and_never_more_than_it_holds(seed):
    chance, running, admitted, ended = random.Random(seed), {}, [], []

    async def use(pool, number, need):
        async with pool.hold(need):
            admitted.append(number)
            running[number] = need
            try:
                assert len(running) == 1 or sum(running.values()) <= pool.size
                for _ in range(chance.randrange(5)):
                    await asyncio.sleep(0)
            finally:
                del running[number]
        ended.append(number)

    async def crowd():
        pool = MemoryPool(100)
        tasks = [asyncio.create_task(use(pool, number, chance.choice([1, 30, 60, 150]))) for number in range(30)]
        leaving = chance.sample(range(30), 8)
        for number in leaving:
            await asyncio.sleep(0)
            tasks[number].cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        assert set(range(30)) - set(leaving) <= set(ended)
        assert admitted == sorted(admitted)

    asyncio.run(crowd())


def test_a_request_that_needs_much_memory_waits_and_holds_up_no_small_one():
    async def crowd():
        traffic = Traffic(ServerSettings())
        async with AsyncExitStack() as running:
            await running.enter_async_context(traffic.turn(5000, 700 << 20))
            assert not traffic.has_room(1, 300 << 20)
            assert not traffic.has_room(100, 100 << 20)
            assert traffic.has_room(100, 50 << 20)
            assert traffic.has_room(1, 200 << 20)
        assert traffic.has_room(1, 5000 << 20)

    asyncio.run(crowd())


def test_a_task_needs_at_least_its_features_and_its_probabilities(toy_model, settings):
    support = read_support(toy.support(), settings)
    assert working_memory(toy_model.pipeline, support, 0) > toy_model.pipeline.encoder.embed(support.sources).nbytes
    assert working_memory(toy_model.pipeline, support, 10**6) > np.empty((10**6, 3)).nbytes


@pytest.mark.parametrize(("resident", "kept"), [(10**9, b"features"), (15 * 10**8, None)])
def test_the_caches_make_way_when_the_worker_is_crowded(monkeypatch, resident, kept):
    cache, checks = shared_memory(1, len), iter([None])
    cache.put("image", b"features")
    monkeypatch.setattr(memory, "time", SimpleNamespace(sleep=lambda _: next(checks), monotonic=lambda: 9))
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: SimpleNamespace(rss=resident))
    with pytest.raises(StopIteration):
        memory.make_room_when_crowded()
    assert cache.get("image") == kept


def test_a_worker_that_stays_crowded_goes_on_collecting_the_remains_of_requests(monkeypatch):
    checks, clock, collections = iter(range(3)), count(9, memory.COLLECT_SECONDS + 1), []
    monkeypatch.setattr(memory, "time", SimpleNamespace(sleep=lambda _: next(checks), monotonic=lambda: next(clock)))
    monkeypatch.setattr(memory, "gc", SimpleNamespace(collect=lambda: collections.append(1)))
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: SimpleNamespace(rss=15 * 10**8))
    with pytest.raises(StopIteration):
        memory.make_room_when_crowded()
    assert len(collections) == 3


@pytest.mark.parametrize(
    ("resident", "requests", "error"),
    [(1.8e9, 1, None), (1.89e9, 1, handful.LimitError), (1.89e9, 2, handful.BusyError)],
)
def test_a_large_image_is_decoded_only_if_the_worker_has_room(monkeypatch, toy_model, resident, requests, error):
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: SimpleNamespace(rss=resident))
    monkeypatch.setattr(budget, "admissions", [partial(memory.admit_image, lambda: requests)])
    large = toy.encode(np.full((2500, 2500, 3), requests + (error is None) * 2, np.uint8))
    with pytest.raises(error, match=r"target 1 needs \d+ MiB") if error else nullcontext():
        assert len(toy_model.embed([toy.png("red"), large])) == 2


@pytest.mark.parametrize(("need", "kept"), [(10**8, b"features"), (5 * 10**8, b"features"), (10**9, None)])
def test_the_caches_make_way_before_a_task_that_would_not_fit_beside_them(monkeypatch, need, kept):
    (cache := shared_memory(1, len)).put("image", b"features")
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: SimpleNamespace(rss=12 * 10**8))
    memory.make_room_for(need)
    assert cache.get("image") == kept


def test_a_small_image_is_decoded_however_full_the_worker_is(monkeypatch, toy_model):
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: SimpleNamespace(rss=3e9))
    monkeypatch.setattr(budget, "admissions", [partial(memory.admit_image, lambda: 1)])
    assert len(toy_model.embed([toy.png("red", 4321)])) == 1


def test_a_closed_trunk_whose_file_was_deleted_is_built_again(tmp_path):
    bundle = toy.write_bundle(tmp_path / "mine")
    manifest = read_bundle(bundle).manifest.model_copy(update={"trunk": Trunk(precision="int8")})
    (bundle / "manifest.json").write_text(manifest.model_dump_json())  # Such a trunk is built into the cache.
    shelf = Shelf(ServerSettings(model=str(bundle), cache=tmp_path / "cache", device="cpu", memory_cache_mib=0))
    model = shelf.load("mine").result()
    close_idle_sessions(0)
    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(handful.ModelError, match="cannot be loaded"):
        model.encoder.embed([Source("a", toy.png("red"))])
    shelf.load_again("mine")
    assert len(shelf.load("mine").result().encoder.embed([Source("a", toy.png("red"))])) == 1


def test_a_decoder_stops_at_its_next_read_of_an_upload(toy_model):
    def leave():
        raise KeyboardInterrupt

    spool = Spool(1 << 20, leave)
    spool.append(toy.png("red"))
    source = Source("a.png", spool.since(0, "a.png").open)
    with pytest.raises(KeyboardInterrupt):
        toy_model.pipeline.encoder.decode(source)


def test_uploaded_features_are_freed_even_if_their_upload_refers_to_them(toy_model, tmp_path):
    """As it does through the traceback of a request that was stopped."""
    toy_model.embed([toy.png("red")]).save(tmp_path / "a.features")
    upload = io.BytesIO((tmp_path / "a.features").read_bytes())
    upload.rows = open_rows(upload, "a.features", streamed=True)[1]
    freed = weakref.ref(upload)
    del upload
    gc.collect()
    assert freed() is None
