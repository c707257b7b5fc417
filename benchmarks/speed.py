"""Time handful beside the PyTorch script in speed_peer.py, from image files to labels.

    pip install -e '.[dev]' easyfsl
    python -m benchmarks.speed --data FOLDER_OF_CLASS_FOLDERS [--model M] [--device D] [MEASURE...]

The two sides take turns, and each figure is a median with its range. Run it on a quiet Linux machine.
"""

import argparse
import os
import subprocess
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import handful
from benchmarks.speed_bench import (
    SHOTS,
    TARGETS_PER_CLASS,
    WAYS,
    Bench,
    Stages,
    Task,
    Times,
    in_new_process,
    report,
    row,
    seconds,
    spread,
)
from handful.core.threads import map_in_threads
from handful.features.file import save_rows
from handful.features.rows import HeldRow
from handful.images.decoder import decode
from handful.inputs import read_support, read_targets
from handful.pipeline.pipeline import Pipeline
from tests.live_server import live_server


def race(bench: Bench, task: Task, work: str, aim: str) -> Times:
    ours = partial(bench.model.adapt_and_predict, task.support, task.target)
    peer = partial(bench.peer.label, task.support, task.target)
    bench.model.adapt_and_predict(bench.task.support, bench.task.target)
    bench.peer.label(bench.task.support, bench.task.target)
    times = bench.take_turns(task, {"peer": peer, "first time": ours, "again": ours}, warm_up=False)
    report(work, times, "first time", "peer", aim)
    return times


def stages(bench: Bench, task: Task) -> None:
    """One further run of each side. Our decoding overlaps the trunk inside "embed", so it is also timed alone."""
    ours, peer, settings = Stages(), Stages(), bench.model.pipeline.settings
    task.renew()
    with ours("list"):
        support, targets = read_support(task.support, settings), read_targets(task.target, settings)
    bench.model.pipeline.run(support, targets, timer=ours)
    with ours("decoding alone"):
        decode_one = partial(decode, size=bench.model.pipeline.encoder.size, settings=settings)
        list(map_in_threads(decode_one, [*support.sources, *targets], settings.threads))
    bench.peer.label(task.support, task.target, peer)
    row("by stage", str(ours), f"peer: {peer}")


def small(bench: Bench) -> None:
    times = race(bench, bench.task, "5 ways, 5 shots, 75 new targets", "3x")
    stages(bench, bench.task)
    report("The same task again", times, "again", "first time", "20x")


def models(bench: Bench) -> None:
    task = bench.task

    def label(model: handful.Model) -> None:
        task.renew()  # Models with one trunk would share its features.
        model.adapt_and_predict(task.support, task.target)

    loaded = {name: handful.load(name, bench.options.device) for name in ("default", "fast", "accurate")}
    times = bench.take_turns(task, {name: partial(label, model) for name, model in loaded.items()})
    for name in ("fast", "accurate"):
        report(f"The same with `{name}`", times, name, "default", "")


def lone(bench: Bench) -> None:
    settings = bench.model.pipeline.settings
    one_core = handful.Model(
        Pipeline(bench.model.pipeline.bundle, settings.model_copy(update={"threads": 1}), device=bench.model.device)
    )
    times: Times = defaultdict(list)
    for image in sorted(bench.task.target.iterdir())[:30]:
        for name, model in {"all cores": bench.model, "one core": one_core}.items():
            bench.task.renew()
            times[name].append(seconds(partial(model.embed, image)))
    report("Embedding a lone image", {name: each[5:] for name, each in times.items()}, "all cores", "one core", "")


def supports(bench: Bench) -> None:
    """The head alone, on features that are real ones with noise."""
    model = bench.model
    rows = model.pipeline.encoder.embed(read_targets(bench.task.target, model.pipeline.settings))
    heads = {model.device: model.pipeline.head, "cpu": handful.load(bench.options.model, "cpu").head}
    for size in (25, 500 // bench.options.smaller, 5000 // bench.options.smaller):
        origins = np.arange(size) % len(rows)
        shown = (rows[origins] + rows.std(0) * bench.random.normal(size=rows[origins].shape)).astype(np.float32)
        cells = []
        for device, head in heads.items():
            times: Times = defaultdict(list)
            for _ in range(1 + min(bench.options.repeats, 3)):
                order = bench.random.permutation(size)  # so that no cache knows it
                start = time.perf_counter()
                adapted = head.adapt(shown[order], (origins[order] * WAYS // min(size, len(rows))).tolist())
                times["adapt"].append(time.perf_counter() - start)
                times["predict"].append(seconds(partial(head.predict, adapted, rows)))
            cells.append(
                ", ".join(f"{stage} {spread(each[1:], ' s')}" for stage, each in times.items()) + f" on {device}"
            )
        row(f"The head alone: {size:,} examples, {len(rows)} targets", *cells)


def photos(bench: Bench) -> None:
    task = bench.write_task("photos", TARGETS_PER_CLASS, large=True)
    megabytes = np.mean([path.stat().st_size for path in task.target.iterdir()]) / 1e6
    race(bench, task, f"The same from 12-megapixel JPEGs of {megabytes:.1f} MB", "4x")
    stages(bench, task)


def start(bench: Bench) -> None:
    task, device = bench.task, bench.model.device
    ours = [Path(sys.executable).with_name("handful"), "predict", task.support, task.target, "--no-cache"]
    ours += ["--model", bench.options.model, "--device", device]
    peer = [sys.executable, Path(__file__).with_name("speed_peer.py"), task.support, task.target, device]
    _ = bench.peer  # Downloads its weights, so that the script need not ask the hub.
    run = partial(subprocess.run, check=True, capture_output=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    times = bench.take_turns(task, {"peer": partial(run, peer), "ours": partial(run, ours)})
    report("From process start to the first answer", times, "ours", "peer", "4x")


def served(bench: Bench) -> None:
    task, model = bench.task, bench.model
    environment = {"HANDFUL_MODEL": model.pipeline.bundle.folder, "HANDFUL_DEVICE": model.device}
    with live_server(bench.scratch / "server", **environment) as server, handful.Client(server.url) as client:
        sides = {"local": model.adapt_and_predict, "server": client.adapt_and_predict}
        times = bench.take_turns(task, {name: partial(call, task.support, task.target) for name, call in sides.items()})
        report("Through the server, on loopback", times, "server", "local", "0.87x")
        frames(bench, client)


def frames(bench: Bench, client: Any) -> None:
    count, model = bench.options.classifiers, bench.model
    pool = bench.write_task("frames", -(-count // WAYS)).target
    by_class = [sorted(pool.glob(f"{label}-*")) for label in range(WAYS)]
    for number in range(count):
        support = {label: bench.random.permutation(paths)[:SHOTS] for label, paths in enumerate(bench.originals)}
        model.adapt(support).save(bench.scratch / f"{number}.handful")

    times: Times = defaultdict(list)
    for number in bench.random.permutation(count):
        frame = by_class[number % WAYS][number // WAYS]
        times["embed"].append(
            seconds(partial(model.pipeline.encoder.embed, read_targets(frame, model.pipeline.settings)))
        )
        times["frame"].append(seconds(partial(client.adapt_and_predict, bench.scratch / f"{number}.handful", frame)))
    middle, slow, embed = *1000 * np.percentile(times["frame"], [50, 95]), 1000 * np.median(times["embed"])
    work = f"One new frame against one of {count} saved classifiers, over HTTP"
    ours, other = f"p50 {middle:.1f} ms, p95 {slow:.1f} ms", f"embedding one image: {embed:.1f} ms"
    row(work, ours, other, f"{embed / slow:.2f}x", "0.5x")


def label_pile(model: str, device: str, support: Path, target: Path) -> None:
    pile = target if target.is_dir() else handful.Features.load(target)
    handful.load(model, device).adapt_and_predict(support, pile)


def growth(bench: Bench, things: str, tasks: dict[int, Task]) -> None:
    """A pile against one of a tenth its size. The time includes loading the model."""
    _ = bench.model  # Builds the trunk, if this is its first use.
    label = partial(label_pile, bench.options.model, bench.options.device)
    runs = [in_new_process(partial(label, task.support, task.target)) for task in tasks.values()]
    (few, many), (short, long) = tasks, (f"{taken:.1f} s, peak {peak:,.0f} MB" for taken, peak in runs)
    ratio = f"{runs[1][0] / runs[0][0]:.1f} times as long"
    row(f"{many:,} {things}, one run", long, f"{few:,}: {short}", ratio, "11 times, 1,000 MB")


def piles(bench: Bench) -> None:
    sizes = bench.options.pile // 10, bench.options.pile
    growth(bench, "targets", {size: bench.write_task(f"pile-{size}", size // WAYS) for size in sizes})


def features(bench: Bench) -> None:
    model, task, times = bench.model, bench.task, defaultdict(list)
    for _ in range(1 + bench.options.repeats):
        task.renew()
        times["new images"].append(seconds(partial(model.adapt_and_predict, task.support, task.target)))
        support = {folder.name: model.embed(folder) for folder in sorted(task.support.iterdir())}
        times["features"].append(seconds(partial(model.adapt_and_predict, support, model.embed(task.target))))
    warm = {name: values[1:] for name, values in times.items()}
    report("5 ways, 5 shots, 75 targets, from Features", warm, "features", "new images", "100x")


def saved(bench: Bench) -> None:
    """Each row is a blend of two real ones, so that no two are alike. With `default`, 200,000 take 5.5 GB of TMPDIR."""
    real = bench.model.embed(bench.task.target)
    values, tasks = np.asarray(real), {}

    def blend() -> HeldRow:
        first, second = values[bench.random.choice(len(values), 2, replace=False)]
        return HeldRow(first + bench.random.uniform(0, 0.3) * (second - first), real.record)

    for size in (bench.options.saved // 10, bench.options.saved):
        tasks[size] = Task(bench.task.support, bench.scratch / f"{size}.features")
        save_rows(tasks[size].target, real.record, ((f"{number}.jpg", blend()) for number in range(size)), {})
    growth(bench, "saved features, opened and labelled", tasks)


MEASURES = {
    each.__name__: each for each in (small, models, features, lone, supports, photos, start, served, piles, saved)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"any of {', '.join(MEASURES)}; by default all")
    parser.add_argument("--data", type=Path, required=True, help="five or more class folders of photos")
    parser.add_argument("--model", default="default")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--classifiers", type=int, default=300)
    parser.add_argument("--pile", type=int, default=10_000, help="the larger pile; the other is a tenth of it")
    parser.add_argument("--saved", type=int, default=200_000, help="the same for saved features")
    parser.add_argument("--smaller", type=int, default=1, help="divides the large supports, for a rehearsal")
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"there is no measure called {unknown.pop()}")

    with TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        print(f"{bench.model}, {bench.model.pipeline.settings.threads} threads, {options.repeats} turns\n")
        print("| Work | handful | Against | Speed-up | Aim |\n|---|---|---|---|---|")
        for name in options.measures or MEASURES:
            MEASURES[name](bench)


if __name__ == "__main__":
    main()
