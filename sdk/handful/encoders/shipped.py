"""The encoders that come with handful: those of its models, and those that only stored features still need."""

from collections.abc import Iterator
from pathlib import Path

from handful.bundle import read_bundle
from handful.bundle.catalog import SHIPPED
from handful.bundle.manifest import MANIFEST_FILE, Preprocessing, Trunk
from handful.core.records import Record

ENCODERS_FOLDER = "encoders"


class _EncoderFile(Record):
    preprocessing: Preprocessing
    trunk: Trunk


def shipped_encoders() -> Iterator[tuple[Path, Trunk, int]]:
    """The folder, trunk and image size of each that runs one network."""
    for path in sorted(SHIPPED.glob(f"{ENCODERS_FOLDER}/*/encoder.json")):
        encoder = _EncoderFile.model_validate_json(path.read_bytes())
        yield path.parent, encoder.trunk, encoder.preprocessing.size
    for path in sorted(SHIPPED.glob(f"*/{MANIFEST_FILE}")):
        manifest = read_bundle(path.parent).manifest
        if manifest.trunk and manifest.trunk.outputs and not manifest.trunk.joined:
            yield path.parent, manifest.trunk, manifest.preprocessing.size
