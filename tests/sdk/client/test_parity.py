"""A call through a real server against the same call on a local model."""

import asyncio
import io
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import handful
from tests import toy
from tests.live_server import live_server
from tests.sdk.client.tools import assert_same, sent
from tests.serving.forms import zipped

TARGETS = toy.targets()[0]


@pytest.mark.parametrize("transductive", [True, False])
def test_folders(client, local, toy_task, transductive):
    result = client.adapt_and_predict(toy_task.support, toy_task.target, transductive=transductive)
    assert_same(result, local.adapt_and_predict(toy_task.support, toy_task.target, transductive=transductive))
    assert dict(zip(result.names, result.labels, strict=True)) == toy_task.truth
    assert "<img" in result._repr_html_()


@pytest.mark.parametrize("name", ["default", "large", "paper"])
def test_every_kind_of_image_with_every_kind_of_model(client, models, name):
    photo, turned = toy.pixels("red", 5, (1600, 1200)), Image.Exif()
    turned[0x0112] = 6
    targets = [
        toy.encode(photo, "JPEG", exif=turned),
        toy.png("green", 5, (3, 2)),
        io.BytesIO(toy.png("blue", 5, (300, 200))),
        Image.fromarray(photo[::20, ::20]).convert("RGBA"),
        photo[::20, ::20, 0].astype(np.uint16) * 257,
    ]
    expected = handful.load(models / name).adapt_and_predict(toy.support(), targets)
    assert_same(client.adapt_and_predict(toy.support(), targets, model=name), expected)


def test_a_photo_larger_than_the_servers_limit_is_shrunk(client, local):
    photo = toy.encode(toy.pixels("red", 5, (1000, 1000)), "BMP")
    requests = sent(client)
    assert_same(client.adapt_and_predict(toy.support(), photo), local.adapt_and_predict(toy.support(), photo))
    assert int(requests[-1].headers["Content-Length"]) < len(photo) / 100


def test_images_are_compressed_when_their_pixels_would_not_fit(client, models):
    targets = [toy.pixels("red", seed) for seed in range(120)]  # 1.4 MiB at this model's size.
    expected = handful.load(models / "large").adapt_and_predict(toy.support(), targets)
    assert_same(client.adapt_and_predict(toy.support(), targets, model="large"), expected)


@given(st.lists(st.text().filter(str.strip) | st.integers(), min_size=3, max_size=3, unique_by=str))
@settings(max_examples=25)
def test_labels_come_back_as_given(client, local, labels):
    support = dict(zip(labels, toy.support(shots=1).values(), strict=True))
    expected = local.adapt_and_predict(support, TARGETS)
    assert_same(client.adapt_and_predict(support, TARGETS), expected)
    assert_same(client.adapt(support).predict(TARGETS), expected)
    assert expected.classes == labels


@pytest.mark.parametrize(
    "name", ['a "b" \\ c.png', "100%22.png", "a\tb%09.png", "größe\n猫.png", "/".join(["é" * 100] * 12) + ".png"]
)
def test_names_come_back_as_given(client, local, toy_task, name):
    toy.write(toy_task.support / "blue" / name, toy.png("red", 50))
    toy.write(toy_task.target / name, toy.png("red", 51))
    result = client.adapt_and_predict(toy_task.support, toy_task.target)
    assert_same(result, local.adapt_and_predict(toy_task.support, toy_task.target))
    assert result.doubtful_support == [f"blue/{name}"]


def test_one_file_in_two_classes(client, local, tmp_path):
    path = toy.write(tmp_path / "twice.png", toy.png("red", 50))
    support = {colour: [*images, path] for colour, images in toy.support().items()}
    assert_same(client.adapt_and_predict(support, TARGETS), local.adapt_and_predict(support, TARGETS))


@pytest.mark.parametrize("good", [TARGETS, []], ids=["some", "all"])
def test_skipped_targets_keep_their_rows(client, local, tmp_path, good):
    bad = [b"", b"junk", toy.png("red", 1, (200, 200))[:2000], tmp_path / "missing.png", np.zeros((9, 9, 7))]
    bad.append(toy.write(tmp_path / "folder" / "zip.png", zipped({"a.png": TARGETS[0]})).parent)
    targets = [*good[:2], *bad, *good[2:]]
    result = client.adapt_and_predict(toy.support(), targets, on_error="skip")
    assert_same(result, local.adapt_and_predict(toy.support(), targets, on_error="skip"))
    assert len(result.errors) == len(bad)


@pytest.mark.parametrize(
    ("support", "target", "options"),
    [
        (toy.support(), b"junk", {}),
        (toy.support(), toy.png("red", 1, (200, 200))[:2000], {}),
        (toy.support() | {"bad": [b"junk"]}, TARGETS, {"on_error": "skip"}),
        (toy.support(classes=["red"]), TARGETS, {"model": "paper"}),
        (toy.support(), [], {}),
        (toy.support(), TARGETS, {"on_error": "ignore"}),
        (toy.support(classes=["red", "blue"]), TARGETS, {"model": "paper"}),
        (toy.support(), TARGETS, {"model": "paper", "transductive": False}),
    ],
    ids=["junk", "cut short", "bad support", "one class", "no targets", "on_error", "ways", "batch norm"],
)
def test_the_same_input_raises_the_same_error(client, models, support, target, options):
    local_options = {name: value for name, value in options.items() if name != "model"}
    with pytest.raises(handful.HandfulError) as expected:
        handful.load(models / options.get("model", "default")).adapt_and_predict(support, target, **local_options)
    with pytest.raises(handful.HandfulError) as raised:
        client.adapt_and_predict(support, target, **options)
    assert (raised.type, str(raised.value)) == (expected.type, str(expected.value))


def test_what_the_server_would_refuse_is_not_uploaded(client):
    requests = sent(client)
    noise = list(np.random.default_rng(0).integers(0, 256, (120, 64, 64, 3), np.uint8))
    with pytest.raises(handful.UnknownModelError, match="choose from default"):
        client.adapt(toy.support(), model="huge")
    with pytest.raises(handful.LimitError, match="HANDFUL_MAX_IMAGES"):
        client.adapt_and_predict(toy.support(), TARGETS * 40)
    with pytest.raises(handful.LimitError, match="HANDFUL_MAX_BODY_MIB"):
        client.adapt_and_predict(toy.support(), noise, model="large")
    assert {request.method for request in requests} == {"GET"}


def test_a_classifier_is_the_same_wherever_it_was_made(client, local, tmp_path):
    classifier = client.adapt(toy.support())
    assert bytes(classifier) == bytes(local.adapt(toy.support()))
    classifier.save(tmp_path / "c.handful")
    expected = local.adapt_and_predict(toy.support(), TARGETS)
    assert_same(classifier.predict(TARGETS), expected)
    assert_same(client.adapt_and_predict(tmp_path / "c.handful", TARGETS), expected)


def test_a_frame_is_one_request_without_the_classifiers_images(client):
    classifier = client.adapt(toy.support(shots=20))
    requests = sent(client)
    assert classifier.predict(toy.pixels("red", 99)).labels == ["red"]
    (request,) = requests
    assert b"\x89PNG" in bytes(classifier)
    assert b"\x89PNG" not in request.read()


@pytest.mark.parametrize("name", ["large", "paper"])
def test_another_model_adapts_from_a_classifiers_images(client, local, models, name):
    classifier = local.adapt(toy.support())
    expected = handful.load(models / name).adapt_and_predict(classifier, TARGETS)
    assert_same(client.adapt_and_predict(classifier, TARGETS, model=name), expected)
    assert client.adapt(toy.support(), model=name).predict(TARGETS).model == name


def test_a_client_follows_a_server_that_restarts_with_another_model(tmp_path):
    bundle = toy.write_bundle(tmp_path / "mine")
    with live_server(tmp_path / "server", HANDFUL_MODEL=bundle) as server, handful.Client(server.url) as client:
        classifier = client.adapt(toy.support())
        server.kill()
        shutil.rmtree(bundle)
        toy.write_bundle(bundle, size=32)
        server.start()
        assert_same(classifier.predict(TARGETS), handful.load(bundle).adapt_and_predict(classifier, TARGETS))
        assert server.metric("handful_errors_total", code="model_changed") == 1


def test_threads_share_a_client(client, local):
    tasks = [(toy.support(seed=seed), toy.targets(seed=seed)[0]) for seed in range(16)]
    with ThreadPoolExecutor(16) as pool:
        results = pool.map(lambda task: client.adapt_and_predict(*task), tasks)
    for task, result in zip(tasks, results, strict=True):
        assert_same(result, local.adapt_and_predict(*task))


def test_gathering_more_calls_than_the_servers_queue_holds(server):
    async def calls():
        async with handful.AsyncClient(server.url, retries=0) as client:
            classifier = await client.adapt(toy.support(shots=1))
            return await asyncio.gather(*(classifier.predict(TARGETS[0]) for _ in range(150)))

    assert [result.labels for result in asyncio.run(calls())] == [["blue"]] * 150


def test_the_async_client(server, local):
    tasks = [(toy.support(seed=seed), toy.targets(seed=seed)[0]) for seed in range(4)]

    async def calls():
        async with handful.AsyncClient(server.url) as client:
            assert (await client.models())[0].model_id == local.model_id
            with pytest.raises(handful.ImageError):
                await client.adapt_and_predict(toy.support(), b"junk")
            classifier = await client.adapt(tasks[0][0])
            others = (client.adapt_and_predict(*task) for task in tasks[1:])
            return await asyncio.gather(classifier.predict(tasks[0][1]), *others)

    for task, result in zip(tasks, asyncio.run(calls()), strict=True):
        assert_same(result, local.adapt_and_predict(*task))


def test_one_class(client, local):
    good = toy.support(["red"], shots=5)
    expected = local.adapt_and_predict(good, TARGETS)
    assert_same(client.adapt_and_predict(good, TARGETS), expected)
    assert_same(client.adapt(good).predict(TARGETS), expected)


def test_examples_of_no_class(client, local):
    support = dict(zip(["_none_of_these", 7, "red"], toy.support().values(), strict=True))
    expected = local.adapt_and_predict(support, TARGETS)
    assert expected.classes == [7, "red"]
    assert_same(client.adapt_and_predict(support, TARGETS), expected)
    assert_same(client.adapt(support).predict(TARGETS), expected)
