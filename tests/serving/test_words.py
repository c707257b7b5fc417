"""Words over HTTP, in batches and in published classifiers, against the local `accurate`."""

import json

import httpx
import pytest

import handful
from handful import Text
from tests import toy
from tests.live_server import ROOT, live_server
from tests.sdk.cli.conftest import handful as command
from tests.sdk.client.tools import assert_same, error_of
from tests.serving.forms import fault, file, text
from tests.serving.published.tools import assert_as_local

__all__ = ["command"]

EXAMPLE = ROOT / "examples/clothing"
HAT, SHOE = EXAMPLE / "support/hat/1.jpg", EXAMPLE / "support/shoes/1.jpg"
TARGETS = [EXAMPLE / "support/hat/2.jpg", EXAMPLE / "support/shoes/2.jpg"]
NAMES = {"hat": Text("hat"), "shoes": Text("shoes")}
MIXED = {7: Text('une "robe"; @été\n'), 3: [HAT, Text("hat")], 5: SHOE}


@pytest.fixture(scope="module")
def local():
    return handful.load("accurate", "cpu")


@pytest.fixture(scope="module")
def client(tmp_path_factory, toy_models, local):
    """Its default model reads no words."""
    with (
        live_server(tmp_path_factory.mktemp("words"), HANDFUL_MODELS=toy_models, HANDFUL_DEVICE="cpu") as server,
        handful.Client(server.url) as connected,
    ):
        yield connected


@pytest.mark.parametrize("support", [NAMES, MIXED])
def test_the_client_gives_the_local_answer(client, local, support):
    expected = local.adapt_and_predict(support, TARGETS)
    assert_same(client.adapt_and_predict(support, TARGETS, model="accurate"), expected)
    classifier = client.adapt(support, model="accurate")
    assert classifier.examples == local.adapt(support).examples
    assert_same(classifier.predict(TARGETS), expected)
    assert_same(local.adapt_and_predict(classifier, TARGETS), expected)
    more = {"bag": Text("a bag")}
    assert_same(classifier.add(more).predict(TARGETS), local.adapt(support).add(more).predict(TARGETS))


def test_a_mistake_raises_what_it_does_locally(client, local, toy_model):
    assert error_of(client.adapt, NAMES) == error_of(toy_model.adapt, NAMES)
    for support in ({"hat": Text("hat")}, NAMES | {"long": Text("é1" * 200)}):
        assert error_of(client.adapt, support, model="accurate") == error_of(local.adapt, support)
    assert {model.name for model in client.models() if model.words} == {"accurate"}


def test_a_form_takes_words_after_a_prefix_and_never_as_a_target(client):
    def post(*parts):
        parts = [*parts, text("model", "accurate"), *(file("target", each.name, each.read_bytes()) for each in TARGETS)]
        return httpx.post(f"{client.url}/adapt_and_predict", files=parts, timeout=600)

    reply = post(text("support", "text:hat"), text("support", "text:shoes")).json()
    assert [row["label"] for row in reply["predictions"]] == ["hat", "shoes"]
    for words, values in {"is empty": ["text: ", "text:a"], "repeated": ["text:a", "text:A"], "'text:'": ["a"]}.items():
        status, _, message = fault(post(*(text("support", each) for each in values)))
        assert (status, words in message) == (400, True), message
    assert "must be an uploaded file" in fault(post(text("target", "text:hat")))[2]


def test_words_are_published_with_a_model_that_reads_them(client, local, command):
    assert client.publish("mixed", MIXED, pile=[HAT, *TARGETS]) == 1
    assert_as_local(
        client.classifier("mixed").predict(TARGETS), local.adapt(MIXED, pile=[HAT, *TARGETS]).predict(TARGETS)
    )
    assert command(f"publish names --classes hat,shoes --server {client.url}").out == "1\n"
    assert client.classifier("names").add({"hat": HAT, "bag": Text("a bag")}) == 2
    expected = local.adapt(NAMES).add({"hat": HAT, "bag": Text("a bag")})
    assert_as_local(client.classifier("names").predict(TARGETS), expected.predict(TARGETS))
    parts = [text("support", "text:hat"), text("support", "text:shoes")]
    assert httpx.put(f"{client.url}/classifiers/curl", files=parts, timeout=600).json()["model"] == "accurate"


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_batch_gives_tasks_with_words_to_a_model_that_reads_them(client, command, toy_task, is_remote):
    targets = list(map(str, TARGETS))
    tasks = [
        {"id": "names", "classes": ["hat", "shoes"], "target": targets},
        {
            "id": "mixed",
            "support": {"hat": {"text": "hat"}, "shoes": [{"text": "shoes"}, str(SHOE)]},
            "target": targets,
        },
        {"id": "images", "support": "support", "target": "target"},
        {"id": "empty", "support": {"hat": {"text": " "}}, "target": targets},
    ]
    folder, server = toy_task.support.parent, client.url if is_remote else None
    toy.write(folder / "tasks.json", json.dumps(tasks).encode())
    line = "batch tasks.json out.jsonl" + (f" --server {server}" if server else "")
    assert "3 finished, 1 failed" in command(line).out
    assert "3 finished (3 by an earlier run)" in command(line).out
    records = list(map(json.loads, (folder / "out.jsonl").read_text().splitlines()))
    assert [record.get("model") for record in records] == ["accurate", "accurate", "default", None]
    assert all([row["label"] for row in record["predictions"]] == ["hat", "shoes"] for record in records[:2])


def test_a_table_of_tasks_has_a_column_of_words(client, tmp_path):
    rows = ["task,role,image,label,text", "a,support,,cap,hat", "a,support,,pair,shoes", f"a,target,{TARGETS[0]},,"]
    (tmp_path / "tasks.csv").write_text("\n".join(rows))
    (record,) = handful.run_batch(tmp_path / "tasks.csv", server=client.url)
    assert (record["classes"], record["predictions"][0]["label"]) == (["cap", "pair"], "cap")
