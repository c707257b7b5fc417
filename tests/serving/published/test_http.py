"""The routes under /classifiers, as curl and other programs use them."""

import json
import subprocess

import pytest
from jsonschema import Draft202012Validator

from tests import toy
from tests.serving.forms import fault, file, support_parts, text, zipped

FRAME = toy.png("red", 77)


@pytest.fixture
def curl(server, name, tmp_path):
    def run(path, *arguments):
        command = ["curl", "-sS", "--noproxy", "*", "--fail-with-body", f"{server.url}/classifiers/{name}{path}"]
        ended = subprocess.run([*command, *arguments], cwd=tmp_path, capture_output=True)
        assert ended.returncode == 0, ended.stdout
        return json.loads(ended.stdout or "null")

    (tmp_path / "frame.png").write_bytes(FRAME)
    (tmp_path / "black.png").write_bytes(toy.png("black"))
    members = {f"{label}/{n}.png": image for label, images in toy.support().items() for n, image in enumerate(images)}
    (tmp_path / "classes.zip").write_bytes(zipped(members))
    return run


def test_curl_publishes_a_form_a_zip_or_a_classifier(curl, toy_model, tmp_path):
    assert curl("", "-X", "PUT", "-F", "support=@classes.zip", "-F", "model=other")["version"] == 1
    curl("/file", "-o", "saved.handful")
    assert toy_model.adapt(tmp_path / "saved.handful").examples == curl("/examples")["examples"]
    for model, arguments in [
        ("other", ["-T", "saved.handful"]),
        ("other", ["-X", "PUT", "--data-binary", "@saved.handful"]),
        ("other", ["-X", "PUT", "-F", "classifier=@saved.handful"]),
        ("default", ["-X", "PUT", "-F", "classifier=@saved.handful", "-F", "model=default"]),
        ("default", ["-T", "classes.zip"]),
    ]:
        reply = curl("", *arguments)
        assert (reply["model"], reply["classes"], reply["current"]) == (model, list(toy.CLASSES), True)
        assert reply["previous"]["version"] == reply["version"] - 1


def test_curl_predicts_edits_and_promotes_in_each_form(curl, name):
    curl("", "-T", "classes.zip")
    assert (
        curl("/examples", "-F", "support=@black.png", "-F", "labels=black", "-F", "remove=red/0.png")["examples"] == 9
    )
    assert curl("/examples", "--json", '{"remove": ["red/1.png", "blue/1.png"]}')["examples"] == 7
    assert curl("/examples", "-d", "remove=black.png")["classes"] == list(toy.CLASSES)
    for version, path, arguments in [
        (4, "/predict", ["-F", "target=@frame.png"]),
        (1, "/predict", ["-F", "target=@frame.png", "-F", "version=1", "-F", "transductive=false"]),
        (2, "@2/predict", ["--data-binary", "@frame.png"]),
        (3, "/predict?version=3", ["--data-binary", "@frame.png", "-H", "Content-Type: image/png"]),
    ]:
        reply = curl(path, *arguments)
        assert (reply["classifier"], reply["classifier_version"], reply["predictions"][0]["label"]) == (
            name,
            version,
            "red",
        )
    forms = [
        ["-F", "version=1"],
        ["-d", "version=2"],
        ["--json", '{"version": 3}'],
        ["-d", '{"version": 1}'],
        ["-d", "2"],
    ]
    assert [curl("/current", "-X", "PUT", *each)["current"] for each in forms] == [1, 2, 3, 1, 2]
    assert curl("?version=1", "-X", "DELETE")["versions"] == [2, 3, 4]
    assert curl("", "-X", "DELETE")["versions"] == []


@pytest.mark.parametrize(
    ("route", "parts", "status", "words"),
    [
        ("DELETE ?version=", None, 400, "by its number"),
        ("DELETE @current", None, 400, "numbers the versions"),
        ("DELETE ?verison=1", None, 400, "no field called 'verison'"),
        ("DELETE @", None, 400, "is not a version"),
        ("PUT @2", support_parts(), 400, "numbers the versions"),
        ("PUT ", None, 400, "no images"),
        ("PUT ", [file("support", "a.png", b"text"), text("labels", "a")], 400, "a.png"),
        ("PUT ", [*support_parts(), text("model", "none")], 404, "no model called"),
        ("PUT ", [*support_parts(), text("json_labels", "true")], 400, "each label is JSON"),
        ("PUT /current", None, 400, "names no version"),
        ("PUT /current", [text("version", "9")], 404, "no version 9"),
        ("PUT /current", [file("version", "a", bytes(5000))], 413, "takes no files"),
        ("POST /examples", [text("check", "true")], 400, "changes nothing"),
        ("POST /predict", None, 400, "no targets"),
        ("POST /predict", [text("target", "frame.png")], 400, "must be an uploaded file"),
        ("POST /predict", [file("target", "a", FRAME), text("version", "-1")], 400, "is not a version"),
        ("POST @1/predict", [file("target", "a", FRAME), text("version", "2")], 400, "give one"),
        ("POST /predict", [file("target", "a", FRAME), text("model_id", "0")], 409, "has changed"),
        ("POST ", None, 405, "there is no POST"),
    ],
)
def test_a_wrong_request_is_explained_and_changes_nothing(http, name, route, parts, status, words):
    http.put(f"/classifiers/{name}", files=[*support_parts(shots=1)]).raise_for_status()
    method, _, path = route.partition(" ")
    got, _, message = fault(http.request(method, f"/classifiers/{name}{path}", files=parts))
    assert (got, words in message) == (status, True), message
    assert [each["version"] for each in http.get(f"/classifiers/{name}").json()["versions"]] == [1]


@pytest.mark.parametrize(
    "bad", ["%2e%2e", "..%2fx", "a%2fb", "a%5cb", "a%00", "a%0a", "Hats", "con", "%c3%a9", "a" * 300]
)
def test_a_name_never_becomes_a_path(server, http, bad):
    before = set((server.folder / "store").rglob("*"))
    assert fault(http.put(f"/classifiers/{bad}", files=support_parts()))[1] in ("bad_task", "no_route")
    assert set((server.folder / "store").rglob("*")) == before


def test_each_reply_is_as_the_openapi_document_says(http, name):
    document = http.get("/docs.json").json()
    for method, path, parts in [
        ("put", "/classifiers/{name}", support_parts()),
        ("post", "/classifiers/{name}/examples", support_parts(classes=["black"])),
        ("post", "/classifiers/{name}/predict", [file("target", "a", FRAME)]),
        ("put", "/classifiers/{name}/current", [text("version", "1")]),
        *(("get", f"/classifiers{end}", None) for end in ("", "/{name}", "/{name}/model", "/{name}/examples")),
        ("delete", "/classifiers/{name}", None),
    ]:
        reply = http.request(method, path.format(name=name), files=parts).raise_for_status()
        schema = document["paths"][path][method]["responses"]["200"]["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": document["components"]}).validate(reply.json())
        assert reply.headers["X-Request-ID"]


def test_a_stateless_reply_has_no_new_field(http):
    reply = http.post("/adapt_and_predict", files=[*support_parts(), file("target", "a", FRAME)])
    assert list(reply.json()) == ["model", "model_id", "classes", "doubtful_support", "predictions"]
