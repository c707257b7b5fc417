"""The trunks whose weights stay on the hub. To add one, add its record."""

from dataclasses import dataclass, replace

from safetensors import safe_open

from handful.bundle.manifest import TrunkSource
from handful.bundle.weights import fetch_weights
from handful.core.records import TrunkOutput
from handful_training.trunks.dinov2 import Dinov2
from handful_training.trunks.siglip import Siglip
from handful_training.trunks.transformer import Transformer, Weights


@dataclass(frozen=True)
class TrunkRecord:
    source: TrunkSource
    network: Transformer
    mean: tuple[float, float, float]
    deviation: tuple[float, float, float]
    """With `mean`: how the network was given its red, green and blue, on a scale of 0 to 1."""
    views: dict[int, tuple[str, ...]]
    """The poolings taken after each block, from 1. Blocks past the last of these are not run."""
    in_vectors: tuple[str, ...]
    """The outputs that make `Features.vectors`."""
    merges: dict[int, float]
    """With `merging`, the tokens that are left after these blocks, for each row of patches.

    So a smaller image, which has fewer like patches to spare, keeps a larger share.
    """

    @property
    def outputs(self) -> tuple[TrunkOutput, ...]:
        names = [f"block{block}.{pooling}" for block in sorted(self.views) for pooling in self.views[block]]
        width = self.network.width
        return tuple(TrunkOutput(name=name, width=width, in_vectors=name in self.in_vectors) for name in names)

    def read_weights(self) -> Weights:
        """The image network's tensors, under the hub's names."""
        with safe_open(fetch_weights(self.source), "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys() if name.startswith(self.network.prefix)}  # noqa: SIM118


DINOV2_SMALL = TrunkRecord(
    source=TrunkSource(
        repository="facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        filename="model.safetensors",
        sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        licence="Apache-2.0",
    ),
    network=Dinov2(patch=14, width=384, heads=6, pretrained_grid=37),
    mean=(0.485, 0.456, 0.406),
    deviation=(0.229, 0.224, 0.225),
    views={
        3: ("mean", "centre"),
        6: ("mean", "spread", "centre", "core"),
        9: ("mean", "spread", "centre", "upper_left", "upper_right", "lower_left", "lower_right"),
        12: ("class", "mean", "max", "centre", "core"),
    },
    in_vectors=("block12.class", "block12.centre"),
    merges={6: 6, 9: 3.65},
)
DINOV2_BASE = replace(
    DINOV2_SMALL,
    source=TrunkSource(
        repository="facebook/dinov2-base",
        revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        filename="model.safetensors",
        sha256="d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
        licence="Apache-2.0",
    ),
    network=Dinov2(patch=14, width=768, heads=12, pretrained_grid=37, has_outliers=True),
    in_vectors=("block12.class",),
    merges={},
)
SIGLIP2_BASE = TrunkRecord(
    source=TrunkSource(
        repository="google/siglip2-base-patch16-224",
        revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        filename="model.safetensors",
        sha256="fd50e27040d400ab07dec33a7c20ca79473a86bd7c6a2816774bd90120838c25",
        licence="Apache-2.0",
        tensors=Siglip.prefix,  # a quarter of the file: the rest reads text
    ),
    network=Siglip(patch=16, width=768, heads=12, pretrained_grid=14, has_outliers=True),
    mean=(0.5, 0.5, 0.5),
    deviation=(0.5, 0.5, 0.5),
    views={3: ("mean",), 6: ("mean", "centre"), 9: ("mean", "centre"), 12: ("class", "mean", "centre")},
    in_vectors=("block12.class",),
    merges={6: 10},
)

RECORDS = {record.source.repository: record for record in (DINOV2_SMALL, DINOV2_BASE, SIGLIP2_BASE)}
