"""Label images with a file from `handful export`. It needs only onnxruntime, numpy and pillow.

python label.py clothes.onnx IMAGE...
"""

import json
import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

model_path, *image_paths = sys.argv[1:]
session = onnxruntime.InferenceSession(model_path, providers=["CPUExecutionProvider"])
metadata = session.get_modelmeta().custom_metadata_map
classes, size = json.loads(metadata["classes"]), (int(metadata["width"]), int(metadata["height"]))

for path in image_paths:
    with Image.open(path) as image:
        image.draft(None, (size[0] * 3 // 2, size[1] * 3 // 2))  # As handful does: a large JPEG decodes far faster.
        pixels = ImageOps.exif_transpose(image).convert("RGB").resize(size, Image.Resampling.BICUBIC, reducing_gap=3)
    (probabilities,) = session.run(["probabilities"], {"pixels": np.asarray(pixels)[None]})[0]
    print(path, classes[probabilities.argmax()], f"{probabilities.max():.3f}", sep="\t")
