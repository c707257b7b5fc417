"""DICOM, as a viewer first shows it: the first frame, in the file's own window."""

import zlib
from typing import IO, Any

import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi

from handful.inputs.pixels.dicom_frames import first_frame
from handful.inputs.pixels.levels import Levels, own_levels, strips
from handful.inputs.pixels.reading import Reading, stream_size
from handful.inputs.pixels.scaling import deep_image, image_of, to_bytes

PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
# For each value: pydicom's copies of it, and its float32 copies on the way from YBR to RGB.
GREY_BYTES, COLOUR_BYTES = 8, 16


def read(stream: IO[bytes], reading: Reading) -> Image.Image:
    dataset = _dataset(stream, reading)
    if not any(element in dataset for element in PIXEL_ELEMENTS):
        raise EOFError("truncated")
    values = np.atleast_3d(first_frame(dataset, reading))
    if int(dataset.get("NumberOfFrames") or 1) > 1:
        reading.tell_once("has several frames: handful reads the first")
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(values[..., 0], dataset)[..., :3]
        image = deep_image(colours, stretch=False)
    elif values.shape[2] > 1:
        bits = dataset.get("BitsStored", 8)
        image = deep_image(values[..., :3], stated_white=2**bits - 1 if bits not in (8, 16) else None)
    else:
        image = image_of(_grey(values, dataset), "L")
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


def _grey(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Through the modality's scale, and then the window. Padding is black."""
    padding = _padding(stored, dataset)
    scale = _for_first_frame(dataset, "PixelValueTransformationSequence")
    window = _for_first_frame(dataset, "FrameVOILUTSequence")
    centre, width = _first(window.get("WindowCenter")), _first(window.get("WindowWidth"))
    if window.get("VOILUTSequence") or (centre is not None and width is not None and width > 0):
        pixels = np.empty(stored.shape, np.uint8)
        for rows in strips(stored):
            pixels[rows] = _windowed(apply_modality_lut(stored[rows], scale), window, centre or 0, width or 1)
    else:
        values = apply_modality_lut(stored, scale) if scale.get("ModalityLUTSequence") else stored
        full = Levels(0, 2 ** min(8, dataset.get("BitsStored") or 8) - 1)
        black, white = full if values.dtype == np.uint8 else own_levels(np.ma.MaskedArray(values, padding))
        is_reversed = (_first(scale.get("RescaleSlope")) or 1) < 0
        pixels = to_bytes(values, Levels(white, black) if is_reversed else Levels(black, white))
    if dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE":
        np.invert(pixels, out=pixels)
    pixels[padding] = 0
    return pixels


def _windowed(values: np.ndarray, window: Dataset, centre: float, width: float) -> np.ndarray:
    """Part 3 of the standard, C.11.2."""
    if tables := window.get("VOILUTSequence"):
        shown = apply_voi(np.round(values).astype(np.int64), window)
        return to_bytes(shown, Levels(0, 2 ** tables[0].LUTDescriptor[2] - 1))
    if (function := window.get("VOILUTFunction")) == "SIGMOID":
        return to_bytes(np.tanh(2 * (values - centre) / width), Levels(-1, 1))
    is_exact = function == "LINEAR_EXACT" or width <= 1
    return to_bytes(values, Levels(centre - width / 2, centre + width / 2 - (0 if is_exact else 1)))


def _padding(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    value, limit = dataset.get("PixelPaddingValue"), dataset.get("PixelPaddingRangeLimit")
    if not isinstance(value, int) or stored.dtype.kind == "f":
        return np.zeros(stored.shape, bool)
    # Writers mix up signed and unsigned here, so the bits count.
    low, high = np.sort(np.array([value, limit if isinstance(limit, int) else value]).astype(stored.dtype))
    return (stored >= low) & (stored <= high)


def _for_first_frame(dataset: Dataset, name: str) -> Dataset:
    """Enhanced files keep the scale and the window in groups, for each frame or for all."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        if dataset.get(groups) and (items := dataset.get(groups)[0].get(name)):
            return items[0]
    return dataset


def _first(value: Any) -> float | None:
    value = value[0] if isinstance(value, MultiValue) and value else value
    return None if value in (None, "") else float(value)
