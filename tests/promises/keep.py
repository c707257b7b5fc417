"""Write the fixtures of a release, in a checkout of it. They must open for ever, so never write them again.

python -m tests.promises.keep tests/fixtures/releases/VERSION
"""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from PIL import Image

import handful
from handful.bundle.catalog import find_bundles
from handful.core.settings import Settings
from handful.inputs import Source
from tests import toy
from tests.live_server import bentoml_environment
from tests.training import tiny

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/clothing"
DATA = ROOT / "tests/fixtures/run-v1-data"
COMMAND = [sys.executable, "-c", "from handful.cli import main; main()"]
CLASSES = ("shoes", "trousers")

SMALL = """
trunk = { kind = "hub", name = "trunk", precision = "float32" }
data = { size = 8, validation_share = 0.5 }
train = { epochs = 1, updates_per_epoch = 4, tasks_per_update = 1, learning_rate = 0.02, validation_tasks = 2 }
"""
RUNS = {
    "primal-head": """
        tasks = { kind = "any-shape", max_targets = 4 }
        backbone = { kind = "primal-head", views = 2 }
        inner = "none"
        critic = { kind = "set", steps = 2, width = 4 }
    """,
    "caml": """
        tasks = { kind = "fixed", ways = 3, targets = 1 }
        backbone = { kind = "head" }
        inner = { kind = "maml++", steps = 2, rate = 0.1 }
        modulator = { kind = "caml", size = 4 }
    """,
}


def truth():
    return dict(line.split(",") for line in (EXAMPLE / "truth.csv").read_text().splitlines())


def example_pile():
    """The example's targets of the kept classifier's classes."""
    return [EXAMPLE / "target" / name for name, label in truth().items() if label in CLASSES]


def photos(release, number):
    """One for each of CLASSES. The kept examples are number 0, and the kept features number 1."""
    return [release / "photos" / label / f"{number}.jpg" for label in CLASSES]


def surface(model, scratch, *options):
    """In a process of its own, since building the server's routes changes the environment."""
    command = [sys.executable, "-m", "tests.promises.surface", model, *options]
    return subprocess.check_output(command, cwd=ROOT, env=bentoml_environment(scratch), text=True)


def answers(result):
    return {"labels": result.labels, "probabilities": result.probabilities.round(4).tolist()}


def keep_photos(out):
    examples = [min((EXAMPLE / "support" / label).iterdir()) for label in CLASSES]
    targets = [EXAMPLE / "target" / name for name in ("01.jpg", "12.jpg")]  # Plain ones, so that any model is right.
    for original, path in zip(examples + targets, photos(out, 0) + photos(out, 1), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.open(original).resize((128, 128)).save(path)


def keep_default(out, bundle):
    """The default model, with a classifier and a batch output that it made."""
    model = handful.load(shutil.copytree(bundle, out / "default"), "cpu")
    examples = {label: map(Image.open, sorted((EXAMPLE / "support" / label).iterdir())) for label in CLASSES}
    # Few colours make small PNGs.
    side = json.loads((bundle / "manifest.json").read_bytes())["preprocessing"]["size"]
    support = {label: [photo.resize((side, side)).quantize(16) for photo in examples[label]] for label in CLASSES}
    model.adapt(support).save(out / "clothing.handful")

    toy.write_task(out / "batch/colours", shots=1, each=1)
    toy.write_task(out / "batch/broken", toy.CLASSES[:2], shots=1, each=1)
    toy.write(out / "batch/broken/support/blue/0.png", b"not an image")
    subprocess.run([*COMMAND, "batch", "batch", "batch.jsonl", "--device=cpu", "--no-cache"], cwd=out, check=False)
    return answers(model.adapt_and_predict(out / "clothing.handful", example_pile()))


def keep_features(name, out):
    """A features file and a classifier without images, which only that model's encoder could have made."""
    model, folder = handful.load(name, "cpu"), out / "features" / name
    folder.mkdir(parents=True)
    features, classifier = model.embed(photos(out, 1)), model.adapt(photos(out, 0), labels=CLASSES)
    features.save(folder / "pile.features")
    classifier.save(folder / "bare.handful", images=False)
    own = {"names": features.names, "embedder": features.embedder, "examples": classifier.examples}
    return own | answers(classifier.predict(features))


def keep_project(name, out):
    folder = out / "projects" / name
    with handful.Project(folder, images=out / "photos", model=name) as project:
        project.label({"shoes/0.jpg": "shoes", "trousers/0.jpg": "jeans"})
        project.rename_class("jeans", "trousers")
        project.label({"shoes/1.jpg": "trousers"})
        project.undo()
        project.export(out / "projects" / f"{name}.csv")
        kept = {"labels": project.labels, "history": [step.action for step in project.history()]}
    with closing(sqlite3.connect(folder / "project.sqlite", isolation_level=None)) as database:  # As if it was moved.
        database.execute("""UPDATE settings SET value = '"/elsewhere/photos"' WHERE name = 'images'""")
        database.execute("VACUUM")
    return kept


def keep_run(name, out):
    Path("config.toml").write_text(f'method = "{name}"\n{SMALL}\n{RUNS[name]}')
    return run_answer(tiny.train("config.toml", DATA, out)).round(4).tolist()


def run_task():
    return [toy.png(colour, seed) for seed in range(2) for colour in toy.CLASSES]


def run_answer(run):
    """Log probabilities, since a toy task is so easy that the probabilities are all 0 or 1."""
    embedder, model = run.embedder(Settings.from_environment(), "cpu"), run.model(run.last())
    images = [Source("image", image) for image in run_task()]
    support, target = torch.from_numpy(embedder.embed(images)).split(3)
    return model.predict(model.adapt(support, torch.eye(3)), target).after.log_softmax(1).detach().double().numpy()


def main(out):
    out.mkdir(parents=True)
    bundles = find_bundles(Settings.from_environment())
    # A row of `detail` takes 1.5 MB, so only one is kept. A model without a trunk has no features.
    with_features = sorted(bundles.keys() - {"detail", "sca-omniglot-5w1s"})
    with TemporaryDirectory() as folder, chdir(folder):
        tiny.write_trunk(Path(folder, "trunk"))
        kept = {name: keep_run(name, out / "runs" / name) for name in RUNS}
        (out / "surface.txt").write_text(surface("default", Path(folder)))
    subprocess.run([*tiny.COMMAND, "export", out / "runs/primal-head", out / "exported"], check=True)
    kept["classifier"] = keep_default(out, bundles["default"])
    with chdir(out):  # Names are paths as given, so they are given from here.
        keep_photos(here := Path())
        kept["features"] = {name: keep_features(name, here) for name in with_features}
        handful.load("detail", "cpu").embed(photos(here, 1)[0]).save("features/detail.features")
        kept["projects"] = {name: keep_project(name, here) for name in bundles if name.startswith("default")}
    for clutter in [*out.rglob("*.lock"), *out.glob("runs/*/tensorboard/*")]:
        clutter.unlink()
    (out / "answers.json").write_text(json.dumps(kept) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
