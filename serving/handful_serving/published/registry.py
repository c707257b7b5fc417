"""The routes that read and change a name's history, and run no model."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from handful.core.errors import TaskError
from handful.wire.published import DamagedError, Description, Published, PublishedList, Reference, Version, whole_name
from handful_serving.access.caller import Caller
from handful_serving.published.call import Call
from handful_serving.published.follower import CALLS_AT_ONCE, Follower, locate_in
from handful_serving.published.loader import Loader
from handful_serving.published.tally import Tally
from handful_serving.store.history import History
from handful_serving.store.records import Change

Item = TypeVar("Item")
T = TypeVar("T")


class Registry:
    def __init__(self, follower: Follower, loader: Loader, tally: Tally) -> None:
        self._follower, self._loader, self._tally = follower, loader, tally

    async def list_classifiers(self, call: Call) -> PublishedList:
        names = filter(call.caller.may_use, await self._follower.call(self._follower.store.names))
        histories = await _each(self._follower.followed, names)
        return PublishedList(classifiers=[_published(history) for history in histories if history.exists])

    async def describe(self, call: Call) -> Description:
        history = await self._follower.history(call.wanted.name)
        history.check_exists()
        numbers = [history.find(call.wanted.version)[0]] if call.wanted.version else sorted(history.state.versions)
        versions = await _each(lambda number: self.version(history, number, call.caller), numbers)
        return Description(name=history.name, current=history.current, versions=versions, error=history.fault)

    async def version(self, history: History, number: int, caller: Caller) -> Version:
        version = Version(classifier=history.name, version=number, current=number == history.current)
        try:
            summary = await self._follower.summary(locate_in(history, Reference(history.name, number)))
        except DamagedError as error:
            return version.model_copy(update={"error": str(error)})
        hidden = {"format_version"} if caller.may_write else {"format_version", "published_by"}
        return version.model_copy(update=summary.model_dump(exclude=hidden))

    async def promote(self, call: Call) -> Published:
        """A damaged version is refused, since no replica could load it."""
        if (number := call.wanted.version) is None:
            raise TaskError("the request names no version: send one, as in curl -X PUT -F version=1")
        await self._loader.verify(locate_in(await self._follower.history(call.wanted.name), call.wanted))
        return await self._change(call, lambda history: history.promoted(number))

    async def remove(self, call: Call) -> Published:
        if number := call.wanted.version:
            published = await self._change(call, lambda history: history.without_version(number))
        elif "version" in call.request.state.fields:  # A variable that was not set must not remove every version.
            raise TaskError("name the version to remove by its number, or leave the field out to remove them all")
        else:
            whole_name(call.request.path_params["name"])
            published = await self._change(call, History.unpublished)
        self._tally.forget(call.wanted)
        return published

    async def _change(self, call: Call, step: Callable[[History], Change]) -> Published:
        store = self._follower.store
        return _published(await self._follower.write(lambda: store.change(call.wanted.name, step, call.author)))


def _published(history: History) -> Published:
    versions = sorted(history.state.versions)
    return Published(name=history.name, current=history.current, versions=versions, error=history.fault)


async def _each(ask: Callable[[Item], Awaitable[T]], items: Iterable[Item]) -> list[T]:
    """A few at a time, so that other requests get their turns, and a store that is down is not asked for them all."""
    listed, answers = list(items), list[T]()
    for start in range(0, len(listed), CALLS_AT_ONCE):
        answers += await asyncio.gather(*map(ask, listed[start : start + CALLS_AT_ONCE]))
    return answers
