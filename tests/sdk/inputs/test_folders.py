import io
import os
import shutil
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handful import HandfulError, ImageError, LimitError, TaskError
from handful.inputs import read_support, read_targets
from tests import toy

CLUTTER = {
    ".DS_Store": b"\0\0\0\1Bud1",
    "._0.png": b"\0\5\x16\7",
    "Thumbs.db": b"\xd0\xcf\x11\xe0",
    "desktop.ini": b"[.ShellClassInfo]",
    "notes.txt": b"BMW parts, from the second shelf",
    "README": b"P1 means urgent",
    "__MACOSX/blue/._0.png": b"\0\5\x16\7",
    ".ipynb_checkpoints/0-checkpoint.png": toy.png("red"),
    "@eaDir/0.png/SYNOPHOTO_THUMB_M.jpg": toy.png("red"),
}
OTHER_MEDIA = {"0.CR2": b"II*\0\x10\0\0\0CR\2\0", "clip.mp4": b"\0\0\0\x18ftypmp42"}


def contents(sources):
    return [(source.name, source.digest()) for source in sources]


def zipped(files, **options):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", **{"compression": zipfile.ZIP_DEFLATED} | options) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def litter(*folders):
    for folder in folders:
        for name, data in CLUTTER.items():
            toy.write(folder / name, data)


SUPPORT_FILES = {f"{label}/{n}.png": data for label, group in toy.support().items() for n, data in enumerate(group)}


def test_clutter_changes_nothing(toy_task, settings):
    support, targets = read_support(toy_task.support, settings), read_targets(toy_task.target, settings)
    litter(toy_task.support, toy_task.support / "blue", toy_task.target)
    littered = read_support(toy_task.support, settings)
    assert (littered.classes, contents(littered.sources)) == (["blue", "green", "red"], contents(support.sources))
    assert contents(read_targets(toy_task.target, settings)) == contents(targets)


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_zip_works_where_its_folder_does(toy_task, tmp_path, settings, wrapped):
    litter(toy_task.support, toy_task.target)
    toy.write(toy_task.target / "deeper" / "日本 語.png", toy.png("red"))

    def archive(folder):
        place = (folder.parent, folder.name) if wrapped else (folder,)
        return shutil.make_archive(tmp_path / folder.name, "zip", *place)

    from_zip, from_folder = read_support(archive(toy_task.support), settings), read_support(toy_task.support, settings)
    assert (from_zip.labels, contents(from_zip.sources)) == (from_folder.labels, contents(from_folder.sources))
    assert contents(read_targets(archive(toy_task.target), settings)) == contents(
        read_targets(toy_task.target, settings)
    )


def test_names_are_kept_and_content_decides_what_is_an_image(tmp_path, settings):
    names = ["IMG 1.JPG", "a/1.jpg", "b/1.jpg", "download", "scan.dat", "~draft.png", "été.jpeg", "猫.png"]
    for name in names:
        toy.write(tmp_path / name, toy.png("red"))
    assert [source.name for source in read_targets(tmp_path, settings)] == names


def test_a_name_that_is_not_utf8_can_be_printed(tmp_path, settings):
    toy.write(tmp_path / os.fsdecode(b"caf\xe9.png"), toy.png("red"))
    assert contents(read_targets(tmp_path, settings))[0][0] == r"caf\xe9.png"


def test_links_are_followed_and_those_that_lead_nowhere_are_named(toy_task, tmp_path, toy_model, caplog):
    pile = tmp_path / "pile"
    pile.mkdir()
    (pile / "linked").symlink_to(toy_task.target)
    astray = {"here": ".", "up": "..", "itself": "itself", "a": "b", "b": "a", "gone": "nowhere", "gone.png": "nowhere"}
    for name, place in astray.items():
        (pile / name).symlink_to(place)
    os.mkfifo(pile / "pipe.png")
    linked = [f"linked/{name}" for name in toy_task.truth]
    assert toy_model.adapt_and_predict(toy_task.support, pile).names == linked
    assert "left out 7 items" in caplog.text and "here, up (each a link back to a folder above it)" in caplog.text
    assert "a, b, itself (each a broken link: too many levels" in caplog.text and "gone, gone.png (each" in caplog.text

    result = toy_model.adapt_and_predict(
        toy_task.support, read_targets(pile, toy_model.pipeline.settings, "skip"), on_error="skip"
    )
    assert result.names == ["gone.png", *linked] and "target gone.png is missing" in result.errors["gone.png"]


def test_a_folder_that_may_not_be_read_is_named(toy_task, settings, monkeypatch, caplog):
    def scandir(path, allowed=os.scandir):  # Permissions would not stop root.
        if path.name in ("private", "red"):
            raise PermissionError(13, "Permission denied", str(path))
        return allowed(path)

    toy.write(toy_task.target / "private" / "1.png", toy.png("red"))
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        assert [source.name for source in read_targets(toy_task.target, settings)] == list(toy_task.truth)
        assert "private (a folder: permission denied)" in caplog.text
        with pytest.raises(TaskError, match=r"the class 'red' .* permission denied"):
            read_support(toy_task.support, settings)
        with pytest.raises(TaskError, match="private cannot be read: permission denied"):
            read_targets(toy_task.target / "private", settings)


@pytest.mark.parametrize("form", [str, lambda folder: shutil.make_archive(folder, "zip", folder.parent, folder.name)])
def test_videos_and_raw_files_are_counted_and_named_and_stop_nothing(toy_task, toy_model, caplog, form):
    for folder in (toy_task.support / "red", toy_task.target):
        for name, data in OTHER_MEDIA.items():
            toy.write(folder / name, data)
    support, target = form(toy_task.support), form(toy_task.target)
    assert toy_model.adapt_and_predict(support, target).labels == list(toy_task.truth.values())
    of_support, of_target = caplog.messages
    assert "left out 2 items" in of_support and "red/clip.mp4 (a video)" in of_support and "red/0.CR2" in of_support
    assert "left out 2 items" in of_target and "0.CR2 (a camera RAW file)" in of_target

    errors = toy_model.adapt_and_predict(
        support, read_targets(target, toy_model.pipeline.settings, "skip"), on_error="skip"
    ).errors
    assert list(errors) == list(OTHER_MEDIA)


def test_a_class_or_pile_of_other_media_alone_says_what_they_are(toy_task, settings):
    toy.write(toy_task.support / "pink" / "clip.mp4", OTHER_MEDIA["clip.mp4"])
    with pytest.raises(TaskError, match=r"has no images but pink/clip.mp4 \(a video\)"):
        read_support(toy_task.support, settings)
    with pytest.raises(TaskError, match=r"holds no images but clip.mp4 \(a video\)"):
        read_targets(toy_task.support / "pink", settings)


def test_an_image_outside_the_class_folders_is_left_out_with_a_warning(toy_task, settings, caplog):
    toy.write(toy_task.support / "cover.png", toy.png("red"))
    assert len(read_support(toy_task.support, settings).sources) == 9
    assert "left out 1 image" in caplog.text and "no class folder: cover.png" in caplog.text


def test_an_empty_class_is_named_in_a_folder_and_in_a_zip(toy_task, settings):
    litter(toy_task.support / "pink")
    for support in (toy_task.support, *(zipped(SUPPORT_FILES | {name: b""}) for name in ("pink/", "pink/a.txt"))):
        with pytest.raises(TaskError, match=r"the class 'pink' in .* has no images"):
            read_support(support, settings)


@pytest.mark.parametrize(
    ("limit", "files"),
    [
        ({"max_zip_growth_mib": 1}, {"a/1.png": bytes(3 << 20)}),
        ({"max_zip_files": 5}, SUPPORT_FILES),
        ({"max_zip_files": 5}, {"x" * 5000: b""}),
        ({"max_classes": 2}, SUPPORT_FILES),
        ({"max_support_images": 8}, SUPPORT_FILES),
    ],
)
def test_a_limit_is_named_when_it_is_passed(settings, limit, files):
    with pytest.raises(LimitError, match=f"HANDFUL_{next(iter(limit)).upper()}"):
        read_support(zipped(files), settings.model_copy(update=limit))


def test_a_member_that_understates_its_size_is_not_unpacked(toy_model):
    size = 5_000_000
    data = zipped(SUPPORT_FILES | {"red/bomb.png": bytes(size)})
    with pytest.raises(ImageError, match=r"red/bomb\.png is damaged"):
        toy_model.adapt(data.replace(size.to_bytes(4, "little"), (100).to_bytes(4, "little")))


def test_zips_that_cannot_be_read_say_why(settings):
    whole = zipped(SUPPORT_FILES)
    locked = whole.replace(b"\x14\x00\x00\x00\x08\x00", b"\x14\x00\x01\x00\x08\x00")
    for data, cause in [
        (whole[:-50], "cut short"),
        (locked, "needs a password"),
        (zipped(SUPPORT_FILES, compression=zipfile.ZIP_BZIP2), "another method than deflate"),
    ]:
        with pytest.raises(TaskError, match=cause):
            read_support(data, settings)


@given(st.booleans(), st.randoms(use_true_random=True))
def test_a_damaged_zip_or_classifier_gives_an_answer_or_one_of_our_errors(toy_model, is_classifier, random):
    data = bytearray(bytes(toy_model.adapt(toy.support(shots=1))) if is_classifier else zipped(SUPPORT_FILES))
    for _ in range(random.randint(1, 4)):
        data[random.choice([random.randrange(len(data)), random.randrange(-500, 500)])] = random.randrange(256)
    try:
        assert len(toy_model.adapt_and_predict(bytes(data), toy.png("red"))) == 1
    except HandfulError as error:
        assert isinstance(error, TaskError)
