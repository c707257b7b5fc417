"""The stored values of a DICOM file's first frame. imagecodecs stands in for pydicom's plugins."""

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import convert_color_space, pixel_array

from handful.images.pixels.headers import check_embedded
from handful.images.pixels.reading import Reading

CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}


def first_frame(dataset: Dataset, reading: Reading) -> np.ndarray:
    """[H, W], or [H, W, 3] in RGB."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in uid.UncompressedTransferSyntaxes or syntax in uid.RLETransferSyntaxes:
        return pixel_array(dataset, index=0)
    if syntax not in CODECS:
        raise reading.refusal(
            f"is a DICOM file in an encoding that handful does not read ({syntax.name}): export it uncompressed"
        )
    data = next(generate_frames(dataset.PixelData, number_of_frames=int(dataset.get("NumberOfFrames") or 1)))
    decode, samples = getattr(imagecodecs, CODECS[syntax]), dataset.get("SamplesPerPixel", 1)
    check_embedded(data, dataset.Rows * dataset.Columns * samples, decode)
    colours = dataset.PhotometricInterpretation
    if samples == 1:
        return _stored_bits(decode(data), dataset)
    if syntax in uid.JPEGTransferSyntaxes:
        # A JPEG that names its colours is believed. libjpeg would guess those of the others.
        is_named = b"JFIF\0" in data[:64] or b"Adobe" in data[:64]
        if colours == "RGB" and not is_named:
            return decode(data, colorspace="RGB", outcolorspace="RGB")
        if syntax not in (uid.JPEGLossless, uid.JPEGLosslessSV1):
            return decode(data)
    values = _stored_bits(decode(data), dataset)
    if values.shape[2] != samples:  # JPEG-LS may keep each colour as a plane.
        values = np.moveaxis(values, 0, 2)
    return convert_color_space(values, "YBR_FULL", "RGB") if colours.startswith("YBR_FULL") else values


def _stored_bits(values: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Codecs keep the bits above the stored ones, where overlays lie, and most know only unsigned numbers."""
    is_signed = bool(dataset.get("PixelRepresentation"))
    if dataset.get("LossyImageCompression") == "01" and is_signed == (values.dtype.kind == "i"):
        return values  # A value that the codec pushed past the top would wrap round to black.
    spare_bits = max(0, 8 * values.itemsize - dataset.BitsStored)
    return (values << spare_bits).view(f"i{values.itemsize}" if is_signed else values.dtype) >> spare_bits
