import pytest
from numpy.testing import assert_array_equal

import handful
from handful import TaskError
from tests import toy


@pytest.fixture
def embedded(toy_model, tmp_path):
    def save(images, name, **options):
        toy_model.embed(images, **options).save(tmp_path / name)
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", ["pile.features", "pile.npy", "pile"])
def test_a_path_gives_the_answer_of_the_images(toy_model, toy_task, embedded, name):
    expected = toy_model.adapt_and_predict(toy_task.support, toy_task.target)
    examples, pile = embedded(toy_task.support, f"s-{name}"), embedded(toy_task.target, name)
    labels = [name.partition("/")[0] for name in handful.Features.load(examples).names]
    for result in (
        toy_model.adapt_and_predict(examples, str(pile)),
        toy_model.adapt_and_predict(examples, [pile], labels=labels),
        toy_model.adapt_and_predict([examples], toy_model.embed(pile), labels=labels),
        toy_model.adapt({label: embedded(toy_task.support / label, label) for label in labels}).predict(pile),
    ):
        assert (result.names, result.classes) == (expected.names, expected.classes)
        assert_array_equal(result.probabilities, expected.probabilities)


def test_a_batch_takes_them(toy_bundle, toy_task, embedded):
    task = {"id": "a", "support": embedded(toy_task.support, "s"), "target": embedded(toy_task.target, "t")}
    records = handful.run_batch([task, task | {"id": "b", "target": [task["target"]]}], model=toy_bundle)
    assert [{row["name"]: row["label"] for row in each["predictions"]} for each in records] == [toy_task.truth] * 2


def test_the_notebook_shows_nearest_examples_and_says_why_it_has_no_thumbnails(toy_model, toy_task, embedded):
    result = toy_model.adapt_and_predict(toy_task.support, embedded(toy_task.target, "t.features"))
    html = result._repr_html_()
    assert "<img" not in html and "have no thumbnails" in html and f"like {result.nearest[0][0]}" in html


def test_images_that_the_file_lacks_are_named(toy_model, toy_task, embedded, caplog):
    toy.write(toy_task.target / "cut.png", toy.png("red")[:200])
    pile = embedded(toy_task.target, "t.features", on_error="skip")
    toy_model.adapt_and_predict(toy_task.support, pile)
    assert caplog.messages[-1].endswith("lacks 1 image that could not be read when it was made: cut.png")


def test_a_wrong_file_is_refused_with_its_cause(toy_model, toy_task, embedded):
    pile = embedded(toy_task.target, "t.features")
    with pytest.raises(TaskError, match="features without classes"):
        toy_model.adapt(pile)
    for content, cause in ((pile.read_bytes()[:300], "damaged"), (b"", "not a features file")):
        pile.write_bytes(content)
        with pytest.raises(TaskError, match=cause):
            toy_model.adapt_and_predict(toy_task.support, pile)
