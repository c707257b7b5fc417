"""The queue, cancellation and the life of the process. A slow pile takes minutes, so no test has to be timed."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx

import handful
from tests import toy
from tests.live_server import wait_until
from tests.serving.forms import fault, file, open_request, task_parts

PILE = 1500


def images_begun(server):
    tally = server.folder / "tally"
    return tally.stat().st_size if tally.exists() else 0


def start_pile(server, http):
    """A slow request, whose caller leaves when the connection closes."""
    request = http.build_request("POST", "/adapt_and_predict", files=task_parts(PILE, "slow"))
    return open_request(server, request.headers, request.read())


def wait_for_queue(server, length):
    wait_until(lambda: server.metric("handful_queued_requests") == length)


def status_of(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, timeout=60).status_code


def test_a_full_queue_refuses_and_the_client_comes_back(strict_server, strict_http):
    with ThreadPoolExecutor() as pool, handful.Client(strict_server.url, api_key=strict_server.key) as client:
        with ExitStack() as callers:
            for _ in range(4):
                callers.enter_context(start_pile(strict_server, strict_http))
            wait_for_queue(strict_server, 4)
            response = strict_http.post("/adapt_and_predict", files=task_parts())
            assert fault(response)[:2] == (503, "busy")
            assert response.headers["Retry-After"] == "1"
            assert [strict_http.get(path).status_code for path in ("/livez", "/readyz", "/models")] == [200] * 3

            refusals = strict_server.metric("handful_errors_total", code="busy")
            patient = pool.submit(client.adapt_and_predict, toy.support(), toy.png("red", 9))
            wait_until(lambda: strict_server.metric("handful_errors_total", code="busy") > refusals)
        assert patient.result().labels == ["red"]
    wait_for_queue(strict_server, 0)


def test_one_image_does_not_wait_for_piles_and_their_work_stops_when_their_callers_leave(strict_server, strict_http):
    begun, abandoned = images_begun(strict_server), strict_server.metric("handful_errors_total", code="abandoned")
    with ExitStack() as callers:
        for _ in range(3):  # Two run, and one waits its turn.
            callers.enter_context(start_pile(strict_server, strict_http))
        wait_for_queue(strict_server, 3)
        wait_until(lambda: images_begun(strict_server) > begun)
        assert strict_http.post("/adapt_and_predict", files=task_parts()).status_code == 200
        assert strict_server.metric("handful_queued_requests") == 3
    wait_until(lambda: strict_server.metric("handful_errors_total", code="abandoned") == abandoned + 3)
    stopped_at = images_begun(strict_server)
    assert strict_http.post("/adapt_and_predict", files=task_parts()).status_code == 200
    assert images_begun(strict_server) == stopped_at < begun + PILE


def start_upload(server, http, mib=0):
    """A request that lacks its last bytes, and those bytes."""
    parts = [*task_parts(), file("target", "padded.png", toy.png("red", 1) + bytes(mib << 20))]
    request = http.build_request("POST", "/adapt_and_predict", files=parts)
    return open_request(server, request.headers, request.read()[:-20]), request.read()[-20:]


def wait_for_uploads(server, count):
    wait_until(lambda: server.metric("handful_uploading_requests") == count)


def test_slow_uploads_hold_no_place_and_past_their_bound_the_most_silent_goes(strict_server, strict_http):
    with ExitStack() as callers:
        uploads = []
        for count in range(1, 9):  # Twice the queue's length.
            connection, rest = start_upload(strict_server, strict_http)
            uploads.append((callers.enter_context(connection), rest))
            wait_for_uploads(strict_server, count)
        assert strict_server.metric("handful_queued_requests") == 0
        assert strict_http.post("/adapt_and_predict", files=task_parts()).status_code == 200

        (oldest, _), (next_oldest, rest) = uploads[:2]
        assert oldest.recv(12) == b"HTTP/1.1 503"
        next_oldest.sendall(rest)
        assert next_oldest.recv(12) == b"HTTP/1.1 200"
        wait_for_uploads(strict_server, 6)
    wait_for_uploads(strict_server, 0)
    wait_until(lambda: strict_server.metric("bentoml_service_request_in_progress") == 0)


def test_past_the_bound_on_unfinished_bytes_the_largest_upload_goes(strict_server, strict_http):
    (small, rest), (large, _), (middle, _) = (start_upload(strict_server, strict_http, mib) for mib in (0, 11, 6))
    with small, large, middle:
        assert large.recv(12) == b"HTTP/1.1 503"
        small.sendall(rest)
        assert small.recv(12) == b"HTTP/1.1 200"
    wait_for_uploads(strict_server, 0)


def test_an_upload_that_ends_when_the_queue_is_full_is_refused(strict_server, strict_http):
    late, rest = start_upload(strict_server, strict_http)
    wait_for_uploads(strict_server, 1)
    with late, ExitStack() as callers:
        for _ in range(4):
            callers.enter_context(start_pile(strict_server, strict_http))
        wait_for_queue(strict_server, 4)
        late.sendall(rest)
        assert late.recv(12) == b"HTTP/1.1 503"
    wait_for_queue(strict_server, 0)


def test_the_deadline_stops_work_and_stalled_uploads(slow_server):
    server = slow_server(HANDFUL_DEADLINE_SECONDS=1.5, HANDFUL_THREADS=2)
    server.start()
    with httpx.Client(base_url=server.url, timeout=60) as http:
        request = http.build_request("POST", "/adapt_and_predict", files=task_parts(300, "slow"))
        with open_request(server, request.headers) as stalled:
            status, code, message = fault(http.send(request))
            assert stalled.recv(12) == b"HTTP/1.1 504"
    assert (status, code) == (504, "deadline")
    assert "1.5 seconds (HANDFUL_DEADLINE_SECONDS)" in message
    assert images_begun(server) < 30
    assert server.metric("handful_queued_requests") == server.metric("handful_uploading_requests") == 0
    server.kill()


def test_a_killed_workers_requests_leave_the_gauge(strict_server, strict_http):
    with start_pile(strict_server, strict_http):
        wait_for_queue(strict_server, 1)
        strict_server.workers[0].kill()
    wait_until(lambda: status_of(f"{strict_server.url}/readyz") == 200, 180)
    assert strict_server.metric("handful_queued_requests") == 0


def test_readiness_waits_for_the_model_and_sigterm_for_the_requests(slow_server):
    server = slow_server(HANDFUL_WORKERS=2)
    (server.folder / "hold").touch()
    server.launch()
    wait_until(lambda: status_of(f"{server.url}/livez") == 200, 180)
    assert status_of(f"{server.url}/readyz") == 503
    assert len(server.workers) == 2
    (server.folder / "hold").unlink()
    wait_until(lambda: status_of(f"{server.url}/readyz") == 200)

    with ThreadPoolExecutor() as pool:
        parts = task_parts(PILE, "slow")
        running = pool.submit(httpx.post, f"{server.url}/adapt_and_predict", files=parts, timeout=120)
        wait_until(lambda: images_begun(server))
        server.process.terminate()
        wait_until(lambda: len(server.workers) == 1)  # The idle one has gone.
        assert not running.done()
        (server.folder / "hurry").touch()
        assert len(running.result().json()["predictions"]) == PILE
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.log


def test_in_a_container_a_dead_worker_fails_the_probe(slow_server):
    server = slow_server(HANDFUL_WORKERS=2, BENTOML_CONTAINERIZED="true", BENTOML_HOST="127.0.0.1")
    server.start()
    assert status_of(f"{server.url}/livez") == 200
    server.workers[0].kill()
    wait_until(lambda: status_of(f"{server.url}/livez") == 503)
    server.kill()
