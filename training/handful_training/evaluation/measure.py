"""`handful-train evaluate`: every model answers the same seeded tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from handful.core.errors import TaskError
from handful.core.files import writing
from handful.core.settings import Settings
from handful.core.terminal import progress_bar, say
from handful_training.data.episodes import SHOTS, TARGETS, TASKS, WAYS, Episode, Mix, episodes
from handful_training.data.fixed_shape import FixedTasks
from handful_training.data.inputs import read_inputs, read_pool
from handful_training.data.sets import ImageSet, find_sets, usable
from handful_training.data.splits import recorded_classes
from handful_training.evaluation.candidates import Candidate, baseline_for, load_candidate
from handful_training.evaluation.inspection import Inspection
from handful_training.evaluation.report import Accuracies, ConditionScores, EvaluationProtocol, Report
from handful_training.messages import listing, warn


@dataclass(frozen=True)
class EvaluationRequest:
    """Whatever is left unset follows a model that is tied to one task shape, or else the benchmark."""

    ways: int | None = None
    shots: Sequence[int] = ()
    mixes: Sequence[Mix] = ()
    targets: int | None = None
    """The number of targets in a whole task."""
    tasks: int = TASKS
    seed: int = 0
    sets: Sequence[str] = ()


def evaluate(
    models: Sequence[str], data: Path, request: EvaluationRequest, device: str = "auto", pictures: Path | None = None
) -> Report:
    """With `pictures`, also draw what each model's modulator and critic do into that folder."""
    settings = Settings.from_environment()
    if pictures:
        with writing(pictures):
            pictures.mkdir(parents=True, exist_ok=True)
    found = find_sets(data, only=request.sets)
    candidates = [load_candidate(name, settings, device) for name in dict.fromkeys(models)]
    candidates.append(baseline_for(candidates[0]))
    protocol = _protocol(request, candidates)
    unseen = [unseen_classes(image_set, candidates, protocol.ways) for image_set in found]
    sets = usable(unseen, protocol.ways, max(protocol.shots) + 1)
    if not sets:
        raise TaskError(
            f"no set in {data} has {protocol.ways} unseen classes of {max(protocol.shots) + 1} or more images: "
            "give other data, or fewer --ways or --shots"
        )
    conditions = [each for image_set in sets for each in _conditions(image_set, candidates, protocol, settings)]
    if pictures:
        for stem, candidate in _by_stem(candidates[:-1]).items():
            _write_pictures_of(candidate, sets, protocol, settings, pictures, stem)
    return Report(protocol, {each.name: each.has_critic for each in candidates}, conditions)


def unseen_classes(image_set: ImageSet, candidates: Sequence[Candidate], ways: int) -> ImageSet:
    """Never a class that any model trained on, and validation classes only if a task needs them."""
    trained, validated = (
        {name for candidate in candidates for name in recorded_classes(image_set, candidate.data, part)}
        for part in ("train", "validation")
    )
    unseen = image_set.classes.keys() - trained
    if len(unseen - validated) >= ways:
        unseen -= validated
    elif len(unseen) >= ways:
        warn(f"{image_set.name}: these classes chose the checkpoint, so their score is no test score")
    if left_out := len(image_set.classes) - len(unseen):
        say(f"{image_set.name}: left out {left_out} of {len(image_set.classes)} classes, seen in training")
    return image_set.only(unseen)


def _protocol(request: EvaluationRequest, candidates: Sequence[Candidate]) -> EvaluationProtocol:
    tied = next((each for each in candidates if each.accepts.ways and "tasks" in each.config), None)
    own = FixedTasks.model_validate(tied.config["tasks"]) if tied else None
    ways = request.ways or (own.ways if own else WAYS)
    protocol = EvaluationProtocol(
        ways=ways,
        shots=tuple(dict.fromkeys(request.shots)) or ((own.shots,) if own else SHOTS),
        mixes=tuple(dict.fromkeys(request.mixes)) or ((Mix.EVEN,) if own else tuple(Mix)),
        targets=request.targets or (ways * own.tested_targets if own else TARGETS),
        tasks=request.tasks,
        seed=request.seed,
    )
    for each in candidates:
        if each.accepts.ways not in (None, ways):
            raise TaskError(f"{each.name} takes only {each.accepts.ways} classes: use --ways {each.accepts.ways}")
        if each.accepts.shots and protocol.shots != (each.accepts.shots,):
            raise TaskError(f"{each.name} takes only {each.accepts.shots}-shot tasks: use --shots {each.accepts.shots}")
    return protocol


def _conditions(
    image_set: ImageSet, candidates: Sequence[Candidate], protocol: EvaluationProtocol, settings: Settings
) -> Iterator[ConditionScores]:
    embedders = {_inputs_key(each): each.embedder for each in candidates}
    inputs = {key: read_inputs(image_set, embedder, settings) for key, embedder in embedders.items()}
    sizes = {"ways": protocol.ways, "targets": protocol.targets, "count": protocol.tasks}
    for shots, mix in product(protocol.shots, protocol.mixes):
        scores = np.empty((len(candidates), 2, protocol.tasks))
        with progress_bar(f"{image_set.name}, {shots}-shot, {mix}") as progress:
            for number, task in enumerate(episodes(image_set.class_rows, shots, mix, seed=protocol.seed, **sizes)):
                scores[..., number] = [_accuracies(each, inputs[_inputs_key(each)], task) for each in candidates]
                progress(number + 1, protocol.tasks)
        accuracies = {each.name: Accuracies(*own) for each, own in zip(candidates, scores, strict=True)}
        yield ConditionScores(image_set.name, len(image_set.classes), shots, mix, accuracies)


def _by_stem(candidates: Sequence[Candidate]) -> dict[str, Candidate]:
    """The candidates by the prefix of their pictures' file names. Prefixes are numbered if two would be equal."""
    stems = [Path(each.name).resolve().name for each in candidates]
    if len({stem.casefold() for stem in stems}) < len(stems):
        stems = [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]
    return dict(zip(stems, candidates, strict=True))


def _write_pictures_of(
    candidate: Candidate,
    sets: Sequence[ImageSet],
    protocol: EvaluationProtocol,
    settings: Settings,
    folder: Path,
    stem: str,
) -> None:
    from handful_training.evaluation.pictures import write_pictures  # Matplotlib is slow to import.

    pools = [read_pool(each, candidate.embedder, settings) for each in sets]
    inspection = Inspection(candidate.learner(tuple(pools[0].inputs.shape[1:])), pools, protocol)
    written = [str(path) for path in write_pictures(inspection, folder, stem)]
    say(f"wrote {listing(written)}" if written else f"{candidate.name} has no modulator and no critic to draw")


def _inputs_key(candidate: Candidate) -> str | int:
    return candidate.embedder.fingerprint or candidate.embedder.size


def _accuracies(candidate: Candidate, inputs: np.ndarray, task: Episode) -> list[float]:
    answer = candidate.answer(inputs[task.support], task.support_labels, inputs[task.target])
    return [100 * np.mean(scores.argmax(1) == task.target_labels) for scores in answer]
