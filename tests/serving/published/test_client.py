"""Published classifiers through the clients, against a local model's answers."""

import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import httpx
import numpy as np
import pytest

import handful
from handful.core.errors import UnknownClassifierError
from handful.pipeline.check import check_support
from tests import toy
from tests.sdk.client.tools import error_of, sent
from tests.serving.published.tools import OTHERS, TARGETS, assert_as_local


def state(client, name):
    return [(each.version, each.current) for each in client.versions(name)]


@pytest.mark.parametrize("transductive", [True, False])
def test_it_gives_the_local_answer_and_names_itself(client, name, toy_model, toy_task, transductive):
    assert client.publish(name, toy_task.support) == 1
    result = client.classifier(name).predict(toy_task.target, transductive=transductive)
    local = toy_model.adapt(toy_task.support).predict(toy_task.target, transductive=transductive)
    assert_as_local(result, local)
    assert (result.classifier, result.classifier_version) == (name, 1)
    assert (local.classifier, local.classifier_version) == (None, None)
    assert client.adapt_and_predict(toy_task.support, toy_task.target).classifier is None


def test_versions_are_published_pinned_and_rolled_back(client, name):
    assert [client.publish(name, toy.support()), client.publish(name, OTHERS)] == [1, 2]
    current = client.classifier(name)
    assert current.predict(TARGETS).classes == list(OTHERS)
    for pinned in (client.classifier(name, version=1), client.classifier(f"{name}@1")):
        assert pinned.predict(TARGETS).classes == list(toy.CLASSES)
    client.promote(name, 1)
    assert (current.predict(TARGETS).classifier_version, state(client, name)) == (1, [(1, True), (2, False)])
    assert client.publish(name, OTHERS, promote=False) == 3
    assert state(client, name) == [(1, True), (2, False), (3, False)]
    assert [(each.current, each.versions) for each in client.classifiers() if each.name == name] == [(1, [1, 2, 3])]


def test_a_number_is_never_used_again(client, server, name):
    for _ in range(3):
        client.publish(name, toy.support())
    with pytest.raises(handful.TaskError, match="is the current version"):
        client.unpublish(name, 3)
    client.promote(name, 1)
    client.unpublish(f"{name}@3")
    assert client.publish(name, toy.support()) == 4
    client.unpublish(name)
    assert not list((server.folder / "store/classifiers" / name / "files").iterdir())
    assert name not in [each.name for each in client.classifiers()]
    for call in (client.versions, client.unpublish, lambda name: client.classifier(name).predict(TARGETS)):
        with pytest.raises(UnknownClassifierError, match=name):
            call(name)
    assert client.publish(name, OTHERS) == 5
    with pytest.raises(UnknownClassifierError, match="no version 1: choose from 5"):
        client.classifier(name, 1).predict(TARGETS)


def test_examples_are_added_and_removed_as_a_local_classifiers_are(client, name, toy_model, toy_task):
    client.publish(name, toy_task.support)
    remote, local = client.classifier(name), toy_model.adapt(toy_task.support)
    moved = OTHERS | {"blue": [toy_task.support / "red/0.png"]}
    assert [remote.add(moved), remote.remove(["green/0.png", "green/1.png", "green/2.png"])] == [2, 3]
    local = local.add(moved).remove(local.examples["green"])
    assert remote.examples() == local.examples
    assert_as_local(remote.predict(TARGETS), local.predict(TARGETS))
    with pytest.raises(handful.TaskError, match="no example called 'absent'"):
        remote.remove("absent")
    assert client.classifier(name, 1).add(OTHERS) == 4
    assert remote.predict(TARGETS).classes == [*toy.CLASSES, *OTHERS]


def test_eight_at_once_lose_neither_a_version_nor_an_example(client, name):
    with ThreadPoolExecutor(8) as pool:
        versions = pool.map(lambda seed: client.publish(name, toy.support(seed=seed)), range(8))
        assert sorted(versions) == list(range(1, 9))
        added = pool.map(lambda seed: client.classifier(name).add({"black": [toy.png("black", seed)]}), range(8))
        assert sorted(added) == list(range(9, 17))
    assert len(client.classifier(name).examples()["black"]) == 8


@pytest.mark.parametrize("form", ["classifier", "file", "features alone"])
def test_a_classifier_keeps_its_model_and_its_labels(client, name, toy_models, tmp_path, form):
    local = handful.load(toy_models / "other").adapt(TARGETS, labels=[7, 7, 8, 8, 9, 9])
    local.save(tmp_path / "a.handful", images=form == "file")
    client.publish(name, local if form == "classifier" else tmp_path / "a.handful")
    assert_as_local(client.classifier(name).predict(toy.png("red", 5)), local.predict(toy.png("red", 5)))
    client.classifier(name).save(tmp_path / "b.handful")
    assert ("images/0.png" in ZipFile(tmp_path / "b.handful").namelist()) == (form != "features alone")


def test_numbers_stay_numbers_and_none_of_these_is_no_class(client, name, toy_model):
    labels = [0, 0, 1, 1, "_none_of_these", "_none_of_these"]
    client.publish(name, TARGETS, labels=labels)
    client.classifier(name).add({1: [toy.png("green", 4)], "2": [toy.png("black")]})
    local = toy_model.adapt(TARGETS, labels=labels).add({1: [toy.png("green", 4)], "2": [toy.png("black")]})
    assert_as_local(client.classifier(name).predict(toy.png("green", 8)), local.predict(toy.png("green", 8)))


def test_targets_may_be_features_arrays_or_unreadable(client, name, toy_model):
    client.publish(name, toy.support())
    local = toy_model.adapt(toy.support())
    for targets in (toy_model.embed(TARGETS), [toy.pixels("red", size=(300, 200)), b"not an image"]):
        assert_as_local(
            client.classifier(name).predict(targets, on_error="skip"), local.predict(targets, on_error="skip")
        )
    with pytest.raises(handful.ImageError):
        client.classifier(name).predict(b"not an image")
    foreign = handful.Features.from_array(np.ones((2, 5)), embedder="mine")
    assert error_of(client.classifier(name).predict, foreign) == error_of(local.predict, foreign)


def test_a_shrunk_image_follows_a_change_of_model(client, server, name, toy_models):
    client.publish(name, toy.support())
    client.classifier(name).predict(photo := toy.pixels("red", size=(300, 200)))
    with handful.Client(server.url) as another:
        another.publish(name, toy.support(), model="other")
    assert client.classifier(name).predict(photo).model_id == handful.load(toy_models / "other").model_id


def test_a_frame_travels_with_under_a_kilobyte_more(client, name):
    client.publish(name, toy.support())
    client.classifier(name).predict(frame := toy.png("red", size=(8, 8)))
    requests = sent(client)
    client.classifier(name).predict(frame)
    (request,) = requests
    head = len(str(request.url)) + sum(len(key) + len(value) + 4 for key, value in request.headers.raw)
    assert frame in request.content
    assert head + len(request.content) - len(frame) < 700


def test_publishing_reports_its_accuracy_beside_the_current_ones(client, name, toy_model, settings):
    muddled = toy.support(shots=4)
    muddled["blue"].append(toy.png("red", 50))
    assert client.publish(name, toy.support()).report.previous is None
    report = client.publish(name, muddled).report
    assert report.accuracy == check_support(toy_model.pipeline, handful.inputs.read_support(muddled, settings)).accuracy
    assert (report.accuracy["correct"], report.accuracy["total"], report.doubtful_support) == (12, 13, ["blue/4"])
    assert (report.previous.version, report.previous.accuracy["value"], report.previous.current) == (1, 1, False)
    assert client.versions(name)[1].accuracy == report.accuracy
    assert client.publish(name, toy.support(shots=1)).report.accuracy is None
    assert client.publish(name, toy.support(), check=False).report.accuracy is None


def test_a_write_whose_reply_is_lost_is_made_once(client, name, monkeypatch):
    send, lost = client._http.send, set()

    def lose_each_first_reply(request):
        reply = send(request)
        if (key := request.headers.get("Idempotency-Key")) and key not in lost:
            lost.add(key)
            raise httpx.ReadError("cut off")
        return reply

    monkeypatch.setattr(client._http, "send", lose_each_first_reply)
    assert [client.publish(name, toy.support()), client.classifier(name).remove("red/0")] == [1, 2]
    assert state(client, name) == [(1, False), (2, True)]
    client.unpublish(name)
    assert len(lost) == 3


def test_the_async_client_does_the_same(server, name):
    async def story():
        async with handful.AsyncClient(server.url) as client:
            assert await client.publish(name, toy.support()) == 1
            assert await client.classifier(name).add(OTHERS) == 2
            await client.promote(name, 1)
            assert [each.current for each in await client.versions(name)] == [True, False]
            results = await asyncio.gather(*(client.classifier(name).predict(target) for target in TARGETS))
            assert (await (await client.classifier(name, 2)).predict(TARGETS)).classifier_version == 2
            await client.unpublish(name)
            return [result.labels[0] for result in results]

    assert asyncio.run(story()) == toy.targets()[1]


def test_a_published_classifier_can_go_to_another_process(client, name):
    client.publish(name, toy.support())
    result = pickle.loads(pickle.dumps(client.classifier(name))).predict(TARGETS)
    assert pickle.loads(pickle.dumps(result)).classifier == name


@pytest.mark.parametrize(
    "bad", ["", "..", "a/b", "a\\b", "Hats", "é", "a.", "-a", "a..b", "nul", "com1.x", "a\n", "a" * 65]
)
def test_a_bad_name_is_refused_before_anything_is_sent(client, bad):
    requests = sent(client)
    for call in (client.classifier, client.versions, client.unpublish, lambda name: client.publish(name, OTHERS)):
        with pytest.raises(handful.TaskError, match="cannot name a classifier"):
            call(bad)
    assert requests == []


@pytest.mark.parametrize("bad", [0, -1, 1.5, True, "", "two", 10**12])
def test_a_bad_version_is_refused(client, bad):
    for call in (client.classifier, client.promote, client.unpublish):
        with pytest.raises(handful.TaskError, match="is not a version"):
            call("hats", bad)
