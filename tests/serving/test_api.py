import json
import shutil
import subprocess
from pathlib import Path

import bentoml
import numpy as np
import openapi_spec_validator
import psutil
import pytest
from jsonschema import Draft202012Validator

from handful.wire.protocol import from_reply, to_reply
from tests import toy
from tests.live_server import wait_until
from tests.serving.forms import fault, file, support_parts, task_parts, text, zipped


def predict(http, parts):
    response = http.post("/adapt_and_predict", files=parts)
    assert response.status_code == 200, response.text
    return from_reply(response.json())


def zip_of(folder, top=""):
    return zipped({top + path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.png")})


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_gets_the_local_answer(server, toy_model, toy_task):
    examples = sorted(toy_task.support.glob("*/*"))
    fields = [field for path in examples for field in (f"support=@{path}", f"labels={path.parent.name}")]
    fields += [f"target=@{path}" for path in sorted(toy_task.target.iterdir())]
    command = ["curl", "-sS", f"{server.url}/adapt_and_predict", *(word for field in fields for word in ("-F", field))]
    reply = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert reply == to_reply(toy_model.adapt_and_predict(toy_task.support, toy_task.target))
    assert {row["name"]: row["label"] for row in reply["predictions"]} == toy_task.truth


def test_bentomls_own_client_works(server, toy_model, toy_task):
    examples, targets = sorted(toy_task.support.glob("*/*")), sorted(toy_task.target.iterdir())
    support = {"support": examples, "labels": [path.parent.name for path in examples]}
    expected = to_reply(toy_model.adapt_and_predict(toy_task.support, toy_task.target, transductive=False))
    with bentoml.SyncHTTPClient(server.url) as client:
        options = {"target": targets, "model": "default", "transductive": False, "on_error": "skip"}
        assert client.adapt_and_predict(**support, **options) == expected
        assert client.adapt_and_predict(classifier=client.adapt(**support), **options) == expected


def test_zips_stand_for_folders(http, toy_model, toy_task):
    parts = [file("support", "s.zip", zip_of(toy_task.support, "top/")), file("target", "t", zip_of(toy_task.target))]
    assert to_reply(predict(http, parts)) == to_reply(toy_model.adapt_and_predict(toy_task.support, toy_task.target))


def test_a_zip_can_be_one_class_or_part_of_the_targets(http, toy_task):
    parts = [
        part
        for folder in sorted(toy_task.support.iterdir())
        for part in (file("support", "examples.zip", zip_of(folder)), text("labels", folder.name))
    ]
    parts += [file("target", "one.png", toy.png("red", 9)), file("target", "more.zip", zip_of(toy_task.target))]
    result = predict(http, parts)
    assert result.names == ["one.png", *(f"more.zip/{name}" for name in toy_task.truth)]
    assert result.labels == ["red", *toy_task.truth.values()]


@pytest.mark.parametrize("model", ["default", "other"])
def test_a_classifier_file_stands_for_its_support(http, model):
    made = http.post("/adapt", files=support_parts())
    assert made.headers["Content-Type"] == "application/zip"
    rest = [file("target", "a.png", toy.png("red", 9)), text("model", model)]
    result = predict(http, [file("classifier", "c.handful", made.content), *rest])
    assert to_reply(result) == to_reply(predict(http, [*support_parts(), *rest]))
    assert result.model == model


@pytest.mark.parametrize(
    "name",
    ["a/1.jpg", "../../etc/passwd", "größe 猫.png", 'say "hi".png', "two\nlines", "a;b=c\\d", "100%.png", "x" * 900],
)
def test_names_come_back_as_they_were_sent(http, name):
    assert predict(http, [*support_parts(), file("target", name, toy.png("red", 9))]).names == [name]


def test_support_files_with_one_name_are_told_apart_by_label(http):
    parts = [*support_parts(), file("support", "1.png", toy.png("blue", 50)), text("labels", "blue")]
    parts += [file("support", "1.png", toy.png("red", 50)), text("labels", "green")]
    assert predict(http, [*parts, file("target", "a.png", toy.png("red", 9))]).doubtful_support == ["green/1.png"]


def test_empty_fields_of_an_html_form_are_left_out(http):
    blanks = [text(name, "") for name in ("model", "classifier", "transductive", "on_error")]
    assert predict(http, [*task_parts(), *blanks]).labels == ["red"]


def test_a_skipped_target_is_null_in_json(http):
    parts = [*task_parts(), file("target", "bad.png", b"junk"), text("on_error", "skip")]
    good, bad = http.post("/adapt_and_predict", files=parts).json()["predictions"]
    assert good["label"] == "red"
    assert {key for key, value in bad.items() if value is not None} == {"name", "error"}
    assert "bad.png" in bad["error"]


def test_the_stated_limits_are_admitted(http):
    support = [
        part
        for number in range(100)
        for part in (file("support", f"{number}.png", toy.png("blue", number, (4, 4))), text("labels", str(number)))
    ]
    target = toy.png("red", 9, (4, 4))
    result = predict(http, [*support, *(file("target", f"{number}.png", target) for number in range(4900))])
    assert result.probabilities.shape == (4900, 100)
    np.testing.assert_allclose(result.probabilities.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("parts", "status", "code", "words"),
    [
        (support_parts(), 400, "bad_task", "no targets"),
        ([file("target", "a.png", b"x")], 400, "bad_task", "the support has no images"),
        ([*task_parts(), text("labels", "spare")], 400, "bad_task", "9 support files and 10 labels"),
        ([*task_parts(), file("targets", "a.png", b"x")], 400, "bad_task", "no field called 'targets'"),
        ([*task_parts(), file("classifier", "c", b"x")], 400, "bad_task", "both a classifier and a support"),
        ([file("classifier", "c.handful", b"x")], 400, "bad_task", "c.handful is not a ZIP"),
        ([*task_parts(), file("model", "m", b"default")], 400, "bad_task", "model must be text"),
        ([*task_parts(), text("model", "a"), text("model", "b")], 400, "bad_task", "model is given 2 times"),
        ([*task_parts(), text("transductive", "maybe")], 400, "bad_task", "transductive cannot be 'maybe'"),
        ([*task_parts(), text("on_error", "ignore")], 400, "bad_task", "'raise' or 'skip'"),
        ([*task_parts(), text("labels", b"\xff")], 400, "bad_task", "not UTF-8"),
        ([*task_parts(), file("target", "b.png", toy.png("red")[:200])], 400, "bad_image", "target b.png is cut short"),
        ([*task_parts(), text("model", "huge")], 404, "unknown_model", "choose from default"),
        ([*task_parts(), text("model_id", "0123")], 409, "model_changed", "has changed"),
        ([*task_parts(), text("embedder", "0123")], 409, "model_changed", "has changed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why(http, parts, status, code, words):
    answer = fault(http.post("/adapt_and_predict", files=parts))
    assert answer[:2] == (status, code)
    assert words in answer[2]


@pytest.mark.parametrize(
    "content_type", ["application/json", "application/x-www-form-urlencoded", "multipart/form-data"]
)
def test_only_a_multipart_form_is_read(http, content_type):
    response = http.post("/adapt", content=b"{}", headers={"Content-Type": content_type})
    assert fault(response)[:2] == (400, "bad_task")


def test_bentomls_pickle_format_is_refused(http):
    response = http.post("/adapt", content=b".", headers={"Content-Type": "application/vnd.bentoml+pickle"})
    assert fault(response)[:2] == (400, "bad_task")


def test_wrong_routes_get_the_same_shape_of_error(http):
    assert fault(http.get("/predict"))[:2] == (404, "no_route")
    assert fault(http.get("/adapt"))[:2] == (405, "no_route")


def test_no_path_is_opened_and_no_url_is_fetched(server, http, toy_bundle, toy_task):
    image = next(toy_task.target.iterdir())
    for value in (str(image), image.as_uri(), f"{server.url}/never-fetched.png"):
        status, _, message = fault(http.post("/adapt_and_predict", files=[*support_parts(), text("target", value)]))
        assert (status, "must be an uploaded file" in message) == (400, True)
    assert "path=/never-fetched" not in server.log
    for value in (str(toy_bundle), f"../{toy_bundle.parent.name}/default"):
        response = http.post("/adapt_and_predict", files=[*task_parts(), text("model", value)])
        assert fault(response)[:2] == (404, "unknown_model")


def test_models_lists_what_a_client_needs(http, toy_model):
    catalog = http.get("/models").json()
    first = catalog["models"][0]
    assert (catalog["default"], first["name"], first["model_id"]) == ("default", "default", toy_model.model_id)
    assert (first["preprocessing"], first["device"]) == ({"size": toy.SIZE}, "cpu")
    assert catalog["limits"] == {"images": 10_000, "body_bytes": 512 << 20}


def test_the_openapi_document_is_valid_and_true(http):
    document = http.get("/docs.json").json()
    openapi_spec_validator.validate(document)
    skipping = [*task_parts(), file("target", "bad.png", b""), text("on_error", "skip")]
    for response in (
        http.post("/adapt_and_predict", files=skipping),
        http.post("/adapt", files=[text("labels", "alone")]),
        http.post("/embed", files=[text("labels", "none here")]),
        http.get("/models"),
    ):
        operation = document["paths"][response.url.path][response.request.method.lower()]
        schema = operation["responses"][str(response.status_code)]["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": document["components"]}).validate(response.json())


def test_an_error_can_be_found_in_the_log_by_its_id(server, http):
    response = http.post("/adapt_and_predict", files=support_parts())
    request_id = response.json()["error"]["request_id"]
    assert response.headers["X-Request-ID"] == request_id
    assert any(request_id in line and "no targets" in line for line in server.log.splitlines())
    assert http.post("/adapt_and_predict", files=task_parts()).headers["X-Request-ID"] != request_id


def test_metrics_count_stages_images_and_errors(server, http):
    stages = ("upload", "read", "queue", "adapt", "predict", "reply")

    def counts():
        return np.array(
            [
                server.metric("handful_images_total", model="default"),
                server.metric("handful_errors_total", code="unknown_model"),
                server.metric("handful_stage_seconds_count", stage="embed"),
                *(server.metric("handful_stage_seconds_count", stage=stage) for stage in stages),
            ]
        )

    before = counts()
    predict(http, task_parts(targets=2))
    assert list(counts() - before) == [11, 0, 2, 1, 1, 1, 1, 1, 1]
    http.post("/adapt", files=[*support_parts(), text("model", "none")])
    assert server.metric("handful_errors_total", code="unknown_model") == before[1] + 1
    assert server.metric("bentoml_service_request_total", endpoint="/adapt", http_response_code="404")


def test_made_up_paths_leave_no_metrics(http):
    http.get("/made-up")
    assert "made-up" not in http.get("/metrics").text


def test_it_listens_on_loopback_alone(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


def test_a_large_upload_is_spooled_unlinked_and_then_gone(server, http):
    def spools():
        links = [str(path.resolve()) for path in Path(f"/proc/{server.workers[0].pid}/fd").iterdir()]
        return [link for link in links if link.startswith(str(server.folder / "tmp"))]

    if not Path("/proc/self/fd").exists():
        pytest.skip("needs /proc")
    padded = toy.png("red", 9) + bytes(20 << 20)
    request = http.build_request("POST", "/adapt_and_predict", files=[*support_parts(), file("target", "a", padded)])
    body = request.read()

    def paused_before_the_end():
        yield body[:-100]
        (spool,) = wait_until(spools)
        assert spool.endswith("(deleted)")
        yield body[-100:]

    response = http.post("/adapt_and_predict", content=paused_before_the_end(), headers=request.headers)
    assert from_reply(response.json()).labels == ["red"]
    assert spools() == []
