"""DICOM, as a viewer first shows it: the first frame, in the file's own window."""

import zlib
from typing import IO

import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import apply_color_lut

from handful.images.pixels.dicom_frames import first_frame
from handful.images.pixels.dicom_grey import grey_bytes
from handful.images.pixels.reading import Reading, stream_size
from handful.images.pixels.scaling import deep_image, image_of

PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
# For each value: pydicom's copies of it, and its float32 copies on the way from YBR to RGB.
GREY_BYTES, COLOUR_BYTES = 8, 16


def read(stream: IO[bytes], reading: Reading) -> Image.Image:
    dataset = _dataset(stream, reading)
    if not any(element in dataset for element in PIXEL_ELEMENTS):
        raise EOFError("truncated")
    values = np.atleast_3d(first_frame(dataset, reading))
    reading.tell_frames(int(dataset.get("NumberOfFrames") or 1))
    # The only tile of a slide's thumbnail or label may be larger than its picture.
    values = values[: dataset.get("TotalPixelMatrixRows") or None, : dataset.get("TotalPixelMatrixColumns") or None]
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(values[..., 0], dataset)[..., :3]
        image = deep_image(colours, stretch=False)
    elif values.shape[2] > 1:
        bits = dataset.get("BitsStored", 8)
        image = deep_image(values[..., :3], stated_white=2**bits - 1 if bits not in (8, 16) else None)
    else:
        image = image_of(grey_bytes(values, dataset), "L")
    image.info["icc_profile"] = dataset.get("ICCProfile")
    return image


def _dataset(stream: IO[bytes], reading: Reading) -> Dataset:
    """All of the file, once there is room for it."""
    file_bytes = stream_size(stream)
    if inflated := _inflated_bytes(stream, reading):  # pydicom unpacks all of it to read any of it.
        reading.reserve(file_bytes + 2 * COLOUR_BYTES * inflated)
    stream.seek(0)
    header = dcmread(stream, stop_before_pixels=True, force=True)
    if not header.get("Rows") or not header.get("Columns"):
        kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
        if not kind or "Image" in uid.UID(kind).name:
            raise ValueError("its DICOM header has no picture size")
        raise reading.refusal(f"is a DICOM file without a picture ({uid.UID(kind).name}): leave it out")
    width, height, samples = header.Columns, header.Rows, header.get("SamplesPerPixel", 1)
    if (header.get("TotalPixelMatrixColumns") or 0) > width or (header.get("TotalPixelMatrixRows") or 0) > height:
        raise reading.refusal(
            "is a whole-slide or other tiled DICOM image, which handful does not read: export the slide, or the"
            " regions that you need, as TIFF or PNG"
        )
    reading.check_size(width, height)
    reading.check_data(frame_bytes := width * height * samples * header.get("BitsAllocated", 16) // 8)
    if not inflated:
        copies = (GREY_BYTES if samples == 1 else COLOUR_BYTES) * samples * width * height
        reading.admit(width, height, file_bytes + frame_bytes + copies)
    stream.seek(0)
    dataset = dcmread(stream, force=True)
    if not dataset.file_meta.get("TransferSyntaxUID"):  # Files from before the standard's part 10 do not state it.
        is_implicit, is_little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else explicit
    return dataset


def _inflated_bytes(stream: IO[bytes], reading: Reading) -> int:
    """0 unless the whole file is deflated."""
    read_preamble(stream, force=True)  # type: ignore[arg-type]
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)  # type: ignore[arg-type]
    size, inflater = 0, zlib.decompressobj(-zlib.MAX_WBITS)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        while block := stream.read(1 << 12):
            reading.check_data(2 * (size := size + len(inflater.decompress(block))))
    return size
