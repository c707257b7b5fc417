"""Which classes train, which validate and which are kept for testing."""

import hashlib
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Protocol

from pydantic import Field, PositiveInt, ValidationError

from handful.core.errors import SettingsError, TaskError
from handful_training.data.sets import ImageSet, find_sets, usable
from handful_training.messages import listing, warn
from handful_training.parts.component import Section

STANDARD_SPLITS = Path(__file__).with_name("standard_splits")


class DataConfig(Section):
    size: int = Field(gt=0, le=2048)
    """Images are resized to `size` x `size`."""
    sets: list[str] | None = None
    """Use only these sets of the data folder."""
    leave_out: list[str] = Field(default_factory=list)
    """Sets that are kept whole for testing."""
    max_images: int | None = Field(default=None, ge=2)
    """Use only this many images of each class."""
    split: str | None = None
    """A standard split's name, or a JSON file in the data folder."""
    splits: dict[str, str] = Field(default_factory=dict)
    """A `split` for each set, by the set's name."""
    validation_share: float = Field(default=0.2, ge=0, lt=1)
    test_share: float = Field(default=0, ge=0, lt=1)
    split_seed: int = 0
    repeats: dict[str, PositiveInt] = Field(default_factory=dict)
    """How many times as often as the others a set is drawn, by a pattern for its name. The largest match counts."""
    blend_share: float = Field(default=0, ge=0, le=1)
    """The share of training tasks whose features are blended with another set's."""

    def repeats_of(self, name: str) -> int:
        return max((count for pattern, count in self.repeats.items() if fnmatchcase(name, pattern)), default=1)


class TaskRequirements(Protocol):
    """The fewest classes in a set, and images in a class, that a task sampler can use."""

    @property
    def min_classes(self) -> int: ...
    @property
    def min_images(self) -> int: ...


class Split(Section):
    """Class names."""

    train: list[str]
    validation: list[str] = Field(default_factory=list)
    test: list[str] = Field(default_factory=list)


@dataclass
class Corpus:
    train: list[ImageSet] = field(default_factory=list)
    validation: list[ImageSet] = field(default_factory=list)
    test: list[ImageSet] = field(default_factory=list)

    def record(self) -> dict[str, Any]:
        """What a run and its bundle remember: `{part: {set: {"images": count, "classes": {name: fingerprint}}}}`."""
        parts = {"train": self.train, "validation": self.validation, "test": self.test}
        return {
            part: {each.name: {"images": len(each.images), "classes": each.fingerprints()} for each in sets}
            for part, sets in parts.items()
        }


def recorded_classes(image_set: ImageSet, record: dict[str, Any], part: str) -> set[str]:
    """The classes of a set that are in one part of a record: by name, or by content where the folder was renamed."""
    sets = record.get(part, {})
    named = sets.get(image_set.name, {}).get("classes", {})
    prints = {fingerprint for each in sets.values() for fingerprint in each["classes"].values()}
    found = {name for name, fingerprint in image_set.fingerprints().items() if name in named or fingerprint in prints}
    if part == "train" and "init" in record:
        found |= recorded_classes(image_set, record["init"]["data"], part)
    return found


def split_corpus(data: Path, validation: Path | None, config: DataConfig, needs: TaskRequirements) -> Corpus:
    """Split every set of `data` by class. With a `validation` folder, no share of them is drawn for validation."""
    corpus = Corpus()
    sets = find_sets(data, config.max_images, only=[*config.sets, *config.leave_out] if config.sets else ())
    if missing := sorted(set(config.leave_out) - {each.name for each in sets}):
        raise TaskError(f"data.leave_out names {listing(missing)}, but {data} has no such set")
    has_validation = bool(validation) or any(each.split.get("validation") for each in sets)
    for image_set in sets:
        if image_set.name in config.leave_out:
            split = Split(train=[], test=list(image_set.classes))
        elif source := config.splits.get(image_set.name, config.split):
            split = _read_split(source, data, image_set)
        else:
            split = _draw_split(image_set, config, needs, has_validation)
        _add(corpus, image_set, split)
    if validation:
        corpus.validation = find_sets(validation, config.max_images)
    corpus.train = usable(corpus.train, needs.min_classes, needs.min_images)
    corpus.validation = usable(corpus.validation, needs.min_classes, needs.min_images)

    enough = f"{needs.min_classes} classes of {needs.min_images} or more images"
    if not corpus.train:
        raise TaskError(f"no set in {data} has {enough} to train on: add images, or ask for smaller [tasks]")
    if not corpus.validation and validation:
        raise TaskError(f"no set in {validation} has {enough} to validate on: add images, or ask for smaller [tasks]")
    if not corpus.validation and config.validation_share:
        raise TaskError(
            f"no set in {data} can spare {enough} for validation: give --validation DIR, "
            "or train without validation by --set data.validation_share=0"
        )
    if validation:
        _refuse_overlap(corpus, validation)
    return corpus


def _add(corpus: Corpus, image_set: ImageSet, split: Split) -> None:
    for sets, names in ((corpus.train, split.train), (corpus.validation, split.validation), (corpus.test, split.test)):
        if (part := image_set.only(names)).classes:
            sets.append(part)


def _read_split(source: str, data: Path, image_set: ImageSet) -> Split:
    standard = {path.stem: path for path in STANDARD_SPLITS.glob("*.json")}
    path = standard.get(source, data / source)
    try:
        split = Split.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(
            f"the split {source} is neither {listing(sorted(standard))} nor a file in {data}"
        ) from error
    except (ValidationError, UnicodeError) as error:
        raise SettingsError(
            f'{path} must be UTF-8 JSON: {{"train": [...], "validation": [...], "test": [...]}}'
        ) from error
    names = [*split.train, *split.validation, *split.test]
    if len(set(names)) < len(names):
        raise SettingsError(f"{path} lists {listing(sorted({n for n in names if names.count(n) > 1}))} more than once")
    if missing := [name for name in names if name not in image_set.classes]:
        warn(f"{image_set.name} lacks {len(missing)} of the classes in the split {source}: {listing(missing)}")
    return split


def _draw_split(image_set: ImageSet, config: DataConfig, needs: TaskRequirements, has_validation: bool) -> Split:
    """A seeded draw of the parts that no folder gives. A part stays empty if it would leave too few to train on."""
    parts = {"train": list(image_set.classes), "validation": [], "test": []} | image_set.split
    large = [name for name in parts["train"] if len(image_set.classes[name]) >= needs.min_images]
    left = sorted(large, key=lambda name: hashlib.sha256(f"{config.split_seed}/{name!a}".encode()).digest())
    for part, share in (("test", config.test_share), ("validation", 0 if has_validation else config.validation_share)):
        if parts[part] or not share:
            continue
        count = max(needs.min_classes, round(share * len(large)))
        if len(left) - count >= needs.min_classes:
            parts[part], left = left[:count], left[count:]
        elif len(left) >= needs.min_classes:
            warn(f"{image_set.name} has too few classes to keep {count} for {part}")
    parts["train"] = sorted(set(parts["train"]) - {*parts["validation"], *parts["test"]})
    return Split(**parts)


def _refuse_overlap(corpus: Corpus, validation: Path) -> None:
    record = corpus.record()
    for image_set in corpus.validation:
        if seen := recorded_classes(image_set, record, "train"):
            raise TaskError(
                f"{validation} holds classes that are trained on ({image_set.name}: {listing(sorted(seen))}): "
                "validation needs other classes"
            )
