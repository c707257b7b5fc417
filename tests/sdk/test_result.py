import copy
from html.parser import HTMLParser

from tests import toy

HOSTILE = '<img src=x onerror="alert(1)">\x1b[2J'


def test_a_result_iterates_and_converts_to_records(toy_model, toy_task):
    result = toy_model.adapt_and_predict(toy_task.support, toy_task.target)
    assert {row.name: row.label for row in result} == toy_task.truth
    assert result[-2:] == list(result)[4:]
    assert result.to_records()[0] == {
        "name": "blue-0.png",
        "label": "blue",
        "confidence": result.probabilities[0, 0],
        "unknown": result.unknown[0],
        "label_before_critic": "blue",
        "error": None,
        **{f"p({label})": value for label, value in zip(toy.CLASSES, result.probabilities[0], strict=True)},
    }


def test_a_result_prints_as_a_short_table(toy_model):
    result = toy_model.adapt_and_predict(toy.support(), [*toy.targets(each=10)[0], b""], on_error="skip")
    lines = str(result).splitlines()
    assert lines[0].split() == ["name", "label", "confidence", "unknown"]
    assert lines[1].split() == ["0", "blue", f"{result.confidence[0]:.3f}", f"{result.unknown[0]:.3f}"]
    assert (len(lines), lines[-2].split()) == (23, ["30", "-", "-", "-"])
    assert lines[-1] == "31 targets: blue 10, green 10, red 10, 1 skipped"


def test_a_notebook_shows_thumbnails_and_labels_stay_text(toy_model):
    support = dict(zip([HOSTILE, "green", "red"], toy.support().values(), strict=True))
    result = toy_model.adapt_and_predict(support, [*toy.targets()[0], b""], on_error="skip")
    images, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tag == "img" and images.append(dict(attributes)["src"])
    parser.feed(result._repr_html_())
    assert len(set(images)) == 6 and all(image.startswith("data:image/jpeg") for image in images)
    assert "\x1b" not in str(result) + result._repr_html_()


def test_a_copy_keeps_the_answer_and_drops_the_images(toy_model):
    result = toy_model.adapt_and_predict(toy.support(), toy.targets()[0])
    duplicate = copy.deepcopy(result)
    assert (list(duplicate), duplicate.sources) == (list(result), ())
    assert "<img" not in duplicate._repr_html_()


def test_the_nearest_examples_are_named_for_each_target(toy_model):
    touched = toy.pixels("green", 1)
    touched[0, 0] = 0
    result = toy_model.adapt_and_predict(toy.support(), [b"", touched, toy.png("red", 9)], on_error="skip")
    assert result.nearest[0] == [] and result.nearest[1][0] == "green/1"
    assert sorted(result.nearest[2]) == ["red/0", "red/1", "red/2"] == sorted(result[2].nearest)


def test_a_frame_keeps_integer_labels_beside_a_skipped_row(toy_model):
    support = dict(enumerate(toy.support().values()))
    result = toy_model.adapt_and_predict(support, [toy.png("red", 9), b""], on_error="skip")
    frame = result.to_pandas()
    assert list(frame.columns) == [*result.to_records()[0], "nearest"]
    assert [repr(label) for label in frame.label] == ["2", "None"]
    assert frame.iloc[0][["name", "p(2)", "nearest"]].tolist() == ["0", result.confidence[0], result.nearest[0]]
