"""What the server of `handful label` gives to whom, and the command."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
import typer
from typer.testing import CliRunner

import handful
from handful.project import FORMATS, Project
from handful_serving.labelling import command
from handful_serving.labelling.server import listen
from tests import toy
from tests.serving.page.exports import csv_labels
from tests.serving.page.screen import colour_of

STEP = {"do": "label", "labels": [["red-0.png", "red"]], "adds": True}


@pytest.fixture(scope="module")
def web():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


def test_every_route_wants_the_token_its_own_host_and_its_own_origin(web, serve):
    served = serve()
    origin = served.url.rsplit("/", 2)[0]
    strangers = [
        (f"{origin}/", {}),
        (f"{served.url[:-2]}/", {}),
        (f"{origin}/%ff/", {}),
        *((served.url, {"Host": host}) for host in ("photos.test", "127.0.0.1.photos.test", "")),
        *((served.url, {"Origin": other}) for other in ("http://photos.test", "null", "http://127.0.0.1")),
    ]
    for base, headers in strangers:
        for path in ("", "image?name=red-0.png", "api/pulse", "api/history", "static/page.css"):
            assert web.get(base + path, headers=headers).status_code == 403
        assert web.post(f"{base}api/act", json=STEP, headers=headers).status_code == 403
    assert served.script.labels == {}

    assert web.post(f"{served.url}api/act", json=STEP, headers={"Origin": origin}).is_success
    assert served.script.labels == {"red-0.png": "red"}
    headers = web.get(served.url).headers
    assert "default-src 'self'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert (headers["X-Frame-Options"], headers["Referrer-Policy"]) == ("DENY", "same-origin")


def test_only_the_projects_images_are_served(web, serve, photos):
    outside = toy.write(photos.parent / "outside.png", toy.png("red"))
    toy.write(photos / "notes.txt", b"private")
    toy.write(photos / ".hidden.png", toy.png("red"))
    served = serve()
    for name in ("../outside.png", str(outside), "notes.txt", ".hidden.png", "", "\0"):
        assert web.get(f"{served.url}image", params={"name": name}).status_code == 400
    assert web.get(f"{served.url}static/%2e%2e/pages.py").status_code == 404

    response = web.get(address := f"{served.url}image?name=red-0.png")
    assert response.headers["Content-Type"] == "image/jpeg"
    known = {"If-None-Match": response.headers["ETag"]}
    assert web.get(address, headers=known).status_code == 304
    toy.write(photos / "red-0.png", toy.png("red", 0, (80, 80)))
    assert web.get(address, headers=known).status_code == 200


@pytest.mark.parametrize("route", ["act", "view", "export", "upload"])
def test_a_bad_request_gets_a_message(web, serve, route):
    url = serve().url
    for body in (b"\xff", b"[]", b'{"do": "add", "name": " ", "screenful": 0, "format": "x"}'):
        response = web.post(f"{url}api/{route}", content=body)
        assert (response.status_code, response.json()["error"]["code"]) == (400, "bad_task")


@contextmanager
def running(photos, toy_bundle):
    arguments = ["label", str(photos), "--model", str(toy_bundle), "--no-browser"]
    script = "import sys; sys.modules['bentoml'] = None; from handful.cli import main; main()"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, *arguments], **options) as process:
        try:
            url = process.stdout.readline().strip()
            assert url, process.stderr.read()
            yield process, url
        finally:
            process.kill()


@pytest.mark.skipif(os.name == "nt", reason="sends Ctrl-C as a signal")
def test_the_command_listens_on_loopback_and_resumes_after_a_kill(web, photos, toy_bundle):
    with running(photos, toy_bundle) as (process, first_url):
        listening = [each.laddr for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"]
        assert listening == [("127.0.0.1", urlsplit(first_url).port)]
        assert web.post(f"{first_url}api/act", json=STEP).is_success
    with running(photos, toy_bundle) as (process, url):
        assert urlsplit(url).path != urlsplit(first_url).path
        assert web.post(f"{url}api/view", json={}).json()["progress"]["person"] == 1
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read().count("\n")) == (0, 1)


def label(*arguments):
    app = typer.Typer()
    app.command()(command.label)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_command_imports_and_exports_every_format(photos, toy_bundle, tmp_path):
    for colour in toy.CLASSES:
        toy.write(tmp_path / "sorted" / colour / "copy.png", toy.png(colour, 0))
    first = label(photos, "--model", toy_bundle, "--import", tmp_path / "sorted", "--export", tmp_path / "all.csv")
    assert "Imported 3 labels" in first.stderr
    expected = {
        path.name: ("person" if "-0" in path.name else "model", colour_of(path.name)) for path in photos.iterdir()
    }
    assert csv_labels(tmp_path / "all.csv") == expected
    own = ("--export", tmp_path / "own.csv", "--person-only")
    assert "No label changed" in label(tmp_path / "photos.project", "--import", tmp_path / "all.csv", *own).stderr
    assert len(csv_labels(tmp_path / "own.csv")) == 3

    assert set(command.Format) == set(FORMATS)
    for format, suffix in FORMATS.items():
        out = tmp_path / f"{format}{suffix}"
        assert label(photos, "--export", out, "--format", format).exit_code == 0
        assert out.is_file() if suffix else any(out.iterdir())
    with Project(tmp_path / "photos.project") as project:
        assert len(project.labels) == 3


def test_the_command_refuses_before_it_makes_anything(photos, tmp_path):
    with listen(0) as taken, pytest.raises(handful.ServerError, match="--port"):
        label(photos, "--port", taken.getsockname()[1])
    with pytest.raises(handful.TaskError, match="does not exist"):
        label(tmp_path / "typo")
    with pytest.raises(handful.TaskError, match="no project"):
        label(photos, "--export", tmp_path / "labels.csv")
    assert label(photos, "--export", tmp_path / "labels.xlsx").exit_code == 2
    assert label(photos, "--person-only").exit_code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]
