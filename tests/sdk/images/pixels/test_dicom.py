import io

import imagecodecs
import numpy as np
import pytest

from handful import ImageError, LimitError
from handful.images import formats
from handful.inputs import Source
from tests.sdk.images.pixels.pictures import COLOUR, GREY, gaps, shown, widened, with_corner

pydicom = pytest.importorskip("pydicom")
uid = pydicom.uid

HOUNSFIELD = GREY.astype(np.int16) * 8 - 1000
CT = {"RescaleSlope": 2, "RescaleIntercept": -1024}
SOFT_TISSUE = {"WindowCenter": [40, -600], "WindowWidth": [400, 1500]}
IN_WINDOW = np.round((((HOUNSFIELD - 39.5) / 399 + 0.5) * 255).clip(0, 255))  # The standard's own formula.


def group(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return dataset


def dicom(values, colours="MONOCHROME2", syntax=uid.ExplicitVRLittleEndian, encode=None, bare=False, **tags):
    dataset = group(SOPClassUID=uid.SecondaryCaptureImageStorage, SOPInstanceUID="1.2.3")
    dataset.file_meta = pydicom.FileMetaDataset()
    if values is not None:
        dataset.set_pixel_data(values, colours, 8 * values.itemsize)
    dataset.update(tags)
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    elif encode:
        dataset.PixelData = pydicom.encaps.encapsulate([bytes(encode(values))])
    dataset.file_meta.TransferSyntaxUID = syntax
    if bare:
        del dataset.file_meta
    dataset.save_as(file := io.BytesIO(), enforce_file_format=not bare, **{"implicit_vr": True} if bare else {})
    return file.getvalue()


def lossless_jpeg(values):
    return imagecodecs.jpeg8_encode(values.view(np.uint16), lossless=True, bitspersample=16)


def table(entries, first, bits, form="OW"):
    """`form` is OW or US, or "packed" for two entries in each word."""
    item, words = group(), np.asarray(entries, np.uint8 if form == "packed" else "<u2")
    item.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries) % 65536, first, bits])
    item.add_new("LUTData", *(("US", words.tolist()) if form == "US" else ("OW", words.tobytes())))
    return [item]


def with_overlay(values):
    return values | np.where(COLOUR[..., 0] > 128, 0x9000, 0).astype(np.uint16)


TWELVE = {"BitsStored": 12, "HighBit": 11}
DEEP = widened(GREY, 4095)
CURVE = (np.arange(4096) / 4095) ** 0.5
CURVE_8, CURVE_12 = (np.round(CURVE * white) for white in (255, 4095))
CURVED_8, CURVED_12 = CURVE_8[DEEP], np.round(CURVE_12[DEEP] / 4095 * 255)
WHOLE_WINDOW = {"WindowCenter": 2048, "WindowWidth": 4096}
TO_INTENSITY = {"ModalityLUTSequence": table(np.arange(4096) ** 2 // 512, 0, 16), **WHOLE_WINDOW}
CODECS = {
    "jpeg-ls": (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    "lossless jpeg": (uid.JPEGLosslessSV1, lossless_jpeg),
    "jpeg 2000": (uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode),
    "no codec": (uid.ExplicitVRLittleEndian, None),
}

FORMS = {
    **{
        f"a VOI table of 12 bits that says {bits}": (dicom(DEEP, VOILUTSequence=table(CURVE_12, 0, bits)), CURVED_12)
        for bits in (8, 12, 16)
    },
    **{
        f"a VOI table of 8 bits, {form}": (dicom(DEEP, VOILUTSequence=table(CURVE_8, 0, 8, form)), CURVED_8)
        for form in ("OW", "US", "packed")
    },
    "a packed table of an odd length": (dicom(DEEP, VOILUTSequence=table(CURVE_8[:-1], 0, 8, "packed")), CURVED_8),
    "a table of 65,536 entries": (dicom(widened(GREY), VOILUTSequence=table(range(65535, -1, -1), 0, 16)), 255 - GREY),
    **{
        f"a VOI table that starts at {first}, below zero": (
            dicom(DEEP, RescaleSlope=1, RescaleIntercept=-1024, VOILUTSequence=table(CURVE_12, first, 12)),
            CURVED_12,
        )
        for first in (-1024, 65536 - 1024)
    },
    "a modality table of 12 bits": (dicom(DEEP, ModalityLUTSequence=table(CURVE_12, 0, 12), **WHOLE_WINDOW), CURVED_12),
    "a packed modality table": (dicom(DEEP, ModalityLUTSequence=table(CURVE_8, 0, 8, "packed")), CURVED_8),
    "angiography": (dicom(DEEP, SOPClassUID=uid.XRayAngiographicImageStorage, **TO_INTENSITY), GREY),
    "fluoroscopy": (dicom(DEEP, SOPClassUID=uid.XRayRadiofluoroscopicImageStorage, **TO_INTENSITY), GREY),
    **{
        f"bits above the stored ones, {name}": (
            dicom(with_overlay(DEEP), "MONOCHROME2", *codec, **TWELVE, **WHOLE_WINDOW),
            GREY,
        )
        for name, codec in CODECS.items()
    },
    "bits above the stored ones, in colour": (
        dicom(widened(COLOUR, 4095) | 0x8000, "RGB", *CODECS["jpeg-ls"], **TWELVE),
        COLOUR,
    ),
    "a lossy codec's overshoot": (
        dicom(DEEP + 2, "MONOCHROME2", *CODECS["jpeg 2000"], LossyImageCompression="01", **TWELVE, **WHOLE_WINDOW),
        GREY,
    ),
    "a slide's thumbnail in one tile": (
        dicom(COLOUR, "RGB", TotalPixelMatrixColumns=60, TotalPixelMatrixRows=40),
        COLOUR[:40, :60],
    ),
    "no window": (dicom(HOUNSFIELD), GREY),
    "no window, and half of 12 bits": (dicom(GREY * np.uint16(8) + 100), GREY),
    "no window, and 8 bits": (dicom(GREY // 4), GREY // 4),
    "the first window": (dicom(HOUNSFIELD, **SOFT_TISSUE), IN_WINDOW),
    "rescaled, then windowed": (dicom((HOUNSFIELD + 1024).astype(np.uint16) // 2, **CT, **SOFT_TISSUE), IN_WINDOW),
    "a negative slope": (dicom(-HOUNSFIELD, RescaleSlope=-1, RescaleIntercept=0), GREY),
    "a window for all frames": (
        dicom(HOUNSFIELD, SharedFunctionalGroupsSequence=[group(FrameVOILUTSequence=[group(**SOFT_TISSUE)])]),
        IN_WINDOW,
    ),
    "a sigmoid window": (
        dicom(HOUNSFIELD, VOILUTFunction="SIGMOID", **SOFT_TISSUE),
        np.round(255 / (1 + np.exp(-4 * (HOUNSFIELD - 40) / 400))),
    ),
    "0 is white": (dicom(widened(255 - GREY, 4095), "MONOCHROME1", BitsStored=12, HighBit=11), GREY),
    "0 is white, in a window": (dicom(HOUNSFIELD, "MONOCHROME1", **SOFT_TISSUE), 255 - IN_WINDOW),
    "padding": (dicom(with_corner(HOUNSFIELD, -2000), PixelPaddingValue=-2000), with_corner(GREY, 0)),
    "frames": (dicom(np.stack([GREY, 255 - GREY])), GREY),
    "colour": (dicom(COLOUR, "RGB"), COLOUR),
    "planar colour": (
        dicom(COLOUR, "RGB", PlanarConfiguration=1, PixelData=COLOUR.transpose(2, 0, 1).tobytes()),
        COLOUR,
    ),
    "no preamble": (dicom(HOUNSFIELD, bare=True), GREY),
    "deflated": (dicom(HOUNSFIELD, syntax=uid.DeflatedExplicitVRLittleEndian), GREY),
    "run lengths": (dicom(HOUNSFIELD, syntax=uid.RLELossless), GREY),
    "signed lossless jpeg": (dicom(HOUNSFIELD, syntax=uid.JPEGLosslessSV1, encode=lossless_jpeg), GREY),
    "jpeg-ls": (dicom(widened(GREY), syntax=uid.JPEGLSLossless, encode=imagecodecs.jpegls_encode), GREY),
    "jpeg 2000": (dicom(HOUNSFIELD, syntax=uid.JPEG2000Lossless, encode=imagecodecs.jpeg2k_encode), GREY),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_gives_the_picture_that_the_standard_defines(form):
    assert not gaps(*FORMS[form]).any()


def test_jpeg_colours_are_converted_once():
    data = dicom(COLOUR, "YBR_FULL_422", uid.JPEGBaseline8Bit, lambda values: imagecodecs.jpeg8_encode(values, 98))
    assert gaps(data, COLOUR).mean() < 2.5


@pytest.mark.parametrize("form", ["no window", "no preamble"])
def test_a_file_needs_no_ending(form):
    assert formats.sniff(Source("IM000001", FORMS[form][0])) is True
    assert not formats.sniff(Source("DICOMDIR", FORMS[form][0]))


def test_without_the_extra_a_file_still_counts_and_names_the_extra(monkeypatch):
    monkeypatch.setattr(formats, "find_spec", lambda name: None)
    assert formats.sniff(Source("IM000001", FORMS["no window"][0])) is True
    with pytest.raises(ImageError, match=r"is a DICOM file, which needs an extra: pip install 'handful\[dicom\]'"):
        shown(FORMS["no window"][0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (dicom(None, SOPClassUID=uid.RTPlanStorage), r"without a picture \(RT Plan"),
        (dicom(GREY, syntax=uid.MPEG2MPML, encode=lambda values: b"film"), r"in an encoding .* \(MPEG2"),
        (dicom(np.stack([COLOUR] * 2), "RGB", TotalPixelMatrixColumns=128, TotalPixelMatrixRows=48), "whole-slide"),
        (dicom(np.stack([GREY] * 2), TotalPixelMatrixColumns=64, TotalPixelMatrixRows=90), "other tiled DICOM"),
        (dicom(HOUNSFIELD)[:-500], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_true_cause(content, cause):
    with pytest.raises(ImageError, match=cause):
        shown(content)


def test_the_pixel_limit_holds():
    with pytest.raises(LimitError, match="HANDFUL_MAX_PIXELS"):
        shown(dicom(GREY, Rows=60_000, Columns=60_000))
