"""Pretrained weights from the Hugging Face hub: only the tensors that are used, and only when they are whole."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path

from handful.bundle.catalog import file_checksum
from handful.bundle.manifest import TrunkSource
from handful.errors import ModelError
from handful.files import replacing

logger = logging.getLogger(__name__)

LENGTH_BYTES = 8
"""A safetensors file starts with the length of its JSON header, and pads that to a multiple of this."""


def fetch_weights(source: TrunkSource) -> Path:
    """The verified weights file, from the Hugging Face cache or else downloaded into it."""
    path = _download(source, damaged=None)
    if file_checksum(path) != source.sha256:
        path = _download(source, damaged=path)
        if file_checksum(path) != source.sha256:
            raise ModelError(
                f"{path} does not match its checksum, even when downloaded again: check the disk, any proxy, and"
                " HF_ENDPOINT"
            )
        logger.warning("the trunk's weights %s were damaged, and have been downloaded again", path)
    return path


def _download(source: TrunkSource, damaged: Path | None) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        if source.tensors:
            return _download_tensors(source, again=bool(damaged))
        return Path(
            hf_hub_download(source.repository, source.filename, revision=source.revision, force_download=bool(damaged))
        )
    except Exception as error:  # the hub's client and its transports share no error root
        cause = f"{damaged} is damaged, and handful " if damaged else ""
        command = f"`hf download {source.repository} {source.filename} --revision {source.revision}`"
        raise ModelError(
            f"{cause}cannot download the trunk {source.repository} ({type(error).__name__}): connect to the internet"
            f" once, or run {'this model' if source.tensors else command} on a machine that can and copy its Hugging"
            " Face cache (HF_HOME) here"
        ) from error


def _download_tensors(source: TrunkSource, *, again: bool) -> Path:
    """A safetensors file of those whose names start with `source.tensors`. The hub's file holds them side by side."""
    from huggingface_hub import cached_assets_path

    path = cached_assets_path("handful", source.repository) / f"{source.sha256}.safetensors"
    if path.exists() and not again:
        return path
    length = int.from_bytes(b"".join(_read(source, 0, LENGTH_BYTES)), "little")
    listed = json.loads(b"".join(_read(source, LENGTH_BYTES, length)))
    used = {name: tensor for name, tensor in listed.items() if name.startswith(source.tensors)}
    offsets = [offset for tensor in used.values() for offset in tensor["data_offsets"]]
    start, size = min(offsets), max(offsets) - min(offsets)
    for tensor in used.values():
        tensor["data_offsets"] = [offset - start for offset in tensor["data_offsets"]]
    header = json.dumps(used, sort_keys=True).encode()
    header += b" " * (-len(header) % LENGTH_BYTES)
    logger.warning("downloading %d MB of %s, once", size / 1e6, source.repository)
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(len(header).to_bytes(LENGTH_BYTES, "little") + header)
        file.writelines(_read(source, LENGTH_BYTES + length + start, size))
    return path


def _read(source: TrunkSource, start: int, size: int) -> Iterator[bytes]:
    from huggingface_hub import constants, hf_hub_url
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_stream_backoff

    url = hf_hub_url(source.repository, source.filename, revision=source.revision)
    headers = build_hf_headers() | {"Range": f"bytes={start}-{start + size - 1}"}
    with http_stream_backoff("GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT) as response:
        hf_raise_for_status(response)
        yield from response.iter_bytes()
