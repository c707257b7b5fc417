import io

import imagecodecs
import numpy as np
import pytest

from handful import ImageError, LimitError
from handful.inputs import Source, formats
from tests.sdk.inputs.pixels.pictures import COLOUR, GREY, gaps, shown, widened, with_corner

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


FORMS = {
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
    assert formats.is_image(Source("IM000001", FORMS[form][0]))
    assert not formats.is_image(Source("DICOMDIR", FORMS[form][0]))


def test_without_the_extra_a_file_still_counts_and_names_the_extra(monkeypatch):
    monkeypatch.setattr(formats, "find_spec", lambda name: None)
    assert formats.is_image(Source("IM000001", FORMS["no window"][0]))
    with pytest.raises(ImageError, match=r"is a DICOM file, which needs an extra: pip install 'handful\[dicom\]'"):
        shown(FORMS["no window"][0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (dicom(None, SOPClassUID=uid.RTPlanStorage), r"without a picture \(RT Plan"),
        (dicom(GREY, syntax=uid.MPEG2MPML, encode=lambda values: b"film"), r"in an encoding .* \(MPEG2"),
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
