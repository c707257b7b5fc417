"""Data sets as torchvision and `datasets` really make them. `.ci/other-tools` installs those and runs these tests."""

import numpy as np
import pytest
import torch
from torch.utils import data

from handful import TaskError
from handful.images.decoder import decode
from handful.inputs import read_support, read_targets
from tests import toy

pytestmark = pytest.mark.other_tools


@pytest.fixture
def torchvision():
    import torchvision

    return torchvision


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return datasets


@pytest.fixture
def root(tmp_path):
    """Twelve numbered classes, whose order as text is not their order as numbers."""
    for number in range(24):
        toy.write(tmp_path / f"root/{number // 2}/{number % 2}.png", toy.png("red", number, (toy.SIZE, toy.SIZE)))
    return tmp_path / "root"


@pytest.fixture
def check(root, settings):
    """Asserts that, as a support and as targets, a data set gives each picture once, under its own folder's name."""
    files = read_support(root, settings)
    pictures = np.array([decode(source, toy.SIZE, settings) for source in files.sources], int)

    def places(sources):
        gaps = [np.abs(pictures - decode(source, toy.SIZE, settings)).max((1, 2, 3)) for source in sources]
        assert np.min(gaps, axis=1).max() <= 1
        return np.argmin(gaps, axis=1).tolist()

    def check(data_set):
        support = read_support(data_set, settings)
        found = sorted(zip(places(support.sources), map(str, support.labels), strict=True))
        assert found == list(enumerate(files.labels))
        assert sorted(places(read_targets(data_set, settings))) == list(range(len(pictures)))

    return check


def test_an_image_folder_under_each_kind_of_transform(torchvision, root, check):
    from torchvision.transforms import v2

    old, moments = torchvision.transforms, ([0.5, 0.4, 0.3], [0.2, 0.3, 0.1])
    for transform in (
        None,
        old.ToTensor(),
        old.PILToTensor(),
        old.Compose([old.ToTensor(), old.Normalize(*moments)]),
        v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(*moments)]),
        torchvision.models.ResNet18_Weights.DEFAULT.transforms(crop_size=toy.SIZE, resize_size=toy.SIZE),
    ):
        check(torchvision.datasets.ImageFolder(root, transform))
    check(torchvision.datasets.ImageFolder(root, loader=torchvision.io.decode_image))


def test_an_image_folder_that_is_split_joined_and_loaded_in_batches(torchvision, root, check):
    folder = torchvision.datasets.ImageFolder(root, torchvision.transforms.ToTensor())
    first, second = data.random_split(folder, [0.5, 0.5], torch.Generator().manual_seed(0))
    check(first + second)
    check(data.DataLoader(second + first, batch_size=5, shuffle=True))


@pytest.mark.parametrize("number_of", [int, lambda name: 100 - int(name)], ids=["numeric", "sparse"])
def test_an_image_folder_whose_numbers_are_not_in_the_order_of_its_classes(torchvision, root, check, number_of):
    class Renumbered(torchvision.datasets.ImageFolder):
        def find_classes(self, directory):
            classes, _ = super().find_classes(directory)
            return classes, {name: number_of(name) for name in classes}

    check(Renumbered(root))
    check(data.Subset(Renumbered(root, torchvision.transforms.ToTensor()), range(24)))


@pytest.fixture
def splits(datasets, root):
    return datasets.load_dataset("imagefolder", data_dir=str(root))


@pytest.mark.parametrize("format", [None, "torch", "numpy", "pandas", "arrow"])
def test_a_hugging_face_data_set_in_each_format(splits, check, format):
    check(splits["train"].shuffle(seed=0).with_format(format))


def test_a_hugging_face_data_set_after_the_usual_steps(datasets, splits, check, tmp_path):
    train = splits["train"]
    train.save_to_disk(tmp_path / "saved")
    check(datasets.load_from_disk(tmp_path / "saved"))
    check(datasets.concatenate_datasets(list(train.train_test_split(0.5, seed=0).values())))
    check(train.rename_columns({"image": "img", "label": "labels"}).add_column("id", list(range(24))))
    check(train.cast_column("image", datasets.Image(decode=False)))


def test_a_streamed_hugging_face_data_set(datasets, root, check):
    check(datasets.load_dataset("imagefolder", data_dir=str(root), split="train", streaming=True))


def test_several_splits_are_refused_by_name(splits, settings):
    with pytest.raises(TaskError, match="train, test"):
        read_support(splits["train"].train_test_split(0.5), settings)
