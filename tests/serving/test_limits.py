import pytest

from tests import toy
from tests.serving.bombs import pixel_bomb, send_endless_body, zip_bomb
from tests.serving.forms import fault, file, open_request, support_parts, task_parts, text, zipped


def assert_too_large(response, limit):
    status, code, message = fault(response)
    assert (status, code) == (413, "too_large")
    assert limit in message


@pytest.mark.parametrize(
    ("parts", "limit"),
    [
        ([*task_parts(), file("target", "bomb.png", pixel_bomb())], "HANDFUL_MAX_PIXELS"),
        ([*task_parts(), file("target", "bomb.png", pixel_bomb(11_000))], "HANDFUL_MAX_PIXELS"),
        ([*task_parts(), file("target", "bomb.png", pixel_bomb(10_900))], "HANDFUL_MAX_DECODE_MIB"),
        ([*task_parts(), file("target", "bomb.zip", zip_bomb(4000))], "HANDFUL_MAX_ZIP_GROWTH_MIB"),
        ([*task_parts(), *[file("target", "bomb.zip", zip_bomb(500))] * 8], "HANDFUL_MAX_ZIP_GROWTH_MIB"),
        ([file("support", "bomb.zip", zip_bomb(4000))], "HANDFUL_MAX_ZIP_GROWTH_MIB"),
        ([file("classifier", "bomb.handful", zip_bomb(4000))], "HANDFUL_MAX_ZIP_GROWTH_MIB"),
        ([text("labels", "x" * (5 << 20))], "4 MiB"),
    ],
    ids=["gigapixels", "just past", "costly", "zip", "many zips", "support", "classifier", "text"],
)
def test_a_bomb_is_refused_under_the_memory_cap(server, http, parts, limit):
    (worker,) = server.workers
    assert_too_large(http.post("/adapt_and_predict", files=parts), limit)
    assert server.workers == [worker]


def test_an_endless_body_is_cut_off(strict_server):
    status, body = send_endless_body(strict_server, {"Authorization": f"Bearer {strict_server.key}"})
    assert status == 413
    assert "HANDFUL_MAX_BODY_MIB" in body


def test_an_endless_body_without_the_key_is_cut_off(strict_server):
    assert send_endless_body(strict_server)[0] == 401


def test_a_declared_size_is_refused_before_the_body(server):
    headers = {"Host": "test", "Content-Type": "multipart/form-data; boundary=b", "Content-Length": 1 << 40}
    with open_request(server, headers) as connection:
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 413")


def test_a_caller_who_reads_only_after_sending_gets_the_refusal(strict_http):
    parts = [*task_parts(), file("target", "a.png", bytes(13 << 20))]
    assert_too_large(strict_http.post("/adapt_and_predict", files=parts), "12 MiB")


@pytest.mark.parametrize(
    "extra",
    [
        [file("target", "a.png", b"")] * 1992,
        [text("labels", "a")] * 2100,
        [file("target", "a.zip", zipped({f"{number}.png": b"" for number in range(996)}))] * 2,
    ],
    ids=["files", "fields", "zipped"],
)
def test_too_many_images(strict_http, extra):
    response = strict_http.post("/adapt_and_predict", files=[*support_parts(), *extra])
    assert_too_large(response, "more than 2,000 images, the server's limit (HANDFUL_MAX_IMAGES)")


def test_too_many_classes(strict_http):
    assert_too_large(strict_http.post("/adapt", files=support_parts(classes=toy.COLOURS)), "HANDFUL_MAX_CLASSES")
