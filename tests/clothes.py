"""The example's photos, and the model that reads words. Every test that needs them shares one copy."""

import csv
from functools import cache
from pathlib import Path

import handful

FOLDER = Path(__file__).parents[1] / "examples/clothing"
NAMES = ["dress", "hat", "shoes", "t-shirt", "trousers"]
TRUTH = dict(list(csv.reader((FOLDER / "truth.csv").read_text().splitlines()))[1:])
NONSENSE = ["fjqpw", "lkzxm", "qwpoe", "zmxnc", "bvtry"]


@cache
def accurate():
    return handful.load("accurate", "cpu")


@cache
def pile():
    return accurate().embed(FOLDER / "target")


def named(words=NAMES):
    return {name: handful.Text(text) for name, text in zip(NAMES, words, strict=True)}


@cache
def examples():
    """One for each class."""
    return {name: accurate().embed(example(name)) for name in NAMES}


def example(name):
    return FOLDER / "support" / name / "1.jpg"


def accuracy(result):
    return sum(row.label == TRUTH[row.name] for row in result) / len(result)
