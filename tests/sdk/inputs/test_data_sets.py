"""torchvision and datasets are too heavy to require. Where they are installed, their tests run too."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from PIL import Image
from torch.utils import data

from handful import LimitError, TaskError
from handful.images.decoder import decode
from handful.inputs import read_support, read_targets
from tests import toy


def tensor(image):
    return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255


def default_loader(path):
    return Image.open(path).convert("RGB")


class DatasetFolder(data.Dataset):
    """Stands in for torchvision's ImageFolder."""

    def __init__(self, root, transform=None, target_transform=None):
        self.root, self.loader, self.transform, self.target_transform = (
            root,
            default_loader,
            transform,
            target_transform,
        )
        self.classes = sorted(path.name for path in Path(root).iterdir())
        self.samples = [(str(path), self.classes.index(path.parent.name)) for path in sorted(Path(root).glob("*/*"))]

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        path, label = self.samples[index]
        image = self.loader(path)
        return (self.transform or Image.Image.copy)(image), (self.target_transform or int)(label)


class Normalized:
    """Stands in for the transforms of torchvision's pretrained weights."""

    mean, std = [0.9, 0.1, 0.4], [0.1, 0.5, 0.2]

    def __call__(self, image):
        return (tensor(image) - torch.tensor(self.mean)[:, None, None]) / torch.tensor(self.std)[:, None, None]


class Stream(data.IterableDataset):
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


class Plain:
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


class ImageFeature:
    def __init__(self, decode=True):
        self.decode = decode


class ClassLabel(list):
    int2str = list.__getitem__


class StoredRows:
    """Stands in for a Hugging Face Dataset."""

    def __init__(self, rows, features):
        self.rows, self.features = rows, features

    def with_format(self, name):
        return self

    def cast_column(self, column, feature):
        return StoredRows(self.rows, self.features | {column: feature})

    def select_columns(self, columns):
        return StoredRows(self.rows, {column: self.features[column] for column in columns})

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        assert not any(getattr(feature, "decode", False) for feature in self.features.values())
        return {column: self.rows[index][column] for column in self.features}


@pytest.fixture
def task(toy_task, settings):
    """The support's files are its targets too. `agrees` holds both against the folder, and returns the names."""
    toy_task.paths = sorted(toy_task.support.glob("*/*"))
    toy_task.labels = [path.parent.name for path in toy_task.paths]
    toy_task.numbers = [toy.CLASSES.index(label) for label in toy_task.labels]

    def pixels(sources):
        return np.array([decode(source, toy.SIZE, settings) for source in sources], int)

    def agrees(support, target, classes=toy.CLASSES, labels=None, within=0):
        examples, targets = read_support(support, settings, labels), read_targets(target, settings)
        assert (examples.classes, examples.class_numbers) == (list(classes), toy_task.numbers)
        for sources in (examples.sources, targets):
            np.testing.assert_allclose(pixels(sources), pixels(read_targets(toy_task.support, settings)), atol=within)
        return [target.name for target in targets]

    toy_task.agrees = agrees
    return toy_task


@pytest.fixture(params=["stand-in", "torchvision"])
def vision(request):
    """ImageFolder, and a transform that ends in Normalize."""
    if request.param == "stand-in":
        return DatasetFolder, Normalized()
    library = pytest.importorskip("torchvision")
    normalize = library.transforms.Normalize(Normalized.mean, Normalized.std)
    steps = [library.transforms.ToTensor(), torch.nn.Sequential(normalize)]
    return library.datasets.ImageFolder, library.transforms.Compose(steps)


@pytest.fixture(params=["stand-in", "datasets"])
def hugging_face(request):
    """Makes a data set of a column `photo`, a number `id` and a ClassLabel `colour`."""

    def make(files, numbers):
        rows = [{"id": 7, "photo": file, "colour": number} for file, number in zip(files, numbers, strict=True)]
        if request.param == "stand-in":
            image = type("Image", (ImageFeature,), {})()
            return StoredRows(rows, {"id": None, "photo": image, "colour": ClassLabel(toy.CLASSES)})
        library = pytest.importorskip("datasets")
        features = {"id": library.Value("int64"), "photo": library.Image()}
        return library.Dataset.from_list(rows, library.Features(features, colour=library.ClassLabel(names=toy.CLASSES)))

    return make


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_and_their_columns(task, frame):
    paths = list(map(str, task.paths))
    for columns in ({"Label": task.labels, "id": task.numbers, "path": paths}, {"photo": paths, "kind": task.labels}):
        assert task.agrees(frame(columns), frame(columns))[0] == "blue/0.png"
    wide = frame({"id": task.numbers, "file": paths, "kind": task.labels})
    task.agrees(wide, wide["file"], labels="kind")
    task.agrees(wide["file"], wide, labels=wide["kind"])
    task.agrees(wide, paths)
    with pytest.raises(TaskError, match="none of the columns size, file, kind is called label"):
        task.agrees(frame({"size": task.numbers, "file": paths, "kind": task.labels}), paths)
    with pytest.raises(TaskError, match="no such column"):
        task.agrees(wide, paths, labels="colour")
    with pytest.raises(TaskError, match=r"target 1 is .* an empty value"):
        task.agrees(task.support, frame({"path": [paths[0], None]}))


def test_tensors_and_batches(task):
    images = torch.stack([tensor(default_loader(path)) for path in task.paths])
    labels = torch.tensor(task.numbers)
    loader = data.DataLoader(data.TensorDataset(images, labels), batch_size=4)
    for form in (loader, loader.dataset, list(loader), iter(loader), (images, labels)):
        task.agrees(form, images, range(3))
    for form in (loader, loader.dataset, list(loader), (images, labels), images.split(4)):
        assert task.agrees(task.support, form) == list("012345678")
    for form in ({"pixel_values": images, "label": labels}, Stream(loader.dataset), Plain(loader.dataset)):
        task.agrees(form, form, range(3))
    learnt = images.to(torch.bfloat16).requires_grad_()
    task.agrees(learnt, learnt, range(3), labels=labels.bfloat16(), within=2)
    task.agrees(list(zip(learnt, labels, strict=True)), list(learnt), range(3), within=2)


def test_an_image_folder_keeps_its_names_and_classes(task, vision):
    image_folder, normalized = vision
    plain, transformed = image_folder(task.support), image_folder(task.support, normalized)
    joined = data.Subset(plain, torch.arange(4)) + data.Subset(transformed, range(4, 9))
    for form in (plain, transformed, joined, data.DataLoader(transformed, batch_size=2, shuffle=True, drop_last=True)):
        assert task.agrees(form, form) == [f"{path.parent.name}/{path.name}" for path in task.paths]
    task.agrees(image_folder(task.support, target_transform=lambda number: 2 - number), plain, [2, 1, 0])


def test_a_transform_is_applied(task, vision, toy_model):
    swapped = vision[0](task.support, lambda image: tensor(image).flip(0))
    assert toy_model.adapt_and_predict(task.support, swapped).labels == task.labels[::-1]


def test_a_data_set_is_read_an_item_at_a_time_and_each_item_once(toy_model, settings):
    class Endless(data.Dataset):
        def __init__(self):
            self.reads = []

        def __len__(self):
            return 20_000

        def __getitem__(self, index):
            self.reads.append(index)
            return {"image": toy.pixels("red", index), "label": index % 2}

    large = Endless()
    targets = read_targets(large, settings)
    with pytest.raises(LimitError):
        read_support(large, settings)
    assert not large.reads
    assert toy_model.adapt_and_predict(toy.support(), targets[5:8]).labels == ["red"] * 3
    assert sorted(large.reads) == [5, 6, 7]


@pytest.mark.parametrize("stored", ["bytes", "path"])
def test_a_hugging_face_data_set(task, hugging_face, stored):
    files = [
        {"bytes": path.read_bytes(), "path": None} if stored == "bytes" else {"bytes": None, "path": str(path)}
        for path in task.paths
    ]
    data_set = hugging_face(files, task.numbers)
    assert task.agrees(data_set, data_set) == list("012345678")
    task.agrees(pd.DataFrame({"image": files, "label": task.labels}), files)
    rows = [{"image": file, "label": label} for file, label in zip(files, task.labels, strict=True)]
    for form in (rows, pl.DataFrame(rows)):
        task.agrees(form, form)
    task.agrees({"image": files, "label": task.numbers}, files, range(3))
    with pytest.raises(TaskError, match="is missing"):
        task.agrees(hugging_face(files, [-1] * 9), files)
    with pytest.raises(TaskError, match="has the splits train, test: pass one"):
        task.agrees({"train": data_set, "test": data_set}, files)


def test_each_folder_keeps_its_name_whatever_the_order_of_classes(toy_task, settings):
    folder = DatasetFolder(toy_task.support)
    folder.class_to_idx = {name: number for number, name in enumerate(folder.classes)}
    folder.classes.reverse()
    support = read_support(folder, settings)
    assert support.labels == [source.content.parent.name for source in support.sources]
