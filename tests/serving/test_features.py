"""Features files as other programs than our client send them."""

import numpy as np
import pytest

import handful
from handful.features.file import save_rows
from handful.features.rows import HeldRow
from handful.wire.protocol import to_reply
from tests import toy
from tests.serving.forms import fault, file, support_parts, text, zipped


@pytest.fixture
def embedded(http):
    def embed(images):
        response = http.post("/embed", files=[file("target", "pile.zip", zipped(images))])
        assert response.status_code == 200, response.text
        return response.content

    return embed


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.png")}


def test_the_answer_is_the_file_that_a_local_model_saves(embedded, toy_model, toy_task, tmp_path):
    toy_model.embed(toy_task.target).save(path := tmp_path / "local.features")
    assert embedded(contents(toy_task.target)) == path.read_bytes()


def test_a_skipped_image_is_named_in_the_file(http, tmp_path):
    parts = [file("target", "bad.png", b"junk"), file("target", "a.png", toy.png("red"))]
    assert fault(http.post("/embed", files=parts))[:2] == (400, "bad_image")
    response = http.post("/embed", files=[*parts, text("on_error", "skip")])
    features = handful.Features.load(toy.write(tmp_path / "a.features", response.content))
    assert (features.names, list(features.errors)) == (["a.png"], ["bad.png"])


def test_features_stand_for_class_folders_and_for_a_pile(http, embedded, toy_model, toy_task):
    parts = [file(role, f"{role}.features", embedded(contents(vars(toy_task)[role]))) for role in ("support", "target")]
    expected = to_reply(toy_model.adapt_and_predict(toy_task.support, toy_task.target))
    assert http.post("/adapt_and_predict", files=parts).json() == expected


def test_damaged_features_are_the_callers_fault(http, embedded, toy_model, tmp_path):
    whole, record = embedded({"a.png": toy.png("red")}), toy_model.pipeline.encoder.record
    save_rows(sealed := tmp_path / "nan.features", record, [("a", HeldRow(np.full(48, np.nan), record))], {})
    flipped = whole[:130] + bytes([whole[130] ^ 1]) + whole[131:]
    for data in (
        whole[:200],
        whole[:-5],
        flipped,
        whole.replace(b"(1, 48), }", b"(-1, 0), }")[:-1],
        sealed.read_bytes(),
    ):
        response = http.post("/adapt_and_predict", files=[*support_parts(), file("target", "a.features", data)])
        status, code, message = fault(response)
        assert (status, code) == (400, "bad_task")
        assert "a.features are damaged" in message


def test_the_limits_count_what_features_files_hold(http, toy_model, tmp_path):
    record, path = toy_model.pipeline.encoder.record, tmp_path / "a.features"
    row = HeldRow(np.zeros(48), record)
    for rows, limit in [([("a", row)] * 10_001, "HANDFUL_MAX_IMAGES"), ([("a" * (33 << 20), row)], "32 MiB")]:
        save_rows(path, record, rows, {})
        status, _, message = fault(http.post("/embed", files=[file("target", path.name, path.read_bytes())]))
        assert status == 413
        assert limit in message
