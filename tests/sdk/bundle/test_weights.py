"""Downloading a part of a weights file, from a server that answers ranges as the hub does."""

import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors.numpy import load_file, save

from handful.bundle import weights
from handful.bundle.manifest import TrunkSource
from handful.errors import ModelError

RANDOM = np.random.default_rng(0)
TENSORS = {name: RANDOM.normal(size=(50, 40)).astype(np.float32) for name in ("text.a", "vision.a", "vision.b", "z")}
WHOLE = save(TENSORS)
SOURCE = TrunkSource(repository="owner/trunk", revision="a", filename="f", sha256="", licence="MIT", tensors="vision.")


@pytest.fixture
def sent(tmp_path, monkeypatch):
    """The size of each reply."""
    sizes = []

    class Ranges(BaseHTTPRequestHandler):
        def do_GET(self):
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            sizes.append(last + 1 - first)
            self.send_response(206)
            self.end_headers()
            self.wfile.write(WHOLE[first : last + 1])

    with HTTPServer(("127.0.0.1", 0), Ranges) as server:
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_, **__: f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(huggingface_hub, "cached_assets_path", lambda *_: tmp_path)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield sizes
        server.shutdown()


@pytest.fixture
def source(sent):
    path = weights._download_tensors(SOURCE, again=False)
    sent.clear()
    return SOURCE.model_copy(update={"sha256": hashlib.sha256(path.read_bytes()).hexdigest()})


def test_only_the_tensors_in_use_are_downloaded_and_only_once(source, sent):
    kept = load_file(weights.fetch_weights(source))
    assert set(kept) == {"vision.a", "vision.b"}
    for name, tensor in kept.items():
        assert_array_equal(tensor, TENSORS[name])
    assert sum(sent) < 0.55 * len(WHOLE)
    sent.clear()
    weights.fetch_weights(source)
    assert sent == []


def test_a_damaged_part_is_downloaded_again(source, caplog):
    path = weights.fetch_weights(source)
    whole = path.read_bytes()
    path.write_bytes(whole[:-9])
    assert weights.fetch_weights(source).read_bytes() == whole
    assert "were damaged" in caplog.text


def test_other_bytes_than_the_manifest_names_are_refused(sent):
    with pytest.raises(ModelError, match="does not match its checksum"):
        weights.fetch_weights(SOURCE.model_copy(update={"sha256": "0" * 64}))
