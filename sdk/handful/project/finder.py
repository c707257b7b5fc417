"""Which of the project's images an imported row is about. Content decides, and a name only where there is none."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from handful.core.errors import TaskError
from handful.core.settings import Settings
from handful.images.decoder import preview
from handful.inputs import Source
from handful.inputs.folder_names import is_container
from handful.inputs.layouts.provenance import Claim
from handful.inputs.layouts.row_check import picture_key, picture_of
from handful.project.catalog import Image, ImageCatalog
from handful.project.decisions import Decisions
from handful.project.resemblance import SIDE, is_same_picture

FROM_ELSEWHERE = re.compile(r"/|~/|\w+:/")
"""A path from a root or a URL, whose upper folders say nothing on this machine."""


class Finder:
    def __init__(self, catalog: ImageCatalog, decisions: Decisions, settings: Settings) -> None:
        self._catalog, self._decisions, self._settings = catalog, decisions, settings
        self._folder = catalog.images.folder
        self._by_stem: dict[str, list[Image]] = defaultdict(list)
        for image in catalog.images.by_id.values():
            if image.present or image.id in decisions.labels:
                self._by_stem[_stem(image.name)].append(image)

    def find(self, claim: Claim) -> list[Image]:
        """Several if the project holds copies of that picture, and the row's name is none of theirs."""
        entry, picture = claim.entry, claim.check.picture if claim.check else None
        name = entry.cells.get("name", entry.name) if claim.check else entry.name
        inside = self._name_inside(entry.image)
        own = None if inside else entry.image
        if not (picture or own):
            return self._by_name(inside or name, claim)
        if copies := self._by_picture.get(picture or picture_of(own)):
            named = [image for image in copies if image.name == name]
            namesakes = [image for image in copies if _stem(image.name) == _stem(name)]
            labelled = [image for image in copies if self._has_label_of(image, claim)]
            return named or labelled or namesakes or copies
        alike = [image for image in self._by_stem.get(_stem(name), ()) if own and self._looks_like(image, own)]
        return [image for image in alike if image.name == name] or (alike if len(alike) == 1 else [])

    def agrees_with(self, claim: Claim) -> bool:
        return any(self._has_label_of(image, claim) for image in self.find(claim))

    @cached_property
    def _by_picture(self) -> dict[bytes, list[Image]]:
        """An earlier version of an edited picture leads to the one that is there."""
        self._catalog.identify(list(self._catalog.images.present.values()))
        images, decisions = self._catalog.images.by_id.values(), self._decisions
        heirs = {decisions.originals[i.id]: i for i in images if i.present and i.id in decisions.originals}
        found: dict[bytes, list[Image]] = defaultdict(list)
        for image in sorted(images, key=lambda image: not image.present):
            if image.digest and (image.present or picture_key(image.digest) not in found):
                is_own = image.present or image.id in decisions.labels
                if heir := image if is_own else heirs.get(decisions.originals.get(image.id, -1)):
                    found[picture_key(image.digest)].append(heir)
        return found

    def _by_name(self, name: str, claim: Claim) -> list[Image]:
        namesakes = self._by_stem.get(_stem(name), []) + self._by_stem.get(_stem(f"{name}.ending"), [])
        fitting = [image for image in namesakes if _parts(image.name) == _parts(name)]
        fitting = fitting or [image for image in namesakes if self._is_path_of(name, image)]
        if len({image.name for image in fitting}) != 1:
            return []
        # A row with the label of the picture that had this name before is about that picture.
        earlier = [image for image in fitting if not image.present and self._has_label_of(image, claim)]
        return (earlier or sorted(fitting, key=lambda image: not image.present))[:1]

    def _is_path_of(self, name: str, image: Image) -> bool:
        """As far as both paths go, their folders agree. `images/` at the start of a row's path says nothing."""
        *folders, file = _parts(name)
        *own_folders, own_file = _parts(f"{self._folder.as_posix()}/{image.name}")
        if FROM_ELSEWHERE.match(name):
            folders = folders[-1 - image.name.count("/") :]
        while folders and (folders[0] == ".." or is_container(folders[0])) and len(folders) > image.name.count("/"):
            del folders[0]
        is_same_file = file in (own_file, posixpath.splitext(own_file)[0])
        return is_same_file and own_folders[len(own_folders) - len(folders) :] == folders

    def _has_label_of(self, image: Image, claim: Claim) -> bool:
        label = claim.check.label if claim.check else claim.label
        return image.id in self._decisions.labels and str(self._decisions.labels[image.id]) == str(label)

    def _name_inside(self, source: Source | None) -> str | None:
        """A row may point at one of the project's own files."""
        if source and isinstance(source.content, Path):
            path = Path(os.path.realpath(source.content.parent)) / source.content.name
            with suppress(ValueError):
                name = path.relative_to(self._folder).as_posix()
                return name if name in self._catalog.images.present else None
        return None

    def _looks_like(self, image: Image, source: Source) -> bool:
        with suppress(TaskError):
            ours = preview(self._catalog.images.source(image), SIDE, self._settings)
            return image.present and is_same_picture(ours, preview(source, SIDE, self._settings))
        return False


def _parts(name: str) -> list[str]:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name).split("/")


def _stem(name: str) -> str:
    return posixpath.splitext(_parts(name)[-1])[0]
