"""Adapting to a large support. The tests hold such adaptations back, so none has to be timed."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from handful.heads.kernel import LARGE_SUPPORT
from handful.inputs import read_support
from handful_serving.tasks import Task
from handful_serving.traffic import request_size
from tests import toy
from tests.live_server import wait_until
from tests.serving.forms import file, open_request, task_parts, text

FRAME = file("target", "frame.png", toy.png("red", 77))


@pytest.fixture(scope="module")
def images():
    return [toy.png(toy.CLASSES[number % 3], number, (4, 4)) for number in range(LARGE_SUPPORT + 8)]


@pytest.fixture(scope="module")
def supports(toy_model, images):
    """Parts for large supports that the server has not met. Every other one is a classifier."""

    def parts(count):
        labels = [toy.CLASSES[number % 3] for number in range(count)]
        if count % 2:
            return [file("classifier", "c.handful", bytes(toy_model.adapt(images[:count], labels=labels)))]
        files = [file("support", f"{number}.png", image) for number, image in enumerate(images[:count])]
        return [*files, *(text("labels", label) for label in labels)]

    return map(parts, range(LARGE_SUPPORT + 1, len(images)))


@pytest.fixture
def adaptations(strict_server):
    """How many large ones have begun in this test. They last while the file `adapting` exists."""
    (strict_server.folder / "adapting").touch()
    (tally := strict_server.folder / "adaptations").write_text("")
    yield lambda: tally.stat().st_size
    (strict_server.folder / "adapting").unlink(missing_ok=True)


def test_they_share_the_large_lane_and_end_when_their_callers_leave(strict_server, strict_http, supports, adaptations):
    with ExitStack() as callers:
        for _ in range(3):
            request = strict_http.build_request("POST", "/adapt_and_predict", files=[*next(supports), FRAME])
            callers.enter_context(open_request(strict_server, request.headers, request.read()))
        wait_until(lambda: adaptations() >= 2 and strict_server.metric("handful_queued_requests") == 3)
        assert strict_http.post("/adapt_and_predict", files=task_parts()).status_code == 200
        assert adaptations() == 2
    wait_until(lambda: strict_server.metric("handful_queued_requests") == 0)


def test_one_support_is_adapted_to_once_however_it_comes(strict_server, strict_http, supports, adaptations):
    support = next(parts for parts in supports if len(parts) > 1)
    with ThreadPoolExecutor() as pool:
        made = pool.submit(strict_http.post, "/adapt", files=support)
        first = pool.submit(strict_http.post, "/adapt_and_predict", files=[*support, FRAME])
        wait_until(lambda: adaptations() and strict_server.metric("handful_queued_requests") == 2)
        (strict_server.folder / "adapting").unlink()
    again = strict_http.post("/adapt_and_predict", files=[file("classifier", "c", made.result().content), FRAME])
    assert again.json() == first.result().json()
    assert again.json()["predictions"][0]["label"] == "red"
    assert adaptations() == 1


def test_examples_count_if_they_are_many_or_must_be_embedded(toy_model, settings):
    examples, own = read_support(toy_model.adapt(toy.support()), settings), toy_model.pipeline.encoder.fingerprint
    frame = read_support(toy.support(), settings).sources[:1]
    assert request_size(Task(examples, frame), own) == 1
    assert request_size(Task(examples, frame), "another embedder") == 10
    assert request_size(Task(examples, examples.sources * 99 + frame), own) == 901
    assert request_size(Task(examples, []), own) == 9
