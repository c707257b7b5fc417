"""Every method of the papers at toy size, and random tasks for them."""

from handful_training import contracts
from handful_training.contracts import FEATURES, PIXELS

EARLY, task, answer = contracts.EARLY, contracts.random_task, contracts.answer
nudged, gradients = contracts.nudged, contracts.gradients

CONV4 = {"kind": "conv4", "filters": 3}
PER_STEP = CONV4 | {"activation": "leaky-relu", "norm": {"per_step": True}}
HIGH_END = {"kind": "high-end", "growth": 2, "filters": 3, "pooled_size": 3}
HEAD = {"kind": "head", "length": 3}
MAML = {"kind": "maml", "steps": 2, "rate": 0.1}
MAML_PP = {"kind": "maml++", "steps": 2, "multi_step_epochs": 2}
SCA = {"kind": "sca"}
CAML = {"kind": "caml", "size": 6, "distillation": 1.0}
ARML = {"kind": "arml", "size": 6}
HSML = {"kind": "hsml", "size": 6, "embedding_size": 4}
MUMO = {"kind": "mumo", "size": 6}
TRANSFER = {"backbone": CONV4 | {"kind": "transfer"}, "inner": MAML, "objective": {"kind": "classes"}}
PRIMAL_HEAD = {"kind": "primal-head", "channel_weights": True}
LEO = {
    # The encoder's penalty stops a gradient, which finite differences do not.
    "backbone": {"kind": "leo", "code_size": 4, "length": 3, "dropout": 0.2, "encoder_penalty": 0},
    "inner": {"kind": "leo", "code_steps": 2, "fine_tuning_steps": 1, "fine_tuning_rate": 0.1},
}

METHODS = {
    "maml": {"backbone": CONV4 | {"downsample": "stride", "readout": "average", "pixels": "ink"}, "inner": MAML},
    "meta-sgd": {"backbone": CONV4, "inner": {"kind": "meta-sgd", "rate": 0.1}},
    "maml++": {"backbone": CONV4 | {"norm": {"per_step": True, "running_statistics": True}}, "inner": MAML_PP},
    "sca-low-end": {
        "backbone": PER_STEP,
        "inner": MAML_PP,
        "critic": SCA | {"task_embedding": True, "parameters": True},
    },
    "sca-high-end": {"backbone": HIGH_END, "inner": MAML_PP, "critic": SCA | {"task_embedding": True}},
    "sca-head": {"backbone": HEAD, "inner": MAML_PP, "critic": SCA | {"steps": 2}},
    "high-end-all": {"backbone": HIGH_END | {"adapt": "all"}, "inner": MAML | {"steps": 1}},
    "caml": {"backbone": CONV4 | {"norm": {"scale": False}}, "inner": MAML, "modulator": CAML},
    "caml-ablated": {
        "backbone": HEAD,
        "inner": MAML,
        "modulator": CAML | {"aggregator": "rnn", "messages_at_test": True, "negatives": "info-nce"},
    },
    "arml": {"backbone": CONV4 | {"trunk_blocks": 3}, "inner": MAML, "modulator": ARML},
    "hsml": {"backbone": HEAD, "inner": MAML, "modulator": HSML},
    "mumo": {"backbone": CONV4 | {"norm": {"scale": False, "shift": False}}, "inner": MAML, "modulator": MUMO},
    "matching": {"backbone": CONV4 | {"kind": "matching"}, "inner": {"kind": "none"}},
    "mt-net": {"backbone": CONV4 | {"transforms": True}, "inner": MAML | {"kind": "mt-net"}},
    "leo-sca": LEO | {"critic": SCA},
}
"""Those that the contract tests of test_learner.py cover."""
OTHER_METHODS = {
    "baseline": TRANSFER,
    "baseline++": TRANSFER | {"backbone": TRANSFER["backbone"] | {"classifier": "cosine"}},
    "any-shape": {
        "backbone": PRIMAL_HEAD,
        "modulator": CAML | {"centred": True, "negatives": "info-nce", "summed_loss": False},
        "inner": {"kind": "none"},
        "critic": {"kind": "sca-ranked", "steps": 2},
    },
}


def learner(sections, **changes):
    """From the name of a method or from config sections, with some keys of some sections changed."""
    sections = (METHODS | OTHER_METHODS)[sections] if isinstance(sections, str) else sections
    sections = sections | {name: sections.get(name, {}) | keys for name, keys in changes.items()}
    reads_features = sections["backbone"]["kind"].endswith(("head", "leo"))
    return contracts.small_learner(FEATURES if reads_features else PIXELS, **sections)
