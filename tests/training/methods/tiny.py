"""Every method of the papers at toy size, and random tasks for them."""

from contextlib import contextmanager

import torch

from handful_training.model.learner import LearnerConfig
from handful_training.parts.component import Layout
from handful_training.parts.task import Stage, TaskTensors

PIXELS = Layout((16, 16, 3), ways=3, shots=2, targets=6)
FEATURES = PIXELS._replace(input_shape=(7,))
EARLY = Stage(epoch=0, epochs=4)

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
    torch.manual_seed(0)
    return LearnerConfig(**sections).build(FEATURES if sections["backbone"]["kind"].endswith("head") else PIXELS)


def task(model, seed=0):
    """In the learner's layout and floating-point type."""
    shape, ways, shots, targets, _ = model.layout
    dtype = next(model.parameters()).dtype
    random = torch.Generator().manual_seed(seed)

    def inputs(count):
        if model.layout.has_pixels:
            return torch.randint(256, (count, *shape), generator=random, dtype=torch.uint8)
        return torch.randn(count, *shape, generator=random, dtype=dtype)

    labels = torch.eye(ways, dtype=dtype).repeat_interleave(shots, 0)
    mislabelled = torch.zeros(len(labels), dtype=torch.bool)
    drawn = TaskTensors(inputs(len(labels)), labels, inputs(targets), torch.arange(targets) % ways, mislabelled)
    noise = torch.rand(sum(model.noise_sizes), generator=random, dtype=dtype)
    return drawn._replace(noise=noise, class_ids=torch.cat([labels.argmax(1), drawn.target_labels]))


def answer(model, task):
    return model.predict(model.adapt(task.support, task.support_labels), task.target)


@contextmanager
def nudged(model, changes):
    """With each change added to the parameter of its name, and without gradients."""
    originals = {name: model.get_parameter(name).data for name in changes}
    for name, change in changes.items():
        model.get_parameter(name).data = originals[name] + change
    with torch.no_grad():
        yield
    for name, original in originals.items():
        model.get_parameter(name).data = original


def gradients(model, loss):
    parameters = dict(model.named_parameters())
    return dict(zip(parameters, torch.autograd.grad(loss, [*parameters.values()], materialize_grads=True), strict=True))
