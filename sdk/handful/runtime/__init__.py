"""Running a bundle with ONNX Runtime: pixels to features, and features to probabilities."""

from handful.runtime.embedder import Embedder, Progress
from handful.runtime.head import Adapted, Head
from handful.runtime.model import Model, load
from handful.runtime.scores import Scores

__all__ = ["Adapted", "Embedder", "Head", "Model", "Progress", "Scores", "load"]
