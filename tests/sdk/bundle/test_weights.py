"""Fetching weights with the hub's own client, from a local server that answers as the hub does."""

import errno
import hashlib
import json
import re
import shutil
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import constants, file_download
from safetensors.numpy import save

from handful.bundle import download_bytes, open_bundle
from handful.bundle.manifest import TrunkSource
from handful.bundle.trunk import _built_path, graph_id
from handful.bundle.weights import fetch_weights, missing_bytes
from handful.core.built import built_graph
from handful.core.errors import ModelError
from tests import toy

TENSORS = {name: np.full(2, number, np.float32) for number, name in enumerate(["text", "vision.a", "vision.b", "z"])}
WHOLE = save(TENSORS)
SOURCE = TrunkSource(
    repository="owner/trunk", revision="a" * 40, filename="f", sha256=hashlib.sha256(WHOLE).hexdigest(), licence="MIT"
)
# The file whose checksum a manifest holds when it names a prefix.
PART_HEADER = json.dumps(
    {
        "vision.a": {"data_offsets": [0, 8], "dtype": "F32", "shape": [2]},
        "vision.b": {"data_offsets": [8, 16], "dtype": "F32", "shape": [2]},
    }
).ljust(144)
PART = (144).to_bytes(8, "little") + PART_HEADER.encode() + np.float32([1, 1, 2, 2]).tobytes()
PART_SOURCE = SOURCE.model_copy(update={"tensors": "vision.", "sha256": hashlib.sha256(PART).hexdigest()})
either_source = pytest.mark.parametrize("source", [SOURCE, PART_SOURCE], ids=["whole", "prefix"])


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self, start=0):
        self.send_response(206 if start else self.server.status)
        self.send_header("X-Repo-Commit", SOURCE.revision)
        self.send_header("ETag", SOURCE.sha256)
        self.send_header("Content-Length", len(WHOLE) - start)
        self.end_headers()

    def do_GET(self):
        start = int(re.search(r"\d+", self.headers.get("Range", "0"))[0])
        self.server.starts.append(start)
        self.do_HEAD(start)
        self.wfile.write(WHOLE[start : self.server.cuts.pop() if self.server.cuts else None])


@pytest.fixture
def empty_hub_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture
def hub(empty_hub_cache, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.status, server.starts, server.cuts = 200, [], []
        download = partial(huggingface_hub.hf_hub_download, endpoint=f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@either_source
def test_the_hubs_cache_serves_offline(hub, source, monkeypatch):
    assert missing_bytes(source) > 0
    huggingface_hub.hf_hub_download(source.repository, source.filename, revision=source.revision)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert fetch_weights(source).read_bytes() == WHOLE
    assert missing_bytes(source) == 0 and hub.starts == [0]


def test_a_dropped_line_goes_on_where_it_stopped(hub, monkeypatch):
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 10)
    hub.cuts.append(100)
    assert fetch_weights(PART_SOURCE).read_bytes() == WHOLE
    assert hub.starts == [0, 100]


@either_source
@pytest.mark.parametrize(
    "damaged",
    [b"", WHOLE[:-3], b"\xff" * 8 + WHOLE[8:], WHOLE.replace(b"vision", b"fusion"), WHOLE[:-9] + b"?" + WHOLE[-8:]],
    ids=["empty", "cut", "length", "names", "value"],
)
def test_a_damaged_file_is_downloaded_again(hub, source, damaged, caplog):
    fetch_weights(source).write_bytes(damaged)
    assert fetch_weights(source).read_bytes() == WHOLE
    assert "were damaged" in caplog.text


@either_source
def test_other_bytes_than_the_manifest_names_are_refused(hub, source):
    with pytest.raises(ModelError, match="does not match its checksum"):
        fetch_weights(source.model_copy(update={"sha256": "0" * 64}))


def test_offline_mode_is_named(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match=r"HF_HUB_OFFLINE.*hf download owner/trunk f --revision a+`"):
        fetch_weights(PART_SOURCE)


def test_the_hubs_refusal_is_named(hub):
    hub.status = 403
    with pytest.raises(ModelError, match="403 Forbidden"):
        fetch_weights(SOURCE)


@pytest.mark.parametrize(
    "fault", [OSError(errno.ENOSPC, "No space left on device"), RuntimeError("No space left on device (os error 28)")]
)
def test_a_full_disk_is_named(hub, tmp_path, monkeypatch, fault):
    def write(*_, **__):
        raise fault

    monkeypatch.setattr(file_download, "http_get", write)
    with pytest.raises(ModelError, match=rf"No space left.*make room in {re.escape(str(tmp_path))}"):
        fetch_weights(SOURCE)


def test_a_cache_that_cannot_be_written_is_named(hub, tmp_path):
    (tmp_path / "hub").touch()
    with pytest.raises(ModelError, match="set HF_HOME to a folder that can be written"):
        fetch_weights(SOURCE)


def test_download_bytes_counts_what_neither_cache_has(empty_hub_cache, settings, tmp_path):
    settings = settings.model_copy(update={"cache": tmp_path / "cache"})
    default, accurate, no_trunk = (open_bundle(name, settings) for name in ("default", "accurate", "sca-omniglot-5w1s"))
    assert [round(download_bytes(each, settings) / 1e6) for each in (default, accurate, no_trunk)] == [88, 1589, 0]

    source = default.manifest.trunk.source
    toy.write(tmp_path / "hub/models--facebook--dinov2-small/snapshots" / source.revision / source.filename, b"")
    assert [round(download_bytes(each, settings) / 1e6) for each in (default, accurate)] == [0, 1501]

    shutil.rmtree(tmp_path / "hub")
    sca = open_bundle("sca", settings)
    assert graph_id(sca.folder, sca.manifest.trunk, cuda=False) == "427d85b0ba40e7fc2a7c25ffbecbb09e"  # As released.
    path = _built_path(accurate.folder, accurate.manifest.trunk, False, settings.cache)
    built_graph(path, lambda scratch: toy.write(scratch / "a", b"graph"), "it")
    assert download_bytes(accurate, settings) == 0 < download_bytes(accurate, settings, cuda=True)
