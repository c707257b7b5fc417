"""Any pretrained model of timm, without its classifier."""

from pathlib import Path
from typing import Literal

from handful.bundle.manifest import Trunk
from handful.core.errors import ModelError
from handful_training.messages import first_line
from handful_training.trunks.base import Normalised, TrunkSection, write_with_weights


class TimmConfig(TrunkSection):
    kind: Literal["timm"] = "timm"
    name: str
    """As timm lists it, `resnet18.a1_in1k`, or as the hub does, `timm/resnet18.a1_in1k`."""

    def write(self, size: int, path: Path) -> Trunk:
        try:
            import timm
        except ImportError as error:
            raise ModelError(f"the trunk {self.name} needs timm: pip install timm") from error

        name = self.name.removeprefix("timm/")
        try:
            settings = timm.get_pretrained_cfg(name, allow_unregistered=False)
            sized = {"img_size": size} if settings.fixed_input_size else {}
            network = timm.create_model(name, pretrained=True, num_classes=0, **sized)
        except (OSError, RuntimeError, ValueError) as error:
            raise ModelError(f"cannot load the trunk {self.name} with timm: {first_line(error)}") from error
        outputs = write_with_weights(Normalised(network, settings.mean, settings.std), self.name, size, path)
        return Trunk(precision=self.precision, outputs=outputs)
