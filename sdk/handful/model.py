"""`Model`: a bundle that is loaded in this process."""

import logging
import os

from handful.bundle import DEFAULT_MODEL, open_bundle
from handful.classifier import Classifier
from handful.core.settings import Settings
from handful.core.wording import counted, some
from handful.features.value import Features
from handful.inputs import LabelsLike, SupportLike, TargetLike, read_support, read_targets
from handful.pipeline.local_classifier import make_classifier
from handful.pipeline.pipeline import Pipeline
from handful.pipeline.search import Matches, QueryLike, search_features, search_sources
from handful.predictions import OnError, check_on_error
from handful.render.advice import warn_of_weak_words
from handful.result import Result

logger = logging.getLogger(__name__)


def load(name_or_path: str | os.PathLike[str] = DEFAULT_MODEL, device: str = "auto", *, cache: bool = False) -> "Model":
    """Load a model by its name, or from a bundle's folder. First use downloads a pretrained trunk.

    Args:
        device: "auto", "cpu", "cuda", or "cuda:N" for one GPU of several.
        cache: whether to keep images' features on disk, as the commands do, for later runs and other processes.
    """
    settings = Settings.from_environment()
    return Model(Pipeline(open_bundle(name_or_path, settings), settings, device=device, disk_cache=cache))


class Model:
    """A model in this process, from `handful.load`. Calls do not change it, so threads may share it."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.name, self.model_id, self.device = pipeline.name, pipeline.model_id, pipeline.device
        self.pipeline = pipeline  # Internal.

    def __repr__(self) -> str:
        return f"<handful.Model {self.name} ({self.model_id}) on {self.device}>"

    def __reduce__(self) -> tuple[object, ...]:
        return Model, (self.pipeline,)

    def adapt_and_predict(
        self,
        support: SupportLike,
        target: TargetLike,
        *,
        labels: LabelsLike | None = None,
        transductive: bool = True,
        on_error: OnError = "raise",
    ) -> Result:
        """Label the target images from the labelled examples in the support.

        Args:
            support: a folder or ZIP of class folders, `{label: [images]}`, `[(image, label)]`, a CSV of
                `image,label`, or a classifier or its file. With `accurate`, a `handful.Text` may stand for an image.
            target: a folder or ZIP, one image or a list. An image is a path, bytes, an open binary file, a PIL image
                or a NumPy array. Features stand for their images.
            labels: one for each image of the support, which is then whatever a target may be.
            transductive: whether to learn from the targets too. Without it, no answer depends on another target.
            on_error: with "skip", a target that cannot be read gets the label None, and the rest go on.
        """
        settings = self.pipeline.settings
        examples, targets = read_support(support, settings, labels), read_targets(target, settings, on_error)
        result = self.pipeline.run(examples, targets, transductive=transductive, on_error=on_error)
        warn_of_weak_words(result, examples.classes_without_images)
        return result

    def adapt(
        self, support: SupportLike, *, labels: LabelsLike | None = None, pile: TargetLike | None = None
    ) -> Classifier[Result]:
        """Adapt once, to predict often. The classifier keeps its own small copy of the support.

        It also keeps what the critic learns from `pile`, which is unlabelled images like those that will come.
        """
        return make_classifier(self.pipeline, read_support(support, self.pipeline.settings, labels, pile))

    def embed(self, images: TargetLike, *, on_error: OnError = "raise") -> Features:
        """The features of whatever a target may be. With `on_error="skip"`, `errors` names the images left out."""
        check_on_error(on_error)
        sources, errors = read_targets(images, self.pipeline.settings, on_error), dict[str, str]()
        pipeline = self.pipeline.suited_to(sources)
        kept = list(pipeline.named_rows(sources, errors if on_error == "skip" else None))
        _warn_of(errors)
        return Features(pipeline.embedder_record(), [name for name, _ in kept], [row for _, row in kept], errors)

    def search(self, query: QueryLike, images: TargetLike, count: int = 20, *, on_error: OnError = "raise") -> Matches:
        """The `count` images that are most like the query, as `(name, score)`, the best first.

        Args:
            query: a `handful.Text`, which needs `accurate`, or an image. For a list of either, scores are averaged.
            images: whatever a target may be. `Features` are the quickest, above all from their second search on.
        """
        check_on_error(on_error)
        if isinstance(images, Features):
            return search_features(self.pipeline, query, images, count)
        sources, errors = read_targets(images, self.pipeline.settings, on_error), dict[str, str]()
        found = search_sources(self.pipeline, query, sources, count, errors if on_error == "skip" else None)
        _warn_of(errors)
        return found


def _warn_of(errors: dict[str, str]) -> None:
    if errors:
        logger.warning("left out %s: %s", counted(len(errors), "image"), some(errors.values(), most=3))
