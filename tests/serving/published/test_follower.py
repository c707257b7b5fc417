"""When a worker looks at the store, on a clock that the test moves."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from handful.core.errors import StoreError
from handful.wire.published import Reference
from handful_serving.published import follower as module
from handful_serving.store.history import History
from handful_serving.store.records import Change


class FakeStore:
    def __init__(self):
        self.current, self.reads, self.fails, self.answers = 1, 0, False, threading.Event()
        self.answers.set()

    def history(self, name):
        self.reads += 1
        self.answers.wait(60)
        if self.fails:
            raise StoreError("down")
        versions = {number: f"{number:016}" for number in range(1, self.current + 1)}
        return History(name, self.current, Change(current=self.current, last=self.current, versions=versions))

    def follow(self, known):
        return self.history(known.name)


@pytest.fixture
def world(monkeypatch):
    world = SimpleNamespace(now=0.0, store=FakeStore())
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: world.now))

    async def current(after=0):
        world.now += after
        return (await world.follower.locate(Reference("hats"))).reference.version

    world.current = current
    return world


def run(world, story):
    async def whole():
        world.follower = module.Follower(world.store)
        assert await world.current() == 1
        world.store.current = 2
        await story()

    asyncio.run(whole())


def test_no_answer_is_from_a_view_older_than_a_second_and_callers_share_a_look(world):
    async def story():
        assert (await world.current(after=0.1), world.store.reads) == (1, 1)
        world.now = 1
        assert await asyncio.gather(*(world.current() for _ in range(32))) == [2] * 32
        assert world.store.reads == 2

    run(world, story)


def test_a_store_that_fails_or_hangs_fails_no_prediction(world, monkeypatch):
    monkeypatch.setattr(module, "PATIENCE_WHEN_DOWN_SECONDS", 0.01)

    async def story():
        world.store.fails = True
        assert [await world.current(after=1), await world.current(), world.store.reads] == [1, 1, 2]
        world.store.fails = False
        world.store.answers.clear()
        assert [await world.current(after=1), await world.current(after=1)] == [1, 1]
        world.store.answers.set()
        while await world.current() == 1:
            await asyncio.sleep(0.01)
        assert world.store.reads <= 4

    run(world, story)
