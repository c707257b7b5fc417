"""The small network: a ResNet-18 without its last stage, which reads the trunk's pixels at half their size."""

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from handful.bundle.manifest import TrunkSource
from handful.bundle.weights import fetch_weights

RESNET_18 = TrunkSource(
    repository="timm/resnet18.a1_in1k",
    revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
    filename="model.safetensors",
    sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    licence="Apache-2.0",
)
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
WIDTH, HALVING, IMAGES_AT_ONCE = 256, 2, 64


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, outputs // inputs, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if inputs != outputs:
            self.downsample.extend([nn.Conv2d(inputs, outputs, 1, 2, bias=False), nn.BatchNorm2d(outputs)])

    def forward(self, maps: Tensor) -> Tensor:
        return functional.relu(self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu())) + self.downsample(maps))


class SmallNetwork(nn.Module):
    """Its layers have the names of the pretrained file's. Images are floats [B, 3, side, side], from 0 to 1."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, WIDTH), Block(WIDTH, WIDTH))
        self.register_buffer("mean", torch.tensor(MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor(DEVIATION).view(3, 1, 1), persistent=False)

    @classmethod
    def pretrained(cls, device: torch.device) -> "SmallNetwork":
        network, weights = cls(), load_file(fetch_weights(RESNET_18, "the small network"))
        network.load_state_dict({name: weights[name] for name in network.state_dict()})
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return network.eval()

    def maps(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """After the second stage, which keeps more of what new classes need, and after the third."""
        first = functional.max_pool2d(self.bn1(self.conv1((images - self.mean) / self.deviation)).relu(), 3, 2, 1)
        second = self.layer2(self.layer1(first))
        return second, self.layer3(second)

    def quick_maps(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """In bfloat16, where the processor has it."""
        on_gpu = images.is_cuda
        has_bfloat16 = torch.cuda.is_bf16_supported(False) if on_gpu else torch.cpu._is_avx512_bf16_supported()
        with torch.autocast(images.device.type, torch.bfloat16, enabled=has_bfloat16):
            second, third = self.maps(images.contiguous(memory_format=torch.channels_last))
        return second.float(), third.float()

    def forward(self, pixels: Tensor) -> Tensor:
        """The trunk's uint8 pixels [B, size, size, 3] to its own outputs, side by side."""
        return _pooled(self.maps(functional.avg_pool2d(pixels.permute(0, 3, 1, 2).float(), HALVING) / 255))

    @torch.no_grad()
    def describe(self, halved_pixels: Tensor) -> Tensor:
        """As `forward`, for any number of images, and to the host."""
        batches = (as_images(batch, self.mean.device) for batch in halved_pixels.split(IMAGES_AT_ONCE))
        return torch.cat([_pooled(self.eval().quick_maps(batch)).cpu() for batch in batches])


def halved(pixels: np.ndarray) -> Tensor:
    """One image [size, size, 3] as it is kept for training, in bytes."""
    planes = functional.avg_pool2d(torch.tensor(pixels).permute(2, 0, 1).float(), HALVING)
    return planes.round().byte()


def as_images(halved_pixels: Tensor, device: torch.device) -> Tensor:
    return halved_pixels.to(device) / 255


def _pooled(stages: tuple[Tensor, Tensor]) -> Tensor:
    return torch.cat([*(maps.mean((2, 3)) for maps in stages), *(maps.amax((2, 3)) for maps in stages)], 1)
