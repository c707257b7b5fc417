"""What bundles of the first release do not say about themselves. They keep their bytes, and so their ids."""

from handful.bundle.manifest import Manifest, Trunk, TrunkOutput

DINOV2_WIDTH = 384
DINOV2_POOLINGS = {
    3: ("mean", "centre"),
    6: ("mean", "spread", "centre", "core"),
    9: ("mean", "spread", "centre", "upper_left", "upper_right", "lower_left", "lower_right"),
    12: ("class", "mean", "max", "centre", "core"),
}
IN_VECTORS = ("block12.class", "block12.centre")

FIRST_DEFAULT = "default-1"
RETIRED = {
    ("default", "a27e6c512880c4a8"): FIRST_DEFAULT,
    ("sca", "33ffe11dbb6efc41"): "sca-1",
    ("caml", "3aa701b7d3f8f183"): "caml-1",
}
"""By a name and the id that it once had: the name under which that model is shipped now."""


def answering_model(name: str, saved_by: str | None) -> str:
    """The model that takes over when the one of this name is given what the model with that id saved."""
    return RETIRED.get((name, saved_by or ""), name)


def with_named_outputs(trunk: Trunk, width: int) -> Trunk:
    """`width` is that of the trunk's features."""
    if trunk.outputs:
        return trunk
    names = [f"block{block}.{pooling}" for block, poolings in DINOV2_POOLINGS.items() for pooling in poolings]
    if trunk.source and trunk.source.repository == "facebook/dinov2-small" and width == len(names) * DINOV2_WIDTH:
        outputs = [TrunkOutput(name=name, width=DINOV2_WIDTH, in_vectors=name in IN_VECTORS) for name in names]
    else:
        outputs = [TrunkOutput(name="features", width=width, in_vectors=True)]
    return trunk.model_copy(update={"outputs": tuple(outputs)})


def has_kernel_head(manifest: Manifest) -> bool:
    """Its graphs have the tensors that `edits` looks for."""
    return manifest.config.get("backbone", {}).get("kind") in ("kernel-head", "primal-head")
