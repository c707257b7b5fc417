"""What holds for one name now, and the steps that can follow from there."""

from dataclasses import dataclass, field
from typing import Any

from handful.core.errors import TaskError, UnknownClassifierError
from handful.core.wording import some
from handful.wire.published import DamagedError
from handful_serving.store.records import Change


@dataclass(frozen=True)
class History:
    name: str
    length: int = 0
    """The number of the newest step."""
    state: Change = field(default_factory=Change)
    """The newest step that can be read."""
    damaged: tuple[str, ...] = ()
    """The files of any steps after that one."""

    @property
    def current(self) -> int | None:
        return None if self.damaged else self.state.current

    @property
    def exists(self) -> bool:
        return bool(self.state.versions or self.damaged)

    @property
    def next_version(self) -> int:
        """Each damaged step may have given out a number."""
        return self.state.last + len(self.damaged) + 1

    @property
    def fault(self) -> str | None:
        if not self.damaged:
            return None
        return (
            f"the newest record of the classifier {self.name} is damaged in the store ({self.damaged[0]}), so its"
            f" current version, perhaps {self.name}@{self.next_version - 1}, is unknown: promote a version, or publish"
        )

    def check_exists(self) -> None:
        if not self.exists:
            raise UnknownClassifierError(f"the server has no classifier called {self.name!r}: publish it first")

    def find(self, version: int | None) -> tuple[int, str]:
        """The version's number and its file's id. None asks for the current one."""
        self.check_exists()
        number, versions = version or self.current, self.state.versions
        if number is not None and number in versions:
            return number, versions[number]
        if number is None or self.state.last < number < self.next_version:
            raise DamagedError(self.fault)
        raise UnknownClassifierError(
            f"the classifier {self.name} has no version {number}: choose from {some(sorted(versions, reverse=True))}"
        )

    def with_version(self, file: str, promote: bool) -> Change:
        number = self.next_version
        current = number if promote or self.current is None else self.current
        return self._step("publish", current=current, last=number, versions=self.state.versions | {number: file})

    def promoted(self, version: int) -> Change:
        return self._step("promote", current=self.find(version)[0])

    def without_version(self, version: int) -> Change:
        file = self.find(version)[1]
        if self.damaged:
            raise DamagedError(self.fault)
        if version == self.current:
            raise TaskError(
                f"{self.name}@{version} is the current version: promote another first, or remove the whole classifier"
            )
        kept = {number: each for number, each in self.state.versions.items() if number != version}
        return self._step("remove", versions=kept, removed=[file])

    def unpublished(self) -> Change:
        self.check_exists()
        return self._step("unpublish", current=None, versions={}, removed=list(self.state.versions.values()))

    def _step(self, action: str, **changes: Any) -> Change:
        return self.state.model_copy(update={"action": action, "last": self.next_version - 1, "removed": [], **changes})
