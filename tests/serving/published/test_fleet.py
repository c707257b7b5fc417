"""Two replicas on a real S3 server, behind a real proxy. No client here tries anything twice."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

import handful
from handful.core.errors import StoreError
from tests import toy
from tests.live_server import LiveServer, wait_until
from tests.programs import BUCKET, proxy, s3_server
from tests.serving.published.tools import KEYS, TARGETS, bearer

pytestmark = pytest.mark.programs

CALLERS = 32


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, toy_models):
    with ExitStack() as stack:
        s3 = stack.enter_context(s3_server(tmp_path_factory.mktemp("s3")))
        shared = s3.variables | {"HANDFUL_STORE": f"s3://{BUCKET}/fleet", "HANDFUL_API_KEY": KEYS["main"]}
        shared |= {"HANDFUL_MODELS": toy_models}
        replicas = [LiveServer(tmp_path_factory.mktemp("replica"), HANDFUL_WORKERS=each, **shared) for each in (1, 2)]
        for replica in replicas:
            stack.callback(replica.kill)
            replica.start()
        wait_until(lambda: replicas[1].log.count("Loaded the model default") == 2, 180)
        url = stack.enter_context(proxy(tmp_path_factory.mktemp("proxy"), *(each.url for each in replicas)))
        clients = [handful.Client(each, KEYS["main"], retries=0) for each in (url, *(each.url for each in replicas))]
        client, *direct = map(stack.enter_context, clients)
        yield SimpleNamespace(s3=s3, replicas=replicas, client=client, direct=direct)


def test_every_answer_is_that_of_the_version_that_it_names(fleet, name, toy_model):
    client, supports = fleet.client, {version: toy.support(seed=version) for version in range(1, 5)}
    expected = {version: toy_model.adapt(each).predict(TARGETS[0]).probabilities for version, each in supports.items()}
    client.publish(name, supports[1])
    answers, done, delays = [], threading.Event(), []

    def call():
        while not done.is_set():
            began = time.monotonic()
            answers.append((began, client.classifier(name).predict(TARGETS[0])))

    with ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(call) for _ in range(CALLERS)]
        try:
            for step, version in [("publish", 2), ("promote", 1), ("publish", 3), ("publish", 4), ("promote", 2)]:
                getattr(client, step)(name, supports[version] if step == "publish" else version)
                changed = time.monotonic()

                def since(seconds, changed=changed):
                    return [
                        (began - changed, each.classifier_version)
                        for began, each in answers
                        if began > changed + seconds
                    ]

                wait_until(lambda: len(since(2)) >= CALLERS or any(each.done() for each in callers))
                assert {each for _, each in since(2)} <= {version}
                delays.append(max((late for late, each in since(0) if each != version), default=0))
        finally:
            done.set()
        for caller in callers:
            caller.result()
    for _, result in answers:
        np.testing.assert_array_equal(result.probabilities, expected[result.classifier_version])
    counter, key = "handful_classifier_predictions_total", bearer("main")
    counted = [each.metric(counter, key, classifier=name) for each in fleet.replicas]
    assert not any(each.metric(counter, classifier=name) for each in fleet.replicas)
    assert all(counted) and sum(counted) == len(answers)
    print(f"{len(answers):,} answers. The last from an outdated version was asked for after {max(delays):.2f} s.")


def test_eight_publishers_make_eight_versions(fleet, name, toy_model):
    with ThreadPoolExecutor(8) as pool:
        versions = list(pool.map(lambda seed: fleet.client.publish(name, toy.support(seed=seed)), range(8)))
    assert sorted(versions) == [each.version for each in fleet.client.versions(name)] == list(range(1, 9))
    for seed, version in enumerate(versions):
        local = toy_model.adapt(toy.support(seed=seed)).predict(TARGETS)
        np.testing.assert_array_equal(
            fleet.client.classifier(name, version).predict(TARGETS).probabilities, local.probabilities
        )


def test_loaded_classifiers_answer_while_the_store_hangs_or_is_stopped(fleet, name):
    client, replica = fleet.direct[0], fleet.replicas[0]
    client.publish(name, toy.support())

    def answers_and_has_logged(words, times):
        assert client.classifier(name).predict(TARGETS).labels == toy.targets()[1]
        return replica.log.count(words) > times

    noted = replica.log.count("go on answering")
    fleet.s3.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: answers_and_has_logged("go on answering", noted))
    fleet.s3.kill()
    wait_until(lambda: answers_and_has_logged("The store cannot be read", 1))
    with pytest.raises(StoreError):
        client.publish(name, toy.support())
    fleet.s3.start()
    assert fleet.direct[1].publish(name, toy.support(seed=1)) == 2
    wait_until(lambda: client.classifier(name).predict(TARGETS).classifier_version == 2)
