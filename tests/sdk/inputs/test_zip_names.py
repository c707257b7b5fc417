import io
import struct
import zipfile
import zlib

import pytest

from handful import TaskError
from handful.errors import SettingsError
from handful.inputs import read_support, read_targets
from tests import toy

IMAGE = toy.png("red")
CLASSES = {
    "cp932": ["ソックス", "ソファ"],  # Both start with the bytes 83 5C, and 5C is a backslash.
    "shift_jis": ["犬", "猫"],
    "gbk": ["狗", "猫"],
    "big5": ["功", "許"],
    "cp949": ["개", "고양이"],
    "cp866": ["кот", "пёс"],
    "cp850": ["cão", "maçã"],
}


class Unmarked(zipfile.ZipInfo):
    """Python would write the name as UTF-8, and say so."""

    def __init__(self, name, encoding, unicode_path=False):
        super().__init__(name)
        self.raw = name.encode(encoding)
        if unicode_path:
            data = b"\1" + struct.pack("<I", zlib.crc32(self.raw)) + name.encode()
            self.extra = struct.pack("<HH", 0x7075, len(data)) + data

    def _encodeFilenameFlags(self):
        return self.raw, self.flag_bits


def zipped(names, encoding, **options):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in names:
            archive.writestr(Unmarked(name, encoding, **options), IMAGE if name.endswith(".png") else b"notes")
    return file.getvalue()


@pytest.mark.parametrize("separator", "/\\")
@pytest.mark.parametrize(("encoding", "classes"), CLASSES.items())
def test_a_code_page_is_asked_for_and_never_guessed(settings, tmp_path, encoding, classes, separator):
    names = [f"{label}{separator}1.png" for label in classes]
    path = toy.write(tmp_path / "photos.zip", zipped(names, encoding))
    for read in (read_support, read_targets):
        with pytest.raises(TaskError, match=r"does not state the encoding .* HANDFUL_ZIP_ENCODING"):
            read(path, settings)
    support = read_support(path, settings.model_copy(update={"zip_encoding": encoding}))
    assert support.classes == classes and support.sources[0].open().read() == IMAGE
    assert read_support(zipped(names, encoding, unicode_path=True), settings).classes == classes


@pytest.mark.parametrize("separator", "/\\")
@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_utf8_and_the_dos_code_page_need_no_setting(settings, caplog, encoding, separator):
    classes = ["25°C", "Größe", "ÉTÉ", "boîte à thé", "café"]
    data = zipped([f"{label}{separator}1.png" for label in classes], encoding)
    assert set(read_support(data, settings).classes) == set(classes)
    assert ("HANDFUL_ZIP_ENCODING" in caplog.text) == (encoding == "cp437")


def test_names_that_are_no_part_of_the_answer_may_be_in_any_encoding(settings):
    data = zipped(["写真/cat/ソ.png", "写真/dog/1.png", "写真/説明.txt"], "cp932")
    assert read_support(data, settings).labels == ["cat", "dog"]


def test_a_unicode_path_from_before_a_rename_is_ignored(settings):
    data = zipped(["café/1.png", "tea/1.png"], "cp437", unicode_path=True).replace(b"caf\x82/", b"pur\x82/")
    assert read_support(data, settings).classes == ["puré", "tea"]


@pytest.mark.parametrize(
    ("encoding", "error", "cause"),
    [("japanese-ish", SettingsError, "is not an encoding"), ("ascii", TaskError, "are not in the encoding ascii")],
)
def test_a_wrong_setting_is_named(settings, encoding, error, cause):
    with pytest.raises(error, match=cause):
        read_support(zipped(["犬/1.png", "猫/1.png"], "cp932"), settings.model_copy(update={"zip_encoding": encoding}))
