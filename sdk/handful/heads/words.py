"""A head for classes that have words. It weighs them against the pile, and against another head's answer.

A row of the support is words if it has only the output that the text encoder shares with the image encoder.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import load_file

from handful.bundle.manifest import WEIGHTS_FILE
from handful.bundle.words import FIT_FILE, RECALL_FILE, STATE, WEIGHTS, WordsBundle
from handful.core.threads import Watch
from handful.features.rows import FeatureRow, HeldRow, columns_of, stack, unit
from handful.heads.base import Adapted, Fit, Head
from handful.heads.nearest import NEAREST, NOBODY
from handful.heads.pile import Pile
from handful.heads.scores import Scores
from handful.onnx.graph import Graph

if TYPE_CHECKING:
    from onnx import ModelProto

MOST_EXAMPLES, MOST_TARGETS, MOST_PAIRS = 256, 512, 1 << 16
"""What one run reads: examples, unless the classes are more, targets, and pairs of a target and a class."""

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Examples:
    """What the other head makes of the support's images, if they are of two classes or more."""

    adapted: Adapted
    classes: np.ndarray
    """The class that each of its columns stands for."""
    rows: np.ndarray
    """The support row that each of its rows is."""


@dataclass(frozen=True, eq=False)
class WordsState:
    texts: np.ndarray
    """[N, width], with zeros for a class without words."""
    context: Arrays
    """The `fit` graph's rows for the examples, and one of padding."""
    faces: np.ndarray
    """[N]: a support row that stands for each class, its words if it has any."""
    examples: Examples | None
    plain: Arrays
    """The graph's state without a pile."""
    kept: Arrays
    """The same with the kept pile, if there is one."""
    pile: Sequence[FeatureRow] = ()
    pile_heard: Scores | None = None
    """The other head's answers for the kept pile."""
    answers: Scores | None = None
    """The kept pile's own."""


class WordsHead(Head):
    def __init__(self, images: Head, words: WordsBundle) -> None:
        super().__init__(images.bundle, images.device, images.settings, images.outputs)
        self.images, self.words = images, words
        self.columns = columns_of(words.manifest.reads, self.outputs)
        self._shared = columns_of((words.manifest.tower.output,), self.outputs)

    def row_of(self, vector: np.ndarray) -> np.ndarray:
        """The support row of a text's vector."""
        row = np.zeros(sum(output.width for output in self.outputs), np.float32)
        row[self._shared] = vector
        return row

    def fit(self, features: np.ndarray, class_numbers: Sequence[int], digests: list[bytes], watch: Watch) -> Fit:
        numbers, ways = np.asarray(class_numbers), max(class_numbers) + 1
        is_text = np.array([np.count_nonzero(row) == np.count_nonzero(row[self._shared]) for row in features])
        one_hot = np.eye(ways, dtype=np.float32)[numbers]
        texts = unit(one_hot[is_text].T @ features[is_text][:, self._shared])
        images, examples, doubt = np.flatnonzero(~is_text), None, np.zeros(len(features))
        classes, own_numbers = np.unique(numbers[images], return_inverse=True)
        if len(classes) > 1:
            examples = Examples(self.images.adapt(features[images], own_numbers.tolist(), watch), classes, images)
            doubtful = examples.adapted.doubtful
            doubt[images[doubtful]] = np.linspace(1, 0.6, len(doubtful))  # Only their order is known.

        read = _in_turns(images, numbers, digests)[: max(MOST_EXAMPLES, len(classes))]
        context = {
            "rows": features[[*read, 0]][:, self.columns],
            "present": np.r_[np.ones(len(read)), 0].astype(np.float32),
            "labels": np.concatenate([one_hot[read], np.zeros((1, ways), np.float32)]),
            "head": np.zeros((len(read) + 1, ways), np.float32),
            "head_unknown": np.zeros(len(read) + 1, np.float32),
        }
        plain = _state_of(self._run(FIT_FILE, context | {"texts": texts}, watch))
        faces = (one_hot * (1 + is_text)[:, None]).argmax(0)
        size = texts.nbytes + _size_of(context) + _size_of(plain) + (examples.adapted.nbytes if examples else 0)
        return Fit(WordsState(texts, context, faces, examples, plain, plain), size, doubt)

    def with_pile(self, adapted: Adapted, rows: Sequence[FeatureRow], watch: Watch) -> Adapted:
        pile, state, size = Pile(rows), adapted.state, adapted.nbytes
        sample = [HeldRow(row, None) for row in pile.values(pile.ordered[: _pass_size(adapted)])]
        heard = self._heard(state, sample, True, watch)
        answers, kept = self._read(state, stack(sample), heard, watch)
        if examples := state.examples:
            examples = replace(examples, adapted=self.images.with_pile(examples.adapted, sample, watch))
            size += examples.adapted.nbytes - state.examples.adapted.nbytes
        state = replace(state, examples=examples, kept=kept, pile=sample, pile_heard=heard, answers=answers)
        return replace(adapted, state=state, nbytes=size + len(sample) * sample[0].values().nbytes + _size_of(kept))

    def score(self, adapted: Adapted, features: np.ndarray, transductive: bool, watch: Watch) -> Scores:
        return self.predict(adapted, features, transductive=transductive, watch=watch)

    def scored_passes(
        self, adapted: Adapted, pile: Pile, transductive: bool, watch: Watch
    ) -> Iterator[tuple[list[int], Scores]]:
        state: WordsState = adapted.state
        kept, heard = state.kept, self._heard(state, pile.rows, transductive, watch)
        sample, filling, passes = pile.reading(state.pile, _pass_size(adapted), transductive)
        if sample:
            features = stack([*(pile.rows[place] for place in sample), *(state.pile[number] for number in filling)])
            known = heard.at(np.array(sample))
            if filling and state.pile_heard:
                known = Scores.join([known, state.pile_heard.at(np.array(filling))])
            scores, kept = self._read(state, features, known, watch)
            yield sample, scores.at(np.arange(len(sample)))
        for part in passes:
            features, known = pile.values(part), heard.at(np.array(part))
            after = None if kept is state.plain else self._recall(kept, features, known.after, known.unknown, watch)
            yield part, self._scores(state, features, known, after, watch)
        if state.answers and not sample:
            places, numbers = pile.shared_with(state.pile)
            yield places, state.answers.at(numbers)

    def as_onnx(self, adapted: Adapted) -> tuple["ModelProto", Arrays]:
        from handful.heads.words_export import joined_graph

        examples = adapted.state.examples
        assert self.columns is not None
        of_images = examples and (*self.images.as_onnx(examples.adapted), examples.classes)
        constants = adapted.state.kept | self._weights
        return joined_graph(self.words.file(RECALL_FILE), constants, self.columns, adapted.ways, of_images)

    def _heard(self, state: WordsState, rows: Sequence[FeatureRow], transductive: bool, watch: Watch) -> Scores:
        """The other head's answers, with zeros for the classes that it does not know."""
        before, after = np.zeros((2, len(rows), len(state.texts)), np.float32)
        if (examples := state.examples) is None:
            nothing, nobody = np.zeros(len(rows), np.float32), np.full((len(rows), NEAREST), NOBODY)
            return Scores(before, after, nothing, nothing, nobody)
        scores = self.images.predict(examples.adapted, rows, transductive=transductive, watch=watch)
        before[:, examples.classes], after[:, examples.classes] = scores.before, scores.after
        nearest = np.where(scores.nearest == NOBODY, NOBODY, examples.rows[scores.nearest])
        return replace(scores, before=before, after=after, nearest=nearest)

    def _read(self, state: WordsState, features: np.ndarray, heard: Scores, watch: Watch) -> tuple[Scores, Arrays]:
        """The answers for these targets as a pile, and the state that answers others as it would have answered them."""
        pile: Arrays = {
            "rows": features[:, self.columns],
            "present": np.ones(len(features), np.float32),
            "labels": np.zeros_like(heard.after),
            "head": heard.after,
            "head_unknown": np.asarray(heard.unknown),
        }
        rows = {name: np.concatenate([values, state.context[name]]) for name, values in pile.items()}
        outputs = self._run(FIT_FILE, rows | {"texts": state.texts}, watch)
        after = outputs["probabilities"][: len(features)], outputs["unknown"][: len(features)]
        return self._scores(state, features, heard, after, watch), _state_of(outputs)

    def _recall(
        self, state: Arrays, features: np.ndarray, head: np.ndarray, unknown: np.ndarray | None, watch: Watch
    ) -> tuple[np.ndarray, np.ndarray]:
        inputs = {"target": features[:, self.columns], "head": head, "head_unknown": np.asarray(unknown)}
        outputs = self._run(RECALL_FILE, inputs | state, watch)
        return outputs["probabilities"], outputs["unknown"]

    def _scores(
        self,
        state: WordsState,
        features: np.ndarray,
        heard: Scores,
        after: tuple[np.ndarray, np.ndarray] | None,
        watch: Watch,
    ) -> Scores:
        """`after` is the probabilities and `unknown` with a pile, if there is one."""
        before = self._recall(state.plain, features, heard.before, heard.unknown_before, watch)
        probabilities, unknown = after or before
        labels, nearest = probabilities.argmax(1), heard.nearest.copy()
        by_words = ~np.isin(labels, state.examples.classes if state.examples else [])
        nearest[by_words] = NOBODY
        nearest[by_words, 0] = state.faces[labels[by_words]]
        return Scores(before[0], probabilities, before[1], unknown, nearest)

    def _run(self, file: str, inputs: Arrays, watch: Watch) -> Arrays:
        outputs = self._graphs[file].run(inputs | self._weights, watch=watch)
        return {name: each.numpy().copy() for name, each in outputs.items()}

    @cached_property
    def _weights(self) -> Arrays:
        return {WEIGHTS + name: values for name, values in load_file(self.words.file(WEIGHTS_FILE)).items()}

    @cached_property
    def _graphs(self) -> dict[str, Graph]:
        """They are small, so they stay on the CPU."""
        return {
            file: Graph(self.words.file(file), "cpu", threads=self.settings.threads, fixed_shapes=False)
            for file in (FIT_FILE, RECALL_FILE)
        }


def _in_turns(rows: np.ndarray, numbers: np.ndarray, digests: list[bytes]) -> list[int]:
    """The distinct rows, with the classes taking turns. Digests set the order, so the support's own does not matter."""
    taken, turns = np.zeros(numbers.max() + 1, int), {}
    for _, row in sorted({(digests[row], numbers[row]): row for row in rows.tolist()}.items()):
        taken[numbers[row]] += 1
        turns[row] = taken[numbers[row]]
    return sorted(turns, key=turns.__getitem__)


def _pass_size(adapted: Adapted) -> int:
    return min(MOST_TARGETS, max(1, MOST_PAIRS // adapted.ways))


def _state_of(outputs: Arrays) -> Arrays:
    return {name: values for name, values in outputs.items() if name.startswith(STATE)}


def _size_of(arrays: Arrays) -> int:
    return sum(values.nbytes for values in arrays.values())
