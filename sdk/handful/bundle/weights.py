"""Pretrained weights from the Hugging Face hub, used only when they match the manifest's checksum."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from handful.bundle.manifest import TrunkSource
from handful.core.built import BLOCK_BYTES, file_checksum
from handful.core.errors import ModelError

logger = logging.getLogger(__name__)

FILE_BYTES = {
    "facebook/dinov2-small": 88_249_960,
    "facebook/dinov2-base": 346_345_912,
    "google/siglip2-base-patch16-224": 1_500_800_904,
}
"""For each repository that training can name. Manifests do not hold sizes, and changing one changes its model's id."""
LENGTH_BYTES = 8
"""A safetensors file starts with the length of its JSON header, and pads that to a multiple of this."""


def fetch_weights(source: TrunkSource, what: str = "the trunk") -> Path:
    """The verified file, from the Hugging Face cache or else downloaded into it. Messages call it `what`."""
    path = _download(source, what, damaged=None)
    if _checksum(path, source.tensors) != source.sha256:
        path = _download(source, what, damaged=path)
        if _checksum(path, source.tensors) != source.sha256:
            raise ModelError(
                f"{path} does not match its checksum, even when downloaded again: check the disk, any proxy, and"
                " HF_ENDPOINT"
            )
        logger.warning("the trunk's weights %s were damaged, and have been downloaded again", path)
    return path


def mapped_tensors(path: Path, prefix: str) -> dict[str, np.ndarray]:
    """The float32 tensors with that prefix, as read-only views of the file. Only pages that are read take memory."""
    content, (body, listed) = np.memmap(path, mode="r"), _header(path, prefix)
    return {
        name: np.ndarray(tensor["shape"], "<f4", content, body + tensor["data_offsets"][0])
        for name, tensor in listed.items()
    }


def missing_bytes(source: TrunkSource) -> int:
    """0 if the Hugging Face cache has the file. One of unknown size counts as 1, so that it still shows as missing."""
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(source.repository, source.filename, revision=source.revision)
    return 0 if isinstance(cached, str) else FILE_BYTES.get(source.repository, 1)


def _download(source: TrunkSource, what: str, damaged: Path | None) -> Path:
    from huggingface_hub import constants, hf_hub_download

    try:
        return Path(
            hf_hub_download(source.repository, source.filename, revision=source.revision, force_download=bool(damaged))
        )
    except Exception as error:  # The hub's client and its transports share no error root.
        # Network errors carry no errno. The Xet transport, written in Rust, gives a disk's only in its message.
        if getattr(error, "errno", None) or "(os error" in str(error):
            fix = f"make room in {constants.HF_HUB_CACHE}, or set HF_HOME to a folder that can be written"
        else:
            fix = (
                f"try again when the hub can be reached, or run `hf download {source.repository} {source.filename}"
                f" --revision {source.revision}` on another machine and copy its Hugging Face cache (HF_HOME) here"
            )
        subject = f"{damaged} is damaged, and handful " if damaged else ""
        cause = " ".join(str(error.__cause__ or error).split())
        raise ModelError(f"{subject}cannot download {what} {source.repository} ({cause}): {fix}") from error


def _checksum(path: Path, prefix: str) -> str | None:
    """That of the file or, with a `prefix`, of the smaller file that the tensors with that prefix would make."""
    if not prefix:
        return file_checksum(path)
    try:
        safe_open(path, "numpy")  # Checks the header, and that the file is as long as the header says.
    except SafetensorError:
        return None
    body, used = _header(path, prefix)
    offsets = [offset for tensor in used.values() for offset in tensor["data_offsets"]]
    start, end = min(offsets, default=0), max(offsets, default=0)
    for tensor in used.values():
        tensor["data_offsets"] = [offset - start for offset in tensor["data_offsets"]]
    header = json.dumps(used, sort_keys=True).encode()
    header += b" " * (-len(header) % LENGTH_BYTES)
    digest = hashlib.sha256(len(header).to_bytes(LENGTH_BYTES, "little") + header)
    with path.open("rb") as file:  # In blocks, since a map of it all would count as this process's memory.
        file.seek(body + start)
        for place in range(start, end, BLOCK_BYTES):
            digest.update(file.read(min(BLOCK_BYTES, end - place)))
    return digest.hexdigest()


def _header(path: Path, prefix: str) -> tuple[int, dict[str, Any]]:
    """Where the tensors start, and the entries of those with that prefix."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(LENGTH_BYTES), "little")
        listed = json.loads(file.read(length))
    return LENGTH_BYTES + length, {name: tensor for name, tensor in listed.items() if name.startswith(prefix)}
