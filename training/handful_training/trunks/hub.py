"""Any vision model that transformers can load, from the Hugging Face hub or from a folder."""

import inspect
from pathlib import Path
from typing import Any, Literal

from torch import Tensor, nn

from handful.bundle.manifest import Trunk
from handful.core.errors import ModelError
from handful_training.messages import first_line
from handful_training.trunks.base import Normalised, TrunkSection, write_with_weights


class HubConfig(TrunkSection):
    kind: Literal["hub"] = "hub"
    name: str
    revision: str = "main"

    def write(self, size: int, path: Path) -> Trunk:
        import transformers

        transformers.logging.set_verbosity_error()  # it lists the classifier's weights, which a trunk leaves behind
        try:
            model = transformers.AutoModel.from_pretrained(
                self.name, revision=self.revision, use_safetensors=True, trust_remote_code=False, dtype="float32"
            )
            # Only the settings: building the processor itself may need torchvision.
            processor, _ = transformers.ImageProcessingMixin.get_image_processor_dict(self.name, revision=self.revision)
        except (ImportError, OSError, ValueError) as error:
            raise ModelError(f"cannot load the trunk {self.name} with transformers: {first_line(error)}") from error
        network = Pooled(getattr(model, "vision_model", model))
        trunk = Normalised(network, processor.get("image_mean", [0.0]), processor.get("image_std", [1.0]))
        outputs = write_with_weights(trunk, self.name, size, path)
        return Trunk(precision=self.precision, outputs=outputs)


class Pooled(nn.Module):
    """The last layer's class token, or else its mean over the image.

    Not `pooler_output`: a classifier's checkpoint leaves that layer's weights random.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.has_class_token = any(name.endswith(("cls_token", "class_embedding")) for name in model.state_dict())
        resizes = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if resizes else {}

    def forward(self, images: Tensor) -> Tensor:
        last = self.model(pixel_values=images, **self.options).last_hidden_state
        if last.dim() == 4:
            return last.mean((2, 3))
        return last[:, 0] if self.has_class_token else last.mean(1)
