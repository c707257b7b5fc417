"""Whether the manual shows a fact about the product, and so promises it."""

import re
from fnmatch import fnmatchcase
from typing import NamedTuple

SENTENCE_VALUES = {"None": "none", "True": "true", "False": "false"}


class Fact(NamedTuple):
    text: str
    pages: str
    """The pages that may show it, separated by spaces."""
    names: tuple[str, ...]
    """One of those pages has each of these as code."""
    together: tuple[str, ...] = ()
    """One paragraph or table row there has all of these."""


class Manual:
    def __init__(self, root):
        self.pages = {path.stem: path.read_text() for path in [root / "README.md", *root.glob("docs/*.md")]}
        self.code = {name: " ".join(re.findall(r"(?s)```.*?```|`.+?`", text)) for name, text in self.pages.items()}

    def shows(self, fact):
        pages = [name for name in self.pages if name in fact.pages.split() or not fact.pages]
        if not all(any(_has_name(self.code[page], name) for page in pages) for name in fact.names):
            return False
        passages = (passage for page in pages for passage in re.split(r"\n\n|\n(?=\|)", self.pages[page]))
        return any(all(_has_word(passage, word) for word in fact.together) for passage in passages)


def _has_word(text, word):
    spellings = "|".join(map(re.escape, {word, SENTENCE_VALUES.get(word, word)}))
    return re.search(rf"(?<![\w-])(?:{spellings})(?![\w-]|\.\d)", re.sub(r"(?<=\d),(?=\d{3})", "", text))


def _has_name(code, name):
    """The manual gives families of configs by patterns, such as `*-cub-*` or `<method>-omniglot-5w1s-cpu`."""
    patterns = re.findall(r"`((?:\*|<\w+>)-[a-z][^`]*)`", code)
    return _has_word(code, name) or any(fnmatchcase(name, re.sub(r"<\w+>", "*", pattern)) for pattern in patterns)
