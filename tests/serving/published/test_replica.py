"""A second server on the same store: it follows, adapts again, stays in its budget, and meets damage."""

import httpx
import numpy as np
import pytest

import handful
from handful.core.errors import StoreError, UnknownClassifierError
from tests import toy
from tests.live_server import wait_until
from tests.serving.forms import file
from tests.serving.published.tools import OTHERS, TARGETS, assert_as_local, bearer


def answering(client, name):
    try:
        return client.classifier(name).predict(TARGETS[0]).classifier_version
    except UnknownClassifierError:
        return None


def test_it_follows_a_publish_a_rollback_and_a_removal(client, far, name):
    assert answering(far, name) is None
    client.publish(name, toy.support())
    assert answering(far, name) == 1
    assert far.classifier(name, client.publish(name, OTHERS, promote=False)).predict(TARGETS).classes == list(OTHERS)
    client.promote(name, 2)
    wait_until(lambda: answering(far, name) == 2)
    client.promote(name, 1)
    wait_until(lambda: answering(far, name) == 1)
    client.unpublish(name)
    wait_until(lambda: answering(far, name) is None)


@pytest.mark.parametrize("model", ["default", "other"])
def test_a_newer_model_adapts_again_from_the_examples(client, far, replica, name, model, tmp_path):
    client.publish(name, toy.support(), model=model)
    client.classifier(name).save(tmp_path / "stored.handful")
    newer = handful.load(replica.folder / "models/default")
    result = far.classifier(name).predict(TARGETS)
    assert_as_local(result, newer.adapt(tmp_path / "stored.handful").predict(TARGETS))
    assert result.model_id == newer.model_id != far.versions(name)[0].model_id


def test_a_version_that_the_newer_model_cannot_read_is_named_and_its_examples_are_not(client, replica, name):
    client.publish(name, toy.support(shots=11))
    parts = [file("target", "a.png", TARGETS[0])]
    reply = httpx.post(f"{replica.url}/classifiers/{name}/predict", files=parts, headers=bearer("camera"), timeout=60)
    assert (reply.status_code, f"cannot adapt to {name}@1" in reply.text) == (500, True)
    assert "33 images" in replica.log and "33 images" not in reply.text


@pytest.mark.parametrize("ending", ["handful", "json"])
@pytest.mark.parametrize("damage", ["flipped", "cut", "deleted", "swapped"])
def test_a_damaged_version_is_named_and_the_others_answer(server, client, far, name, ending, damage):
    folder = server.folder / "store/classifiers" / name / "files"
    client.publish(name, toy.support())
    (first,) = folder.glob(f"*.{ending}")
    client.publish(name, OTHERS)
    (second,) = set(folder.glob(f"*.{ending}")) - {first}
    data = bytearray(second.read_bytes())
    data[data.index(b"yellow")] ^= 1
    second.unlink()
    if damage != "deleted":
        second.write_bytes({"flipped": data, "cut": data[:99], "swapped": first.read_bytes()}[damage])
    for call in (lambda: far.classifier(name).predict(TARGETS), lambda: far.promote(name, 2)):
        with pytest.raises(StoreError, match=f"{name}@2"):
            call()
    assert far.classifier(name, 1).predict(TARGETS).labels == toy.targets()[1]
    assert [each.version for each in far.versions(name)] == [1, 2]
    far.promote(name, 1)
    far.unpublish(name, 2)
    assert answering(far, name) == 1


def test_loaded_classifiers_answer_while_the_store_is_away(server, client, far, replica, name):
    assert [client.publish(name, toy.support()), client.publish(name, OTHERS), answering(far, name)] == [1, 2, 2]
    store, failures = server.folder / "store", replica.metric("handful_store_failures_total")
    store.rename(away := store.with_name("away"))
    try:
        store.write_text("not a folder")
        wait_until(lambda: answering(far, name) == 2 and replica.metric("handful_store_failures_total") > failures)
        with handful.Client(replica.url, far._connection.key) as newcomer:
            assert answering(newcomer, name) == 2
        for call in (lambda: far.classifier(name, 1).predict(TARGETS), lambda: far.publish(name, OTHERS)):
            with pytest.raises(StoreError, match="cannot be read"):
                call()
    finally:
        store.unlink()
        away.rename(store)
    client.promote(name, 1)
    wait_until(lambda: answering(far, name) == 1)


def test_past_its_budget_it_drops_the_version_that_was_used_longest_ago(client, far, replica, name):
    versions = [client.publish(name, toy.support(shots=1, seed=seed)) for seed in range(20)]

    def loads(versions):
        before = replica.metric("handful_version_loads_total")
        assert [far.classifier(name, each).predict(TARGETS[0]).classifier_version for each in versions] == versions
        return replica.metric("handful_version_loads_total") - before

    assert [loads(versions), loads(versions[-10:]), loads(versions[:1])] == [20, 0, 1]
    with pytest.raises(handful.LimitError, match="HANDFUL_MAX_VERSIONS"):
        far.publish(name, OTHERS)


def test_a_file_past_the_limit_is_refused(far, name):
    noise = np.random.default_rng(0).integers(0, 255, (30, 32, 32, 3), np.uint8)
    labels = ["a" * 40_000, "b" * 40_000] * 15
    with pytest.raises(handful.LimitError, match="HANDFUL_MAX_CLASSIFIER_MIB"):
        far.publish(name, list(noise), labels=labels)
    assert answering(far, name) is None
