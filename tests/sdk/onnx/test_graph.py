import os
import subprocess
import sys
import weakref

import numpy as np
import pytest
from onnx.parser import parse_model

from handful import ModelError
from handful.onnx.graph import WATCHED_FROM_BYTES, Graph, close_idle_sessions
from handful.onnx.sessions import run_options

SQUARE = parse_model(
    '<ir_version: 8, opset_import: ["": 17]> square (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }'
).SerializeToString()
ONES = {"x": np.ones((300, 300), np.float32)}

FORKS = """
import os, signal, sys, threading
import numpy as np
from pathlib import Path
from handful.onnx.graph import Graph

graph = Graph(Path(sys.argv[1]), "cpu", threads=4, fixed_shapes=False)
square = lambda: graph.run({"x": np.ones((300, 300), np.float32)})["y"].numpy()[0, 0]
kept = graph.run({"x": np.ones((300, 300), np.float32)})
done = threading.Event()
def keep_busy():
    while not done.is_set():
        square()
threading.Thread(target=keep_busy).start()
os.chdir("/")
for uses_it in (True, False):
    if os.fork() == 0:
        signal.alarm(60)
        print(square() if uses_it else "idle", flush=True)
        del graph
        sys.exit()
    print(os.wait()[1], flush=True)
done.set()
print(square())
"""
FORKS_AFTER_LOAD = """
import os, signal, sys
import handful
from tests import toy

model = handful.load(sys.argv[1], "cpu", cache=True)
def is_right(seed):
    targets, truth = toy.targets(seed=seed)
    return model.adapt_and_predict(toy.support(), targets).labels == truth
for seed in range(2):  # Before the parent's first call, and after it.
    if os.fork() == 0:
        signal.alarm(60)
        print(is_right(10 + seed), flush=True)
        sys.exit()
    print(os.wait()[1], is_right(seed), flush=True)
"""


def test_bytes_run_like_a_file_and_errors_name_them():
    assert (Graph(SQUARE, "cpu", threads=1, fixed_shapes=False).run(ONES)["y"].numpy() == 300).all()
    with pytest.raises(ModelError, match="the trunk cannot be loaded"):
        Graph(SQUARE[:-9], "cpu", threads=1, fixed_shapes=False, name="the trunk")


def test_an_idle_graph_lets_go_of_its_session_and_its_outputs_outlive_it():
    graph = Graph(SQUARE, "cpu", threads=1, fixed_shapes=True)
    output, session = graph.run(ONES)["y"], weakref.ref(graph._session())
    close_idle_sessions(3600)
    assert session() is not None
    close_idle_sessions(0)
    assert session() is None
    assert (output.numpy() == 300).all()
    assert (graph.run({"x": output})["y"].numpy() == 300**3).all()


def test_a_long_run_ends_when_its_watcher_raises_and_the_graph_goes_on():
    counting = """<ir_version: 8, opset_import: ["": 17]> count (float[n] x, int64 steps) => (float[n] y) {
        y = Loop (steps, , x) <body = step (int64 at, bool goes, float[n] a) => (bool goes_on, float[n] b) {
            goes_on = Identity (goes)  b = Neg (a) }> }"""
    graph = Graph(parse_model(counting).SerializeToString(), "cpu", threads=1, fixed_shapes=False)
    ones = np.ones(WATCHED_FROM_BYTES // 4, np.float32)

    def leave():
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        graph.run({"x": ones, "steps": np.array(1 << 60)}, watch=leave)
    assert (graph.run({"x": ones, "steps": np.array(3)})["y"].numpy() == -1).all()


@pytest.mark.parametrize(("small_only", "frees"), [(False, [1]), (True, [None])])
def test_on_a_gpu_a_run_that_may_be_large_gives_its_memory_back(monkeypatch, small_only, frees):
    graph, asked = Graph(SQUARE, "cpu", threads=1, fixed_shapes=False, small_only=small_only), []
    monkeypatch.setattr(graph, "_gpu", 1)
    monkeypatch.setattr("handful.onnx.graph.run_options", lambda gpu: asked.append(gpu) or run_options(None))
    graph.run(ONES)
    assert asked == frees
    with pytest.raises(Exception, match=r"arena based allocator .* gpu:1"):  # ONNX Runtime knows the option.
        graph._session().run(None, ONES, run_options(1))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_runs_the_graph_and_exits(tmp_path):
    (tmp_path / "square.onnx").write_bytes(SQUARE)
    printed = subprocess.check_output([sys.executable, "-c", FORKS, "square.onnx"], cwd=tmp_path, text=True)
    assert printed.split() == ["300.0", "0", "idle", "0", "300.0"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_process_that_forks_after_load_labels_and_exits(toy_bundle, pytestconfig, monkeypatch):
    monkeypatch.setenv("HANDFUL_THREADS", "4")
    command = [sys.executable, "-c", FORKS_AFTER_LOAD, toy_bundle]
    assert subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True).split() == ["True", "0", "True"] * 2
