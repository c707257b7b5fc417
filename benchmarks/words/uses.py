"""Labelling a pile from names, handing a large pile to the default model, and the cost of a search."""

import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import handful
from benchmarks.labelling import GOAL
from benchmarks.labelling_piles import Pile, project_over, rows_of
from benchmarks.labelling_strategies import ROUND, answer
from benchmarks.words.sets import NamedSet
from benchmarks.words.tables import print_table

LABELLED_CLASSES, LABELLED_PILE = 10, 250
SAMPLE_A_CLASS = 10
SEARCHED = 100_000
QUERIES = ["a red coat", "a river", "stripes", "a small brown bird", "rust", "a bus"]


def labels_needed(model: handful.Model, named: NamedSet, seed: int, has_names: bool) -> int:
    """Until the person's labels and the model's together are right for 95% of the pile."""
    rng = np.random.default_rng(seed)
    classes = rng.permutation(len(named.words))[:LABELLED_CLASSES].tolist()
    rows = rng.permutation(np.flatnonzero(np.isin(named.truth, classes)))[:LABELLED_PILE]
    pile = Pile(named.features[rows], named.truth[rows])
    with project_over(pile, model) as project:
        if has_names:
            project.describe(dict(zip(classes, named.texts(classes), strict=True)))
        while not project.status().taught or _share_right(project, pile) < GOAL:
            answer(project, pile, project.suggest(ROUND))
        return len(project.labels)


def _share_right(project: handful.Project, pile: Pile) -> float:
    result, truth = project.result(), pile.truth
    return 1 - np.sum(np.array(result.labels) != truth[rows_of(result.names)]) / len(truth)


def report_labels(model: handful.Model, sets: list[NamedSet], runs: int) -> None:
    rows = {
        named.name: [
            np.mean([labels_needed(model, named, seed, names) for seed in range(runs)]) for names in (False, True)
        ]
        for named in sets
        if named.is_ordinary
    }
    without, begun = rows["Sum"] = np.sum(list(rows.values()), axis=0).tolist()
    print_table("Labels until 95% is right", ["Without names", "Begun from names"], rows, digits=0)
    print(f"The ratio is {begun / without:.2f}.")


def report_handover(model: handful.Model, sets: list[NamedSet], data: Path, work: Path) -> None:
    """The way that docs/words.md shows, scored on the images outside the sample."""
    default, rows = handful.load("default", cache=True), {}
    for named in (each for each in sets if each.is_ordinary):
        small, ways = NamedSet.read(data / named.name, default, work).features, len(named.words)
        sample, rest = np.split(np.random.default_rng(0).permutation(len(small)), [SAMPLE_A_CLASS * ways])
        names = dict(enumerate(named.texts(range(ways))))
        first = model.adapt_and_predict(names, named.features[sample])
        handed = default.adapt_and_predict(small[sample], small[rest], labels=first.labels)
        whole = model.adapt_and_predict(names, named.features)
        labels = np.array(whole.labels)[rest], handed.labels
        rows[named.name] = [100 * np.mean(each == named.truth[rest]) for each in labels]
    rows["Mean"] = np.mean(list(rows.values()), axis=0).tolist()
    print_table("Names alone", ["accurate on every image", "accurate on a sample, then default"], rows)


def report_search(model: handful.Model, sets: list[NamedSet], work: Path) -> None:
    """The file holds a set's rows over and over. It has just been written, so it is in the system's cache."""
    features = sets[0].features
    with TemporaryDirectory(dir=work) as folder:
        features[np.arange(SEARCHED) % len(features)].save(path := Path(folder, "large.features"))
        model.search(handful.Text(f"words that are in no cache, {time.time()}"), features[:1])
        print(f"Peak memory with the text encoder loaded: {_peak_mb():,.0f} MB")
        stored, seconds = handful.Features.load(path), []
        for words in QUERIES:
            start = time.process_time()
            model.search(handful.Text(f"{words} {time.time_ns() % 1000}"), stored)
            seconds.append(time.process_time() - start)
    print(f"Seconds of CPU for {SEARCHED:,} images: {seconds[0]:.2f} at first, then at most {max(seconds[1:]):.2f}")
    print(f"Peak memory after the searches: {_peak_mb():,.0f} MB")


def _peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
