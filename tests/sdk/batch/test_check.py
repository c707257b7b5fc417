import json
import shutil

import pytest

from tests import toy


@pytest.fixture
def support(tmp_path):
    toy.write_task(tmp_path, shots=6)
    return tmp_path / "support"


@pytest.fixture
def report(command, support):
    return lambda *options: json.loads(command("check", support, "--format", "json", *options).out)


def counts(report):
    return {
        row["label"]: row["accuracy"] and (row["accuracy"]["correct"], row["accuracy"]["total"])
        for row in report["classes"]
    }


def test_good_examples(command, support):
    outcome = command("check", support)
    assert outcome.status == 0
    assert outcome.out.startswith("Held-out accuracy: 100.0% (95% interval 82.4% to 100.0%) on 18 distinct images")
    assert outcome.out.endswith("No classes were confused.\n")


def test_a_misfiled_image_is_found(command, support, report):
    toy.write(support / "red" / "stray.png", toy.png("blue", 77))
    found = report()
    stray = {"name": "red/stray.png", "label": "red", "taken_for": "blue"}
    assert counts(found) == {"blue": (6, 6), "green": (6, 6), "red": (6, 7)}
    assert found["confusions"] == [{"classes": ["blue", "red"], "images": [stray]}]
    assert found["doubtful_support"] == [stray]
    rows = [line.split() for line in command("check", support).out.splitlines()]
    assert ["blue", "/", "red", "1", "red/stray.png"] in rows
    assert ["red/stray.png", "red", "blue"] in rows


def test_classes_that_cannot_be_told_apart_score_like_chance_however_many_copies_they_have(support, report):
    for number in range(24):
        toy.write(support / ("red", "scarlet")[number % 2] / f"more-{number}.png", toy.png("red", 100 + number))
    alone = report()
    assert alone["confusions"][0]["classes"] == ["red", "scarlet"]
    assert counts(alone)["scarlet"][0] <= 9

    for path in list(support.glob("*/*.png")):
        shutil.copy(path, path.with_stem(f"copy of {path.stem}"))
    assert counts(report()) == counts(alone)


def test_detail_is_suggested_when_a_rare_class_looks_like_the_rest(command, tmp_path):
    for number in range(23):
        toy.write(tmp_path / "parts" / ("good" if number < 20 else "bad") / f"{number}.png", toy.png("red", number))
    assert "try --model detail" in command("check", tmp_path / "parts").out


@pytest.mark.parametrize(
    ("images", "second_colour", "is_suggested"), [(200, "red", True), (200, "blue", False), (40, "red", False)]
)
def test_specialising_is_suggested_for_many_examples_that_do_badly(
    command, tmp_path, images, second_colour, is_suggested
):
    for number in range(images):
        label, colour = (("one", "red"), ("other", second_colour))[number % 2]
        toy.write(tmp_path / "archive" / label / f"{number}.png", toy.png(colour, number))
    assert ("handful-train specialise" in command("check", tmp_path / "archive").out) == is_suggested


def test_a_class_with_one_image_stays_in_and_is_not_scored(command, support, report):
    toy.write(support / "yellow" / "only.png", toy.png("yellow"))
    assert counts(report()) == {"blue": (6, 6), "green": (6, 6), "red": (6, 6), "yellow": None}
    assert "needs a second, different image" in command("check", support).out


def test_what_cannot_be_checked_is_refused(command, support, tmp_path):
    toy.write_task(tmp_path / "single", shots=1)
    outcome = command("check", tmp_path / "single" / "support")
    assert (outcome.status, outcome.out) == (1, "")
    assert "none can be held out" in outcome.err
    assert "takes exactly 6" in command("check", support, "--model", toy.write_bundle(tmp_path / "m", shots=6)).err
