"""Public inspection sets. A seeded sample of each is written as `good/`, `defective/` and `masks/`."""

import io
import json
import random
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from PIL import Image, ImageDraw

GOOD_IMAGES, DEFECTIVE_IMAGES = 40, 30
Shape = list[tuple[float, float]]


class Repository:
    """A commit's files. `clones` keeps a bare clone, which is made at first use."""

    def __init__(self, name: str, commit: str, clones: Path) -> None:
        self.clone, self.commit = clones / name.replace("/", "+"), commit
        if not self.clone.exists():
            subprocess.run(["git", "clone", "--bare", f"https://github.com/{name}.git", self.clone], check=True)
        self.paths = self._git("ls-tree", "-r", "-z", "--name-only", commit).decode().split("\0")

    def find(self, pattern: str) -> list[str]:
        return [path for path in self.paths if re.fullmatch(pattern, path)]

    def read(self, path: str) -> bytes:
        return self._git("show", f"{self.commit}:{path}")

    def image(self, path: str) -> Image.Image:
        return Image.open(io.BytesIO(self.read(path)))

    def drawn_mask(self, path: str, shapes: list[Shape]) -> Image.Image:
        mask = Image.new("L", self.image(path).size)
        for shape in shapes:
            ImageDraw.Draw(mask).polygon(shape, fill=255)
        return mask

    def _git(self, *arguments: str) -> bytes:
        return subprocess.run(["git", f"--git-dir={self.clone}", *arguments], check=True, capture_output=True).stdout


class Item(NamedTuple):
    path: str
    defective: bool
    mask: Callable[[], Image.Image] | None = None
    box: tuple[int, int, int, int] | None = None
    """The part of the frame that is kept."""


def magnetic_tiles(files: Repository) -> Iterator[Item]:
    for path in files.find(r"MT_\w+/Imgs/.*\.jpg"):
        yield Item(path, not path.startswith("MT_Free"), partial(files.image, path.replace(".jpg", ".png")))


def ball_screws(files: Repository) -> Iterator[Item]:
    def mask(path: str, outline: str) -> Image.Image:
        shapes = json.loads(files.read(outline))["shapes"]
        return files.drawn_mask(path, [[tuple(point) for point in shape["points"]] for shape in shapes])

    for path in files.find(r"data/01_.*_crop_2\.jpg"):
        outline = f"label/{PurePosixPath(path).stem}.json"
        yield Item(path, outline in files.paths, partial(mask, path, outline))


def solar_cells(files: Repository) -> Iterator[Item]:
    """The monocrystalline cells of which the expert was sure."""
    folder = "src/elpv_dataset/data"
    for path, probability, kind in map(str.split, files.read(f"{folder}/labels.csv").decode().splitlines()):
        if kind == "mono" and float(probability) in (0, 1):
            yield Item(f"{folder}/{path}", float(probability) == 1)


def castings(files: Repository) -> Iterator[Item]:
    return (Item(path, "/def_front/" in path) for path in files.find(r".*/casting_512x512/\w+_front/.*\.jpeg"))


def bottles(files: Repository) -> Iterator[Item]:
    for path in files.find(r"data/bottle/bottle/(train|test)/.*\.png"):
        mask = path.replace("/test/", "/ground_truth/").replace(".png", "_mask.png")
        yield Item(path, "/good/" not in path, partial(files.image, mask))


def toothbrushes(files: Repository) -> Iterator[Item]:
    for path in files.find(r"data/(train|val)/images/\d+\.png"):
        (mask,) = files.find(rf"data/\w+/masks/{PurePosixPath(path).stem}(_mask)?\.png")
        yield Item(path, bool(files.image(mask).getbbox()), partial(files.image, mask))


def commutators(files: Repository) -> Iterator[Item]:
    for path in files.find(r"data/kos\d+/Part\d\.jpg"):
        mask = partial(files.image, path.replace(".jpg", "_label.bmp"))
        yield Item(path, bool(mask().getbbox()), mask)


def circuit_boards(files: Repository) -> Iterator[Item]:
    """Tiles of one board. No tile is there both with and without its flaws, which would give them away."""

    def mask(path: str) -> Image.Image:
        lines = files.read(path.replace("/20085/", "/20085_not/").replace("_test.jpg", ".txt")).decode().splitlines()
        boxes = [list(map(int, line.split()[:4])) for line in lines]
        return files.drawn_mask(path, [[(x, y), (u, y), (u, v), (x, v)] for x, y, u, v in boxes])

    for path in files.find(r"PCBData/group20085/20085/\d+([02468]_temp|[13579]_test)\.jpg"):
        yield Item(path, path.endswith("_test.jpg"), partial(mask, path))


def pills(files: Repository) -> Iterator[Item]:
    return (Item(path, "/normal/" not in path) for path in files.find(r"images/\w+/.*\.jpg"))


def toys(files: Repository) -> Iterator[Item]:
    return (Item(path, "/anomaly/" in path) for path in files.find(r"aliens-dataset/.*\.png"))


def cookies(files: Repository) -> Iterator[Item]:
    for path in files.find(r".*/cookie-dataset/.*(training-images/.*|test-normal-\d+)\.jpg"):
        mask = path.replace("/training-images/", "/mask-images/").replace(".jpg", ".png")
        yield Item(path, "/anomaly-" in path, partial(files.image, mask))


def fabrics(files: Repository) -> Iterator[Item]:
    """Long strips of the fabric that has the most flaws. Their margin would give the defective ones away."""
    for path in files.find(r"data/aitex/(NO)?Defect_images/.*_02\.png"):
        masks = files.find(rf"data/aitex/Mask_images/{PurePosixPath(path).stem}_mask\d?\.png")
        if len(masks) == (defective := "/Defect_images/" in path):
            yield Item(path, defective, partial(files.image, *masks), box=(640, 0, 4096, 256))


def transistors(files: Repository) -> Iterator[Item]:
    return (Item(path, "/good/" not in path) for path in files.find(r"train/(good|test/\w+)/.*\.png"))


def screws(files: Repository) -> Iterator[Item]:
    return (Item(path, "/not-good/" in path) for path in files.find(r"data/mvtec_screw/train/.*\.png"))


def stains(files: Repository) -> Iterator[Item]:
    return (Item(path, "/stain/" in path) for path in files.find(r"data/images/\w+/\d+\.jpg"))


@dataclass(frozen=True)
class InspectionSet:
    role: str
    repository: str
    commit: str
    items: Callable[[Repository], Iterator[Item]]
    credit: str


LOOKOUT = "aws-samples/amazon-lookout-for-vision", "14bed61caa82d07bcbd32ca583359eacfd954c30"
LOOKOUT_CREDIT = "Amazon Lookout for Vision's samples"
MVTEC_CREDIT = "MVTec AD, Bergmann et al. 2019"
SETS = {
    "magnetic-tiles": InspectionSet(
        "validation",
        "abin24/Magnetic-tile-defect-datasets.",
        "cc4eb530b57b9cb7225bf76023873043ffd50655",
        magnetic_tiles,
        "Huang, Qiu and Yuan 2018",
    ),
    "ball-screws": InspectionSet(
        "validation",
        "2Obe/BSData",
        "7204b28a621733c01cd75899ed9ea27f6ea0b9e3",
        ball_screws,
        "BSData, Schlagenhauf and Landwehr 2021",
    ),
    "castings": InspectionSet(
        "validation",
        "techy-dhyan/Sand-Casting-Defect-Detection-",
        "e552f7385716dccba2826469c49823673271bf1b",
        castings,
        "Casting product images, Dabhi 2020",
    ),
    "solar-cells": InspectionSet(
        "validation",
        "zae-bayern/elpv-dataset",
        "411fd729dad19511883306aa85e52f1962cba581",
        solar_cells,
        "ELPV, Buerhop-Lutz et al. 2018 and Deitsch et al. 2019",
    ),
    "pills": InspectionSet(
        "validation",
        "matlab-deep-learning/pillQC",
        "9c0a8ecdca0a3797e784412de077a30ae2c50b3c",
        pills,
        "PillQC, MathWorks",
    ),
    "toys": InspectionSet("validation", *LOOKOUT, toys, LOOKOUT_CREDIT),
    "fabrics": InspectionSet(
        "validation",
        "jraad/fabric_defect_detection",
        "f3d8646ef6f94f7c6ecb17fdbf176ae44ae016b6",
        fabrics,
        "AITEX, Silvestre-Blanes et al. 2019",
    ),
    "bottles": InspectionSet(
        "test",
        "doanthai161/Bottle-Anomaly-Detection",
        "ff4e8f31ed4dfbdb522fa9e50f32787510054c74",
        bottles,
        MVTEC_CREDIT,
    ),
    "toothbrushes": InspectionSet(
        "test",
        "ZajacPi/detect-toothbrush-defect",
        "89d7f08bf138b11978bbe53535fa2b7cb8d2dcb8",
        toothbrushes,
        MVTEC_CREDIT,
    ),
    "commutators": InspectionSet(
        "test",
        "songpeixuan22/Unet-Defect-Detection-in-kolektorSSD",
        "50cf572a15d12bcd951dd2bdcbcf5356cc52d6bd",
        commutators,
        "KolektorSDD, Tabernik et al. 2019",
    ),
    "circuit-boards": InspectionSet(
        "test",
        "tangsanli5201/DeepPCB",
        "08e98c4db5922613fb97176eb3d6497d48260cb1",
        circuit_boards,
        "DeepPCB, Tang et al. 2019",
    ),
    "cookies": InspectionSet("test", *LOOKOUT, cookies, LOOKOUT_CREDIT),
    "transistors": InspectionSet(
        "test",
        "eunsoo-suk/Transistor-Anomaly-Detection",
        "580adc461cd5a563edc2d69713b9d3b24cb59dcc",
        transistors,
        MVTEC_CREDIT,
    ),
    "screws": InspectionSet(
        "test",
        "TonneauBenjamin/mvtec-screw-classification",
        "79e436aa6d11a6ccb3fa31c1ace6baf70ba397d1",
        screws,
        MVTEC_CREDIT,
    ),
    "stains": InspectionSet(
        "test",
        "PerceptiLabs/fabric_stain",
        "8da4b5738f9e354230bdbf44154a769be5a8037b",
        stains,
        "Fabric Stain Dataset, priemshpathirana on Kaggle",
    ),
}


def prepared(name: str, work: Path) -> Path:
    """The set's folder, written if it is not there yet. A mask has its image's stem."""
    source = SETS[name]
    if (folder := work / source.role / name).exists():
        return folder
    files = Repository(source.repository, source.commit, work / "clones")
    items = list(source.items(files))
    random.Random(0).shuffle(items)
    draft = work / ".part"
    shutil.rmtree(draft, ignore_errors=True)
    for kind, defective, count in (("good", False, GOOD_IMAGES), ("defective", True, DEFECTIVE_IMAGES)):
        (draft / kind).mkdir(parents=True)
        for number, item in enumerate([item for item in items if item.defective == defective][:count]):
            file = draft / kind / f"{number:02}{PurePosixPath(item.path).suffix}"
            if item.box:
                files.image(item.path).crop(item.box).save(file)
            else:
                file.write_bytes(files.read(item.path))
            if defective and item.mask:
                (draft / "masks").mkdir(exist_ok=True)
                item.mask().crop(item.box).convert("L").save(draft / "masks" / f"{number:02}.png")
    folder.parent.mkdir(exist_ok=True)
    return draft.rename(folder)
