"""A label belongs to a picture, whatever becomes of its file."""

import random
import shutil
from pathlib import Path

import pytest
from PIL import ExifTags, Image, ImageDraw, ImageEnhance

from handful.project import FORMATS, Project
from tests import toy
from tests.sdk.project.tools import contents, exported

PHOTOS = sorted((Path(__file__).parents[3] / "examples/clothing/target").iterdir())


def cropped(image, left, top, right, bottom):
    return image.crop(
        [round(share * side) for share, side in zip((left, top, right, bottom), image.size * 2, strict=True)]
    )


def with_spot(image):
    x, y = image.width // 2, image.height // 2
    colour = "black" if sum(image.getpixel((x, y))) > 380 else "white"
    ImageDraw.Draw(image := image.copy()).ellipse((x - 5, y - 5, x + 5, y + 5), colour)
    return image


SAME = {
    "saved again": lambda image: image,
    "halved": lambda image: image.reduce(2),
    "cropped": lambda image: cropped(image, 0.1, 0.1, 0.9, 0.9),
    "cropped to a corner": lambda image: cropped(image, 0, 0.25, 0.8, 1),
    "turned": lambda image: image.rotate(90, expand=True),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.15),
}
OTHER = {
    "the next photo": lambda image: Image.open(PHOTOS[(PHOTOS.index(Path(image.filename)) + 1)]),
    "the same scene with an animal in it": with_spot,
    "the same thing in another colour": lambda image: Image.merge(
        "RGB",
        [
            band.point(lambda value, gain=gain: value * gain)
            for band, gain in zip(image.split(), (1.3, 1, 0.6), strict=True)
        ],
    ),
}


@pytest.fixture
def wardrobe(tmp_path, toy_model):
    """Six real photos, all labelled."""
    for photo in PHOTOS[:6]:
        toy.write(tmp_path / "card" / photo.name, photo.read_bytes())
    with Project(tmp_path / "wardrobe", tmp_path / "card", toy_model) as project:
        project.label({name: name[:2] for name in project.names})
        yield project


@pytest.mark.parametrize("edit", SAME)
def test_an_edited_picture_keeps_its_label_by_a_step_that_can_be_undone(wardrobe, edit):
    labels = wardrobe.labels
    for photo in PHOTOS[:6]:
        SAME[edit](Image.open(photo)).save(wardrobe.images / photo.name, quality=60)
    assert (wardrobe.labels, wardrobe.status().replaced) == (labels, [])
    (step,) = wardrobe.history(author="files")
    wardrobe.undo(step=step.id)
    wardrobe.refresh()
    assert (wardrobe.labels, sorted(wardrobe.status().replaced)) == ({}, sorted(labels))


@pytest.mark.parametrize("change", OTHER)
def test_another_picture_takes_no_label_and_the_original_keeps_it(wardrobe, change):
    labels = wardrobe.labels
    for photo in PHOTOS[:6]:
        OTHER[change](Image.open(photo)).save(wardrobe.images / photo.name, quality=90)
    assert (wardrobe.labels, sorted(wardrobe.status().replaced)) == ({}, sorted(labels))
    wardrobe.label({"01.jpg": "new"})
    for photo in PHOTOS[:6]:
        toy.write(wardrobe.images / "old" / photo.name, photo.read_bytes())
    assert wardrobe.labels == {f"old/{name}": label for name, label in labels.items()} | {"01.jpg": "new"}


def test_a_picture_that_is_both_edited_and_moved_keeps_its_label(wardrobe):
    labels = wardrobe.labels
    (wardrobe.images / "small").mkdir()
    for photo, shown in zip(PHOTOS[:6], [*PHOTOS[:5], PHOTOS[9]], strict=True):
        Image.open(shown).reduce(2).save(wardrobe.images / "small" / f"{photo.stem}.png")
        (wardrobe.images / photo.name).unlink()
    carried = {f"small/{label}.png": label for label in labels.values() if label != "06"}
    assert (wardrobe.labels, wardrobe.status().missing) == (carried | {"06.jpg": "06"}, ["06.jpg"])


def test_the_cameras_clock_tells_apart_two_frames_of_a_still_scene(wardrobe):
    def shoot(time, quality):
        (exif := Image.Exif()).get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2026:01:01 {time}:00"
        Image.open(PHOTOS[9]).save(wardrobe.images / "trap.jpg", quality=quality, exif=exif)

    shoot("10:00", 90)
    wardrobe.label({"trap.jpg": "empty"})
    shoot("10:00", 70)
    assert wardrobe.labels["trap.jpg"] == "empty"
    shoot("10:05", 70)
    assert "trap.jpg" not in wardrobe.labels


def test_a_label_follows_a_conversion_and_comes_back_to_the_original(wardrobe, tmp_path):
    path = exported(wardrobe, tmp_path, "csv")
    Image.open(original := wardrobe.images / "01.jpg").save(wardrobe.images / "01.png")
    assert "01.png" not in wardrobe.labels
    original.unlink()
    assert wardrobe.labels["01.png"] == "01" and "01.jpg" not in wardrobe.labels
    wardrobe.label({"01.png": "later"})
    assert wardrobe.import_labels(path).conflicts == ["01.png"]
    toy.write(wardrobe.images / "backup/a.jpg", PHOTOS[0].read_bytes())
    assert wardrobe.labels["01.png"] == wardrobe.labels["backup/a.jpg"] == "later"


def test_a_file_that_is_rewritten_in_an_open_project_is_noticed(started, photos):
    toy.write(photos / "006.png", toy.png("red")[:60])
    assert list(started.result().errors) == ["006.png"]
    revision = started.revision
    toy.write(photos / "006.png", toy.png("red", 70))
    assert started.revision > revision and not started.status().unreadable


def test_an_edit_is_known_after_a_background_project_was_closed_at_once(tmp_path, photos, toy_model):
    with Project(tmp_path / "p", photos, toy_model, background=True) as project:
        project.label({"000.png": "blue"})
    toy.write(photos / "000.png", toy.encode(toy.pixels("blue", 0), "JPEG"))
    with Project(tmp_path / "p", model=toy_model) as project:
        assert project.labels == {"000.png": "blue"}


@pytest.mark.parametrize("seed", range(8))
def test_any_sequence_of_labels_moves_exports_and_imports_keeps_each_label_on_its_picture(
    tmp_path, photos, toy_model, seed
):
    chance, project = random.Random(seed), Project(tmp_path / "p", photos, toy_model)
    truth, away, exports = {}, [], []

    def by_picture(project):
        files = contents(photos)
        return {files[name]: label for name, label in project.labels.items() if name in files}

    for turn in range(50):
        files = contents(photos)
        one, other = chance.sample(sorted(files), 2)
        new_name = chance.choice(
            sorted({f"{folder}{n:03}.png" for folder in ("", "more/") for n in range(40)} - set(files))
        )
        match chance.choice(
            ["label"] * 3 + ["unlabel", "move", "swap", "replace", "delete", "return", "out", "in", "open"]
        ):
            case "label":
                given = {name: chance.choice(["007", "b", 3, None]) for name in (one, other)}
                project.label(given)
                truth |= {files[name]: label for name, label in given.items()}
            case "unlabel":
                project.unlabel([one])
                truth.pop(files[one], None)
            case "move":
                (photos / one).rename(photos / new_name)
            case "swap":
                toy.write(photos / one, files[other]), toy.write(photos / other, files[one])
            case "replace":
                away.append(files[one])
                toy.write(photos / one, toy.png(chance.choice(toy.CLASSES), 5000 + turn))
            case "delete":
                away.append(files[one])
                (photos / one).unlink()
            case "return" if away:
                toy.write(photos / new_name, away.pop(0))
            case "out" if any(truth.get(data) for data in files.values()):
                path = exported(project, tmp_path / f"out{turn}", chance.choice(sorted(FORMATS)))
                exports.append((path, by_picture(project)))
            case "in" if exports:
                path, then = chance.choice(exports)
                assert project.import_labels(path).step is None
                with Project(tmp_path / "fresh", photos, toy_model) as fresh:
                    if still_there := {data: label for data, label in then.items() if data in files.values()}:
                        fresh.import_labels(path)
                        assert still_there.items() <= by_picture(fresh).items()
                shutil.rmtree(tmp_path / "fresh")
            case "open":
                project.close()
                project = Project(tmp_path / "p", model=toy_model)
        if chance.random() < 0.6:  # Otherwise the project meets several changes at once.
            there = set(contents(photos).values())
            assert by_picture(project) == {data: label for data, label in truth.items() if data in there}
    for number, data in enumerate(away):
        toy.write(photos / f"back/{number}.png", data)
    assert by_picture(project) == truth
    project.close()
