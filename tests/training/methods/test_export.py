"""Tracing is slow, so a few mixed learners stand for all the methods: each component is in one of them."""

import pytest

from handful_training.contracts import ExportContract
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
    "leo": tiny.LEO | {"inner": {"kind": "leo", "code_steps": 1, "fine_tuning_steps": 1}},
}


class TestEachMix(ExportContract):
    @pytest.fixture(params=MIXES)
    def learner(self, request):
        return tiny.learner(MIXES[request.param])
