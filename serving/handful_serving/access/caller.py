"""What one request is allowed."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from handful.wire.published import ForbiddenError


@dataclass(frozen=True)
class Caller:
    name: str | None
    """Its key's name. None on a server without keys."""
    write_refusal: str | None = None
    """Why it may neither write nor see examples. None if it may."""
    classifiers: tuple[str, ...] = ("*",)

    @property
    def may_write(self) -> bool:
        return self.write_refusal is None

    def may_use(self, classifier: str) -> bool:
        return any(fnmatchcase(classifier, pattern) for pattern in self.classifiers)

    def check(self, classifier: str | None, *, writes: bool) -> None:
        """Before the store is asked, so that a refusal does not tell whether the name exists."""
        if writes and self.write_refusal:
            raise ForbiddenError(self.write_refusal)
        if classifier and not self.may_use(classifier):
            raise ForbiddenError(f"the key {self.name!r} is not for the classifier {classifier}: use another key")
