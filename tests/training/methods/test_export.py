"""Tracing is slow, so a few mixed learners stand for all the methods: each component is in one of them."""

import onnx
import pytest

from handful.bundle.manifest import WEIGHTS_FILE
from handful_training.export.check import check_graphs
from handful_training.export.graphs import export_graphs
from handful_training.model.ensemble import Ensemble
from handful_training.runs.checkpoint import serialize
from tests.training.methods import tiny

ONE_STEP = {"steps": 1, "rate": 0.1}
MIXES = {
    "conv4-caml-sca": {
        "backbone": tiny.CONV4 | {"trunk_blocks": 3, "norm": {"per_step": True, "running_statistics": True}},
        "modulator": tiny.CAML | {"messages_at_test": True},
        "inner": ONE_STEP | {"kind": "maml++"},
        "critic": tiny.SCA | {"task_embedding": True, "parameters": True},
    },
    "high-end-arml": {"backbone": tiny.HIGH_END, "modulator": tiny.ARML, "inner": ONE_STEP | {"kind": "meta-sgd"}},
    "strided-mumo": {
        "backbone": tiny.CONV4
        | {"trunk_blocks": 2, "downsample": "stride", "readout": "average", "pixels": "ink"}
        | {"transforms": True},
        "modulator": tiny.MUMO,
        "inner": ONE_STEP | {"kind": "mt-net"},
    },
    "baseline++": tiny.OTHER_METHODS["baseline++"] | {"inner": ONE_STEP | {"kind": "maml"}},
    "head-hsml": {"backbone": tiny.HEAD, "modulator": tiny.HSML, "inner": ONE_STEP | {"kind": "maml"}},
}


@pytest.mark.parametrize("mix", MIXES)
def test_onnx_matches_pytorch_on_other_task_shapes(mix, tmp_path):
    learner = tiny.learner(MIXES[mix])
    learner.after_update([tiny.task(learner)])
    model = Ensemble([learner]).eval()
    for name, graph in export_graphs(model).items():
        onnx.save(graph, tmp_path / name)
    (tmp_path / WEIGHTS_FILE).write_bytes(serialize(model.weights()))
    assert check_graphs(model, tmp_path) <= 1e-4
