"""`handful-train evaluate`: every model answers the same seeded tasks."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from handful.core.errors import SettingsError, TaskError
from handful.core.files import writing
from handful.core.settings import Settings
from handful.core.terminal import progress_bar, say
from handful_training.data.episodes import SHOTS, TARGETS, WAYS, Mix
from handful_training.data.fixed_shape import FixedTasks
from handful_training.data.inputs import read_inputs, read_pool
from handful_training.data.sets import ImageSet, find_sets, usable
from handful_training.data.splits import recorded_classes
from handful_training.evaluation.candidates import Candidate, baseline_for, load_candidate
from handful_training.evaluation.inspection import Inspection
from handful_training.evaluation.protocols import EvaluationProtocol, PileProtocol, TidyProtocol
from handful_training.evaluation.report import Accuracies, ConditionScores, Report
from handful_training.evaluation.request import EvaluationRequest
from handful_training.messages import listing, warn


def evaluate(
    models: Sequence[str], data: Path, request: EvaluationRequest, device: str = "auto", pictures: Path | None = None
) -> Report:
    """With `pictures`, also draw what each model's modulator and critic do into that folder."""
    settings = Settings.from_environment()
    if pictures and request.piles:
        raise SettingsError("--pictures draws tidy tasks: leave out either it or --piles")
    if pictures:
        with writing(pictures):
            pictures.mkdir(parents=True, exist_ok=True)
    found = find_sets(data, only=request.sets)
    loaded = [load_candidate(name, settings, device) for name in dict.fromkeys(models)]
    baselines = [baseline_for(loaded[0], each) for each in dict.fromkeys(request.baselines)]
    if shared := {each.name for each in baselines} & set(models):
        raise SettingsError(f"{min(shared)} is also the name of a baseline: give the model as ./{min(shared)}")
    candidates = loaded + baselines
    protocol = _pile_protocol(request, loaded) if request.piles else _tidy_protocol(request, loaded)
    unseen = [unseen_classes(image_set, loaded, protocol.min_classes) for image_set in found]
    sets = usable(unseen, protocol.min_classes, protocol.min_images)
    if not sets:
        raise TaskError(
            f"no set in {data} has {protocol.min_classes} unseen classes of {protocol.min_images} or more images: "
            f"{protocol.remedy}"
        )
    conditions = [each for image_set in sets for each in _conditions(image_set, candidates, protocol, settings)]
    if pictures and isinstance(protocol, TidyProtocol):
        for stem, candidate in _by_stem(loaded).items():
            _write_pictures_of(candidate, sets, protocol, settings, pictures, stem)
    has_critic = {each.name: each.has_critic for each in candidates}
    return Report(protocol, has_critic, [each.name for each in baselines], conditions)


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


def _pile_protocol(request: EvaluationRequest, candidates: Sequence[Candidate]) -> PileProtocol:
    for each in candidates:
        if each.accepts.ways or each.accepts.shots or not each.accepts.independent_targets:
            raise TaskError(f"{each.name} is tied to one task shape, and real piles have many: leave out --piles")
    return PileProtocol(request.tasks, request.seed)


def _tidy_protocol(request: EvaluationRequest, candidates: Sequence[Candidate]) -> TidyProtocol:
    tied = [each.config["tasks"] for each in candidates if each.accepts.ways and "tasks" in each.config]
    own = next((FixedTasks.model_validate(tasks) for tasks in tied if tasks.get("kind") == "fixed"), None)
    ways = request.ways or (own.ways if own else WAYS)
    protocol = TidyProtocol(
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
    trial = protocol.trial(image_set, settings)
    embedders = {_inputs_key(each): each.embedder for each in candidates}
    inputs = {key: read_inputs(trial.images, embedder, settings) for key, embedder in embedders.items()}
    for labels, tasks, transductive in trial.conditions:
        scores = np.empty((len(candidates), 2, protocol.tasks))
        described = ", ".join(f"{name} {value}" for name, value in labels.items())
        with progress_bar(f"{image_set.name}, {described}") as progress:
            for number, task in enumerate(tasks):
                for own, candidate in zip(scores, candidates, strict=True):
                    rows = inputs[_inputs_key(candidate)]
                    answer = candidate.answer(rows[task.support], task.support_labels, rows[task.target], transductive)
                    own[:, number] = [protocol.score(each.argmax(1), task.target_labels) for each in answer]
                progress(number + 1, protocol.tasks)
        accuracies = {each.name: Accuracies(*own) for each, own in zip(candidates, scores, strict=True)}
        yield ConditionScores(image_set.name, trial.classes, labels, accuracies)


def _by_stem(candidates: Sequence[Candidate]) -> dict[str, Candidate]:
    """The candidates by the prefix of their pictures' file names. Prefixes are numbered if two would be equal."""
    stems = [Path(each.name).resolve().name for each in candidates]
    if len({stem.casefold() for stem in stems}) < len(stems):
        stems = [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]
    return dict(zip(stems, candidates, strict=True))


def _write_pictures_of(
    candidate: Candidate,
    sets: Sequence[ImageSet],
    protocol: TidyProtocol,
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
