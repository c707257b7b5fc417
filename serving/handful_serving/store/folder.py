"""A store in a folder. obstore's own waits for no write to reach the disk, and cannot delete a killed write's draft."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO, ClassVar
from uuid import uuid4

from handful.core.errors import StoreError
from handful_serving.store.objects import BLOCK_BYTES


class Folder:
    may_write_late: ClassVar[bool] = False

    def __init__(self, root: Path) -> None:
        self._root = root

    def blocks(self, key: str) -> Iterator[bytes]:
        with _failing("read", passing=FileNotFoundError), (self._root / key).open("rb") as file:
            while block := file.read(BLOCK_BYTES):
                yield block

    def put(self, key: str, file: IO[bytes]) -> None:
        with self._draft(key, file) as draft:
            draft.replace(self._root / key)

    def create(self, key: str, data: bytes) -> bool:
        with self._draft(key, BytesIO(data)) as draft:
            try:
                os.link(draft, self._root / key)  # Unlike a rename, it never replaces.
            except FileExistsError:
                return False
        return True

    def delete(self, key: str) -> None:
        with _failing("written"):
            (self._root / key).unlink(missing_ok=True)

    def files(self, folder: str) -> dict[str, float]:
        found = {}
        with _failing("read"):
            for entry in self._entries(folder):
                with suppress(FileNotFoundError):  # A draft, which has gone since.
                    found[entry.name] = entry.stat().st_mtime
        return found

    def folders(self, folder: str) -> list[str]:
        with _failing("read"):
            return [entry.name for entry in self._entries(folder) if entry.is_dir()]

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            return list(os.scandir(self._root / folder))
        except FileNotFoundError:
            return []

    @contextmanager
    def _draft(self, key: str, file: IO[bytes]) -> Iterator[Path]:
        """On the disk before the block gives it its name, and with that name before the block's end."""
        folder = (self._root / key).parent
        draft = folder / f"{uuid4().hex}.part"
        with _failing("written"):
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)  # The examples are private.
            new_folders = [each for each in (folder, *folder.parents) if not each.exists()]
            folder.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as written:
                    shutil.copyfileobj(file, written, BLOCK_BYTES)
                    written.flush()
                    os.fsync(written.fileno())
                yield draft
            finally:
                draft.unlink(missing_ok=True)
            for changed in (folder, *(each.parent for each in new_folders)):
                _sync_names(changed)


def _sync_names(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _failing(verb: str, passing: type[OSError] | tuple[()] = ()) -> Iterator[None]:
    try:
        yield
    except passing:
        raise
    except OSError as error:
        reason = (error.strerror or type(error).__name__).lower()
        raise StoreError(f"the store cannot be {verb} ({reason}): check the folder HANDFUL_STORE") from error
