import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from handful import OutputError, Result
from handful.inputs import Source
from handful.render.sorting import sort_into

AWKWARD = ["..", ".", "../up", "/etc", "a/b", "a", "A", "a\\b", "C:", "nul", "_unknown", "é", "e\u0301", "猫" * 200]
NAMES = st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=8)


def sort(folder, labels, names, progress=lambda done, total: None):
    classes = list(dict.fromkeys(labels))
    result = Result(
        model="toy",
        model_id="0",
        classes=classes,
        names=names,
        probabilities=np.eye(len(classes))[[classes.index(label) for label in labels]],
        unknown=None,
        labels_before_critic=labels,
        doubtful_support=[],
        nearest=[[]] * len(names),
        row_errors=[None] * len(names),
        sources=[Source(name, str(row).encode()) for row, name in enumerate(names)],
    )
    sort_into(folder, result, [None] * len(names), link=False, progress=progress)


@examples(max_examples=60)
@given(st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=6))
def test_no_label_or_name_leaves_the_folder_loses_a_file_or_merges_classes(tmp_path_factory, rows):
    root = tmp_path_factory.mktemp("sorted")
    labels, names = map(list, zip(*rows, strict=True))
    sort(root / "deep" / "out", labels, names)
    files = {int(path.read_bytes()): path for path in root.rglob("*") if path.is_file()}
    assert sorted(files) == list(range(len(rows)))
    folders = {(labels[row], path.relative_to(root / "deep" / "out").parts[0]) for row, path in files.items()}
    assert len(folders) == len({folder.casefold() for _, folder in folders}) == len(set(labels))


def test_ordinary_names_are_kept(tmp_path):
    sort(tmp_path, ["thé vert", 7, 7], ["a/1.jpg", "猫 (1).png", "猫 (1).png"])
    files = {os.fspath(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert files == {"thé vert/a/1.jpg", "7/猫 (1).png", "7/猫 (1) (2).png"}


def test_of_two_runs_into_one_folder_one_stands_whole_and_the_other_says_so(tmp_path):
    with pytest.raises(OutputError, match="changed by something else"):
        sort(tmp_path, ["a", "a"], ["1", "2"], lambda done, total: done == 1 and sort(tmp_path, ["b"], ["3"]))
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "b", tmp_path / "b" / "3"]
