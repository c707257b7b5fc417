"""The recipe's sets as features, with the vectors of their classes' names."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from handful.core.terminal import say
from handful.encoders.text import TextEncoder
from handful.inputs.text import Text
from handful.pipeline.pipeline import Pipeline
from handful_training.data.sets import find_sets
from handful_training.parts.component import Section

RECIPE_FILE = Path(__file__).with_name("recipe.toml")


class SetRecipe(Section):
    images: int
    weight: float = 1
    pattern: str = "{}"
    names: dict[str, str] = {}  # noqa: RUF012  pydantic copies it.


class Cycle(Section):
    """The learning rate rises, and falls to zero."""

    updates: int
    learning_rate: float
    thinned_share: float = 0
    """Of the steps on tasks without examples: those in which most classes are absent from the pile."""


class Recipe(Section):
    batches: int
    """Of tasks, which are drawn once. Each use of one draws new words for it."""
    cycles: list[Cycle]
    blank: list[str]
    meaningless: list[str]
    unrelated: list[str]
    sets: dict[str, SetRecipe]

    @classmethod
    def read(cls, path: Path = RECIPE_FILE) -> "Recipe":
        return cls.model_validate(tomllib.loads(path.read_text("utf-8")))


@dataclass(frozen=True)
class NamedSet:
    classes: list[np.ndarray]
    """The features of each, as the model's head reads them."""
    names: np.ndarray
    """[classes, width]"""
    weight: float


def read_sets(folder: Path, recipe: Recipe, model: Pipeline, encoder: TextEncoder) -> list[NamedSet]:
    sets = []
    for found in find_sets(folder, only=list(recipe.sets)):
        entry, classes = recipe.sets[found.name], found.classes
        words = [entry.pattern.format(entry.names.get(name) or re.sub("[-_]", " ", name)) for name in classes]
        features = [model.encoder.embed(each[: entry.images], outputs=model.head.outputs) for each in classes.values()]
        sets.append(NamedSet(features, vectors_of(words, encoder), entry.weight))
        say(f"embedded {found.name}")
    return sets


def vectors_of(words: list[str], encoder: TextEncoder) -> np.ndarray:
    return np.stack([encoder.vector(Text(each)) for each in words])
