import io
import zipfile

import pytest

from handful import TaskError
from handful.core.errors import SettingsError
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
    "cp437": ["Größe", "café"],
    "cp850": ["cão", "maçã"],
}


class Unmarked(zipfile.ZipInfo):
    """Python would write the name as UTF-8, and say so."""

    def __init__(self, name, encoding):
        super().__init__(name)
        self.raw = name.encode(encoding)

    def _encodeFilenameFlags(self):
        return self.raw, self.flag_bits


def zipped(names, encoding):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in names:
            archive.writestr(Unmarked(name, encoding), IMAGE if name.endswith(".png") else b"notes")
    return file.getvalue()


@pytest.mark.parametrize("separator", "/\\")
@pytest.mark.parametrize(("encoding", "classes"), CLASSES.items())
def test_a_code_page_is_asked_for_and_never_guessed(settings, tmp_path, encoding, classes, separator):
    names = [f"{label}{separator}1.png" for label in classes]
    path = toy.write(tmp_path / "photos.zip", zipped(names, encoding))
    for read in (read_support, read_targets):
        with pytest.raises(TaskError, match=r"not in the encoding utf-8: .* HANDFUL_ZIP_ENCODING"):
            read(path, settings)
    support = read_support(path, settings.model_copy(update={"zip_encoding": encoding}))
    assert support.classes == classes and support.sources[0].open().read() == IMAGE


@pytest.mark.parametrize("separator", "/\\")
def test_utf8_needs_no_setting(settings, separator):
    classes = ["25°C", "Größe", "ÉTÉ", "boîte à thé", "猫"]
    data = zipped([f"{label}{separator}1.png" for label in classes], "utf-8")
    assert set(read_support(data, settings).classes) == set(classes)


@pytest.mark.parametrize(
    ("encoding", "error", "cause"),
    [("japanese-ish", SettingsError, "is not an encoding"), ("ascii", TaskError, "are not in the encoding ascii")],
)
def test_a_wrong_setting_is_named(settings, encoding, error, cause):
    with pytest.raises(error, match=cause):
        read_support(zipped(["犬/1.png", "猫/1.png"], "cp932"), settings.model_copy(update={"zip_encoding": encoding}))
