"""Pretrained weights from the Hugging Face hub, used only when they match the manifest's checksum."""

import hashlib
import json
import logging
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from handful.bundle.manifest import TrunkSource
from handful.core.built import file_checksum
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


def fetch_weights(source: TrunkSource) -> Path:
    """The verified weights file, from the Hugging Face cache or else downloaded into it."""
    path = _download(source, damaged=None)
    if _checksum(path, source.tensors) != source.sha256:
        path = _download(source, damaged=path)
        if _checksum(path, source.tensors) != source.sha256:
            raise ModelError(
                f"{path} does not match its checksum, even when downloaded again: check the disk, any proxy, and"
                " HF_ENDPOINT"
            )
        logger.warning("the trunk's weights %s were damaged, and have been downloaded again", path)
    return path


def missing_bytes(source: TrunkSource) -> int:
    """0 if the Hugging Face cache has the file. One of unknown size counts as 1, so that it still shows as missing."""
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(source.repository, source.filename, revision=source.revision)
    return 0 if isinstance(cached, str) else FILE_BYTES.get(source.repository, 1)


def _download(source: TrunkSource, damaged: Path | None) -> Path:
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
        raise ModelError(f"{subject}cannot download the trunk {source.repository} ({cause}): {fix}") from error


def _checksum(path: Path, prefix: str) -> str | None:
    """That of the file or, with a `prefix`, of the smaller file that the tensors with that prefix would make."""
    if not prefix:
        return file_checksum(path)
    try:
        safe_open(path, "numpy")  # Checks the header, and that the file is as long as the header says.
    except SafetensorError:
        return None
    content = np.memmap(path, mode="r")
    body = LENGTH_BYTES + int.from_bytes(content[:LENGTH_BYTES].tobytes(), "little")
    listed = json.loads(content[LENGTH_BYTES:body].tobytes())
    used = {name: tensor for name, tensor in listed.items() if name.startswith(prefix)}
    offsets = [offset for tensor in used.values() for offset in tensor["data_offsets"]]
    start, end = min(offsets, default=0), max(offsets, default=0)
    for tensor in used.values():
        tensor["data_offsets"] = [offset - start for offset in tensor["data_offsets"]]
    header = json.dumps(used, sort_keys=True).encode()
    header += b" " * (-len(header) % LENGTH_BYTES)
    digest = hashlib.sha256(len(header).to_bytes(LENGTH_BYTES, "little") + header)
    digest.update(content[body + start : body + end].data)
    return digest.hexdigest()
