"""Writes one set of sources.toml as class folders, from a git repository at a fixed commit."""

import io
import re
import shutil
import subprocess
import zipfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath


@dataclass(frozen=True)
class SetSource:
    role: str
    repository: str
    commit: str
    pattern: str
    credit: str
    licence: str
    per_class: int = 45
    classes: list[str] | None = None
    """Only these."""
    archives: list[str] | None = None
    """ZIPs in the repository that hold the images."""


def cloned(repository: str, clones: Path) -> Callable[..., bytes]:
    """Runs git commands in a copy of that GitHub repository, which is made if `clones` lacks it."""
    clone = clones / repository.replace("/", "+")

    def git(*arguments: str) -> bytes:
        return subprocess.run(["git", f"--git-dir={clone}", *arguments], check=True, stdout=subprocess.PIPE).stdout

    if not clone.exists():
        address, draft = f"https://github.com/{repository}.git", clones / ".part"
        shutil.rmtree(draft, ignore_errors=True)
        subprocess.run(["git", "clone", "--bare", "--quiet", address, draft], check=True)
        draft.rename(clone)
    return git


def download(source: SetSource, folder: Path, clones: Path) -> None:
    git = cloned(source.repository, clones)
    if source.archives:
        archives = [zipfile.ZipFile(io.BytesIO(git("show", f"{source.commit}:{path}"))) for path in source.archives]
        homes = {name: archive for archive in archives for name in archive.namelist()}
        _write(source, sorted(homes), lambda path: homes[path].read(path), folder)
    else:
        listing = git("ls-tree", "-r", "-z", source.commit).decode(errors="replace").split("\0")[:-1]
        blobs = {path: header.split()[2] for header, path in (entry.split("\t", 1) for entry in listing)}
        _write(source, list(blobs), lambda path: git("cat-file", "blob", blobs[path]), folder)


def _write(source: SetSource, paths: list[str], read: Callable[[str], bytes], folder: Path) -> None:
    """Keep `per_class` images of each class, evenly spread over its files."""
    classes = defaultdict(list)
    for path in paths:
        if match := re.fullmatch(source.pattern, path):
            classes[match["label"]].append(path)
    for label in source.classes or classes:
        files = classes[label]
        (folder / label).mkdir(parents=True)
        keep = min(source.per_class, len(files))
        for number in range(keep):
            path = files[number * len(files) // keep]
            (folder / label / f"{number:04}_{PurePosixPath(path).name}").write_bytes(read(path))
