"""A listing as folders inside folders."""

from dataclasses import dataclass, field

from handful.inputs.companions import MASK, THUMBNAIL
from handful.inputs.folders import Listing
from handful.inputs.source import Source


@dataclass
class Folder:
    path: str
    images: list[Source] = field(default_factory=list)
    """At any depth."""
    has_own_images: bool = False
    children: dict[str, "Folder"] = field(default_factory=dict)

    @property
    def filled(self) -> dict[str, "Folder"]:
        return {name: child for name, child in self.children.items() if child.images}

    def trail(self, names: list[str]) -> list["Folder"]:
        """This folder and those on the way down, which are made as needed."""
        folders = [self]
        for depth, name in enumerate(names, start=1):
            if name not in folders[-1].children:
                folders[-1].children[name] = Folder("/".join(names[:depth]))
            folders.append(folders[-1].children[name])
        return folders


def tree_of(listing: Listing) -> Folder:
    """Without the folders that hold only masks or thumbnails."""
    top = Folder("")
    companions = [name.split("/") for name, kind in listing.left_out.items() if kind in (MASK, THUMBNAIL)]
    aside = {"/".join(parts[:depth]) for parts in companions for depth in range(len(parts))}
    for path in sorted(listing.all_folders - aside):
        top.trail(path.split("/"))
    for image in listing.images:
        for folder in (trail := top.trail(image.name.split("/")[:-1])):
            folder.images.append(image)
        trail[-1].has_own_images = True
    return top
