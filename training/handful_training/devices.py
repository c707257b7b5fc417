"""The PyTorch device for a `--device` option."""

import os

import torch

from handful.core.errors import ModelError


def pick_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise ModelError("PyTorch sees no CUDA device: install a CUDA build of torch, or use --device cpu")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
