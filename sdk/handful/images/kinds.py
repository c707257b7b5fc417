"""Files that hold pictures which handful cannot read. They are named, and never just absent."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    name: str
    fix: str
    endings: str
    signature: bytes | None = None
    """A pattern for the start of the file."""

    def __str__(self) -> str:
        return f"is {self.name}, which handful does not read: {self.fix}"


EXPORT = "export it as JPEG or PNG"
AS_TIFF = "export it as TIFF"
CAMERA_RAW = Kind(
    "a camera RAW file",
    EXPORT,
    "3fr arw cr2 cr3 crw dcr dng erf fff gpr iiq k25 kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw x3f",
    rb"II\*\0....CR\x02|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|FOVb|\0MRM|II....HEAPCCDR|....ftypcrx ",
)
KINDS = (
    CAMERA_RAW,
    Kind(
        "a video",
        "save the frames that you need as images",
        "3g2 3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv webm wmv",
        rb"....ftyp(isom|iso2|mp4[12]|avc1|qt  |M4V |3g)|RIFF....AVI |\x1aE\xdf\xa3|\0\0\x01[\xb3\xba]|FLV\x01",
    ),
    Kind("a PDF", "export its pages as images", "pdf", rb"%PDF-"),
    Kind("a Photoshop file", EXPORT, "psd psb", rb"8BPS\0"),
    Kind("an image editor's own file", EXPORT, "xcf kra ora afphoto procreate", rb"gimp xcf "),
    Kind("a vector drawing", EXPORT, "svg svgz eps ai emf wmf cdr", rb"\s*(<\?xml[^>]*>\s*)?<svg\b"),
    Kind("a JPEG XL image", EXPORT, "jxl", rb"\0\0\0\x0cJXL "),
    Kind("a JPEG XR image", EXPORT, "jxr wdp hdp", rb"II\xbc\x01"),
    Kind("a high-dynamic-range image", EXPORT, "exr", rb"v/1\x01|#\?RADIANCE|#\?RGBE"),
    Kind("an icon", EXPORT, "ico icns cur"),
    Kind("a texture", EXPORT, "tga dds ktx ktx2"),
    Kind("an image in a rare format", EXPORT, "pcx qoi pam sgi ras xbm xpm pict pct bpg jb2 djvu", rb"qoif|P7\n"),
    Kind("a FITS file", AS_TIFF, "fits fit fts fits.gz fz", rb"SIMPLE  ="),
    Kind("a NIfTI, NRRD or other medical volume", "export its slices as TIFF", "nii nii.gz nrrd mha mhd mgz mnc"),
    Kind(
        "a microscope's own file",
        f"{AS_TIFF}, as Fiji can",
        "czi nd2 lif lof oib oif oir vsi ims zvi dm3 dm4 mrc mrxs",
        rb"ZISRAWFILE|\xda\xce\xbe\x0a",
    ),
    Kind("a map in a format other than GeoTIFF", AS_TIFF, "ecw sid ntf nitf bil bsq bip hgt"),
    Kind("a saved NumPy array", "pass the array that numpy.load gives", "npy"),
)
_BY_ENDING = {ending: kind for kind in KINDS for ending in kind.endings.split()}
_BY_START = {re.compile(kind.signature, re.DOTALL): kind for kind in KINDS if kind.signature}


def kind_by_name(name: str) -> Kind | None:
    _, *endings = name.lower().rpartition("/")[2].split(".")
    return _BY_ENDING.get(".".join(endings[-2:])) or _BY_ENDING.get(".".join(endings[-1:]))


def kind_by_start(start: bytes) -> Kind | None:
    return next((kind for pattern, kind in _BY_START.items() if pattern.match(start)), None)
