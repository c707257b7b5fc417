"""Write the fixtures of a release, in a checkout of it. They must open for ever, so never write them again.

python -m tests.promises.keep tests/fixtures/releases/VERSION
"""

import json
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from PIL import Image

import handful
from handful.bundle import open_bundle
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
inner = { kind = "maml++", steps = 2, rate = 0.1 }
train = { epochs = 1, updates_per_epoch = 4, tasks_per_update = 1, learning_rate = 0.02, validation_tasks = 2 }
"""
RUNS = {
    "default-design": """
        tasks = { kind = "any-shape", max_targets = 4 }
        backbone = { kind = "kernel-head", views = 2 }
        modulator = { kind = "caml-views", size = 4 }
        critic = { kind = "set", steps = 2, width = 4 }
    """,
    "caml": """
        tasks = { kind = "fixed", ways = 3, targets = 1 }
        backbone = { kind = "head" }
        modulator = { kind = "caml", size = 4 }
    """,
}


def example_pile():
    """The example's targets of the kept classifier's classes."""
    rows = [line.split(",") for line in (EXAMPLE / "truth.csv").read_text().splitlines()]
    return [EXAMPLE / "target" / name for name, label in rows if label in CLASSES]


def surface(model, scratch):
    """In a process of its own, since building the server's routes changes the environment."""
    command = [sys.executable, "-m", "tests.promises.surface", model]
    return subprocess.check_output(command, cwd=ROOT, env=bentoml_environment(scratch), text=True)


def answers(result):
    return {"labels": result.labels, "probabilities": result.probabilities.round(4).tolist()}


def keep_model(out):
    """The default model, with a classifier and a batch output that it made."""
    shutil.copytree(open_bundle("default", Settings.from_environment()).folder, out / "default")
    model = handful.load(out / "default", "cpu")
    photos = {label: map(Image.open, sorted((EXAMPLE / "support" / label).iterdir())) for label in CLASSES}
    # Few colours make small PNGs.
    support = {label: [photo.resize((224, 224)).quantize(16) for photo in photos[label]] for label in CLASSES}
    model.adapt(support).save(out / "clothing.handful")

    toy.write_task(out / "batch/colours", shots=1, each=1)
    toy.write_task(out / "batch/broken", toy.CLASSES[:2], shots=1, each=1)
    toy.write(out / "batch/broken/support/blue/0.png", b"not an image")
    subprocess.run([*COMMAND, "batch", "batch", "batch.jsonl", "--device=cpu", "--no-cache"], cwd=out, check=False)
    return answers(model.adapt_and_predict(out / "clothing.handful", example_pile()))


def keep_run(name, out):
    Path("config.toml").write_text(f'method = "{name}"\n{SMALL}\n{RUNS[name]}')
    return run_answer(tiny.train("config.toml", DATA, out)).round(4).tolist()


def run_answer(run):
    """Log probabilities, since a toy task is so easy that the probabilities are all 0 or 1."""
    embedder, model = run.embedder(Settings.from_environment(), "cpu"), run.model(run.last())
    images = [Source("image", toy.png(colour, seed)) for seed in range(2) for colour in toy.CLASSES]
    support, target = torch.from_numpy(embedder.embed(images)).split(3)
    return model.predict(model.adapt(support, torch.eye(3)), target).after.log_softmax(1).detach().double().numpy()


def main(out):
    out.mkdir(parents=True)
    with TemporaryDirectory() as folder, chdir(folder):
        tiny.write_trunk(Path(folder, "trunk"))
        kept = {name: keep_run(name, out / "runs" / name) for name in RUNS}
        kept["classifier"] = keep_model(out)
        (out / "surface.txt").write_text(surface("default", Path(folder)))
    for clutter in [*out.rglob("*.lock"), *out.glob("runs/*/tensorboard/*")]:
        clutter.unlink()
    (out / "answers.json").write_text(json.dumps(kept) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
