"""From feature rows to probabilities: the bundle's adapt and predict graphs."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from handful.bundle import Bundle
from handful.bundle.edits import INFLUENCE, Edit, edited_graph, with_blocked_inverse, with_influence, without_critic
from handful.bundle.first_release import has_kernel_head, with_named_outputs
from handful.bundle.manifest import ADAPT_FILE, PREDICT_FILE, RECONSIDER_FILE, WEIGHTS_FILE
from handful.errors import LimitError, ModelError, TaskError
from handful.features.rows import HeldRow, Row, row_digest
from handful.runtime.condensing import Groups, condense
from handful.runtime.device import Device
from handful.runtime.graph import Graph, Tensor, place
from handful.runtime.nearest import NEAREST, Likeness, heaviest
from handful.runtime.one_class import fit_one_class, one_class_graph
from handful.runtime.pile import Pile
from handful.runtime.scores import Scores, Summary
from handful.settings import Settings
from handful.threads import Watch, unwatched

DOUBTFUL_ABOVE = 0.5
SMALL_IMAGES, SMALL_PAIRS = 128, 2000
"""Of a task whose working memory, some 20 MB, is worth keeping for the next."""
LARGE_SUPPORT = 512
"""From this many images on, adapting takes long, and a kernel matrix is inverted in blocks."""
SECOND_LOOK_PASS = 256
NO_GROUPS = Groups.of_single_rows(0)


@dataclass(frozen=True, eq=False)
class Adapted:
    """What a support set makes of the model. The model itself never changes."""

    ways: int
    state: dict[str, Tensor]
    doubtful: list[int]
    """The support rows that look mislabelled, the most doubtful first."""
    known: dict[bytes, int]
    """The class of each support row's digest, unless its copies disagree."""
    likeness: Likeness | None
    groups: Groups = NO_GROUPS
    """Which support rows make each example of the state."""

    @property
    def nbytes(self) -> int:
        held = sum(tensor.tensor_size_in_bytes() for tensor in self.state.values())
        return held + (self.likeness.nbytes if self.likeness else 0)


class Head:
    """Thread-safe. The weights, and the state between the two graphs, stay on the device."""

    def __init__(self, bundle: Bundle, device: Device, settings: Settings) -> None:
        self.bundle, self._manifest, self.device, self.settings = bundle, bundle.manifest, device, settings
        self._graphs: dict[tuple[object, ...], Graph] = {}
        self._adapt_graph(large=False, small=True)
        predict = self._predict_graph(critic=True)
        self._state_names = [name for name in predict.input_shapes if name.startswith("state.")]
        self._gives_influence = INFLUENCE in predict.output_shapes
        try:
            weights = load_file(bundle.folder / WEIGHTS_FILE)
        except SafetensorError as error:
            raise ModelError(f"{bundle.folder / WEIGHTS_FILE} cannot be loaded: {error}") from error
        if (rule := self._manifest.condensing) and rule.scale not in weights:
            raise ModelError(f"{bundle.folder / WEIGHTS_FILE} lacks the weight {rule.scale}: export the model again")
        self._host_weights = weights
        self.weights = {f"weights.{name}": place(array, device) for name, array in weights.items()}

    def check_shape(self, class_numbers: Sequence[int]) -> None:
        """Refuse a support set that the model is not built for."""
        accepts = self._manifest.accepts
        shots = Counter(class_numbers).values()
        if (most := accepts.most_examples) and len(class_numbers) > most:
            raise LimitError(
                f"the support has {len(class_numbers):,} images, and the model {self.bundle.name} takes up to"
                f" {most:,}: choose fewer"
            )
        if accepts.ways not in (None, len(shots)):
            needs = f"{accepts.ways} classes, and the support has {len(shots)}"
        elif odd := [count for count in shots if accepts.shots not in (None, count)]:
            needs = f"{accepts.shots} of each class's images, and one class has {odd[0]}"
        elif len(shots) == 1 and self._manifest.trunk is None:
            raise TaskError(f"the model {self.bundle.name} needs two or more classes: the default model takes one too")
        else:
            return
        raise TaskError(f"the model {self.bundle.name} takes exactly {needs}: the default model takes any number")

    def adapt(self, features: np.ndarray, class_numbers: Sequence[int], watch: Watch = unwatched) -> Adapted:
        """`features` is [S, ...]. `class_numbers` holds each of 0 to N - 1 at least once."""
        self.check_shape(class_numbers)
        ways = int(max(class_numbers)) + 1
        digests = [row_digest(row) for row in features]
        if self.is_stood_in_for(ways):
            return self._adapt_to_one_class(features, digests, watch)
        groups = Groups.of_single_rows(len(features))
        if rule := self._manifest.condensing:
            groups = condense(features, class_numbers, digests, self._host_weights[rule.scale], rule, watch)
        examples = groups.means(features)
        labels = np.eye(ways, dtype=np.float32)[np.asarray(class_numbers)[groups.faces]]
        inputs = {"support": examples, "labels": labels, **self.weights}
        graph = self._adapt_graph(large=len(examples) >= LARGE_SUPPORT, small=len(examples) <= SMALL_IMAGES)
        outputs = graph.run(inputs, self._state_names, watch)
        doubt = outputs["doubt"].numpy()[groups.of_row] if self._manifest.outputs.doubt else np.zeros(len(features))

        known = dict(zip(digests, class_numbers, strict=True))
        disputed = {digest for digest, number in zip(digests, class_numbers, strict=True) if known[digest] != number}
        doubt[[digest in disputed for digest in digests]] = 1  # One image cannot be in two classes.
        return Adapted(
            ways,
            state={name: outputs[name] for name in self._state_names},
            doubtful=[int(row) for row in np.argsort(-doubt, kind="stable") if doubt[row] > DOUBTFUL_ABOVE],
            known={digest: number for digest, number in known.items() if digest not in disputed},
            likeness=None if self._gives_influence else Likeness(examples),
            groups=groups,
        )

    def predict(
        self,
        adapted: Adapted,
        targets: np.ndarray | Sequence[Row],
        *,
        transductive: bool = True,
        pass_size: int | None = None,
        after_pass: Callable[[], None] = unwatched,
    ) -> Scores:
        """`targets` is [T, ...], or rows that may lie on disk. Without `transductive`, each is scored alone."""
        pile = Pile([HeldRow(row, None) for row in targets] if isinstance(targets, np.ndarray) else targets)
        count = len(pile.places)
        small = count * adapted.ways <= SMALL_PAIRS and max(count, len(adapted.groups.faces)) <= SMALL_IMAGES
        graph = self._one_class if self.is_stood_in_for(adapted.ways) else self._predict_graph(transductive, small)
        shapes: dict[str, tuple[int, ...]] = {
            "before": (adapted.ways,),
            "after": (adapted.ways,),
            "unknown_before": (),
            "unknown": (),
        }
        shapes["maps"] = tuple(graph.output_shapes.get("maps", ())[1:])
        columns = {name: np.empty((count, *shapes[name]), np.float32) for name in shapes.keys() & graph.output_shapes}
        nearest = np.empty((count, NEAREST), np.int32)
        summaries = np.full(count, None) if self._manifest.outputs.second_look else None

        for places, features in pile.passes(pass_size or self._manifest.accepts.targets_per_pass):
            outputs = graph.run({"target": features, **adapted.state, **self.weights}, watch=after_pass)
            for name, column in columns.items():
                column[places] = self._finite(outputs[name])
            if summaries is not None:
                for at, values in zip(places, self._finite(outputs["summaries"]).copy(), strict=True):
                    summaries[at] = None if pile.digest(at) in adapted.known else Summary(values, pile.digest(at))
            nearest[places] = heaviest(adapted.likeness(features) if adapted.likeness else outputs[INFLUENCE].numpy())
            after_pass()

        for digest in adapted.known.keys() & pile.place_of.keys():
            certainty = np.arange(adapted.ways) == adapted.known[digest]
            for column in columns.values():
                column[pile.place_of[digest]] = certainty if column.ndim == 2 else 0
        scores = {name: column[pile.places] for name, column in columns.items()}
        before, unknown_before = scores["before"], scores.get("unknown_before")
        after, unknown = scores.get("after", before), scores.get("unknown", unknown_before)
        named = adapted.groups.named(nearest[pile.places])
        alone = Scores(before, after, unknown_before, unknown, named, scores.get("maps"))
        if summaries is None:
            return alone
        alone = replace(alone, summaries=summaries[pile.places])
        return self.reconsider(adapted, alone, after_pass) if transductive else alone

    def reconsider(self, adapted: Adapted, alone: Scores, after_pass: Callable[[], None] = unwatched) -> Scores:
        """The second look at a pile, which may have been scored in parts. Scores without summaries stay as they are."""
        if alone.summaries is None or alone.unknown is None or alone.maps is None:
            return alone
        (asked,) = alone.summaries.nonzero()
        pile, graph = Pile(alone.summaries[asked].tolist()), self._graph(RECONSIDER_FILE, [])
        columns = {
            "after": alone.after.copy(),
            "unknown": alone.unknown.copy(),
            "map_gains": np.ones_like(alone.unknown),
        }
        for places, summaries in pile.passes(SECOND_LOOK_PASS):
            outputs = graph.run({"summaries": summaries, **adapted.state, **self.weights}, watch=after_pass)
            for name, column in columns.items():
                column[asked[places]] = self._finite(outputs[name])
            after_pass()
        for column in columns.values():
            column[asked] = column[asked[pile.places]]
        maps = alone.maps * columns["map_gains"][:, None, None]
        return replace(alone, after=columns["after"], unknown=columns["unknown"], maps=maps, summaries=None)

    def open_all_graphs(self) -> None:
        """Build now the variants that a later call would build into the cache."""
        self._adapt_graph(large=True, small=False)
        self._predict_graph(critic=False)

    def is_stood_in_for(self, ways: int) -> bool:
        """Whether `runtime.one_class` answers, and not the bundle's graphs."""
        return ways == 1 and not self._manifest.outputs.one_class

    def _finite(self, output: Tensor) -> np.ndarray:
        values: np.ndarray = output.numpy()
        if not np.isfinite(values).all():
            raise ModelError(f"the model {self.bundle.name} gave no finite answer for this task")
        return values

    def _adapt_to_one_class(self, features: np.ndarray, digests: list[bytes], watch: Watch) -> Adapted:
        assert self._manifest.trunk
        outputs = with_named_outputs(self._manifest.trunk, features.shape[1]).outputs
        distinct = list({digest: row for row, digest in enumerate(digests)}.values())
        state = fit_one_class(features, distinct, outputs, watch)
        placed = {name: place(values, self.device) for name, values in state.items()}
        return Adapted(
            1,
            placed,
            doubtful=[],
            known=dict.fromkeys(digests, 0),
            likeness=None,
            groups=Groups.of_single_rows(len(features)),
        )

    @cached_property
    def _one_class(self) -> Graph:
        source = one_class_graph().SerializeToString()
        return Graph(source, self.device, threads=self.settings.threads, fixed_shapes=False, name="the one-class graph")

    def _adapt_graph(self, *, large: bool, small: bool) -> Graph:
        if not has_kernel_head(self._manifest):
            return self._graph(ADAPT_FILE, [])
        return self._graph(ADAPT_FILE, [with_blocked_inverse] if large else [], small_only=small)

    def _predict_graph(self, critic: bool, small: bool = True) -> Graph:
        edits: list[Edit] = [with_influence] if has_kernel_head(self._manifest) else []
        edits += [without_critic] if self._manifest.outputs.critic and not critic else []
        return self._graph(PREDICT_FILE, edits, small_only=small and has_kernel_head(self._manifest))

    def _graph(self, file: str, edits: list[Edit], small_only: bool = False) -> Graph:
        """Opened at its first use. Two threads may both open it, which is harmless."""
        if (key := (file, small_only, *edits)) not in self._graphs:
            path = self.bundle.folder / file
            source = edited_graph(path, edits, self.settings.cache)
            self._graphs[key] = Graph(
                source,
                self.device,
                threads=self.settings.threads,
                fixed_shapes=False,
                small_only=small_only,
                name=str(path),
            )
        return self._graphs[key]
